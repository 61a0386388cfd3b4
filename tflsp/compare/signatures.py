"""The differences in what two models' clients see: keys, types, defaults and methods."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tflsp.compare.attrs import Normalizer, value_change
from tflsp.compare.changes import Change, SignatureKey, Subject, from_to
from tflsp.compare.graphs.pairing import matches
from tflsp.graph.model import Graph
from tflsp.graph.tensors import TensorType, shape_from_proto
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.places import place_in
from tflsp.support.names import quoted, without_numbers
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.schema import Proto, protos

# The keys that Keras generates for an input without a name.
_GENERATED_INPUT = re.compile(r"keras_tensor|input_layer|input|\w+_input")

# A graph, and the key of one of its signatures; None stands for its likely inputs and outputs.
SignatureIn = tuple[Graph, str | None]


class KeyDifference(NamedTuple):
    """A difference in a signature as a sentence, with the old and the new value, and its key."""

    text: str
    old: str | None = None
    new: str | None = None
    subject: "Subject | None" = None
    attr: str | None = None


@dataclass(frozen=True)
class KeyComparison:
    """The inputs or the outputs of two signatures. `pairs` has each old key's new key."""

    role: str
    old: Mapping[str, TensorType]
    new: Mapping[str, TensorType]
    pairs: dict[str, str]

    @classmethod
    def of(
        cls, role: str, before: Mapping[str, TensorType], after: Mapping[str, TensorType]
    ) -> "KeyComparison":
        """Pair the keys by name, then without numbers, then by type, then a lone leftover."""
        pairs = {key: key for key in before if key in after}
        types = {**before, **after}

        def pair_by(trait: Callable[[str], Hashable], only_unique: bool = False) -> None:
            taken = set(pairs.values())
            left = [k for k in before if k not in pairs], [k for k in after if k not in taken]
            olds, news = (sorted(side, key=lambda key: (len(key), key)) for side in left)
            pairs.update(matches(olds, news, trait, only_unique))

        pair_by(without_numbers)
        pair_by(types.__getitem__)
        pair_by(lambda key: None, only_unique=True)
        return cls(role, before, after, pairs)

    def renumbered(self, layer_names: set[str]) -> dict[str, str]:
        """Return the pairs that differ only in the number that Keras gave an input or a layer."""
        return {
            before: after
            for before, after in self.pairs.items()
            if before != after
            and (stem := without_numbers(after)) == without_numbers(before)
            and (_GENERATED_INPUT.fullmatch(stem) if self.role == "input" else stem in layer_names)
        }

    def subject(self, old: str | None, new: str | None) -> Subject:
        """Return an old and a new key as the subject of a change."""
        before, after = (None if k is None else SignatureKey(self.role, k) for k in (old, new))
        return before, after

    def differences(self, renumbered: Mapping[str, str]) -> Iterator[KeyDifference]:
        """Yield the keys that were removed, renamed, given another type or added."""
        for key, kind in self.old.items():
            twin = self.pairs.get(key)
            named, subject = f"{self.role} {quoted(key)}", self.subject(key, twin)
            if twin is None:
                yield KeyDifference(f"{named} removed: {kind}", str(kind), None, subject)
                continue
            if twin != key and key not in renumbered:
                yield KeyDifference(f"{named} renamed to {quoted(twin)}", key, twin, subject)
            if kind != self.new[twin]:
                types = str(kind), str(self.new[twin])
                text = f"{self.role} {quoted(twin)} {from_to(*types)}"
                yield KeyDifference(text, *types, subject)
        taken = set(self.pairs.values())
        for key, kind in self.new.items():
            if key not in taken:
                text = f"{self.role} {quoted(key)} added: {kind}"
                yield KeyDifference(text, None, str(kind), self.subject(None, key))


def signature_list_changes(old: Graph, new: Graph) -> Iterator[Change]:
    """Yield the signatures that were added or removed, and a change of the tags."""
    before, after = meta_graph_of(old).signatures, meta_graph_of(new).signatures
    for key in sorted(before.keys() ^ after.keys()):
        place = place_in(new if key in after else old, "signature_def", key)
        message = f"signature {quoted(key)} {'added' if key in after else 'removed'}"
        places = (None, place) if key in after else (place, None)
        yield Change("signature", key, None, message, *places)
    tags = [",".join(sorted(graph.tags)) for graph in (old, new)]
    if old.meta is not None and new.meta is not None and tags[0] != tags[1]:
        message = f"tags {from_to(*map(quoted, tags))}"
        old_place, new_place = (place_in(graph, "meta_info_def") for graph in (old, new))
        yield Change("signature", None, None, message, old_place, new_place, tags[0], tags[1])


def definition_differences(
    old: SignatureIn, new: SignatureIn, inputs: KeyComparison, outputs: KeyComparison
) -> Iterator[KeyDifference]:
    """Yield the differences in two signatures' methods, defaults and composite tensors."""
    before, after = (
        None if key is None or graph.meta is None else graph.meta.signature_def[key]
        for graph, key in (old, new)
    )
    if before is None or after is None:
        return
    if before.method_name != after.method_name:
        methods = before.method_name, after.method_name
        yield KeyDifference(f"method {from_to(*map(quoted, methods))}", *methods)
    for one, other in inputs.pairs.items():
        defaults = _default(before, one), _default(after, other)
        if len({None if value is None else _digest(value) for value in defaults}) > 1:
            *values, text = value_change(*defaults)
            text = f"the default of input {quoted(other)} {text}"
            yield KeyDifference(text, values[0], values[1], inputs.subject(one, other), "default")
    for role, olds, news in (
        (inputs.role, before.inputs, after.inputs),
        (outputs.role, before.outputs, after.outputs),
    ):
        for key in sorted(olds.keys() & news.keys()):
            if _structure(olds[key]) != _structure(news[key]):
                yield KeyDifference(f"the sparse or composite type of {role} {quoted(key)} changed")


def signature_change(old: SignatureIn, new: SignatureIn, found: KeyDifference) -> Change:
    """Return a difference between two signatures as a change."""
    text, before, after, subject, attr = found
    key, subjects = new[1], (subject,) if subject else ()
    message = text if key is None else f"signature {quoted(key)}: {text}"
    old_place, new_place = (place_in(graph, "signature_def", name) for graph, name in (old, new))
    return Change(
        "signature",
        key,
        None,
        message,
        old_place,
        new_place,
        before,
        after,
        attr,
        subjects=subjects,
    )


def _default(signature: Proto, key: str) -> Proto | None:
    tensor = signature.defaults.get(key)
    return None if tensor is None else protos.AttrValue(tensor=tensor)


def _digest(value: Proto) -> Hashable:
    return Normalizer({}, None).value(value)


def _structure(info: Proto) -> Hashable:
    """Return the structure of a sparse or composite tensor; None for a plain one."""
    if info.HasField("coo_sparse"):
        return info.dtype, shape_from_proto(info.tensor_shape)
    if info.HasField("composite_tensor"):
        composite = info.composite_tensor
        return deterministic_bytes(composite.type_spec), *map(_structure, composite.components)
    return None
