"""Attr values and constants in a few words, at a cost that does not depend on their size."""

from typing import Any

from tflsp.graph.tensors import (
    dtype_name,
    element_count,
    format_shape,
    shape_from_proto,
    tensor_type,
)
from tflsp.syntax.nodes import Attr
from tflsp.syntax.printer import print_string
from tflsp.syntax.schema import Proto

VALUES_SHOWN = 12
_LONGEST_STRING = 80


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
    from tflsp.graph.values import stored_values

    try:
        # A complex number takes two places.
        tensor = attr.head(2 * VALUES_SHOWN).tensor
    except ValueError:
        return None
    values, shape = stored_values(tensor, VALUES_SHOWN), shape_from_proto(tensor.tensor_shape)
    count = element_count(shape)
    if values is None or shape is None or count is None:
        return None
    shown = [_item_text("s" if values.dtype == object else "f", item) for item in values.tolist()]
    if len(shown) == 1 and count > VALUES_SHOWN:
        return f"all {shown[0]}"
    # TensorFlow repeats the last value to fill the shape.
    shown = (shown + shown[-1:] * VALUES_SHOWN)[:VALUES_SHOWN][:count]
    if len(shown) < count or not count:
        return _listed(shown, count)
    for size in reversed(shape):
        shown = [_listed(shown[at : at + size], size) for at in range(0, len(shown), size)]
    return shown[0]


def _item_text(kind: str, item: Any) -> str:
    match kind:
        case "s":
            return _string_text(item)
        case "type":
            return dtype_name(item, show_ref=True)
        case "shape":
            return format_shape(shape_from_proto(item))
        case "tensor":
            return str(tensor_type(item))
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
