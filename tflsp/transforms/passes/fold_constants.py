"""Replacing what can be computed now with its value."""

import re
from collections.abc import Mapping

from tflsp.checkpoint.reader import byte_count
from tflsp.graph import examples
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.op_kinds import INPUT_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import data_inputs, named_functions
from tflsp.graph.tensors import dtype_name, element_count, is_ref
from tflsp.run.guard import reaches_outside
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.arguments import Argument, boolean, integer
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.numeric.constants import compacted, new_constant
from tflsp.transforms.numeric.patterns import Tally, UnsuitableError, require_whole
from tflsp.transforms.numeric.surgery import Surgery, reference, surgeries, tensor_name
from tflsp.transforms.numeric.upstream import PassError, cut_out, run_pass

_SHAPE_READERS = frozenset({"Shape", "Size", "Rank"})
_FLOW = re.compile(r"(Ref)?(Switch|Merge|Enter|Exit|NextIteration)|LoopCond|_.*|Placeholder(V2)?")
_FAILED_NODE = re.compile(r"\{\{node (\S+?)\}\}|[Nn]ode '(\S+?)'")
# A larger result is not computed even on the way to a small one.
_MOST_ELEMENTS = 1 << 26
_MOST_FAILURES = 100
_TOO_LARGE = "its value exceeds max_constant_size_in_bytes"
# Takes any dtype, and is in no graph that is to be folded.
_READER = "DebugGradientIdentity"

Tensor = tuple[str, int]


def _fold_constants(job: Job) -> None:
    names = {node.name for body in job.draft.bodies for node in body.nodes}
    for name in job.arguments["exclude_node"]:
        if name not in names:
            job.note(f"exclude_node {quoted(name)} names no node{did_you_mean(name, names)}")
    has_spoken = False
    for surgery in surgeries(job, {"Const", *INPUT_OPS, *_SHAPE_READERS}):
        if not surgery.body.in_function:
            _drop_defaults_of_inputs(surgery)
            _keep_needed(surgery)
        has_spoken |= _Folding(surgery).run()
    if not has_spoken:
        job.note(
            "nothing is computed from constants alone; `tflsp freeze` makes variables constant"
        )
    if job.arguments["clear_output_shapes"]:
        cleared = [
            node.name
            for body in job.draft.bodies
            for node in body.rewrite(lambda n: changed(n, attrs={RECORDED_SHAPES_ATTR: None}))
        ]
        if cleared:
            job.changed(f"cleared _output_shapes of {counted_names(cleared)} (clear_output_shapes)")


def _drop_defaults_of_inputs(surgery: Surgery) -> None:
    for spelling in surgery.job.inputs:
        node = surgery.producer(spelling)
        if node and node.op == "PlaceholderWithDefault":
            surgery.put(changed(node, op="Placeholder", inputs=()))
            surgery.sweep(node.inputs)
            surgery.job.changed(f"input {surgery.label(node)} lost its default")


def _keep_needed(surgery: Surgery) -> None:
    job = surgery.job
    if not job.outputs:
        return
    roots = filter(None, map(surgery.producer, job.pinned_names()))
    needed, _ = dependency_order(roots, lambda n: filter(None, map(surgery.producer, n.inputs)))
    kept = {node.name for node in needed}
    unused = [name for name in surgery.nodes if name not in kept]
    for name in unused:
        surgery.remove(name)
    if unused:
        job.changed(f"removed {counted_names(unused)} that the outputs do not need")


