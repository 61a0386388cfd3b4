"""Keeps the function behind each of `loaded.signatures` equal to the signature's top-level nodes.

TensorFlow writes a signature as one top-level call of that function. Once an edit has made it
anything else, the function is rebuilt from the nodes.
"""

from collections.abc import Mapping

from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation, Tensor
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.node_building import new_node
from tflsp.graph.op_kinds import CALL_OPS, VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import COLOCATION_ATTR, data_inputs, unused_name
from tflsp.graph.tensors import base_dtype, is_resource, shape_to_proto
from tflsp.saved_model.meta_graph import Signature, meta_graph_of, tensor_names
from tflsp.saved_model.object_graph import SignatureFunction
from tflsp.saved_model.specs import parameter_name, set_dict_of_specs
from tflsp.support.names import quoted
from tflsp.syntax.schema import Proto, protos

# On an argument of a rebuilt function: the top-level node that it stands for.
_NODE_ATTR = "_top_level_node"
_REBUILT_PREFIX = "__inference_rebuilt_signature_"


def is_rebuilt(body: Body) -> bool:
    """Return whether a function only mirrors a signature's top-level nodes."""
    return (body.name or "").startswith(_REBUILT_PREFIX)


def captured_objects(graph: Graph) -> dict[str, int]:
    """Return the index of the object that each top-level node stands for, where that is known."""
    objects = meta_graph_of(graph).object_graph
    if objects is None:
        return {}
    found = {}
    by_name: dict[str, list[int]] = {}
    for variable in objects.variables.values():
        by_name.setdefault(variable.name, []).append(variable.node_id)
    for node in graph.body.nodes:
        if node.op in VARIABLE_OPS and len(by_name.get(node.name, ())) == 1:
            found[node.name] = by_name[node.name][0]
    for node in graph.body.nodes:
        if node.op in CALL_OPS and (called := node.attr("f")):
            bound = objects.bound_inputs(called.func.name)
            names = map(graph.body.producer_name, reversed(data_inputs(node)))
            found.update(zip(names, reversed(bound), strict=False))
    for signature in objects.signatures.values():
        body = graph.functions.get(signature.function)
        for index, node_id in enumerate(signature.bound_inputs, len(signature.input_keys)):
            entry = body.function.arg_attr.get(index) if body and body.function else None
            if entry is not None and _NODE_ATTR in entry.attr:
                found[entry.attr[_NODE_ATTR].s.decode(errors="replace")] = node_id
    return found


def is_call_of(
    editor: GraphEditor,
    signature: Signature,
    function: SignatureFunction,
    captured: Mapping[str, int],
) -> bool:
    """Return whether a signature is just a call of the function, bound as the loader binds it."""
    body = editor.source.body
    keys = sorted(function.input_keys), function.output_keys
    if keys != (list(signature.inputs), tuple(signature.outputs)):
        return False
    outputs = [body.parse_input(n) for t in signature.outputs.values() for n in t.components]
    call = editor.top_level.get(outputs[0].node) if outputs else None
    if call is None or call.op not in CALL_OPS or call.attr("f").func.name != function.function:
        return False
    fed = [name for key in function.input_keys for name in signature.inputs[key].components]
    passed = [tensor.node.name for tensor in call.inputs]
    return (
        [(o.node, o.port) for o in outputs] == [(call.name, port) for port in range(len(outputs))]
        and passed[: len(fed)] == list(map(body.producer_name, fed))
        and tuple(map(captured.get, passed[len(fed) :])) == function.bound_inputs
        and not call.control_inputs
    )


def rebuild_function(
    editor: GraphEditor, signature: Signature, saved: Proto, captured: Mapping[str, int]
) -> None:
    """Add a function with a signature's top-level nodes, and make the object `saved` stand for it.

    Raises `TflspError` with the reason, before any change, if no function can do what they do.
    """
    assert editor.meta is not None
    keys = sorted(signature.inputs, key=parameter_name)
    if composite := next((key for key in keys if not signature.inputs[key].name), None):
        raise TflspError(f"the input {quoted(composite)} is sparse or ragged")
    inputs = [editor.top_level.tensor(signature.inputs[key].name) for key in keys]
    outputs = list(map(editor.top_level.tensor, tensor_names(signature.outputs).values()))
    nodes, bound = _nodes_between(inputs, outputs, captured)
    given = [*inputs, *(node.output() for node in bound)]

    function = protos.FunctionDef()
    function.signature.name = _unused_function_name(editor)
    function.signature.is_stateful = True
    taken = {node.name for node in nodes}
    for index, tensor in enumerate(given):
        name = unused_name(f"argument_{index}", taken)
        function.signature.input_arg.add(name=name, type=base_dtype(tensor.dtype))
        attrs = function.arg_attr[index].attr
        if index < len(keys):
            shape = shape_to_proto(signature.inputs[keys[index]].type.shape)
            attrs[RECORDED_SHAPES_ATTR].list.shape.append(shape)
            attrs["_user_specified_name"].s = parameter_name(keys[index]).encode()
        else:
            attrs[_NODE_ATTR].s = tensor.node.name.encode()
    body = BodyEditor(editor.opened, Body([], function), is_copy=True)
    results = _copy_into(body, nodes, given, outputs)
    for index, (result, output) in enumerate(zip(results, outputs, strict=True)):
        name = unused_name(f"result_{index}", taken)
        body.function.signature.output_arg.add(name=name, type=base_dtype(output.dtype))
        body.function.ret[name] = body.input_name(result)
    editor.library.append(body)

    concrete = editor.meta.object_graph_def.concrete_functions[function.signature.name]
    concrete.bound_inputs[:] = [captured[node.name] for node in bound]
    arguments = concrete.canonicalized_input_signature.tuple_value.values
    arguments.add().tuple_value.SetInParent()
    set_dict_of_specs(arguments.add(), {key: signature.inputs[key].type for key in keys})
    set_dict_of_specs(concrete.output_signature, {k: t.type for k, t in signature.outputs.items()})
    for key, info in editor.meta.signature_def[signature.key].outputs.items():
        _describe_composite(concrete.output_signature.dict_value.fields[key], info)
    saved.Clear()
    saved.bare_concrete_function.concrete_function_name = function.signature.name
    saved.bare_concrete_function.argument_keywords[:] = keys
    saved.bare_concrete_function.allowed_positional_arguments = int(len(keys) == 1)


