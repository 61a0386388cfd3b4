"""Spellings on which protobuf's C++ parser and its Python parser disagree.

TensorFlow Serving reads text with the first, and TensorFlow's Python API with the second. tflsp
accepts what either does. Where both accept a spelling, it takes the value that C++ gives.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from google.protobuf.descriptor import FieldDescriptor as Types

from tflsp.syntax.scalars import (
    ESCAPE,
    FLOAT_TYPES,
    INTEGER_RANGES,
    has_unusual_escape,
    integer_value,
    unescape,
    word_value,
)
from tflsp.syntax.schema import FieldDescriptor

ParserName = Literal["C++", "Python"]

_PYTHON_FLOAT = re.compile(r"(-?inf(?:inity)?|nan)f|(?!-?0\d)(.*?(?:inf)?)f*", re.IGNORECASE)
# Python keeps the backslash of the first two, and reads the last as the start of another escape.
_PYTHON_MISREADS = re.compile(r"\\(?:\?|X\w+|(?:u|U0000)005[cC])")
_ANY_PREFIXES = ("type.googleapis.com", "type.googleprod.com")


class ParserDifference(NamedTuple):
    """Text that one `parser` rejects or misreads, with a `replacement` that both read alike."""

    parser: ParserName
    subject: str
    replacement: str
    start: int
    end: int
    is_rejected: bool = True

    def shifted(self, by: int) -> "ParserDifference":
        return self._replace(start=self.start + by, end=self.end + by)


def disputed_word(
    word: str, field: FieldDescriptor, start: int
) -> tuple[int | float | bool, ParserDifference] | None:
    """Return the value of a word that `word_value` rejects, if one of the parsers accepts it."""
    for read in (_as_cpp_reads, _as_python_reads):
        with suppress(ValueError):
            standard = repr(read(word, field))
            value, end = word_value(standard, field), start + len(word)
            other: ParserName = "Python" if read is _as_cpp_reads else "C++"
            return value, ParserDifference(other, f"the number {word}", standard, start, end)
    return None


def _as_cpp_reads(word: str, field: FieldDescriptor) -> int:
    if field.type != Types.TYPE_ENUM and (field.type != Types.TYPE_BOOL or word[0] == "-"):
        raise ValueError(word)
    return integer_value(word)


def _as_python_reads(word: str, field: FieldDescriptor) -> int | float:
    if field.type in FLOAT_TYPES and (match := _PYTHON_FLOAT.fullmatch(word)):
        return float(match[1] or match[2])
    if field.type not in INTEGER_RANGES:
        raise ValueError(word)
    return int(word, 0)


def string_differences(body: str, start: int) -> Iterator[ParserDifference]:
    """Yield the differences in the inside of a valid string literal, which begins at `start`."""
    if (at := body.find("\0")) >= 0:
        yield ParserDifference("C++", "a NUL character", r"\000", start + at, start + at + 1)
    for match in ESCAPE.finditer(body) if has_unusual_escape(body) else ():
        escape, subject = match[0], f"the escape {match[0]}"
        span = start + match.start(), start + match.end()
        if match["high"] or _PYTHON_MISREADS.fullmatch(escape):
            octal = "".join(f"\\{byte:03o}" for byte in unescape(escape))
            standard = "?" if escape == r"\?" else octal
            yield ParserDifference("Python", subject, standard, *span, bool(match["high"]))
        elif escape[1] not in "01234567xuUabfnrtv'\"\\":
            yield ParserDifference("C++", subject, "\\" + escape, *span)


def type_url_differences(prefix: str, start: int, written: str) -> Iterator[ParserDifference]:
    """Yield a difference unless C++ accepts the prefix of an expanded `Any`'s `written` name."""
    if prefix not in _ANY_PREFIXES:
        standard = f"[{_ANY_PREFIXES[0]}/{written.rpartition('/')[2]}"
        subject = f"the type prefix {prefix}"
        yield ParserDifference("C++", subject, standard, start, start + len(written))
