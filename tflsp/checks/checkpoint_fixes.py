"""The fixes that make a graph agree with its checkpoint."""

from collections.abc import Iterator

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Fix
from tflsp.checks.edits import edit_node
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import RESTORE_OPS
from tflsp.graph.places import Place, attr_value_of, field_at
from tflsp.support.names import quoted
from tflsp.syntax.document import Document
from tflsp.syntax.nodes import Node
from tflsp.syntax.printer import print_string
from tflsp.text.edits import TextEdit
from tflsp.variables.key_pairing import shared_name
from tflsp.variables.restores import Restore, constant_strings, is_warm_start

# Each has the keys as its second input.
_NAMING_OPS = RESTORE_OPS | {"Save", "SaveSlices", "SaveV2"}


def use_key(restore: Restore, key: str, snapshot: Snapshot) -> list[Fix]:
    """Return the fix that changes a key, in the ops that save as in those that restore."""
    document = snapshot.model.document
    anchor = restore.names or restore.variable
    graph = next((g for g in snapshot.model.graphs if anchor and _holds(g, anchor)), None)
    if document is None or anchor is None or graph is None:
        return []
    if restore.names is not None:
        edits = [_set_key(document, place, key) for place in _places_of_key(graph, restore.key)]
    elif shared_name(anchor) == restore.key:
        edits = [_set_key(document, attr_value_of(anchor, "shared_name", "s"), key)]
    elif anchor.name == restore.key and key not in graph.body.by_name:
        edits = [*edit_node(snapshot, anchor, lambda editor, node: editor.rename({node: key}))]
    else:
        return []
    found = [edit for edit in edits if edit is not None]
    return [Fix(f"Use the checkpoint's key {quoted(key)}", found)] if found else []


def _holds(graph: Graph, node: Node) -> bool:
    return any(body.by_name.get(node.name) is node for body in graph.bodies)


def _places_of_key(graph: Graph, key: str) -> Iterator[Place]:
    constants = dict.fromkeys(
        body.producer(node.inputs[1])
        for body in graph.bodies
        if not body.op_names.isdisjoint(_NAMING_OPS)
        for node in body.nodes
        if node.op in _NAMING_OPS and len(node.inputs) > 1 and not is_warm_start(node)
    )
    for constant in constants:
        for index, written in enumerate(constant_strings(constant) or ()):
            if written == key and constant is not None:
                yield string_of(constant, index)


def string_of(constant: Node, index: int) -> Place:
    return attr_value_of(constant, "value", "tensor", ("string_val", index))


def _set_key(document: Document, place: Place, key: str) -> TextEdit | None:
    field = field_at(document, place)
    # A constant need not list the values that repeat its last.
    if field is None or field.children is not None:
        return None
    return TextEdit(*field.value_span, print_string(key))
