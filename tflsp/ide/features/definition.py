"""Go to definition, from a name, a signature key, a node id or an asset index."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tflsp.analysis.signatures.argument_sources import argument_at, argument_sources
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import VARIABLE_OPS, is_table_op
from tflsp.ide.features.navigation import definition_of
from tflsp.ide.meta_references import MetaReference, meta_reference
from tflsp.ide.occurrences import Symbol, function_symbol, occurrence_at
from tflsp.ide.trees import TreeScope, document_of, scope_of, tree_at, tree_of
from tflsp.saved_model.debug_info import Frame, python_frames
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.text.edits import Span


class DefinitionLink(NamedTuple):
    """From the `origin` under the cursor to a `whole` block, and the `name` inside it."""

    origin: Span
    name: Span
    whole: Span


# A name and the whole block around it.
_Target = tuple[Span, Span]


def definitions_at(model: Model, offset: int) -> list[DefinitionLink]:
    """Return where the cursor leads. An argument leads to the variable that it stands for."""
    if occurrence := occurrence_at(model, offset):
        symbol = occurrence.symbol
        targets = _behind_argument(model, symbol) if symbol.kind == "argument" else []
        return [
            DefinitionLink(occurrence.span, *t) for t in targets or _of_symbols(model, [symbol])
        ]
    tree = tree_at(document_of(model), offset)
    scope = scope_of(model, tree.piece)
    path = tree.path_at(offset) if scope else []
    reference = meta_reference(path) if path else None
    if scope is None or reference is None:
        return []
    field = path[-1]
    origin = tree.span(*(field.value_span if field.children is None else field.name_span))
    return [
        DefinitionLink(origin, *target) for target in _of_reference(model, scope.graph, reference)
    ]


def python_definitions_at(model: Model, offset: int) -> list[Frame]:
    """Return the Python lines that made the node whose own name or op is under the cursor."""
    tree = tree_at(document_of(model), offset)
    node, scope = tree.piece.node, scope_of(model, tree.piece)
    if node is None or scope is None:
        return []
    path = [field.name for field in tree.path_at(offset)[1:]]
    # An op may be a function of the graph, which is then its definition.
    is_own = path == ["name"] or (path == ["op"] and node.op not in scope.graph.functions)
    return python_frames(model, scope.graph, scope.body, node) if is_own else []


def _behind_argument(model: Model, symbol: Symbol) -> list[_Target]:
    graph = symbol.scope.graph
    nodes, node_ids = argument_sources(graph, symbol.scope.body, symbol.name)
    held = [node.name for node in nodes if node.op in VARIABLE_OPS or is_table_op(node.op)]
    if held:
        return _of_nodes(model, graph, held)
    return [target for node_id in node_ids for target in _behind_object(model, graph, node_id)]


def _behind_object(model: Model, graph: Graph, node_id: int) -> list[_Target]:
    """Return an asset's file entry or a constant's node, which say more than their objects."""
    objects = meta_graph_of(graph).object_graph
    saved = None if objects is None else objects.get(node_id)
    targets = []
    if saved is not None and saved.HasField("asset"):
        targets = _of_asset(model, graph, saved.asset.asset_file_def_index)
    elif saved is not None and saved.HasField("constant"):
        targets = _of_nodes(model, graph, [saved.constant.operation])
    return targets or _of_object(model, graph, node_id)


def _of_reference(model: Model, graph: Graph, reference: MetaReference) -> list[_Target]:
    if reference.kind == "object":
        return _of_object(model, graph, reference.number)
    if reference.kind == "asset":
        return _of_asset(model, graph, reference.number)
    if reference.kind == "keyword":
        function = graph.functions.get(reference.owner)
        if function is None or (argument := argument_at(function, reference.number)) is None:
            return []
        return _of_symbols(model, [Symbol("argument", argument, TreeScope(graph, function))])
    meta = meta_graph_of(graph)
    signature = meta.signatures.get(reference.owner)
    if signature is None:
        return []
    if reference.kind == "signature":
        if served := meta.object_graph and meta.object_graph.signatures.get(signature.key):
            return _of_symbols(
                model, [function_symbol(served.function, TreeScope(graph, graph.body))]
            )
        tensors = list(signature.outputs.values())
    else:
        side = signature.inputs if reference.kind == "inputs" else signature.outputs
        tensors = [side[reference.key]] if reference.key in side else []
    names = (graph.body.producer_name(name) for tensor in tensors for name in tensor.components)
    return _of_nodes(model, graph, dict.fromkeys(names))


def _of_symbols(model: Model, symbols: Iterable[Symbol]) -> list[_Target]:
    found = (definition_of(model, symbol) for symbol in symbols)
    return [(definition.name, definition.whole) for definition in found if definition]


def _of_nodes(model: Model, graph: Graph, names: Iterable[str]) -> list[_Target]:
    return _of_symbols(
        model, (Symbol("node", name, TreeScope(graph, graph.body)) for name in names)
    )


def _of_object(model: Model, graph: Graph, node_id: int) -> list[_Target]:
    return _at(_blocks(model, graph, "object_graph_def", "nodes"), node_id)


def _of_asset(model: Model, graph: Graph, index: int) -> list[_Target]:
    return _at(_blocks(model, graph, "asset_file_def"), index)


def _at(targets: Iterable[_Target], index: int) -> list[_Target]:
    return [target for position, target in enumerate(targets) if position == index]


def _blocks(model: Model, graph: Graph, outer: str, inner: str = "") -> Iterator[_Target]:
    """Yield each `outer` field of a meta graph, or each `inner` field of those."""
    for piece in graph.pieces:
        if piece.field == outer:
            tree = tree_of(document_of(model), piece)
            for field in tree.fields:
                for block in field.all(inner) if inner else [field]:
                    is_listed = block.list_end is not None
                    brace = Span(block.value_start, block.value_start + 1)
                    yield (
                        tree.span(*(brace if is_listed else block.name_span)),
                        tree.span(*block.span),
                    )
