"""The values of a `TensorProto`, read without TensorFlow. Importing this loads NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tflsp.graph.tensors import (
    NUMBER_STORAGE,
    dtype_name,
    element_count,
    shape_from_proto,
    shape_to_proto,
)
from tflsp.syntax.schema import Proto


def stored_values(tensor: Proto, limit: int | None = None) -> NDArray[Any] | None:
    """The flat values that are written down: the last stands for all the elements after it.

    So a huge constant of one value stays small. Strings are `bytes` objects, and bfloat16 comes
    as float32. None if the data does not fit the shape, or NumPy has no such dtype.
    With `limit`, only that many are read, and the others may be absent.
    """
    count = element_count(shape_from_proto(tensor.tensor_shape))
    name = dtype_name(tensor.dtype)
    if count is None or (name != "string" and name not in NUMBER_STORAGE):
        return None
    if name == "string":
        strings = _packed_strings(tensor.tensor_content, count)
        if strings is None:
            return None
        return np.array((strings or tensor.string_val[:limit] or [b""])[:count][:limit], object)
    field, layout = NUMBER_STORAGE[name]
    dtype = np.dtype(layout)
    content = tensor.tensor_content
    if limit is not None and limit < count:
        count, content = limit, content[: limit * dtype.itemsize]
    if content:
        if len(content) != count * dtype.itemsize:
            return None
        values = np.frombuffer(content, dtype)
    else:
        values = _listed(getattr(tensor, field), field, dtype)
        values = (values if len(values) else np.zeros(1, dtype))[:count]
    return (values.astype("<u4") << 16).view("<f4") if name == "bfloat16" else values


def fill_tensor(tensor: Proto, values: NDArray[Any], dtype: int) -> None:
    """A lone value is written as a number, which a reader of the text can see."""
    tensor.dtype = dtype
    tensor.tensor_shape.CopyFrom(shape_to_proto(values.shape))
    name = dtype_name(dtype)
    if values.dtype == object:
        tensor.string_val.extend(values.ravel())
    elif values.size == 1 and name in ("float32", "float64", "int32", "int64", "bool"):
        getattr(tensor, NUMBER_STORAGE[name][0]).append(values.item())
    else:
        tensor.tensor_content = values.tobytes()


def _listed(numbers: Any, field: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    if field == "half_val":
        return np.array(numbers, np.int64).astype("<u2").view(dtype)
    if field == "int_val":
        return np.array(numbers, np.int64).astype(dtype)
    if dtype.kind == "c":
        return np.array(numbers[: len(numbers) // 2 * 2], f"<f{dtype.itemsize // 2}").view(dtype)
    return np.array(numbers, dtype)


def _packed_strings(content: bytes, count: int) -> list[bytes] | None:
    """In `tensor_content`, all the lengths come first, as varints, and then all the strings."""
    if not content:
        return []
    lengths: list[int] = []
    offset = length = shift = 0
    while len(lengths) < count and offset < len(content) and shift < 35:
        length |= (content[offset] & 127) << shift
        shift += 7
        if content[offset] < 128:
            lengths.append(length)
            length = shift = 0
        offset += 1
    if len(lengths) < count or offset + sum(lengths) != len(content):
        return None
    return [content[offset : (offset := offset + length)] for length in lengths]
