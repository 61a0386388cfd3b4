"""A parsed text, which an edit parses again only in part."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import count, islice

from tflsp.support.garbage_collection import paused_collector
from tflsp.syntax.duplicate_fields import duplicate_field_fault, slot_of
from tflsp.syntax.kind import HEAD_LENGTH, Kind, detect_kind
from tflsp.syntax.nodes import Node
from tflsp.syntax.parser import fields_of
from tflsp.syntax.pieces import LOOKAHEAD_TOKENS, Piece, PieceContext, Role, split
from tflsp.syntax.schema import Descriptor, is_repeated
from tflsp.syntax.stand_ins import StandIns
from tflsp.syntax.tokens import tokenize
from tflsp.syntax.tree import Fault, Field, path_at
from tflsp.syntax.wire import delimited
from tflsp.text.buffer import Buffer, spliced

_SEARCHES_BEFORE_INDEXING = 6


class Document:
    """An immutable parsed text. An edit gives a new one that shares the untouched pieces.

    `pieces`, `nodes` (None where a piece is not a node) and the buffer's chunks run in parallel.
    `structure` holds the indices of the pieces that are not nodes. Offsets count from the start of
    the text. If the last edit only replaced nodes by nodes, `edited` holds the new ones' indices.
    An abridged text has `stand_ins`.
    """

    def __init__(
        self,
        kind: Kind,
        pieces: list[Piece],
        nodes: list[Node | None],
        buffer: Buffer,
        structure: list[int],
        faulty: frozenset[Piece],
        edited: range | None = None,
        stand_ins: StandIns | None = None,
    ) -> None:
        self.kind = kind
        self.pieces = pieces
        self.nodes = nodes
        self.buffer = buffer
        self.structure = structure
        self._faulty = faulty
        self.edited = edited
        self.stand_ins = stand_ins
        self._searches = 0
        self._indices: dict[object, int] = {}

    @property
    def schema(self) -> Descriptor | None:
        """The type of the whole text, if it is known."""
        return self.pieces[0].context.message

    def edit(self, start: int, end: int, new_text: str) -> "Document":
        buffer = self.buffer
        if start < HEAD_LENGTH:
            head = (
                buffer.slice(0, start)
                + new_text[:HEAD_LENGTH]
                + buffer.slice(end, end + HEAD_LENGTH)
            )
            if detect_kind(head[:HEAD_LENGTH]) is not self.kind:
                text = buffer.slice(0, start) + new_text + buffer.slice(end, len(buffer))
                return parse(text, stand_ins=self.stand_ins)
        first = self._first_affected(start)
        edited = buffer.slice(buffer.starts[first], start) + new_text
        reach = max(buffer.starts[buffer.chunk_at(end) + 1], end) + 512
        with paused_collector():
            while not (result := self._resplit(first, edited, end, reach)):
                reach += 4 * (reach - end)
        pieces, stop = result
        for place, old in enumerate(self.pieces[first : min(stop, first + len(pieces))]):
            if not _alike(old, pieces[place]):
                break
            pieces[place] = old
        grown = len(pieces) - (stop - first)
        only_nodes = all(piece.node for piece in (*self.pieces[first:stop], *pieces))
        return Document(
            self.kind,
            spliced(self.pieces, first, stop, pieces),
            spliced(self.nodes, first, stop, [piece.node for piece in pieces]),
            buffer.replace_chunks(first, stop, [piece.text for piece in pieces]),
            [
                *self.structure[: bisect_left(self.structure, first)],
                *_structure(pieces, first),
                *(index + grown for index in self.structure[bisect_left(self.structure, stop) :]),
            ],
            self._faulty.difference(self.pieces[first:stop]) | _with_faults(pieces),
            range(first, first + len(pieces)) if only_nodes else None,
            self.stand_ins,
        )

    def _first_affected(self, offset: int) -> int:
        """Return the first piece whose parse may have looked as far ahead as `offset`."""
        index = self.buffer.chunk_at(offset)
        seen = 0
        while index:
            limit = offset - self.buffer.starts[index]
            seen += _count_tokens(self.pieces[index].text, 0, limit)
            if seen > LOOKAHEAD_TOKENS:
                break
            index -= 1
        return index

    def _resplit(
        self, first: int, edited: str, end: int, reach: int
    ) -> tuple[list[Piece], int] | None:
        """Return the new pieces and the first old one that stays; None if `reach` is too short."""
        buffer = self.buffer
        window = edited + buffer.slice(end, reach)
        is_whole = reach >= len(buffer)
        pieces = []
        consumed = 0
        for piece, context in split(window, self.pieces[first].context, self.stand_ins):
            consumed += len(piece.text)
            if not is_whole and _count_tokens(window, consumed, len(window)) <= LOOKAHEAD_TOKENS:
                return None
            pieces.append(piece)
            if consumed >= len(edited) and piece.role is not Role.END:
                old_offset = end + consumed - len(edited)
                old = buffer.chunk_at(old_offset)
                if buffer.starts[old] == old_offset and self.pieces[old].context == context:
                    return pieces, old
        return pieces, len(self.pieces)

    def index_of(self, owner: Node | Piece) -> int:
        if not self._indices:
            owners: Sequence[object] = self.nodes if isinstance(owner, Node) else self.pieces
            # What is asked for after an edit is mostly at it, or just below.
            near = 0 if self.edited is None else self.edited.start
            with suppress(ValueError):
                return owners.index(owner, near, near + 256)
            self._searches += 1
            if self._searches <= _SEARCHES_BEFORE_INDEXING:
                return owners.index(owner)
            indices: dict[object, int] = dict(zip(self.nodes, count()))
            indices.update((self.pieces[index], index) for index in self.structure)
            self._indices = indices
        return self._indices[(owner.node or owner) if isinstance(owner, Piece) else owner]

    def fields(self, index: int) -> list[Field]:
        """Return a piece's tree, which is shared: one field, or one for each element of a list."""
        piece, start = self.pieces[index], self.buffer.starts[index]
        # A huge constant is not kept alive, but each input of a wide node may be asked for.
        is_small = len(piece.text) < 1 << 22 and piece.tree is None
        is_kept = is_small or (piece.node is not None and piece.node.inputs)
        return _cached_fields(piece, start) if is_kept else piece.fields(start)

    def node_at(self, offset: int) -> Node | None:
        """Return the node whose piece holds `offset`, which includes the comments above it."""
        return self.nodes[self.buffer.chunk_at(offset)]

    def path_at(self, offset: int) -> list[Field]:
        """Return the fields around `offset`, from the piece's own down to the innermost."""
        return path_at(self.fields(self.buffer.chunk_at(offset)), offset)

    @cached_property
    def faults(self) -> list[tuple[Piece, Fault]]:
        """Every fault in text order, with the piece that it lies in."""
        found = [
            (piece, fault.shifted(self.buffer.starts[self.index_of(piece)]))
            for piece in self._faulty
            for fault in piece.faults
        ]
        found += self._repeated_fields()
        return sorted(found, key=lambda pair: (pair[1].start, pair[1].end, pair[1].message))

    @property
    def pieces_with_differences(self) -> list[Piece]:
        """The pieces, in text order, that protobuf's C++ and Python parsers do not read alike."""
        return sorted((piece for piece in self._faulty if piece.differences), key=self.index_of)

    def _repeated_fields(self) -> Iterator[tuple[Piece, Fault]]:
        taken: list[dict[str, str]] = [{}]
        for index in self.structure:
            piece = self.pieces[index]
            descriptor = fields_of(piece.context.message).get(piece.field)
            if descriptor is not None and not is_repeated(descriptor):
                slot = slot_of(descriptor)
                if slot in taken[-1]:
                    yield piece, duplicate_field_fault(self.fields(index)[0], taken[-1][slot])
                elif descriptor.has_presence or piece.wire[1:] != b"\0":
                    taken[-1][slot] = piece.field
            if piece.role is Role.OPEN:
                taken.append({})
            elif piece.role is Role.CLOSE:
                taken.pop()

    def wire(self, tensor_data: bool = True) -> bytes:
        """Return the serialized message, without whatever is faulty."""
        return wire_of(self.pieces, tensor_data)


