"""`remove_nodes`: takes nodes out, and connects their consumers to their first input."""

from collections import defaultdict
from typing import NamedTuple

from tflsp.edit.draft import DraftBody
from tflsp.edit.following import names_used_outside, replace_tensors, tidy_inputs
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.node_building import changed
from tflsp.graph.op_kinds import MERGE_OPS, SWITCH_OPS
from tflsp.graph.ops import Ops
from tflsp.graph.order import execution_order
from tflsp.graph.references import Reference, data_inputs, parse_reference, source_name
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.transforms.arguments import Argument, integer
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import (
    NARROWING,
    chosen_bodies,
    chosen_nodes,
    label,
    note_absent_ops,
)

_PASS_THROUGH = {
    "Identity",
    "CheckNumerics",
    "StopGradient",
    "PreventGradient",
    "Snapshot",
    "Print",
}
_SWITCHES = SWITCH_OPS | {"_SwitchN"}
# Handing on more would let a long chain grow the graph quadratically.
_MOST_INHERITED = 256


class _Bypass(NamedTuple):
    """What stands in for a node: a tensor, and the control inputs that came with it."""

    tensor: str
    controls: tuple[str, ...]


def _remove_nodes(job: Job) -> None:
    ops = [op for pattern in job.arguments["op"] for op in pattern.split("|")]
    if not ops and not job.arguments["node_name"]:
        raise TflspError("name what to remove, as in remove_nodes(op=Identity)")
    are_absent = note_absent_ops(job, ops)
    known = job.ops()
    removed: list[str] = []
    removed_ops: set[str] = set()
    kept: dict[str, list[str]] = defaultdict(list)
    for body in chosen_bodies(job):
        matches = {n for n in chosen_nodes(job, body) if not ops or n.op in ops or "*" in ops}
        if matches:
            plan = _Plan(job, known, body, matches)
            for node, reason in plan.obstacles:
                kept[reason].append(label(body, node))
            gone = [node for node in body.nodes if node.name in plan.bypasses]
            removed += [label(body, node) for node in gone]
            removed_ops.update(node.op for node in gone)
            plan.apply()
            if not job.arguments["node_name"]:
                removed += _remove_orphans(job, body, gone)
    job.keeps_shapes = removed_ops <= _PASS_THROUGH
    if removed:
        job.changed(f"removed {counted_names(removed)}")
    elif not kept and not are_absent:
        job.note("no chosen node matches")
    for reason, labels in kept.items():
        job.note(f"kept {counted_names(labels)}: {reason}")


def _remove_orphans(job: Job, body: DraftBody, gone: list[Node]) -> list[str]:
    """What only fed the later inputs of removed nodes, such as a fake quantization's range."""
    data = (name for node in gone for name in node.inputs[1:] if not name.startswith("^"))
    orphans = {source_name(name, body.in_function) for name in data}
    if orphans:
        orphans -= names_used_outside(job.draft, body) if body.in_function else job.pinned_names()
        orphans -= {source_name(name, body.in_function) for n in body.nodes for name in n.inputs}
    labels = [label(body, node) for node in body.nodes if node.name in orphans]
    body.nodes = [node for node in body.nodes if node.name not in orphans]
    return labels


