"""The values of a `TensorProto`, read without TensorFlow. Importing this loads NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tflsp.graph.tensors import (
    FLOAT_DTYPES,
    NUMBER_STORAGE,
    dtype_name,
    element_count,
    parse_dtype,
    plain_numbers,
    shape_from_proto,
    shape_to_proto,
    value_count,
)
from tflsp.syntax.schema import Proto, protos
from tflsp.syntax.wire import read_varints


def stored_values(tensor: Proto, limit: int | None = None) -> NDArray[Any] | None:
    """Return the flat values that are stored. If there are too few, the last one repeats.

    So a huge constant of one value stays small. Strings are `bytes` objects, and bfloat16 comes as
    float32. None if the data does not fit the shape, or NumPy has no such dtype. With `limit`, only
    that many are read, and the others may be absent.
    """
    count = value_count(tensor)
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


def tensor_values(tensor: Proto) -> NDArray[Any] | None:
    """Return all the values in the tensor's shape; None where `stored_values` gives None.

    A single repeated value comes as a read-only view, which takes no memory at any size.
    """
    values, shape = stored_values(tensor), shape_from_proto(tensor.tensor_shape) or ()
    if values is None:
        return None
    count = element_count(shape) or 0
    if len(values) == 1 < count:
        return np.broadcast_to(values.reshape(()), shape)
    return elements(values, 0, count).reshape(shape)


def elements(stored: NDArray[Any], start: int, stop: int) -> NDArray[Any]:
    """Return a slice of a flat tensor from its `stored_values`, repeating the last as needed."""
    part = stored[start:stop]
    missing = stop - start - len(part)
    return np.concatenate((part, stored[-1:].repeat(missing))) if missing else part


def make_tensor(values: Any, dtype: int | None = None) -> Proto:
    """Return a `TensorProto` of an array or a Python value, converted to `dtype` if one is given.

    As in TensorFlow, Python's floats become float32, and its integers int32 if they fit. Raises
    `ValueError` if `dtype` cannot hold the values.
    """
    array = np.asarray(values)
    if array.dtype.names:
        dtype, array = dtype or parse_dtype(array.dtype.names[0]), plain_numbers(array)
    if array.dtype.kind in "OSU" or (not array.size and dtype_name(dtype or 0) == "string"):
        if (strings := encoded_strings(np.asarray(values, object))) is None:
            raise ValueError("must be numbers or strings, in rows of equal length")
        array = strings
    elif not isinstance(values, np.ndarray | np.generic) and dtype is None:
        if array.dtype.kind == "f":
            array = array.astype("float32")
        elif array.dtype.kind == "i" and np.array_equal(array, array.astype("int32")):
            array = array.astype("int32")
    own_name = "string" if array.dtype == object else array.dtype.name
    dtype = dtype or parse_dtype(own_name)
    if (name := dtype_name(dtype)) != own_name:
        cast = cast_numbers(array, name) if name in NUMBER_STORAGE else None
        if cast is None:
            raise ValueError(f"holds values that cannot be {name}")
        array = cast
    tensor = protos.TensorProto()
    fill_tensor(tensor, array.astype(array.dtype.newbyteorder("<"), copy=False), dtype)
    return tensor


def encoded_strings(array: NDArray[Any]) -> NDArray[Any] | None:
    """Return an array of strings as `bytes` objects; None if it holds anything else."""
    if not all(isinstance(item, str | bytes) for item in array.flat):
        return None
    encoded = [
        item.encode(errors="surrogateescape") if isinstance(item, str) else bytes(item)
        for item in array.flat
    ]
    return np.array(encoded, object).reshape(array.shape)


def cast_numbers(array: NDArray[Any], name: str) -> NDArray[Any] | None:
    """Return an array in a dtype of `NUMBER_STORAGE`; None if that would do more than round floats.

    A quantized dtype comes as plain integers.
    """
    is_complex = name.startswith("complex")
    is_real = array.dtype.kind in "biuf" or array.dtype.name == "bfloat16"
    if not (is_real or (is_complex and array.dtype.kind == "c")):
        return None
    with np.errstate(all="ignore"):
        cast = array.astype(numpy_dtype(name))
        if is_complex or name in FLOAT_DTYPES:
            is_kept = np.isfinite(cast) == np.isfinite(array)
        else:
            is_kept = cast == array
    return cast if is_kept.all() else None


def numpy_dtype(name: str) -> np.dtype[Any]:
    """Return NumPy's dtype for a numeric one of TensorFlow; for a quantized one, plain integers."""
    if name == "bfloat16" or name not in NUMBER_STORAGE:
        # It teaches NumPy these dtypes, and is slow to load.
        import ml_dtypes  # noqa: F401
    return np.dtype(name.removeprefix("q"))


def fill_tensor(tensor: Proto, values: NDArray[Any], dtype: int) -> None:
    """Store an array in a `TensorProto`. A lone value is written as a number, to be readable."""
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
    """Return the strings in `tensor_content`: all the lengths as varints, then all the bytes."""
    if not content:
        return []
    try:
        lengths, offset = read_varints(content, 0, count)
    except IndexError:
        return None
    if offset + sum(lengths) != len(content):
        return None
    return [content[offset : (offset := offset + length)] for length in lengths]
