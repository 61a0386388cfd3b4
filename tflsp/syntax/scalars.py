"""The values of scalar tokens. Each function raises `ValueError` with words for the user."""

import codecs
import re
from collections.abc import Iterator

from google.protobuf.descriptor import FieldDescriptor as Types

from tflsp.support.names import did_you_mean, quoted
from tflsp.syntax.schema import FieldDescriptor

Scalar = int | float | bool | str | bytes

TEXT_TYPES = (Types.TYPE_STRING, Types.TYPE_BYTES)
FLOAT_TYPES = (Types.TYPE_FLOAT, Types.TYPE_DOUBLE)
INTEGER_RANGES = {
    **dict.fromkeys(
        (Types.TYPE_INT32, Types.TYPE_SINT32, Types.TYPE_SFIXED32, Types.TYPE_ENUM),
        range(-(1 << 31), 1 << 31),
    ),
    **dict.fromkeys(
        (Types.TYPE_INT64, Types.TYPE_SINT64, Types.TYPE_SFIXED64), range(-(1 << 63), 1 << 63)
    ),
    **dict.fromkeys((Types.TYPE_UINT32, Types.TYPE_FIXED32), range(1 << 32)),
    **dict.fromkeys((Types.TYPE_UINT64, Types.TYPE_FIXED64), range(1 << 64)),
}

_BOOLEANS = dict.fromkeys(("true", "True", "t", "1"), True) | dict.fromkeys(
    ("false", "False", "f", "0"), False
)
_OCTAL = re.compile(r"(-?)0(\d+)")
_LEADING_ZERO = re.compile(r"-?0\d")
_SPECIAL_FLOAT = re.compile(r"(-?inf(?:inity)?|nan)f?", re.IGNORECASE)
# Escapes that Python's own decoder reads differently, or warns of.
_UNUSUAL_ESCAPE = re.compile(r"""\\[^0-3abfnrtv'"\\]""")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{1,3}|.)")
_CHUNK = 1 << 20


def word_value(word: str, field: FieldDescriptor) -> int | float | bool:
    """Return the value of an unquoted token: a number, a boolean or an enum's name."""
    kind = field.type
    if kind in FLOAT_TYPES:
        return _float(word)
    if kind == Types.TYPE_BOOL:
        if word not in _BOOLEANS:
            raise ValueError(f"takes true or false, not {quoted(word)}")
        return _BOOLEANS[word]
    if kind in TEXT_TYPES:
        raise ValueError(f"takes a string; put {word} in quotes")
    value = _enum(word, field) if kind == Types.TYPE_ENUM else _integer(word)
    bounds = INTEGER_RANGES[kind]
    if value not in bounds:
        raise ValueError(f"takes {bounds.start} to {bounds.stop - 1}, not {quoted(word)}")
    return value


def string_value(bodies: list[str], field: FieldDescriptor) -> str | bytes:
    """Return the value of adjacent string literals, given without their quotes."""
    if field.type not in TEXT_TYPES:
        raise ValueError("takes no string")
    data = b"".join(map(unescape, bodies))
    return data.decode() if field.type == Types.TYPE_STRING else data


def _integer(word: str) -> int:
    octal = _OCTAL.fullmatch(word)
    try:
        return int(f"{octal[1]}0o{octal[2]}" if octal else word, 0)
    except ValueError:
        raise ValueError(f"takes an integer, not {quoted(word)}") from None


def _float(word: str) -> float:
    special = _SPECIAL_FLOAT.fullmatch(word)
    if not _LEADING_ZERO.match(word):
        for text in (word, special[1] if special else word.rstrip("fF")):
            try:
                return float(text)
            except ValueError:
                continue
    raise ValueError(f"takes a decimal number, not {quoted(word)}")


def _enum(word: str, field: FieldDescriptor) -> int:
    values = field.enum_type.values_by_name
    if word in values:
        return int(values[word].number)
    try:
        return int(word, 0)
    except ValueError:
        hint = did_you_mean(word, list(values))
        raise ValueError(f"has no value {quoted(word)}{hint}") from None


def unescape(body: str) -> bytes:
    """Return the bytes that the inside of a string literal stands for."""
    if "\\" not in body:
        return _encode(body)
    return b"".join(unescape_in_chunks(body, 0, len(body)))


def unescape_in_chunks(text: str, start: int, end: int) -> Iterator[bytes]:
    """Yield `unescape(text[start:end])` in chunks, so a huge constant is not copied twice."""
    while start < end:
        stop = text.find("\\", start + _CHUNK, end)
        if stop < 0:
            stop = end
        # Backslashes pair up from the left, so a chunk ends before the first of a row.
        while end > stop > start + 1 and text[stop - 1] == "\\":
            stop -= 1
        if stop == start + 1 and text[start] == "\\":
            stop = min(start + _CHUNK, end)
        chunk = text[start:stop]
        if _UNUSUAL_ESCAPE.search(chunk) and _UNUSUAL_ESCAPE.search(chunk.replace("\\\\", "")):
            chunk = _ESCAPE.sub(_usual_escape, chunk)
        yield codecs.escape_decode(_encode(chunk))[0]  # type: ignore[misc, unused-ignore]
        start = stop


def _usual_escape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "01234567":
        if int(escape, 8) > 255:
            raise ValueError(f"the escape \\{escape} is past \\377, the largest byte")
        return f"\\{escape:0>3}"
    if escape[0] in "xuU":
        if len(escape) == 1:
            raise ValueError(f"the escape \\{escape} lacks its hexadecimal digits")
        code = int(escape[1:], 16)
        if escape[0] == "x":
            return f"\\{code:03o}"
        if code > 0x10FFFF:
            raise ValueError(f"the escape \\{escape} is no Unicode character")
        return "".join(f"\\{byte:03o}" for byte in _encode(chr(code)))
    if escape == "N":
        raise ValueError("\\N is no escape; write a backslash as \\\\")
    # As in `text_format`, any other backslash stands for itself.
    return match[0] if escape in "abfnrtv'\"\\" else "\\" + match[0]


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ValueError("the string holds half of a surrogate pair") from None
