"""Diagnostics as the client sees them."""

from collections.abc import Iterable
from typing import Any

from tflsp.checks.diagnostic import Diagnostic
from tflsp.graph.model import Model
from tflsp.graph.places import Place, span_of
from tflsp.lsp.positions import Positions
from tflsp.text.edits import Span

_SEVERITIES = {"error": 1, "warning": 2, "information": 3, "hint": 4}


class SpanCache:
    """The spans of diagnostics within their pieces, so that a keystroke parses none again."""

    def __init__(self) -> None:
        self._within: dict[Place, Span] = {}

    def prepare(self, model: Model, diagnostics: Iterable[Diagnostic]) -> None:
        """Find these diagnostics' places, and forget all others."""
        known, found = self._within, {}
        for diagnostic in diagnostics:
            for place in (diagnostic.place, *(related.place for related in diagnostic.related)):
                if place.owner is not None:
                    found[place] = known.get(place) or _within_piece(model, place)
        self._within = found

    def span(self, model: Model, place: Place) -> Span:
        within = self._within.get(place, place.within)
        return span_of(model, place._replace(within=within)) or Span(0, 0)


def _within_piece(model: Model, place: Place) -> Span:
    span, document = span_of(model, place), model.document
    assert span is not None and document is not None and place.owner is not None
    base = document.buffer.starts[document.index_of(place.owner)]
    return Span(span.start - base, span.end - base)


def diagnostic_json(
    diagnostic: Diagnostic,
    uri: str,
    model: Model,
    spans: SpanCache,
    positions: Positions,
    with_related: bool,
) -> dict[str, Any]:
    """Return an LSP `Diagnostic` as JSON, which is faster to send than its class."""
    plain = {
        "range": positions.range_json(spans.span(model, diagnostic.place)),
        "severity": _SEVERITIES[diagnostic.severity],
        "code": diagnostic.code,
        "source": "tflsp",
        "message": diagnostic.message,
    }
    if diagnostic.related and with_related:
        plain["relatedInformation"] = [
            {
                "location": {"uri": uri, "range": positions.range_json(spans.span(model, place))},
                "message": message,
            }
            for place, message in diagnostic.related
        ]
    return plain
