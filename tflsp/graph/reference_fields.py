"""The one table of the fields that name a tensor, a node or a function, and walks over them."""

from collections.abc import Callable
from typing import Any, Literal

from google.protobuf.message import DecodeError

from tflsp.support.names import quoted
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.repeated_fields import keep_only
from tflsp.syntax.schema import FieldDescriptor, Proto, is_map, is_repeated, protos

Referent = Literal["tensor", "node", "function"]

_FIELDS: dict[Referent, str] = {
    "tensor": """
        NodeDef.input FunctionDef.RetEntry.value CollectionDef.NodeList.value TensorInfo.name
        TensorInfo.CooSparse.values_tensor_name TensorInfo.CooSparse.indices_tensor_name
        TensorInfo.CooSparse.dense_shape_tensor_name
        SaverDef.filename_tensor_name SaverDef.save_tensor_name
        VariableDef.variable_name VariableDef.initial_value_name VariableDef.snapshot_name
        CondContextDef.pred_name CondContextDef.pivot_name
        WhileContextDef.pivot_name WhileContextDef.pivot_for_pred_name
        WhileContextDef.pivot_for_body_name WhileContextDef.loop_exit_names
        WhileContextDef.loop_enter_names WhileContextDef.maximum_iterations_name
        ValuesDef.values ValuesDef.ExternalValuesEntry.key ValuesDef.ExternalValuesEntry.value
    """,
    "node": """
        FunctionDef.ControlRetEntry.value SaverDef.restore_op_name SavedConstant.operation
        VariableDef.initializer_name QueueRunnerDef.queue_name QueueRunnerDef.enqueue_op_name
        QueueRunnerDef.close_op_name QueueRunnerDef.cancel_op_name
    """,
    "function": """
        NameAttrList.name GradientDef.function_name GradientDef.gradient_func
        RegisteredGradient.gradient_func CapturedTensor.concrete_function
        SavedFunction.concrete_functions SavedBareConcreteFunction.concrete_function_name
        SavedObjectGraph.ConcreteFunctionsEntry.key
        MetaGraphDef.MetaInfoDef.FunctionAliasesEntry.key
    """,
}
_REFERENTS = {f"tensorflow.{name}": kind for kind in _FIELDS for name in _FIELDS[kind].split()}

# Fields that name an object of the object graph by its index.
_NODE_ID_FIELDS = """
    TrackableObjectGraph.TrackableObject.ObjectReference.node_id
    TrackableObjectGraph.TrackableObject.SlotVariableReference.original_variable_node_id
    TrackableObjectGraph.TrackableObject.SlotVariableReference.slot_variable_node_id
    SavedConcreteFunction.bound_inputs SaveableObject.save_function SaveableObject.restore_function
"""
_NODE_IDS = {f"tensorflow.{name}" for name in _NODE_ID_FIELDS.split()}

# Attrs that name a function by a string.
FUNCTION_NAME_ATTRS = ("forward_function_name", "backward_function_name")

# Collections of serialized messages. TensorFlow, too, tells their type by the key.
_SERIALIZED_COLLECTIONS = {
    "savers": "SaverDef",
    "queue_runners": "QueueRunnerDef",
    "cond_context": "CondContextDef",
    "while_context": "WhileContextDef",
    "global_step": "VariableDef",
    "variables": "VariableDef",
    "trainable_variables": "VariableDef",
    "local_variables": "VariableDef",
    "model_variables": "VariableDef",
    "moving_average_variables": "VariableDef",
    "metric_variables": "VariableDef",
}

# What is done with a node or tensor that is named from outside the nodes:
# "fed": a caller or a loader gives its value.
# "needed": it is fetched, run or looked up.
# "constant": `tf.saved_model.load` reads its value, so it must stay a `Const`.
# "listed": a cond or a loop lists it among its tensors, and does not need it.
Usage = Literal["fed", "needed", "constant", "listed"]

# Called with a name and its usage. Returns the new name, or None if its node is gone.
Visit = Callable[[str, Usage], str | None]

SAVER = "the saver"


def referent_of(field: FieldDescriptor | None) -> Referent | None:
    """Return what a string field names, or None if it is not a reference."""
    return None if field is None else _REFERENTS.get(field.full_name)


def holds_node_id(field: FieldDescriptor | None) -> bool:
    """Return whether a field holds the index of an object in the object graph."""
    return field is not None and field.full_name in _NODE_IDS


def rewrite_node_references(meta: Proto, visit: Visit) -> list[str]:
    """Rewrite each name of a node or tensor in a meta graph, in place.

    A signature, saver or entry whose node is gone is dropped. Returns what was dropped.
    """
    dropped = []
    for key in sorted(meta.signature_def):
        if not _rewrite(meta.signature_def[key], visit, "needed"):
            del meta.signature_def[key]
            dropped.append(f"signature {quoted(key)}")
    if not _rewrite(meta.saver_def, visit, "needed"):
        meta.ClearField("saver_def")
        dropped.append(SAVER)
    if lost := keep_only(meta.asset_file_def, lambda asset: _rewrite(asset, visit, "fed")):
        dropped.append(f"{lost} of the assets")
    for key in sorted(meta.collection_def):
        lost, left = _rewrite_collection(key, meta.collection_def[key], visit)
        if lost and not left:
            del meta.collection_def[key]
        if lost:
            dropped.append(f"{f'{lost} of ' if left else ''}collection {quoted(key)}")
    for saved in meta.object_graph_def.nodes:
        # Objects name each other by number, so none can be dropped.
        _rewrite(saved.constant, visit, "constant")
    return dropped


