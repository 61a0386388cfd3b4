"""What a dialect is: how a config is recognized, its schema, its rules and its editor features."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tflsp.dialects.config import Config
from tflsp.dialects.declarations import DeclarationSite
from tflsp.support.severity import Severity
from tflsp.syntax.parser_differences import ParserName
from tflsp.syntax.schema import Descriptor, FieldDescriptor
from tflsp.text.edits import Fix, Span, TextEdit


class Violation(NamedTuple):
    """A broken rule at a span of the config. `related` spans explain it."""

    code: str
    severity: Severity
    message: str
    span: Span
    fixes: Sequence[Fix] = ()
    related: Sequence[tuple[Span, str]] = ()


class DiagnosticCode(NamedTuple):
    """A code's entry in the reference. Checking `example`, beside `files`, must give it."""

    code: str
    severity: str
    meaning: str
    way_out: str
    example: str
    file_name: str
    files: tuple[tuple[str, str], ...] = ()


class Explanation(NamedTuple):
    """A hover about `name`: a sentence, then labelled values. The name and values show as code."""

    span: Span
    name: str
    summary: str = ""
    facts: Sequence[tuple[str, Sequence[str]]] = ()


class Suggestion(NamedTuple):
    """A string to offer in completion."""

    value: str
    detail: str = ""


class Mention(NamedTuple):
    """One of the places where a name stands in a config, without its quotes."""

    span: Span
    is_definition: bool = False


def _nothing(*arguments: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """One kind of config. Type checks, completion, hover and the outline need only its schema.

    `recognizes` gets the file's name in lower case, and the names of its top-level fields;
    those inside the first block of each name are there too, as `outer.inner`.
    `find_schema` gets `message_name`, and raises `TflspError` with what to install if it cannot
    answer. `parser` is the one of protobuf's that the consumer uses. `field_docs` explains fields
    and enum values by their full names.

    `check` runs after each edit, also of a damaged text, and again when a file changes that it
    has looked at through `Config.files`. The other hooks get the cursor's offset. `complete` also
    gets the string field being typed. `rename` gets the new name, and may raise `TflspError`;
    without it, all the `references` are replaced.
    """

    title: str
    message_name: str
    recognizes: Callable[[str, Collection[str]], bool]
    find_schema: Callable[[str], Descriptor]
    parser: ParserName = "C++"
    field_docs: Mapping[str, str] = field(default_factory=dict)
    codes: tuple[DiagnosticCode, ...] = ()
    check: Callable[[Config], Iterable[Violation]] = _nothing
    hover: Callable[[Config, int], Explanation | None] = lambda config, offset: None
    complete: Callable[[Config, int, FieldDescriptor], Iterable[Suggestion]] = _nothing
    definitions: Callable[[Config, int], Iterable[DeclarationSite]] = _nothing
    references: Callable[[Config, int], Iterable[Mention]] = _nothing
    rename: Callable[[Config, int, str], Iterable[TextEdit]] | None = None
    actions: Callable[[Config, int], Iterable[Fix]] = _nothing
