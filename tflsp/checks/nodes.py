"""All that is checked of one node with its op's definition and its inferred shapes."""

from dataclasses import replace
from typing import NamedTuple

from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rules.attrs import attr_diagnostics
from tflsp.checks.rules.constants import constant_diagnostics
from tflsp.checks.rules.devices import device_diagnostics
from tflsp.checks.rules.functions import arity_diagnostics
from tflsp.checks.rules.inputs import input_diagnostics, output_diagnostics
from tflsp.checks.rules.opencv import layer_diagnostics
from tflsp.checks.rules.ops import removed_op, unknown_op
from tflsp.checks.rules.shapes import refusal_diagnostics, stale_shapes
from tflsp.checks.scope import Scope
from tflsp.graph.op_kinds import CALL_OPS
from tflsp.graph.references import COLOCATION_ATTR, colocations
from tflsp.graph.tensors import accepts
from tflsp.syntax.nodes import Attr, Node


def node_diagnostics(scope: Scope, node: Node) -> list[Diagnostic]:
    if node.damaged:
        return []
    if scope.is_opencv:
        return list(layer_diagnostics(scope, node))
    form = _form(scope, node)
    if form in scope.sound_forms:
        return []
    found = _check(scope, node)
    if form is not None and not found and _takes(scope, node, form.dtypes):
        scope.sound_forms.add(form)
    return found


class _Form(NamedTuple):
    """All that the checks look at, for a node whose inputs exist and which TensorFlow built."""

    op: str
    is_top_level: bool
    device: str
    attrs: tuple[Attr, ...]
    dtypes: tuple[int, ...]


def _form(scope: Scope, node: Node) -> _Form | None:
    snapshot, body = scope.snapshot, scope.body
    facts = snapshot.facts.get(node)
    if facts is None or facts.refusal is not None or facts.stale:
        return None
    if COLOCATION_ATTR in node.attrs and not colocations(node):
        return None
    dtypes = []
    for spelling in node.inputs:
        if spelling[:1] != "^":
            tensor = snapshot.input_type(scope.graph, body, spelling)
            if tensor is None:
                return None
            dtypes.append(tensor.dtype)
    attrs = [attr for key, attr in node.attrs.items() if key[:1] != "_"]
    return _Form(node.op, body.function is None, node.device, tuple(attrs), tuple(dtypes))


def _takes(scope: Scope, node: Node, dtypes: tuple[int, ...]) -> bool:
    """A node may also pass because the blame is its producer's. Another like it may not."""
    binding = scope.snapshot.binding(scope.graph, node)
    ports = (binding and binding.inputs) or ()
    return all(map(accepts, (p.dtype for p in ports), dtypes))


def _check(scope: Scope, node: Node) -> list[Diagnostic]:
    """Each fault once: a later check is silent about what follows from an earlier one's fault."""
    snapshot = scope.snapshot
    found = list(device_diagnostics(scope, node)) if node.device else []
    if snapshot.ops is None:
        return found
    found += output_diagnostics(scope, node)
    binding = snapshot.binding(scope.graph, node)
    if binding is None:
        return [*found, unknown_op(scope, node)]
    own = [*removed_op(scope, node, binding.op_def), *attr_diagnostics(scope, node)]
    facts = snapshot.facts.get(node)
    # An output without a dtype fails where it is used.
    if facts and facts.attrs_pass and all(port.dtype for port in binding.outputs or ()):
        own = [replace(diagnostic, severity="warning") for diagnostic in own]
    if node.op == "Const":
        own += constant_diagnostics(scope, node)
    if node.op in CALL_OPS and not own:
        own += arity_diagnostics(scope, node, binding)
    found += own
    found += input_diagnostics(scope, node, binding, _faulty_attrs(own) if own else set())
    if facts is None:
        return found
    is_explained = facts.refused_in or any(d.code != "unknown-attr" for d in own)
    if facts.refusal is not None and not is_explained:
        found += refusal_diagnostics(scope, node, binding, facts.refusal)
    if facts.stale:
        found.append(stale_shapes(scope, node, facts))
    return found


def _faulty_attrs(diagnostics: list[Diagnostic]) -> set[str]:
    steps = (
        d.place.steps[0] for d in diagnostics if d.code == "attr-value" and d.severity == "error"
    )
    return {str(step[1]) for step in steps}
