"""All that is checked of one node with its op's definition and its inferred shapes."""

from tflsp.checks.attrs import attr_diagnostics
from tflsp.checks.constants import constant_diagnostics
from tflsp.checks.devices import device_diagnostics
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.inputs import input_diagnostics, output_diagnostics
from tflsp.checks.opencv import layer_diagnostics
from tflsp.checks.ops import removed_op, unknown_op
from tflsp.checks.scope import Scope
from tflsp.checks.shapes import refusal_diagnostics, stale_shapes
from tflsp.syntax.nodes import Node


def node_diagnostics(scope: Scope, node: Node) -> list[Diagnostic]:
    """Each fault once: a later check is silent about what follows from an earlier one's fault."""
    snapshot = scope.snapshot
    if node.damaged:
        return []
    if scope.is_opencv:
        return list(layer_diagnostics(scope, node))
    found = list(device_diagnostics(scope, node)) if node.device else []
    if snapshot.ops is None:
        return found
    found += output_diagnostics(scope, node)
    binding = snapshot.binding(scope.graph, node)
    if binding is None:
        return [*found, unknown_op(scope, node)]
    found += removed_op(scope, node, binding.op_def)
    own = list(attr_diagnostics(scope, node))
    if node.op == "Const":
        own += constant_diagnostics(scope, node)
    found += own
    found += input_diagnostics(scope, node, binding, _faulty_attrs(own) if own else set())
    facts = snapshot.facts.get(node)
    if facts is None:
        return found
    if facts.refusal is not None and all(d.code == "unknown-attr" for d in own):
        found += refusal_diagnostics(scope, node, binding, facts.refusal)
    if facts.stale:
        found.append(stale_shapes(scope, node, facts))
    return found


def _faulty_attrs(diagnostics: list[Diagnostic]) -> set[str]:
    steps = (
        d.place.steps[0] for d in diagnostics if d.code == "attr-value" and d.severity == "error"
    )
    return {str(step[1]) for step in steps}
