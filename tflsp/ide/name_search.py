"""Fuzzy search among very many names."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain, islice

# Scattered letters match nearly any of a large graph's long names, and are slow to look for.
_MOST_FOR_SCATTERED = 5000


def matching(typed: str, names: Collection[str], limit: int) -> list[str]:
    """Return the names that start with `typed`, contain it, or have its letters, in any case."""
    if not typed:
        return list(islice(names, limit))
    lines, folded = _joined(tuple(names))
    wanted = typed.lower()
    if len(folded) != len(lines):
        folded, wanted = lines, typed
    holding = list(islice(_finds(folded, wanted), limit))
    starting: Iterator[int] = (at for at in holding if folded[at - 1] == "\n")
    if len(holding) == limit:
        starting = _finds(folded, f"\n{wanted}")
    hits = [starting, iter(holding)]
    if len(names) <= _MOST_FOR_SCATTERED:
        letters = "".join(f"[^{letter}\n]*+{letter}" for letter in map(re.escape, wanted[:40]))
        hits.append(match.end() - 1 for match in re.finditer(f"\n{letters}", folded))
    found = dict.fromkeys([typed] if typed in names else [])
    for at in chain(*hits):
        found[lines[lines.rfind("\n", 0, at) + 1 : lines.find("\n", at)]] = None
        if len(found) >= limit:
            break
    # A name with a line break in it would be found in parts.
    return [name for name in found if name in names]


@lru_cache(maxsize=4)
def _joined(names: tuple[str, ...]) -> tuple[str, str]:
    """Return the names one per line, and that in lower case. Names rarely change while typing."""
    lines = "\n".join(("", *names, ""))
    return lines, lines.lower()


def _finds(text: str, part: str) -> Iterator[int]:
    """Yield an offset in each line where `part` is found."""
    at = 0
    while (at := text.find(part, at)) >= 0:
        yield at + part.startswith("\n")
        if (at := text.find("\n", at + 1)) < 0:
            return
