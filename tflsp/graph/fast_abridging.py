"""The fast path of abridging a text file: its constants as TensorFlow prints them, cut out unread.

The weights stay in the file's bytes, and only the rest is decoded and parsed. `abridged_text`
gives the same stand-ins, and finds the constants that are written in any other way.
"""

import re
from contextlib import suppress
from functools import lru_cache

from tflsp.graph.abridging import SMALLEST_NUMBERS, described, header_type
from tflsp.graph.tensors import TensorType
from tflsp.syntax.parser import Parser, TooDeepError
from tflsp.syntax.scalars import unescape
from tflsp.syntax.schema import protos
from tflsp.syntax.stand_ins import Spelling, StandIns, UndecodedContent, Values
from tflsp.syntax.tensor_data import LARGE_TENSOR_LENGTH
from tflsp.syntax.tree import Field
from tflsp.syntax.wire import delimited

# With a field to a line, and no "#" before it there, none of this is in a comment.
_START = re.compile(
    rb'key: "value"\r?\n\s*+value \{\s++(tensor \{[\w\s:{}]{0,4096}?)\n[ \t]*+tensor_content: (?=")'
)
# Any quote but one after a single backslash, of which a constant has thousands.
_MAY_CLOSE = re.compile(rb'"(?<![^\\]\\")')
_CLOSING_BRACE = re.compile(rb"\s*+\}")
_CONTENT_FIELD = 4


def without_printed_constants(content: bytes, stand_ins: StandIns) -> bytes:
    """Return a text file with stand-ins in place of its large `tensor_content` strings."""
    view, parts = memoryview(content), list[bytes | memoryview]()
    copied = end = 0
    is_ascii = content.isascii()
    while constant := _START.search(content, end):
        start = constant.end()
        end = _string_end(content, start)
        if (
            _CLOSING_BRACE.match(content, end)
            and content.find(b"\n", start, end) < 0
            and (is_ascii or content[start:end].isascii())
            and (word := _stand_in(constant[1].decode(), view[start:end], stand_ins))
        ):
            parts += (view[copied:start], word.encode())
            copied = end
    return b"".join([*parts, view[copied:]]) if parts else content


def _string_end(content: bytes, start: int) -> int:
    """Return the offset after the first unescaped quote past `start`, or the content's end."""
    for quote in _MAY_CLOSE.finditer(content, start + 1):
        before = quote.start() - 1
        while content[before] == ord("\\"):
            before -= 1
        if (quote.start() - before) % 2:
            return quote.end()
    return len(content)


def _stand_in(header: str, literal: memoryview, stand_ins: StandIns) -> str | None:
    """Return the stand-in for the string after a tensor's `header`; None to leave it as it is."""
    with suppress(ValueError, TooDeepError):
        if len(literal) >= LARGE_TENSOR_LENGTH:
            values: Values = UndecodedContent(literal)
            size = len(literal)
        else:
            text = str(literal, "ascii")
            wire = delimited(_CONTENT_FIELD, unescape(text[1:-1]))
            spelling = Spelling(text, 0, len(text), is_listed=False)
            values, size = Values("TensorProto", "tensor_content", wire, spelling), len(wire)
        if size >= SMALLEST_NUMBERS and (tensor := _type_in(header)) is not None:
            return stand_ins.add(values, described(tensor, size))
    return None


@lru_cache(maxsize=256)
def _type_in(header: str) -> TensorType | None:
    """Return the dtype and shape of a `tensor` that lacks its closing brace; None for a fault."""
    parser, fields = Parser(header + "}", 0, 0, anchors=(), lazy=False), list[Field]()
    parser.field(protos.AttrValue.DESCRIPTOR, fields)
    return None if parser.faults or parser.token else header_type(fields[0])
