"""The nodes that only train, save or set up a model. They touch everything, so are drawn apart."""

import re

from tflsp.analysis.roles import node_roles, own_role
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.order import dependency_order, execution_order
from tflsp.graph.references import data_inputs
from tflsp.syntax.nodes import Node

_SET_UP_OPS = frozenset({"NoOp", "Assign", "AssignVariableOp"})
_READ_OPS = frozenset({"Identity", "ReadVariableOp"})
_MEASURE_SCOPE = re.compile(
    r"(^|[/_])(loss|cost|accuracy|cross_entropy|squared_error)(_\d+)?(/|$)", re.I
)


def is_measure(node: Node) -> bool:
    """Return whether a node's name says that it computes a loss or an accuracy."""
    is_set_up = node.op in _SET_UP_OPS or node.op == "Const"
    return bool(_MEASURE_SCOPE.search(node.name)) and not is_set_up and own_role(node) is None


def auxiliary_nodes(graph: Graph) -> set[Node]:
    """Return the top-level nodes that only train, save, summarize or initialize."""
    body = graph.body
    order = execution_order(body)[0]
    auxiliary = set(node_roles(graph, order))
    if not auxiliary and _SET_UP_OPS.isdisjoint(body.op_names):
        return auxiliary
    producers = {node: [p for p in map(body.producer, node.inputs) if p] for node in order}
    # Variables with their reads, and the nodes that compute from those.
    variables: set[Node] = set()
    computed: set[Node] = set()
    for node in order:
        sources = producers[node]
        if node.op in VARIABLE_OPS or (
            node.op in _READ_OPS and sources and sources[0] in variables
        ):
            variables.add(node)
        elif any(source in variables or source in computed for source in sources):
            computed.add(node)
        varying = [source for source in sources if source.op != "Const"]
        follows = bool(varying) and all(source in auxiliary for source in varying)
        if follows or node.op in _SET_UP_OPS:
            auxiliary.add(node)
        # A measure may wait for a training step, or have only a summary as its consumer.
        measures = varying and node not in variables and is_measure(node)
        if measures and auxiliary.isdisjoint(map(body.producer, data_inputs(node))):
            auxiliary.discard(node)
            computed.add(node)

    # Initial values, optimizer slots and the like: only auxiliary nodes use them. A loss is not
    # one, though only the gradients use it, as it is computed from the variables.
    consumed = {source for sources in producers.values() for source in sources}
    ends = (n for n in order if n not in consumed and not (n in variables and n.inputs))
    roots = (node for node in (*ends, *computed) if node not in auxiliary)
    needed, _ = dependency_order(roots, lambda n: (p for p in producers[n] if p not in auxiliary))
    return set(order).difference(needed)
