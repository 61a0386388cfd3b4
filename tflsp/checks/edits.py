"""The edits that fixes are made of."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.places import Place, span_of
from tflsp.syntax.nodes import Node
from tflsp.syntax.printer import print_string
from tflsp.syntax.schema import Proto
from tflsp.text.edits import TextEdit

if TYPE_CHECKING:
    from tflsp.edit.editor import GraphEditor
    from tflsp.edit.operation import Operation


def set_string(snapshot: Snapshot, place: Place, value: str) -> list[TextEdit]:
    """Return the edit that replaces the string at a place."""
    span = span_of(snapshot.model, place)
    assert span is not None
    return [TextEdit(*span, print_string(value))]


def rewrite(
    snapshot: Snapshot,
    node: Node,
    inputs: Iterable[str] | None = None,
    attrs: Mapping[str, Proto | None] | None = None,
    device: str | None = None,
) -> list[TextEdit]:
    """Give a node other inputs, attrs or another device. An attr that is None is removed."""
    # Only fixes need the transforms, and `tflsp check` starts sooner without them.
    from tflsp.edit.writer.text import node_edits
    from tflsp.graph.node_building import changed

    assert snapshot.model.document is not None
    new = changed(node, inputs=inputs, attrs=attrs, device=device)
    return node_edits(snapshot.model.document, node, new)


def edit_node(
    snapshot: Snapshot, node: Node, change: Callable[["GraphEditor", "Operation"], None]
) -> list[TextEdit]:
    """Return the edits of a change that `change` makes with the graph editor, around one node."""
    from tflsp.edit.editor import GraphEditor
    from tflsp.edit.writer.text import text_edits

    graph, body = snapshot.model.owner_of(node)
    editor = GraphEditor(graph, ops=snapshot.ops)
    change(editor, editor.body_of(body).operation(node))
    return text_edits(snapshot.model, [editor.commit()])
