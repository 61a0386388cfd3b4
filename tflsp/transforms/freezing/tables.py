"""Freezes the lookup tables that a graph only reads: constants replace whatever filled them."""

from collections.abc import Callable, Sequence

from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.analysis.signatures.state import StateAccesses
from tflsp.analysis.snapshot import Snapshot
from tflsp.edit.commit import commit
from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation, Tensor
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import MUTABLE_TABLE_OPS, TABLE_INITIALIZER_PREFIXES, is_table_op
from tflsp.graph.tensors import dtype_number, shape_from_proto
from tflsp.support.names import quoted
from tflsp.syntax.kind import Kind

_INIT_NODE = "init_all_tables"

# Returns tensors of a graph as they are once the model is loaded.
Evaluate = Callable[[Graph, Sequence[str]], Sequence[Array]]


def freeze_tables(
    editor: GraphEditor, part: EditedGraph, whole: Graph, evaluate: Evaluate
) -> Operation | None:
    """Fill the tables of a `part` of `whole` from constants. Return a node that fills them all.

    Each lookup waits for its table to be filled, so nobody needs to run that node. Filling a table
    again costs nothing, as only the sizes are then compared.
    """
    if not any(is_table_op(node.op) for node in editor.nodes()):
        return None
    graph = editor.build()[0]
    _require_freezable(editor)
    _require_only_read(editor, graph)
    tables = _unfilled_tables(editor, graph)
    if not tables:
        return None
    contents = iter(evaluate(*_with_exports(editor, part, whole, tables)))
    fillers = []
    for table in tables:
        keys, values = _entries(table, *(next(contents) for _ in range(2 + len(table.inputs))))
        key_dtype, value_dtype = _dtypes(table)
        constants = (
            editor.constant(keys, f"{table.name}/keys", dtype=key_dtype).output(),
            editor.constant(values, f"{table.name}/values", dtype=value_dtype).output(),
        )
        users = list(table.consumers)
        fillers.append(_add_filler(editor, table, constants, len(keys)))
        for user in users:
            user.update(control_inputs=[*user.control_inputs, fillers[-1]])
    return editor.add("NoOp", name=_INIT_NODE, control_inputs=fillers)


def _require_freezable(editor: GraphEditor) -> None:
    has_filler = any(node.op.startswith(TABLE_INITIALIZER_PREFIXES) for node in editor.nodes())
    for node in (node for node in editor.nodes() if is_table_op(node.op)):
        if node.op.startswith("Anonymous"):
            raise TflspError(
                f"{node.description} is an anonymous table, which each run makes anew; export the"
                " model without experimental_is_anonymous"
            )
        if node.body.is_function and (node.op in MUTABLE_TABLE_OPS or not has_filler):
            raise TflspError(
                f"nothing would fill the table {node.description}; freeze a whole signature, or"
                " add the table's initializer to the outputs"
            )


def _require_only_read(editor: GraphEditor, graph: Graph) -> None:
    """Raise `TflspError` if the graph writes to a mutable table."""
    if MUTABLE_TABLE_OPS.isdisjoint(graph.body.op_names):
        return
    snapshot = Snapshot(Model(Kind.GRAPH_DEF, [graph]), ops=editor.ops)
    accesses = StateAccesses(graph_behind(snapshot, graph, list(graph.body.by_name)))
    for holder, state in accesses.holders.items():
        if holder.op in MUTABLE_TABLE_OPS and state in accesses.all_written:
            writer = next(n for n, w in accesses.written.items() if state in w and not n.regions)
            raise TflspError(
                f"{writer.description} changes the table {quoted(holder.node.name)}, so it cannot"
                " be frozen; serve the model as a SavedModel, which `tflsp export` makes of a graph"
            )


def _unfilled_tables(editor: GraphEditor, graph: Graph) -> list[Operation]:
    """Return the top-level tables that no node fills, directly or in a function that it calls."""

    def fills(node: Operation) -> bool:
        called = [graph.functions[f] for f in node.called_functions if f in graph.functions]
        ops = {node.op}.union(*(body.op_names for body in graph.calls.reachable(called)))
        return any(op.startswith(TABLE_INITIALIZER_PREFIXES) for op in ops)

    tables = (node for node in editor.top_level.nodes if is_table_op(node.op))
    return [t for t in tables if t.op in MUTABLE_TABLE_OPS or not any(map(fills, t.consumers))]


def _with_exports(
    editor: GraphEditor, part: EditedGraph, whole: Graph, tables: list[Operation]
) -> tuple[Graph, list[str]]:
    """Return the whole graph with a node that reads each table, and the tensors to fetch.

    Those are each table's keys and values, followed by its own inputs.
    """
    exporter = GraphEditor(whole, ops=editor.ops)
    fetches = []
    for table in tables:
        origin = table.source and part.origin_of(table.source)
        if origin is not None:
            twin = exporter.top_level.operation(origin)
        elif table.attr("shared_name").s and not table.inputs:
            # It comes from a function, and is known to its initializer by that name.
            twin = exporter.add(table.op, attrs=table.attrs)
        else:
            raise TflspError(f"nothing fills the table {quoted(table.name)}")
        attrs = dict(zip(("Tkeys", "Tvalues"), _dtypes(table), strict=True))
        export = exporter.add(_op("Export", table), [twin.output()], f"{table.name}/export", attrs)
        fetches += [f"{export.name}:0", f"{export.name}:1", *(t.name for t in twin.inputs)]
    return commit(exporter).graph, fetches


def _entries(table: Operation, keys: Array, values: Array, *markers: Array) -> tuple[Array, Array]:
    """Return a table's keys and values, from what it exports.

    A dense table exports all its buckets. `markers` are its keys for empty and deleted ones.
    """
    if not markers:
        # A table gives its entries in another order each time.
        order = keys.argsort()
        return keys[order], values[order]
    rows = keys.reshape(len(keys), -1)
    is_used = (rows != markers[0].ravel()).any(1) & (rows != markers[-1].ravel()).any(1)
    value_shape = shape_from_proto(table.attr("value_shape").shape) or ()
    return keys[is_used].reshape(-1, *markers[0].shape), values[is_used].reshape(-1, *value_shape)


def _add_filler(
    editor: GraphEditor, table: Operation, entries: Sequence[Tensor], count: int
) -> Operation:
    """Add a node that fills a table with `count` entries, given as their keys and their values."""
    name, handle = f"{table.name}/import", table.output()
    if table.op not in MUTABLE_TABLE_OPS:
        return editor.add(_op("Import", table), [handle, *entries], name)
    # An import would rebuild a mutable table in each run. This inserts the entries from its size
    # on, which are all of them in the first run, and none later.
    end, step, axis = (
        editor.constant(value, f"{name}/{role}", dtype=dtype_number("DT_INT64")).output()
        for role, value in (("end", count), ("step", 1), ("axis", 0))
    )
    size = editor.add(_op("Size", table), [handle], f"{name}/size").output()
    indices = editor.add("Range", [size, end, step], f"{name}/indices").output()
    missing = [
        editor.add("GatherV2", [tensor, indices, axis], f"{name}/{role}").output()
        for role, tensor in zip(("keys", "values"), entries, strict=True)
    ]
    return editor.add(_op("Insert", table), [handle, *missing], name)


def _op(action: str, table: Operation) -> str:
    """Return the op for an action on a table, whose handle is a resource or a reference."""
    return f"LookupTable{action}{'V2' if table.op.endswith('V2') else ''}"


def _dtypes(table: Operation) -> tuple[int, int]:
    return table.attr("key_dtype").type, table.attr("value_dtype").type
