"""Pairs the layers of two models.

Keras numbers layers as it makes them, so one more layer renames all after it. The two lists are
therefore aligned as a whole, like the lines of two texts, and a name is only one piece of evidence.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tflsp.analysis.signatures.layers import Layer
from tflsp.compare.graphs.pairing import matches
from tflsp.compare.models.computation import Computation
from tflsp.syntax.nodes import Node

_LAST_NUMBERS = re.compile(r"(_\d+)+$")
# How far an alignment may stray from the diagonal. The upper bound keeps the time linear.
_NARROWEST_BAND, _WIDEST_BAND = 32, 400


class _Traits(NamedTuple):
    """The properties by which layers are paired.

    `stem` is its name without Keras' number. `structure` and `weights` are hashes of its nodes and
    of its values. `outline` is whether it has weights, and its output's type: the least that a pair
    shares.
    """

    name: str
    stem: str
    structure: int
    weights: int | None
    outline: Hashable


def layer_stem(name: str) -> str:
    """Return a layer's name without the numbers at its end: `dense` for `dense_12_1`."""
    return _LAST_NUMBERS.sub("", name)


def pair_layers(
    old: Computation, new: Computation, digests: Mapping[Node, bytes]
) -> dict[Layer, Layer]:
    """Return the new layer of each old one that has one. `digests` are those of the weights."""
    traits = {layer: _traits(side, layer, digests) for side in (old, new) for layer in side.members}
    olds, news = list(old.members), list(new.members)
    aligned = _align([traits[layer] for layer in olds], [traits[layer] for layer in news])
    pairs = {olds[i]: news[j] for i, j in aligned}
    # A layer that moved is out of order, and so left over.
    taken = set(pairs.values())
    olds, news = [a for a in olds if a not in pairs], [b for b in news if b not in taken]
    keys = {layer: (found.stem, found.structure) for layer, found in traits.items()}
    return pairs | dict(matches(olds, news, keys.__getitem__, only_unique=True))


def _traits(side: Computation, layer: Layer, digests: Mapping[Node, bytes]) -> _Traits:
    contents = Counter(side.contents[node] for node in side.members[layer])
    values = tuple(digests.get(weight.node.node) for weight in side.weights_of(layer))
    return _Traits(
        layer.short_name,
        layer_stem(layer.short_name),
        hash(frozenset(contents.items())),
        hash(values) if any(values) else None,
        (bool(values), layer.output and side.graph.type_of(layer.output)),
    )


def _likeness(one: _Traits, other: _Traits) -> int:
    """Return a score, 0 for layers that cannot pair. Whole names and values only break ties."""
    score = 40 if one.structure == other.structure else 0
    if one.stem == other.stem:
        score += 30
    if not score:
        return 1 if one.outline == other.outline else 0
    if one.weights is not None and one.weights == other.weights:
        score += 10
    return score + 1 if one.name == other.name else score


def _align(old: Sequence[_Traits], new: Sequence[_Traits]) -> Iterator[tuple[int, int]]:
    """Yield the indexes of the pairs, which do not cross and have the most likeness in all."""
    start, old_end, new_end = 0, len(old), len(new)
    while start < min(old_end, new_end) and old[start] == new[start]:
        yield start, start
        start += 1
    while start < min(old_end, new_end) and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
        yield old_end, new_end
    for i, j in _best_pairs(old[start:old_end], new[start:new_end]):
        yield start + i, start + j


class _Alignment(NamedTuple):
    """A score, and the last pair of a linked list."""

    score: int
    pair: tuple[int, int] | None = None
    earlier: "_Alignment | None" = None


def _best_pairs(old: Sequence[_Traits], new: Sequence[_Traits]) -> Iterator[tuple[int, int]]:
    band = min(abs(len(old) - len(new)) + _NARROWEST_BAND, _WIDEST_BAND)
    # By j, the best alignment of the old layers so far with the first j new ones.
    best = [_Alignment(0)]
    for i, one in enumerate(old):
        middle = i * len(new) // len(old)
        first, stop = max(middle - band, 0), min(middle + band, len(new))
        best += [best[-1]] * (stop + 1 - len(best))
        diagonal = best[first]
        for j in range(first, stop):
            above, left = best[j + 1], best[j]
            chosen = above if above.score >= left.score else left
            score = diagonal.score + _likeness(one, new[j])
            best[j + 1] = _Alignment(score, (i, j), diagonal) if score > chosen.score else chosen
            diagonal = above
    last: _Alignment | None = best[-1]
    while last is not None and last.pair is not None:
        yield last.pair
        last = last.earlier
