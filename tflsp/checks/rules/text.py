"""Faults of the text itself, which the parser finds."""

from collections.abc import Iterator
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Severity
from tflsp.checks.rule import ANY_CONSUMER, ModelCheck, Rule, RuleExample
from tflsp.graph import examples
from tflsp.graph.file_kinds import non_protobuf_text
from tflsp.graph.places import Place, span_of
from tflsp.graph.reading import SAVED_MODEL_NAMES, lfs_pointer_problem
from tflsp.support.names import nearest
from tflsp.syntax.kind import Kind
from tflsp.syntax.named_types import extensions_of
from tflsp.syntax.parser import fields_of
from tflsp.syntax.parser_differences import ParserName
from tflsp.syntax.pieces import Piece
from tflsp.text.edits import Span, TextEdit

_USERS = {"C++": "which TensorFlow Serving uses", "Python": "which tf.saved_model.load uses"}


def _check_text(snapshot: Snapshot) -> Iterator[Diagnostic]:
    model = snapshot.model
    document = model.document
    if document is None:
        return
    if problem := lfs_pointer_problem(document.buffer.slice(0, 64)):
        yield Diagnostic("syntax", "error", f"this {problem}", Place(None))
        return
    if what := non_protobuf_text(model):
        # Under a SavedModel's name, `not-a-saved-model` says it.
        if model.path is None or model.path.name not in SAVED_MODEL_NAMES:
            message = f"this file is {what}, not a TensorFlow graph or other protobuf text"
            yield Diagnostic("syntax", "error", message, Place(None))
        return
    readers = _readers(snapshot)
    if model.has_bom:
        message = (
            "the file starts with a byte order mark, which protobuf's parsers reject;"
            " save it as UTF-8 without one"
        )
        severity: Severity = "error" if readers else "information"
        yield Diagnostic("byte-order-mark", severity, message, Place(None))
    for piece in document.pieces_with_differences:
        yield from _parser_differences(piece, readers, model.kind is not Kind.OTHER)
    for piece, fault in document.faults:
        base = document.buffer.starts[document.index_of(piece)]
        place = Place(piece.node or piece, within=Span(fault.start - base, fault.end - base))
        fixes = (
            partial(_respell, place, *fault.fix, False)
            if fault.fix
            else partial(_nearest_words, place)
        )
        severity = "error" if fault.is_certain else "warning"
        yield Diagnostic(fault.code, severity, fault.message, place, fixes=fixes)


def _readers(snapshot: Snapshot) -> tuple[ParserName, ...]:
    """Return the parsers that are known to read the file."""
    model = snapshot.model
    if model.kind is Kind.SAVED_MODEL and not model.is_binary_file:
        return "C++", "Python"
    return () if snapshot.config is None else (snapshot.recognition.dialect.parser,)


def _parser_differences(
    piece: Piece, readers: tuple[ParserName, ...], is_graph: bool
) -> Iterator[Diagnostic]:
    """Report the spellings that one parser rejects or misreads."""
    for parser, subject, replacement, start, end, is_rejected in piece.differences:
        # What only C++ accepts is valid by the specification.
        if parser == "Python" and parser not in readers:
            continue
        verb = "rejects" if is_rejected else "misreads"
        way_out = f"write {replacement}" if replacement.strip() else "use a plain space"
        way_out = way_out if replacement else "remove it"
        user = f", {_USERS[parser]}," if is_graph else ""
        message = f"protobuf's {parser} parser{user} {verb} {subject}; {way_out}"
        severity: Severity = "error" if parser in readers and is_rejected else "warning"
        place = Place(piece.node or piece, within=Span(start, end))
        fixes = partial(_respell, place, way_out[0].upper() + way_out[1:], replacement, is_rejected)
        yield Diagnostic("syntax", severity, message, place, fixes=fixes)


def _respell(
    place: Place, title: str, replacement: str, is_safe: bool, snapshot: Snapshot
) -> list[Fix]:
    span = span_of(snapshot.model, place)
    assert span is not None
    return [Fix(title, [TextEdit(*span, replacement)], is_safe)]


