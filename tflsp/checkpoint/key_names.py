"""Classifies keys by their names, and matches missing keys with renamed ones."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping

from tflsp.graph.tensors import TensorType

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
# The metadata of a `.safetensors` file. Other formats hold it as a string of JSON under this key.
METADATA_KEY = "__metadata__"

_OPTIMIZERS = (
    "Ada(?:belief|delta|factor|grad|gradDA|m|mW|max|Max|mWeightDecay)|AddSign|Ftrl|LAMB|LARS"
    "|Lion|LazyAdam|Momentum|Nadam|PowerSign|ProximalAdagrad|RMS[Pp]rop|SGD"
)
_OPTIMIZER_STATE = re.compile(
    rf"(?:^|/)((?:{_OPTIMIZERS})(?:Optimizer)?|beta[12]_power|adam_[mv]|\.OPTIMIZER_SLOT|optimizer)"
    r"(?:_\d+)?(?=/|$)"
)
_AVERAGE = re.compile(r"/ExponentialMovingAverage$")
_METRIC = re.compile(
    r"(?:^|/)(?:total|count|(?:true|false)_(?:posi|nega)tives|total_confusion_matrix"
    r"|limit_epochs/epochs|eval_step)(?:_\d+)?$"
)
_OBJECT_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
# Names that TensorFlow's layers and cells have had for the same thing.
_SYNONYMS = {
    **dict.fromkeys(("weights", "weight", "w", "matrix"), "kernel"),
    **dict.fromkeys(("biases", "b"), "bias"),
    **dict.fromkeys(("batchnorm", "batch_norm"), "batch_normalization"),
    "depthwise_weights": "depthwise_kernel",
    "pointwise_weights": "pointwise_kernel",
    "embedding_weights": "embeddings",
    "fully_connected": "dense",
    "basiclstmcell": "basic_lstm_cell",
}
_PARAMETER_NAMES = frozenset(
    {"kernel", "bias", "beta", "gamma", "moving_mean", "moving_variance", "m", "v"}
)
_WEIGHT_NAMES = (_PARAMETER_NAMES - {"m", "v"}) | {*_SYNONYMS.values(), "global_step"}
_NUMBERING = re.compile(r"_\d{1,9}$")
# Past this many pairs of names, only exact kinds of similarity are looked for.
_MOST_COMPARISONS = 200_000

_Trait = Callable[[tuple[str, ...]], Hashable]


def is_optimizer_state(key: str) -> bool:
    """Return whether a key is named like an optimizer's slot or counter."""
    return _OPTIMIZER_STATE.search(key) is not None


def optimizer_keys_by_name(keys: Collection[str]) -> list[str]:
    """Return the keys that are optimizer state, in a checkpoint without an object graph.

    A weight such as `Lion/kernel` may merely be in a scope that is named like an optimizer. It is
    a slot only if its key ends with another key, as `Adam/m/dense/kernel` does.
    """

    def is_weight(key: str) -> bool:
        parts = key.split("/")
        is_slot = any("/".join(parts[start:]) in keys for start in range(1, len(parts)))
        is_named_so = _parts(key)[-1] in _WEIGHT_NAMES and ".OPTIMIZER_SLOT" not in parts
        return "_trainable_variables" in parts or (is_named_so and not is_slot)

    return [key for key in keys if is_optimizer_state(key) and not is_weight(key)]


def is_moving_average(key: str) -> bool:
    """Return whether a key is named like a variable's exponential moving average."""
    return _AVERAGE.search(key) is not None


def looks_local(name: str) -> bool:
    """Return whether a name is that of a metric's or an input pipeline's unsaved counter."""
    return _METRIC.search(name) is not None


def former_keys(
    missing: Mapping[str, TensorType], unused: Mapping[str, TensorType]
) -> dict[str, str]:
    """Pair missing keys with unused ones of the same dtype and shape and a similar name."""
    return _Matcher(missing, unused).pair_all()


