"""Dtypes and shapes, and how they are written."""

import re
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tflsp.support.names import did_you_mean
from tflsp.syntax.schema import Proto, protos

# An unknown dimension is -1; an unknown rank is None.
Shape = tuple[int, ...] | None

UNKNOWN_DTYPE = 0
FLOAT_DTYPES = ("float16", "bfloat16", "float32", "float64")
_REF_OFFSET = 100
_MOST_SMALL_INTEGERS = 64
_PYTHON_NAMES = {"float": "float32", "double": "float64", "half": "float16"}

# By a dtype's name: the field that lists its values and their layout in `tensor_content`.
NUMBER_STORAGE = {
    "float16": ("half_val", "<f2"),
    "bfloat16": ("half_val", "<u2"),
    "float32": ("float_val", "<f4"),
    "float64": ("double_val", "<f8"),
    "complex64": ("scomplex_val", "<c8"),
    "complex128": ("dcomplex_val", "<c16"),
    "bool": ("bool_val", "?"),
    "int64": ("int64_val", "<i8"),
    "uint32": ("uint32_val", "<u4"),
    "uint64": ("uint64_val", "<u8"),
    **dict.fromkeys(("int8", "qint8"), ("int_val", "i1")),
    **dict.fromkeys(("uint8", "quint8"), ("int_val", "u1")),
    **dict.fromkeys(("int16", "qint16"), ("int_val", "<i2")),
    **dict.fromkeys(("uint16", "quint16"), ("int_val", "<u2")),
    **dict.fromkeys(("int32", "qint32"), ("int_val", "<i4")),
}


class TensorType(NamedTuple):
    """A tensor's `DataType` number and shape. `handle` is what a resource or a variant holds."""

    dtype: int = UNKNOWN_DTYPE
    shape: Shape = None
    handle: tuple["TensorType", ...] = ()

    def __str__(self) -> str:
        return dtype_name(self.dtype) + format_shape(self.shape)

    def to_json(self) -> dict[str, object]:
        """Return the `dtype` by name, and the `shape` as a list, or None for an unknown rank."""
        shape = None if self.shape is None else list(self.shape)
        return {"dtype": dtype_name(self.dtype), "shape": shape}


def base_dtype(dtype: int) -> int:
    """Return the dtype without `_REF`."""
    return dtype - _REF_OFFSET if dtype > _REF_OFFSET else dtype


def is_ref(dtype: int) -> bool:
    """Return whether a dtype is a reference, such as `DT_FLOAT_REF`."""
    return dtype > _REF_OFFSET


def ref_dtype(dtype: int) -> int:
    """Return the `_REF` form of a dtype."""
    return base_dtype(dtype) + _REF_OFFSET if dtype else dtype


def is_resource(dtype: int) -> bool:
    """Return whether a dtype is `resource`, that of the handle of a variable or a table."""
    return dtype_name(dtype) == "resource"


def refers_to_state(dtype: int) -> bool:
    """Return whether a tensor of this dtype is a resource handle or a reference."""
    return is_ref(dtype) or is_resource(dtype)


def is_handle(dtype: int) -> bool:
    """Return whether a dtype is `resource` or `variant`, whose tensors no array can hold."""
    return dtype_name(dtype) in ("resource", "variant")


def has_values(dtype: int) -> bool:
    """Return whether a dtype is known and not a handle, so that NumPy can hold its tensors."""
    return dtype_name(dtype) != "?" and not is_handle(dtype)


def plain_numbers(array: Any) -> Any:
    """Return an array as it is, or if it is quantized, its integers.

    TensorFlow has NumPy hold a quantized number as a record of one field, named after the dtype.
    """
    return array[array.dtype.names[0]] if array.dtype.names else array


def accepts(expected: int, given: int) -> bool:
    """Return whether an input may have that dtype. An unknown one fits everything."""
    return not expected or not given or expected in (given, base_dtype(given))


@cache
def dtype_enum() -> Proto:
    """Return the descriptor of `DataType`."""
    return protos.TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type


def dtype_number(enum_name: str) -> int:
    """Return the number of an enum name: 1 for `DT_FLOAT`."""
    return int(dtype_enum().values_by_name[enum_name].number)


def dtype_enum_name(dtype: int) -> str:
    """Return `DT_FLOAT` for 1; the number itself if `DataType` lacks it."""
    value = dtype_enum().values_by_number.get(dtype)
    return str(dtype if value is None else value.name)


