"""The edits that format a text: a graph in the long or the compact layout, a config in its own."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import chain, groupby

from tflsp.errors import TflspError
from tflsp.support.garbage_collection import paused_collector
from tflsp.syntax.compact_layout import compact_text
from tflsp.syntax.document import Document
from tflsp.syntax.indentation import indentation_edits
from tflsp.syntax.kind import Kind
from tflsp.syntax.layout import INDENT, Nest, lay_out
from tflsp.syntax.pieces import Piece, PieceContext, Role
from tflsp.syntax.tokens import TRIVIA
from tflsp.text.edits import Span, TextEdit

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_DEEPEST_RECOGNIZED = 12
_NO_BLANK_LINE = r"[ \t\r]*+\n?[ \t]*+"
_NODE_HEAD = re.compile(
    rf"\s*+\w++[\s:]*+\{{(?:\s*+\w++:\s*+{_STRING}[,;]?)++{_NO_BLANK_LINE}(?=attr\b)"
)
_LONGEST_REMEMBERED = 1 << 12
# The first line of a node that has more, with its name if it is compact.
_FIRST_LINE = re.compile(rf"{TRIVIA}\w++ \{{(?P<name> name: {_STRING}(?: op: {_STRING})?)?\r?\n")
_NODES_SAMPLED = 50
# A longer name may not fit on the first line in the compact layout either.
_LONGEST_TITLE = 90


def is_compact(document: Document, index: int = 0) -> bool:
    """Return whether the nodes around the piece at `index` are in the compact layout."""
    pieces = document.pieces
    before = reversed(pieces[max(index - _NODES_SAMPLED, 0) : index])
    for piece in chain(pieces[index : index + _NODES_SAMPLED], before):
        if piece.node and (line := _FIRST_LINE.match(piece.text)):
            if line["name"]:
                return piece.text.rstrip().rpartition("\n")[2].strip() == "}"
            if len(piece.node.name) < _LONGEST_TITLE:
                return False
    return document.stand_ins is not None and document.stand_ins.is_binary


def piece_indent(piece: Piece) -> str:
    """Return the indent of a formatted piece's first line."""
    return INDENT * len(_nests(piece.context))


def format_edits(
    document: Document, span: Span | None = None, compact: bool = False
) -> list[TextEdit]:
    """Return the edits that format the text, or the outermost fields that `span` touches.

    A graph gets the layout in which TensorFlow prints, or the `compact` one.
    Raises `TflspError` for a text with a syntax fault, whose nesting can only be guessed.
    """
    buffer = document.buffer
    for _, fault in document.faults:
        if fault.code == "syntax":
            line = buffer.line_of(fault.start) + 1
            raise TflspError(f"cannot format until line {line} is fixed: {fault.message}")
    first, last = 0, len(document.pieces) - 1
    if span is not None and (span.start > 0 or span.end < len(buffer)):
        first, last = _pieces_to_format(document, span)
    if document.kind is Kind.OTHER:
        start, end = buffer.starts[first], buffer.starts[last + 1]
        return [edit for edit in indentation_edits(buffer.text()) if start <= edit.start < end]
    edits = []
    new_texts = _new_texts(document, first, last, compact)
    index = first
    with paused_collector():
        for is_kept, run in groupby(new_texts, lambda text: text is None):
            texts = [text or "" for text in run]
            start, index = buffer.starts[index], index + len(texts)
            if not is_kept:
                edits.append(TextEdit(start, buffer.starts[index], "".join(texts)))
    return edits


def _pieces_to_format(document: Document, span: Span) -> tuple[int, int]:
    """Return the first and last piece, widened to whole lines and whole `<` ... `>` blocks."""
    first, last = map(document.buffer.chunk_at, (span.start, max(span.end - 1, span.start)))
    pieces = document.pieces

    def is_tied_to_previous(index: int) -> bool:
        return not pieces[index - 1].text.endswith("\n") or _is_in_angles(pieces[index].context)

    while first and is_tied_to_previous(first):
        first -= 1
    while last + 1 < len(pieces) and is_tied_to_previous(last + 1):
        last += 1
    return first, last


def _is_in_angles(context: PieceContext | None) -> bool:
    return context is not None and (context.closer == ">" or _is_in_angles(context.parent))


def _new_texts(document: Document, first: int, last: int, compact: bool) -> Iterator[str | None]:
    """Yield each piece's new text, or None if it stays."""
    newline = document.buffer.newline
    # Most nodes end in attrs that many others have too.
    lay_out_attrs = lru_cache(1 << 14)(partial(lay_out, is_first=False, newline=newline))
    for index in range(first, last + 1):
        piece = document.pieces[index]
        text, nests = piece.text, _nests(piece.context)
        is_first = not index or _opens(document.pieces[index - 1], piece)
        if compact and piece.role is Role.FIELD and piece.context.closer != "]":
            new_text = compact_text(text, piece_indent(piece), newline)
            new_text = new_text.lstrip("\r\n") if is_first else new_text
            yield None if new_text == text else new_text
            continue
        if _printed_field(len(nests), newline).fullmatch(text):
            yield None
            continue
        head = _NODE_HEAD.match(text) if len(text) < _LONGEST_REMEMBERED else None
        if head is None:
            new_text = lay_out(text, nests, is_first, newline)
        else:
            new_text = lay_out(head[0], nests, is_first, newline)
            new_text += lay_out_attrs(text[head.end() :], (*nests, Nest.BLOCK))
        yield None if new_text == text else new_text


def _opens(previous: Piece, piece: Piece) -> bool:
    return piece.context.parent == previous.context


@cache
def _nests(context: PieceContext) -> tuple[Nest, ...]:
    if context.parent is None:
        return ()
    return *_nests(context.parent), Nest.LIST if context.closer == "]" else Nest.BLOCK


@cache
def _printed_field(depth: int, newline: str) -> re.Pattern[str]:
    """Return a pattern for a field that is formatted already: far faster than tokenizing."""

    def field(level: int) -> str:
        indent = INDENT * level
        scalar = rf": (?:[\w.+-]++|{_STRING})"
        if level == depth + _DEEPEST_RECOGNIZED:
            return rf"{indent}\w++{scalar}{newline}"
        block = rf" \{{{newline}(?:{field(level + 1)})*+{indent}\}}"
        return rf"{indent}\w++(?:{scalar}|{block}){newline}"

    return re.compile(field(depth))
