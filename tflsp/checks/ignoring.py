"""Leaves out repeats, and what `# tflsp: ignore[code]` silences in or above a node."""

import re
from collections.abc import Collection, Iterable, Iterator

from tflsp.checks.diagnostic import Diagnostic
from tflsp.graph.model import Model
from tflsp.syntax.nodes import Node
from tflsp.syntax.pieces import Piece
from tflsp.syntax.tokens import tokenize

_DIRECTIVE = re.compile(r"#\s*tflsp:\s*ignore\[([^\]\n]*)\]")


def without_ignored(model: Model, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return the diagnostics that no comment silences.

    A comment above the first node also silences what concerns the whole file.
    """
    document = model.document
    if document is None:
        return list(diagnostics)
    ignored: dict[Node | Piece | None, set[str]] = {}
    kept = []
    for diagnostic in diagnostics:
        owner = diagnostic.place.owner
        if owner not in ignored:
            piece = document.pieces[0 if owner is None else document.index_of(owner)]
            ignored[owner] = _ignored_codes(piece.text)
        if diagnostic.code not in ignored[owner]:
            kept.append(diagnostic)
    return kept


def _ignored_codes(text: str) -> set[str]:
    if "tflsp:" not in text:
        return set()
    comments = (
        text[token.start : token.end] for token in tokenize(text) if token.kind == "comment"
    )
    lists = (codes for comment in comments for codes in _DIRECTIVE.findall(comment))
    return {code.strip() for codes in lists for code in codes.split(",")}


class Repeats:
    """The messages seen so far in one file, of the codes that are reported only once."""

    def __init__(self, codes: Collection[str]) -> None:
        self._codes = codes
        self._seen: set[str] = set()

    def without_repeats(self, diagnostics: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
        """Yield the diagnostics, except those whose message was seen before."""
        for diagnostic in diagnostics:
            if diagnostic.code not in self._codes:
                yield diagnostic
            elif diagnostic.message not in self._seen:
                self._seen.add(diagnostic.message)
                yield diagnostic
