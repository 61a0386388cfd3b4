"""Splits the outputs of a graph that updates state into groups that can be fetched together.

Fetched together, an output that reads a variable races with one that updates it, as a metric does
with its update op, or two signatures that draw from one random generator.
"""

from collections.abc import Sequence

from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.analysis.signatures.signature_graph import SignatureGraph
from tflsp.analysis.signatures.state import StateAccesses
from tflsp.analysis.snapshot import Snapshot
from tflsp.execution.state import state_ops
from tflsp.execution.subgraph import needed_nodes, node_named
from tflsp.graph.model import Graph
from tflsp.graph.references import source_name
from tflsp.syntax.nodes import Node

# TensorFlow prepares the whole graph again for each group, so their number must not grow with it.
_MOST_GROUPS = 16


def fetch_groups(
    snapshot: Snapshot, graph: Graph, fetches: Sequence[str], fed: Sequence[str]
) -> list[list[str]]:
    """Group top-level tensors by the updates that they need. Those that need none come first."""
    cut = set(map(source_name, fed))
    needed = needed_nodes(graph, [node_named(graph, fetch) for fetch in fetches], cut)
    updating = _updating_nodes(graph_behind(snapshot, graph, fetches, fed)) if fetches[1:] else ()
    bits = {node: 1 << index for index, node in enumerate(updating)}
    updates: dict[str, int] = {}
    for node in (node for node in needed if bits and node.name not in cut):
        updates[node.name] = bits.get(node, 0)
        for text in node.inputs:
            updates[node.name] |= updates.get(graph.body.producer_name(text), 0)
    by_updates: dict[int, list[str]] = {}
    for fetch in fetches:
        by_updates.setdefault(updates.get(graph.body.producer_name(fetch), 0), []).append(fetch)
    groups: list[list[str]] = [[] for _ in range(min(len(by_updates), _MOST_GROUPS))]
    for index, key in enumerate(sorted(by_updates)):
        groups[min(index, _MOST_GROUPS - 1)] += by_updates[key]
    return groups


def _updating_nodes(run: SignatureGraph) -> dict[Node, None]:
    """Return the top-level nodes that write state which outlives a run, unlike a tensor array."""
    accesses = StateAccesses(run)
    ops = state_ops(run.snapshot.ops_in(run.graph), {holder.op for holder in accesses.holders})
    lasting = {state for holder, state in accesses.holders.items() if holder.op in ops}
    writers = (node for node, states in accesses.written.items() if not lasting.isdisjoint(states))
    return dict.fromkeys(node.top_level_node for node in writers)
