"""Places in a file that stay valid while the text around them moves."""

from typing import NamedTuple

from tflsp.graph.model import Model
from tflsp.syntax.document import Document
from tflsp.syntax.nodes import Node
from tflsp.syntax.pieces import Piece
from tflsp.syntax.tree import Field
from tflsp.text.edits import Span

# A field by name; the n-th of a repeated field; or the map entry with a key.
Step = str | tuple[str, int] | tuple[str, str]


class Place(NamedTuple):
    """Steps down from the field of a node or another piece; without an owner, the whole file.

    `Place(node, (("input", 1),))` is the second input, and `Place(node, (("attr", "T"), "key"))`
    that attr's key. `within` is instead a span relative to the owner's piece.
    """

    owner: Node | Piece | None
    steps: tuple[Step, ...] = ()
    within: Span | None = None


def name_of(node: Node) -> Place:
    return Place(node, ("name",))


def op_of(node: Node) -> Place:
    return Place(node, ("op",))


def input_of(node: Node, index: int) -> Place:
    return Place(node, (("input", index),))


def attr_key_of(node: Node, key: str) -> Place:
    return Place(node, (("attr", key), "key"))


def attr_value_of(node: Node, key: str, *inside: Step) -> Place:
    return Place(node, (("attr", key), "value", *inside))


def field_at(document: Document, place: Place) -> Field | None:
    """The field that the steps lead to, or the last that exists on their way."""
    fields = [] if place.owner is None else document.fields(document.index_of(place.owner))
    if not fields:
        return None
    field = fields[0]
    for step in place.steps:
        if isinstance(step, str):
            child = field.first(step)
        elif isinstance(step[1], str):
            child = field.entry(step[0], step[1])
        else:
            child = field.nth(step[0], step[1])
        if child is None:
            break
        field = child
    return field


def span_of(model: Model, place: Place) -> Span | None:
    """A scalar's value with its quotes, or a block's name; None in a binary file."""
    document = model.document
    if document is None:
        return None
    if place.owner is not None and place.within is not None:
        base = document.buffer.starts[document.index_of(place.owner)]
        return Span(base + place.within.start, base + place.within.end)
    field = field_at(document, place)
    if field is None:
        return Span(0, min(document.buffer.line_end(0), 200))
    if field.children is None and field.value_start < field.end:
        return field.value_span
    if field.start < field.name_end and field.list_end is None:
        return field.name_span
    return Span(field.value_start, min(field.value_start + 1, field.end))
