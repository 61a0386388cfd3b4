"""The part of a graph that must run to compute some tensors."""

from collections.abc import Collection, Iterable, Iterator

from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import TABLE_INITIALIZER_PREFIXES, is_table_op
from tflsp.graph.order import dependency_order
from tflsp.support.names import did_you_mean, quoted
from tflsp.syntax.nodes import Node

# Placeholders, the arguments of a function that was dumped as a graph, and the ends of input
# pipelines: what lies before those reads files or waits.
_INPUT_OPS = ("Placeholder", "_Arg", "QueueDequeue", "IteratorGetNext", "Unstage")


class BrokenGraphError(TflspError):
    """The graph cannot run, whatever it is fed."""


def must_be_fed(node: Node) -> bool:
    """Return whether a node is a placeholder without a default, or the end of an input pipeline."""
    return node.op.startswith(_INPUT_OPS) and node.op != "PlaceholderWithDefault"


def node_named(graph: Graph, tensor: str) -> Node:
    """Return the top-level node behind `name` or `name:1`; raise if there is none."""
    node = graph.body.producer(tensor)
    if node is None:
        name = graph.body.producer_name(tensor)
        hint = did_you_mean(name, graph.body.by_name)
        raise BrokenGraphError(f"{quoted(name)} names no node{hint}")
    return node


def needed_nodes(graph: Graph, roots: Iterable[Node], fed: Collection[str]) -> list[Node]:
    """Return `roots` and all that they depend on, in order, stopping at the nodes in `fed`."""

    def producers(node: Node) -> Iterator[Node]:
        for text in () if node.name in fed else node.inputs:
            producer = graph.body.producer(text)
            if producer is None:
                raise BrokenGraphError(f"input {quoted(text)} of {quoted(node.name)} names no node")
            yield producer

    return dependency_order(roots, producers)[0]


def called_functions(graph: Graph, caller: Body) -> list[Body]:
    """Return the functions that can run when the nodes of `caller` do."""
    with_gradients = any("SymbolicGradient" in body.op_names for body in graph.bodies)
    return graph.calls.reachable([caller], with_gradients)[:-1]


def table_initializers(graph: Graph, needed: list[Node], fed: Collection[str]) -> list[Node]:
    """Return the other nodes that fill the lookup tables among `needed`, without any input."""
    tables = [node for node in needed if is_table_op(node.op)]
    users = dict.fromkeys(user for table in tables for user in graph.body.consumers(table.name))
    already_needed = set(needed)
    return [u for u in users if u not in already_needed and _initializes_table(graph, u, fed)]


def _initializes_table(graph: Graph, node: Node, fed: Collection[str]) -> bool:
    ops = {node.op}.union(*(body.op_names for body in called_functions(graph, Body([node]))))
    if not any(op.startswith(TABLE_INITIALIZER_PREFIXES) for op in ops):
        return False
    ancestors = needed_nodes(graph, [node], fed)
    ops.update(ancestor.op for ancestor in ancestors)
    # A saver fills tables too, from a checkpoint whose path is fed.
    is_saver = any(op.startswith("Restore") for op in ops)
    return not is_saver and not any(ancestor.name in fed for ancestor in ancestors)