def wire_of(pieces: Iterable[Piece], tensor_data: bool = True) -> bytes:
    """Return the serialized message that pieces make up, without whatever is faulty."""
    levels: list[list[bytes]] = [[]]
    for piece in pieces:
        context = piece.context
        if piece.node is not None:
            number = fields_of(context.message)[piece.field].number
            levels[-1].append(delimited(number, piece.node.wire(tensor_data)))
        elif piece.role is Role.OPEN:
            levels.append([])
        elif piece.role is Role.CLOSE and context.parent is not None:
            number = fields_of(context.parent.message)[context.field].number
            content = b"".join(levels.pop())
            levels[-1].append(delimited(number, content))
        else:
            levels[-1].append(piece.wire)
    return b"".join(levels[0])


def parse(
    text: str,
    kind: Kind | None = None,
    stand_ins: StandIns | None = None,
    schema: Descriptor | None = None,
) -> Document:
    """Parse a text, as the `kind` given or detected, or as a config of a `schema`.

    Faults are recorded, never raised.
    """
    kind = Kind.OTHER if schema else kind or detect_kind(text[:HEAD_LENGTH])
    context = PieceContext(schema or kind.descriptor, is_config=schema is not None)
    with paused_collector():
        pieces = [piece for piece, _ in split(text, context, stand_ins)]
    nodes = [piece.node for piece in pieces]
    buffer = Buffer([piece.text for piece in pieces])
    structure, faulty = _structure(pieces, 0), _with_faults(pieces)
    return Document(kind, pieces, nodes, buffer, structure, faulty, stand_ins=stand_ins)


@lru_cache(maxsize=16)
def _cached_fields(piece: Piece, start: int) -> list[Field]:
    return piece.fields(start)


def _structure(pieces: list[Piece], first: int) -> list[int]:
    return [index for index, piece in enumerate(pieces, first) if piece.node is None]


def _with_faults(pieces: list[Piece]) -> frozenset[Piece]:
    return frozenset([piece for piece in pieces if piece.faults or piece.differences])


def _alike(old: Piece, new: Piece) -> bool:
    return (old.text, old.context, old.role, old.faults) == (
        new.text,
        new.context,
        new.role,
        new.faults,
    )


def _count_tokens(text: str, start: int, limit: int) -> int:
    """Return how many tokens start before `limit`, counted only as far as lookahead matters."""
    tokens = (token for token in tokenize(text, start) if token.kind != "comment")
    return sum(token.start < limit for token in islice(tokens, LOOKAHEAD_TOKENS + 1))
