"""Reading checkpoints. Each job returns its value and None, or None and TensorFlow's refusal.

`stamps` differ whenever the files do, so a reader that is kept open never serves old files.
"""

import re
from collections.abc import Hashable
from contextlib import closing
from functools import lru_cache
from typing import Any

from tflsp.engine.jobs import native
from tflsp.graph.tensors import dtype_number
from tflsp.syntax.schema import protos

_REFUSALS = (RuntimeError, UnicodeDecodeError, native.OpError)
# What the reader says of V1 tensors that are partitioned or have a rarer dtype.
_BEYOND_THE_READER = re.compile(r"Sliced checkpoints are not supported|Data type not supported")
_ADVICE = re.compile(r":? perhaps your file is in a different file format.*", re.DOTALL)


def index(pattern: bytes, stamps: Hashable) -> tuple[Any, str | None]:
    """Each tensor's key, dtype and shape. The files are closed again, for a trainer to delete."""
    try:
        return native.NativeCheckpoint(pattern).index(), None
    except _REFUSALS as error:
        return None, _explained(error)


def tensor(pattern: bytes, stamps: Hashable, key: str, dtype: int) -> tuple[Any, str | None]:
    import numpy

    try:
        value = _value(pattern, stamps, key, dtype)
    except _REFUSALS as error:
        return None, _explained(error)
    return numpy.asarray(value, dtype=object if isinstance(value, bytes) else None), None


def _value(pattern: bytes, stamps: Hashable, key: str, dtype: int) -> Any:
    try:
        return _open_reader(pattern, stamps).tensor(key)
    except _REFUSALS as error:
        if not _BEYOND_THE_READER.search(str(error)):
            raise
    return _restored(pattern, key, dtype)


def _restored(pattern: bytes, key: str, dtype: int) -> Any:
    """The op that old savers use joins a tensor's parts."""
    graph = protos.GraphDef()
    for name, text in (("pattern", pattern), ("key", key.encode())):
        constant = graph.node.add(name=name, op="Const")
        constant.attr["dtype"].type = constant.attr["value"].tensor.dtype = dtype_number(
            "DT_STRING"
        )
        constant.attr["value"].tensor.string_val.append(text)
    graph.node.add(name="value", op="Restore", input=["pattern", "key"]).attr["dt"].type = dtype
    with closing(native.NativeSession(graph.SerializeToString())) as session:
        return session.run({}, ["value:0"])[0]


@lru_cache(maxsize=4)
def _open_reader(pattern: bytes, stamps: Hashable) -> native.NativeCheckpoint:
    return native.NativeCheckpoint(pattern)


def _explained(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is damaged, or has a key that is not UTF-8"
    return _ADVICE.sub("", getattr(error, "message", None) or str(error)).partition("\n")[0]
