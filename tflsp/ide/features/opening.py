"""How an editor opens a model: at its first op, with TensorFlow's own bookkeeping folded."""

from collections.abc import Iterator

from tflsp.graph.body import Body
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import INPUT_OPS, PASSING_OPS, VALUE_OPS
from tflsp.ide.features.folding import Fold, fold_of
from tflsp.ide.trees import document_of, span_between, tree_of
from tflsp.saved_model.meta_graph import SERVING_TAG, meta_graph_of
from tflsp.saved_model.session import executed_functions, executed_nodes, request_to
from tflsp.support.wording import counted
from tflsp.syntax.nodes import Node
from tflsp.text.edits import Span

_PASSIVE_OPS = INPUT_OPS | PASSING_OPS | VALUE_OPS | {"NoOp"}


def start_offset(model: Model) -> int | None:
    """Return the offset of the serving signature's first op; None if there is no signature."""
    for graph in sorted(model.graphs, key=lambda graph: SERVING_TAG not in graph.tags):
        for signature in meta_graph_of(graph).candidate_signatures():
            nodes = executed_nodes(graph, request_to(signature))
            nodes.sort(key=graph.body.positions.__getitem__)
            if node := _first_op(graph, nodes):
                return span_between(document_of(model), node, node).start
    return None


def _first_op(graph: Graph, top_level: list[Node]) -> Node | None:
    """Return the first node that computes, following calls; without one, the last call or node."""
    body, nodes, call = graph.body, top_level, None
    entered: set[Body] = set()
    while node := next((node for node in nodes if node.op not in _PASSIVE_OPS), None):
        calls = graph.calls.made_in(body)
        callee = next((c.callee for c in calls if c.node is node and c.is_direct), None)
        if callee is None or callee in entered:
            return node
        entered.add(callee)
        body, nodes, call = callee, callee.nodes, node
    return call or next(reversed(top_level), None)


def opening_folds(model: Model) -> list[Fold]:
    """Return the folds of the op list, the save and restore functions and the object graph."""
    buffer = document_of(model).buffer
    parts = sorted(part for graph in model.graphs for part in _bookkeeping(model, graph))
    return [fold for span, label in parts if (fold := fold_of(buffer, span, label))]


def _bookkeeping(model: Model, graph: Graph) -> Iterator[tuple[Span, str]]:
    if graph.meta is None:
        return
    document = document_of(model)
    for piece in graph.pieces:
        if piece.field == "object_graph_def":
            objects = counted(len(graph.meta.object_graph_def.nodes), "object")
            yield span_between(document, piece, piece), f"{piece.field} · {objects}"
        elif piece.field == "meta_info_def":
            tree = tree_of(document, piece)
            count = counted(len(graph.meta.meta_info_def.stripped_op_list.op), "op")
            for ops in (ops for info in tree.fields for ops in info.all("stripped_op_list")):
                yield tree.span(*ops.span), f"{ops.name} · {count}"
    saver = graph.meta.saver_def
    callers = map(graph.body.producer, (saver.save_tensor_name, saver.restore_op_name))
    for body in executed_functions(graph, set(filter(None, callers))):
        yield span_between(document, body.pieces[0], body.pieces[-1]), f"function {body.name}"
