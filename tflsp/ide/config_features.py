"""Hover, navigation and rename in a config: by its dialect, or else by its schema."""

from collections.abc import Iterator
from itertools import islice

from tflsp.dialects.declarations import DeclarationSite
from tflsp.dialects.dialect import Mention
from tflsp.dialects.recognition import Recognition
from tflsp.errors import TflspError
from tflsp.ide.markup import Markup
from tflsp.ide.occurrences import scalars_in
from tflsp.ide.schema_markup import describe_field, describe_meaning
from tflsp.ide.trees import tree_at, trees_in
from tflsp.syntax.document import Document
from tflsp.syntax.printer import escaped
from tflsp.syntax.tree import Field
from tflsp.text.edits import Fix, Span, TextEdit

_MOST_FACT_VALUES = 20
_MOST_NAMES_ASKED = 200


def describe_in_config(out: Markup, found: Recognition, offset: int) -> Span | None:
    """Write the hover at an offset, and return the span that it is about."""
    if found.config is None:
        return None
    if explanation := found.dialect.hover(found.config, offset):
        out.paragraph(out.bold(out.code(explanation.name)))
        out.paragraph(explanation.summary)
        for label, values in explanation.facts:
            if values:
                out.fact(label, out.codes(values[:_MOST_FACT_VALUES], len(values)))
        return explanation.span
    subject = _subject_at(found, found.config.document, offset)
    if subject is None:
        return None
    span, full_name, field = subject
    if field is None or field.descriptor is None or full_name != field.descriptor.full_name:
        out.paragraph(out.bold(out.code(full_name)))
        describe_meaning(out, found, full_name)
    if field is not None and field.descriptor is not None:
        describe_field(out, found, field.descriptor)
    return span


def config_definitions(found: Recognition, offset: int) -> list[DeclarationSite]:
    """Return where a name leads by the dialect, or else a field's place in its `.proto` file."""
    if (config := found.config) is None:
        return []
    if destinations := list(found.dialect.definitions(config, offset)):
        return destinations
    subject = _subject_at(found, config.document, offset)
    declaration = subject and config.declarations.get(subject[1])
    return [declaration.destination] if declaration else []


def mentions_at(found: Recognition, offset: int) -> list[Mention]:
    """Return each place of the name under the cursor, in text order."""
    return sorted(found.dialect.references(found.config, offset)) if found.config else []


def mentions_in(found: Recognition, span: Span) -> Iterator[Mention]:
    """Yield the mentions of all names that stand in a span."""
    starts = (
        tree.base + path[-1].value_start + 1
        for tree in (trees_in(found.config.document, span) if found.config else ())
        for path in scalars_in(tree, span)
        if isinstance(path[-1].value, str)
    )
    seen: set[int] = set()
    for start in islice((start for start in starts if start not in seen), _MOST_NAMES_ASKED):
        for mention in mentions_at(found, start):
            if mention.span.start not in seen and span.start <= mention.span.start < span.end:
                seen.add(mention.span.start)
                yield mention


def renamable_in_config(found: Recognition, offset: int) -> Span | None:
    """Return the span of the name that the cursor is on, or on whose quotes it is."""
    spans = (mention.span for mention in mentions_at(found, offset))
    return next((span for span in spans if span.start - 1 <= offset <= span.end + 1), None)


def rename_in_config(found: Recognition, offset: int, new_name: str) -> list[TextEdit]:
    """Return the edits of a rename. Raises `TflspError` if there is no name, or a bad new one."""
    if found.config is None or renamable_in_config(found, offset) is None:
        raise TflspError("there is no name here that can be renamed")
    if found.dialect.rename is not None:
        return list(found.dialect.rename(found.config, offset, new_name))
    return [TextEdit(*mention.span, escaped(new_name)) for mention in mentions_at(found, offset)]


def config_actions(found: Recognition, offset: int) -> list[Fix]:
    return list(found.dialect.actions(found.config, offset)) if found.config else []


def _subject_at(
    found: Recognition, document: Document, offset: int
) -> tuple[Span, str, Field | None] | None:
    """Return the span and the full name of the field, enum value or message under the cursor."""
    if (
        document.schema
        and found.header
        and found.header.span.start <= offset <= found.header.span.end
    ):
        return found.header.span, document.schema.full_name, None
    tree = tree_at(document, offset)
    path = tree.path_at(offset)
    if not path:
        return None
    field, descriptor = path[-1], path[-1].descriptor
    if offset <= tree.base + field.name_end and (named := descriptor or field.message_type):
        return tree.span(*field.name_span), named.full_name, field
    if descriptor is None or field.children is not None:
        return None
    enum = descriptor.enum_type
    value = enum and field.value is not None and enum.values_by_number.get(field.value)
    full_name = f"{enum.full_name}.{value.name}" if value else descriptor.full_name
    return tree.span(*field.value_span), full_name, field
