"""Prints attr values, constants and tensor types on one line of bounded length.

The `exact` form is for diffs, where values that differ must read differently: it has every digit
of a float, escapes all but ASCII, and shows a function's attrs and a small tensor's values.
NumPy is imported only when a tensor's values are printed.
"""

import codecs
import math
import struct
from typing import Any

from tflsp.graph.tensors import (
    TensorType,
    dtype_name,
    element_count,
    format_shape,
    plain_numbers,
    shape_from_proto,
    tensor_type,
)
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Attr
from tflsp.syntax.printer import print_string
from tflsp.syntax.schema import Proto

VALUES_SHOWN = 12
EXACT_VALUES_SHOWN = 8
_HANDLE_TYPES_SHOWN = 8
_LONGEST_STRING = 80
_LONGEST_EXACT_ELEMENT = 60


def value_text(value: Proto, exact: bool = False) -> str:
    """Return an `AttrValue` as text. Unless `exact`, a tensor shows only its type."""
    kind = value.WhichOneof("value")
    if kind is None:
        return "no value" if exact else "(empty)"
    if kind != "list":
        return _item_text(kind, getattr(value, kind), exact)
    lists = value.list.ListFields()
    shown = [_item_text(f.name, item, exact) for f, items in lists for item in items[:VALUES_SHOWN]]
    return _list_text(shown, sum(len(items) for _, items in lists), exact)


def constant_text(attr: Attr) -> str | None:
    """Return a tensor attr's first values, in rows if all fit; None if they cannot be read."""
    from tflsp.graph.values import elements, stored_values

    try:
        # A complex number takes two places.
        tensor = attr.first_values(2 * VALUES_SHOWN).tensor
    except ValueError:
        return None
    values, shape = stored_values(tensor, VALUES_SHOWN), shape_from_proto(tensor.tensor_shape)
    count = element_count(shape)
    if values is None or shape is None or count is None:
        return None
    kind = "s" if values.dtype == object else "f"
    shown = [_item_text(kind, v) for v in elements(values, 0, min(count, VALUES_SHOWN)).tolist()]
    if len(values) == 1 and count > VALUES_SHOWN:
        return f"all {shown[0]}"
    if len(shown) < count or not count:
        return _list_text(shown, count)
    for size in reversed(shape):
        shown = [_list_text(shown[at : at + size], size) for at in range(0, len(shown), size)]
    return shown[0]


def array_text(array: Any) -> str:
    """Return a NumPy array's first values as one flat list; a scalar as it is."""
    items = plain_numbers(array).flat[:VALUES_SHOWN].tolist()
    shown = [_item_text("s" if isinstance(item, bytes) else "f", item) for item in items]
    return _list_text(shown, array.size) if array.ndim else shown[0]


def exact_tensor_text(tensor: Proto) -> str:
    """Return a `TensorProto` as `int32[2] {3, 4}`; only its type if the values are many."""
    from tflsp.graph.values import elements, stored_values

    kind = tensor_type(tensor)
    count = element_count(kind.shape)
    if not count or count > EXACT_VALUES_SHOWN or (values := stored_values(tensor)) is None:
        return str(kind)
    shown = (
        _string_text(v, True, _LONGEST_EXACT_ELEMENT) if isinstance(v, bytes) else str(v).lower()
        for v in elements(values, 0, count)
    )
    return f"{kind} {{{', '.join(shown)}}}"


def type_text(tensor: TensorType) -> str:
    """Return a tensor's type as `float32[?,3]`. A handle also says what it holds."""
    held = ", ".join(map(str, tensor.handle[:_HANDLE_TYPES_SHOWN]))
    return f"{tensor} → {held}" if held else str(tensor)


def json_values(value: Any) -> Any:
    """Return an array's `tolist()` for JSON, with strings for what JSON has no number for."""
    if isinstance(value, list):
        return list(map(json_values, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, tuple):
        # NumPy holds a quantized number as a record of one field.
        return value[0]
    is_number = isinstance(value, int | float) and math.isfinite(value)
    return value if is_number else str(value)


def _item_text(kind: str, item: Any, exact: bool = False) -> str:
    match kind:
        case "s":
            return _string_text(item, exact)
        case "type":
            return dtype_name(item, show_ref=True)
        case "shape":
            return format_shape(shape_from_proto(item))
        case "tensor":
            return exact_tensor_text(item) if exact else str(tensor_type(item))
        case "func":
            return _exact_function_text(item) if exact else str(item.name)
        case "placeholder":
            return f"${quoted(item) if exact else item}"
    if isinstance(item, int):
        return str(item).lower()
    return _shortest_float32(item) if exact else f"{item:.7g}"


def _exact_function_text(function: Proto) -> str:
    attrs = [f"{quoted(k)}: {value_text(v, exact=True)}" for k, v in sorted(function.attr.items())]
    return quoted(function.name) + (f" with {', '.join(attrs)}" if attrs else "")


def _shortest_float32(value: float) -> str:
    for digits in range(1, 9):
        rounded = float(f"{value:.{digits}g}")
        if abs(rounded) < 3.4e38 and struct.pack("f", rounded) == struct.pack("f", value):
            return repr(rounded)
    return repr(value)


def _string_text(data: bytes, exact: bool, longest: int = _LONGEST_STRING) -> str:
    head = data[:longest]
    is_cut = len(data) > len(head)
    try:
        # A character that the cut splits is left out.
        text = head if exact else codecs.getincrementaldecoder("utf-8")().decode(head, not is_cut)
        literal = print_string(text)
    except UnicodeDecodeError:
        literal = print_string(head)
    return f"{literal}…" if is_cut else literal


def _list_text(shown: list[str], total: int, exact: bool = False) -> str:
    rest = f", … {total:,} in all" if exact else ", …"
    return "[" + ", ".join(shown) + (rest if total > len(shown) else "") + "]"
