"""What tf2onnx or onnxruntime rejects. They run only for `check --target onnx`."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from tflsp.analysis.signatures.inlining import signature_graph
from tflsp.analysis.signatures.layer_scopes import ScopePath, converted_path, scope_path
from tflsp.analysis.signatures.signature_graph import InlinedNode
from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.targets.runtime import ONNX
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rule import ModelCheck, Rule, RuleExample
from tflsp.checks.scope import bare
from tflsp.engine.protocol import NOT_LOADED, UNSUPPORTED_OP, ConverterRefusal
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.call_graph import must_compile
from tflsp.graph.places import Place, op_of
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.support.names import quoted
from tflsp.support.wording import as_clause
from tflsp.syntax.nodes import Node

# tf2onnx numbers the nodes that it adds for one of TensorFlow's.
_ADDED_NODE = re.compile(r"(_[A-Z][a-zA-Z]+)?__\d+$")
_STATUS = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : (This is an invalid model\. )?|make_sure failure: "
)
# tf2onnx fails on these ops before it names a node, with these words.
_UNNAMED = {"infer the attribute type": "XlaCallModule", "quint8": "Dequantize"}
_OWN_KERNEL = "replace it, or convert with --custom-ops and give onnxruntime a kernel for it"
_FIXES = {
    "Erfc": "write it as 1 - erf(x). Keras 3's default GELU has one: export with"
    " keras.activations.gelu(x, approximate=True), or with 0.5 * x * (1 + erf(x / sqrt(2)))",
    "Dequantize": "convert the float model, and quantize the result with onnxruntime.quantization",
    "XlaCallModule": "export to ONNX from the framework that made this StableHLO, such as JAX",
    "PartitionedCall": "export without jit_compile=True, which keeps the call from being inlined",
}


def _check(snapshot: Snapshot) -> Iterator[Diagnostic]:
    @cache
    def nodes_of(signature: str | None) -> dict[ScopePath, InlinedNode]:
        graphs = snapshot.model.graphs
        graph = next((g for g in graphs if signature in meta_graph_of(g).signatures), graphs[0])
        nodes = signature_graph(snapshot, graph, signature).nodes
        return {scope_path(node): node for node in nodes if not node.is_argument}

    refusals = snapshot.converter_refusals if snapshot.settings.target == ONNX else ()
    blamed = (_blamed_node(refusal, nodes_of) for refusal in refusals)
    # A function's node is rejected once for each call and signature.
    yield from dict.fromkeys(map(_diagnostic, refusals, blamed))


def _blamed_node(
    refusal: ConverterRefusal, nodes_of: Callable[[str | None], Mapping[ScopePath, InlinedNode]]
) -> Node | None:
    try:
        nodes = nodes_of(refusal.signature)
    except TflspError:
        return None
    for name in refusal.location:
        for path in map(converted_path, (name, _ADDED_NODE.sub("", name))):
            if path in nodes:
                return nodes[path].node
    if refusal.op.endswith("PartitionedCall"):
        calls = (call for node in nodes.values() for call in node.calls)
        return next(filter(must_compile, calls), None)
    op = refusal.op or next((op for sign, op in _UNNAMED.items() if sign in refusal.message), "")
    return next((node.node for node in nodes.values() if node.op == op), None)


def _diagnostic(refusal: ConverterRefusal, node: Node | None) -> Diagnostic:
    who, reason = "tf2onnx cannot convert", as_clause(_STATUS.sub("", refusal.message))
    op = refusal.op or (node.op if node else "")
    fix = _FIXES.get(op.removeprefix("Stateful"))
    if refusal.code == UNSUPPORTED_OP or op == "XlaCallModule":
        reason, fix = f"it has no rule for {bare(op)}", fix or _OWN_KERNEL
    elif refusal.code == NOT_LOADED:
        who, fix = "onnxruntime rejects", fix or "compute it in another dtype, or replace it"
    subject = f"{quoted(node.name)} ({bare(node.op)})" if node else "the model"
    advice = f"; {fix or 'replace it, or try a later --opset'}" if op else ""
    place = op_of(node) if node else Place(None)
    return Diagnostic("onnx-conversion", "error", f"{who} {subject}: {reason}{advice}", place)


ONNX_CONVERSION = Rule(
    code="onnx-conversion",
    severity="error",
    meaning="With `--target onnx`: tf2onnx, with its default options, cannot convert this node, or"
    " onnxruntime does not load the result.",
    way_out="The message gives the fix: usually another op or dtype in the exported model.",
    example=RuleExample(
        examples.placeholder("x", 2) + examples.float_node("y", "Erfc", "x"),
        arguments=("--target", "onnx"),
    ),
    checks=(ModelCheck(_check),),
)
