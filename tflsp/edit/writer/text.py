"""Turns an edited graph into the smallest edits of its text."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial

from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.writer.alignment import longest_rising
from tflsp.edit.writer.binary import function_def_of
from tflsp.edit.writer.compacting import in_surrounding_layout
from tflsp.edit.writer.containers import Container, fields_in, outline
from tflsp.edit.writer.messages import block_printer, changed_fields, patch_message
from tflsp.edit.writer.nodes import NodePatcher
from tflsp.graph.body import Body
from tflsp.graph.model import Model
from tflsp.syntax.block_writer import Addition, BlockWriter
from tflsp.syntax.document import Document
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.syntax.pieces import Role
from tflsp.syntax.schema import Descriptor, Proto, protos
from tflsp.syntax.tokens import tokenize
from tflsp.syntax.tree import Field
from tflsp.text.edits import TextEdit, apply_edits, shifted


def text_edits(model: Model, edited_graphs: Sequence[EditedGraph]) -> list[TextEdit]:
    """Return the edits, in order, that make a model's text say what its edited graphs say."""
    assert model.document is not None
    edits: list[TextEdit] = []
    for edited in edited_graphs:
        edits += _Writer(model.document, edited).write(model.graphs.index(edited.source))
    edits = in_surrounding_layout(model.document, edits)
    if any(edited.drops_comments for edited in edited_graphs):
        old = model.document.buffer.text()
        new = apply_edits(old, edits)
        if cuts := _comment_cuts(new):
            return [TextEdit(0, len(old), apply_edits(new, cuts))]
    return edits


def _comment_cuts(text: str) -> list[TextEdit]:
    """Return the edits that remove each comment, with its line if nothing else is on it."""
    cuts = []
    for kind, start, end in tokenize(text) if "#" in text else ():
        if kind == "comment":
            line_start = text.rfind("\n", 0, start) + 1
            code = text[line_start:start].rstrip()
            line_end = text.find("\n", end) + 1 or len(text)
            cuts.append(TextEdit(line_start + len(code), end if code else line_end, ""))
    return cuts


def node_edits(document: Document, node: Node, new: Node) -> list[TextEdit]:
    """Return the edits that give one node other fields. No reference to it follows."""
    index = document.index_of(node)
    edits = NodePatcher(document).edits(document.pieces[index], new)
    return in_surrounding_layout(document, shifted(edits, document.buffer.starts[index]))


