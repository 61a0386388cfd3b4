"""Counts, lists and clauses for messages."""

import math
from collections.abc import Iterable, Sequence

from tflsp.support.names import quoted

_NAMES_SHOWN = 3
_LONGEST_REASON = 400


def counted(number: int, noun: str) -> str:
    """Return a count with its noun: `1 node`, `1,200 nodes`."""
    return f"{number:,} {plural(number, noun)}"


def magnitude(number: int) -> str:
    """Return a count to three digits: `950`, `1.23k`, `614M`, `7.71G`."""
    return "".join(_scaled(number))


def byte_size(number: int) -> str:
    """Return a number of bytes to three digits: `950 B`, `14.2 MB`."""
    return "{} {}B".format(*_scaled(number))


def _scaled(number: int) -> tuple[str, str]:
    for power, prefix in enumerate(("", *"kMGTPE")):
        if 2 * number < 1999 * 1000**power:
            return f"{number / 1000**power:.3g}", prefix
    return f"1e{int(math.log10(number))}", ""


def how_many(number: int, noun: str) -> str:
    """Return a count as diagnostics write it, without separators: `no outputs`, `4096 bytes`."""
    return f"{number or 'no'} {plural(number, noun)}"


def counted_names(names: Sequence[str], noun: str = "node") -> str:
    """Return a count with the first names: `4 nodes ("a", "b", "c", …)`."""
    shown = [quoted(name) for name in names[:_NAMES_SHOWN]]
    return f"{counted(len(names), noun)} ({with_ellipsis(shown, len(names))})"


def plural(number: int, noun: str) -> str:
    """Return the noun, with an "s" unless the number is 1."""
    return noun if number == 1 else f"{noun}s"


def listed(words: list[str], conjunction: str = "and", most: int = 8) -> str:
    """Return the words as `a, b and c`."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if words[1:] else "".join(words)


def listed_names(names: Iterable[str], conjunction: str = "and", most: int = 8) -> str:
    """Return the names as `"a", "b" and "c"`."""
    return listed(list(map(quoted, names)), conjunction, most)


def and_more(shown: Sequence[str], total: int) -> str:
    """Return the words shown and how many are left out: `a, b and 7 more`."""
    words = ", ".join(shown)
    return f"{words} and {total - len(shown):,} more" if total > len(shown) else words


def first_lines(lines: Sequence[str], most: int | None) -> list[str]:
    """Return up to `most` lines, and then one that says how many are left out."""
    shown = list(lines[:most])
    return [*shown, f"and {len(lines) - len(shown):,} more"] if len(shown) < len(lines) else shown


def with_ellipsis(shown: Sequence[str], total: int) -> str:
    """Return the words shown, and a mark if some are left out: `a, b, …`."""
    return ", ".join([*shown, "…"] if total > len(shown) else shown)


def inside_function(name: str | None) -> str:
    """Return ` in function "f"`, to follow a node's name; "" for the top level."""
    return "" if name is None else f" in function {quoted(name)}"


def as_clause(reason: str) -> str:
    """Return TensorFlow's message on one line of bounded length, without a full stop."""
    return " ".join(reason.split())[:_LONGEST_REASON].rstrip(".")


def duration(seconds: float) -> str:
    """Return a time to three digits: `1.23 ms`."""
    size, unit = next((u for u in ((1.0, "s"), (1e-3, "ms")) if seconds >= u[0]), (1e-6, "µs"))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"
