"""The differences in what two models compute: layers, signatures, assets, weights and state."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from tflsp.analysis.signatures.signature_graph import SignatureGraph
from tflsp.analysis.snapshot import Snapshot
from tflsp.compare.changes import Change
from tflsp.compare.folders import Folders, file_changes
from tflsp.compare.models.entry_points import EntryPoints, SavedFunction
from tflsp.compare.models.layer_pairing import layer_stem
from tflsp.compare.models.layers import LayerComparison
from tflsp.compare.models.state import StatePair, content_change, sharing_changes
from tflsp.compare.models.weights import is_only_carried, weight_changes, weight_differences
from tflsp.compare.signatures import (
    KeyComparison,
    KeyDifference,
    definition_differences,
    signature_change,
    signature_list_changes,
)
from tflsp.engine.client import Engine
from tflsp.graph.model import Graph
from tflsp.graph.places import Place
from tflsp.graph.tensors import TensorType
from tflsp.saved_model.folder import folders_of
from tflsp.saved_model.meta_graph import default_first, meta_graph_of
from tflsp.support.garbage_collection import paused_collector
from tflsp.support.names import quoted
from tflsp.support.wording import listed, plural
from tflsp.syntax.nodes import Node


@dataclass
class SignatureComparison:
    """The comparison of one old and one new signature, and all the changes that concern it."""

    layers: LayerComparison
    inputs: KeyComparison
    outputs: KeyComparison
    changes: list[Change]


@dataclass
class ModelChanges:
    """The result of comparing two models.

    `gaps` say what should have been compared but could not be read, and `notes` what else the user
    should know.
    """

    changes: list[Change] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    signatures: list[SignatureComparison] = field(default_factory=list)


def compare_models(
    snapshots: tuple[Snapshot, Snapshot],
    graphs: tuple[Graph, Graph],
    with_files: bool = True,
    engine: Engine | None = None,
) -> ModelChanges:
    """Return the changes in layers, then in signatures, assets and weights.

    Without `with_files`, checkpoints and the content of assets are left out.
    """
    with paused_collector():
        old, new = (
            EntryPoints(s, g, with_files, engine) for s, g in zip(snapshots, graphs, strict=True)
        )
        folders = folders_of(old.snapshot.model, new.snapshot.model) if with_files else None
        comparison = _ModelComparison(old, new)
        comparison.compare_signatures(folders)
        # The rest mostly shares its layers with the signatures, and would repeat their changes.
        if not comparison.found.changes or not comparison.found.signatures:
            comparison.compare_loaded_functions()
        for side in (old, new) if with_files else ():
            if unread := side.state.unread_message():
                (comparison.found.gaps if unread[1] else comparison.found.notes).append(unread[0])
        return comparison.found


class _ModelComparison:
    def __init__(self, old: EntryPoints, new: EntryPoints) -> None:
        self._old, self._new = old, new
        self.found = ModelChanges()
        # Each pair of weights or resources, and whether its values differ, once that is known.
        self._pairs: dict[tuple[Node, Node], StatePair] = {}
        self._differences: dict[tuple[Node, Node], float | None] = {}
        self._unchecked: list[StatePair] = []

    def compare_signatures(self, folders: Folders | None) -> None:
        """Compare all that a `Session` runs, and the files that it reads."""
        old, new, found = self._old, self._new, self.found
        by_key = {
            after: self._comparison(old.signature(before), new.signature(after), is_served=True)
            for before, after in self._signature_keys()
        }
        found.signatures += by_key.values()
        interface = [change for each in by_key.values() for change in each.changes]
        layers = {key: each.layers.changes() for key, each in by_key.items()}
        found.changes += _add_to_signatures(by_key, layers)
        weights = {key: self._weight_changes(each.layers) for key, each in by_key.items()}

        init = self._comparison(old.initialization(), new.initialization())
        old.state.initialized = init.layers.old.accesses.all_written
        new.state.initialized = init.layers.new.accesses.all_written
        in_init = [*init.layers.changes(), *self._weight_changes(init.layers)]
        found.changes += _titled("the init op", in_init)

        found.changes += [*signature_list_changes(old.graph, new.graph), *interface]
        for each in by_key.values():
            found.changes += self._default_changes(each)
        changes, gaps = file_changes(old.graph, new.graph, folders, needs_assets=True)
        found.changes += changes
        found.gaps += gaps
        found.changes += _add_to_signatures(by_key, weights)
        found.changes += self._state_changes()

    def compare_loaded_functions(self) -> None:
        """Compare what only `tf.saved_model.load` runs."""
        old, new, found = self._old, self._new, self.found
        for key in sorted(old.meta.signatures.keys() & new.meta.signatures.keys()):
            before, after = (side.loaded and side.loaded.signature(key) for side in (old, new))
            if before or after:
                title = f"signature {quoted(key)} as tf.saved_model.load runs it"
                graphs = before or old.signature(key), after or new.signature(key)
                found.changes += _titled(title, self._all_changes(*graphs))
        for path in old.saved_functions | new.saved_functions:
            self._compare_saved_function(path)
        found.changes += (change for change in self._state_changes() if change not in found.changes)

    def _compare_saved_function(self, path: str) -> None:
        old, new, found = self._old, self._new, self.found
        title = f"saved function {quoted(path)}"
        (olds, old_interface), (news, new_interface) = (
            side.saved_functions.get(path, SavedFunction([], [])) for side in (old, new)
        )
        if old.served_functions.issuperset(olds) and new.served_functions.issuperset(news):
            return
        if not (olds and news and old.loaded and new.loaded):
            text = f"{title} {'added' if news else 'removed'}"
            if found.signatures:
                found.notes.append(f"{text}; no signature runs it")
            else:
                found.changes.append(_function_change(path, text))
            return
        if old_interface != new_interface:
            found.changes.append(_function_change(path, f"{title} has other arguments or results"))
            return
        changes: list[Change] = []
        for before, after in zip(
            map(old.loaded.function, olds), map(new.loaded.function, news), strict=True
        ):
            if before and after:
                changes += self._all_changes(before, after)
            else:
                unread = found.notes if found.signatures else found.gaps
                unread.append(f"{title} uses an object whose value was not found")
        found.changes += _titled(title, {change.message: change for change in changes}.values())

    def _signature_keys(self) -> list[tuple[str | None, str | None]]:
        """Return the keys to compare, the default first."""
        sides = self._old, self._new
        common = self._old.meta.signatures.keys() & self._new.meta.signatures.keys()
        if common:
            return [(key, key) for key in default_first(common)]
        if any(side.meta.object_graph and not side.meta.signatures for side in sides):
            return []
        # With no key in common, what each model mainly computes is still worth comparing.
        return [(self._old.meta.main_signature_key(), self._new.meta.main_signature_key())]

    def _comparison(
        self, old: SignatureGraph, new: SignatureGraph, is_served: bool = False
    ) -> SignatureComparison:
        """Compare two graphs. The result's `changes` are those of their inputs and outputs.

        Clients see the types of those only if it `is_served`.
        """
        inputs, outputs = (
            KeyComparison.of(role, _types(old, role, is_served), _types(new, role, is_served))
            for role in ("input", "output")
        )
        before = self._old.computation(old, list(outputs.pairs))
        after = self._new.computation(new, list(outputs.pairs.values()))
        # A backbone that opens by itself in one model only would have no layer to pair with.
        if len(before.layers.opened) != len(after.layers.opened):
            before = self._old.computation(old, list(outputs.pairs), depth=1)
            after = self._new.computation(new, list(outputs.pairs.values()), depth=1)

        def read_digests() -> dict[Node, bytes]:
            digests = self._old.state.weights.digests(before.weights.values())
            return digests | self._new.state.weights.digests(after.weights.values())

        layers = LayerComparison(before, after, inputs.pairs, read_digests)
        layer_names = {layer_stem(layer.short_name) for layer in after.members}
        differences: list[KeyDifference] = []
        for keys in (inputs, outputs):
            renumbered = keys.renumbered(layer_names)
            differences += keys.differences(renumbered)
            self.found.notes += (
                f"Keras renumbered the {keys.role} {quoted(one)} as {quoted(other)}; a client that"
                " uses this key must be updated, unless the model gives it a name"
                for one, other in renumbered.items()
                if is_served
            )
        for one, other in outputs.pairs.items():
            if text := layers.source_change(before.outputs[one], after.outputs[other]):
                text = f"the source of output {quoted(other)} {text}"
                differences.append(KeyDifference(text, subject=outputs.subject(one, other)))
        sides = (old.graph, old.signature), (new.graph, new.signature)
        differences += definition_differences(*sides, inputs, outputs)
        changes = [signature_change(*sides, difference) for difference in differences]
        return SignatureComparison(layers, inputs, outputs, changes)

    def _all_changes(self, old: SignatureGraph, new: SignatureGraph) -> list[Change]:
        found = self._comparison(old, new)
        return [*found.layers.changes(), *found.changes, *self._weight_changes(found.layers)]

    def _default_changes(self, signature: SignatureComparison) -> Iterator[Change]:
        """Yield the changes in what the graph computes for an input that a request leaves out."""
        old, new = signature.layers.old.graph, signature.layers.new.graph
        olds, news = self._old.input_defaults(old), self._new.input_defaults(new)
        # Where the signature states a default, its change has been listed.
        stated = {c.subjects for c in signature.changes if c.attr == "default"}
        for one, other in signature.inputs.pairs.items():
            subject = signature.inputs.subject(one, other)
            if (subject,) in stated or (one not in olds and other not in news):
                continue
            text: str | None = "added" if other in news else "removed"
            if one in olds and other in news:
                graphs = self._old.behind(olds[one], old), self._new.behind(news[other], new)
                text = None
                if changes := self._all_changes(*graphs):
                    text = changes[0].message.removeprefix('the source of output "value" ')
                    text = text if text.startswith("changed") else f"changed: {text}"
            if text is not None:
                difference = KeyDifference(f"the default of input {quoted(other)} {text}")
                sides = (old.graph, old.signature), (new.graph, new.signature)
                yield signature_change(*sides, difference._replace(subject=subject))

    def _weight_changes(self, layers: LayerComparison) -> list[Change]:
        """Return the changes in the weights' values, and record all pairs of state."""
        weights = list(layers.weight_pairs())
        pairs = [StatePair(layer.name, one.node, other.node) for layer, one, other in weights]
        pairs += (StatePair(layer.name, *nodes) for layer, *nodes in layers.resource_pairs())
        unread = [(a, b) for _, a, b in weights if (a.node.node, b.node.node) not in self._pairs]
        values = self._old.state.weights, self._new.state.weights
        self._differences |= weight_differences(*values, unread)
        for pair in pairs:
            if self._pairs.setdefault((pair.old.node, pair.new.node), pair) is pair:
                self._unchecked.append(pair)
        changed = [
            (layer, one, other)
            for layer, one, other in weights
            if (one.node.node, other.node.node) in self._differences
            and not (
                is_only_carried(layers.old, one.node) and is_only_carried(layers.new, other.node)
            )
        ]
        return list(weight_changes(changed, self._differences))

    def _state_changes(self) -> list[Change]:
        old, new = self._old.state, self._new.state
        changes = list(sharing_changes(old, new, list(self._pairs.values())))
        changes += filter(None, (content_change(old, new, pair) for pair in self._unchecked))
        self._unchecked = []
        return changes


