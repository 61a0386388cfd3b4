"""Computes tensors as they are once a loader has restored a model and run its init op."""

import os
from collections.abc import Sequence
from dataclasses import replace

from tflsp.edit.editor import GraphEditor, constant_attrs, needed_by
from tflsp.edit.library import remove_unused_functions
from tflsp.edit.operation import Operation
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.execution.runner import Runner
from tflsp.execution.subgraph import needed_nodes, node_named, table_initializers
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import TEXT_INITIALIZER_OPS
from tflsp.saved_model.folder import SavedModelFolder
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.support.names import quoted
from tflsp.support.wording import as_clause
from tflsp.transforms.freezing.flattening import without_calls
from tflsp.variables.values import VariableValues


def after_loading(
    graph: Graph,
    fetches: Sequence[str],
    stored: VariableValues,
    folder: SavedModelFolder | None,
    engine: Engine,
) -> list[Array]:
    """Return the values of `fetches`, computed under the guard. Only assets may be read."""
    meta, ops = meta_graph_of(graph), installed_ops(engine)
    needed = needed_nodes(graph, [node_named(graph, fetch) for fetch in fetches], ())
    fillers = [node.name for node in table_initializers(graph, needed, ())]
    initializers = [meta.init_op] if meta.init_op else fillers
    names = [*fetches, *initializers]
    editor = GraphEditor(replace(graph, meta=None), outputs=names, ops=ops)
    editor.prune(tensor.node for tensor in editor.outputs)
    remove_unused_functions(editor)
    editor = GraphEditor(without_calls(editor.commit(), ops).graph, ops=ops)
    assets = {n: a.filename for a in meta.assets if (n := editor.top_level.find(a.tensor))}
    readers = _read_from_assets(editor, assets, folder)
    flat = editor.commit().graph
    vouched = [flat.body.by_name[node.name] for node in readers]
    runner = Runner(flat, fetches, engine, initializers=initializers, vouched=vouched)
    sources = {node: graph.body.by_name.get(node.name) for node in runner.variables}
    values = {node: stored.value(s) for node, s in sources.items() if s and stored.has(s)}
    [result] = runner.run([{}], values)
    if result.error is not None:
        raise TflspError(f"loading leaves something unset: {as_clause(result.error.reason)}")
    return result.values


def _read_from_assets(
    editor: GraphEditor, assets: dict[Operation, str], folder: SavedModelFolder | None
) -> list[Operation]:
    """Give each node that fills a table from an asset the file's path, and return those nodes.

    The path is a new constant, so nothing that the graph computes can choose another file.
    """
    readers = []
    for node in editor.top_level.with_op(TEXT_INITIALIZER_OPS):
        sources = needed_by(tensor.node for tensor in node.inputs[1:])
        # TensorFlow 2 keeps the path in a variable.
        variables = [source for source in sources if source.op == "VarHandleOp"]
        sources |= needed_by(u for v in variables for u in v.consumers if "Assign" in u.op)
        filenames = {assets[source] for source in sources if source in assets}
        if folder is not None and len(filenames) == 1:
            file = folder.asset(filenames.pop())
            if not file.is_file() or not folder.holds(file):
                raise TflspError(f"the asset {quoted(str(file))} is no file inside {folder.path}")
            path = editor.constant(os.fsencode(file.resolve()), f"{node.name}/asset", before=node)
            node.set_input(1, path.output())
            readers.append(node)
    for node, filename in assets.items():
        node.redefine("Const", attrs=constant_attrs(filename))
    return readers
