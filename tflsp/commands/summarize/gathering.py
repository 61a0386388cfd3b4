"""Finds a graph's signatures, layers, inputs, outputs, variables and op counts."""

from collections import Counter

from tflsp.analysis.inference.request_shapes import placeholder_shape
from tflsp.analysis.outputs import PIPELINE_OP, ranked_outputs
from tflsp.analysis.roles import own_role
from tflsp.analysis.signatures.example_features import features_by_signature
from tflsp.analysis.signatures.inlining import TooLargeError, signature_graph
from tflsp.analysis.snapshot import Snapshot
from tflsp.commands.summarize.file_bytes import largest_constants, unneeded_parts
from tflsp.commands.summarize.layer_table import LayerTable, layer_table
from tflsp.commands.summarize.summary import NodeSummary, PipelineSummary, Summary
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import INPUT_OPS, VARIABLE_OPS
from tflsp.graph.references import control_inputs
from tflsp.graph.tensors import TensorType, element_count, value_count
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.meta_graph import MetaGraph, meta_graph_of
from tflsp.saved_model.parts import KERAS_METADATA
from tflsp.saved_model.saved_functions import saved_functions
from tflsp.syntax.nodes import Node
from tflsp.variables.restores import variable_type


def summarize(
    snapshot: Snapshot, graph: Graph, signature: str | None = None, depth: int | None = None
) -> Summary:
    """Return a graph's summary. It works on a graph with errors, and without inferred shapes.

    The layers are those of `signature`: by default `serving_default`, else the first.
    """
    meta = meta_graph_of(graph)
    signature = meta.main_signature_key(signature)
    problems: tuple[str, ...] = ()
    try:
        layers = layer_table(signature_graph(snapshot, graph, signature), depth)
    except TooLargeError as error:
        layers, problems = LayerTable(), (f"no layers are listed, as {error}",)
    nodes = graph.body.nodes
    everywhere = [node for body in graph.bodies for node in body.nodes]

    def listed(node: Node, role: str | None) -> NodeSummary:
        outputs = snapshot.outputs(graph, node)
        return NodeSummary(node.name, node.op, outputs[0] if outputs else None, role)

    inputs = [
        listed(node, own_role(node))._replace(type=_input_type(snapshot, node))
        for node in nodes
        if node.op in INPUT_OPS and not (node.inputs and own_role(node))
    ]
    variables = [NodeSummary(n.name, n.op, variable_type(n)) for n in nodes if n.op in VARIABLE_OPS]
    constants = (node.attr("value") for node in everywhere if node.op == "Const")
    return Summary(
        path=snapshot.model.label,
        kind=snapshot.model.kind.value,
        producer=graph.producer,
        tensorflow_version=meta.tensorflow_version,
        tags=graph.tags,
        signatures=meta.signatures,
        saved_functions=saved_functions(meta.object_graph) if meta.object_graph else [],
        signature=signature,
        layer_table=layers,
        features=features_by_signature(snapshot, graph),
        assets=list(dict.fromkeys(asset.filename for asset in meta.assets)),
        nodes=len(nodes),
        functions=len(graph.library),
        function_nodes=len(everywhere) - len(nodes),
        inputs=sorted(inputs, key=lambda entry: entry.role is not None),
        pipelines=[
            PipelineSummary(node.name, node.op, snapshot.outputs(graph, node) or ())
            for node in nodes
            if PIPELINE_OP.fullmatch(node.op)
        ],
        outputs=[listed(node, role) for node, role in ranked_outputs(snapshot, graph)],
        variables=variables,
        const_parameters=sum(
            value_count(value.tensor) or 0 for value in constants if value is not None
        ),
        variable_parameters=sum(element_count(v.type.shape) or 0 for v in variables if v.type),
        control_edges=len(control_inputs(*everywhere)),
        devices=_by_count(Counter(node.device for node in everywhere if node.device)),
        ops=_by_count(Counter(node.op for node in everywhere)),
        invalid_inputs=[
            (node.name, input_name)
            for node in (nodes if graph.body.unresolved else ())
            for input_name in node.inputs
            if graph.body.producer_name(input_name) in graph.body.unresolved
        ],
        largest_constants=largest_constants(graph),
        unneeded=unneeded_parts(graph) if meta.signatures else None,
        is_keras_2=_is_keras_2_save(snapshot.model, meta),
        problems=problems,
    )


def _is_keras_2_save(model: Model, meta: MetaGraph) -> bool:
    """Return whether it has the layers' configs: in a file, or before Keras 2.5 in its objects."""
    folder, root = folder_of(model), meta.object_graph and meta.object_graph.get(0)
    if folder is not None and (folder.path / KERAS_METADATA).is_file():
        return True
    return bool(root and root.user_object.metadata and "keras" in root.user_object.identifier)


def _input_type(snapshot: Snapshot, node: Node) -> TensorType:
    """Return an input's type, from inference if possible: in old graphs `shape {}` is any rank."""
    facts = snapshot.facts.get(node)
    if facts is not None and facts.outputs and facts.refusal is None:
        return facts.outputs[0]
    dtype = node.attr("dtype")
    return TensorType(0 if dtype is None else dtype.type, placeholder_shape(node))


def _by_count(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
