"""Makes abridged text, with a stand-in for each large constant, and expands it again.

What text cannot spell bit for bit gets a stand-in too: unknown fields, and a NaN with a sign or a
payload. So a binary graph is rebuilt from its abridged text alone, however that was edited.
"""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache
from itertools import groupby
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from tflsp.errors import TflspError
from tflsp.graph.tensors import (
    NUMBER_STORAGE,
    TensorType,
    byte_count,
    dtype_name,
    element_count,
    tensor_type,
)
from tflsp.syntax.compact_layout import Block, Item, compact_lines, items_of
from tflsp.syntax.document import Document
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.layout import INDENT
from tflsp.syntax.parser import Parser
from tflsp.syntax.pieces import Piece
from tflsp.syntax.printer import print_message, print_scalar
from tflsp.syntax.scalars import FLOAT_TYPES
from tflsp.syntax.schema import Descriptor, FieldDescriptor, Proto, is_map, is_repeated, protos
from tflsp.syntax.stand_ins import STAND_IN, DeferredValues, Spelling, StandIns, Values
from tflsp.syntax.tokens import tokenize
from tflsp.syntax.tree import STAND_IN_PREFIX, UNKNOWN_FIELDS, Field
from tflsp.syntax.wire import delimited, encode
from tflsp.text.edits import TextEdit, apply_edits

# Fewer bytes of numbers stay in the text, where they can be edited.
SMALLEST_NUMBERS = 1 << 10
# Strings name things, such as the keys that a saver restores, so far more of them stay.
SMALLEST_STRINGS = 1 << 20

_SMALLEST = {
    ("TensorProto", "tensor_content"): SMALLEST_NUMBERS,
    **{("TensorProto", name): SMALLEST_NUMBERS for name, _ in NUMBER_STORAGE.values()},
    ("TensorProto", "string_val"): SMALLEST_STRINGS,
    ("AttrValue", "s"): SMALLEST_STRINGS,
}
# No number takes more bytes in a list.
_WIDEST_NUMBER = 10
_HOLDERS_OF_TENSORS = frozenset(
    {"MetaGraphDef", "GraphDef", "FunctionDefLibrary", "FunctionDef", "NodeDef", "TensorProto"}
)


