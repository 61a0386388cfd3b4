"""Semantic tokens. They say what a string refers to, which a grammar cannot know."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat

from tflsp.analysis.snapshot import Snapshot
from tflsp.ide.config_features import mentions_in
from tflsp.ide.occurrences import occurrence_of, scalars_in, schema_name
from tflsp.ide.trees import Tree, TreeScope, document_of, scoped_trees, trees_in
from tflsp.syntax.tree import Field, inside_quotes
from tflsp.text.edits import Span

MOST_TOKENS = 10_000
TOKEN_TYPES = ("variable", "parameter", "function", "property", "enumMember")
TOKEN_MODIFIERS = ("declaration", "defaultLibrary", "deprecated")

_SYMBOL_TYPES = {"node": "variable", "argument": "parameter", "function": "function"}


@dataclass(frozen=True)
class SemanticToken:
    """A span on one line, with its LSP token type and modifiers."""

    span: Span
    type: str
    modifiers: tuple[str, ...] = ()


def semantic_tokens(snapshot: Snapshot, span: Span) -> list[SemanticToken]:
    """Return the tokens in a span, in text order. A name that resolves to nothing gets none."""
    tokens = list(islice(_tokens(snapshot, span), MOST_TOKENS))
    names = [
        SemanticToken(at, "variable", ("declaration",) * is_definition)
        for at, is_definition in mentions_in(snapshot.recognition, span)
        if at.start < at.end and "\n" not in document_of(snapshot.model).buffer.slice(*at)
    ]
    return sorted(tokens + names, key=lambda token: token.span) if names else tokens


def _tokens(snapshot: Snapshot, span: Span) -> Iterator[SemanticToken]:
    in_config = trees_in(snapshot.config.document, span) if snapshot.config else ()
    for tree, scope in chain(scoped_trees(snapshot.model, span), zip(in_config, repeat(None))):
        for path in scalars_in(tree, span):
            if token := _token(snapshot, scope, tree, path):
                text = tree.piece.text[token.span.start - tree.base : token.span.end - tree.base]
                if text and text.isprintable():
                    yield token


def _token(
    snapshot: Snapshot, scope: TreeScope | None, tree: Tree, path: list[Field]
) -> SemanticToken | None:
    field = path[-1]
    if not isinstance(field.value, str | bytes):
        is_enum = field.descriptor is not None and field.descriptor.enum_type is not None
        return SemanticToken(tree.span(*field.value_span), "enumMember") if is_enum else None
    if scope is None:
        return None
    if occurrence := occurrence_of(tree, scope, path):
        if not occurrence.symbol.exists:
            return None
        modifiers = ("declaration",) if occurrence.is_definition else ()
        return SemanticToken(occurrence.span, _SYMBOL_TYPES[occurrence.symbol.kind], modifiers)
    place, span = schema_name(field.descriptor), tree.span(*inside_quotes(tree.piece.text, field))
    if place.endswith("AttrEntry.key"):
        return SemanticToken(span, "property")
    if place == "NodeDef.op" and snapshot.ops and (op_def := snapshot.ops.get(str(field.value))):
        removed = ("deprecated",) * op_def.HasField("deprecation")
        return SemanticToken(span, "function", ("defaultLibrary", *removed))
    return None
