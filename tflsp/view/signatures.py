"""The signature graphs that the page offers."""

from collections.abc import Sequence

from tflsp.analysis.outputs import PIPELINE_OP, STATE_OP, ranked_outputs
from tflsp.analysis.signatures.inlining import graph_behind, signature_graph
from tflsp.analysis.signatures.signature_graph import SignatureGraph
from tflsp.graph.op_kinds import SHAPE_OPS, VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.saved_model.meta_graph import default_first, meta_graph_of
from tflsp.syntax.nodes import Node
from tflsp.variables.restores import variable_type
from tflsp.view.auxiliary_nodes import is_measure
from tflsp.view.raw_graph import RawGraph

# Beyond this, finding the layers takes longer than all else, so it waits until the user asks.
MOST_MODEL_NODES = 40_000
_FED_OPS = ("Placeholder", "Unstage")
# A variable has the depth 1, and the node that reads it 2.
_DEPTH_OF_A_READ = 2


def is_huge_without_signature(raw: RawGraph) -> bool:
    """Return whether a graph has no signature, and too many nodes to look for layers unasked."""
    size = len(raw.graph.body.nodes) - len(raw.auxiliary)
    return size > MOST_MODEL_NODES and not meta_graph_of(raw.graph).signatures


def signature_graphs(
    raw: RawGraph, first: str | None = None, fetched: Sequence[str] = ()
) -> list[SignatureGraph]:
    """Return each signature's graph, with `first` or else the serving signature first.

    A graph without signatures gives one: what lies between its inputs and its likely outputs,
    and the `fetched` nodes too.
    """
    meta = meta_graph_of(raw.graph)
    if first is not None:
        first = meta.signature(first).key
    if not meta.signatures:
        outputs = list(dict.fromkeys((*fetched, *_outputs(raw))))
        return [graph_behind(raw.snapshot, raw.graph, outputs, _inputs(raw))]
    keys = sorted(default_first(meta.signatures), key=lambda key: key != first)
    return [signature_graph(raw.snapshot, raw.graph, key) for key in keys]


def _inputs(raw: RawGraph) -> list[str]:
    """Return the placeholders, used or not, and the nodes that read from an input pipeline."""
    body = raw.graph.body
    ops = {op for op in body.op_names if op in _FED_OPS or PIPELINE_OP.fullmatch(op)}
    return [node.name for node in body.nodes if node.op in ops and node not in raw.auxiliary]


def _outputs(raw: RawGraph) -> list[str]:
    """Return the likely outputs. In a training graph, they are followed by its losses."""
    ranked = ranked_outputs(raw.snapshot, raw.graph, raw.top_level)
    outputs = [output.node for output in ranked if not output.role]
    if any(output.role == "gradient" for output in ranked):
        outputs = _trained_outputs(raw, outputs) or outputs
    return [node.name for node in outputs]


def _trained_outputs(raw: RawGraph, likely: list[Node]) -> list[Node]:
    """Return the likely outputs and the measures that depend on a variable.

    A loss may have any name, so the deepest results that read further variables are added.
    """
    needs = raw.top_level.prerequisites
    order = [node for node in raw.top_level.order if node not in raw.auxiliary]
    # For each node that depends on a variable, the longest path from one.
    depths: dict[Node, int] = {}
    for node in order:
        earlier = [depths[source] for source in needs[node] if source in depths]
        if earlier or node.op in VARIABLE_OPS:
            depths[node] = 1 + max(earlier, default=0)
    in_use = {source for node in order for source in raw.top_level.producers[node]}
    unread = (node for node in depths if node not in in_use and node.op not in SHAPE_OPS)
    results = [n for n in unread if depths[n] > _DEPTH_OF_A_READ and not STATE_OP.fullmatch(n.op)]
    outputs = [node for node in likely if node in depths] + list(filter(is_measure, results))

    drawn: set[Node] = set()

    def draw(nodes: list[Node]) -> list[Node]:
        """Add the nodes and all that they need to `drawn`, and return those that are new there."""
        found, _ = dependency_order(nodes, lambda n: [] if n in drawn else needs[n])
        new = [node for node in found if node not in drawn]
        drawn.update(new)
        return new

    draw(outputs)
    for node in sorted(results, key=lambda node: -depths[node]):
        # A scalar variable is a counter, and no weight.
        if any(new.op in VARIABLE_OPS and variable_type(new).shape for new in draw([node])):
            # TF-Slim puts a `CheckNumerics` after the loss.
            outputs.append(needs[node][0] if node.op == "CheckNumerics" and needs[node] else node)
    return list(dict.fromkeys(outputs))
