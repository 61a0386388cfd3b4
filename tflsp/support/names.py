"""Names from a user: quoting them, splitting a list of them, and finding the one that was meant."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile

from tflsp.errors import TflspError

_LONGEST_SHOWN = 300


def quoted(name: str) -> str:
    """Return a name in quotes, on one line of bounded length and without control characters."""
    if len(name) > _LONGEST_SHOWN:
        name = name[:_LONGEST_SHOWN] + "…"
    return json.dumps(name, ensure_ascii=not name.isprintable())


def printable(name: str) -> str:
    """Return a name as it is, or quoted if it has characters that a terminal would act on."""
    return name if name.isprintable() else quoted(name)


def node_label(name: str, function: str | None) -> str:
    """Return a node's name as users type it: `name`, or `name@function`."""
    return name if function is None else f"{name}@{function}"


def without_numbers(name: str) -> str:
    """Return a name without any number that TensorFlow or Keras added: `a/b` for `a_1/b_2`."""
    return re.sub(r"_\d+", "", name)


def without_scope(name: str) -> str:
    """Return `kernel` for `net/dense/kernel`."""
    return name.rpartition("/")[2]


def shared_scopes(paths: Iterable[Sequence[str]]) -> list[str]:
    """Return the scopes with which all of these lists of scopes begin."""
    levels = takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))
    return [level[0] for level in levels]


def name_list(names: str | Iterable[str]) -> list[str]:
    """Return the names in `"a, b"` or in a list, without blank entries."""
    listed = names.split(",") if isinstance(names, str) else names
    return [name.strip() for name in listed if name.strip()]


def nearest(name: str, candidates: Collection[str], limit: int = 3) -> list[str]:
    """Return the candidates within a few typing slips of `name`, the closest first."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    slips = min(max(len(name) // 3, 1 if len(name) < 5 else 2), 4)
    # Of a mapping, rapidfuzz would compare the values.
    names = list(candidates)
    matches = process.extract(
        name, names, scorer=OSA.distance, processor=str.lower, score_cutoff=slips, limit=None
    )
    ranked = sorted(
        (distance, OSA.distance(name, match), match)
        for match, distance, _ in matches
        # Any two short names are within a few slips of each other.
        if 2 * distance <= max(len(name), len(match))
    )
    return [match for _, _, match in ranked if match != name][:limit]


def did_you_mean(name: str, candidates: Collection[str], by_words: bool = False) -> str:
    """Return `; did you mean "x"?` to end a message with, or "" if no candidate is near.

    With `by_words`, so is a candidate that has all the name's words, or all of whose words it has.
    """
    matches = nearest(name, candidates, limit=1)
    if by_words and not matches:
        words = set(name.lower().split("_"))
        related = {
            c: own for c in candidates if (own := set(c.split("_"))) >= words or own <= words
        }
        matches = sorted(related, key=lambda candidate: len(related[candidate] ^ words))
    return f"; did you mean {quoted(matches[0])}?" if matches else ""


def no_such_node(role: str, name: str, names: Collection[str]) -> TflspError:
    """Return the error for an unknown name. It suggests similar names, and those in a scope."""
    lower = name.lower()
    scoped = (known for known in names if f"/{lower}/" in f"/{known.lower()}/")
    ranked = sorted(scoped, key=lambda known: (not known.lower().endswith(lower), len(known)))
    matches = list(dict.fromkeys([*nearest(name, names), *ranked]))[:3]
    hint = f"did you mean {' or '.join(map(quoted, matches))}?"
    hint = hint if matches else "`tflsp summarize` lists the likely inputs and outputs"
    return TflspError(f"{role} {quoted(name)} names no node; {hint}".lstrip())