def forget_function(editor: GraphEditor, name: str) -> None:
    """Drop a function's description if no object uses it, and a rebuilt function itself."""
    assert editor.meta is not None
    objects = editor.meta.object_graph_def
    for saved in objects.nodes:
        bare = saved.bare_concrete_function.concrete_function_name
        capturing = saved.captured_tensor.concrete_function
        if name in (bare, capturing, *saved.function.concrete_functions):
            return
    objects.concrete_functions.pop(name, None)
    if name.startswith(_REBUILT_PREFIX):
        editor.library = [body for body in editor.library if body.name != name]


def make_generic(saved: Proto) -> None:
    """Make a `SavedObject` one of no class. Objects name each other by index, so none can go."""
    saved.user_object.Clear()
    saved.user_object.identifier = "_generic_user_object"
    saved.user_object.version.producer = saved.user_object.version.min_consumer = 1


def _describe_composite(value: Proto, info: Proto) -> None:
    """Make a `StructuredValue` the spec of a `TensorInfo` that is sparse, ragged or the like."""
    if info.HasField("composite_tensor"):
        value.type_spec_value.CopyFrom(info.composite_tensor.type_spec)
    elif info.HasField("coo_sparse"):
        spec = value.type_spec_value
        spec.type_spec_class, spec.num_flat_components = spec.SPARSE_TENSOR_SPEC, 3
        spec.type_state.tuple_value.values.add(tensor_shape_value=info.tensor_shape)
        spec.type_state.tuple_value.values.add(tensor_dtype_value=info.dtype)


def _nodes_between(
    inputs: list[Tensor], outputs: list[Tensor], captured: Mapping[str, int]
) -> tuple[list[Operation], list[Operation]]:
    """Return the nodes that a function must hold, and those that the loader passes to it."""
    fed = {tensor.node for tensor in inputs}

    def needs(node: Operation) -> list[Operation]:
        return [] if node in fed or node.name in captured else node.producers

    needed = [n for n in dependency_order([t.node for t in outputs], needs)[0] if n not in fed]
    nodes = [node for node in needed if node.name not in captured]
    for tensor in (*outputs, *(tensor for node in nodes for tensor in node.inputs)):
        if tensor.node in fed and tensor not in inputs:
            raise TflspError(f"it needs {quoted(tensor.name)}, which is not one of its inputs")
    for node in nodes:
        if node.op == "Placeholder" or not node.is_node:
            raise TflspError(f"it needs {node.description}, which is not one of its inputs")
        if node.binding is None:
            raise TflspError(f"the op of {node.description} is unknown")
        gives_resource = any(is_resource(tensor.dtype) for tensor in node.outputs)
        if node.op in VARIABLE_OPS or (gives_resource and not node.inputs):
            raise TflspError(f"no object is known to stand for {node.description}")
    return nodes, [node for node in needed if node.name in captured]


def _copy_into(
    body: BodyEditor, nodes: list[Operation], given: list[Tensor], outputs: list[Tensor]
) -> list[Tensor]:
    """Copy nodes into a function whose arguments stand for `given`. Return the copied `outputs`."""
    copies = {t.node: argument for t, argument in zip(given, body.arguments, strict=True)}
    passed = {t: argument.output() for t, argument in zip(given, body.arguments, strict=True)}
    for node in nodes:
        copies[node] = Operation(body, new_node(node.name, node.op, device=node.device))
        body.insert(copies[node], None, 1)

    def copied(tensor: Tensor) -> Tensor:
        return passed.get(tensor) or copies[tensor.node].output(tensor.port)

    for node in nodes:
        controls = [copies[control] for control in node.control_inputs]
        copies[node].update(
            inputs=map(copied, node.inputs),
            control_inputs=[control for control in controls if control.is_node],
            attrs={**node.attrs, COLOCATION_ATTR: None},
        )
    return list(map(copied, outputs))


def _unused_function_name(editor: GraphEditor) -> str:
    taken = {body.name for body in editor.library} | editor.source.functions.keys()
    names = (f"{_REBUILT_PREFIX}{number}" for number in range(len(taken) + 1))
    return next(name for name in names if name not in taken)
