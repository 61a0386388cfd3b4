"""The blocks of a document that hold nodes: meta graphs, graphs, libraries and functions."""

import re
from dataclasses import dataclass, field

from tflsp.syntax.document import Document
from tflsp.syntax.pieces import Role
from tflsp.syntax.tokens import TRIVIA
from tflsp.syntax.tree import Field

_OPENING = re.compile(rf"{TRIVIA}(\w*+){TRIVIA}:?{TRIVIA}([{{<\[])")
_CLOSING = re.compile(rf"{TRIVIA}.")
_PLAIN_END = re.compile(r"(?:\A|\n)[^#\n]*([}>])[ \t,;]*+\r?\n?\Z")


@dataclass(eq=False)
class Container:
    """A block whose pieces run from `first`, the opening one, up to `stop`.

    `own` is its field, and None for the whole file.
    """

    first: int
    stop: int
    own: Field | None = None
    inner: list["Container"] = field(default_factory=list)

    def named(self, name: str) -> list["Container"]:
        """Return the containers of that name at any depth; damaged text may nest them wrongly."""
        found = []
        for inner in self.inner:
            found += [inner] if inner.own and inner.own.name == name else inner.named(name)
        return found


def outline(document: Document) -> Container:
    """Return the whole file's container."""
    stack = [Container(-1, len(document.pieces))]
    for index in document.structure:
        piece = document.pieces[index]
        if piece.role is Role.OPEN:
            stack.append(Container(index, index, _opening(document, index)))
            stack[-2].inner.append(stack[-1])
        elif piece.role is Role.CLOSE:
            closed = stack.pop()
            assert closed.own is not None
            closed.stop, closed.own.end = index + 1, _closing(document, index)
    return stack[0]


def fields_in(document: Document, container: Container, parsed: list[str]) -> list[Field]:
    """The container's fields. Only those named in `parsed` are sure to have their children."""
    fields: list[Field] = []
    inner = {nested.first: nested for nested in container.inner}
    list_start: tuple[int, int] | None = None
    index = container.first + 1
    while index < container.stop:
        piece, nested = document.pieces[index], inner.get(index)
        if nested is not None and nested.own is not None:
            fields.append(nested.own)
        elif piece.role is Role.FIELD:
            is_wanted = piece.field in parsed
            fields += document.fields(index) if is_wanted else shallow_fields(document, index)
        elif piece.role is Role.BRACKET and list_start is None:
            list_start = len(fields), _opening(document, index).start
        elif piece.role is Role.BRACKET and list_start is not None:
            for element in fields[list_start[0] :]:
                element.start, element.list_end = list_start[1], _closing(document, index)
            list_start = None
        index = index + 1 if nested is None else nested.stop
    return fields


def shallow_fields(document: Document, index: int) -> list[Field]:
    """A piece's fields, if possible without reading what they hold. The caller may change them."""
    piece, base = document.pieces[index], document.buffer.starts[index]
    text = piece.text
    opening = None if piece.faults else _OPENING.match(text)
    end = _PLAIN_END.match(text, max(text.rfind("\n", 0, len(text) - 1), 0))
    if opening is None or opening[2] == "[" or end is None:
        return piece.fields(base)
    found = _opening(document, index)
    found.end = base + end.end(1)
    return [found]


def _opening(document: Document, index: int) -> Field:
    piece, base = document.pieces[index], document.buffer.starts[index]
    match = _OPENING.match(piece.text)
    if match is None:
        return piece.fields(base)[0]
    opened = Field(piece.field, None, base + match.start(1), base + match.end(1))
    opened.value_start = base + match.start(2)
    return opened


def _closing(document: Document, index: int) -> int:
    match = _CLOSING.match(document.pieces[index].text)
    return document.buffer.starts[index] + (match.end() if match else 0)
