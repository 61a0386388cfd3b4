"""What may be typed at the cursor. Only the text before it counts, so the rest may be broken."""

import re
from dataclasses import dataclass

from tflsp.ide.brackets import OPENERS, brackets
from tflsp.ide.trees import LARGE_PIECE, Tree, tree_at
from tflsp.syntax.document import Document
from tflsp.syntax.named_types import bracketed_field
from tflsp.syntax.parser import fields_of
from tflsp.syntax.pieces import PieceContext
from tflsp.syntax.schema import Descriptor, FieldDescriptor
from tflsp.syntax.tokens import QUOTES
from tflsp.text.edits import Span

_LOOK_AROUND = 400
_MOST_OPEN = 100
# These two read backwards from the cursor.
_NAME_BEFORE = re.compile(r"\s*+(:?)\s*+(\][\w./]++\[|\w*+)")
_WORD_BEFORE = re.compile(r"\w*+(?=[\s{}<>\[,;:]|$)")
_REST_OF_WORD = re.compile(r"\w*+")
_REST_OF_STRING = re.compile(r"""([^\s"'\\]*+)["']""")
_KEY = re.compile(r"""\bkey\s*+:\s*+["']([^"'\n]*+)["']""")
_MARK = re.compile(r"[ \t]*+[:{<]")


@dataclass(frozen=True)
class EnclosingBlock:
    """A brace or a list that is open at the cursor. A list's `message` is the one around it."""

    name: str
    message: Descriptor | None
    is_list: bool = False
    key: str = ""


@dataclass(frozen=True)
class CompletionContext:
    """What the cursor stands in: the value of `field`, or a field's name if that is None.

    `typed` is the part of `span` before the cursor. `quote` is that of the string around the
    cursor. `is_finished` if the closing quote, or a name's colon or brace, is there already.
    """

    tree: Tree
    blocks: list[EnclosingBlock]
    field: FieldDescriptor | None
    span: Span
    typed: str
    quote: str
    is_finished: bool

    @property
    def message(self) -> Descriptor | None:
        return self.blocks[-1].message

    @property
    def attr_key(self) -> str:
        """The key of the innermost attr around."""
        return next((block.key for block in reversed(self.blocks) if block.name == "attr"), "")


def context_at(document: Document, offset: int) -> CompletionContext | None:
    """Return the context at the cursor, or None where nothing can be completed."""
    buffer = document.buffer
    tree = _tree_being_typed(document, offset)
    start, open_marks = _head_start(document, tree, offset)
    if offset - start > 2 * LARGE_PIECE or _cuts_a_list_short(document, tree):
        return None
    text = buffer.slice(start, offset)
    blocks = _containers(tree.piece.context)
    string_start = None
    for at in brackets(text):
        if text[at] == "#":
            return None
        if text[at] in QUOTES:
            string_start = start + at
        elif text[at] in OPENERS:
            open_marks.append(start + at)
        elif open_marks:
            open_marks.pop()
        elif len(blocks) > 1:
            blocks.pop()
    for mark in open_marks[:_MOST_OPEN]:
        blocks.append(_block(document, blocks[-1], mark))

    after = buffer.slice(offset, offset + _LOOK_AROUND)
    if string_start is not None:
        rest = _REST_OF_STRING.match(after)
        span = Span(string_start + 1, offset + (rest.end(1) if rest else 0))
        quote, is_finished = buffer.slice(string_start, span.start), rest is not None
    else:
        word, rest = _WORD_BEFORE.match(_backwards(document, offset)), _REST_OF_WORD.match(after)
        if word is None or rest is None:
            return None
        span = Span(offset - word.end(), offset + rest.end())
        quote, is_finished = "", _MARK.match(after, rest.end()) is not None

    name, has_colon = _name_before(document, span.start - len(quote))
    if blocks[-1].is_list:
        name, has_colon = blocks[-1].name, True
    field = _look_up(blocks[-1].message, name)[0] if has_colon else None
    if field is None and (has_colon or quote):
        return None
    return CompletionContext(
        tree, blocks, field, span, buffer.slice(span.start, offset), quote, is_finished
    )


def _tree_being_typed(document: Document, offset: int) -> Tree:
    """Return the piece being typed, which may end before the cursor if it is unfinished."""
    tree = tree_at(document, offset)
    if tree.base and offset - tree.base < _LOOK_AROUND:
        earlier, typed = tree_at(document, tree.base - 1), tree.piece.text[: offset - tree.base]
        if earlier.piece.faults and next(brackets(typed), None) is None:
            return earlier
    return tree


def _cuts_a_list_short(document: Document, tree: Tree) -> bool:
    """Return whether the piece is a bare word that ended a `[...]` list of nodes early."""
    before = document.pieces[document.buffer.chunk_at(tree.base) - 1]
    return not tree.fields and not before.text and before.context.closer == "]"


def _head_start(document: Document, tree: Tree, offset: int) -> tuple[int, list[int]]:
    """Return where to start reading, and the braces open there. A large piece is read in part."""
    if offset - tree.base < LARGE_PIECE:
        return tree.base, []
    start = max(document.buffer.line_start(document.buffer.line_of(offset)), tree.base)
    blocks = [field for field in tree.path_at(start) if field.children is not None]
    spans = (tree.span(*block.value_span) for block in blocks)
    return start, [span.start for span in spans if span.start < start < span.end]


def _containers(context: PieceContext) -> list[EnclosingBlock]:
    outer = [] if context.parent is None else _containers(context.parent)
    return [*outer, EnclosingBlock(context.field, context.message, context.closer == "]")]


def _block(document: Document, outer: EnclosingBlock, mark: int) -> EnclosingBlock:
    name = outer.name if outer.is_list else _name_before(document, mark)[0]
    inside = document.buffer.slice(mark, mark + _LOOK_AROUND)
    if inside.startswith("["):
        return EnclosingBlock(name, outer.message, is_list=True)
    key = _KEY.search(inside)
    return EnclosingBlock(name, _look_up(outer.message, name)[1], key=key[1] if key else "")


def _look_up(
    owner: Descriptor | None, name: str
) -> tuple[FieldDescriptor | None, Descriptor | None]:
    """Return the field and the message type that a name stands for."""
    if field := fields_of(owner).get(name):
        return field, field.message_type
    return bracketed_field(owner, name) if owner else (None, None)


def _name_before(document: Document, offset: int) -> tuple[str, bool]:
    """Return the word before an offset, and whether a colon follows it."""
    text = _backwards(document, offset)
    match = _NAME_BEFORE.match(text)
    assert match is not None
    line = text[match.end() :].partition("\n")[0]
    is_in_comment = "\n" in match[0] and "#" in line
    return match[2][::-1], bool(match[1]) and not is_in_comment


def _backwards(document: Document, offset: int) -> str:
    return document.buffer.slice(offset - _LOOK_AROUND, offset)[::-1]
