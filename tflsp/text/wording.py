"""Counts and lists, as messages say them."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """`1 node`, `1,200 nodes`."""
    return f"{number:,} {plural(number, noun)}"


def plural(number: int, noun: str) -> str:
    return noun if number == 1 else f"{noun}s"


def and_more(shown: Sequence[str], total: int) -> str:
    """`a, b and 7 more`."""
    return ", ".join(shown) + f" and {total - len(shown):,} more" * (total > len(shown))
