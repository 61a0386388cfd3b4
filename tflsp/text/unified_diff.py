"""Edits as a unified diff. It is built from the edits, so no search for changes is needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import StringIO

from tflsp.text.edits import TextEdit, apply_edits, shifted

_CONTEXT = 3


@dataclass
class _Change:
    """A replacement of the lines from `first` up to `stop` by `added`."""

    first: int
    stop: int
    added: list[str]


def unified_diff(text: str, edits: Sequence[TextEdit], old_name: str, new_name: str) -> str:
    """Return the unified diff of edits that are sorted by offset."""
    lines = _lines(text)
    hunks: list[list[_Change]] = []
    for change in _changes(text, edits):
        gap = change.first - hunks[-1][-1].stop if hunks else None
        if gap == 0:
            hunks[-1][-1].stop = change.stop
            hunks[-1][-1].added += change.added
        elif gap is not None and gap <= 2 * _CONTEXT:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    out = [f"--- {old_name}\n", f"+++ {new_name}\n"] if hunks else []
    growth = 0
    for hunk in hunks:
        first, stop = max(hunk[0].first - _CONTEXT, 0), min(hunk[-1].stop + _CONTEXT, len(lines))
        grown = sum(len(change.added) - (change.stop - change.first) for change in hunk)
        old, new = _range(first, stop - first), _range(first + growth, stop - first + grown)
        out.append(f"@@ -{old} +{new} @@\n")
        for change in hunk:
            out.append(_marked(" ", lines[first : change.first]))
            out.append(_marked("-", lines[change.first : change.stop]) + _marked("+", change.added))
            first = change.stop
        out.append(_marked(" ", lines[first:stop]))
        growth += grown
    return "".join(out)


def _changes(text: str, edits: Sequence[TextEdit]) -> Iterator[_Change]:
    line = counted_to = 0
    for start, end, group in _by_lines(text, edits):
        line += text.count("\n", counted_to, start)
        counted_to = start
        local = shifted(group, -start)
        old, new = _lines(text[start:end]), _lines(apply_edits(text[start:end], local))
        while old and new and old[-1] == new[-1]:
            del old[-1], new[-1]
        same = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
        same = min(len(old), len(new)) if same is None else same
        if old != new:
            yield _Change(line + same, line + len(old), new[same:])


def _by_lines(text: str, edits: Sequence[TextEdit]) -> Iterator[tuple[int, int, list[TextEdit]]]:
    """Yield runs of whole lines, each with the edits that touch it."""
    start = end = 0
    group: list[TextEdit] = []
    for edit in edits:
        if not group or (edit.start >= end and text[end - 1 : end] == "\n"):
            if group:
                yield start, end, group
            start, group = text.rfind("\n", 0, edit.start) + 1, []
        group.append(edit)
        if edit.end >= end:
            end = text.find("\n", edit.end) + 1 or len(text)
    if group:
        yield start, end, group


def _lines(text: str) -> list[str]:
    # `splitlines` would also split at a form feed and other characters.
    return StringIO(text, newline="\n").readlines()


def _marked(mark: str, lines: list[str]) -> str:
    text = mark.join(["", *lines])
    return text if text[-1:] in "\n" else f"{text}\n\\ No newline at end of file\n"


def _range(first: int, length: int) -> str:
    return f"{first + bool(length)},{length}"
