"""Between offsets and the client's positions."""

from collections.abc import Iterable
from dataclasses import dataclass

from lsprotocol import types

from tflsp.text.buffer import Buffer, Encoding
from tflsp.text.edits import Span, TextEdit, in_order


@dataclass(frozen=True)
class Positions:
    """`indent` is the width of a byte order mark that the client has and the buffer has not."""

    buffer: Buffer
    encoding: Encoding
    indent: int = 0

    def offset(self, position: types.Position) -> int:
        column = position.character - (0 if position.line else self.indent)
        return self.buffer.offset(position.line, max(column, 0), self.encoding)

    def span(self, range: types.Range) -> Span:
        return Span(*sorted((self.offset(range.start), self.offset(range.end))))

    def plain_position(self, offset: int) -> dict[str, int]:
        line, column = self.buffer.position(offset, self.encoding)
        return {"line": line, "character": column + (0 if line else self.indent)}

    def plain_range(self, span: Span) -> dict[str, dict[str, int]]:
        return {"start": self.plain_position(span.start), "end": self.plain_position(span.end)}

    def position(self, offset: int) -> types.Position:
        return types.Position(**self.plain_position(offset))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))

    def text_edits(self, edits: Iterable[TextEdit]) -> list[types.TextEdit]:
        return [
            types.TextEdit(self.range(Span(edit.start, edit.end)), edit.new_text)
            for edit in in_order(edits)
        ]
