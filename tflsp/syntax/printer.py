"""Messages and values as TensorFlow prints them."""

import io
from typing import Any

from google.protobuf import text_encoding, text_format

from tflsp.syntax.schema import AnyResolver, FieldDescriptor, Proto

# Only for bytes does `CEscape` give the same in every protobuf.
_ASCII_ESCAPES = {code: text_encoding.CEscape(bytes([code]), as_utf8=False) for code in range(128)}


def print_message(message: Proto, indent: int = 0, one_line: bool = False) -> str:
    """Return a message in text format, with each `Any` expanded."""
    resolver: Any = AnyResolver()
    return text_format.MessageToString(
        message, indent=indent, as_one_line=one_line, descriptor_pool=resolver
    )


def print_scalar(field: FieldDescriptor, value: Any) -> str:
    """Return one value of a field that holds no message."""
    if isinstance(value, str | bytes):
        return print_string(value)
    if field.enum_type is None and type(value) is int:
        return str(value)
    if field.enum_type is not None and (member := field.enum_type.values_by_number.get(value)):
        return str(member.name)
    out = io.StringIO()
    text_format.PrintFieldValue(field, value, out)
    return out.getvalue()


def escaped(text: str | bytes) -> str:
    """Return a string as it is written between quotes."""
    return print_string(text)[1:-1]


def print_string(value: str | bytes) -> str:
    """Return a string literal, with its quotes. Text outside ASCII stays readable."""
    if isinstance(value, str):
        return f'"{value.translate(_ASCII_ESCAPES)}"'
    return f'"{text_encoding.CEscape(value, as_utf8=False)}"'