class _Folding:
    """`_known` maps each node whose value can be had to its form for TensorFlow's pass.

    `_waits` holds the control inputs that such a node has, or inherits, from all other nodes.
    They keep a constant inside its branch or loop.
    """

    def __init__(self, surgery: Surgery) -> None:
        self._surgery = surgery
        self._arguments = surgery.job.arguments
        self._limit = self._arguments["max_constant_size_in_bytes"]
        self._tally = Tally(surgery)
        self._known: dict[str, Node] = {}
        self._waits: dict[str, dict[str, None]] = {}
        self._failures: dict[str, str] = {}

    def run(self) -> bool:
        values = self._values()
        surgery = self._surgery
        for name in [name for name in self._known if name in values]:
            constants = {port: node for port, node in values[name].items() if node.op == "Const"}
            if len(constants) < len(values[name]):
                self._tally.skipped[_TOO_LARGE].append(name)
            elif name in surgery.nodes:
                self._replace(surgery.nodes[name], constants)
                self._tally.done.append(name)
        return self._tally.report("replaced {} with constants")

    def _values(self) -> dict[str, dict[int, Node]]:
        """A node that TensorFlow cannot compute is left out, and the rest is tried again."""
        while True:
            self._find_known()
            wanted = self._wanted()
            try:
                return self._compute(wanted) if wanted else {}
            except PassError as error:
                named = _FAILED_NODE.search(str(error))
                culprit = named and (named[1] or named[2])
                if culprit not in self._known or len(self._failures) == _MOST_FAILURES:
                    raise
                self._failures[culprit] = _FAILED_NODE.sub("", str(error)).strip(" []")[:300]

    def _find_known(self) -> None:
        surgery = self._surgery
        self._known, self._waits = {}, {}
        self._tally.skipped.clear()
        for node in surgery.in_order():
            if node.name in surgery.fed or _FLOW.fullmatch(node.op):
                continue
            try:
                plain = self._shape_of(node) or self._computable(node)
            except UnsuitableError as reason:
                self._tally.skipped[str(reason)].append(node.name)
                continue
            if plain is not None:
                self._known[node.name], self._waits[node.name] = plain, self._waits_of(node)

    def _waits_of(self, node: Node) -> dict[str, None]:
        sources = [reference(spelling).node for spelling in node.inputs]
        parts = [self._waits.get(name, {f"^{name}": None}) for name in sources]
        parts = list({id(part): part for part in parts if part}.values())
        return parts[0] if len(parts) == 1 else {key: None for part in parts for key in part}

    def _is_excluded(self, node: Node) -> bool:
        return (
            node.op in self._arguments["exclude_op"] or node.name in self._arguments["exclude_node"]
        )

    def _shape_of(self, node: Node) -> Node | None:
        """The constant that a `Shape`, `Size` or `Rank` of a tensor with a known shape gives."""
        surgery = self._surgery
        if node.op not in _SHAPE_READERS or not data_inputs(node) or self._is_excluded(node):
            return None
        source = surgery.producer(node.inputs[0])
        # A control input cannot say which branch of a Switch it is in.
        if source is None or source.op.endswith("Switch"):
            return None
        shape = surgery.inferred(node.inputs[0]).shape
        size = element_count(shape)
        if shape is None or (node.op != "Rank" and (size is None or size >= 1 << 31)):
            return None
        value = {"Shape": shape, "Size": size, "Rank": len(shape)}[node.op]
        dtype = "int64" if dtype_name(surgery.attr(node, "out_type").type) == "int64" else "int32"
        return new_constant(node.name, value, dtype=dtype)

    def _computable(self, node: Node) -> Node | None:
        surgery, binding = self._surgery, self._surgery.binding(node)
        inputs = [reference(spelling).node for spelling in data_inputs(node)]
        if not binding or not binding.outputs or not all(name in self._known for name in inputs):
            return None
        if self._is_excluded(node) and node.op != "Const":
            return None
        if binding.op_def.is_stateful or surgery.is_function(node.op) or named_functions(node):
            return None
        for port in binding.outputs:
            if is_ref(port.dtype) or dtype_name(port.dtype) in (
                "resource",
                "variant",
            ):
                return None
        if reaches_outside(node, binding.op_def):
            raise UnsuitableError(f"a {node.op} can reach files, the network or other programs")
        if node.op == "PlaceholderWithDefault" and not surgery.job.inputs:
            raise UnsuitableError(
                "it may be fed; with --inputs, the defaults of all others are folded"
            )
        if node.name in self._failures:
            raise UnsuitableError(f"TensorFlow cannot compute it: {self._failures[node.name]}")
        require_whole(surgery, node)
        if (
            node.op != "Const"
            and (element_count(surgery.inferred(node.name).shape) or 0) > _MOST_ELEMENTS
        ):
            raise UnsuitableError("its value is too large to compute")
        return cut_out(surgery, node)

    def _wanted(self) -> list[Tensor]:
        """The known tensors that are read by a node which will stay."""
        surgery = self._surgery
        pending: list[Tensor] = []
        for name, node in surgery.nodes.items():
            if name not in self._known:
                pending += [reference(spelling)[:2] for spelling in data_inputs(node)]
            elif name in surgery.exposed or not surgery.users[name]:
                pending += [(name, port) for port in range(len(surgery.output_dtypes(node)))]
        wanted: dict[Tensor, None] = {}
        staying: dict[str, None] = {}
        while pending:
            name, port = pending.pop()
            if name not in self._known or name in staying or surgery.nodes[name].op == "Const":
                continue
            if byte_count(surgery.inferred(tensor_name(name, port))) > self._limit:
                staying[name] = None
                pending += [reference(spelling)[:2] for spelling in self._known[name].inputs]
            elif port < len(surgery.output_dtypes(surgery.nodes[name])):
                wanted[name, port] = None
        if staying:
            self._tally.skipped[_TOO_LARGE] += reversed(staying)
        return [tensor for tensor in reversed(wanted) if tensor[0] not in staying]

    def _compute(self, wanted: list[Tensor]) -> dict[str, dict[int, Node]]:
        def needs(name: str) -> list[str]:
            return [reference(spelling).node for spelling in self._known[name].inputs]

        nodes = [self._known[n] for n in dependency_order([name for name, _ in wanted], needs)[0]]
        # The pass replaces only what an unfolded node reads, so each tensor gets such a reader.
        readers: dict[Tensor, Node] = {}
        for name, port in wanted:
            dtype = self._surgery.output_dtypes(self._surgery.nodes[name])[port]
            label = self._surgery.fresh_name(f"tflsp_reader{len(readers)}x")
            attrs = {"T": protos.AttrValue(type=dtype)}
            readers[name, port] = new_node(label, _READER, [tensor_name(name, port)], attrs)
        arguments = {"exclude_op": _READER, "max_constant_size_in_bytes": self._limit}
        labels = [reader.name for reader in readers.values()]
        nodes += readers.values()
        result = run_pass(self._surgery.job, "fold_constants", nodes, arguments, outputs=labels)
        values: dict[str, dict[int, Node]] = {}
        for (name, port), reader in readers.items():
            source = reference(result[reader.name].inputs[0]).node
            values.setdefault(name, {})[port] = result[source]
        return values

    def _replace(self, node: Node, values: Mapping[int, Node]) -> None:
        surgery, waits = self._surgery, self._waits[node.name]
        if len(surgery.output_dtypes(node)) == 1:
            kept = {key: attr for key, attr in node.attrs.items() if key.startswith("_")}
            attrs = {**compacted(values[0]).attrs, **kept}
            surgery.put(new_node(node.name, "Const", waits, attrs, node.device))
        else:
            names = {}
            for port, value in values.items():
                name = surgery.fresh_name(f"{node.name}/output_{port}")
                surgery.put(
                    new_node(name, "Const", waits, compacted(value).attrs, node.device), node.name
                )
                names[port] = [name]
            surgery.rewire(
                node.name, lambda used: waits if used.is_control else names.get(used.port)
            )
            surgery.sweep([node.name, *(name for [name] in names.values())])
        surgery.sweep(node.inputs)


def _byte_count(text: str) -> int:
    if not 0 <= integer(text) < 1 << 31:
        raise ValueError("must be from 0 to 2147483647")
    return integer(text)


FOLD_CONSTANTS = Transform(
    "fold_constants",
    "Replace whatever is computed from constants alone with its value.",
    _fold_constants,
    Example(
        "fold_constants",
        examples.placeholder("x")
        + examples.constant("two", "2")
        + examples.float_node("four", "Square", "two")
        + examples.float_node("y", "Mul", "x", "four"),
    ),
    (
        Argument("clear_output_shapes", "remove `_output_shapes` from all nodes", boolean, "true"),
        Argument("exclude_op", "an op to leave as it is", repeated=True),
        Argument("exclude_node", "a node to leave as it is", repeated=True),
        Argument(
            "max_constant_size_in_bytes", "the largest constant to make", _byte_count, "10485760"
        ),
    ),
    details="A folded node keeps its name. Known shapes count as constants. With `--outputs`, nodes"
    " that they do not need are removed, except what a meta graph's signatures, saver and"
    " collections need. With `--inputs`, a `PlaceholderWithDefault` among them"
    " loses its default, and any other is folded to its default. Ops that reach files or the"
    " network are never run.",
)
