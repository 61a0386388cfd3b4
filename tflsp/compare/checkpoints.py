"""The differences between two checkpoints. One pair of tensors is in memory at a time."""

from collections.abc import Iterator

from tflsp.checkpoint.key_names import former_keys
from tflsp.checkpoint.reader import CheckpointReader, has_values
from tflsp.compare.changes import Change, from_to
from tflsp.compare.constants import tensor_change
from tflsp.graph.values import fill_tensor
from tflsp.support.names import quoted
from tflsp.syntax.schema import protos


def compare_checkpoints(
    old: CheckpointReader, new: CheckpointReader, with_values: bool = True
) -> list[Change]:
    """Return the changes by key. `node` is the key, and `attr` is `dtype`, `shape` or `value`."""
    before, after = old.tensors, new.tensors
    added = {key: tensor for key, tensor in after.items() if key not in before}
    removed = {key: tensor for key, tensor in before.items() if key not in after}
    changes = []
    for key, former in former_keys(added, removed).items() if with_values else ():
        if has_values(after[key]) and _value_change(old, former, new, key) is None:
            del added[key], removed[former]
            message = f"tensor {quoted(former)} renamed to {quoted(key)}"
            changes.append(Change("renamed", key, None, message, old=former, new=key))
    for key, tensor in removed.items():
        message = f"tensor {quoted(key)} removed: {tensor}"
        changes.append(Change("removed", key, None, message, old=str(tensor)))
    for key, tensor in added.items():
        message = f"tensor {quoted(key)} added: {tensor}"
        changes.append(Change("added", key, None, message, new=str(tensor)))
    changes += _changed(old, new, with_values)
    return sorted(changes, key=lambda change: change.node or "")


def _changed(old: CheckpointReader, new: CheckpointReader, with_values: bool) -> Iterator[Change]:
    for key, tensor in new.tensors.items():
        earlier = old.tensors.get(key)
        if earlier is None:
            continue
        what = None
        if earlier != tensor:
            what = from_to(str(earlier), str(tensor))
            attr = "shape" if earlier.dtype == tensor.dtype else "dtype"
        elif with_values and has_values(tensor):
            what, attr = _value_change(old, key, new, key), "value"
        if what is not None:
            message = f"tensor {quoted(key)} {what}"
            yield Change("attr", key, None, message, old=str(earlier), new=str(tensor), attr=attr)


def _value_change(
    old: CheckpointReader, old_key: str, new: CheckpointReader, new_key: str
) -> str | None:
    """Return how two tensors' values differ, or None. Bits are compared, so NaN equals NaN."""
    before, after = old.get_tensor(old_key), new.get_tensor(new_key)
    if before.dtype == object:
        is_same = before.tolist() == after.tolist()
    else:
        is_same = bool((before.reshape(-1).view("u1") == after.reshape(-1).view("u1")).all())
    if is_same:
        return None
    tensors = protos.TensorProto(), protos.TensorProto()
    for tensor, values in zip(tensors, (before, after), strict=True):
        fill_tensor(tensor, values, new.tensors[new_key].dtype)
    return tensor_change(*tensors)
