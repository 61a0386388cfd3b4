"""The nodes that only train, save or set up a model. They touch everything, so are drawn apart."""

from tflsp.analysis.roles import node_roles
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.order import execution_order
from tflsp.syntax.nodes import Node

_SET_UP_OPS = frozenset({"NoOp", "Assign", "AssignVariableOp"})
_READ_OPS = frozenset({"Identity", "ReadVariableOp"})


def support_nodes(graph: Graph) -> set[Node]:
    body = graph.body
    order = execution_order(body)[0]
    producers = {node: [p for p in map(body.producer, node.inputs) if p] for node in order}
    support = set(node_roles(graph, order))
    # Variables with their reads, and the nodes that compute from those.
    held: set[Node] = set()
    computed: set[Node] = set()
    for node in order:
        sources = producers[node]
        if node.op in VARIABLE_OPS or (node.op in _READ_OPS and sources and sources[0] in held):
            held.add(node)
        elif any(source in held or source in computed for source in sources):
            computed.add(node)
        varying = [source for source in sources if source.op != "Const"]
        follows = bool(varying) and all(source in support for source in varying)
        if follows or node.op in _SET_UP_OPS:
            support.add(node)

    # Initial values, optimizer slots and the like: only support uses them. A loss is not among
    # them, though only the gradients use it, as it is computed from the variables.
    needed: set[Node] = set()
    consumed = {source for sources in producers.values() for source in sources}
    for node in reversed(order):
        is_used = node in consumed or (node in held and bool(node.inputs))
        if is_used and node not in needed and node not in computed:
            support.add(node)
        if node not in support:
            needed.update(producers[node])
    return support