def _types(graph: SignatureGraph, role: str, is_served: bool) -> dict[str, TensorType]:
    """Return the types that the signature states, or else the inferred ones."""
    tensors = graph.inputs if role == "input" else graph.outputs
    if not is_served:
        return dict.fromkeys(tensors, TensorType())
    types = {key: graph.type_of(t) if t else TensorType() for key, t in tensors.items()}
    if graph.signature is not None:
        signature = meta_graph_of(graph.graph).signatures[graph.signature]
        stated = signature.inputs if role == "input" else signature.outputs
        types |= {key: tensor.type for key, tensor in stated.items() if tensor.name}
    return types


def _titled(title: str, changes: Iterable[Change]) -> list[Change]:
    return [replace(change, message=f"in {title}: {change.message}") for change in changes]


def _function_change(path: str, message: str) -> Change:
    return Change("signature", path, None, message, Place(None), Place(None))


def _add_to_signatures(
    signatures: Mapping[str | None, SignatureComparison],
    changes: Mapping[str | None, Iterable[Change]],
) -> Iterator[Change]:
    """Add each signature's changes to its comparison, and return them as a diff lists them."""
    by_signature = {key: list(found) for key, found in changes.items()}
    for key, found in by_signature.items():
        signatures[key].changes += found
    return _each_once(by_signature)


def _each_once(by_signature: Mapping[str | None, Iterable[Change]]) -> Iterator[Change]:
    """Yield each change once. Its message names its signatures, unless all of them have it."""
    found: dict[str, tuple[list[Change], list[str]]] = {}
    for key, changes in by_signature.items():
        for change in changes:
            alike, keys = found.setdefault(change.message, ([], []))
            if quoted(key or "") not in keys:
                keys.append(quoted(key or ""))
            if len(keys) == 1:
                alike.append(change)
    for alike, keys in found.values():
        where = f"in {plural(len(keys), 'signature')} {listed(keys)}: "
        for change in alike:
            is_in_all = len(keys) == len(by_signature)
            yield change if is_in_all else replace(change, message=where + change.message)
