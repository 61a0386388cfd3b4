"""Where a graph spells a checkpoint key, and the fix that changes it."""

from collections.abc import Iterator

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Fix
from tflsp.edit.renaming import rename_edits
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


def key_place(restore: Restore) -> Place | None:
    return None if restore.names is None else _string_of(restore.names, restore.position)


def use_key(restore: Restore, key: str, snapshot: Snapshot) -> list[Fix]:
    """The ops that save change with those that restore, so a new checkpoint restores too."""
    document = snapshot.model.document
    anchor = restore.names or restore.variable
    graph = next((g for g in snapshot.model.graphs if anchor and _holds(g, anchor)), None)
    if document is None or anchor is None or graph is None:
        return []
    if restore.names is not None:
        edits = [_respell(document, place, key) for place in _spellings(graph, restore.key)]
    elif shared_name(anchor) == restore.key:
        edits = [_respell(document, attr_value_of(anchor, "shared_name", "s"), key)]
    elif anchor.name == restore.key and key not in graph.body.by_name:
        edits = list(rename_edits(snapshot.model, graph, graph.body, {anchor.name: key}))
    else:
        return []
    found = [edit for edit in edits if edit is not None]
    return [Fix(f"Use the checkpoint's key {quoted(key)}", found)] if found else []


def _holds(graph: Graph, node: Node) -> bool:
    return any(body.by_name.get(node.name) is node for body in graph.bodies)


def _spellings(graph: Graph, key: str) -> Iterator[Place]:
    constants = dict.fromkeys(
        body.producer(node.inputs[1])
        for body in graph.bodies
        if not body.op_names.isdisjoint(_NAMING_OPS)
        for node in body.nodes
        if node.op in _NAMING_OPS and len(node.inputs) > 1 and not is_warm_start(node)
    )
    for constant in constants:
        for index, spelled in enumerate(constant_strings(constant) or ()):
            if spelled == key and constant is not None:
                yield _string_of(constant, index)


def _string_of(constant: Node, index: int) -> Place:
    return attr_value_of(constant, "value", "tensor", ("string_val", index))


def _respell(document: Document, place: Place, key: str) -> TextEdit | None:
    field = field_at(document, place)
    # A constant need not spell the values that repeat its last.
    if field is None or field.children is not None:
        return None
    return TextEdit(*field.value_span, print_string(key))
