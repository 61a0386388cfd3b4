"""Renaming a node, a name scope, a function, an argument, an attr, a signature or its key."""

import re
from dataclasses import dataclass, replace
from typing import Final, Literal

from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.variable_keys import short_path
from tflsp.edit.commit import commit
from tflsp.edit.editor import GraphEditor
from tflsp.edit.library import rename_function
from tflsp.edit.saved_model.signatures import rename_signature, rename_signature_key
from tflsp.edit.writer.text import text_edits
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.node_building import changed
from tflsp.graph.references import VALID_ATTR_NAME, VALID_NAME
from tflsp.ide.meta_references import meta_reference
from tflsp.ide.occurrences import Occurrence, occurrence_at
from tflsp.ide.trees import TreeScope, document_of, scope_of, tree_at
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node
from tflsp.syntax.tree import inside_quotes
from tflsp.text.edits import Span, TextEdit
from tflsp.transforms.grammar import print_call
from tflsp.variables.key_pairing import pair_by_name

RenameKind = Literal[
    "node", "duplicate", "scope", "function", "argument", "attr", "signature", "inputs", "outputs"
]
_SIGNATURE_KINDS: Final = ("signature", "inputs", "outputs")

_NODE_RULE = (
    VALID_NAME,
    'starts with a letter, a digit or ".", and goes on with those or "_", "-" and "/"',
)
_RULES = {
    "function": (re.compile(r"[A-Za-z_][A-Za-z0-9_.>-]*"), 'has letters, digits, "_", "." and "-"'),
    "argument": (re.compile(r"[a-z][a-z0-9_]*"), 'has lowercase letters, digits and "_"'),
    **dict.fromkeys(_SIGNATURE_KINDS, (re.compile(r".+"), "is not empty")),
    "attr": (VALID_ATTR_NAME, 'has letters, digits and "_"'),
}


@dataclass(frozen=True)
class Renamable:
    """A name that can be renamed, at `span`. The cursor stands in `node` or in `signature`."""

    kind: RenameKind
    name: str
    span: Span
    scope: TreeScope
    node: Node | None
    signature: str = ""


def renamable_at(model: Model, offset: int) -> Renamable | None:
    """Return what the cursor is on. In `a/b/c`, `a` and `b` are scopes, and `c` is the node."""
    tree = tree_at(document_of(model), offset)
    scope, path, node = scope_of(model, tree.piece), tree.path_at(offset), tree.piece.node
    if scope and node and [field.name for field in path[1:]] == ["attr", "key"] and path[-1].value:
        span = tree.span(*inside_quotes(tree.piece.text, path[-1]))
        return Renamable("attr", str(path[-1].value), span, scope, node)
    reference = meta_reference(path) if scope and path and path[-1].value else None
    if scope and reference and reference.kind in _SIGNATURE_KINDS:
        span = tree.span(*inside_quotes(tree.piece.text, path[-1]))
        return Renamable(reference.kind, str(path[-1].value), span, scope, None, reference.owner)
    occurrence = occurrence_at(model, offset)
    if occurrence is None or not occurrence.text:
        return None
    symbol = occurrence.symbol
    target = Renamable(symbol.kind, symbol.name, occurrence.span, symbol.scope, node)
    if symbol.kind == "node" and (length := _scope_length(occurrence, offset)):
        span = Span(occurrence.span.start, occurrence.span.start + length)
        target = replace(target, kind="scope", name=symbol.name[:length], span=span)
    if not symbol.exists:
        raise TflspError(f"{quoted(symbol.name)} names no {symbol.kind}, so it cannot be renamed")
    body = symbol.scope.body
    has_duplicates = target.kind == "node" and body.has_duplicate_names
    if has_duplicates and sum(other.name == symbol.name for other in body.nodes) > 1:
        if not occurrence.is_definition:
            raise TflspError(
                f"several nodes are named {quoted(symbol.name)}; rename at one of them"
            )
        return replace(target, kind="duplicate")
    return target


