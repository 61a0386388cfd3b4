"""The signatures against their tensors and against the object graph."""

from collections.abc import Iterator

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Severity
from tflsp.checks.rule import Example, GraphCheck, ModelCheck, Rule
from tflsp.checks.rules.loader_differences import SignatureFault, loader_differences
from tflsp.checks.rules.object_graphs import readable_objects
from tflsp.checks.scope import Scope
from tflsp.graph.places import Place
from tflsp.graph.tensors import accepts, dtype_name, shapes_agree
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.meta_graph import SERVING_TAG, Signature, meta_graph_of
from tflsp.saved_model.places import place_in
from tflsp.support.names import quoted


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
        for key, (name, stated, _) in tensors.items():
            actual = scope.snapshot.input_type(scope.graph, scope.body, name) if name else None
            if actual is None:
                continue
            fits = accepts(stated.dtype, actual.dtype)
            # A signature that states no shape reads as a scalar.
            if fits and (not stated.shape or shapes_agree(stated.shape, actual.shape)):
                continue
            # A client builds its request from the stated inputs, but for classify and regress,
            # which always send serialized examples. Nothing compares an output.
            sends_examples = signature.method.endswith(("/classify", "/regress"))
            takes_examples = sends_examples and dtype_name(actual.dtype) == "string"
            is_sent = side == "input" and not takes_examples
            severity: Severity = "error" if is_sent else "warning"
            yield (
                severity,
                f"has the {side} {quoted(key)} as {stated}, but {quoted(name)} is {actual}",
            )


def _check_serving(snapshot: Snapshot) -> Iterator[Diagnostic]:
    graphs = snapshot.model.graphs
    if folder_of(snapshot.model) is None or not graphs:
        return
    served = [graph for graph in graphs if SERVING_TAG in graph.tags]
    if not served:
        message = "no meta graph has the tag 'serve'; add it, or give the loader the model's tags"
        yield Diagnostic("no-signature", "warning", message, Place(None))
    elif not any(meta_graph_of(graph).signatures for graph in served):
        message = "the model has no signature to serve; export it with signatures="
        yield Diagnostic("no-signature", "warning", message, Place(None))


SIGNATURE_MISMATCH = Rule(
    code="signature-mismatch",
    severity="error; warning where both loaders still work alike",
    meaning="A signature disagrees with its tensors or with the object graph's signature, or needs"
    " a placeholder that it does not feed. Or the two loaders give a variable or a table different"
    " values.",
    way_out="Correct the signature, or export the model again.",
    example=Example(
        'graph_def { node { name: "x" op: "Placeholder"\n'
        '  attr { key: "dtype" value { type: DT_FLOAT } } } }\n'
        'signature_def { key: "serving_default" value {\n'
        '  inputs { key: "x" value { name: "x:0" dtype: DT_INT32 } } } }\n'
    ),
    checks=(GraphCheck(_check_signatures),),
)


NO_SIGNATURE = Rule(
    code="no-signature",
    severity="warning",
    meaning="A SavedModel has no `serve` tag, or no signature.",
    way_out="Export it with `signatures=`, or with Keras 3's `model.export()`.",
    example=Example(
        'meta_graphs { graph_def { node { name: "init" op: "NoOp" } } }\n',
        name="saved_model.pbtxt",
    ),
    checks=(ModelCheck(_check_serving),),
)
