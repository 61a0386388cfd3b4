"""Which faults inside a function are errors.

In a graph, only those that TensorFlow's import rejects. In a SavedModel, also those that
`tf.saved_model.load` rejects, as it imports every function, and those in what a `Session` runs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Severity
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.graph.call_graph import Call, callee_name, skips_shape_inference
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import CALL_OPS, IF_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import dtype_name
from tflsp.saved_model.meta_graph import loaded_objects
from tflsp.saved_model.session import executed_by, session_runs
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node

_REFUSED_IN_ANY_FUNCTION = ("syntax", "duplicate-name")
_ABOUT_SHAPES = ("shape-mismatch", "stale-output-shapes")
# These are warnings only where import overlooks them.
_OVERLOOKED = ("missing-attr", "attr-value", "dangling-reference")


def with_function_severity(
    snapshot: Snapshot, found: Mapping[Body, list[Diagnostic]]
) -> Iterator[Diagnostic]:
    """Yield the diagnostics of all bodies, as errors only where a loader would notice them."""
    if snapshot.model.kind is not Kind.SAVED_MODEL and not any(b.in_function for b in found):
        for diagnostics in found.values():
            yield from diagnostics
        return
    loaders = _Loaders(snapshot)
    for body, diagnostics in found.items():
        for diagnostic in diagnostics:
            is_error = diagnostic.severity == "error"
            if is_error and loaders.import_notices(body, diagnostic):
                yield diagnostic
            elif failure := loaders.failure(body, diagnostic):
                message = f"{failure}: {diagnostic.message}"
                yield replace(diagnostic, severity="error", message=message)
            else:
                yield replace(diagnostic, severity="warning") if is_error else diagnostic


class _Loaders:
    """What each reader of a model looks at. Nothing is worked out until a fault asks for it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._graphs = snapshot.model.graphs

    def import_notices(self, body: Body, diagnostic: Diagnostic) -> bool:
        if not body.in_function:
            return True
        if body not in self._expanded:
            return diagnostic.code in _REFUSED_IN_ANY_FUNCTION
        # If every call passes, the mismatch rests on the function's recorded shapes.
        return diagnostic.code != "shape-mismatch" or self._refuses_a_call

    def failure(self, body: Body, diagnostic: Diagnostic) -> str | None:
        """Return which loader of a SavedModel fails on a fault that import lets pass."""
        if self._snapshot.model.kind is not Kind.SAVED_MODEL:
            return None
        in_session = self._fails_in_session(body, diagnostic)
        if self._fails_to_load(body, diagnostic):
            return "both loaders fail" if in_session else "tf.saved_model.load fails"
        return "a Session fails to run this" if in_session else None

    def _fails_to_load(self, body: Body, diagnostic: Diagnostic) -> bool:
        """Return whether `tf.saved_model.load` rejects the function, whether or not it runs."""
        if diagnostic.code in _ABOUT_SHAPES:
            return body in self._refused_by_load
        is_imported = body.in_function and loaded_objects(self._snapshot.model) is not None
        is_refused = _is_fault(diagnostic) or diagnostic.code == "removed-op"
        return is_imported and is_refused and not diagnostic.fails_only_if_run

    def _fails_in_session(self, body: Body, diagnostic: Diagnostic) -> bool:
        code, owner = diagnostic.code, diagnostic.place.owner
        if code in _ABOUT_SHAPES or not (_is_fault(diagnostic) or diagnostic.fails_only_if_run):
            return False
        if not body.in_function:
            return self._stops_placement(diagnostic) or owner in self._executed
        # Neither loader compares a branch's results with the dtypes of its signature.
        is_about_result = code == "type-mismatch" and not isinstance(owner, Node)
        return body in self._executed and not (is_about_result and self._is_only_a_branch(body))

    def _stops_placement(self, diagnostic: Diagnostic) -> bool:
        """Return whether a `Session` fails on a top-level call even if it never runs it.

        It looks up each call's function. If that returns a resource, it also counts its arguments
        and results.
        """
        call = diagnostic.place.owner
        if not isinstance(call, Node) or call.op not in CALL_OPS:
            return False
        callee = self._snapshot.model.owner_of(call)[0].functions.get(callee_name(call))
        if callee is None or callee.function is None:
            return diagnostic.code == "dangling-reference"
        results = (dtype_name(result.type) for result in callee.function.signature.output_arg)
        return diagnostic.code == "attr-value" and "resource" in results

    def _is_only_a_branch(self, function: Body) -> bool:
        calls = (call for graph in self._graphs for call in graph.calls.made_to(function))
        return all(call.node.op in IF_OPS for call in calls)

    @cached_property
    def _refused_by_load(self) -> set[Body]:
        return {self._snapshot.model.owner_of(node)[1] for node in self._snapshot.refused_by_load}

    @cached_property
    def _expanded(self) -> set[Body]:
        return {body for graph in self._graphs for body in _expanded_bodies(graph)}

    @cached_property
    def _refuses_a_call(self) -> bool:
        return any(refused_calls(self._snapshot, graph) for graph in self._graphs)

    @cached_property
    def _executed(self) -> set[object]:
        """The top-level nodes and the functions that a `Session` runs."""
        parts = (part for graph in self._graphs for part in executed_by(graph, session_runs(graph)))
        return set(chain.from_iterable(parts))


def _is_fault(diagnostic: Diagnostic) -> bool:
    return diagnostic.severity == "error" or diagnostic.code in _OVERLOOKED


def attr_severity(scope: Scope, node: Node) -> Severity:
    """Return the severity of a missing or wrong attr, which import may overlook in a function."""
    facts, binding = scope.snapshot.facts.get(node), scope.binding(node)
    if facts is None or binding is None or not facts.import_ignores_attrs:
        return "error"
    # An output without a dtype fails where it is used.
    return "warning" if all(port.dtype for port in binding.outputs or ()) else "error"


def refused_calls(snapshot: Snapshot, graph: Graph) -> list[Node]:
    """Return the top-level calls whose function TensorFlow rejects with their arguments."""
    calls = dict.fromkeys(call.node for call in graph.calls.made_in(graph.body))
    return [call for call in calls if call in snapshot.facts and snapshot.facts[call].refused_in]


def expanded_calls(graph: Graph, body: Body) -> list[Call]:
    """Return the calls of a body whose functions import looks into."""
    calls = graph.calls.made_in(body)
    return [call for call in calls if call.is_direct and not skips_shape_inference(call.node)]


def _expanded_bodies(graph: Graph) -> list[Body]:
    """Return the top level, and the functions that import reads for the shapes of their calls."""
    return dependency_order([graph.body], lambda b: [c.callee for c in expanded_calls(graph, b)])[0]
