"""Fixes for a node that still takes a variable after freezing made it a constant."""

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Fix
from tflsp.checks.edits import rewrite
from tflsp.checks.rules.ops import change_op
from tflsp.graph.references import (
    COLOCATION_ATTR,
    colocations,
    parse_reference,
    without_colocations,
)
from tflsp.syntax.nodes import Node

_ASSIGNMENTS = ("Assign", "Scatter", "Apply", "SparseApply", "ResourceApply", "ResourceScatter")


def frozen_variable_fixes(snapshot: Snapshot, node: Node, position: int) -> list[Fix]:
    """`position` is the input that should be a variable."""
    graph, body = snapshot.model.owner_of(node)
    plain_op = node.op.removeprefix("Ref")
    if plain_op != node.op and snapshot.ops_in(graph).get(plain_op):
        return change_op(node, (plain_op,), snapshot)
    users = [user for user in body.users.get(node.name, ()) if user is not node]
    if not node.op.startswith(_ASSIGNMENTS) or body.in_function or any(u.damaged for u in users):
        return []
    from tflsp.edit.writer.text import remove_node_edit

    assert snapshot.model.document is not None
    edits = [remove_node_edit(snapshot.model.document, node)]
    for user in users:
        # An assignment's output is its variable, so consumers get the constant instead.
        inputs = [
            node.inputs[position] if parse_reference(spelling).node == node.name else spelling
            for spelling in user.inputs
            if spelling != f"^{node.name}"
        ]
        attrs = {}
        if any(name == node.name for _, name in colocations(user)):
            attrs[COLOCATION_ATTR] = without_colocations(user, lambda name: name == node.name)
        edits += rewrite(snapshot, user, inputs, attrs)
    return [Fix("Remove this assignment to a frozen variable", edits)]
