"""A node's own name."""

from collections.abc import Iterator
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Related
from tflsp.checks.edits import set_string
from tflsp.checks.rule import ANY_CONSUMER, Cache, NodeCheck, Rule, RuleExample
from tflsp.checks.scope import Scope
from tflsp.graph import examples
from tflsp.graph.body import Body
from tflsp.graph.places import name_of
from tflsp.graph.references import VALID_NAME, unused_name
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node


def _check_valid(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    if problem := _problem(scope.body, node.name):
        message = f"the name {scope.name(node)} {problem}" if node.name else "this node has no name"
        yield Diagnostic("invalid-name", "error", message, name_of(node))


def _may_be_invalid(body: Body) -> list[Node]:
    is_valid, arguments = VALID_NAME.fullmatch, body.arguments
    return [node for node in body.nodes if not is_valid(node.name) or node.name in arguments]


def _may_be_duplicates(body: Body) -> list[Node]:
    return body.nodes if body.has_duplicate_names else []


def _check_unique(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    first = scope.body.by_name[node.name]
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


INVALID_NAME = Rule(
    code="invalid-name",
    severity="error",
    meaning="A node's name is empty, starts with `_`, or holds a character that TensorFlow"
    " rejects.",
    way_out="Rename the node. An editor's rename also changes the references to it.",
    example=RuleExample(examples.node("my init", "NoOp")),
    checks=(NodeCheck(_check_valid, Cache.NAMES, candidates=_may_be_invalid),),
)


DUPLICATE_NAME = Rule(
    code="duplicate-name",
    severity="error",
    meaning="Two nodes, or two different functions, have one name.",
    way_out="Rename or remove one. A quick fix numbers the later node.",
    example=RuleExample(examples.node("init", "NoOp") + examples.node("init", "NoOp")),
    checks=(
        NodeCheck(
            _check_unique,
            Cache.NAMES,
            consumers=ANY_CONSUMER,
            sees_damaged=True,
            candidates=_may_be_duplicates,
        ),
    ),
)
