"""Gives the text that edits add to a compact document its layout."""

import re
from itertools import groupby
from os.path import commonprefix

from tflsp.syntax.compact_layout import compact_text
from tflsp.syntax.document import Document
from tflsp.syntax.formatting import is_compact, piece_indent
from tflsp.syntax.pieces import Role
from tflsp.syntax.tokens import TRIVIA
from tflsp.text.edits import TextEdit, apply_edits, in_order, shifted

_TRIVIA = re.compile(TRIVIA)
_VALUE = re.compile(r"[^\n{]+")
_WHOLE_FIELDS = re.compile(r"( *+)[\w#].*\n", re.DOTALL)


def in_surrounding_layout(document: Document, edits: list[TextEdit]) -> list[TextEdit]:
    """Return edits in order, with what they add laid out compactly where the text is compact."""
    edits, result = in_order(edits), []
    for (index, is_inside), group in groupby(edits, lambda edit: _position(document, edit)):
        run = list(group)
        if all(map(_replaces_a_value, run)) or not is_compact(document, index):
            result += run
        elif is_inside:
            result += _laid_out_again(document, index, run)
        elif any(fault.code == "syntax" for _, fault in document.faults):
            # The inserted text may be a damaged node that was moved.
            result += run
        else:
            result += (_with_compact_fields(document, edit) for edit in run)
    return result


def _replaces_a_value(edit: TextEdit) -> bool:
    return edit.start < edit.end and _VALUE.fullmatch(edit.new_text) is not None


def _position(document: Document, edit: TextEdit) -> tuple[int, bool]:
    """Return the index of the piece in which an edit starts, and whether it is inside its field."""
    index = document.buffer.chunk_at(edit.start)
    piece, base = document.pieces[index], document.buffer.starts[index]
    if piece.role is not Role.FIELD or piece.faults or piece.context.closer == "]":
        return index, False
    start, end = _field_span(piece.text)
    return index, start < edit.start - base and edit.end - base <= end


def _field_span(text: str) -> tuple[int, int]:
    """Return the span of a piece without the comments above its field, and its line end."""
    comments = _TRIVIA.match(text)
    assert comments is not None
    end = len(text)
    while end and text[end - 1].isspace():
        end -= 1
    return comments.end(), end


def _laid_out_again(document: Document, index: int, edits: list[TextEdit]) -> list[TextEdit]:
    """Return an edit with the effect of all that keeps a piece's field compact, if it was."""
    piece, base = document.pieces[index], document.buffer.starts[index]
    start, end = _field_span(piece.text)
    old, base = piece.text[start:end], base + start
    indent, newline = piece_indent(piece), document.buffer.newline
    # A rename may have left a line too long, so line breaks are not compared.
    if "".join(compact_text(old, indent, newline).split()) != "".join(old.split()):
        return edits
    new = apply_edits(old, shifted(edits, -base))
    new = compact_text(new, indent, newline).strip()
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    # No edit may split a CRLF.
    head -= old.endswith("\r", 0, head)
    tail -= old.endswith("\r", 0, len(old) - tail) and tail > 0
    return [TextEdit(base + head, base + len(old) - tail, new[head : len(new) - tail])]


def _common_length(one: str, other: str) -> int:
    return len(commonprefix([one, other]))  # noqa: RUF071  These are not paths.


def _with_compact_fields(document: Document, edit: TextEdit) -> TextEdit:
    """Return an edit between pieces, with the whole lines that it inserts made compact."""
    buffer = document.buffer
    fields = _WHOLE_FIELDS.fullmatch(edit.new_text)
    if fields is None or edit.start != buffer.line_start(buffer.line_of(edit.start)):
        return edit
    return edit._replace(new_text=compact_text(edit.new_text, fields[1], buffer.newline))
