"""The model of a file, which holds one graph, several, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.call_graph import CallGraph
from tflsp.support.garbage_collection import paused_collector
from tflsp.syntax.document import Document, parse
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node, node_reader
from tflsp.syntax.pieces import Piece, Role
from tflsp.syntax.schema import Descriptor, Proto, protos
from tflsp.syntax.stand_ins import StandIns
from tflsp.text.edits import TextEdit, apply_edits

# Past this, parsing afresh is quicker.
_MOST_EDITS_IN_PLACE = 64


@dataclass(frozen=True, eq=False)
class Graph:
    """A `GraphDef`, with the meta graph around it if there is one.

    `other_fields` is the `GraphDef` without nodes and functions, and `meta` the `MetaGraphDef`
    without its graph; neither may be changed. `pieces` is their text, empty for a binary file.
    """

    body: Body
    library: list[Body]
    other_fields: Proto
    meta: Proto | None
    pieces: tuple[Piece, ...] = ()

    @cached_property
    def functions(self) -> dict[str, Body]:
        return {body.name or "": body for body in self.library}

    @cached_property
    def calls(self) -> CallGraph:
        return CallGraph(self.bodies, self.functions, self.other_fields.library.gradient)

    @property
    def bodies(self) -> list[Body]:
        return [self.body, *self.library]

    @property
    def producer(self) -> int:
        return int(self.other_fields.versions.producer)

    @property
    def tags(self) -> list[str]:
        return [] if self.meta is None else list(self.meta.meta_info_def.tags)


@dataclass(frozen=True, eq=False)
class Model:
    """An immutable graph file: a `document` if it is text, or else its `binary` message."""

    kind: Kind
    graphs: list[Graph]
    path: Path | None = None
    document: Document | None = None
    binary: Proto | None = None
    has_bom: bool = False

    @property
    def label(self) -> str:
        return "the text" if self.path is None else str(self.path)

    @property
    def stand_ins(self) -> StandIns | None:
        """The values that the text leaves out, if it is abridged."""
        return None if self.document is None else self.document.stand_ins

    @property
    def is_binary_file(self) -> bool:
        """Whether the file is binary, even if this is its abridged text."""
        return self.document is None or (self.stand_ins is not None and self.stand_ins.is_binary)

    def location(self, offset: int) -> str:
        """Return `file:line:column` for an offset in the text, with both counted from 1."""
        assert self.document is not None
        line, column = self.document.buffer.position(offset)
        return f"{self.label}:{line + 1}:{column + 1}"

    def message(self, tensor_data: bool = True) -> Proto:
        """Return a new message of the file's kind; without `tensor_data`, large constants empty."""
        if self.kind is Kind.OTHER:
            raise TflspError(f"{self.label} holds no GraphDef, MetaGraphDef or SavedModel")
        message = getattr(protos, self.kind.value)()
        if self.document is None:
            message.CopyFrom(self.binary)
        else:
            message.MergeFromString(self.document.wire(tensor_data))
        return message

    def edit(self, start: int, end: int, new_text: str) -> "Model":
        assert self.document is not None
        document = self.document.edit(start, end, new_text)
        graphs = _graphs_of(document, self.graphs)
        return replace(self, kind=document.kind, graphs=graphs, document=document)

    def with_schema(self, schema: Descriptor | None) -> "Model":
        """Return the text parsed as a config of this type; with None, as its content suggests."""
        assert self.document is not None
        if schema is (self.document.schema if self.kind is Kind.OTHER else None):
            return self
        text = self.document.buffer.text()
        return model_from_text(text, self.path, self.has_bom, self.stand_ins, schema)

    def with_edits(self, edits: Sequence[TextEdit]) -> "Model":
        """Return the model after edits that are sorted by offset."""
        assert self.document is not None
        if len(edits) > _MOST_EDITS_IN_PLACE:
            text = apply_edits(self.document.buffer.text(), edits)
            return model_from_text(text, self.path, self.has_bom, self.stand_ins)
        model = self
        for edit in reversed(edits):
            model = model.edit(*edit)
        return model

    def owner_of(self, node: Node) -> tuple[Graph, Body]:
        for graph in self.graphs:
            if graph.body.by_name.get(node.name) is node:
                return graph, graph.body
        return self._owners[node]

    @cached_property
    def _owners(self) -> dict[Node, tuple[Graph, Body]]:
        owners: dict[Node, tuple[Graph, Body]] = {}
        for graph in self.graphs:
            for body in graph.bodies:
                owners.update(dict.fromkeys(body.nodes, (graph, body)))
        return owners


def model_from_text(
    text: str,
    path: Path | None = None,
    has_bom: bool = False,
    stand_ins: StandIns | None = None,
    schema: Descriptor | None = None,
) -> Model:
    """Parse a text into a model. It never fails: faults are in its `document`."""
    with paused_collector():
        document = parse(text, stand_ins=stand_ins, schema=schema)
        return Model(document.kind, _graphs_of(document, []), path, document, has_bom=has_bom)


