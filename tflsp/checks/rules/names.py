"""A node's own name: `invalid-name` and `duplicate-name`."""

from collections.abc import Iterator
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Related
from tflsp.checks.edits import set_string
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.graph.places import name_of
from tflsp.graph.references import VALID_NAME, unused_name
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node


def name_diagnostics(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    body = scope.body
    if not node.damaged and not scope.is_opencv and (problem := _problem(body, node.name)):
        message = f"the name {scope.name(node)} {problem}" if node.name else "this node has no name"
        yield Diagnostic("invalid-name", "error", message, name_of(node))
    first = body.by_name[node.name]
    if first is not node and node.name:
        yield Diagnostic(
            "duplicate-name",
            "error",
            f"the name {scope.name(node)} is taken by an earlier node; rename or remove one",
            name_of(node),
            (Related(name_of(first), "the first node of that name"),),
            partial(_number_it, node),
        )


def _problem(body: Body, name: str) -> str | None:
    if name in body.arguments:
        return "is also the name of one of the function's arguments"
    if body.in_function and name.startswith("_"):
        name = "a" + name
    valid = VALID_NAME.match(name)
    if valid is None:
        return f"starts with {quoted(name[:1])}; it must start with a letter, a digit or a dot"
    if valid.end() < len(name):
        return f"holds {quoted(name[valid.end()])}; only A-Z, a-z, 0-9 and . _ / - are allowed"
    return None


def _number_it(node: Node, snapshot: Snapshot) -> list[Fix]:
    _, body = snapshot.model.owner_of(node)
    name = unused_name(node.name, body.by_name, body.users)
    return [Fix(f"Rename this node to {quoted(name)}", set_string(snapshot, name_of(node), name))]
