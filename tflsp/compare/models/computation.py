"""A signature graph, reduced to what decides its results.

Left out are names, devices, attrs that hold their defaults, and nodes that only pass a value on.
A constant counts as part of the node that reads it, and of a weight only the type counts. Of
control edges, only their effects count: the order of reads and writes, and whether a node runs.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from tflsp.analysis.signatures.layers import Layer, Weight, layers_of
from tflsp.analysis.signatures.signature_graph import (
    ARGUMENT_OP,
    InlinedNode,
    InlinedTensor,
    SignatureGraph,
)
from tflsp.analysis.signatures.state import StateAccesses
from tflsp.compare.attrs import Normalizer
from tflsp.graph.call_graph import must_compile
from tflsp.graph.identities import look_through
from tflsp.graph.op_kinds import PASSING_OPS, SWITCH_OPS, VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.support.names import without_scope
from tflsp.variables.restores import variable_type

_NAMING_ATTRS = frozenset({"shared_name", "container", "debug_name", "use_node_name_sharing"})
_RANDOM_OP = re.compile(r"Random|Multinomial|TruncatedNormal|Stateful(Uniform|Standard)")


class Content(NamedTuple):
    """What a node computes from its inputs. `values` has an entry for each input.

    That entry is a weight's type or a constant's digest; None for a computed or a fed input.
    `context` is which argument of a branch or a loop the node is, or whether XLA compiles a random
    op, which then gives other numbers.
    """

    op: str
    attrs: frozenset[tuple[str, Hashable]]
    values: tuple[Hashable, ...]
    context: Hashable


class Dependency(NamedTuple):
    """A node that decides another's result without being its input.

    `order`: it uses the same state before the other does. `region`: it is the branch or the loop
    whose function number `detail` holds the other. `condition`: the other runs only if this node,
    which depends on a `Switch`, has run.
    """

    kind: Literal["order", "region", "condition"]
    node: InlinedNode
    detail: Hashable = None


class Computation:
    """The computing `nodes` of a signature graph, in an order that depends on no name.

    `members` has each layer's nodes. A node that runs for its effect outside any layer, such as an
    assertion, is a layer of its own here.
    """

    def __init__(
        self,
        graph: SignatureGraph,
        normalizer: Normalizer,
        output_keys: Sequence[str],
        state_ranks: dict[Hashable, int],
        depth: int | None = None,
    ) -> None:
        """`state_ranks` numbers the model's state by its first use, and gains what is used here."""
        self.graph = graph
        self.accesses = StateAccesses(graph)
        self.normalizer = normalizer
        self.input_keys = {t: key for key, t in graph.inputs.items() if t and not t.node.inputs}
        self._fed = {tensor.node for tensor in self.input_keys}
        layers = self.layers = layers_of(graph, depth)
        self.weights = {weight.node: weight for layer in layers for weight in layer.weights}
        self._passed: dict[InlinedTensor, InlinedTensor] = {}
        for node in graph.nodes:
            if node.op in VARIABLE_OPS:
                self.weights[node] = Weight(node, variable_type(node.node))

        self.outputs = {key: self.source(graph.outputs[key]) for key in output_keys}
        order = self._order(state_ranks)
        for holder in filter(self.accesses.holders.__contains__, order):
            state_ranks.setdefault(self.accesses.holders[holder], len(state_ranks))
        self.nodes = list(filter(self._computes, order))
        self._conditions = self._find_conditions()
        self.contents = {node: self._content(node) for node in self.nodes}
        self.layer_of: dict[InlinedNode, Layer] = {}
        self.members: dict[Layer, list[InlinedNode]] = {}
        for node in self.nodes:
            self.members.setdefault(self._find_layer(node, layers.layer_of(node)), []).append(node)

    def source(self, tensor: InlinedTensor | None) -> InlinedTensor | None:
        """Return the tensor before all the nodes that pass it on."""
        if tensor is None or tensor.node.op not in PASSING_OPS:
            return tensor
        return look_through(
            tensor, lambda t: t.same_input if self._passes_on(t.node) else None, self._passed
        )

    def sources(self, node: InlinedNode) -> list[InlinedTensor | None]:
        """Return where a node's inputs come from, then the results of its branches or its loop."""
        if node.op == ARGUMENT_OP:
            return []
        return [self.source(tensor) for tensor in (*node.inputs, *node.region_results)]

    @cached_property
    def readers(self) -> dict[InlinedTensor | None, list[tuple[InlinedNode, int]]]:
        """The computing nodes that have each tensor among their `sources`, with its index there."""
        found: dict[InlinedTensor | None, list[tuple[InlinedNode, int]]] = {}
        for node in self.nodes:
            for index, tensor in enumerate(self.sources(node)):
                found.setdefault(tensor, []).append((node, index))
        return found

    def value_of(self, tensor: InlinedTensor | None) -> Hashable:
        """Return a weight's type or a constant's digest; None for any other tensor."""
        if tensor is None or tensor.node in self._fed:
            return None
        if weight := self.weights.get(tensor.node):
            return weight.type
        return (
            self.normalizer.attr(tensor.node.node, "value") if tensor.node.op == "Const" else None
        )

    def weights_of(self, layer: Layer) -> list[Weight]:
        """Return the weights that a layer reads, in the order of their use."""
        read = (t.node for node in self.members[layer] for t in self.sources(node) if t)
        return [self.weights[node] for node in dict.fromkeys(read) if node in self.weights]

    def dependencies(self, node: InlinedNode) -> Iterator[Dependency]:
        """Yield what a computing node depends on, besides its `sources`."""
        for earlier in self.accesses.awaited.get(node, ()):
            yield Dependency("order", earlier)
        if owner := node.region.owner:
            yield Dependency("region", owner, owner.regions.index(node.region))
        if self._conditions:
            passive = (p if not self._computes(p) else None for p in node.producers)
            for index, each in enumerate((node, *passive)):
                for source, port in self._conditions.get(each, ()) if each else ():
                    yield Dependency("condition", source, (index, port))

    def _order(self, state_ranks: dict[Hashable, int]) -> list[InlinedNode]:
        """Return what the outputs need, then the effects, sorted by what they work on."""

        def needs(node: InlinedNode) -> list[InlinedNode]:
            return [tensor.node for tensor in self.sources(node) if tensor]

        needed = dependency_order([t.node for t in self.outputs.values() if t], needs)[0]
        ranks = {node: rank for rank, node in enumerate(needed)}
        others = [node for node in self.graph.nodes if node not in ranks]
        for node in others:
            if (state := self.accesses.holders.get(node)) in state_ranks:
                ranks[node] = len(needed) + state_ranks[state]
            else:
                ranks[node] = max((ranks.get(source, -1) for source in node.producers), default=-1)
        computing = list(filter(self._computes, others))
        read = {source for node in computing for source in needs(node)}
        effects = [node for node in computing if node not in read]
        effects.sort(key=lambda node: ([ranks[source] for source in node.producers], node.op))
        return dependency_order([*needed, *effects, *others], needs)[0]

    def _find_conditions(self) -> dict[InlinedNode, set[InlinedTensor]]:
        """Return the tensors after a `Switch` that each node waits for by control edges.

        In TensorFlow 1, that is all that ties a constant or an effect to its branch. Port -1 stands
        for a node as a whole.
        """
        conditional: set[InlinedNode] = set()
        found: dict[InlinedNode, set[InlinedTensor]] = {}
        for node in self.graph.nodes:
            earlier = (*node.producers, *node.control_inputs)
            if node.op not in SWITCH_OPS and conditional.isdisjoint(earlier):
                continue
            conditional.add(node)
            awaited = found[node] = set()
            for control in conditional.intersection(node.control_inputs):
                if self._computes(control):
                    awaited.add(InlinedTensor(control, -1))
                else:
                    awaited.update(found[control], filter(None, self.sources(control)))
            if not self._computes(node):
                awaited.update(*(found.get(p, ()) for p in node.producers if not self._computes(p)))
        return found

    def _passes_on(self, node: InlinedNode) -> bool:
        if node.op not in PASSING_OPS or node in self._fed or None in node.inputs:
            return False
        # If this graph writes a variable, it matters when the variable is read.
        return node not in self.accesses.awaited

    def _computes(self, node: InlinedNode) -> bool:
        is_value = node in self.weights or node in self._fed or node.op == "Const"
        return not (is_value or node.op == "NoOp" or self._passes_on(node))

    def _content(self, inlined: InlinedNode) -> Content:
        node = inlined.node
        attrs = (
            (key, self.normalizer.attr(node, key))
            for key in node.attrs
            if not _is_name(inlined, key)
            and not (inlined.regions and _describes_region(inlined, key))
        )
        values = tuple(map(self.value_of, self.sources(inlined)))
        if node.op == "Assert":
            # Its message quotes the names of nodes.
            values = values[:1] + (None,) * (len(values) - 1)
        context: Hashable = None
        if inlined.is_argument:
            context = inlined.region.attr, inlined.region.arguments.index(inlined)
        elif _RANDOM_OP.search(node.op):
            context = any(map(must_compile, inlined.calls))
        return Content(node.op, frozenset(a for a in attrs if a[1] is not None), values, context)

    def _find_layer(self, node: InlinedNode, layer: Layer | None) -> Layer:
        if layer is None:
            outer = node.outermost
            name = outer.qualified_name
            layer = self.layer_of.setdefault(outer, Layer(name, without_scope(name)))
        self.layer_of[node] = layer
        return layer


def _is_name(node: InlinedNode, key: str) -> bool:
    """Return whether an attr is only a name. A dataset's counts the datasets of its process."""
    return key in _NAMING_ATTRS or (key == "metadata" and "Dataset" in node.op)


def _describes_region(node: InlinedNode, key: str) -> bool:
    """Return whether an attr only names a function, or states what follows from its nodes."""
    return key == "output_shapes" or any(region.attr == key for region in node.regions)
