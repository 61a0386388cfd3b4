"""Jobs that read checkpoints. They raise `TensorFlowError` for one that TensorFlow refuses."""

import re
from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tflsp.engine.jobs import native
from tflsp.engine.jobs.checkpoint_ops import add_constant, add_names, run_node
from tflsp.engine.protocol import Array, CheckpointRequest, TensorFlowError
from tflsp.graph.statistics import Statistics, statistics_of
from tflsp.graph.tensors import TensorType, dtype_number
from tflsp.syntax.schema import protos

_REFUSALS = (RuntimeError, UnicodeDecodeError, native.OpError)
# What the reader says of V1 tensors that are partitioned or have a rarer dtype.
_NEEDS_RESTORE_OP = re.compile(r"Sliced checkpoints are not supported|Data type not supported")
_ADVICE = re.compile(r":? perhaps your file is in a different file format.*", re.DOTALL)


def list_tensors(checkpoint: CheckpointRequest) -> dict[str, TensorType]:
    """Return each tensor's type by key. The files are closed again, for a trainer to delete."""
    try:
        return native.NativeCheckpoint(checkpoint.pattern).tensor_types()
    except _REFUSALS as error:
        raise TensorFlowError(_reason(error)) from None


def read_tensor(checkpoint: CheckpointRequest, key: str, dtype: int) -> Array:
    """Return a whole tensor, even one that was saved in slices."""
    try:
        return _read(checkpoint, key, dtype)
    except _REFUSALS as error:
        raise TensorFlowError(_reason(error)) from None


def read_string(checkpoint: CheckpointRequest, key: str) -> bytes:
    """Return a scalar string, such as the object graph.

    It passes through a file, as the first tensor that TensorFlow hands to NumPy makes it import
    `ml_dtypes`. That takes a third of the time of checking a SavedModel.
    """
    graph = protos.GraphDef()
    inputs = add_names(graph, checkpoint.pattern, [key])
    restore = graph.node.add(name="restore", op="RestoreV2", input=inputs)
    restore.attr["dtypes"].list.type.append(dtype_number("DT_STRING"))
    with TemporaryDirectory() as folder:
        file = Path(folder, "value")
        inputs = [add_constant(graph, bytes(file)), restore.name]
        run_node(graph, {}, graph.node.add(name="write", op="WriteFile", input=inputs).name)
        return file.read_bytes()


def read_tensors(checkpoint: CheckpointRequest, dtypes: Mapping[str, int]) -> list[Array | str]:
    """Return each tensor, or why it cannot be read."""
    return [_value_or_reason(checkpoint, key, dtype) for key, dtype in dtypes.items()]


def tensor_statistics(
    checkpoint: CheckpointRequest, dtypes: Mapping[str, int]
) -> list[Statistics | str]:
    """Return each tensor's statistics, or why it cannot be read."""
    values = (_value_or_reason(checkpoint, key, dtype) for key, dtype in dtypes.items())
    return [value if isinstance(value, str) else statistics_of(value) for value in values]


def _value_or_reason(checkpoint: CheckpointRequest, key: str, dtype: int) -> Array | str:
    try:
        return _read(checkpoint, key, dtype)
    except _REFUSALS as error:
        return _reason(error)


def _read(checkpoint: CheckpointRequest, key: str, dtype: int) -> Array:
    try:
        return _open_reader(checkpoint).tensor(key)
    except _REFUSALS as error:
        if not _NEEDS_RESTORE_OP.search(str(error)):
            raise
    return _read_with_restore_op(checkpoint.pattern, key, dtype)


def _read_with_restore_op(pattern: bytes, key: str, dtype: int) -> Array:
    """Unlike the reader, the `Restore` op of V1 savers joins a tensor's slices."""
    graph = protos.GraphDef()
    inputs = [add_constant(graph, text) for text in (pattern, key.encode())]
    graph.node.add(name="value", op="Restore", input=inputs).attr["dt"].type = dtype
    with closing(native.NativeSession(graph.SerializeToString())) as session:
        return session.run({}, ["value:0"])[0]


@lru_cache(maxsize=4)
def _open_reader(checkpoint: CheckpointRequest) -> native.NativeCheckpoint:
    return native.NativeCheckpoint(checkpoint.pattern)


def _reason(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is damaged, or has a key that is not UTF-8"
    return _ADVICE.sub("", native.message_of(error)).partition("\n")[0]
