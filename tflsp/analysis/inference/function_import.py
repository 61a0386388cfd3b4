"""Shapes as `tf.saved_model.load` infers them.

It imports each function as a graph of its own, whose arguments have their recorded shapes. It does
not know what the calls pass, nor what the function's own calls give.
"""

from collections.abc import Mapping
from dataclasses import replace

from tflsp.analysis.inference.bodies import Inference
from tflsp.analysis.inference.function_arguments import recorded_shape
from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.body import Body
from tflsp.graph.facts import NodeFacts
from tflsp.graph.model import Graph, Model
from tflsp.graph.ops import Ops
from tflsp.graph.tensors import is_resource, shapes_agree
from tflsp.saved_model.meta_graph import loaded_objects
from tflsp.syntax.nodes import Node

_NO_NODES = Body([])


def refused_by_load(
    snapshot: Snapshot, inference: Inference, installed: Ops
) -> Mapping[Node, NodeFacts]:
    """Return the nodes in functions whose shapes the loader rejects.

    Pass a dedicated `Inference`. Only functions that already look wrong are inferred again,
    so a sound model costs nothing.
    """
    model = snapshot.model
    alone = [
        Graph(_NO_NODES, [body], graph.other_fields, None)
        for graph in model.graphs
        if loaded_objects(model) is not None
        for body in graph.functions.values()
        if _is_suspect(snapshot, graph, body)
    ]
    facts = inference.infer(replace(snapshot, model=Model(model.kind, alone)), installed).facts
    return {node: found for node, found in facts.items() if _is_refused(found)}


def _is_refused(facts: NodeFacts | None) -> bool:
    return facts is not None and (facts.stale or facts.refusal is not None)


def _is_suspect(snapshot: Snapshot, graph: Graph, function: Body) -> bool:
    if any(map(_is_refused, map(snapshot.facts.get, function.nodes))):
        return True
    if not graph.calls.made_to(function):
        return False
    assert function.function is not None
    return any(
        not is_resource(passed.dtype)
        and not shapes_agree(recorded_shape(function.function, index), passed.shape)
        for index, passed in enumerate(snapshot.arguments[function])
    )
