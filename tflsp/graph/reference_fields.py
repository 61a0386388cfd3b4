"""The names of nodes and tensors in a meta graph: signatures, savers, collections and assets."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError

from tflsp.support.names import quoted
from tflsp.syntax.equality import canonical
from tflsp.syntax.schema import Proto, protos

# Gives a mention's new spelling, or None if its node is gone.
Visit = Callable[[str], str | None]

SAVER = "the saver"

_NAME_FIELDS = {
    "TensorInfo": "name",
    "CooSparse": "values_tensor_name indices_tensor_name dense_shape_tensor_name",
    "SaverDef": "filename_tensor_name save_tensor_name restore_op_name",
    "VariableDef": "variable_name initial_value_name initializer_name snapshot_name",
    "QueueRunnerDef": "queue_name enqueue_op_name close_op_name cancel_op_name",
    "CondContextDef": "pred_name pivot_name",
    "WhileContextDef": "pivot_name pivot_for_pred_name pivot_for_body_name loop_exit_names"
    " loop_enter_names maximum_iterations_name",
    "SavedConstant": "operation",
}
# Collections of serialized messages. TensorFlow, too, tells their type by the key.
_SERIALIZED = {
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


def visit_mentions(meta: Proto, visit: Visit) -> list[str]:
    """Respell each mention in place. What mentions a node that is gone is dropped, and listed."""
    dropped = []
    for key in sorted(meta.signature_def):
        if not _visit(meta.signature_def[key], visit):
            del meta.signature_def[key]
            dropped.append(f"signature {quoted(key)}")
    if not _visit(meta.saver_def, visit):
        meta.ClearField("saver_def")
        dropped.append(SAVER)
    if lost := _filter(meta.asset_file_def, lambda asset: _visit(asset, visit)):
        dropped.append(f"{lost} of the assets")
    for key in sorted(meta.collection_def):
        lost, left = _visit_collection(key, meta.collection_def[key], visit)
        if lost and not left:
            del meta.collection_def[key]
        if lost:
            dropped.append(f"{f'{lost} of ' if left else ''}collection {quoted(key)}")
    for saved in meta.object_graph_def.nodes:
        # Objects name each other by number, so none can be dropped.
        _visit(saved.constant, visit)
    return dropped


def mentioned_in(meta: Proto) -> list[str]:
    """Each spelling once. `meta` is written to, so it must not be a model's own."""
    spellings: dict[str, str] = {}
    visit_mentions(meta, lambda spelling: spellings.setdefault(spelling, spelling))
    return list(filter(None, spellings))


def captured_constants(meta: Proto | None) -> list[str]:
    """The `Const` nodes whose values `tf.saved_model.load` reads out of the graph."""
    objects = () if meta is None else meta.object_graph_def.nodes
    return [saved.constant.operation for saved in objects if saved.HasField("constant")]


def _visit_collection(key: str, collection: Proto, visit: Visit) -> tuple[int, int]:
    """How many entries were dropped, and how many are left."""
    kind = collection.WhichOneof("kind")
    if kind is None:
        return 0, 0
    values = getattr(collection, kind).value
    lost = 0
    if kind == "node_list":
        lost = _respell_all(values, visit)
    elif kind == "bytes_list" and key in _SERIALIZED:
        message_class = getattr(protos, _SERIALIZED[key])
        lost = _respell_all(values, lambda wire: _visit_serialized(message_class, wire, visit))
    elif kind == "any_list":
        lost = _filter(values, lambda packed: _visit_packed(packed, visit))
    return lost, len(values)


def _visit_packed(packed: Proto, visit: Visit) -> bool:
    if not packed.type_url.endswith("/tensorflow.AssetFileDef"):
        return True
    wire = _visit_serialized(protos.AssetFileDef, packed.value, visit)
    packed.value = wire or b""
    return wire is not None


def _visit_serialized(message_class: Any, wire: bytes, visit: Visit) -> bytes | None:
    try:
        message = message_class.FromString(wire)
    except DecodeError:
        return wire
    if not _visit(message, visit):
        return None
    if message == message_class.FromString(wire):
        return wire
    return canonical(message)


def _visit(message: Proto, visit: Visit) -> bool:
    """False if it mentions a node that is gone."""
    if message.DESCRIPTOR.name == "ValuesDef":
        _visit_context_values(message, visit)
        return True
    names = _NAME_FIELDS.get(message.DESCRIPTOR.name, "").split()
    is_whole = True
    for field, value in message.ListFields():
        if field.name in names and field.is_repeated:
            is_whole &= not _respell_all(value, visit)
        elif field.name in names:
            spelling = visit(value)
            is_whole &= spelling is not None
            setattr(message, field.name, spelling or value)
        elif field.message_type is not None:
            if field.message_type.GetOptions().map_entry:
                value = [value[key] for key in sorted(value)]
            for inner in value if field.is_repeated else [value]:
                is_whole &= not hasattr(inner, "ListFields") or _visit(inner, visit)
    return is_whole


def _visit_context_values(values: Proto, visit: Visit) -> None:
    """A cond or a loop lists the tensors inside it, and does without those that are gone."""
    _respell_all(values.values, visit)
    # Two keys may become one, and a map's own order differs from run to run.
    entries = sorted(values.external_values.items())
    pairs = [(visit(outer), visit(inner)) for outer, inner in entries]
    values.external_values.clear()
    values.external_values.update({outer: inner for outer, inner in pairs if outer and inner})


def _respell_all(values: Any, visit: Callable[[Any], Any]) -> int:
    kept = [spelling for spelling in map(visit, values) if spelling is not None]
    lost = len(values) - len(kept)
    values[:] = kept
    return lost


def _filter(messages: Any, keep: Callable[[Proto], bool]) -> int:
    gone = [index for index, message in enumerate(messages) if not keep(message)]
    for index in reversed(gone):
        del messages[index]
    return len(gone)
