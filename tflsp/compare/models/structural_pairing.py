"""Pairing the nodes of two signature graphs by their place in the computation.

Pairs spread from the inputs and the outputs to their neighbours. The closest likeness is always
tried first, so an inserted layer is left over and a changed op still finds its twin. Each pair's
neighbours are looked at once for each degree of likeness, which keeps the time linear.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator

from tflsp.analysis.signatures.signature_graph import InlinedNode, InlinedTensor, SignatureGraph
from tflsp.graph.identities import look_through
from tflsp.graph.op_kinds import PASSING_OPS, VALUE_OPS
from tflsp.support.names import without_numbers

_DEGREES_OF_LIKENESS = 4


def pair_by_structure(old: SignatureGraph, new: SignatureGraph) -> dict[InlinedNode, InlinedNode]:
    """Return the new twin of each old node that has one, in branches and loops too.

    A variable may pair with a constant. Nodes that only pass a value on are not paired.
    """
    before, after = _Side(old), _Side(new)
    pairs: dict[InlinedNode, InlinedNode] = {}
    queues: list[deque[tuple[InlinedNode | None, InlinedNode | None]]] = [
        deque([(None, None)]) for _ in range(_DEGREES_OF_LIKENESS)
    ]
    while any(queues):
        degree = next(index for index, queue in enumerate(queues) if queue)
        one, other = queues[degree].popleft()
        candidates = after.unpaired_neighbours(other, degree)
        for key, nodes in before.unpaired_neighbours(one, degree).items():
            for node, twin in zip(nodes, candidates.get(key, ()), strict=False):
                if node not in before.paired and twin not in after.paired:
                    pairs[node] = twin
                    before.paired.add(node)
                    after.paired.add(twin)
                    for queue in queues:
                        queue.append((node, twin))
    return pairs


class _Side:
    """One of the two graphs. None stands for the signature, the neighbour of its tensors."""

    def __init__(self, graph: SignatureGraph) -> None:
        self.paired: set[InlinedNode] = set()
        self._graph = graph
        self._sources: dict[InlinedTensor, InlinedTensor] = {}
        self._readers: dict[InlinedNode, list[tuple[Hashable, InlinedNode]]] = defaultdict(list)
        for node in graph.data_nodes:
            if node.op not in PASSING_OPS:
                for index, tensor in enumerate(node.inputs):
                    if tensor is not None:
                        self._readers[self._source(tensor).node].append((("reader", index), node))

    def unpaired_neighbours(
        self, node: InlinedNode | None, degree: int
    ) -> dict[Hashable, list[InlinedNode]]:
        """Return a node's unpaired neighbours, by their edge to it and by their `_likeness`."""
        found: dict[Hashable, list[InlinedNode]] = defaultdict(list)
        for role, neighbour in self._neighbours(node):
            if neighbour not in self.paired:
                found[role, self._likeness(neighbour, degree)].append(neighbour)
        return found

    def _source(self, tensor: InlinedTensor) -> InlinedTensor:
        return look_through(
            tensor, lambda t: t.same_input if t.node.op in PASSING_OPS else None, self._sources
        )

    def _neighbours(self, node: InlinedNode | None) -> Iterator[tuple[Hashable, InlinedNode]]:
        tensors: list[tuple[Hashable, InlinedTensor | None]] = []
        if node is None:
            for role, named in (("input", self._graph.inputs), ("output", self._graph.outputs)):
                # A lone tensor is the same one under any key.
                tensors += (((role, key if len(named) > 1 else ""), named[key]) for key in named)
        else:
            yield from self._readers.get(node, ())
            tensors += enumerate(node.inputs)
            for region in node.regions:
                tensors += (((region.attr, i), result) for i, result in enumerate(region.results))
        yield from ((role, self._source(tensor).node) for role, tensor in tensors if tensor)

    def _likeness(self, node: InlinedNode, degree: int) -> Hashable:
        """Return what two nodes must share: less with each degree."""
        is_value = node.op in VALUE_OPS
        if degree == 3:
            return is_value
        op = "Const" if is_value else node.op
        if degree == 2:
            return op
        shape = str(self._graph.type_of(InlinedTensor(node)).shape)
        if degree == 1:
            return op, shape
        return op, shape, without_numbers(node.qualified_name)