def model_from_message(message: Proto, path: Path | None = None) -> Model:
    """Return a model that keeps `message`, which must not change afterwards."""
    kind = Kind(message.DESCRIPTOR.name)
    read = node_reader()
    graphs = []
    with paused_collector():
        for graph_def, meta in graph_defs(message):
            other_fields = _copy_without(graph_def, "node", "library")
            other_fields.library.CopyFrom(_copy_without(graph_def.library, "function"))
            library = [
                Body(list(map(read, function.node_def)), _copy_without(function, "node_def"))
                for function in graph_def.library.function
            ]
            meta_rest = None if meta is None else _copy_without(meta, "graph_def")
            graphs.append(
                Graph(Body(list(map(read, graph_def.node))), library, other_fields, meta_rest)
            )
    return Model(kind, graphs, path, binary=message)


def graph_defs(message: Proto) -> list[tuple[Proto, Proto | None]]:
    """Return each `GraphDef` inside a message of any kind, with its `MetaGraphDef`."""
    kind = Kind(message.DESCRIPTOR.name)
    if kind is Kind.GRAPH_DEF:
        return [(message, None)]
    metas = [message] if kind is Kind.META_GRAPH else message.meta_graphs
    return [(meta.graph_def, meta) for meta in metas]


def _copy_without(message: Proto, *names: str) -> Proto:
    fields = message.ListFields()
    return type(message)(**{f.name: value for f, value in fields if f.name not in names})


@dataclass
class _Part:
    """The text of a graph or a function, while the pieces are being sorted."""

    nodes: list[Node] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    functions: list["_Part"] = field(default_factory=list)
    before_edit: int = 0
    after_edit: int = 0

    def add(self, run: list[Any], first: int, edited: range | None) -> None:
        """Add nodes whose pieces follow each other, from the index `first` on."""
        if edited is not None:
            self.before_edit += max(min(edited.start - first, len(run)), 0)
            self.after_edit += max(min(first + len(run) - edited.stop, len(run)), 0)
        if self.nodes:
            self.nodes += run
        else:
            self.nodes = run


def _graphs_of(document: Document, earlier: list[Graph]) -> list[Graph]:
    if document.kind is Kind.OTHER:
        return []
    is_saved_model = document.kind is Kind.SAVED_MODEL
    parts = [] if is_saved_model else [_Part()]
    open_parts = [_Part() if is_saved_model else parts[0]]
    sorted_until = 0
    for index in document.structure:
        if index > sorted_until:
            open_parts[-1].add(document.nodes[sorted_until:index], sorted_until, document.edited)
        sorted_until = index + 1
        piece = document.pieces[index]
        if piece.role is Role.OPEN:
            opened = open_parts[-1]
            if piece.field in ("meta_graphs", "function"):
                opened = _Part()
                (parts if piece.field == "meta_graphs" else open_parts[-1].functions).append(opened)
            open_parts.append(opened)
        open_parts[-1].pieces.append(piece)
        if piece.role is Role.CLOSE:
            open_parts.pop()
    return [
        _graph(part, document.kind, earlier[index] if index < len(earlier) else None)
        for index, part in enumerate(parts)
    ]


def _graph(part: _Part, kind: Kind, earlier: Graph | None) -> Graph:
    """Build a graph that reuses what an edit left alone, so that later layers can skip it."""
    body = _body(part, None, (), earlier.body if earlier else None)
    known = {old.pieces[0]: old for old in earlier.library} if earlier else {}
    library = [_function(function, known.get(function.pieces[0])) for function in part.functions]
    pieces = tuple(part.pieces)
    if earlier is not None and earlier.pieces == pieces:
        return Graph(body, library, earlier.other_fields, earlier.meta, pieces)
    other_fields = protos.GraphDef.FromString(_wire_in("GraphDef", pieces))
    other_fields.library.MergeFromString(_wire_in("FunctionDefLibrary", pieces))
    if kind is Kind.GRAPH_DEF:
        return Graph(body, library, other_fields, None, pieces)
    meta = protos.MetaGraphDef.FromString(_wire_in("MetaGraphDef", pieces))
    return Graph(body, library, other_fields, meta, pieces)


def _function(part: _Part, earlier: Body | None) -> Body:
    pieces = tuple(part.pieces)
    if earlier is not None and earlier.pieces == pieces:
        return _body(part, earlier.function, pieces, earlier)
    function = protos.FunctionDef.FromString(_wire_in("FunctionDef", pieces))
    return _body(part, function, pieces, earlier)


def _body(
    part: _Part, function: Proto | None, pieces: tuple[Piece, ...], earlier: Body | None
) -> Body:
    if earlier is not None and earlier.function is function and earlier.nodes == part.nodes:
        return earlier
    return Body(part.nodes, function, pieces, earlier, (part.before_edit, part.after_edit))


def _wire_in(container: str, pieces: tuple[Piece, ...]) -> bytes:
    return b"".join(
        piece.wire
        for piece in pieces
        if piece.context.message is not None and piece.context.message.name == container
    )
