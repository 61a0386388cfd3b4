"""The names of other nodes in inputs and colocations. These checks need no op definitions."""

from collections.abc import Iterable, Iterator
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix
from tflsp.checks.edits import rewrite, set_string
from tflsp.checks.fix_guards import depends_on
from tflsp.checks.rule import ANY_CONSUMER, Cache, NodeCheck, Rule, RuleExample
from tflsp.checks.rules.opencv import may_be_weight, weight_names
from tflsp.checks.scope import Scope, bare
from tflsp.graph import examples
from tflsp.graph.body import Body
from tflsp.graph.examples import FLOAT
from tflsp.graph.model import Graph
from tflsp.graph.order import is_loop_edge
from tflsp.graph.places import attr_value_of, input_of
from tflsp.graph.references import COLOCATION_ATTR, Reference, colocations, without_colocations
from tflsp.support.names import nearest, quoted
from tflsp.syntax.nodes import Node


def _may_dangle(body: Body) -> Iterable[Node]:
    # In a function, an input may name a node and still lack the name of an output.
    if body.in_function:
        return body.nodes
    return (user for name in body.unresolved for user in body.users[name])


def _may_be_misordered(body: Body) -> list[Node]:
    return [n for n in body.nodes if len(n.inputs) > 1 and _first_misplaced(n) is not None]


def _check_inputs(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    for index, input_name in enumerate(node.inputs):
        if resolves(scope.body, input_name) or (node.damaged and len(input_name.split()) != 1):
            continue
        if not (scope.is_opencv and may_be_weight(scope.snapshot, node, index)):
            yield _dangling_input(scope, node, index)


def _check_order(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    if (misplaced := _first_misplaced(node)) is not None:
        yield Diagnostic(
            "control-input-order",
            "error",
            f"control input {quoted(node.inputs[misplaced])} of {scope.name(node)} comes before"
            " a data input; control inputs must come last",
            input_of(node, misplaced),
            fixes=partial(_move_controls_last, node),
        )


def resolves(body: Body, input_name: str) -> bool:
    """Return whether an input names a node or an argument of the body."""
    reference = body.parse_input(input_name)
    if body.function is None or reference.output is not None:
        return reference.node in body.by_name
    return reference.node in body.arguments or (
        reference.is_control and reference.node in body.by_name
    )


def why_unresolved(scope: Scope, input_name: str, user: str | None = None) -> str:
    """Return the end of a sentence about a reference that does not resolve."""
    body = scope.body
    reference = body.parse_input(input_name)
    if reference.node in body.by_name:
        return 'lacks the name of an output: a function spells it "node:output_name:index"'
    if input_name.startswith("^") and ":" in input_name:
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


def corrections(snapshot: Snapshot, graph: Graph, body: Body, input_name: str) -> list[str]:
    """Return what a reference that does not resolve may have meant, the likeliest first."""
    reference = body.parse_input(input_name)
    if reference.node in body.by_name:
        ports = snapshot.output_ports(graph, body.by_name[reference.node])
        meant = body.output_text(reference.node, reference.port, ports)
        return [] if meant is None else [meant]
    if input_name.startswith("^") and ":" in input_name:
        without_output = input_name.partition(":")[0]
        return [without_output] if resolves(body, without_output) else []
    known = [*body.arguments] if _wants_argument(body, reference) else [*body.by_name]
    near = nearest(reference.node, [*known, *weight_names(snapshot)])
    found = []
    for name in near:
        meant = input_name.replace(reference.node, name, 1)
        binding = snapshot.binding(graph, body.by_name[name]) if name in body.by_name else None
        if (
            binding is None
            or binding.outputs is None
            or reference.is_control
            or binding.output_index(reference) is not None
        ):
            found.append(meant)
        elif reference.port < len(binding.outputs):
            found.append(body.output_text(name, reference.port, binding.outputs) or meant)
    return found


def _wants_argument(body: Body, reference: Reference) -> bool:
    return body.in_function and reference.output is None and not reference.is_control


def _dangling_input(scope: Scope, node: Node, index: int) -> Diagnostic:
    input_name = node.inputs[index]
    kind = "control input" if input_name.startswith("^") else "input"
    problem = why_unresolved(scope, input_name, node.name)
    return Diagnostic(
        "dangling-input",
        "error",
        f"{kind} {quoted(input_name)} of {scope.name(node)} {problem}",
        input_of(node, index),
        fixes=partial(_fix_input, node, index),
    )


def _fix_input(node: Node, index: int, snapshot: Snapshot) -> list[Fix]:
    graph, body = snapshot.model.owner_of(node)
    input_name = node.inputs[index]
    fixes = [
        Fix(f"Change to {quoted(meant)}", set_string(snapshot, input_of(node, index), meant))
        for meant in corrections(snapshot, graph, body, input_name)
        if (producer := body.producer(meant)) is None
        or not depends_on(body, producer, node)
        or is_loop_edge(producer, node)
    ]
    if input_name.startswith("^") and not node.damaged:
        others = node.inputs[:index] + node.inputs[index + 1 :]
        fixes.append(Fix("Remove this control input", rewrite(snapshot, node, inputs=others)))
    return fixes


def _first_misplaced(node: Node) -> int | None:
    """Return the index of the first control input, if a data input follows it."""
    first = None
    for index, input_name in enumerate(node.inputs):
        if input_name[:1] != "^":
            if first is not None:
                return first
        elif first is None:
            first = index
    return None


def _move_controls_last(node: Node, snapshot: Snapshot) -> list[Fix]:
    inputs = sorted(node.inputs, key=lambda input_name: input_name.startswith("^"))
    return [Fix("Move the control inputs last", rewrite(snapshot, node, inputs), is_safe=True)]


def _check_colocations(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    if scope.body.in_function:
        return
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


DANGLING_INPUT = Rule(
    code="dangling-input",
    severity="error",
    meaning="A data or control input names no node.",
    way_out="A quick fix takes the nearest node name, or removes a control input.",
    example=RuleExample(
        examples.placeholder("weights") + examples.node("y", "Relu", "weigths", T=FLOAT)
    ),
    checks=(
        NodeCheck(
            _check_inputs,
            Cache.NAMES,
            consumers=ANY_CONSUMER,
            sees_damaged=True,
            candidates=_may_dangle,
        ),
    ),
)


CONTROL_INPUT_ORDER = Rule(
    code="control-input-order",
    severity="error",
    meaning="A data input comes after a control input.",
    way_out="A quick fix moves the control inputs last.",
    example=RuleExample(
        examples.placeholder("x")
        + examples.node("init", "NoOp")
        + examples.node("y", "Relu", "^init", "x", T=FLOAT)
    ),
    checks=(NodeCheck(_check_order, Cache.NAMES, candidates=_may_be_misordered),),
    has_safe_fix=True,
)


DANGLING_COLOCATION = Rule(
    code="dangling-colocation",
    severity="error",
    meaning="A `loc:@name` in the attr `_class` names no node, often after nodes were removed.",
    way_out="A quick fix removes the entry.",
    example=RuleExample(examples.node("init", "NoOp", _class='list { s: "loc:@moving_mean" }')),
    checks=(NodeCheck(_check_colocations, Cache.NAMES, sees_damaged=True, candidates=_may_dangle),),
    has_safe_fix=True,
)
