"""The differences between the layers of two signature graphs, at most one for each layer."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from tflsp.analysis.signatures.layers import Layer, Weight
from tflsp.analysis.signatures.signature_graph import InlinedNode, InlinedTensor
from tflsp.compare.changes import Change, Kind, from_to, joined, removed_after
from tflsp.compare.graphs.pairing import matches
from tflsp.compare.models.computation import Computation, Dependency
from tflsp.compare.models.layer_pairing import layer_stem, pair_layers
from tflsp.compare.models.node_differences import (
    NodeDifference,
    node_differences,
    op_list,
    pair_layer_nodes,
    stored_text,
)
from tflsp.compare.models.structural_pairing import pair_by_structure
from tflsp.graph.places import name_of
from tflsp.support.names import quoted, without_scope
from tflsp.support.wording import counted, listed
from tflsp.syntax.nodes import Node

_MOST_LISTED = 3
_DEPENDENCY_CHANGES = {
    "order": "the order of reads and writes changed at {}",
    "region": "{} moved to another branch or loop",
    "condition": "{} runs under another condition",
}


class LayerComparison:
    """The comparison of two signature graphs.

    `twins` pairs the nodes of the layers that compute the same, and `pairs` all the layers.
    """

    def __init__(
        self,
        old: Computation,
        new: Computation,
        input_keys: Mapping[str, str],
        read_digests: Callable[[], Mapping[Node, bytes]],
    ) -> None:
        """`input_keys` gives each old input's new key, and `read_digests` the weights' digests."""
        self.old, self.new = old, new
        self._input_keys = input_keys
        self._changed: set[Layer] = set()
        self._unpaired: set[Layer] = set()
        self._listed: set[Layer] = set()
        self.pairs: dict[Layer, Layer] = {}
        self.twins = dict(zip(old.nodes, new.nodes, strict=False))
        # Names alone decide what a layer is, so equal graphs may have different layers.
        self._is_equal = list(old.contents.values()) == list(new.contents.values()) and not any(
            self._rewirings(old.nodes)
        )
        if self._is_equal:
            self.pairs = {old.layer_of[a]: new.layer_of[b] for a, b in self.twins.items()}
            return
        self.pairs = pair_layers(old, new, read_digests())
        self._unpaired = {*old.members, *new.members} - {*self.pairs, *self.pairs.values()}
        self.twins = {}
        for before, after in self.pairs.items():
            olds, news = old.members[before], new.members[after]
            if Counter(map(self._content, olds)) == Counter(map(self._content, news)):
                self.twins.update(matches(olds, news, self._content))
            else:
                self._changed.add(before)
        self._listed = self._unpaired | self._changed | {self.pairs[a] for a in self._changed}

    def changes(self) -> Iterator[Change]:
        """Yield the added, removed and changed layers in execution order."""
        if self._is_equal:
            return
        removed = removed_after(self.old.members, self.pairs)
        olds = {after: before for before, after in self.pairs.items()}
        reported: set[tuple[str, ...]] = set()
        for after in (None, *self.new.members):
            if after is not None and after not in olds:
                yield self._unpaired_change("added", self.new, after, None)
            elif after is not None and (found := self._differences(olds[after], after)):
                # A change to a shared layer is in each of its calls.
                key = (after.name, *(each.text for each in found))
                if key not in reported:
                    reported.add(key)
                    yield _layer_change(olds[after], after, found)
            for layer in removed.get(after, ()):
                yield self._unpaired_change("removed", self.old, layer, after)

    def all_twins(self) -> dict[InlinedNode, InlinedNode]:
        """Return `twins`, and the nodes of changed layers that take one another's place."""
        twins = dict(self.twins)
        for before in self._changed:
            olds, news = self.old.members[before], self.new.members[self.pairs[before]]
            found = pair_layer_nodes(self.old, self.new, olds, news, self._node_pairs)
            twins.update(found.equal + found.with_same_op)
            twins.update(zip(found.only_old, found.only_new, strict=False))
        return twins

    def weight_pairs(self) -> Iterator[tuple[Layer, Weight, Weight]]:
        """Yield the old and new weights that play the same part, with the new one's layer."""
        old, new = self.old, self.new
        found = []
        for node, twin in self.twins.items():
            for one, other in zip(old.sources(node), new.sources(twin), strict=True):
                if one and other and one.node in old.weights and other.node in new.weights:
                    found.append(
                        (new.layer_of[twin], old.weights[one.node], new.weights[other.node])
                    )
        for before, after in self.pairs.items():
            if before in self._changed:
                alike = _pair_weights(old.weights_of(before), new.weights_of(after))
                found += ((after, *pair) for pair in alike)
        position = {layer: index for index, layer in enumerate(new.members)}
        yield from sorted(found, key=lambda entry: position[entry[0]])
        # A weight that is itself an output is in no layer.
        for one, (key, other) in zip(old.outputs.values(), new.outputs.items(), strict=True):
            if one and other and one.node in old.weights and other.node in new.weights:
                weights = old.weights[one.node], new.weights[other.node]
                if weights[0].type == weights[1].type:
                    yield Layer(key, key), *weights

    def resource_pairs(self) -> Iterator[tuple[Layer, InlinedNode, InlinedNode]]:
        """Yield the old and new tables and other resources that play the same part."""
        holders = [node for node in self.old.accesses.holders if node in self.old.contents]
        twins = self.all_twins() if holders else {}
        for node in holders:
            if (twin := twins.get(node)) is not None and twin.op == node.op:
                yield self.new.layer_of[twin], node, twin

    def source_change(self, one: InlinedTensor | None, other: InlinedTensor | None) -> str | None:
        """Return how two tensors differ in origin; None if not, or if a layer's change says so."""
        if self._is_same_source(one, other):
            return None
        return from_to(_source_text(self.old, one), _source_text(self.new, other))

    def _content(self, node: InlinedNode) -> Hashable:
        return self.old.contents.get(node) or self.new.contents[node]

    def _is_same_source(self, one: InlinedTensor | None, other: InlinedTensor | None) -> bool:
        if one is None or other is None:
            return one is other
        before, after = self.old.layer_of.get(one.node), self.new.layer_of.get(other.node)
        if before in self._unpaired or after in self._unpaired:
            return True
        if before is not None and before in self._changed:
            return self.pairs[before] is after
        if before is not None:
            return self.twins.get(one.node) is other.node and one.port == other.port
        if one in self.old.input_keys:
            key = self._input_keys.get(self.old.input_keys[one])
            return key is not None and key == self.new.input_keys.get(other)
        value = self.old.value_of(one)
        return value is not None and value == self.new.value_of(other)

    def _rewirings(self, nodes: Iterable[InlinedNode]) -> Iterator[NodeDifference]:
        """Yield the inputs and other dependencies that differ between nodes and their twins."""
        for node in nodes:
            twin = self.twins[node]
            sources = zip(self.old.sources(node), self.new.sources(twin), strict=True)
            for index, (one, other) in enumerate(sources):
                is_stored = self.old.value_of(one) and self.new.value_of(other)
                if not is_stored and not self._is_same_source(one, other):
                    texts = _source_text(self.old, one), _source_text(self.new, other)
                    text = f"input {index} of {twin.op} {from_to(*texts)}"
                    yield NodeDifference("inputs", text, node, twin, *texts)
            before, after = set(self.old.dependencies(node)), set(self.new.dependencies(twin))
            if before or after:
                for kind in sorted({d.kind for d in self._differing_dependencies(before, after)}):
                    text = _DEPENDENCY_CHANGES[kind].format(twin.op)
                    yield NodeDifference("inputs", text, node, twin)

    def _differing_dependencies(
        self, old: set[Dependency], new: set[Dependency]
    ) -> set[Dependency]:
        """Return those that only one side has; none if they involve a layer listed as changed."""
        if self._listed and (
            any(self.old.layer_of.get(each.node) in self._listed for each in old)
            or any(self.new.layer_of.get(each.node) in self._listed for each in new)
        ):
            return set()
        # A constant, a weight or an input has no twin, and cannot be a dependency that matters.
        followed = {d._replace(node=self.twins[d.node]) for d in old if d.node in self.twins}
        return followed ^ {each for each in new if each.node in self.new.contents}

    def _differences(self, before: Layer, after: Layer) -> list[NodeDifference]:
        olds, news = self.old.members[before], self.new.members[after]
        if before not in self._changed:
            return list(self._rewirings(olds))
        found = list(node_differences(self.old, self.new, olds, news, self._node_pairs))
        read = _layer_inputs(self.old, before), _layer_inputs(self.new, after)
        if len(read[0]) == len(read[1]):
            for one, other in zip(*read, strict=True):
                if text := self.source_change(one, other):
                    found.append(NodeDifference("inputs", f"input {text}", olds[0], news[0]))
        return found

    @cached_property
    def _node_pairs(self) -> dict[InlinedNode, InlinedNode]:
        return pair_by_structure(self.old.graph, self.new.graph)

    def _unpaired_change(
        self, kind: Kind, side: Computation, layer: Layer, near: Layer | None
    ) -> Change:
        nodes = side.members[layer]
        what = op_list(nodes)
        if layer.parameters:
            what += f"; {counted(layer.parameters, 'parameter')}"
        message = f"{kind} layer {quoted(layer.name)}{layer.call_mark} ({what})"
        if read := _layer_inputs(side, layer):
            names = dict.fromkeys(_source_text(side, tensor) for tensor in read)
            message += f" after {listed(list(names), most=_MOST_LISTED)}"
        place, function = name_of(nodes[-1].node), nodes[-1].body.name
        if kind == "added":
            added = tuple((None, node) for node in nodes)
            return Change(kind, layer.name, function, message, None, place, subjects=added)
        neighbour = None if near is None else name_of(self.new.members[near][-1].node)
        removed = tuple((node, None) for node in nodes)
        return Change(kind, layer.name, function, message, place, near=neighbour, subjects=removed)


