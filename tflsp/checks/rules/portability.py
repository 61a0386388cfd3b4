"""What runs only on some machines, or only beside Python code that the file lacks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from tflsp.analysis.signatures.inlining import TooLargeError, graph_behind, signature_graph
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rule import GraphCheck, Rule, RuleExample
from tflsp.checks.rules.devices import clear_devices, is_pinned
from tflsp.checks.scope import Scope
from tflsp.graph import examples
from tflsp.graph.body import Body
from tflsp.graph.call_graph import Call, must_compile
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import CASE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.places import Place, attr_value_of, op_of
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.places import place_in
from tflsp.support.names import quoted
from tflsp.support.wording import counted, inside_function, listed_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos

_CALLBACK_OPS = frozenset({"EagerPyFunc", "PyFunc", "PyFuncStateless"})
# Their plain CPU kernels take only channels last. Those of bias and batch norm ops take both.
_CHANNELS_LAST_OPS = frozenset(
    """
    AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad Conv Conv2D Conv2DBackpropFilter Conv2DBackpropInput
    Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2 DepthToSpace DepthwiseConv2dNative
    DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput MaxPool MaxPool3D
    MaxPool3DGrad MaxPoolGrad MaxPoolGradV2 MaxPoolV2 SpaceToDepth
    """.split()
)
_CHANNELS_FIRST = (b"NCHW", b"NCDHW", b"CHANNELS_FIRST")
_SUSPECT_OPS = _CALLBACK_OPS | _CHANNELS_LAST_OPS | {"XlaCallModule"}
# The names of the types and savers that TensorFlow itself registers start so.
_OWN_PREFIX = "tf."
_KERAS_2_OPTIMIZERS = ("optimizer", "tf_keras_optimizer")


class _Obstacle(NamedTuple):
    """Why a node does not run everywhere, as the words that follow its name.

    If it `stops_placement`, a `Session` fails on a top-level node even if no request needs it.
    """

    words: str
    place_of: Callable[[Node], Place] = op_of
    stops_placement: bool = False
    is_solved_by_xla: bool = False


def _check_nodes(scope: Scope) -> Iterator[Diagnostic]:
    """Report each obstacle once, at its first node."""
    graph = scope.graph
    if scope.snapshot.ops is None:
        return
    found = [
        (body, node, obstacle)
        for body in _called_bodies(graph, through_xla=True)
        for node, obstacle in _obstacles_in(scope, body)
    ]
    if not found:
        return
    served, uncompiled = _served_nodes(scope), set(_called_bodies(graph, through_xla=False))
    groups: dict[str, list[tuple[Body, Node, _Obstacle]]] = defaultdict(list)
    for body, node, obstacle in found:
        is_placed = obstacle.stops_placement and body is graph.body
        is_run = served is None or node in served
        if (is_placed or is_run) and (body in uncompiled or not obstacle.is_solved_by_xla):
            groups[obstacle.words].append((body, node, obstacle))
    for words, ((body, node, obstacle), *others) in groups.items():
        more = f", like {counted(len(others), 'other node')}," if others else ""
        message = f"{quoted(node.name)}{inside_function(body.name)}{more} {words}"
        diagnostic = partial(Diagnostic, "not-portable", "warning", message)
        if obstacle.place_of is _device_of:
            yield diagnostic(_device_of(node), fixes=partial(clear_devices, node.device))
        else:
            yield diagnostic(obstacle.place_of(node))


def _obstacles_in(scope: Scope, body: Body) -> Iterator[tuple[Node, _Obstacle]]:
    without_kernel = scope.snapshot.runtime.ops_without_cpu_kernel
    suspects = _SUSPECT_OPS | without_kernel
    for node in [node for node in body.nodes if node.op in suspects]:
        is_plain_op = not node.damaged and node.op not in scope.graph.functions
        if is_plain_op and (obstacle := _obstacle_of_op(node)):
            yield node, obstacle
    # In any other graph a placement is often intentional, and gets the hint `pinned-device`.
    if scope.is_saved_model:
        for node in filter(is_pinned, body.nodes):
            words = (
                f"is pinned to {quoted(node.device)}; a machine without that device may reject"
                " the model, so clear the devices"
            )
            yield node, _Obstacle(words, _device_of, stops_placement=True)


def _obstacle_of_op(node: Node) -> _Obstacle | None:
    if node.op in _CALLBACK_OPS:
        return _Obstacle(
            "calls Python code that is not in the file, so it fails in any other process;"
            " write that step with TensorFlow's ops"
        )
    if node.op in _CHANNELS_LAST_OPS:
        data_format = node.attr("data_format")
        if data_format is None or data_format.s not in _CHANNELS_FIRST:
            return None
        return _Obstacle(
            f"has the data format {data_format.s.decode()}, which many CPUs have no kernel for;"
            " run it on a GPU, or export with channels last",
            partial(attr_value_of, key="data_format"),
            is_solved_by_xla=True,
        )
    if node.op == "XlaCallModule":
        platforms = _strings(node, "platforms")
        if not platforms or "CPU" in platforms or "platform" in _strings(node, "disabled_checks"):
            return None
        return _Obstacle(
            f"is compiled only for {listed_names(platforms)}, so it fails on a CPU;"
            ' export with "cpu" among the platforms',
            partial(attr_value_of, key="platforms"),
        )
    way_out = (
        "export with no GPU visible, or with use_cudnn=False"
        if node.op.startswith("Cudnn")
        else "run it on a device or a release that has one, or replace the op"
    )
    words = f"has the op {node.op}, for which the installed TensorFlow has no CPU kernel; {way_out}"
    return _Obstacle(words, stops_placement=True, is_solved_by_xla=True)


def _device_of(node: Node) -> Place:
    return Place(node, ("device",))


def _strings(node: Node, key: str) -> list[str]:
    value = node.attr(key)
    return [] if value is None else [text.decode(errors="replace") for text in value.list.s]


def _called_bodies(graph: Graph, through_xla: bool) -> list[Body]:
    """Return the top level and the functions that it calls on every machine, in file order."""

    def callees(body: Body) -> Iterable[Body]:
        return (
            call.callee
            for call in graph.calls.made_in(body)
            if not _is_chosen_by_device(call) and (through_xla or not must_compile(call.node))
        )

    called = set(dependency_order([graph.body], callees)[0])
    return [body for body in graph.bodies if body in called]


def _is_chosen_by_device(call: Call) -> bool:
    """Return whether a call is one of several, each for a kind of device, as in Keras 2's LSTM."""
    if call.node.op not in CASE_OPS or not call.node.inputs:
        return False
    index = call.caller.producer(call.node.inputs[0])
    return index is not None and index.op == "DeviceIndex"


