"""Reading checkpoints. Each job returns its value and None, or None and TensorFlow's refusal.

`stamps` differ whenever the files do, so a reader that is kept open never serves old files.
"""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from tflsp.engine.jobs import native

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
    tf = native.whole_tensorflow()
    return tf.raw_ops.Restore(file_pattern=pattern, tensor_name=key, dt=dtype).numpy()


@lru_cache(maxsize=4)
def _open_reader(pattern: bytes, stamps: Hashable) -> native.NativeCheckpoint:
    return native.NativeCheckpoint(pattern)


def _explained(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is damaged, or has a key that is not UTF-8"
    return _ADVICE.sub("", getattr(error, "message", None) or str(error)).partition("\n")[0]
