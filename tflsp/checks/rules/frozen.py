"""Graphs that a target takes only once they are frozen."""

from collections.abc import Iterator

from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.targets.opencv import OPENCV, is_for_opencv
from tflsp.analysis.targets.runtime import CONVERTER_TARGETS
from tflsp.checks.diagnostic import Diagnostic, Severity
from tflsp.checks.rule import ANY_CONSUMER, ModelCheck, Rule, RuleExample
from tflsp.checks.scope import bare
from tflsp.graph import examples
from tflsp.graph.body import Body
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import CALL_OPS, CONTROL_FLOW_OPS, VARIABLE_OPS, WHILE_OPS
from tflsp.graph.order import execution_order
from tflsp.graph.places import Place, attr_value_of, op_of
from tflsp.graph.references import data_inputs
from tflsp.graph.tensors import dtype_number
from tflsp.support.names import quoted
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node

_FREEZE = "freeze the model with `tflsp freeze`"
# OpenCV itself makes a constant of each of these, if its inputs are constants.
_GIVING_CONSTANTS = frozenset({"Identity", "PlaceholderWithDefault", "Dequantize"})
# These may have only constants as inputs. `Neg` is part of a PReLU that OpenCV fuses.
_TAKING_CONSTANTS = frozenset({"Concat", "ConcatV2", "Pack", "Neg"})


def _check(snapshot: Snapshot) -> Iterator[Diagnostic]:
    model, target = snapshot.model, snapshot.settings.target
    severity: Severity = "warning" if target is None else "error"
    if is_for_opencv(model, target):
        if found := _obstacle_for_opencv(model):
            message = f"OpenCV 4 reads only a flat, frozen graph, but {found[0]}"
            yield Diagnostic("not-frozen", severity, message, found[1])
    elif target in CONVERTER_TARGETS and model.graphs and model.kind is not Kind.SAVED_MODEL:
        name = CONVERTER_TARGETS[target]
        if found := _variable_in(model.graphs[0]):
            message = f"the {name} converter takes a SavedModel or a frozen graph, but {found[0]}"
            yield Diagnostic("not-frozen", severity, message, found[1])


def _obstacle_for_opencv(model: Model) -> tuple[str, Place] | None:
    if model.kind is not Kind.GRAPH_DEF:
        return f"this is a {model.kind.value}; {_FREEZE}", Place(None)
    graph = model.graphs[0]
    return _variable_in(graph) or _call_in(graph) or _control_flow_in(graph) or _unfolded_in(graph)


def _variable_in(graph: Graph) -> tuple[str, Place] | None:
    """Return the end of a message, and its place, for the first variable."""
    resource = dtype_number("DT_RESOURCE")
    for node in graph.body.nodes:
        if node.op in VARIABLE_OPS:
            return f"{quoted(node.name)} is a variable; {_FREEZE}", op_of(node)
        # The graph of a `tf.function` takes each variable as a placeholder.
        dtype = node.attr("dtype") if node.op == "Placeholder" else None
        if dtype is not None and dtype.type == resource:
            words = f"{quoted(node.name)} is DT_RESOURCE, as the handle of a variable; {_FREEZE}"
            return words, attr_value_of(node, "dtype", "type")
    return None


def _call_in(graph: Graph) -> tuple[str, Place] | None:
    """Return the end of a message, and its place, for the first call."""
    for node in graph.body.nodes:
        if node.op in CALL_OPS or node.op in graph.functions:
            words = (
                f"{quoted(node.name)} calls a function; {_FREEZE} from its SavedModel, or inline"
                " the calls with the transform inline_partitionedcall(stateful=true)"
            )
            return words, op_of(node)
    return None


def _control_flow_in(graph: Graph) -> tuple[str, Place] | None:
    """Return the end of a message, and its place, for the first loop or `If`."""
    for node in graph.body.nodes:
        if node.op in WHILE_OPS or node.op == "LoopCond":
            words = "is part of a loop; export without it, as with unroll=True for a Keras RNN"
            return f"{quoted(node.name)} {words}", op_of(node)
        if node.op in CONTROL_FLOW_OPS:
            return f"{quoted(node.name)} chooses a branch; export only one branch", op_of(node)
    return None


def _unfolded_in(graph: Graph) -> tuple[str, Place] | None:
    """Return the end of a message, and its place, for the first node that computes on constants."""
    body, constants = graph.body, set()
    for node in execution_order(body)[0]:
        sources = [body.producer(name) for name in data_inputs(node)]
        if node.op == "Const":
            constants.add(node)
        elif not sources or not constants.issuperset(sources):
            continue
        elif node.op in _GIVING_CONSTANTS:
            constants.add(node)
        elif node.op not in _TAKING_CONSTANTS and not _is_in_batch_norm(body, node):
            words = "computes on constants alone; fold it with the transform fold_constants"
            return f"{quoted(node.name)} ({bare(node.op)}) {words}", op_of(node)
    return None


def _is_in_batch_norm(body: Body, node: Node) -> bool:
    """Return whether it adds epsilon to a variance, which OpenCV fuses into a batch norm."""
    return any(user.op == "Rsqrt" for user in body.consumers(node.name))


NOT_FROZEN = Rule(
    code="not-frozen",
    severity="error with a target, otherwise warning; one for the file",
    meaning="OpenCV 4 is given a SavedModel, a meta graph, a variable, a call, a loop, a branch or"
    " a node that computes on constants alone; or a converter is given a variable outside"
    " a SavedModel. OpenCV's layers are then not checked.",
    way_out="[Freeze the model](../change.md#freeze-a-model), or do as the message says.",
    example=RuleExample(
        examples.node("w", "VarHandleOp", dtype=examples.FLOAT, shape=examples.shape(2)),
        arguments=("--target", OPENCV),
    ),
    checks=(ModelCheck(_check, consumers=ANY_CONSUMER),),
)