def _served_nodes(scope: Scope) -> set[Node] | None:
    """Return the nodes that loading and the signatures run; None if any node may be asked for."""
    snapshot, graph = scope.snapshot, scope.graph
    meta = meta_graph_of(graph)
    if not meta.signatures:
        return None
    steps = [name for name in (meta.saver and meta.saver.restore_op, meta.init_op) if name]
    try:
        parts = [signature_graph(snapshot, graph, key) for key in meta.signatures]
        parts.append(graph_behind(snapshot, graph, steps))
    except TooLargeError:
        return None
    return {inlined.node for part in parts for inlined in part.nodes}


def _check_registered_names(scope: Scope) -> Iterator[Diagnostic]:
    objects = meta_graph_of(scope.graph).object_graph
    if objects is None:
        return
    functions = objects.message.concrete_functions
    types = (name for key in sorted(functions) for name in _registered_types(functions[key]))
    savers = (saved.registered_saver for saved in objects.message.nodes)
    for kind, names in (("type", types), ("saver", savers)):
        for name in dict.fromkeys(names):
            if name and not name.startswith(_OWN_PREFIX):
                message = (
                    f"the {kind} {quoted(name)} is not in the file, so tf.saved_model.load fails"
                    " unless the module that registers it is imported first"
                )
                place = place_in(scope.graph, "object_graph_def", name)
                yield Diagnostic("not-portable", "warning", message, place)


def _check_optimizers(scope: Scope) -> Iterator[Diagnostic]:
    """Report the first optimizer whose class the loader needs, to make its slot variables."""
    objects = meta_graph_of(scope.graph).object_graph
    if objects is None:
        return
    for node_id, saved in enumerate(objects.message.nodes):
        identifier = saved.user_object.identifier
        if saved.slot_variables and identifier in _KERAS_2_OPTIMIZERS:
            message = (
                f"{objects.label(node_id)} is a Keras 2 optimizer with slot variables, so beside"
                " Keras 3 tf.saved_model.load fails on add_slot; install and import tf_keras"
                " first, or save with include_optimizer=False"
            )
            place = place_in(scope.graph, "object_graph_def", identifier)
            yield Diagnostic("not-portable", "warning", message, place)
            return


def _registered_types(message: Proto) -> Iterator[str]:
    """Yield the name of each type inside a message that the loader must find registered."""
    registered = protos.TypeSpecProto.REGISTERED_TYPE_SPEC
    # Searching the bytes for this field spares a slow walk through nearly every message.
    if protos.TypeSpecProto(type_spec_class=registered).SerializeToString() not in (
        message.SerializeToString()
    ):
        return
    if getattr(message, "type_spec_class", None) == registered:
        yield message.type_spec_class_name
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if field.message_type.GetOptions().map_entry:
            value = [value[key] for key in sorted(value)]
        for inner in [value] if hasattr(value, "ListFields") else value:
            yield from _registered_types(inner)


NOT_PORTABLE = Rule(
    code="not-portable",
    severity="warning, one for each cause",
    meaning="The model runs only on some machines, or with code that the file lacks: it has a"
    " Python callback, an op with no CPU kernel, a convolution or pooling with channels first, an"
    " XLA module for another platform, or a type or an optimizer that another package registers; or"
    " it is a SavedModel that is pinned to a device.",
    way_out="The message says how to export the model so that it runs anywhere. For a pinned"
    " device, quick fixes clear it.",
    example=RuleExample(
        examples.placeholder("x", 1, 3, 8, 8)
        + examples.float_node("y", "SpaceToDepth", "x", block_size="i: 2", data_format='s: "NCHW"')
    ),
    checks=(
        GraphCheck(_check_nodes),
        GraphCheck(_check_registered_names),
        GraphCheck(_check_optimizers),
    ),
)
