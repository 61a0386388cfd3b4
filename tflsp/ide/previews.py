"""Attr values and constants in a few words, at a cost that does not depend on their size."""

import struct
from collections.abc import Sequence
from typing import Any

from tflsp.graph.tensors import (
    TensorType,
    dtype_name,
    element_count,
    format_shape,
    shape_from_proto,
)
from tflsp.syntax.nodes import Attr
from tflsp.syntax.printer import print_string
from tflsp.syntax.schema import Proto

VALUES_SHOWN = 12
_LONGEST_STRING = 80

# How `struct` reads a dtype from `tensor_content`, and the field that otherwise holds its values.
_STORAGE = {
    "float32": ("f", "float_val"),
    "float64": ("d", "double_val"),
    "float16": ("H", "half_val"),
    "bfloat16": ("H", "half_val"),
    "complex64": ("f", "scomplex_val"),
    "complex128": ("d", "dcomplex_val"),
    "bool": ("?", "bool_val"),
    "int64": ("q", "int64_val"),
    "uint64": ("Q", "uint64_val"),
    "uint32": ("I", "uint32_val"),
    **dict.fromkeys(("int32", "qint32"), ("i", "int_val")),
    **dict.fromkeys(("int16", "qint16"), ("h", "int_val")),
    **dict.fromkeys(("uint16", "quint16"), ("H", "int_val")),
    **dict.fromkeys(("int8", "qint8"), ("b", "int_val")),
    **dict.fromkeys(("uint8", "quint8"), ("B", "int_val")),
}


def value_text(value: Proto) -> str:
    """An `AttrValue`; of a tensor, only its type."""
    kind = value.WhichOneof("value")
    if kind is None:
        return "(empty)"
    if kind != "list":
        return _item_text(kind, getattr(value, kind))
    for field, items in value.list.ListFields():
        shown = [_item_text(field.name, item) for item in items[:VALUES_SHOWN]]
        return _listed(shown, len(items))
    return "[]"


def constant_text(attr: Attr) -> str | None:
    """A tensor attr's first values, in rows if all of them fit. None if they cannot be read."""
    try:
        # A complex number takes two places.
        tensor = attr.head(2 * VALUES_SHOWN).tensor
    except ValueError:
        return None
    shape = shape_from_proto(tensor.tensor_shape)
    count = element_count(shape)
    shown = _first_values(tensor)
    if shape is None or count is None or shown is None:
        return None
    if not count:
        return "[]"
    if not tensor.tensor_content:
        # TensorFlow repeats the last value to fill the shape.
        if len(shown) == 1 and count > VALUES_SHOWN:
            return f"all {shown[0]}"
        shown += shown[-1:] * VALUES_SHOWN
    shown = shown[: min(count, VALUES_SHOWN)]
    if len(shown) < count:
        return _listed(shown, count)
    for size in reversed(shape):
        shown = [_listed(shown[at : at + size], size) for at in range(0, len(shown), size)]
    return shown[0]


def _first_values(tensor: Proto) -> list[str] | None:
    dtype = dtype_name(tensor.dtype)
    if dtype == "string":
        strings = tensor.string_val[:VALUES_SHOWN] or [b""]
        return None if tensor.tensor_content else list(map(_string_text, strings))
    if dtype not in _STORAGE:
        return None
    letter, field = _STORAGE[dtype]
    content = tensor.tensor_content
    numbers: Sequence[Any]
    if content:
        count = min(len(content) // struct.calcsize(f"<{letter}"), 2 * VALUES_SHOWN)
        numbers = struct.unpack_from(f"<{count}{letter}", content)
    else:
        numbers = getattr(tensor, field)[: 2 * VALUES_SHOWN] or [0] * (1 + ("complex" in dtype))
    if field == "half_val":
        numbers = [_from_half(bits, dtype) for bits in numbers]
    elif "complex" in dtype:
        numbers = list(map(complex, numbers[::2], numbers[1::2]))
    elif dtype == "bool":
        numbers = list(map(bool, numbers))
    return list(map(_number_text, numbers)) or None


def _from_half(bits: int, dtype: str) -> float:
    packed = struct.pack("<H", bits & 0xFFFF)
    if dtype == "bfloat16":
        return float(struct.unpack("<f", bytes(2) + packed)[0])
    return float(struct.unpack("<e", packed)[0])


def _item_text(kind: str, item: Any) -> str:
    match kind:
        case "s":
            return _string_text(item)
        case "type":
            return dtype_name(item, show_ref=True)
        case "shape":
            return format_shape(shape_from_proto(item))
        case "tensor":
            return str(TensorType(item.dtype, shape_from_proto(item.tensor_shape)))
        case "func":
            return str(item.name)
        case "placeholder":
            return f"${item}"
    return _number_text(item)


def _number_text(number: complex) -> str:
    if isinstance(number, int):
        return str(number).lower()
    return f"{number:.7g}"


def _string_text(data: bytes) -> str:
    head = data[:_LONGEST_STRING]
    try:
        literal = print_string(head.decode())
    except UnicodeDecodeError:
        literal = print_string(head)
    return literal + "…" * (len(data) > len(head))


def _listed(shown: list[str], total: int) -> str:
    return "[" + ", ".join(shown) + ", …" * (total > len(shown)) + "]"