class AbridgingPrinter:
    """Prints messages, except for large values, which it moves to `stand_ins`."""

    def __init__(self, stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins
        self._blocks: dict[tuple[Descriptor, bytes], Block] = {}
        self._entries: dict[tuple[FieldDescriptor, Any, Any], Block] = {}

    def text(self, message: Proto) -> str:
        """Return a message's abridged text, in the compact layout."""
        return "".join(f"{line}\n" for line in compact_lines(self._items(message), ""))

    def block(self, message: Proto, one_line: bool) -> str:
        """Return a message's abridged text inside braces, as TensorFlow lays it out."""
        lines = ["{", *_long_lines(self._items(message), INDENT), "}"]
        return " ".join(line.lstrip() for line in lines) if one_line else "\n".join(lines)

    def _items(self, message: Proto) -> list[Item]:
        if message.DESCRIPTOR.name == "Any" and (expanded := _expanded_any(message)):
            return expanded
        items: list[Item] = []
        for field, value in message.ListFields():
            name, has_entries, has_many, has_blocks, may_be_abridged = _traits(field)
            values = value if has_many else (value,)
            if has_entries:
                items += [(name, self._entry(field, key, value[key])) for key in sorted(value)]
            elif has_blocks:
                items += [(name, self._block(item)) for item in values]
            elif may_be_abridged and (word := self._stand_in(message, field, value)):
                items.append((name, word))
            else:
                items += [(name, print_scalar(field, item)) for item in values]
        if len(UnknownFieldSet(message)):
            wire = _serialized_field(message, None)
            unknown = Values(message.DESCRIPTOR.name, UNKNOWN_FIELDS, wire)
            items.append((UNKNOWN_FIELDS, self._stand_ins.add(unknown, [_size_text(len(wire))])))
        return items

    def _block(self, message: Proto) -> Block:
        """Return a message's fields. Most attrs and shapes are written like many others."""
        kind = message.DESCRIPTOR
        # To serialize a tensor would copy it.
        if kind.name in _HOLDERS_OF_TENSORS or (
            kind.name == "AttrValue"
            and message.HasField("tensor")
            and message.tensor.tensor_shape.dim
        ):
            return Block(self._items(message))
        memo = (kind, deterministic_bytes(message))
        if (block := self._blocks.get(memo)) is None:
            block = self._blocks[memo] = Block(self._items(message))
        return block

    def _entry(self, field: FieldDescriptor, key: Any, value: Any) -> Block:
        shown = self._block(value) if hasattr(value, "DESCRIPTOR") else value
        if (entry := self._entries.get((field, key, shown))) is None:
            key_field, value_field = field.message_type.fields
            # As in any message, a key or a value that is the default is left out.
            items: list[Item] = [("key", print_scalar(key_field, key))] if key else []
            if isinstance(shown, Block):
                items.append(("value", shown))
            elif value:
                items.append(("value", print_scalar(value_field, value)))
            entry = self._entries[field, key, shown] = Block(items)
        return entry

    def _stand_in(self, message: Proto, field: FieldDescriptor, value: Any) -> str | None:
        """Return a stand-in for a field of scalars; None if they are to be printed."""
        owner = message.DESCRIPTOR.name
        smallest = _SMALLEST.get((owner, field.name))
        wire = None
        if smallest is not None and isinstance(value, bytes):
            is_large = len(value) >= smallest or (
                len(value) >= SMALLEST_NUMBERS and not _is_text(value)
            )
            wire = delimited(field.number, value) if is_large else None
        elif smallest is not None and _may_reach(field, value, smallest):
            wire = _serialized_field(message, field)
            wire = wire if len(wire) >= smallest else None
        wire = wire or _with_unspellable_nan(message, field, value)
        if wire is None:
            return None
        tensor = tensor_type(message) if owner == "TensorProto" else None
        return self._stand_ins.add(Values(owner, field.name, wire), described(tensor, len(wire)))


@cache
def _traits(field: FieldDescriptor) -> tuple[str, bool, bool, bool, bool]:
    """Return a field's name, and if it is a map, repeated, a message, or may get a stand-in."""
    may_be_abridged = (field.containing_type.name, field.name) in _SMALLEST
    may_be_abridged |= field.type in FLOAT_TYPES
    return field.name, is_map(field), is_repeated(field), bool(field.message_type), may_be_abridged


def _long_lines(items: Sequence[Item], indent: str) -> Iterator[str]:
    for name, value in items:
        if isinstance(value, Block):
            yield f"{indent}{name} {{"
            yield from _long_lines(value.items, indent + INDENT)
            yield f"{indent}}}"
        else:
            yield f"{indent}{name}: {value}"


def _is_text(data: bytes) -> bool:
    return b"\0" not in data and data.decode(errors="ignore").encode() == data


def _may_reach(field: FieldDescriptor, values: Sequence[Any], size: int) -> bool:
    """Return whether a list may take `size` bytes, which is quicker than serializing it."""
    return field.name == "string_val" or len(values) * _WIDEST_NUMBER >= size


def _with_unspellable_nan(message: Proto, field: FieldDescriptor, value: Any) -> bytes | None:
    """Return a field serialized, if it has a NaN with other bits than `nan` is read as."""
    if field.type not in FLOAT_TYPES:
        return None
    numbers = value if is_repeated(field) else [value]
    if not any(map(math.isnan, numbers)):
        return None
    read_back = [math.nan if math.isnan(number) else number for number in numbers]
    plain = type(message)(**{field.name: read_back if is_repeated(field) else read_back[0]})
    wire = _serialized_field(message, field)
    return None if wire == deterministic_bytes(plain) else wire


def _serialized_field(message: Proto, kept: FieldDescriptor | None) -> bytes:
    """Return one field of a message bit for bit, or for None its unknown fields."""
    part = deepcopy(message)
    for field in message.DESCRIPTOR.fields:
        if field is not kept:
            part.ClearField(field.name)
    if kept is not None:
        part.DiscardUnknownFields()
    return deterministic_bytes(part)


def _expanded_any(message: Proto) -> list[Item] | None:
    """Return the fields of an `Any` with its content spelled out, if that gives the same bytes."""
    text = print_message(message)
    parser = Parser(text, 0, 0, anchors=(), lazy=False)
    fields: list[Field] = []
    if parser.token == "[":
        parser.field(message.DESCRIPTOR, fields)
    is_exact = fields and encode(fields) == deterministic_bytes(message)
    return items_of(text) if is_exact else None


def described(tensor: TensorType | None, length: int) -> list[str]:
    """Return the type, shape and size that a stand-in shows for `length` bytes of data."""
    if tensor is None:
        return [_size_text(length)]
    dtype, count = dtype_name(tensor.dtype), element_count(tensor.shape)
    if dtype in NUMBER_STORAGE and count is not None:
        length = byte_count(tensor)
    shape = "x".join(map(str, tensor.shape or ())) if count is not None else ""
    return [*filter(str.isidentifier, [dtype]), *filter(None, [shape]), _size_text(length)]


def _size_text(size: int) -> str:
    for unit, shift in (("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{round(size / (1 << shift))}{unit}"
    return f"{size}B"


def abridged_text(document: Document, stand_ins: StandIns) -> str:
    """Return a text with its large values moved to `stand_ins`. All else stays as it is."""
    parts = []
    for piece in document.pieces:
        attrs = piece.node.attrs.values() if piece.node else ()
        if len(piece.text) >= SMALLEST_NUMBERS and any(
            attr.has_large_tensor or len(attr.wire) >= SMALLEST_NUMBERS for attr in attrs
        ):
            (node,) = piece.tree or piece.fields(0)
            edits = [e for field in node.walk() for e in _abridging(field, piece.text, stand_ins)]
            # A stand-in would hide a fault among the values, which every save would write back.
            sound = [e for e in edits if not any(e.start <= f.start < e.end for f in piece.faults)]
            parts.append(apply_edits(piece.text, sound))
        else:
            parts.append(piece.text)
    return "".join(parts)


def _abridging(block: Field, text: str, stand_ins: StandIns) -> Iterator[TextEdit]:
    """Yield the edits that abridge the fields directly inside a block."""
    owner = block.message_type.name if block.message_type is not None else ""
    if owner not in ("TensorProto", "AttrValue"):
        return
    children = block.children or []
    tensor = header_type(block) if owner == "TensorProto" else None
    runs = groupby(children, lambda field: (field.name, field.list_end, field.value is not None))
    for (name, list_end, is_read), run in runs:
        fields = list(run)
        for field in fields:
            if field.is_deferred and not field.stand_in:
                word = stand_ins.add(
                    DeferredValues(field, text), described(tensor, field.end - field.value_start)
                )
                yield TextEdit(*field.value_span, word)
        smallest = _SMALLEST.get((owner, name))
        if is_read and smallest is not None and len(wire := encode(fields)) >= smallest:
            start, end = fields[0].value_start, fields[-1].end
            values = Values(owner, name, wire, Spelling(text, start, end, list_end is not None))
            yield TextEdit(start, end, stand_ins.add(values, described(tensor, len(wire))))


def header_type(tensor: Field) -> TensorType:
    """Return the dtype and shape of a parsed `TensorProto`, without reading its values."""
    header = (field for field in tensor.children or () if field.name in ("dtype", "tensor_shape"))
    return tensor_type(protos.TensorProto.FromString(encode(header)))


def whole_text_parts(document: Document) -> Iterator[str]:
    """Yield a faultless text with the values in place of its stand-ins, even those in comments.

    Raises `TflspError` for unknown fields, which no text can hold.
    """
    for piece in document.pieces:
        copied = 0
        for start, end, text in sorted(_expanding(document, piece)):
            yield from (piece.text[copied:start], text)
            copied = end
        yield piece.text[copied:]


def _expanding(document: Document, piece: Piece) -> Iterator[TextEdit]:
    if document.stand_ins is None or STAND_IN_PREFIX not in piece.text:
        return
    for top in piece.fields(0):
        for field in top.walk():
            if field.stand_in and (values := document.stand_ins.values_of(field.stand_in)):
                indent = _line_before(piece.text, field.start)
                gap = document.buffer.newline + (indent if indent.isspace() else "")
                yield TextEdit(*field.value_span, _spelled(values, field.list_end is not None, gap))
    # Whoever comments a node out expects to find its values there later.
    for kind, start, end, values in _misplaced(document.stand_ins, piece):
        if kind == "comment":
            is_listed = _line_before(piece.text, start).rstrip().endswith("[")
            text = _spelled(values, is_listed, document.buffer.newline)
            yield TextEdit(start, end, text.replace("\n", "\n#"))


def quoted_stand_in(document: Document) -> int | None:
    """Return the offset of a stand-in inside a string, where it stands for nothing; or None."""
    for index, piece in enumerate(document.pieces):
        if document.stand_ins is not None and STAND_IN_PREFIX in piece.text:
            for kind, start, _, _ in _misplaced(document.stand_ins, piece):
                if kind == "string":
                    return document.buffer.starts[index] + start
    return None


def _misplaced(stand_ins: StandIns, piece: Piece) -> Iterator[tuple[str, int, int, Values]]:
    """Yield each stand-in inside a comment or a string: that token's kind, its span, its values."""
    for kind, start, end in tokenize(piece.text):
        for match in STAND_IN.finditer(piece.text, start, end) if kind != "word" else ():
            if values := stand_ins.values_of(match[0]):
                yield kind, match.start(), match.end(), values


def _line_before(text: str, offset: int) -> str:
    return text[text.rfind("\n", 0, offset) + 1 : offset]


def _spelled(values: Values, is_listed: bool, gap: str) -> str:
    """Return values as text. Outside a list, `gap` and the field's name go between two."""
    if (spelling := values.spelling) is not None and spelling.is_listed == is_listed:
        return spelling.text
    if values.name == UNKNOWN_FIELDS:
        raise TflspError(
            f"a {values.message} has fields that the installed TensorFlow does not know, which"
            f" text cannot hold. Keep the graph binary, or delete its {UNKNOWN_FIELDS} lines"
        )
    field = getattr(protos, values.message).DESCRIPTOR.fields_by_name[values.name]
    items = values.decoded() if is_repeated(field) else [values.decoded()]
    between = ", " if is_listed else f"{gap}{values.name}: "
    return between.join(print_scalar(field, item) for item in items)
