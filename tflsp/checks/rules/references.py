"""What a node says of others: `dangling-input`, `dangling-colocation` and `control-input-order`."""

from collections.abc import Iterable, Iterator
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix
from tflsp.checks.edits import rewrite, set_string
from tflsp.checks.rules.names import name_diagnostics
from tflsp.checks.rules.opencv import may_be_weight, weight_names
from tflsp.checks.scope import Scope, bare
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.places import attr_value_of, input_of
from tflsp.graph.references import (
    COLOCATION_ATTR,
    VALID_NAME,
    Reference,
    colocations,
    parse_reference,
    without_colocations,
)
from tflsp.support.names import nearest, quoted
from tflsp.syntax.nodes import Node


def suspects(body: Body) -> Iterable[Node]:
    """All nodes that `reference_diagnostics` may object to: a first pass skips the others."""
    if body.in_function or len(body.by_name) < len(body.nodes):
        return body.nodes
    is_valid = VALID_NAME.fullmatch
    found = {
        node
        for node in body.nodes
        if not is_valid(node.name) or (len(node.inputs) > 1 and _first_misplaced(node) is not None)
    }
    return found.union(*(body.users[name] for name in body.unresolved))


def reference_diagnostics(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    """All that needs no op definition."""
    yield from name_diagnostics(scope, node)
    for index, spelling in enumerate(node.inputs):
        if resolves(scope.body, spelling) or (node.damaged and len(spelling.split()) != 1):
            continue
        if not (scope.is_opencv and may_be_weight(scope.snapshot, node, index)):
            yield _dangling_input(scope, node, index)
    if scope.is_opencv:
        return
    if not node.damaged and (misplaced := _first_misplaced(node)) is not None:
        yield Diagnostic(
            "control-input-order",
            "error",
            f"control input {quoted(node.inputs[misplaced])} of {scope.name(node)} stands before"
            " a data input; control inputs must come last",
            input_of(node, misplaced),
            fixes=partial(_move_controls_last, node),
        )
    if not scope.body.in_function:
        yield from _colocation_diagnostics(scope, node)


def resolves(body: Body, spelling: str) -> bool:
    reference = parse_reference(spelling, body.function is not None)
    if body.function is None or reference.output is not None:
        return reference.node in body.by_name
    return reference.node in body.arguments or (
        reference.is_control and reference.node in body.by_name
    )


def why_unresolved(scope: Scope, spelling: str, user: str | None = None) -> str:
    """The end of a sentence about a reference that does not resolve."""
    body = scope.body
    reference = parse_reference(spelling, body.in_function)
    if reference.node in body.by_name:
        return 'lacks the name of an output: a function spells it "node:output_name:index"'
    if reference.is_control and ":" in reference.node:
        return "has an output number, which a control input does not take"
    if _wants_argument(body, reference):
        problem, near = "names no argument of the function", nearest(reference.node, body.arguments)
    elif reference.node in body.unresolved:
        problem, near = "names no node", scope.near.to(reference.node)
    else:
        problem, near = "names no node", nearest(reference.node, body.by_name)
    if scope.is_opencv and (weights := scope.snapshot.opencv_weights):
        problem += f" here, and no constant in {weights.path.name}"
        near = nearest(reference.node, [*near, *weights.names])
    meant = next((name for name in near if name != user), None)
    return problem if meant is None else f"{problem}; did you mean {quoted(meant)}?"


def respellings(snapshot: Snapshot, graph: Graph, body: Body, spelling: str) -> list[str]:
    """What a reference that does not resolve may have meant, the likeliest first."""
    reference = parse_reference(spelling, body.in_function)
    if reference.node in body.by_name:
        binding = snapshot.binding(graph, body.by_name[reference.node])
        ports = (binding and binding.outputs) or ()
        chosen = ports[reference.port : reference.port + 1]
        return [f"{reference.node}:{port.name_in_function}" for port in chosen]
    if reference.is_control and reference.node.rpartition(":")[0] in body.by_name:
        return [spelling.rpartition(":")[0]]
    known = [*body.arguments] if _wants_argument(body, reference) else [*body.by_name]
    near = nearest(reference.node, [*known, *weight_names(snapshot)])
    return [spelling.replace(reference.node, name, 1) for name in near]


def _wants_argument(body: Body, reference: Reference) -> bool:
    return body.in_function and reference.output is None and not reference.is_control


def _dangling_input(scope: Scope, node: Node, index: int) -> Diagnostic:
    spelling = node.inputs[index]
    kind = "control input" if spelling.startswith("^") else "input"
    problem = why_unresolved(scope, spelling, node.name)
    return Diagnostic(
        "dangling-input",
        "error",
        f"{kind} {quoted(spelling)} of {scope.name(node)} {problem}",
        input_of(node, index),
        fixes=partial(_mend_input, node, index),
    )


def _mend_input(node: Node, index: int, snapshot: Snapshot) -> list[Fix]:
    graph, body = snapshot.model.owner_of(node)
    spelling = node.inputs[index]
    fixes = [
        Fix(f"Change to {quoted(meant)}", set_string(snapshot, input_of(node, index), meant))
        for meant in respellings(snapshot, graph, body, spelling)
        if body.producer(meant) is not node
    ]
    if spelling.startswith("^") and not node.damaged:
        others = node.inputs[:index] + node.inputs[index + 1 :]
        fixes.append(Fix("Remove this control input", rewrite(snapshot, node, inputs=others)))
    return fixes


def _first_misplaced(node: Node) -> int | None:
    """The first control input, if a data input follows it."""
    first = None
    for index, spelling in enumerate(node.inputs):
        if spelling[:1] != "^":
            if first is not None:
                return first
        elif first is None:
            first = index
    return None


def _move_controls_last(node: Node, snapshot: Snapshot) -> list[Fix]:
    inputs = sorted(node.inputs, key=lambda spelling: spelling.startswith("^"))
    return [Fix("Move the control inputs last", rewrite(snapshot, node, inputs), is_safe=True)]


def _colocation_diagnostics(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    for index, name in colocations(node):
        if name not in scope.body.by_name:
            yield Diagnostic(
                "dangling-colocation",
                "error",
                f"{scope.name(node)} is colocated with {quoted(name)}, which names no node;"
                f" remove that entry from {bare(COLOCATION_ATTR)}",
                attr_value_of(node, COLOCATION_ATTR, "list", ("s", index)),
                fixes=partial(_drop_colocations, node),
            )


def _drop_colocations(node: Node, snapshot: Snapshot) -> list[Fix]:
    if node.damaged:
        return []
    _, body = snapshot.model.owner_of(node)
    value = without_colocations(node, lambda name: name not in body.by_name)
    edits = rewrite(snapshot, node, attrs={COLOCATION_ATTR: value})
    return [Fix("Remove the stale colocation", edits, is_safe=True)]
