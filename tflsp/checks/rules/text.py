"""Faults of the text itself: `syntax`, `unknown-field`, `field-value` and `byte-order-mark`."""

from collections.abc import Iterator
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix
from tflsp.graph.model import Model
from tflsp.graph.places import Place, span_of
from tflsp.graph.reading import lfs_pointer_problem
from tflsp.support.names import nearest
from tflsp.syntax.parser import fields_of
from tflsp.text.edits import Span, TextEdit


def text_diagnostics(model: Model) -> Iterator[Diagnostic]:
    document = model.document
    if document is None:
        return
    if problem := lfs_pointer_problem(document.buffer.slice(0, 64)):
        yield Diagnostic("syntax", "error", f"this {problem}", Place(None))
        return
    if model.has_bom:
        message = (
            "the file starts with a byte order mark, which TensorFlow's parser refuses;"
            " save it as UTF-8 without one"
        )
        yield Diagnostic("byte-order-mark", "information", message, Place(None))
    for piece, fault in document.faults:
        base = document.buffer.starts[document.index_of(piece)]
        place = Place(piece.node or piece, within=Span(fault.start - base, fault.end - base))
        fixes = partial(_nearest_words, place)
        yield Diagnostic(fault.code, "error", fault.message, place, fixes=fixes)


def _nearest_words(place: Place, snapshot: Snapshot) -> list[Fix]:
    """For a misspelled field or enum value."""
    document, span = snapshot.model.document, span_of(snapshot.model, place)
    assert document is not None and span is not None
    path = document.path_at(span.start)
    if not path:
        return []
    field = path[-1]
    if field.descriptor is None and field.name_span == span:
        piece = document.pieces[document.buffer.chunk_at(span.start)]
        words = list(fields_of(path[-2].message_type if path[1:] else piece.context.message))
    elif field.descriptor and field.descriptor.enum_type and field.value_span == span:
        words = list(field.descriptor.enum_type.values_by_name)
    else:
        return []
    written = document.buffer.slice(*span)
    unquoted = written.strip("\"'")
    meant = [unquoted] if unquoted in words and unquoted != written else nearest(unquoted, words)
    return [Fix(f"Change to {word}", [TextEdit(*span, word)]) for word in meant]
