"""Converts between offsets and the client's positions."""

from collections.abc import Iterable
from dataclasses import dataclass

from lsprotocol import types

from tflsp.text.buffer import Buffer, Encoding
from tflsp.text.edits import Span, TextEdit, in_order


@dataclass(frozen=True)
class Positions:
    """Converts offsets to LSP positions and back. Only the client's text has the BOM."""

    buffer: Buffer
    encoding: Encoding
    bom_width: int = 0

    def offset(self, position: types.Position) -> int:
        column = position.character - (0 if position.line else self.bom_width)
        return self.buffer.offset(position.line, max(column, 0), self.encoding)

    def span(self, range: types.Range) -> Span:
        return Span(*sorted((self.offset(range.start), self.offset(range.end))))

    def position_json(self, offset: int) -> dict[str, int]:
        line, column = self.buffer.position(offset, self.encoding)
        return {"line": line, "character": column + (0 if line else self.bom_width)}

    def range_json(self, span: Span) -> dict[str, dict[str, int]]:
        return {"start": self.position_json(span.start), "end": self.position_json(span.end)}

    def position(self, offset: int) -> types.Position:
        return types.Position(**self.position_json(offset))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))

    def text_edits(self, edits: Iterable[TextEdit]) -> list[types.TextEdit]:
        return [
            types.TextEdit(self.range(Span(edit.start, edit.end)), edit.new_text)
            for edit in in_order(edits)
        ]
