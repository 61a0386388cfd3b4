"""Transforms of attrs."""

from collections import defaultdict
from functools import cache

from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.equality import canonical
from tflsp.syntax.nodes import Attr, Node
from tflsp.syntax.schema import protos
from tflsp.transforms.arguments import Argument, non_empty
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import NARROWING, every_node, note_absent_ops, rewrite_chosen

_OP_NAME = Argument("op_name", "only nodes of this op", default="*")


def _rename(job: Job) -> None:
    old, new = job.arguments["old_attribute_name"], job.arguments["new_attribute_name"]
    if old == new:
        job.note("the old and the new name are the same")
        return
    values: set[tuple[str, bytes]] = set()

    def rename(node: Node) -> Node:
        if not _has(job, node, old):
            return node
        if new in node.attrs:
            raise TflspError(
                f"{quoted(node.name)} has an attr {quoted(new)} already, and its value would be"
                " lost; remove it first with remove_attribute"
            )
        values.add((node.op, node.attrs[old].wire))
        return changed(node, attrs={old: None, new: node.attrs[old]})

    if labels := rewrite_chosen(job, rename):
        job.changed(f"renamed attr {quoted(old)} to {quoted(new)} on {counted_names(labels)}")
        job.keeps_shapes = not (
            _matter_to_shapes(job, values, old, are_lost=True)
            or _matter_to_shapes(job, values, new, are_lost=False)
        )
    else:
        _note_no_match(job, old)


def _remove(job: Job) -> None:
    key = job.arguments["attribute_name"]
    values: set[tuple[str, bytes]] = set()

    def remove(node: Node) -> Node:
        if not _has(job, node, key):
            return node
        values.add((node.op, node.attrs[key].wire))
        return changed(node, attrs={key: None})

    if labels := rewrite_chosen(job, remove):
        job.changed(f"removed attr {quoted(key)} from {counted_names(labels)}")
        job.keeps_shapes = not _matter_to_shapes(job, values, key, are_lost=True)
    else:
        _note_no_match(job, key)


def _has(job: Job, node: Node, key: str) -> bool:
    return key in node.attrs and job.arguments["op_name"] in ("*", node.op)


def _note_no_match(job: Job, key: str) -> None:
    op = job.arguments["op_name"]
    if not note_absent_ops(job, [op]):
        keys = {key for node in every_node(job) if op in ("*", node.op) for key in node.attrs}
        which = "chosen " if key in keys else "" if op == "*" else f"{op} "
        job.note(f"no {which}node has an attr {quoted(key)}{did_you_mean(key, keys)}")


def _matter_to_shapes(job: Job, values: set[tuple[str, bytes]], key: str, are_lost: bool) -> bool:
    """Whether setting or losing these values, each of an op, can change what inference finds.

    A wrong dtype, and a required attr that is missing, are found without it.
    """
    ops = job.ops()
    for op, wire in values:
        op_def = ops.get(op)
        for attr in op_def.attr if op_def else ():
            if attr.name != key or attr.type == "type":
                continue
            is_default = attr.default_value == protos.AttrValue.FromString(wire)
            if not (is_default if attr.HasField("default_value") else are_lost):
                return True
    return key == RECORDED_SHAPES_ATTR and not are_lost


def _defaults(job: Job) -> dict[str, dict[str, Attr]]:
    """The default attrs of each op in the graph."""
    ops = job.ops()
    defaults: dict[str, dict[str, Attr]] = defaultdict(dict)
    unknown = []
    for op in sorted({node.op for node in every_node(job)}):
        op_def = ops.get(op)
        if op_def is None:
            unknown.append(op)
        for attr in op_def.attr if op_def else ():
            if attr.HasField("default_value"):
                defaults[op][attr.name] = Attr(attr.name, canonical(attr.default_value))
    if unknown:
        job.note(f"skipped {counted_names(unknown, 'op')} that TensorFlow does not know")
    return defaults


def _add_defaults(job: Job) -> None:
    defaults = _defaults(job)
    keys: set[str] = set()

    def add(node: Node) -> Node:
        absent = {key: attr for key, attr in defaults[node.op].items() if key not in node.attrs}
        keys.update(absent)
        return changed(node, attrs=absent)

    job.keeps_shapes = True
    if labels := rewrite_chosen(job, add):
        job.changed(f"added {counted_names(sorted(keys), 'attr')} to {counted_names(labels)}")
    else:
        job.note("every node has all its attrs already")


def _strip_defaults(job: Job) -> None:
    defaults = _defaults(job)
    keys: set[str] = set()
    normal = cache(lambda wire: canonical(protos.AttrValue.FromString(wire)))

    def strip(node: Node) -> Node:
        needless = [
            key
            for key, default in defaults[node.op].items()
            if (attr := node.attrs.get(key)) and not attr.has_large_tensor
            if normal(attr.wire) == default.wire
        ]
        keys.update(needless)
        return changed(node, attrs=dict.fromkeys(needless))

    job.keeps_shapes = True
    if labels := rewrite_chosen(job, strip):
        job.changed(f"removed {counted_names(sorted(keys), 'attr')} from {counted_names(labels)}")
    else:
        job.note("no attr has its default value")


_X = examples.placeholder("x")

RENAME_ATTRIBUTE = Transform(
    "rename_attribute",
    "Give an attr another key.",
    _rename,
    Example(
        "rename_attribute(old_attribute_name=slope, new_attribute_name=alpha, op_name=LeakyRelu)",
        _X + examples.node("y", "LeakyRelu", "x", slope="f: 0.1"),
    ),
    (
        Argument("old_attribute_name", "the present key", required=True),
        Argument("new_attribute_name", "the new key", non_empty, required=True),
        _OP_NAME,
        *NARROWING,
    ),
    details="It fails, and changes nothing, if a node has both keys.",
)
REMOVE_ATTRIBUTE = Transform(
    "remove_attribute",
    "Delete an attr.",
    _remove,
    Example(
        "remove_attribute(attribute_name=_output_shapes)",
        _X
        + examples.node(
            "y", "Relu", "x", T=examples.FLOAT, _output_shapes=f"list {{ {examples.shape(8)} }}"
        ),
    ),
    (Argument("attribute_name", "the key", required=True), _OP_NAME, *NARROWING),
)
ADD_DEFAULT_ATTRIBUTES = Transform(
    "add_default_attributes",
    "Spell out every attr that is left to its default.",
    _add_defaults,
    Example("add_default_attributes", _X + examples.node("y", "LeakyRelu", "x", T=examples.FLOAT)),
    details="The defaults are those of the installed TensorFlow.",
)
STRIP_DEFAULT_ATTRIBUTES = Transform(
    "strip_default_attributes",
    "Delete attrs that have their default value, so that an older TensorFlow loads the graph.",
    _strip_defaults,
    Example(
        "strip_default_attributes",
        _X
        + examples.node(
            "y", "MatMul", "x", "x", T=examples.FLOAT, grad_a="b: false", transpose_b="b: true"
        ),
    ),
    details="An older release refuses an attr that was added after it, even at its default.",
)
