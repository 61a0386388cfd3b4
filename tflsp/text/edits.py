"""Spans and edits, in offsets that count code points."""

from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int


class TextEdit(NamedTuple):
    start: int
    end: int
    new_text: str


def in_order(edits: Iterable[TextEdit]) -> list[TextEdit]:
    """Sort edits that do not overlap. Insertions at one offset keep their order."""
    ordered = sorted(edits, key=lambda edit: (edit.start, edit.end))
    reached = 0
    for edit in ordered:
        if edit.start < reached:
            raise ValueError(f"edits overlap at offset {edit.start}")
        reached = edit.end
    return ordered


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    parts: list[str] = []
    copied = 0
    for edit in in_order(edits):
        parts += (text[copied : edit.start], edit.new_text)
        copied = edit.end
    parts.append(text[copied:])
    return "".join(parts)