@cache
def dtype_name(dtype: int, show_ref: bool = False) -> str:
    """Return a dtype's name in TensorFlow's Python, such as `float32`; `?` if unknown."""
    value = dtype_enum().values_by_number.get(base_dtype(dtype))
    if value is None or not dtype:
        return "?"
    name = str(value.name).removeprefix("DT_").lower()
    suffix = "_ref" if show_ref and is_ref(dtype) else ""
    return _PYTHON_NAMES.get(name, name) + suffix


def parse_dtype(text: str) -> int:
    """Return the number of `float`, `float32` or `DT_FLOAT`; raise `ValueError` for others."""
    numbers = _dtype_numbers()
    if text not in numbers:
        raise ValueError(f"must be a dtype such as float or int32{did_you_mean(text, numbers)}")
    return numbers[text]


@cache
def _dtype_numbers() -> dict[str, int]:
    return {
        name: value.number
        for value in dtype_enum().values
        if value.number and not is_ref(value.number)
        for name in (value.name.removeprefix("DT_").lower(), dtype_name(value.number), value.name)
    }


def format_shape(shape: Sequence[int] | None) -> str:
    """Return a shape as `[?,3]`, or `[*]` for an unknown rank."""
    if shape is None:
        return "[*]"
    return "[" + ",".join("?" if size < 0 else str(size) for size in shape) + "]"


def shape_from_proto(shape: Proto) -> Shape:
    """Return the shape in a `TensorShapeProto`."""
    return None if shape.unknown_rank else tuple([dim.size for dim in shape.dim])


def shape_to_proto(shape: Sequence[int] | None) -> Proto:
    """Return a shape as a `TensorShapeProto`."""
    if shape is None:
        return protos.TensorShapeProto(unknown_rank=True)
    return protos.TensorShapeProto(dim=[{"size": size} for size in shape])


def tensor_type(tensor: Proto) -> TensorType:
    """Return the dtype and shape of a `TensorProto` or a `TensorInfo`."""
    return TensorType(tensor.dtype, shape_from_proto(tensor.tensor_shape))


def value_count(tensor: Proto) -> int | None:
    """Return how many values a `TensorProto` has by its shape; None if that is not fully known."""
    return element_count(shape_from_proto(tensor.tensor_shape))


def small_integers(tensor: Proto) -> list[int] | None:
    """Return the values of a short `int32` or `int64` tensor, without loading NumPy."""
    count = value_count(tensor)
    layout = {"int32": "i", "int64": "q"}.get(dtype_name(tensor.dtype))
    if layout is None or count is None or count > _MOST_SMALL_INTEGERS:
        return None
    if content := tensor.tensor_content:
        fits = len(content) == count * struct.calcsize(f"<{layout}")
        return list(struct.unpack(f"<{count}{layout}", content)) if fits else None
    values = list(tensor.int_val or tensor.int64_val) or [0]
    # A constant with too few values repeats the last.
    return (values + values[-1:] * count)[:count]


def element_count(shape: Shape) -> int | None:
    """Return the number of elements; None unless every dimension is known."""
    total = 1
    for size in (-1,) if shape is None else shape:
        if size < 0:
            return None
        total *= size
    return total


def byte_count(tensor: TensorType) -> int:
    """Return the size of a tensor's values in bytes; 0 for strings or an unknown shape."""
    return (element_count(tensor.shape) or 0) * _item_size(tensor.dtype)


@cache
def _item_size(dtype: int) -> int:
    bits = re.match(r"[a-z]+(\d+)", dtype_name(dtype))
    # A bool, and a number of fewer than 8 bits, takes a whole byte.
    return -(-int(bits[1]) // 8) if bits else int(dtype_name(dtype) == "bool")


def shapes_agree(one: Shape, other: Shape) -> bool:
    """Return whether one tensor could have both shapes."""
    if one is None or other is None:
        return True
    return len(one) == len(other) and all(
        a == b or a == -1 or b == -1 for a, b in zip(one, other, strict=True)
    )


def merge_shapes(one: Shape, other: Shape) -> Shape:
    """Return the most specific shape that two agreeing shapes give."""
    if one is None or other is None:
        return other if one is None else one
    return tuple(map(max, one, other))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """Return the most specific shape that fits each of these; None if their ranks differ."""
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len({len(shape) for shape in known}) != 1:
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*known, strict=True))
