"""The outline, nested by name scope, and the search for symbols."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from typing import Literal

from tflsp.graph.body import Body
from tflsp.graph.model import Graph, Model
from tflsp.ide.markup import one_line
from tflsp.ide.name_search import matching
from tflsp.ide.trees import Tree, document_of, span_between, tree_of, trees_in
from tflsp.saved_model.session import serving_functions
from tflsp.support.wording import counted, listed
from tflsp.syntax.document import Document
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.syntax.tokens import TRIVIA
from tflsp.syntax.tree import inside_quotes
from tflsp.text.edits import Span

MOST_SYMBOLS = 5000
_DEEPEST_SCOPE = 16
_LONGEST_NAME = 300
_START = re.compile(rf'{TRIVIA}()(?:\w++\s*+:?\s*+\{{\s*+(?:name|key):\s*+"([^"\\\n]*+)")?')
_NAMING_FIELDS = ("name", "key", "model_name", "calculator")
_META_FIELDS = ("saver_def", "signature_def", "collection_def")

DocumentSymbolKind = Literal["graph", "scope", "node", "function", "meta", "block", "field"]


@dataclass(frozen=True)
class DocumentSymbol:
    """An entry of the outline. `name` leaves out the scopes around it; `full_name` has them.

    `serves` says that it is a function that a signature runs.
    """

    kind: DocumentSymbolKind
    name: str
    full_name: str
    detail: str
    whole: Span
    selection: Span
    children: list["DocumentSymbol"] = field(default_factory=list)
    serves: bool = False


# Nodes whose names share their first so many characters, and where their entries go.
_PendingScope = tuple[list[Node], int, list[DocumentSymbol]]
# The keys of the signatures that run each function.
_Served = Mapping[Body, list[str]]


def outline(model: Model) -> list[DocumentSymbol]:
    """Return the document's symbols, nested by name scope, with one scope for each run of nodes.

    The functions that serve a signature come first. Outer levels are filled first.
    Once there are `MOST_SYMBOLS`, scopes stay empty.
    """
    document, top = document_of(model), list[DocumentSymbol]()
    if model.kind is Kind.OTHER:
        return _field_outline(document)
    pending: deque[_PendingScope] = deque()
    room = MOST_SYMBOLS
    for graph in model.graphs:
        entries = top
        if len(model.graphs) > 1:
            tags = ",".join(graph.tags) or "meta graph"
            whole = span_between(document, graph.pieces[0], graph.pieces[-1])
            top.append(_entry("graph", tags, "", whole, Span(whole.start, whole.start)))
            entries = top[-1].children
        others = _meta_entries(document, graph, room // 4)
        pending.append((graph.body.nodes, 0, entries))
        served = serving_functions(graph)
        for body in _served_first(graph, served)[: room // 2]:
            others.append(_function_entry(document, body, served))
            pending.append((body.nodes, 0, others[-1].children))
        entries += others
        room -= len(others)
    for _ in range(_DEEPEST_SCOPE):
        for _ in range(len(pending)):
            room = _fill_scope(document, pending, room)
    return top


def search(model: Model, typed: str, limit: int) -> Iterator[DocumentSymbol]:
    """Yield the nodes and functions whose full names fit. `detail` is the function or the op.

    Names that contain the typed text come first, and among those the ones that a signature runs.
    """
    document, wanted = document_of(model), typed.lower()
    for graph in model.graphs:
        served = serving_functions(graph)
        unserved = _served_first(graph, served)[len(served) :]
        functions = dict.fromkeys(body.name or "" for body in (*served, *unserved))
        found: list[tuple[str, Body | None]] = [
            *_matching_nodes(typed, served, limit),
            *_matching_nodes(typed, [graph.body], limit),
            *((name, None) for name in matching(typed, functions, limit)),
            *_matching_nodes(typed, unserved, limit),
        ]
        found.sort(key=lambda each: (each[0] != typed, wanted not in each[0].lower()))
        for name, body in found:
            if body is None:
                yield _function_entry(document, graph.functions[name], served)
            elif body is graph.body:
                yield _node_entry(document, body.by_name[name], 0)
            else:
                entry = _node_entry(document, body.by_name[name], 0)
                owner = _with_role(body.name or "", body, served)
                yield _entry("node", name, owner, entry.whole, entry.selection)


def _matching_nodes(typed: str, bodies: Collection[Body], limit: int) -> list[tuple[str, Body]]:
    names = dict.fromkeys(chain.from_iterable(body.by_name for body in bodies))
    found = matching(typed, names, limit)
    return [(name, body) for name in found for body in bodies if name in body.by_name]


def _field_outline(document: Document) -> list[DocumentSymbol]:
    """Return the top-level fields of a text that is not a graph, with the blocks inside them."""
    top: list[DocumentSymbol] = []
    trees = islice(trees_in(document, Span(0, len(document.buffer))), MOST_SYMBOLS)
    pending = deque((tree, each, top) for tree in trees for each in tree.fields)
    for _ in range(MOST_SYMBOLS):
        if not pending:
            break
        tree, each, entries = pending.popleft()
        text, whole = tree.piece.text, tree.span(*each.span)
        if each.children is None:
            value = text[each.value_start : each.end]
            entries.append(_entry("field", each.name, value, whole, tree.span(*each.shown_span)))
            continue
        names = (child for child in each.children if child.name in _NAMING_FIELDS)
        named = next((child for child in names if child.children is None), None)
        label = text[named.value_start : named.end].strip("\"'") if named else ""
        selection = tree.span(*(named or each).shown_span)
        entries.append(
            _entry("block", label or each.name, each.name if label else "", whole, selection)
        )
        blocks = (child for child in each.children if child.children is not None)
        pending += ((tree, block, entries[-1].children) for block in blocks)
    return top


def _fill_scope(document: Document, pending: deque[_PendingScope], room: int) -> int:
    """Fill in the next scope, and return how many more symbols may be added."""
    nodes, skipped, entries = pending.popleft()
    if room <= 0:
        return room
    done = 0
    for part, members in groupby(nodes, lambda node: node.name[skipped:].partition("/")[0]):
        run = list(members)
        if room <= 0:
            run, part = nodes[done:], "…"
        if room > 0 and (len(run) == 1 or not part or "/" not in run[-1].name[skipped:]):
            run = run[:room]
            entries += (_node_entry(document, node, skipped) for node in run)
            room -= len(run)
        else:
            prefix = run[0].name[:skipped]
            whole = span_between(document, run[0], run[-1])
            selection = _node_entry(document, run[0], 0).selection
            entries.append(
                _entry("scope", part, counted(len(run), "node"), whole, selection, prefix)
            )
            if room <= 0:
                break
            pending.append((run, skipped + len(part) + 1, entries[-1].children))
            room -= 1
        done += len(run)
    entries.sort(key=lambda entry: (0, 0) if entry.serves else entry.whole)
    return room


def _entry(
    kind: DocumentSymbolKind, name: str, detail: str, whole: Span, selection: Span, prefix: str = ""
) -> DocumentSymbol:
    # Editors refuse a blank name.
    shown, full = (one_line(text, _LONGEST_NAME).strip() or '""' for text in (name, prefix + name))
    return DocumentSymbol(kind, shown, full, one_line(detail, _LONGEST_NAME), whole, selection)


def _node_entry(document: Document, node: Node, skipped: int) -> DocumentSymbol:
    if skipped >= len(node.name):
        # The node that its scope is named after, as a variable is.
        skipped = node.name.rstrip("/").rfind("/") + 1
    whole, selection = _spans(tree_of(document, node), "name")
    return _entry("node", node.name[skipped:], node.op, whole, selection, node.name[:skipped])


def _served_first(graph: Graph, served: _Served) -> list[Body]:
    return [*served, *(body for body in graph.library if body not in served)]


def _with_role(text: str, body: Body, served: _Served) -> str:
    """Return a text about a function, after the words that tell it from its copies."""
    if body in served:
        return f"serves {listed(served[body], most=2)} · {text}"
    return f"not served · {text}" if served else text


def _function_entry(document: Document, body: Body, served: _Served) -> DocumentSymbol:
    whole = span_between(document, body.pieces[0], body.pieces[-1])
    signature = next((piece for piece in body.pieces if piece.field == "signature"), None)
    selection = Span(whole.start, whole.start)
    if signature is not None:
        _, selection = _spans(tree_of(document, signature), "name")
    detail = _with_role(counted(len(body.nodes), "node"), body, served)
    entry = _entry("function", body.name or "", detail, whole, selection)
    return replace(entry, serves=body in served)


def _meta_entries(document: Document, graph: Graph, room: int) -> list[DocumentSymbol]:
    entries = []
    for piece in [piece for piece in graph.pieces if piece.field in _META_FIELDS][:room]:
        whole, key = _spans(tree_of(document, piece), "key")
        name = document.buffer.slice(*key) or piece.field
        entries.append(_entry("meta", name, piece.field, whole, key))
    return entries


def _spans(tree: Tree, naming_field: str) -> tuple[Span, Span]:
    """Return the spans of a piece's field and of its name, if possible without parsing it."""
    text = tree.piece.text
    match = _START.match(text)
    assert match is not None
    start, end = match.start(1), max(tree.field_end, match.end())
    name = match.span(2) if match[2] is not None else (start, start)
    if match[2] is None and tree.fields:
        named = tree.fields[0].first(naming_field)
        if named is not None and named.value:
            name = inside_quotes(text, named)
    return tree.span(start, max(end, name[1])), tree.span(*name)