def _layer_change(before: Layer, after: Layer, found: Sequence[NodeDifference]) -> Change:
    text = joined(list(dict.fromkeys(difference.text for difference in found)), _MOST_LISTED)
    is_renamed = layer_stem(before.short_name) != layer_stem(after.short_name)
    former_name = f" (was {quoted(before.name)})" if is_renamed else ""
    message = f"layer {quoted(after.name)}{after.call_mark}{former_name}: {text}"
    kind, _, node, twin, old, new, attr, _ = found[0]
    places = name_of(node.node), name_of(twin.node)
    subjects = tuple(pair for each in found for pair in each.subjects or [(each.node, each.twin)])
    return Change(
        kind, after.name, twin.body.name, message, *places, old, new, attr, subjects=subjects
    )


def _pair_weights(old: list[Weight], new: list[Weight]) -> list[tuple[Weight, Weight]]:
    """Pair weights of one type by name, then in order if as many are left on each side."""
    pairs = list(matches(old, new, lambda w: (w.type, without_scope(w.name))))
    taken = {weight for pair in pairs for weight in pair}
    left = [w for w in old if w not in taken], [w for w in new if w not in taken]
    before, after = (Counter(weight.type for weight in side) for side in left)
    alike = matches(*left, lambda weight: weight.type)
    return pairs + [pair for pair in alike if before[pair[0].type] == after[pair[0].type]]


def _layer_inputs(side: Computation, layer: Layer) -> list[InlinedTensor]:
    """Return the tensors that a layer takes from other layers and from the caller."""
    read = (tensor for node in side.members[layer] for tensor in side.sources(node) if tensor)
    return [
        tensor
        for tensor in dict.fromkeys(read)
        if tensor in side.input_keys or side.layer_of.get(tensor.node, layer) is not layer
    ]


def _source_text(side: Computation, tensor: InlinedTensor | None) -> str:
    if tensor is None:
        return "nothing"
    if tensor in side.input_keys:
        return f"input {quoted(side.input_keys[tensor])}"
    layer = side.layer_of.get(tensor.node)
    if layer is None:
        return stored_text(side, tensor)
    is_its_output = not tensor.port and side.source(layer.output) == tensor
    port = f":{tensor.port}" if tensor.port else ""
    if is_its_output:
        return quoted(layer.name) + layer.call_mark
    return quoted(f"{tensor.node.qualified_name}{port}")
