"""The fast path: a faultless node with its fields in the usual order.

Patterns read the name, op, inputs and device. The attrs repeat so much that each distinct block
is parsed only once. Whatever does not fit is left to the parser, which gives the same node.
"""

import re
from sys import intern

from tflsp.syntax.bulk import BULK_LENGTH
from tflsp.syntax.nodes import Attr, Attrs, Node, attr_from_field
from tflsp.syntax.parser import Parser, TooDeepError
from tflsp.syntax.repeats import repeat_faults
from tflsp.syntax.schema import protos
from tflsp.syntax.tokens import TRIVIA
from tflsp.syntax.tree import Field
from tflsp.syntax.wire import encode

REST_OF_LINE = r"(?:[^\S\n]*+(?:#[^\n]*+)?\n)?"

_PLAIN = r'"([^"\\\n\ud800-\udfff]*+)"'
# A string with many escapes is a constant, which the parser crosses faster.
_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+){0,128}+"'


def _balanced(depth: int) -> str:
    other = r"""[^{}"'#]*+"""
    inner = rf"\{{{_balanced(depth - 1)}\}}|" if depth else ""
    return rf"{other}(?:(?:{inner}{_STRING}|#[^\n]*+\n){other})*+"


_HEAD = re.compile(
    rf"{TRIVIA}(node|node_def)\s*+:?\s*+\{{\s*+name:\s*+{_PLAIN}\s*+op:\s*+{_PLAIN}"
    rf"((?:\s*+input:\s*+{_PLAIN.replace('(', '(?:', 1)})*+)(?:\s*+device:\s*+{_PLAIN})?"
)
_TAIL = re.compile(_balanced(10))
_BLOCK = re.compile(rf"{TRIVIA}(\w++\s*+:?\s*+\{{{_balanced(9)}\}})")
_CLOSE = re.compile(rf"\}}(?!{TRIVIA}(?:[,;]|attr\b|input\b|device\b)){REST_OF_LINE}")
_BLANK = re.compile(TRIVIA)


class PlainNodeReader:
    """Its memory lasts for one parse, so a long editing session does not grow it."""

    def __init__(self) -> None:
        self._tails: dict[str, tuple[Attrs, bytes] | None] = {}
        self._blocks: dict[str, Attr | tuple[str, bytes] | None] = {}

    def read(self, text: str, start: int, field_name: str) -> tuple[Node, int] | None:
        """The node at `start`, and the end of its piece."""
        head = _HEAD.match(text, start)
        if head is None or head[1] != field_name:
            return None
        tail = _TAIL.match(text, head.end(), head.end() + BULK_LENGTH)
        close = _CLOSE.match(text, tail.end()) if tail else None
        if tail is None or close is None:
            return None
        spelling = tail[0]
        if spelling not in self._tails:
            self._tails[spelling] = self._read_tail(spelling)
        content = self._tails[spelling]
        if content is None:
            return None
        _, name, op, inputs, device = head.groups("")
        sources = tuple(map(intern, inputs.split('"')[1::2]))
        return Node(name, op, sources, device, *content), close.end()

    def _read_tail(self, tail: str) -> tuple[Attrs, bytes] | None:
        attrs = []
        others: dict[str, bytes] = {}
        offset = 0
        while match := _BLOCK.match(tail, offset):
            offset, spelling = match.end(), match[1]
            if spelling not in self._blocks:
                self._blocks[spelling] = _read_block(spelling)
            block = self._blocks[spelling]
            if isinstance(block, Attr):
                attrs.append(block)
            elif block is None or block[0] in others:
                return None
            else:
                others[block[0]] = block[1]
        if not _BLANK.fullmatch(tail, offset):
            return None
        return Attrs(attrs), b"".join(others.values())


def _read_block(text: str) -> Attr | tuple[str, bytes] | None:
    parser = Parser(text, 0, 0, anchors=(), lazy=False)
    fields: list[Field] = []
    try:
        parser.field(protos.NodeDef.DESCRIPTOR, fields)
    except TooDeepError:
        return None
    if parser.faults or parser.token or any(repeat_faults(fields)):
        return None
    if fields[0].name == "attr":
        return attr_from_field(fields[0], text)
    return fields[0].name, encode(fields)
