"""Runs a pass of TensorFlow's Graph Transform Tool on a few nodes, and puts its result in place.

Those passes abort on, or silently break, much that they were not written for. So each is handed
only nodes that are known to suit it, cut out of their graph.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tflsp.edit.operation import Operation, Tensor
from tflsp.engine.client import WorkerDiedError
from tflsp.engine.protocol import TRANSFORM_GRAPH, TransformRequest
from tflsp.errors import TflspError
from tflsp.graph.node_building import new_node
from tflsp.graph.order import dependency_order
from tflsp.graph.references import control_inputs, data_inputs, parse_reference, source_name
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node, node_reader
from tflsp.syntax.schema import protos
from tflsp.transforms.definition import Context
from tflsp.transforms.numeric.patterns import loop_controls

# Stands for a node outside the match. No pass computes, merges or rewrites it, as it has state.
_STAND_IN = "IdentityReaderV2"
_DEADLINE_WEIGHT = 10


def run_pass(
    context: Context,
    name: str,
    nodes: Iterable[Node],
    arguments: Mapping[str, object],
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> dict[str, Node]:
    """Return what the pass makes of `nodes`, by name. They may have inputs from other nodes."""
    graph_def = protos.GraphDef()
    for node in nodes:
        graph_def.node.add().MergeFromString(node.wire())
    given = {node.name for node in graph_def.node}
    outside = {source_name(text) for node in graph_def.node for text in node.input} - given
    for stand_in in sorted(outside):
        graph_def.node.add(name=stand_in, op=_STAND_IN)
    pairs = [f'{key}="{value}"' for key, value in arguments.items() if value is not None]
    call = f"{name}({', '.join(pairs)})"
    request = TransformRequest(graph_def.SerializeToString(), inputs, outputs, call)
    try:
        wire = context.engine.call(TRANSFORM_GRAPH, request, weight=_DEADLINE_WEIGHT)
    except WorkerDiedError as error:
        where = f" near {quoted(graph_def.node[len(given) - 1].name)}" if len(given) < 9 else ""
        raise TflspError(f"{error} in its {name} pass{where}") from None
    read = node_reader()
    result = protos.GraphDef.FromString(wire).node
    return {node.name: read(node) for node in result if node.op != _STAND_IN}


def cut_out(node: Operation, inputs: Sequence[Tensor] | None = None) -> Node:
    """Return a node as the passes expect it: with all its op's attrs, and only data inputs."""
    declared = node.binding.op_def.attr if node.binding else ()
    attrs = {attr.name: node.attrs.get(attr.name) or attr.default_value for attr in declared}
    names: list[str] = []
    for name in map(_input_name, node.inputs if inputs is None else inputs):
        # `quantize_nodes` names new nodes after an input's text, and so fails on `x * x`.
        head, _, port = name.partition(":")
        names.append(f"{head}:0{port}" if name in names else name)
    return new_node(node.name, node.op, names, attrs)


def splice(
    matched: Sequence[Operation],
    result: Mapping[str, Node],
    kept: Iterable[str],
    origin: Callable[[str], Operation] | None = None,
) -> dict[str, Operation]:
    """Replace `matched` with the nodes of `result` that the `kept` ones need, and return those.

    A new node takes the device and the place of its `origin`, by default the last of `matched`.
    """
    editor, old = matched[0].body.editor, {node.name: node for node in matched}
    former = [source for node in matched for source in node.producers]
    outside = {_input_name(tensor): tensor for node in matched for tensor in node.inputs}
    nodes = {source.name: source for source in former} | old
    anchors = loop_controls(matched[0])

    def tensor_of(text: str) -> Tensor:
        reference = parse_reference(text)
        if reference.node not in result and text in outside:
            return outside[text]
        return nodes[reference.node].output(reference.port)

    def needs(name: str) -> Iterable[str]:
        return filter(result.__contains__, map(source_name, result[name].inputs))

    placed = {}
    for name in dependency_order(kept, needs)[0]:
        node, model = result[name], old.get(name) or (origin(name) if origin else matched[-1])
        inputs = [tensor_of(text) for text in data_inputs(node)]
        controls = [tensor_of(text[1:]).node for text in control_inputs(node)]
        if name not in old:
            # A part of a constant must wait for what that waited for, to stay in its branch.
            controls += [] if node.inputs else [*model.control_inputs, *anchors]
            nodes[name] = editor.add(
                node.op, (), name, node.attrs, device=model.device, before=model
            )
            nodes[name].update(inputs=inputs, control_inputs=controls)
        elif node.op == model.op:
            # Defaults that `cut_out` wrote out are no change.
            attrs = {
                key: attr
                for key, attr in node.attrs.items()
                if key in model.attrs or attr.without_tensor_data != model.attr(key)
            }
            model.update(inputs=inputs, control_inputs=controls + model.control_inputs, attrs=attrs)
        else:
            annotations = {key: attr for key, attr in model.attrs.items() if key.startswith("_")}
            model.redefine(
                node.op, inputs, node.attrs | annotations, controls + model.control_inputs
            )
        placed[name] = nodes[name]
    editor.remove([node for node in matched if node.name not in placed])
    editor.remove_unused(former)
    return placed


def _input_name(tensor: Tensor) -> str:
    """An unknown op's output has a name for a port, which the passes would take for a number."""
    if tensor.output_name is None:
        return tensor.name
    return f"{tensor.node.name}:{tensor.output_name}.{tensor.port}"
