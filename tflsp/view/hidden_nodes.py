"""The nodes of a signature graph that take no room in its picture, and the edges around them."""

from collections.abc import Container

from tflsp.analysis.signatures.signature_graph import (
    ARGUMENT_OP,
    InlinedNode,
    InlinedTensor,
    SignatureGraph,
    origin,
)
from tflsp.graph.op_kinds import ENTER_OPS, PASSING_OPS, SWITCH_OPS, TABLE_OPS, VALUE_OPS

STORING_OPS = VALUE_OPS | TABLE_OPS
# Applied to a weight, these are only its way into a branch or a loop, or its decoding.
_WEIGHT_PASSING_OPS = SWITCH_OPS | ENTER_OPS | {"Dequantize"}
# A node that waits for more is drawn, or each of its consumers would get all of those edges.
_MOST_AWAITED = 16


class HiddenNodes:
    """`NoOp`s, and the nodes that only pass a value on. Those in `kept` are never hidden."""

    def __init__(self, graph: SignatureGraph, kept: Container[InlinedNode]) -> None:
        # For each hidden node, the tensors that it passes on, from nodes that are not hidden.
        self._sources: dict[InlinedNode, list[InlinedTensor]] = {}
        # For each hidden node, the computing nodes that it waits for.
        self._awaited: dict[InlinedNode, list[InlinedNode]] = {}
        earlier: set[InlinedNode] = set()
        for node in graph.nodes:
            passed = None if node in kept else self._passed_on(node)
            # A dangling input and a cycle are faults, which should be seen.
            if passed is not None and all(tensor and tensor.node in earlier for tensor in passed):
                awaited = self.control_inputs(node)
                if len(awaited) <= _MOST_AWAITED:
                    self._sources[node] = [self.source(tensor) for tensor in passed if tensor]
                    self._awaited[node] = awaited
            earlier.add(node)

    def __contains__(self, node: InlinedNode) -> bool:
        return node in self._sources

    def source(self, tensor: InlinedTensor) -> InlinedTensor:
        """Return the tensor that a hidden node passes on; any other tensor as it is."""
        sources = self._sources.get(tensor.node)
        return sources[min(tensor.port, len(sources) - 1)] if sources else tensor

    def control_inputs(self, node: InlinedNode) -> list[InlinedNode]:
        """Return the computing nodes that a node waits for, itself or through hidden inputs."""
        found = [self.source(InlinedTensor(each)).node for each in node.control_inputs]
        for each in (*node.producers, *node.control_inputs):
            found += self._awaited.get(each, ())
        return [n for n in dict.fromkeys(found) if n not in self and n.op not in STORING_OPS]

    def _passed_on(self, node: InlinedNode) -> list[InlinedTensor | None] | None:
        """Return the inputs that a node only passes on; None if it does more."""
        if node.op == "NoOp":
            return []
        if not node.inputs:
            return None
        if node.op in PASSING_OPS:
            return node.inputs
        if node.op == ARGUMENT_OP:
            return None if origin(InlinedTensor(node)) == (node, 0) else node.inputs
        if node.op in _WEIGHT_PASSING_OPS and (first := node.inputs[0]):
            return [first] if self.source(first).node.op in STORING_OPS else None
        return None
