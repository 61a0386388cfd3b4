"""The arguments of a transform, and the readers of their values."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tflsp.graph.tensors import Shape, dtype_enum, dtype_name, is_ref
from tflsp.support.names import did_you_mean

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_SIZE = re.compile(r"\?|None|-1|[0-9]{1,18}")


@dataclass(frozen=True)
class Argument:
    """`read` turns the text into a value, or raises `ValueError("must be ...")`.

    `default` is spelled as a user would. Arguments are read before any transform runs.
    """

    name: str
    help: str
    read: Callable[[str], Any] = str
    default: str | None = None
    required: bool = False
    repeated: bool = False


def boolean(text: str) -> bool:
    if text not in _BOOLEANS:
        raise ValueError("must be true or false")
    return _BOOLEANS[text]


def non_empty(text: str) -> str:
    if not text:
        raise ValueError("must not be empty")
    return text


def integer(text: str) -> int:
    try:
        value = int(text)
    except ValueError:
        raise ValueError("must be a whole number") from None
    if not -(1 << 31) <= value < 1 << 31:
        raise ValueError("must fit in 32 bits")
    return value


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError("must be a number") from None


class StatedShape(NamedTuple):
    """Wrapped, because an unknown rank and an argument that was left out are both None."""

    sizes: Shape


def dtype(text: str) -> int:
    """`float`, `float32` or `DT_FLOAT`."""
    numbers = {
        spelling: value.number
        for value in dtype_enum().values
        if value.number and not is_ref(value.number)
        for spelling in (
            value.name.removeprefix("DT_").lower(),
            dtype_name(value.number),
            value.name,
        )
    }
    if text not in numbers:
        raise ValueError(f"must be a dtype such as float or int32{did_you_mean(text, numbers)}")
    return int(numbers[text])


def shape(text: str) -> StatedShape:
    """`1,224,3`; -1 or `?` is an unknown size, nothing a scalar, and `*` an unknown rank."""
    inside = text.strip().removeprefix("[").removesuffix("]").strip()
    if inside == "*":
        return StatedShape(None)
    sizes = [size.strip() for size in inside.split(",")] if inside else []
    if not all(map(_SIZE.fullmatch, sizes)):
        raise ValueError('must be sizes such as "1,224,224,3", with -1 for an unknown one')
    return StatedShape(tuple(int(size) if size.isdigit() else -1 for size in sizes))