def node_references(meta: Proto) -> list[str]:
    """Return each name of a node or tensor in a meta graph, once.

    The walk writes to `meta`, so it must not be a model's own.
    """
    names: dict[str, str] = {}
    rewrite_node_references(meta, lambda name, usage: names.setdefault(name, name))
    return list(filter(None, names))


def captured_tensors(meta: Proto) -> list[Proto]:
    """Return each `CapturedTensor`. It names a tensor inside a function, as `node:port`."""
    objects = meta.object_graph_def.nodes
    return [saved.captured_tensor for saved in objects if saved.HasField("captured_tensor")]


def rewrite_function_references(message: Proto, visit: Callable[[str], str]) -> None:
    """Rewrite each name of a function in a message and in all that it holds, in place."""
    for field, value in message.ListFields():
        if referent_of(field) == "function":
            if is_repeated(field):
                value[:] = list(map(visit, value))
            else:
                setattr(message, field.name, visit(value))
        elif is_map(field):
            if referent_of(field.message_type.fields_by_name["key"]) == "function":
                _rewrite_keys(value, visit)
            for key in value.keys() & FUNCTION_NAME_ATTRS if field.name == "attr" else ():
                value[key].s = visit(value[key].s.decode(errors="replace")).encode()
        for inner in inner_messages(field, value).values():
            rewrite_function_references(inner, visit)


def inner_messages(field: FieldDescriptor, value: Any) -> dict[str | int | None, Proto]:
    """Return the messages in a field's value by their key or index; a single one under None."""
    if field.message_type is None:
        return {}
    if is_map(field):
        return {key: value[key] for key in sorted(value) if hasattr(value[key], "ListFields")}
    return dict(enumerate(value)) if is_repeated(field) else {None: value}


def _rewrite_keys(entries: Any, visit: Callable[[str], str]) -> None:
    for old in sorted(entries):
        if (new := visit(old)) == old:
            continue
        if isinstance(entries[old], str):
            entries[new] = entries[old]
        else:
            entries[new].CopyFrom(entries[old])
        del entries[old]


def _rewrite_collection(key: str, collection: Proto, visit: Visit) -> tuple[int, int]:
    """Return how many entries were dropped, and how many are left."""
    kind = collection.WhichOneof("kind")
    if kind is None:
        return 0, 0
    values = getattr(collection, kind).value
    usage: Usage = "listed" if key in ("cond_context", "while_context") else "needed"
    lost = 0
    if kind == "node_list":
        lost = _rewrite_list(values, lambda name: visit(name, usage))
    elif kind == "bytes_list" and key in _SERIALIZED_COLLECTIONS:
        message_class = getattr(protos, _SERIALIZED_COLLECTIONS[key])
        lost = _rewrite_list(
            values, lambda wire: _rewrite_serialized(message_class, wire, visit, usage)
        )
    elif kind == "any_list":
        lost = keep_only(values, lambda packed: _rewrite_packed(packed, visit))
    return lost, len(values)


def _rewrite_packed(packed: Proto, visit: Visit) -> bool:
    if not packed.type_url.endswith("/tensorflow.AssetFileDef"):
        return True
    wire = _rewrite_serialized(protos.AssetFileDef, packed.value, visit, "fed")
    packed.value = wire or b""
    return wire is not None


def _rewrite_serialized(
    message_class: Any, wire: bytes, visit: Visit, usage: Usage
) -> bytes | None:
    try:
        message = message_class.FromString(wire)
    except DecodeError:
        return wire
    if not _rewrite(message, visit, usage):
        return None
    return wire if message == message_class.FromString(wire) else deterministic_bytes(message)


def _rewrite(message: Proto, visit: Visit, usage: Usage) -> bool:
    """Return False if the message names a node that is gone."""
    if message.DESCRIPTOR.name == "ValuesDef":
        _rewrite_context_values(message, lambda name: visit(name, usage))
        return True
    is_whole = True
    for field, value in message.ListFields():
        own: Usage = "fed" if field.name in ("inputs", "filename_tensor_name") else usage
        if referent_of(field) not in ("tensor", "node"):
            for inner in inner_messages(field, value).values():
                is_whole &= _rewrite(inner, visit, own)
        elif is_repeated(field):
            is_whole &= not _rewrite_list(value, lambda name: visit(name, usage))
        else:
            name = visit(value, own)
            is_whole &= name is not None
            setattr(message, field.name, name or value)
    return is_whole


def _rewrite_context_values(values: Proto, visit: Callable[[str], str | None]) -> None:
    """Rewrite the tensors that a cond or a loop lists, and drop those that are gone."""
    _rewrite_list(values.values, visit)
    # Two keys may become one, and a map's own order differs from run to run.
    entries = sorted(values.external_values.items())
    pairs = [(visit(outer), visit(inner)) for outer, inner in entries]
    values.external_values.clear()
    values.external_values.update({outer: inner for outer, inner in pairs if outer and inner})


def _rewrite_list(values: Any, visit: Callable[[Any], Any]) -> int:
    """Return how many entries were dropped."""
    kept = [entry for entry in map(visit, values) if entry is not None]
    lost = len(values) - len(kept)
    values[:] = kept
    return lost
