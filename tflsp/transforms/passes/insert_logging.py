"""`insert_logging`: adds Print nodes that show tensors while the graph runs."""

from dataclasses import dataclass

from tflsp.edit.body import owner_of
from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import ExternalUse, Operation
from tflsp.graph import examples
from tflsp.graph.op_kinds import SWITCH_OPS
from tflsp.graph.tensors import is_ref
from tflsp.support.wording import counted_names
from tflsp.transforms.arguments import argument
from tflsp.transforms.definition import Context, Transform, TransformExample
from tflsp.transforms.selection import note_absent_ops

# Their consumers must follow directly, or an output of theirs is dead whenever another is live.
_CONTROL_FLOW = SWITCH_OPS | {"_SwitchN", "Enter", "NextIteration", "LoopCond"}


@dataclass(frozen=True)
class _Arguments:
    op: list[str] = argument("only nodes of this op")
    prefix: list[str] = argument("only nodes whose name starts so")
    message: str | None = argument("text before the values")
    show_name: bool = argument("start with the Print node's name", "false")
    show_op: bool = argument("start with the op", "false")
    first_n: int = argument("print in this many runs only; -1 for all", "-1")
    summarize: int = argument("print this many values of each tensor", "1024")


def _insert_logging(context: Context, arguments: _Arguments) -> None:
    are_absent = note_absent_ops(context, arguments.op)
    logged, skipped = [], []
    for node in context.editor.nodes(arguments.op or None):
        if not node.name.startswith(tuple(arguments.prefix or [""])):
            continue
        if reason := _reason_to_skip(node):
            skipped.append((node.label, reason))
        else:
            _add_print(context.editor, node, arguments)
            logged.append(node.label)
    if logged:
        context.changed(f"added a Print after {counted_names(logged)}")
    elif not skipped and not are_absent:
        context.note("no node has such an op and prefix")
    context.note_reasons("skipped", skipped)


def _results(node: Operation) -> list[ExternalUse]:
    return [use for use in node.external_uses if use.usage == "result"]


def _reason_to_skip(node: Operation) -> str | None:
    if not node.consumer_count and not _results(node):
        return "nothing uses its output"
    ports = node.binding and node.binding.outputs
    if ports is None or not all(port.dtype for port in ports):
        return "the types of its outputs are not known"
    if not ports:
        return "it has no output"
    if node.op in _CONTROL_FLOW:
        return "a Print would break the control flow"
    if any(is_ref(port.dtype) for port in ports):
        return "a Print cannot pass on a reference; log the node that reads it"
    if _is_scalar_shape(node):
        return "TensorFlow must see this constant shape when it imports the graph"
    return None


def _is_scalar_shape(node: Operation) -> bool:
    """Return whether a node is the -1 for an unknown rank, which must come from a `Const`."""
    if node.op != "Const" or node.attr("value").tensor.tensor_shape.dim:
        return False
    for consumer, position in node.uses:
        ports = consumer.input_ports
        if position < len(ports) and ports[position].argument.endswith("shape"):
            return True
    return False


def _add_print(editor: GraphEditor, node: Operation, arguments: _Arguments) -> None:
    first, readers = node.output(), node.output().uses
    read = {use.tensor for use in node.uses}
    read.update(use.tensor for use in _results(node))
    shown = [output for output in node.outputs if output in read] or [first]
    if node.control_consumers and first not in shown:
        shown.insert(0, first)
    name = owner_of(node).unused_name(f"{node.name}__print__")
    prefix = f";{node.op};" * arguments.show_op + f";{name};" * arguments.show_name
    attrs = {
        "first_n": arguments.first_n,
        "message": prefix + (arguments.message or ""),
        "summarize": arguments.summarize,
    }
    inputs = [tensor.with_port_written() for tensor in (first, *shown)]
    printed = editor.add("Print", inputs, name, attrs).output().with_port_written()
    # What names the node from outside the graph, such as a signature, stays on it.
    for consumer, position in readers:
        consumer.set_input(position, printed)
    for use in _results(node):
        if use.tensor == first:
            editor.move_external_use(use, printed)


INSERT_LOGGING = Transform(
    "insert_logging",
    "Print tensors to standard error whenever the graph runs.",
    _insert_logging,
    _Arguments,
    TransformExample(
        'insert_logging(op=Square, message="squared:")',
        examples.placeholder("x")
        + examples.node("square", "Square", "x", T=examples.FLOAT)
        + examples.node("y", "Relu", "square", T=examples.FLOAT),
    ),
    details="A `Print` follows each node that another one uses, and shows the outputs in use.",
)
