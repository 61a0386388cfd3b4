"""The nodes that only train, save or set up a model. They touch everything, so are drawn apart."""

from tflsp.analysis.roles import node_roles
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.order import execution_order
from tflsp.syntax.nodes import Node

_SET_UP_OPS = frozenset({"NoOp", "Assign", "AssignVariableOp"})
_READ_OPS = frozenset({"Identity", "ReadVariableOp"})


def auxiliary_nodes(graph: Graph) -> set[Node]:
    """Return the top-level nodes that only train, save, summarize or initialize."""
    body = graph.body
    order = execution_order(body)[0]
    producers = {node: [p for p in map(body.producer, node.inputs) if p] for node in order}
    auxiliary = set(node_roles(graph, order))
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

    # Initial values, optimizer slots and the like: only auxiliary nodes use them. A loss is not
    # one, though only the gradients use it, as it is computed from the variables.
    needed: set[Node] = set()
    consumed = {source for sources in producers.values() for source in sources}
    for node in reversed(order):
        is_used = node in consumed or (node in variables and bool(node.inputs))
        if is_used and node not in needed and node not in computed:
            auxiliary.add(node)
        if node not in auxiliary:
            needed.update(producers[node])
    return auxiliary
