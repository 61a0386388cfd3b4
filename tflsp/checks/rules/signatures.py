"""Checks the signatures against their tensors and against the object graph."""

from collections.abc import Iterator

from tflsp.checks.diagnostic import Diagnostic, Related, Severity
from tflsp.checks.rule import GraphCheck, Rule, RuleExample
from tflsp.checks.rules.object_graphs import readable_objects
from tflsp.checks.rules.signature_functions import SignatureFault, loader_differences
from tflsp.checks.scope import Scope
from tflsp.graph.places import op_of
from tflsp.graph.tensors import accepts, dtype_name, shapes_agree
from tflsp.saved_model.meta_graph import Signature, meta_graph_of
from tflsp.saved_model.places import place_in
from tflsp.support.names import quoted
from tflsp.support.wording import as_clause, inside_function, listed


def _check_signatures(scope: Scope) -> Iterator[Diagnostic]:
    graph = scope.graph
    if scope.has_damaged_meta_graph:
        return
    meta, objects = meta_graph_of(graph), readable_objects(scope)
    for key, signature in meta.signatures.items():
        faults = list(_type_faults(scope, signature))
        if objects is not None:
            faults += loader_differences(scope, objects, signature)
        for severity, fault in faults:
            message = f"signature {quoted(key)} {fault}; correct it or export the model again"
            place = place_in(graph, "signature_def", key)
            yield Diagnostic("signature-mismatch", severity, message, place)
    for key in objects.signatures if objects else ():
        if key not in meta.signatures:
            message = (
                f"signature {quoted(key)} is only in the object graph, so a Session cannot serve"
                " it; add it to signature_def or export the model again"
            )
            place = place_in(graph, "object_graph_def", key)
            yield Diagnostic("signature-mismatch", "error", message, place)


def _type_faults(scope: Scope, signature: Signature) -> Iterator[SignatureFault]:
    for side, tensors in (("input", signature.inputs), ("output", signature.outputs)):
        for key, tensor in tensors.items():
            name, stated = tensor.name, tensor.type
            actual = scope.snapshot.input_type(scope.graph, scope.body, name) if name else None
            if actual is None:
                continue
            fits = accepts(stated.dtype, actual.dtype)
            if fits and shapes_agree(tensor.stated_shape, actual.shape):
                continue
            # Nothing compares an output.
            takes_examples = _is_sent_examples(signature) and dtype_name(actual.dtype) == "string"
            is_sent = side == "input" and not takes_examples
            severity: Severity = "error" if is_sent else "warning"
            yield (
                severity,
                f"has the {side} {quoted(key)} as {stated}, but {quoted(name)} is {actual}",
            )


def _check_stated_shapes(scope: Scope) -> Iterator[Diagnostic]:
    """Report each signature whose input shapes fit its placeholders, but not a later node."""
    for graph, key, node, reason, is_certain in scope.snapshot.refused_signatures:
        if graph is not scope.graph or node in scope.snapshot.refused_batches:
            continue
        signature = meta_graph_of(graph).signatures[key]
        stated = [f"{quoted(name)} as {tensor.type}" for name, tensor in signature.inputs.items()]
        function = scope.snapshot.model.owner_of(node)[1].name
        message = (
            f"signature {quoted(key)} has {listed(stated)}, with which {quoted(node.name)}"
            f"{inside_function(function)} ({node.op}) fails: {as_clause(reason)}; correct the"
            " shapes or export the model again"
        )
        yield Diagnostic(
            "signature-mismatch",
            "error" if is_certain and not _is_sent_examples(signature) else "warning",
            message,
            place_in(graph, "signature_def", key),
            (Related(op_of(node), "the node that rejects them"),),
        )


def _is_sent_examples(signature: Signature) -> bool:
    """Return whether clients send serialized examples, and not the inputs that it states."""
    return signature.method.endswith(("/classify", "/regress"))


SIGNATURE_MISMATCH = Rule(
    code="signature-mismatch",
    severity="error; warning where both loaders still work alike",
    meaning="A signature disagrees with its tensors or with the object graph's signature, states"
    " input shapes that a later node rejects, or needs a placeholder that it does not feed. Or the"
    " two loaders give a variable or a table different values.",
    way_out="Correct the signature, or export the model again.",
    example=RuleExample(
        'graph_def { node { name: "x" op: "Placeholder"\n'
        '  attr { key: "dtype" value { type: DT_FLOAT } } } }\n'
        'signature_def { key: "serving_default" value {\n'
        '  inputs { key: "x" value { name: "x:0" dtype: DT_INT32 } } } }\n'
    ),
    checks=(GraphCheck(_check_signatures, is_cached=True), GraphCheck(_check_stated_shapes)),
)
