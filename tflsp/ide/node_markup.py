"""The hover text of a node, a function or a function's argument."""

from collections.abc import Callable, Sequence
from itertools import islice

from tflsp.analysis.cost.costs import node_cost
from tflsp.analysis.cost.formulas import is_free
from tflsp.analysis.signatures.example_features import EXAMPLE_PARSERS, Feature, features_at
from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.variable_keys import short_path, stored_as
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.ops import Port
from tflsp.graph.references import COLOCATION_ATTR, colocations, is_control_input
from tflsp.graph.statistics import Statistics
from tflsp.graph.tensors import TensorType
from tflsp.graph.value_text import constant_text, type_text, value_text
from tflsp.ide.markup import Markup
from tflsp.ide.op_markup import summary_of
from tflsp.ide.run_values import RunValues
from tflsp.ide.trees import TreeScope
from tflsp.saved_model.debug_info import python_frames
from tflsp.support.wording import byte_size, counted, magnitude
from tflsp.syntax.nodes import Attr, Node

_MOST_LINES = 16
_MOST_NAMES = 8
_MOST_FRAMES = 3
_MOST_USERS_FILTERED = 200
_MOST_INPUTS_COUNTED = 200
# Reading a longer value, such as a million strings, would delay the hover.
_LONGEST_READ = 1 << 20

# Returns at once a key's statistics, or why it cannot be read, or None while it is being read.
StatisticsSource = Callable[[CheckpointReader, str], Statistics | str | None]


def input_port(snapshot: Snapshot, graph: Graph, node: Node, index: int) -> Port | None:
    """Return the op's port for one of a node's inputs, or None if it has none."""
    ports = snapshot.input_ports(graph, node)
    return ports[index] if index < len(ports) else None


def describe_node(
    out: Markup,
    snapshot: Snapshot,
    scope: TreeScope,
    node: Node,
    statistics: StatisticsSource | None = None,
    run: RunValues | None = None,
) -> None:
    """Write a node's op, inputs, outputs, attrs, device and consumers."""
    binding = snapshot.binding(scope.graph, node)
    owner = f" in {out.code(scope.body.name)}" if scope.body.name else ""
    out.paragraph(f"{out.bold(out.code(node.name))} · {out.code(node.op)}{owner}")
    if binding is not None:
        out.paragraph(summary_of(out, binding.op_def))
    elif snapshot.ops is not None:
        out.paragraph("This op is not known, so neither are its outputs.")
    if run is not None:
        run.describe(out, node)
    frames = python_frames(snapshot.model, scope.graph, scope.body, node)
    out.bullets("Made in Python at", [out.code(frame) for frame in frames[:_MOST_FRAMES]])
    features = features_at(snapshot, scope.graph, scope.body, node)
    _features(out, features)
    _inputs(out, snapshot, scope, node)
    _outputs(out, snapshot, scope.graph, node, features)
    _cost(out, snapshot, scope, node)
    if node.op in ("Const", "HostConst") and "value" in node.attrs:
        describe_constant(out, node.attrs["value"])
    if node.op in VARIABLE_OPS:
        _storage(out, snapshot, node)
        if statistics is not None:
            _stored_values(out, snapshot, node, statistics)
    _attrs(out, node)
    if node.device:
        out.fact("Device", out.code(node.device))
    _consumers(out, scope.body, node.name)
    _progress(out, snapshot, node)


def describe_constant(out: Markup, attr: Attr) -> None:
    """Write the first values of a tensor attr."""
    if values := constant_text(attr):
        out.fact("Values", out.code(values))


def describe_function(out: Markup, snapshot: Snapshot, graph: Graph, body: Body) -> None:
    """Write a function's arguments and results, with their types."""
    assert body.function is not None
    signature, results = body.function.signature, body.function.ret
    size = counted(len(body.nodes), "node")
    out.paragraph(f"{out.bold(out.code(body.name))} · function of {size}")
    out.paragraph(signature.summary and out.code(signature.summary))

    def typed(text: str, dtype: int) -> str:
        return out.code(type_text(snapshot.input_type(graph, body, text) or TensorType(dtype)))

    lines = [
        f"{out.code(argument.name)}: {typed(argument.name, argument.type)}"
        for argument in signature.input_arg[:_MOST_LINES]
    ]
    out.bullets("Arguments", lines, len(signature.input_arg))
    lines = []
    for result in signature.output_arg[:_MOST_LINES]:
        source = results.get(result.name, "")
        origin = f" from {out.code(source)}" if source else ""
        lines.append(f"{out.code(result.name)}: {typed(source, result.type)}{origin}")
    out.bullets("Results", lines, len(signature.output_arg))
    _progress(out, snapshot)


def describe_argument(out: Markup, snapshot: Snapshot, scope: TreeScope, name: str) -> None:
    """Write the type and consumers of a function's argument."""
    out.paragraph(f"{out.bold(out.code(name))} · argument of {out.code(scope.body.name)}")
    if tensor := snapshot.input_type(scope.graph, scope.body, name):
        out.fact("Type", out.code(type_text(tensor)))
    _consumers(out, scope.body, name)
    _progress(out, snapshot)


