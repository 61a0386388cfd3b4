"""The nodes of a SavedModel that fail once a request has given the batch a size.

While that size is unknown, inference lets a `Reshape` change the number of elements, as Keras'
`Flatten` does after its input has changed. So the signatures' nodes are inferred again with a size.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from tflsp.analysis.inference import Inference
from tflsp.analysis.snapshot import BatchRefusal, Snapshot
from tflsp.graph.body import Body
from tflsp.graph.facts import NodeFacts
from tflsp.graph.model import Graph, Model
from tflsp.graph.node_building import changed
from tflsp.graph.ops import Ops
from tflsp.graph.tensors import element_count, shape_from_proto, shape_to_proto
from tflsp.saved_model.session import executed_functions, executed_nodes, session_runs
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos

# The second is a prime, so that it does not make up for a wrong size by chance.
_BATCH_SIZES = (1, 251)
_ELEMENT_COUNTS = re.compile(r"reshape a tensor with (\d+) elements .*? \(([1-9]\d*) elements\)")


class _Served(NamedTuple):
    """What requests run of a graph. `inputs` has the shape of each placeholder with a batch."""

    graph: Graph
    inputs: dict[Node, tuple[int, ...]]
    nodes: list[Node]
    functions: list[Body]


def refused_batches(
    snapshot: Snapshot, inference: Inference, installed: Ops
) -> Mapping[Node, BatchRefusal]:
    """Return the nodes that pass with an unknown batch size, and fail with each size tried.

    `inference` must serve nothing else. Even a sound model is inferred once more, if it
    reshapes a tensor of unknown size.
    """
    graphs = snapshot.model.graphs if snapshot.model.kind is Kind.SAVED_MODEL else []
    parts = [part for part in map(_served, graphs) if _may_hide_a_fault(snapshot, part)]

    def refusals(size: int) -> dict[Node, str]:
        sized = [_with_batch_size(part, size) for part in parts]
        model = Model(Kind.GRAPH_DEF, sized)
        facts = inference.infer(
            replace(snapshot, model=model), installed, with_functions=False
        ).facts
        return {
            node: reason
            for part, graph in zip(parts, sized, strict=True)
            for node, reason in _new_refusals(snapshot, part.graph, graph, facts)
        }

    first, *others = _BATCH_SIZES
    reasons = {node: [reason] for node, reason in refusals(first).items()}
    # An input with a fixed batch size may demand that size of the others.
    others += sorted({shape[0] for part in parts for shape in part.inputs.values()} - {-1})
    for found in map(refusals, others if reasons else ()):
        reasons = {node: [*known, found[node]] for node, known in reasons.items() if node in found}
    return {node: BatchRefusal(known[0], _is_certain(known)) for node, known in reasons.items()}


def _served(graph: Graph) -> _Served:
    requests = [run for run in session_runs(graph) if run.step == "request"]
    fed = dict.fromkeys(filter(None, (graph.body.producer(n) for r in requests for n in r.feeds)))
    inputs = {}
    for node in fed:
        stated = node.attr("shape") if node.op == "Placeholder" else None
        # A vector may as well hold the values of one example.
        if stated is not None and (shape := shape_from_proto(stated.shape)) and len(shape) > 1:
            inputs[node] = shape
    executed = dict.fromkeys(node for run in requests for node in executed_nodes(graph, run))
    return _Served(graph, inputs, [*(fed | executed)], executed_functions(graph, set(executed)))


def _may_hide_a_fault(snapshot: Snapshot, part: _Served) -> bool:
    if not any(shape[0] == -1 for shape in part.inputs.values()):
        return False
    bodies = [(part.graph.body, part.nodes), *((body, body.nodes) for body in part.functions)]
    reshaped = (
        snapshot.input_type(part.graph, body, node.inputs[0])
        for body, nodes in bodies
        if "Reshape" in body.op_names
        for node in nodes
        if node.op == "Reshape" and node.inputs
    )
    return any(tensor and element_count(tensor.shape) is None for tensor in reshaped)


def _with_batch_size(part: _Served, size: int) -> Graph:
    def sized(node: Node) -> Node:
        shape = part.inputs.get(node)
        if shape is None or shape[0] != -1:
            return _without_print(node)
        stated = protos.AttrValue(shape=shape_to_proto((size, *shape[1:])))
        return changed(node, attrs={"shape": stated})

    library = [
        Body(list(map(_without_print, body.nodes)), body.function)
        if "Print" in body.op_names
        else body
        for body in part.functions
    ]
    return Graph(Body(list(map(sized, part.nodes))), library, part.graph.other_fields, None)


def _without_print(node: Node) -> Node:
    """Return a `Print` as an `Identity`, through which inference sees a constant."""
    if node.op != "Print":
        return node
    attrs = dict.fromkeys(node.attrs.keys() - {"T"})
    return changed(node, op="Identity", inputs=node.inputs[:1], attrs=attrs)


def _new_refusals(
    snapshot: Snapshot, graph: Graph, sized: Graph, facts: Mapping[Node, NodeFacts]
) -> Iterator[tuple[Node, str]]:
    """Yield each node of `graph` that only `sized` has refused, with TensorFlow's reason."""
    for node in sized.body.nodes:
        found = facts.get(node)
        before = snapshot.facts.get(node)
        if found is None or found.refusal is None or before is None or before.refusal:
            continue
        if found.refused_in is not None:
            function, name = found.refused_in
            node = graph.functions[function].by_name[name]
        if snapshot.facts.get(node, NodeFacts()).refusal is None:
            yield node, found.refusal


def _is_certain(reasons: list[str]) -> bool:
    """Return whether a `Reshape` is off by the same factor in batches of any size."""
    counts = [_ELEMENT_COUNTS.search(reason) for reason in reasons]
    factors = {Fraction(int(found[1]), int(found[2])) for found in counts if found}
    return all(counts) and len(factors) == 1
