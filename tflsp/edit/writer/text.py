"""From changed nodes and graphs to the smallest edits of their text."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property, partial

from tflsp.edit.draft import Draft, DraftBody
from tflsp.edit.writer.alignment import longest_rising
from tflsp.edit.writer.blocks import Addition, Block
from tflsp.edit.writer.containers import Container, fields_in, outline, shallow_fields
from tflsp.edit.writer.messages import addition, changed_fields, patch_message, print_block
from tflsp.edit.writer.nodes import NodePatcher
from tflsp.graph.model import Model
from tflsp.syntax.document import Document
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node, node_reader
from tflsp.syntax.parser import fields_of
from tflsp.syntax.schema import Descriptor, Proto, protos
from tflsp.syntax.tree import Field
from tflsp.text.edits import TextEdit, apply_edits, in_order


def node_edits(document: Document, node: Node, new_node_def: Proto | Node) -> list[TextEdit]:
    """Give a `Node`, as `nodes.changed` makes one, to leave a large constant unread."""
    new = new_node_def if isinstance(new_node_def, Node) else node_reader()(new_node_def)
    index = document.index_of(node)
    edits = NodePatcher(document.buffer.newline).edits(document.pieces[index], new)
    return in_order(_shifted(edits, document.buffer.starts[index]))


def insert_node_edit(document: Document, before: Node, node_def: Proto) -> TextEdit:
    block, own, base = _surroundings(document, before)
    new = Addition(f"{own.name} ", partial(print_block, node_def))
    block.arrange(own.name, [own], [new, own])
    return _shifted(block.edits(), base)[0]


def remove_node_edit(document: Document, node: Node) -> TextEdit:
    block, own, base = _surroundings(document, node)
    block.arrange(own.name, block.fields, [field for field in block.fields if field is not own])
    edits = in_order(block.edits())
    start, end = edits[0].start, edits[-1].end
    kept = apply_edits(block.text[start:end], _shifted(edits, -start))
    return TextEdit(base + start, base + end, kept)


def _surroundings(document: Document, node: Node) -> tuple[Block, Field, int]:
    """A block of the node and its neighbours alone, the node's field, and the block's offset."""
    index, buffer = document.index_of(node), document.buffer
    context = document.pieces[index].context
    around = range(max(index - 1, 0), min(index + 2, len(document.pieces)))
    base = buffer.starts[around.start]
    fields = {}
    for place in around:
        if document.nodes[place] is not None:
            field = fields[place] = shallow_fields(document, place)[0]
            field.start, field.value_start = field.start - base, field.value_start - base
            field.end -= base
            field.list_end = 0 if context.closer == "]" else None
    text = buffer.slice(base, buffer.starts[around.stop])
    return (
        Block(text, buffer.newline, context.message, [*fields.values()], None),
        fields[index],
        base,
    )


def draft_edits(model: Model, drafts: Sequence[Draft]) -> list[TextEdit]:
    """Edits that make a text say what drafts of some of its graphs say.

    Text with faults allows changes inside nodes only.
    """
    assert model.document is not None
    writer = _Writer(model.document)
    for draft in drafts:
        writer.write_graph(draft, model.graphs.index(draft.source))
    return in_order(writer.edits())


class _Writer:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._patcher = NodePatcher(document.buffer.newline)
        self._edits: list[TextEdit] = []

    def edits(self) -> list[TextEdit]:
        return self._edits

    @cached_property
    def _file(self) -> Container:
        return outline(self._document)

    @cached_property
    def _text(self) -> str:
        return self._document.buffer.text()

    def write_graph(self, draft: Draft, number: int) -> None:
        source, container = draft.source, self._file
        if self._document.kind is Kind.SAVED_MODEL:
            container = container.named("meta_graphs")[number]
        functions, libraries = container.named("function"), container.named("library")
        if draft.meta is not None:
            self._finish(self._patched(container, source.meta, draft.meta))
            if not container.named("graph_def"):
                return
            container = container.named("graph_def")[0]
        rest = deepcopy(draft.other_fields)
        if libraries:
            self._write_library(libraries[0], functions, draft)
            rest.library.CopyFrom(source.other_fields.library)
        else:
            rest.library.function.extend(body.function_def() for body in draft.library)
        self._write_body(container, draft.body, source.other_fields, rest)

    def _write_library(self, container: Container, inner: list[Container], draft: Draft) -> None:
        old = draft.source.other_fields.library
        functions = dict(zip(draft.source.library, inner, strict=True))
        block = self._patched(container, old, draft.other_fields.library)
        slots: list[Field | Addition] = []
        for body in draft.library:
            found = functions.get(body.source)
            if found is not None and found.own is not None:
                self._write_body(found, body, body.source.function, body.function)
                slots.append(found.own)
            else:
                slots.append(addition(fields_of(old.DESCRIPTOR)["function"], body.function_def()))
        if [body.source for body in draft.library] != draft.source.library:
            block = block or self._block(container, old.DESCRIPTOR, [])
            block.arrange("function", block.named("function"), slots)
        self._finish(block)

    def _write_body(self, container: Container, body: DraftBody, old: Proto, new: Proto) -> None:
        block = self._patched(container, old, new)
        if body.nodes is not body.source.nodes:
            origins = body.origins()
            if origins == body.source.nodes:
                for origin, node in zip(body.source.nodes, body.nodes, strict=True):
                    self._edits += self._node_edits(origin, node)
            else:
                block = block or self._block(container, old.DESCRIPTOR, [])
                self._rearrange(block, body, origins)
        self._finish(block)

    def _rearrange(self, block: Block, body: DraftBody, origins: list[Node | None]) -> None:
        name = "node_def" if body.in_function else "node"
        fields, positions = block.named(name), body.source.positions
        staying = longest_rising([positions[origin] for origin in origins if origin is not None])
        slots: list[Field | Addition] = []
        for origin, node in zip(origins, body.nodes, strict=True):
            if origin is None:
                slots.append(Addition(f"{name} ", partial(_print_node, node)))
                continue
            field, edits = fields[positions[origin]], self._node_edits(origin, node)
            if positions[origin] in staying:
                self._edits += edits
                slots.append(field)
            else:
                value = self._text[field.value_start : field.end]
                value = apply_edits(value, _shifted(edits, -field.value_start))
                slots.append(block.lift(field, value))
        block.arrange(name, fields, slots)

    def _node_edits(self, old: Node, new: Node) -> list[TextEdit]:
        if old is new:
            return []
        index = self._document.index_of(old)
        edits = self._patcher.edits(self._document.pieces[index], new)
        return _shifted(edits, self._document.buffer.starts[index])

    def _patched(self, container: Container, old: Proto, new: Proto) -> Block | None:
        """None if the container's own fields are unchanged."""
        names = changed_fields(old, new)
        if not names:
            return None
        block = self._block(container, old.DESCRIPTOR, names)
        patch_message(block, old, new)
        return block

    def _block(self, container: Container, message: Descriptor, parsed: list[str]) -> Block:
        fields = fields_in(self._document, container, parsed)
        return Block(self._text, self._document.buffer.newline, message, fields, container.own)

    def _finish(self, block: Block | None) -> None:
        if block is not None:
            self._edits += block.edits()


def _print_node(node: Node, one_line: bool) -> str:
    return print_block(protos.NodeDef.FromString(node.wire()), one_line)


def _shifted(edits: list[TextEdit], by: int) -> list[TextEdit]:
    return [TextEdit(start + by, end + by, text) for start, end, text in edits]