def _inputs(out: Markup, snapshot: Snapshot, scope: TreeScope, node: Node) -> None:
    inputs = node.inputs
    # Control inputs come last, and a node may have thousands.
    shown = [text for text in inputs[:_MOST_LINES] if not is_control_input(text)]
    lines = []
    for index, text in enumerate(shown):
        port = input_port(snapshot, scope.graph, node, index)
        tensor = snapshot.input_type(scope.graph, scope.body, text)
        label = f"{out.code(port.label)}: " if port else ""
        typed = f"{out.code(type_text(tensor))} from " if tensor else ""
        source = scope.body.producer_name(text)
        exists = source in scope.body.by_name or source in scope.body.arguments
        lines.append(f"{label}{typed}{out.code(text)}{'' if exists else ' (no such node)'}")
    is_cut = len(shown) == _MOST_LINES
    out.bullets("Inputs", lines, len(inputs) if is_cut else 0)
    controls = map(scope.body.producer_name, filter(is_control_input, inputs))
    if not is_cut and len(inputs) > len(shown):
        out.fact("After", out.codes(islice(controls, _MOST_NAMES), len(inputs) - len(shown)))


def _features(out: Markup, features: Sequence[Feature]) -> None:
    lines = [
        f"{out.code(each.name)}: {out.code(str(each.type))}, {out.code(each.remark)}"
        for each in features[:_MOST_LINES]
    ]
    out.bullets("Features of its tf.train.Example", lines, len(features))


def _outputs(
    out: Markup, snapshot: Snapshot, graph: Graph, node: Node, features: Sequence[Feature]
) -> None:
    names = {each.port: each.name for each in features if node.op in EXAMPLE_PARSERS}
    ports = snapshot.output_ports(graph, node)
    outputs = snapshot.outputs(graph, node) or ()
    lines = []
    for index, tensor in enumerate(outputs[:_MOST_LINES]):
        label = f"{out.code(names.get(index, ports[index].label))}: " if index < len(ports) else ""
        number = f" as {out.code(f':{index}')}" if len(outputs) > 1 else ""
        lines.append(f"{label}{out.code(type_text(tensor))}{number}")
    out.bullets("Outputs", lines, len(outputs))


def _cost(out: Markup, snapshot: Snapshot, scope: TreeScope, node: Node) -> None:
    if is_free(node.op) or node not in snapshot.facts or len(node.inputs) > _MOST_INPUTS_COUNTED:
        return
    cost = node_cost(snapshot, scope.graph, scope.body, node)
    if cost.flops is None:
        parts = [f"FLOPs not counted ({cost.uncounted[node.op]})"]
    else:
        parts = [f"{magnitude(cost.flops)} FLOPs"]
    if cost.weight_bytes:
        parts.append(f"{byte_size(cost.weight_bytes)} of weights")
    if cost.activation_bytes is not None:
        parts.append(f"{byte_size(cost.activation_bytes)} of output")
    shape = next(iter(snapshot.outputs(scope.graph, node) or ()), TensorType()).shape
    has_batch = shape and shape[0] == -1 and cost.activation_bytes is not None
    out.fact("Cost if the first size is 1" if has_batch else "Cost", ", ".join(parts))


def _storage(out: Markup, snapshot: Snapshot, node: Node) -> None:
    stored = stored_as(snapshot, node)
    if stored is None:
        if snapshot.is_complete and snapshot.checkpoints.found:
            out.fact("Checkpoint", "no saver restores this variable")
        return
    lines = [f"key {out.code(stored.key)}"]
    if stored.slice is not None:
        extents = ",".join(f"{start}:{start + length}" for start, length in stored.slice.extents)
        lines[0] += f", slice {out.code(f'[{extents}]')}"
    rules = {found.path: found.rule for found in snapshot.checkpoints.found}
    if stored.checkpoint is None:
        lines.append("no checkpoint could be read" if rules else "no checkpoint was found")
    else:
        held = "missing from" if stored.type is None else f"{out.code(stored.type)} in"
        path = out.code(short_path(snapshot.model, stored.checkpoint))
        lines.append(f"{held} {path} ({rules[stored.checkpoint].value})")
    out.bullets("Checkpoint", lines)


def _stored_values(
    out: Markup, snapshot: Snapshot, node: Node, statistics: StatisticsSource
) -> None:
    pairing = next(iter(snapshot.checkpoints.by_variable.get(node, ())), None)
    if pairing is None or pairing.checkpoint is None or pairing.checkpoint.reader is None:
        return
    label = "Stored values" if pairing.restore.slice is None else "Stored values of all slices"
    found = statistics(pairing.checkpoint.reader, pairing.restore.key)
    if found is None:
        out.fact(label, "being read; hover again in a moment")
    elif isinstance(found, str):
        out.fact(label, f"unreadable: {out.code(found)}")
    elif str(found):
        out.fact(label, str(found))


def _attrs(out: Markup, node: Node) -> None:
    keys = [key for key in node.attrs if key not in (RECORDED_SHAPES_ATTR, COLOCATION_ATTR)]
    lines = []
    for key in keys[:_MOST_LINES]:
        attr = node.attrs[key]
        value = value_text(attr.without_tensor_data) if len(attr.wire) < _LONGEST_READ else "…"
        lines.append(f"{out.code(key)} = {out.code(value)}")
    out.bullets("Attrs", lines, len(keys))
    if others := [name for _, name in colocations(node) if name != node.name]:
        out.fact("Placed with", out.codes(others[:_MOST_NAMES], len(others)))


def _consumers(out: Markup, body: Body, name: str) -> None:
    users = body.users.get(name, [])
    if len(users) <= _MOST_USERS_FILTERED:
        users = body.consumers(name, in_file_order=False)
    if users:
        names = (user.name for user in users[:_MOST_NAMES])
        out.fact("Used by", out.codes(names, len(users)))


def _progress(out: Markup, snapshot: Snapshot, node: Node | None = None) -> None:
    if not snapshot.is_complete:
        out.paragraph("Shapes are still being inferred.")
    elif snapshot.problems and node is not None and node not in snapshot.facts:
        out.fact("No shapes", out.code(snapshot.problems[0]))
