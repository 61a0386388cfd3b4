"""Spans and edits, in offsets that count code points."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple


class Span(NamedTuple):
    """A range of offsets, without `end` itself."""

    start: int
    end: int


class TextEdit(NamedTuple):
    """A replacement of the text from `start` up to `end`."""

    start: int
    end: int
    new_text: str


class Fix(NamedTuple):
    """A quick fix. `--fix` applies one that `is_safe`: it cannot change what the graph computes."""

    title: str
    edits: Sequence[TextEdit]
    is_safe: bool = False


def shifted(edits: Iterable[TextEdit], by: int) -> list[TextEdit]:
    """Return the edits with `by` added to their offsets."""
    return [TextEdit(start + by, end + by, text) for start, end, text in edits]


def in_order(edits: Iterable[TextEdit]) -> list[TextEdit]:
    """Sort edits that do not overlap. Insertions at one offset keep their order."""
    ordered = sorted(edits, key=lambda edit: (edit.start, edit.end))
    reached = 0
    for edit in ordered:
        if edit.start < reached:
            raise ValueError(f"edits overlap at offset {edit.start}")
        reached = edit.end
    return ordered


def joined_edits(
    edits: Iterable[TextEdit], text_between: Callable[[int, int], str], most: int
) -> list[TextEdit]:
    """Return at most `most` edits with the same result, by joining the closest neighbours."""
    ordered = in_order(edits)
    if len(ordered) <= most:
        return ordered
    by_gap = sorted(range(1, len(ordered)), key=lambda i: ordered[i - 1].end - ordered[i].start)
    joined = []
    for first, stop in pairwise([0, *sorted(by_gap[: most - 1]), len(ordered)]):
        group = ordered[first:stop]
        rest = (text_between(a.end, b.start) + b.new_text for a, b in pairwise(group))
        joined.append(TextEdit(group[0].start, group[-1].end, group[0].new_text + "".join(rest)))
    return joined


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    """Return the text after edits that do not overlap."""
    parts: list[str] = []
    copied = 0
    for edit in in_order(edits):
        parts += (text[copied : edit.start], edit.new_text)
        copied = edit.end
    parts.append(text[copied:])
    return "".join(parts)
