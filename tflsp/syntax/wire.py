"""A syntax tree as protobuf's binary format, from which its C code builds messages."""

import struct
from array import array
from collections.abc import Iterable
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Types

from tflsp.syntax.scalars import TEXT_TYPES
from tflsp.syntax.tensor_data import content_chunks, run_values
from tflsp.syntax.tree import Field

_SMALL = [bytes((value,)) for value in range(128)]
_FIXED = {
    Types.TYPE_DOUBLE: (1, "<d"),
    Types.TYPE_FIXED64: (1, "<Q"),
    Types.TYPE_SFIXED64: (1, "<q"),
    Types.TYPE_FLOAT: (5, "<f"),
    Types.TYPE_FIXED32: (5, "<I"),
    Types.TYPE_SFIXED32: (5, "<i"),
}


def varint(value: int) -> bytes:
    """Return an integer in protobuf's variable-length encoding."""
    if 0 <= value < 128:
        return _SMALL[value]
    value &= (1 << 64) - 1
    digits = bytearray()
    while value >= 128:
        digits.append(value & 127 | 128)
        value >>= 7
    digits.append(value)
    return bytes(digits)


def read_varints(data: bytes, offset: int, count: int) -> tuple[list[int], int]:
    """Return `count` varints, and the offset after them. Raises `IndexError`."""
    numbers = []
    for _ in range(count):
        number = 0
        for shift in range(0, 64, 7):
            byte = data[offset]
            number |= (byte & 0x7F) << shift
            offset += 1
            if byte < 0x80:
                break
        numbers.append(number)
    return numbers, offset


def delimited(number: int, payload: bytes) -> bytes:
    """Return a string, a message or a packed list, serialized as field `number`."""
    if number < 16 and len(payload) < 128:
        return _SMALL[number << 3 | 2] + _SMALL[len(payload)] + payload
    return b"".join((varint(number << 3 | 2), varint(len(payload)), payload))


def encode(fields: Iterable[Field], text: str | None = None) -> bytes:
    """Return the fields serialized, without faulty ones; deferred ones only if `text` is given."""
    parts: list[bytes] = []
    for field in fields:
        descriptor = field.descriptor
        if field.message_type is not None:
            payload = encode(field.children or (), text)
            if descriptor is None:
                parts += (delimited(1, field.name[1:-1].encode()), delimited(2, payload))
            else:
                parts.append(delimited(descriptor.number, payload))
        elif field.values is not None:
            if text is not None or not field.is_deferred:
                parts.append(field.values.wire())
        elif descriptor is None:
            continue
        elif field.value is not None:
            parts.append(scalar(descriptor.number, descriptor.type, field.value))
        elif field.is_deferred and text is not None:
            if descriptor.type in TEXT_TYPES:
                payload = b"".join(content_chunks(field, text))
            else:
                values = run_values(field, text)
                payload = b"".join(_number(descriptor.type, value) for value in values)
            parts.append(delimited(descriptor.number, payload))
    return b"".join(parts)


def scalar(number: int, kind: int, value: Any) -> bytes:
    """Return a scalar of protobuf type `kind`, serialized as field `number`."""
    if kind in TEXT_TYPES:
        return delimited(number, value.encode() if kind == Types.TYPE_STRING else value)
    wire_type = _FIXED[kind][0] if kind in _FIXED else 0
    return varint(number << 3 | wire_type) + _number(kind, value)


def _number(kind: int, value: Any) -> bytes:
    if kind in _FIXED:
        if kind == Types.TYPE_FLOAT:
            # Unlike `struct`, an array rounds a float that is too large to infinity.
            value = array("f", (value,))[0]
        return struct.pack(_FIXED[kind][1], value)
    if kind in (Types.TYPE_SINT32, Types.TYPE_SINT64):
        value = value << 1 ^ value >> 63
    return varint(value)
