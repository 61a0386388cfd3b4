"""The rules of configs: those of any schema, and those that the dialects state."""

from collections.abc import Iterator, Sequence
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Related
from tflsp.checks.rule import ANY_CONSUMER, ModelCheck, Rule, RuleExample
from tflsp.dialects.recognition import all_dialects
from tflsp.graph.file_kinds import non_protobuf_text
from tflsp.graph.places import Place, place_at
from tflsp.graph.reading import SAVED_MODEL_NAMES
from tflsp.syntax.document import Document
from tflsp.syntax.schema import is_required


def _check_schema_known(snapshot: Snapshot) -> Iterator[Diagnostic]:
    model, found = snapshot.model, snapshot.recognition
    # Other rules say that a file is not protobuf text, or not a SavedModel.
    is_misnamed = model.path is not None and model.path.name in SAVED_MODEL_NAMES
    if found.no_schema and model.document and not is_misnamed and not non_protobuf_text(model):
        place = Place(None) if found.header is None else place_at(model.document, found.header.span)
        message = f"only the syntax was checked: {found.no_schema}"
        yield Diagnostic("no-schema", "information", message, place)


def _check_required_fields(snapshot: Snapshot) -> Iterator[Diagnostic]:
    config = snapshot.config
    if config is None or not config.declarations or config.document.faults:
        return
    for block in config.root.walk():
        given = {child.descriptor for child in block.children or ()}
        for field in block.message_type.fields if block.message_type else ():
            if is_required(field) and field not in given:
                message = f"{field.containing_type.name} lacks its required field {field.name}"
                # protoc and Python's parser accept the text, but the message cannot be serialized.
                place = place_at(config.document, block.shown_span)
                yield Diagnostic("field-value", "warning", message, place)


def _check_dialect(snapshot: Snapshot) -> Iterator[Diagnostic]:
    config, dialect = snapshot.config, snapshot.recognition.dialect
    if config is None:
        return
    document = config.document
    for code, severity, message, span, fixes, others in dialect.check(config):
        related = tuple(Related(place_at(document, other), why) for other, why in others)
        current = partial(_while_unchanged, document, fixes)
        yield Diagnostic(code, severity, message, place_at(document, span), related, current)


def _while_unchanged(document: Document, fixes: Sequence[Fix], snapshot: Snapshot) -> Sequence[Fix]:
    """Return the fixes, unless an edit has outdated their offsets."""
    return fixes if snapshot.model.document is document else ()


DIALECT_CHECK = ModelCheck(_check_dialect, consumers=ANY_CONSUMER)

REQUIRED_FIELDS_CHECK = ModelCheck(_check_required_fields, consumers=ANY_CONSUMER)

NO_SCHEMA = Rule(
    code="no-schema",
    severity="information",
    meaning="The file is not a graph, and [its schema](../configs.md) is not known. Its fields and"
    " values were not checked.",
    way_out="Name the schema in a header, or install the package that the message names.",
    example=RuleExample("retries: 3\n", name="job.textproto"),
    checks=(ModelCheck(_check_schema_known, consumers=ANY_CONSUMER, at_once=True),),
)


def rules_of_dialects() -> list[Rule]:
    return [
        Rule(
            code=entry.code,
            severity=entry.severity,
            meaning=entry.meaning,
            way_out=entry.way_out,
            example=RuleExample(entry.example, files=entry.files, name=entry.file_name),
            checks=(DIALECT_CHECK,),
        )
        for dialect in all_dialects()
        for entry in dialect.codes
    ]