class _Plan:
    def __init__(self, job: Job, ops: Ops, body: DraftBody, matches: set[Node]) -> None:
        self._job = job
        self._ops = ops
        self._body = body
        self._index = body.indexed()
        self._endpoints = set(map(source_name, (*job.inputs, *job.outputs)))
        self._used_outside = names_used_outside(job.draft, body)
        self._uses = self._references()
        self._undecided = {node.name for node in matches}
        self.bypasses: dict[str, _Bypass] = {}
        self.obstacles: list[tuple[Node, str]] = []
        for node in execution_order(self._index)[0]:
            if node in matches:
                outcome = self._bypass(node)
                self._undecided.discard(node.name)
                if isinstance(outcome, str):
                    self.obstacles.append((node, outcome))
                else:
                    self.bypasses[node.name] = outcome

    def _references(self) -> dict[str, set[Reference]]:
        function = self._body.function
        spellings = {spelling for node in self._body.nodes for spelling in node.inputs}
        if function is not None:
            spellings.update(
                function.ret.values(), (f"^{n}" for n in function.control_ret.values())
            )
        uses = defaultdict(set)
        for spelling in spellings:
            reference = parse_reference(spelling, function is not None)
            uses[reference.node].add(reference)
        return uses

    def _bypass(self, node: Node) -> _Bypass | str:
        """Or why the node must stay."""
        job, in_function = self._job, self._body.in_function
        data = data_inputs(node)
        if not in_function and node.name in self._endpoints:
            return "given as an input or output"
        if not data:
            return "no data input to connect the consumers to"
        if len(data) > job.arguments["max_inputs"] and not job.arguments["node_name"]:
            return "more inputs than max_inputs"
        if not all(
            use.is_control or self._is_first_output(node, use) for use in self._uses[node.name]
        ):
            return "an output other than the first is used"
        source = source_name(data[0], in_function)
        if source in self._undecided:
            return "part of a cycle"
        tensor, inherited = self.bypasses.get(source, (data[0], ()))
        own = [control for name in node.inputs if name[:1] == "^" for control in self._wait(name)]
        controls = tuple(dict.fromkeys((*inherited, *own))) if own else inherited
        bypass = _Bypass(tensor, controls)
        return self._ordering_obstacle(node, bypass) or bypass

    def _is_first_output(self, node: Node, use: Reference) -> bool:
        binding = None if use.output is None else self._ops.bind(node.op, node.attrs)
        return use.port == 0 and (binding is None or binding.output_index(use) == 0)

    def _ordering_obstacle(self, node: Node, bypass: _Bypass) -> str | None:
        source = self._index.producer(bypass.tensor)
        if Reference(node.name, is_control=True) in self._uses[node.name]:
            if source is None and self._body.in_function:
                return "a control input cannot name a function's argument instead"
            if source is not None and source.op in _SWITCHES:
                return "control inputs rely on it to tell the branches of a Switch apart"
        if bypass.controls and (
            node.name in self._used_outside
            or len(bypass.controls) > _MOST_INHERITED
            or any(user.op in MERGE_OPS for user in self._index.users.get(node.name, ()))
        ):
            return "its control inputs cannot be handed on (see remove_control_dependencies)"
        return None

    def _wait(self, control: str) -> tuple[str, ...]:
        """The control inputs that stand for one."""
        bypass = self.bypasses.get(control[1:])
        if bypass is None:
            return (control,)
        return (f"^{source_name(bypass.tensor, self._body.in_function)}", *bypass.controls)

    def apply(self) -> None:
        body, bypasses, in_function = self._body, self.bypasses, self._body.in_function

        def inherit(node: Node) -> Node:
            sources = (bypasses.get(source_name(spelling, in_function)) for spelling in node.inputs)
            controls = [control for bypass in sources if bypass for control in bypass.controls]
            return (
                changed(node, inputs=tidy_inputs((*node.inputs, *controls))) if controls else node
            )

        body.nodes = [inherit(node) for node in body.nodes if node.name not in bypasses]
        replacements = {}
        for name, bypass in bypasses.items():
            replacements.update(dict.fromkeys((Reference(name), *self._uses[name]), bypass.tensor))
            replacements[Reference(name, is_control=True)] = self._wait(f"^{name}")[0]
        replace_tensors(self._job.draft, body, replacements)


REMOVE_NODES = Transform(
    "remove_nodes",
    "Take nodes out, and connect their consumers to their first input.",
    _remove_nodes,
    Example(
        "remove_nodes(op=Identity, op=CheckNumerics)",
        examples.placeholder("x")
        + examples.node("checked", "CheckNumerics", "x", T=examples.FLOAT, message='s: "x"')
        + examples.node("copy", "Identity", "checked", T=examples.FLOAT)
        + examples.node("y", "Relu", "copy", T=examples.FLOAT),
    ),
    (
        Argument("op", "nodes of this op; needed unless `node_name` is given", repeated=True),
        Argument("max_inputs", "keep nodes with more data inputs than this", integer, "1"),
        *NARROWING,
    ),
    details="Inputs and outputs stay. A removed node's control inputs pass to its consumers,"
    " and a node that only fed its later inputs goes with it."
    " A node stays, and the report says why, where removing it would change what runs: it is the"
    " pivot of a `cond` branch, say, or its second output is used.",
)
