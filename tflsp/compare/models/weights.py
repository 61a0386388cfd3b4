"""The differences between the values of two models' weights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tflsp.analysis.signatures.layers import Layer, Weight
from tflsp.analysis.signatures.signature_graph import InlinedNode, InlinedTensor
from tflsp.analysis.snapshot import Snapshot
from tflsp.compare.changes import Change
from tflsp.compare.constants import largest_difference, tensor_digest
from tflsp.compare.models.computation import Computation
from tflsp.compare.stablehlo import results_from_argument
from tflsp.engine.stablehlo import MODULE_ATTR, MODULE_OP
from tflsp.graph.model import Graph
from tflsp.graph.places import name_of
from tflsp.graph.values import fill_tensor
from tflsp.support.names import quoted, without_scope
from tflsp.support.wording import listed
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos
from tflsp.variables.values import VariableValues


class WeightValues:
    """The values of one model's weights: constants, and variables from its checkpoint."""

    def __init__(self, snapshot: Snapshot, graph: Graph, with_checkpoint: bool) -> None:
        found = snapshot.checkpoints.found if with_checkpoint else ()
        self.problem = next(
            (checkpoint.problem for checkpoint in found if checkpoint.problem), None
        )
        self.checkpoints = () if self.problem else found
        self._variables = VariableValues(graph, self.checkpoints)
        self.known_digests: dict[Node, bytes] = {}

    def has(self, node: InlinedNode) -> bool:
        """Return whether a node is a constant, or a variable whose value can be read."""
        return node.op == "Const" or self._variables.fits(node.node)

    def tensors(self, weights: Sequence[Weight]) -> Iterator[Proto]:
        """Yield the `TensorProto` of each weight. All must be readable."""
        for weight in weights:
            tensor = protos.TensorProto()
            if weight.is_variable:
                fill_tensor(tensor, self._variables.value(weight.node.node), weight.type.dtype)
            else:
                tensor = weight.node.node.attrs["value"].value.tensor
            yield tensor

    def digests(self, weights: Iterable[Weight]) -> dict[Node, bytes]:
        """Return the digests read so far, after reading these weights."""
        unread = [w for w in weights if w.node.node not in self.known_digests and self.has(w.node)]
        for weight, tensor in zip(unread, self.tensors(unread), strict=True):
            self.known_digests[weight.node.node] = tensor_digest(tensor)
        return self.known_digests


def weight_differences(
    old: WeightValues, new: WeightValues, pairs: Iterable[tuple[Weight, Weight]]
) -> dict[tuple[Node, Node], float | None]:
    """Return the pairs whose values differ, with the largest difference if they are numbers."""
    known = {
        (a.node.node, b.node.node): (a, b) for a, b in pairs if old.has(a.node) and new.has(b.node)
    }
    for nodes in list(known):
        digest = old.known_digests.get(nodes[0])
        if digest is not None and digest == new.known_digests.get(nodes[1]):
            del known[nodes]
    before = old.tensors([weight for weight, _ in known.values()])
    after = new.tensors([weight for _, weight in known.values()])
    return {
        nodes: largest_difference(one, other)
        for nodes, one, other in zip(known, before, after, strict=True)
        if tensor_digest(one) != tensor_digest(other)
    }


def is_only_carried(side: Computation, variable: InlinedNode) -> bool:
    """Return whether a StableHLO module only passes a variable's value on, to be stored again.

    Keras on JAX does so with the random state of dropout, which differs between two exports.
    """
    if not any(node.op == MODULE_OP for node in side.nodes):
        return False
    pending = [InlinedTensor(variable)]
    for tensor in pending:
        if tensor in side.outputs.values():
            return False
        for node, index in side.readers.get(tensor, ()):
            ports: set[int] | None = None
            if node.op == "ReadVariableOp":
                ports = {0}
            elif node.op == "AssignVariableOp" and side.sources(node)[0] == pending[0]:
                ports = set()
            elif node.op == MODULE_OP and isinstance(
                module := side.normalizer.attr(node.node, MODULE_ATTR), str
            ):
                ports = results_from_argument(module, index, len(node.inputs))
            if ports is None:
                return False
            pending += {InlinedTensor(node, port) for port in ports} - set(pending)
    return True


def weight_changes(
    pairs: Iterable[tuple[Layer, Weight, Weight]],
    differences: Mapping[tuple[Node, Node], float | None],
) -> Iterator[Change]:
    """Yield one change for each layer among the `pairs`, which all have `differences`."""
    by_layer: dict[Layer, dict[tuple[Node, Node], tuple[InlinedNode, InlinedNode]]] = {}
    for layer, before, after in pairs:
        first_call = layer.calls[0] if layer.calls else layer
        changed = by_layer.setdefault(first_call, {})
        changed[before.node.node, after.node.node] = before.node, after.node
    for layer, changed in by_layer.items():
        names = listed([quoted(without_scope(new.name)) for _, new in changed], most=6)
        message = f"weights of layer {quoted(layer.name)} changed: {names}"
        if sizes := [size for nodes in changed if (size := differences[nodes]) is not None]:
            message += f", largest difference {max(sizes):.6g}"
        old, new = next(iter(changed.values()))
        places, subjects = (name_of(old.node), name_of(new.node)), tuple(changed.values())
        yield Change("weights", layer.name, new.body.name, message, *places, subjects=subjects)