def attr_renaming(target: Renamable, new_name: str) -> str:
    """Return the transform that renames an attr: in all nodes of its op, or with `_` in all."""
    assert target.node is not None
    _check_spelling(target, new_name)
    arguments = {"old_attribute_name": target.name, "new_attribute_name": new_name}
    if not target.name.startswith("_"):
        arguments["op_name"] = target.node.op
    return print_call("rename_attribute", arguments)


def rename(snapshot: Snapshot, target: Renamable, new_name: str) -> list[TextEdit]:
    """Return the edits that rename all but an attr. Raises `TflspError` if they would do harm."""
    model, graph, body = snapshot.model, target.scope.graph, target.scope.body
    if target.kind == "scope":
        new_name = new_name.rstrip("/")
    if new_name == target.name:
        return []
    _check_spelling(target, new_name)
    _check_syntax(model)
    editor = GraphEditor(graph, ops=snapshot.ops)
    if target.kind in _SIGNATURE_KINDS:
        if target.kind == "signature":
            rename_signature(editor, target.name, new_name)
        else:
            rename_signature_key(editor, target.signature, target.name, new_name, [target.kind])
        edited = commit(editor)
        # A rename has no report, which would tell that the object graph could not follow.
        if edited.notes:
            raise TflspError(f"after this rename, {edited.notes[0]}")
        return text_edits(model, [edited])
    if target.kind == "function":
        if snapshot.ops_in(graph).get(new_name) is not None:
            holder = "a function" if new_name in graph.functions else "an op"
            raise TflspError(f"there is already {holder} named {quoted(new_name)}")
        rename_function(editor, target.name, new_name)
        return text_edits(model, [commit(editor)])
    names = {target.name: new_name}
    if target.kind == "scope":
        inside = (name for name in body.by_name if f"{name}/".startswith(f"{target.name}/"))
        names = {name: new_name + name[len(target.name) :] for name in inside}
    for name in names.values():
        if name not in names and (name in body.by_name or name in body.arguments):
            holder = "a node" if name in body.by_name else "an argument"
            raise TflspError(f"there is already {holder} named {quoted(name)}")
    if target.kind == "duplicate":
        # Nothing tells which of the references meant this one.
        return [TextEdit(*target.span, new_name)]
    if body is graph.body:
        _check_restorable(snapshot, target.scope, names)
    own = editor.body_of(body)
    named = [own.operation(node) for node in body.nodes if node.name in names]
    editor.rename({n: names[n.name] for n in (*named, *own.arguments) if n.name in names})
    return text_edits(model, [commit(editor)])


def _scope_length(occurrence: Occurrence, offset: int) -> int:
    name, span = occurrence.symbol.name, occurrence.span
    if span.end - span.start != len(name) or offset < span.start:
        return 0
    return max(name.find("/", offset - span.start), 0)


def _check_spelling(target: Renamable, name: str) -> None:
    pattern, rule = _RULES.get(target.kind, _NODE_RULE)
    if not pattern.fullmatch(name):
        raise TflspError(f"TensorFlow would refuse {quoted(name)}: such a name {rule}")


def _check_syntax(model: Model) -> None:
    document = document_of(model)
    for _, fault in document.faults:
        if fault.code == "syntax":
            line = document.buffer.line_of(fault.start) + 1
            raise TflspError(f"fix line {line} first, as it may hide a reference: {fault.message}")


def _check_restorable(snapshot: Snapshot, scope: TreeScope, names: dict[str, str]) -> None:
    """Raise if a renamed variable could not be restored, as without a saver its name is its key."""
    checkpoints, number = snapshot.checkpoints, snapshot.model.graphs.index(scope.graph)
    if number >= len(checkpoints.restores) or checkpoints.restores[number].savers:
        return
    old = checkpoints.restores[number].variables
    new = [changed(node, name=names.get(node.name, node.name)) for node in old]
    pairings = (pair_by_name(nodes, checkpoints.found) for nodes in (old, new))
    for node, before, after in zip(old, *pairings, strict=True):
        holder = before.checkpoint
        if holder and holder.path and not before.mismatches and after.mismatches:
            raise TflspError(
                f"{quoted(node.name)} could no longer be restored: the graph has no saver, so"
                f" {short_path(snapshot.model, holder.path)} knows the variable by this name alone."
                " To rename it all the same, use the transform rename_node or rename_scope"
            )