def _nearest_words(place: Place, snapshot: Snapshot) -> list[Fix]:
    """Return the fixes for a misspelled field or enum value."""
    document, span = snapshot.model.document, span_of(snapshot.model, place)
    assert document is not None and span is not None
    path = document.path_at(span.start)
    if not path:
        return []
    field = path[-1]
    if field.descriptor is None and field.name_span == span:
        piece = document.pieces[document.buffer.chunk_at(span.start)]
        owner = path[-2].message_type if path[1:] else piece.context.message
        words = [*fields_of(owner), *extensions_of(owner)]
    elif field.descriptor and field.descriptor.enum_type and field.value_span == span:
        words = list(field.descriptor.enum_type.values_by_name)
    else:
        return []
    written = document.buffer.slice(*span)
    unquoted = written.strip("\"'")
    meant = [unquoted] if unquoted in words and unquoted != written else nearest(unquoted, words)
    return [Fix(f"Change to {word}", [TextEdit(*span, word)]) for word in meant]


_TEXT_CHECK = ModelCheck(_check_text, consumers=ANY_CONSUMER, at_once=True)


SYNTAX = Rule(
    code="syntax",
    severity="error; warning for what only Python's parser accepts, where that may be the reader",
    meaning="The text is not protobuf text format. Or protobuf's C++ and Python parsers disagree on"
    " a spelling, such as `+2` or the escape `\\d`.",
    way_out="Fix the text at the marked place; the nodes around it are still checked. For a"
    " spelling, a quick fix writes one that both parsers accept.",
    has_safe_fix=True,
    example=RuleExample('node { name: "a" op: "NoOp"\nnode { name: "b" op: "NoOp" }\n'),
    checks=(_TEXT_CHECK,),
)


UNKNOWN_FIELD = Rule(
    code="unknown-field",
    severity="error; in a config, warning for a reserved name, and for an extension or `Any` type"
    " that the schema lacks",
    meaning="The message has no field of this name.",
    way_out="A quick fix takes the nearest field name.",
    example=RuleExample(
        examples.node("init", "NoOp") + 'node { name: "train" op: "NoOp" inputs: "^init" }\n'
    ),
    checks=(_TEXT_CHECK,),
)


FIELD_VALUE = Rule(
    code="field-value",
    severity="error",
    meaning="A value has the wrong type, range or enum, a singular field is given twice, a device"
    " cannot be read, or `versions` rules out this TensorFlow.",
    way_out="Correct the value. For an enum, a quick fix takes the nearest name.",
    example=RuleExample(examples.node("x", "Placeholder", dtype="type: DT_FLOAT32")),
    checks=(_TEXT_CHECK,),
)


STAND_IN = Rule(
    code="stand-in",
    severity="error",
    meaning="A stand-in has no values: it was copied out of an editor's"
    " [abridged text](abridged.md), or it is damaged. TensorFlow's parser rejects it.",
    way_out="Use Save or Save As in the editor that shows the abridged text: both write the"
    " values. `tflsp convert` writes a whole text to copy from.",
    example=RuleExample(
        examples.node(
            "weights",
            "Const",
            dtype="type: DT_FLOAT",
            value="tensor { dtype: DT_FLOAT tensor_shape { dim { size: 4096 } }\n"
            "    tensor_content: abridged-float32-4096-16KiB-5f0c2e9a41d7b3c86e12 }",
        )
    ),
    checks=(_TEXT_CHECK,),
)


BYTE_ORDER_MARK = Rule(
    code="byte-order-mark",
    severity="error in a SavedModel or a config with a schema, otherwise information",
    meaning="The file starts with a UTF-8 byte order mark, which protobuf's parsers reject.",
    way_out="Save the file as UTF-8 without the mark.",
    example=RuleExample("\ufeff" + examples.node("init", "NoOp")),
    checks=(_TEXT_CHECK,),
)
