"""Lays out the tokens of a piece as TensorFlow prints them. It needs no schema.

Names, values and comments stay as written, in order. The text must be free of syntax faults.
"""

from dataclasses import dataclass
from enum import Enum, auto

from tflsp.syntax.tokens import tokenize

INDENT = "  "


class Nest(Enum):
    """One level of nesting: braces or square brackets."""

    BLOCK = auto()
    LIST = auto()


class _Awaiting(Enum):
    """What the next token should be."""

    NAME = auto()
    END_OF_BRACKETED_NAME = auto()
    VALUE = auto()


@dataclass(slots=True)
class _Line:
    """One line of output."""

    depth: int
    code: list[str]
    comment: str = ""


def lay_out(text: str, nests: tuple[Nest, ...], is_first: bool, newline: str) -> str:
    """Return `text` as formatted lines. It starts inside `nests`, first there if `is_first`."""
    layout = _Layout(list(nests), is_first)
    end = 0
    for kind, start, stop in tokenize(text):
        # The text starts on a line of its own, whose break belongs to the piece before.
        layout.breaks = text.count("\n", end, start) + (not end)
        layout.add(kind, text[start:stop])
        end = stop
    return "".join([_printed(line) + newline for line in layout.lines])


def _printed(line: _Line) -> str:
    code = "".join(line.code)
    content = f"{code}  {line.comment}" if code and line.comment else code or line.comment
    return content and INDENT * line.depth + content


class _Layout:
    """Builds lines from tokens. `breaks` counts the line breaks before the current token."""

    def __init__(self, nests: list[Nest], is_first: bool) -> None:
        self.lines: list[_Line] = []
        self.breaks = 0
        self._nests = nests
        self._line = _Line(0, [])
        self._awaiting = _Awaiting.NAME
        self._previous = "{" if is_first else ""
        self._has_colon = False

    def add(self, kind: str, token: str) -> None:
        if kind == "comment":
            self._comment(token.rstrip())
            return
        if self._previous == "-" and kind == "word":
            # The specification lets a minus sign stand apart from its number.
            self._line.code.append(token)
        elif self._awaiting is _Awaiting.END_OF_BRACKETED_NAME:
            self._line.code.append(token)
            self._awaiting = _Awaiting.VALUE if token == "]" else self._awaiting
        elif self._awaiting is _Awaiting.VALUE:
            self._value(token)
        elif token in ("}", ">"):
            self._nests.pop()
            self._new_line("}", may_follow_blank=False)
        elif self._nests and self._nests[-1] is Nest.LIST:
            self._in_list(token)
        elif kind == "string":
            self._adjacent_string(token)
        elif token not in (",", ";"):
            self._new_line(token)
            self._has_colon = False
            self._awaiting = _Awaiting.END_OF_BRACKETED_NAME if token == "[" else _Awaiting.VALUE
        self._previous = token

    def _value(self, token: str) -> None:
        if token == ":":
            self._has_colon = True
            return
        self._awaiting = _Awaiting.NAME
        if token in ("{", "<"):
            self._line.code.append(" {")
            self._nests.append(Nest.BLOCK)
            return
        self._line.code.append(f": {token}" if self._has_colon else f" {token}")
        if token == "[":
            self._nests.append(Nest.LIST)

    def _in_list(self, token: str) -> None:
        """Add a list's token. Blocks get their own lines, and values keep the author's breaks."""
        if token == "]":
            self._nests.pop()
            if self._is_line_open() and self._line.depth == len(self._nests):
                self._line.code.append(token)
            else:
                self._new_line(token, may_follow_blank=False)
        elif token == ",":
            self._line.code.append(token)
        elif token in ("{", "<"):
            self._new_line("{")
            self._nests.append(Nest.BLOCK)
        elif self.breaks or not self._is_line_open():
            self._new_line(token)
        else:
            self._line.code.append(token if self._previous == "[" else f" {token}")

    def _adjacent_string(self, token: str) -> None:
        if self.breaks:
            self._new_line(INDENT + token, may_follow_blank=False)
        else:
            self._line.code.append(f" {token}")

    def _comment(self, comment: str) -> None:
        if self._awaiting is not _Awaiting.NAME or self._previous == "-":
            # Between a name and its value, where it would split their line.
            self.lines.insert(-1, _Line(len(self._nests), [], comment))
        elif not self.breaks and self._is_line_open():
            self._line.comment = comment
        else:
            self._keep_blank_line()
            self.lines.append(_Line(len(self._nests), [], comment))
            self._previous = comment

    def _is_line_open(self) -> bool:
        return bool(self.lines) and self.lines[-1] is self._line and not self._line.comment

    def _new_line(self, code: str, may_follow_blank: bool = True) -> None:
        if may_follow_blank:
            self._keep_blank_line()
        self._line = _Line(len(self._nests), [code])
        self.lines.append(self._line)

    def _keep_blank_line(self) -> None:
        if self.breaks > 1 and self._previous not in ("{", "<", "["):
            self.lines.append(_Line(0, []))
