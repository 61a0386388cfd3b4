"""Which faults inside a function are errors: only those that TensorFlow's import refuses."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Severity
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.order import dependency_order
from tflsp.syntax.nodes import Node

_REFUSED_IN_ANY_FUNCTION = ("syntax", "duplicate-name")


def with_function_severity(
    snapshot: Snapshot, found: Mapping[Body, list[Diagnostic]]
) -> Iterator[Diagnostic]:
    """Yield the diagnostics of all bodies, as warnings where import would not notice them."""
    graphs = snapshot.model.graphs
    if not any(body.in_function for body in found):
        for diagnostics in found.values():
            yield from diagnostics
        return
    expanded = {body for graph in graphs for body in _expanded_bodies(graph)}
    every_call_passes = not any(refused_calls(snapshot, graph) for graph in graphs)
    for body, diagnostics in found.items():
        for diagnostic in diagnostics:
            if body not in expanded:
                is_unnoticed = diagnostic.code not in _REFUSED_IN_ANY_FUNCTION
            else:
                # If every call passes, the mismatch rests on the function's recorded shapes.
                is_mismatch = body.in_function and diagnostic.code == "shape-mismatch"
                is_unnoticed = is_mismatch and every_call_passes
            if is_unnoticed and diagnostic.severity == "error":
                yield replace(diagnostic, severity="warning")
            else:
                yield diagnostic


def attr_severity(scope: Scope, node: Node) -> Severity:
    """Return the severity of a missing or wrong attr, which import may overlook in a function."""
    facts, binding = scope.snapshot.facts.get(node), scope.binding(node)
    if facts is None or binding is None or not facts.import_ignores_attrs:
        return "error"
    # An output without a dtype fails where it is used.
    return "warning" if all(port.dtype for port in binding.outputs or ()) else "error"


def refused_calls(snapshot: Snapshot, graph: Graph) -> list[Node]:
    """Return the top-level calls whose function TensorFlow refuses with their arguments."""
    calls = dict.fromkeys(call.node for call in graph.calls.made_in(graph.body))
    return [call for call in calls if call in snapshot.facts and snapshot.facts[call].refused_in]


def expanded_calls(graph: Graph, body: Body) -> dict[Body, Node]:
    """Return the functions that import looks into from a body, each with a node that calls it."""
    return {
        call.callee: call.node
        for call in graph.calls.made_in(body)
        if call.is_direct and not skips_shape_inference(call.node)
    }


def skips_shape_inference(call: Node) -> bool:
    """Return whether a call tells import not to look into its function."""
    disabled = call.attr("_disable_call_shape_inference")
    return disabled is not None and bool(disabled.b)


def _expanded_bodies(graph: Graph) -> list[Body]:
    """Return the top level, and the functions that import reads for the shapes of their calls."""
    return dependency_order([graph.body], lambda body: expanded_calls(graph, body))[0]
