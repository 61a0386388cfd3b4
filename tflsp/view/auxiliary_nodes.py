"""The nodes that only train, save or set up a model. They touch everything, so are drawn apart."""

import re

from tflsp.analysis.roles import TopLevel, own_role
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import ASSIGN_OPS, VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import data_inputs
from tflsp.syntax.nodes import Node

_SET_UP_OPS = ASSIGN_OPS | {"NoOp"}
_READ_OPS = frozenset({"Identity", "ReadVariableOp"})
_MEASURE_SCOPE = re.compile(
    r"(^|[/_])(loss|cost|accuracy|cross_entropy|squared_error)(_\d+)?(/|$)", re.I
)


def is_measure(node: Node) -> bool:
    """Return whether a node's name says that it computes a loss or an accuracy."""
    is_set_up = node.op in _SET_UP_OPS or node.op == "Const"
    return not is_set_up and bool(_MEASURE_SCOPE.search(node.name)) and own_role(node) is None


def auxiliary_nodes(graph: Graph, top_level: TopLevel) -> set[Node]:
    """Return the top-level nodes that only train, save, summarize or initialize."""
    body, order, producers = graph.body, top_level.order, top_level.producers
    auxiliary = set(top_level.roles)
    if not auxiliary and _SET_UP_OPS.isdisjoint(body.op_names):
        return auxiliary
    # Variables with their reads, and the nodes that compute from those.
    variables: set[Node] = set()
    computed: set[Node] = set()
    for node in order:
        sources = producers[node]
        if node.op in VARIABLE_OPS or (
            node.op in _READ_OPS and sources and sources[0] in variables
        ):
            variables.add(node)
        elif not (variables.isdisjoint(sources) and computed.isdisjoint(sources)):
            computed.add(node)
        varying = [source for source in sources if source.op != "Const"]
        follows = bool(varying) and auxiliary.issuperset(varying)
        if follows or node.op in _SET_UP_OPS:
            auxiliary.add(node)
        # A measure may wait for a training step, or have only a summary as its consumer.
        may_measure = varying and node not in variables and not auxiliary.issuperset(sources)
        if (
            may_measure
            and is_measure(node)
            and auxiliary.isdisjoint(map(body.producer, data_inputs(node)))
        ):
            auxiliary.discard(node)
            computed.add(node)

    # Initial values, optimizer slots and the like: only auxiliary nodes use them. A loss is not
    # one, though only the gradients use it, as it is computed from the variables.
    consumed = {source for sources in producers.values() for source in sources}
    ends = (n for n in order if n not in consumed and not (n in variables and n.inputs))
    roots = (node for node in (*ends, *computed) if node not in auxiliary)
    needed, _ = dependency_order(roots, lambda n: (p for p in producers[n] if p not in auxiliary))
    return set(order).difference(needed)
