"""The values of scalar tokens. Each function raises `ValueError` with words for the user."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress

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
_INTEGER = re.compile(r"-?(?:[1-9][0-9]*+|0[xX][0-9a-fA-F]++|(0[0-7]*+))")
_FLOAT = re.compile(
    r"(-?(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?)[fF]?"
    r"|-?(?i:inf|infinity|nan)"
)
# Escapes that Python's own decoder reads differently, or warns of.
_UNUSUAL_ESCAPE = re.compile(r"""\\[^0-3abfnrtv'"\\]""")
_HEX = "[0-9a-fA-F]"
ESCAPE = re.compile(
    rf"\\(?:u|U0000)(?P<high>[dD][89abAB]{_HEX}{{2}})\\u(?P<low>[dD][c-fC-F]{_HEX}{{2}})"
    rf"|\\(?:[xX]{_HEX}{{1,2}}|u{_HEX}{{4}}|U{_HEX}{{8}}|[0-7]{{1,3}}|.)"
)
LONGEST_ESCAPE = len(r"\U0010ffff")
_CHUNK = 1 << 20
# Python converts no longer one.
_LONGEST_INTEGER = 4300


def word_value(word: str, field: FieldDescriptor) -> int | float | bool:
    """Return the value of a number, a boolean or an enum's name, spelled as all parsers accept."""
    kind = field.type
    if kind in FLOAT_TYPES:
        if match := _FLOAT.fullmatch(word):
            return float(match[1] or word)
        raise ValueError(f"takes a decimal number, not {quoted(word)}")
    if kind == Types.TYPE_BOOL:
        if word not in _BOOLEANS:
            raise ValueError(f"takes true or false, not {quoted(word)}")
        return _BOOLEANS[word]
    if kind in TEXT_TYPES:
        raise ValueError(f"takes a string; put {word} in quotes")
    value = _enum(word, field) if kind == Types.TYPE_ENUM else integer_value(word)
    bounds = INTEGER_RANGES[kind]
    if value not in bounds or (word[0] == "-" and not bounds.start):
        raise ValueError(f"takes {bounds.start} to {bounds.stop - 1}, not {quoted(word)}")
    return value


def string_value(bodies: list[str], field: FieldDescriptor) -> str | bytes:
    """Return the value of adjacent string literals, given without their quotes."""
    if field.type not in TEXT_TYPES:
        raise ValueError("takes no string")
    data = b"".join(map(unescape, bodies))
    return data.decode() if field.type == Types.TYPE_STRING else data


def integer_value(word: str) -> int:
    """Return the value of a decimal, octal or hexadecimal integer."""
    match = _INTEGER.fullmatch(word)
    if match is None or len(word) > _LONGEST_INTEGER:
        raise ValueError(f"takes an integer, not {quoted(word)}")
    return int(word, 8 if match[1] else 0)


def _enum(word: str, field: FieldDescriptor) -> int:
    values = field.enum_type.values_by_name
    if word in values:
        return int(values[word].number)
    with suppress(ValueError):
        # Python's parser takes no octal number here, and C++'s no other notation of Python's.
        number = integer_value(word) and int(word, 0)
        if _is_enum_number(number, field):
            return number
    raise ValueError(f"has no value {quoted(word)}{did_you_mean(word, list(values))}")


def _is_enum_number(number: int, field: FieldDescriptor) -> bool:
    """Return whether an enum takes a number. Only those of proto2 reject one that they lack."""
    return not field.enum_type.is_closed or number in field.enum_type.values_by_number


def has_unusual_escape(body: str) -> bool:
    """Return whether a string has an escape of a kind that protobuf's printers never write."""
    return bool(_UNUSUAL_ESCAPE.search(body) and _UNUSUAL_ESCAPE.search(body.replace("\\\\", "")))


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
        if has_unusual_escape(chunk):
            chunk = ESCAPE.sub(_usual_escape, chunk)
        yield codecs.escape_decode(_encode(chunk))[0]  # type: ignore[misc, unused-ignore]
        start = stop


def _usual_escape(match: re.Match[str]) -> str:
    """Return an escape as Python's own decoder reads it."""
    escape = match[0][1:]
    if match["high"]:
        return bytes.fromhex(match["high"] + match["low"]).decode("utf-16-be")
    if escape == "?":
        return escape
    if escape[0] in "01234567":
        if int(escape, 8) > 255:
            raise ValueError(f"the escape \\{escape} is past \\377, the largest byte")
        return f"\\{escape:0>3}"
    if escape[0] in "xuU" or (escape[0] == "X" and escape[1:]):
        if len(escape) == 1:
            raise ValueError(f"the escape \\{escape} lacks its hexadecimal digits")
        code = int(escape[1:], 16)
        if escape[0] in "xX":
            return f"\\{code:03o}"
        if code > 0x10FFFF:
            raise ValueError(f"the escape \\{escape} is not a Unicode character")
        return "".join(f"\\{byte:03o}" for byte in _encode(chr(code)))
    if escape == "N":
        raise ValueError("\\N is not an escape; write a backslash as \\\\")
    # As in `text_format`, any other backslash stands for itself.
    return match[0] if escape in "abfnrtv'\"\\" else "\\" + match[0]


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ValueError("the string holds half of a surrogate pair") from None