def former_keys_with_rivals(
    missing: Mapping[str, TensorType],
    unused: Mapping[str, TensorType],
    kept: Mapping[str, TensorType],
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the pairs of `former_keys`, and for each ambiguous one the key that makes it so.

    `kept` are the keys that both sides have.
    """
    matcher = _Matcher(missing, unused)
    pairs = matcher.pair_all()
    overtaken = _overtaken_siblings(pairs, missing, kept)
    return pairs, overtaken | matcher.rivals | _unpaired_rivals(pairs, missing, unused)


def _overtaken_siblings(
    pairs: Mapping[str, str], missing: Mapping[str, TensorType], kept: Mapping[str, TensorType]
) -> dict[str, str]:
    """Return, for each renumbered key, a kept key whose number lies between its old and new one.

    If `dense_2` seems to become `dense` while `dense_1` stays, more likely all numbers have moved.
    """
    siblings = defaultdict(list)
    for key, tensor in kept.items():
        siblings[tensor, _without_numbers(_parts(key))].append(key)
    found = {}
    for key, former in pairs.items():
        if (stem := _without_numbers(_parts(key))) == _without_numbers(_parts(former)):
            low, high = sorted(map(_numbers, (key, former)))
            passed = (
                other for other in siblings[missing[key], stem] if low < _numbers(other) < high
            )
            if sibling := next(passed, None):
                found[key] = sibling
    return found


def _unpaired_rivals(
    pairs: Mapping[str, str], missing: Iterable[str], unused: Iterable[str]
) -> dict[str, str]:
    """Return for each pair an unpaired key whose name fits as well, if there is one.

    Its shape does not matter: it may be the same variable, resized.
    """
    from rapidfuzz.fuzz import ratio
    from rapidfuzz.process import extractOne

    def name(key: str) -> str:
        return "/".join(_parts(key))

    taken = set(pairs.values())
    spare_unused = {key: name(key) for key in unused if key not in taken}
    spare_missing = {key: name(key) for key in missing if key not in pairs}
    found = {}
    for key, former in pairs.items():
        score = ratio(name(key), name(former))
        for one, spare in ((key, spare_unused), (former, spare_missing)):
            best = extractOne(name(one), spare, scorer=ratio)
            if best is not None and best[1] >= score:
                found[key] = best[2]
    return found


def _parts(key: str) -> tuple[str, ...]:
    parts = key.removesuffix(_OBJECT_SUFFIX).lower().split("/")
    return tuple(_SYNONYMS.get(part, part) for part in parts)


def _without_numbers(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_NUMBERING.sub("", part) for part in parts)


def _numbers(key: str) -> list[int]:
    """Return the number at the end of each part. TensorFlow counts `dense`, `dense_1` and so on."""
    found = map(_NUMBERING.search, _parts(key))
    return [int(number[0][1:]) if number else 0 for number in found]


class _Matcher:
    """Pairs missing keys with unused ones.

    `rivals` has, by missing key, another key that would fit its pair at least as well.
    """

    def __init__(self, missing: Mapping[str, TensorType], unused: Mapping[str, TensorType]) -> None:
        self.found: dict[str, str] = {}
        self.rivals: dict[str, str] = {}
        self._missing = {key: _kind(key, tensor) for key, tensor in missing.items()}
        self._unused = {key: _kind(key, tensor) for key, tensor in unused.items()}
        self._parts = {key: _parts(key) for key in (*missing, *unused)}
        self._comparisons = 0

    def pair_all(self) -> dict[str, str]:
        """Try each kind of similarity, the closest first."""
        self.pair_by(lambda parts: parts)
        self.pair_by_added_scope()
        self.pair_renumbered()
        self.pair_by(_without_numbers)
        self.pair_by(lambda parts: parts[:-1])
        self.pair_by(lambda parts: parts[-1])
        self.pair_by(lambda parts: None, least_similarity=85)
        return self.found

    def pair_by(self, trait: _Trait, least_similarity: int = 60) -> None:
        """Pair two keys if only they share a trait; among more keys, pair the most similar."""
        for shared, missing, unused in self._groups(trait):
            is_lone = bool(shared) and len(missing) == len(unused) == 1
            self._pair_most_alike(missing, unused, 0 if is_lone else least_similarity)

    def pair_renumbered(self) -> None:
        """Pair keys in the order of their numbers, which change if a model is built again."""
        for _, missing, unused in self._groups(_without_numbers):
            if len(missing) == len(unused):
                in_order = sorted(missing, key=_numbers), sorted(unused, key=_numbers)
                for key, former in zip(*in_order, strict=True):
                    self._take(key, former)

    def pair_by_added_scope(self) -> None:
        """Pair two keys if one is the other with more scopes before it."""
        for longer, shorter in ((self._missing, self._unused), (self._unused, self._missing)):
            whole = {(kind, self._parts[key]): key for key, kind in shorter.items()}
            for key, kind in list(longer.items()):
                parts = self._parts[key]
                endings = ((kind, parts[start:]) for start in range(1, min(len(parts), 16)))
                if other := next((whole.pop(e) for e in endings if e in whole), None):
                    self._take(*((key, other) if longer is self._missing else (other, key)))

    def _groups(self, trait: _Trait) -> list[tuple[Hashable, list[str], list[str]]]:
        """Return each trait that unpaired keys of one kind share, with the keys of both sides."""
        groups: dict[tuple[Hashable, Hashable], tuple[list[str], list[str]]]
        groups = defaultdict(lambda: ([], []))
        for side, keys in enumerate((self._missing, self._unused)):
            for key, kind in keys.items():
                groups[kind, trait(self._parts[key])][side].append(key)
        return [(shared, *sides) for (_, shared), sides in groups.items() if all(sides)]

    def _pair_most_alike(self, missing: list[str], unused: list[str], least: int) -> None:
        from rapidfuzz.fuzz import ratio

        extra = len(missing) * len(unused) - 1
        if self._comparisons + extra > _MOST_COMPARISONS:
            return
        self._comparisons += extra
        names = {key: "/".join(self._parts[key]) for key in (*missing, *unused)}
        scores = {
            (key, former): ratio(names[key], names[former])
            for key in missing
            for former in unused
            if _may_be_same_parameter(self._parts[key][-1], self._parts[former][-1])
        }
        for key, former in sorted(scores, key=lambda pair: (-scores[pair], pair)):
            if (score := scores[key, former]) < least:
                break
            if key in self._missing and former in self._unused:
                self._take(key, former)
                rivals = [k for k in unused if k != former and scores.get((key, k), -1) >= score]
                rivals += (k for k in missing if k != key and scores.get((k, former), -1) >= score)
                if rivals:
                    self.rivals[key] = rivals[0]

    def _take(self, key: str, former: str) -> None:
        self.found[key] = former
        del self._missing[key], self._unused[former]


def _kind(key: str, tensor: TensorType) -> Hashable:
    """Return what two keys must share to be paired: a slot pairs only with the same slot."""
    state = _OPTIMIZER_STATE.search(key)
    return tensor, state and state[1], is_moving_average(key)


def _may_be_same_parameter(one: str, other: str) -> bool:
    """Return false for names such as `beta` and `gamma`, which only look alike."""
    return one == other or not (one in _PARAMETER_NAMES and other in _PARAMETER_NAMES)
