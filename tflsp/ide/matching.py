"""The few of very many names that fit what was typed."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice

# Scattered letters match nearly any of a large graph's long names, and are slow to look for.
_MOST_FOR_SCATTERED = 5000


def matching(typed: str, names: Collection[str], limit: int) -> list[str]:
    """Those that start with it, then those that hold it, then those that hold its letters.

    Case is ignored.
    """
    if not typed:
        return list(islice(names, limit))
    lines = "\n".join(["", *names, ""])
    folded, wanted = lines.lower(), typed.lower()
    if len(folded) != len(lines):
        folded, wanted = lines, typed
    hits = [_finds(folded, f"\n{wanted}\n"), _finds(folded, f"\n{wanted}"), _finds(folded, wanted)]
    if len(names) <= _MOST_FOR_SCATTERED:
        letters = "".join(f"[^{letter}\n]*+{letter}" for letter in map(re.escape, wanted[:40]))
        hits.append(match.end() - 1 for match in re.finditer(f"\n{letters}", folded))
    found: dict[str, None] = {}
    for at in chain(*hits):
        found[lines[lines.rfind("\n", 0, at) + 1 : lines.find("\n", at)]] = None
        if len(found) == limit:
            break
    # A name with a line break in it would be found in parts.
    return [name for name in found if name in names]


def _finds(text: str, part: str) -> Iterator[int]:
    """An offset in each line where `part` is found."""
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at + part.startswith("\n")