class _Writer:
    """Collects the edits of one graph's text."""

    def __init__(self, document: Document, edited: EditedGraph) -> None:
        self._document = document
        self._edited = edited
        self._patcher = NodePatcher(document)
        self._print_block = block_printer(document)
        self._edits: list[TextEdit] = []

    @cached_property
    def _text(self) -> str:
        return self._document.buffer.text()

    def write(self, number: int) -> list[TextEdit]:
        """Return the edits. The graph is the file's `number`-th."""
        source, graph, container = self._edited.source, self._edited.graph, outline(self._document)
        if self._document.kind is Kind.SAVED_MODEL:
            container = container.named("meta_graphs")[number]
        functions, libraries = container.named("function"), container.named("library")
        if graph.meta is not None:
            self._finish(self._patched(container, source.meta, graph.meta))
            if not container.named("graph_def"):
                return self._edits
            container = container.named("graph_def")[0]
        other_fields = deepcopy(graph.other_fields)
        if libraries:
            self._write_library(libraries[0], functions)
            other_fields.library.CopyFrom(source.other_fields.library)
        else:
            other_fields.library.function.extend(map(function_def_of, graph.library))
        block = self._patched(container, source.other_fields, other_fields)
        self._write_nodes(container, block, source.body, graph.body)
        return self._edits

    def _write_library(self, container: Container, inner: list[Container]) -> None:
        source, graph = self._edited.source, self._edited.graph
        old = source.other_fields.library
        functions = dict(zip(source.library, inner, strict=True))
        block = self._patched(container, old, graph.other_fields.library)
        origins = list(map(self._edited.origin_of_body, graph.library))
        slots: list[Field | Addition] = []
        for origin, body in zip(origins, graph.library, strict=True):
            if origin is not None and (field := functions[origin].own) is not None:
                head = self._patched(functions[origin], origin.function, body.function)
                self._write_nodes(functions[origin], head, origin, body)
                slots.append(field)
            else:
                printer = partial(self._print_block, function_def_of(body))
                slots.append(Addition("function ", printer))
        if origins != source.library:
            block = block or self._block(container, old.DESCRIPTOR, [])
            block.arrange("function", block.named("function"), slots)
        self._finish(block)

    def _write_nodes(
        self, container: Container, block: BlockWriter | None, source: Body, body: Body
    ) -> None:
        """Edit a body's nodes, and finish `block`, which has the container's other edits."""
        old, new = source.nodes, body.nodes
        start, old_stop, new_stop, *_ = body.change_since(source)
        origins = list(map(self._edited.origin_of, new[start:new_stop]))
        if origins == old[start:old_stop]:
            for origin, node in zip(old[start:old_stop], new[start:new_stop], strict=True):
                self._edits += self._node_edits(origin, node)
        else:
            if block is None and (part := self._around(container, old, start, old_stop)):
                after = len(old[old_stop : old_stop + 1])
                old = old[max(start - 1, 0) : old_stop + after]
                new, container = new[max(start - 1, 0) : new_stop + after], part
            message = (protos.GraphDef() if source.function is None else source.function).DESCRIPTOR
            block = block or self._block(container, message, [])
            self._rearrange(block, old, new)
        self._finish(block)

    def _around(
        self, container: Container, nodes: list[Node], start: int, stop: int
    ) -> Container | None:
        """Return the part of a container with `nodes[start:stop]` and a neighbour on each side.

        Reading only that part keeps a small edit of a large graph quick. None if there is no
        neighbour, or if nodes are written as a list, whose brackets matter.
        """
        document = self._document
        pieces = (document.pieces[index] for index in document.structure)
        if stop - start == len(nodes) or any(piece.role is Role.BRACKET for piece in pieces):
            return None
        first, last = nodes[max(start - 1, 0)], nodes[min(stop, len(nodes) - 1)]
        return replace(
            container, first=document.index_of(first) - 1, stop=document.index_of(last) + 1
        )

    def _rearrange(self, block: BlockWriter, old: list[Node], new: list[Node]) -> None:
        name = "node" if block.message.name == "GraphDef" else "node_def"
        fields, positions = block.named(name), {node: index for index, node in enumerate(old)}
        origins = list(map(self._edited.origin_of, new))
        staying = longest_rising([positions[origin] for origin in origins if origin is not None])
        slots: list[Field | Addition] = []
        for origin, node in zip(origins, new, strict=True):
            if origin is None:
                slots.append(Addition(f"{name} ", partial(self._print_node, node)))
                continue
            field, edits = fields[positions[origin]], self._node_edits(origin, node)
            if positions[origin] in staying:
                self._edits += edits
                slots.append(field)
            else:
                value = self._text[field.value_start : field.end]
                value = apply_edits(value, shifted(edits, -field.value_start))
                slots.append(block.move_out(field, value))
        block.arrange(name, fields, slots)

    def _node_edits(self, old: Node, new: Node) -> list[TextEdit]:
        if old is new:
            return []
        index = self._document.index_of(old)
        edits = self._patcher.edits(self._document.pieces[index], new)
        return shifted(edits, self._document.buffer.starts[index])

    def _patched(self, container: Container, old: Proto, new: Proto) -> BlockWriter | None:
        """Return a block with the edits of the container's own fields; None if there are none."""
        names = [] if old is new else changed_fields(old, new)
        if not names:
            return None
        block = self._block(container, old.DESCRIPTOR, names)
        patch_message(block, old, new)
        return block

    def _block(self, container: Container, message: Descriptor, parsed: list[str]) -> BlockWriter:
        fields = fields_in(self._document, container, parsed)
        return BlockWriter(
            self._text, self._document.buffer.newline, message, fields, container.own
        )

    def _finish(self, block: BlockWriter | None) -> None:
        if block is not None:
            self._edits += block.edits()

    def _print_node(self, node: Node, one_line: bool) -> str:
        return self._print_block(node.message(), one_line)
