"""The fixes that make a graph agree with its checkpoint."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Fix
from tflsp.checks.edits import edit_graph
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import RESTORE_OPS, SAVE_OPS
from tflsp.graph.tensors import format_shape
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node
from tflsp.variables.key_pairing import Pairing, shared_name
from tflsp.variables.restores import Restore, constant_strings, is_warm_start

if TYPE_CHECKING:
    from tflsp.edit.editor import GraphEditor

# Each has the keys as its second input.
_NAMING_OPS = RESTORE_OPS | SAVE_OPS


def use_keys(
    restore: Restore, missing: Sequence[Restore], new_keys: Mapping[str, str], snapshot: Snapshot
) -> Iterator[Fix]:
    """Yield the fix that changes one restore's key, then the one for all that are `missing`."""
    graph = _graph_with(snapshot, restore.names or restore.variable)
    if graph is None:
        return
    fixable = [r for r in missing if r.key in new_keys and _can_set_key(graph, r, new_keys[r.key])]

    def fix(title: str, restores: Sequence[Restore]) -> Fix:
        change = partial(_set_keys, restores, new_keys)
        return Fix(title, edit_graph(snapshot, graph, change))

    if restore in fixable:
        yield fix(f"Use the checkpoint's key {quoted(new_keys[restore.key])}", [restore])
    if (count := len({r.key for r in fixable})) > 1:
        yield fix(f"Use the checkpoint's keys for {count:,} variables", fixable)


def use_shapes(pairing: Pairing, reshaped: Sequence[Pairing], snapshot: Snapshot) -> Iterator[Fix]:
    """Yield the fix that gives a variable and its slots the stored shape, then the one for all."""
    # Only fixes need NumPy and the graph editor, and `tflsp check` starts sooner without them.
    from tflsp.edit.shapes.variable_shapes import loses_initializer, reshape_variables

    variable = pairing.restore.variable
    reader = None if pairing.checkpoint is None else pairing.checkpoint.reader
    graph = _graph_with(snapshot, variable)
    if graph is None or variable is None or reader is None:
        return
    shapes = {
        restore.variable: stored.shape
        for restore, _, _, stored, _ in reshaped
        if restore.variable and graph.body.by_name.get(restore.variable.name) is restore.variable
        if stored and stored.shape is not None and restore.slice is None
    }

    def fix(title: str, chosen: Mapping[Node, tuple[int, ...]]) -> Fix:
        if any(loses_initializer(graph.body, node, shape) for node, shape in chosen.items()):
            title += ", with zeros where an initializer cannot follow"
        change = partial(reshape_variables, chosen)
        return Fix(title, edit_graph(snapshot, graph, change, reader.engine))

    if variable in shapes:
        own = {n: s for n, s in shapes.items() if f"{n.name}/".startswith(f"{variable.name}/")}
        yield fix(f"Use the checkpoint's shape {format_shape(shapes[variable])}", own)
        if len(shapes) > len(own):
            yield fix(f"Use the checkpoint's shapes for {len(shapes):,} variables", shapes)


def _graph_with(snapshot: Snapshot, node: Node | None) -> Graph | None:
    """Return the graph that has a node; None if the node was edited since, or there is no text."""
    if node is None or snapshot.model.document is None:
        return None
    for graph in snapshot.model.graphs:
        if any(body.by_name.get(node.name) is node for body in graph.bodies):
            return graph
    return None


def _can_set_key(graph: Graph, restore: Restore, key: str) -> bool:
    variable, nodes = restore.variable, graph.body.by_name
    if restore.names is not None:
        return True
    if variable is None or nodes.get(variable.name) is not variable:
        return False
    return shared_name(variable) == restore.key or (
        variable.name == restore.key and key not in nodes
    )


def _set_keys(
    restores: Sequence[Restore], new_keys: Mapping[str, str], editor: "GraphEditor"
) -> None:
    """Change keys in the ops that save and restore; without a saver, rename the variables."""
    listed, names = {}, {}
    for restore in restores:
        key = new_keys[restore.key]
        if restore.names is not None or restore.variable is None:
            listed[restore.key] = key
        elif shared_name(restore.variable) == restore.key:
            editor.top_level.operation(restore.variable).update(attrs={"shared_name": key})
        else:
            names[editor.top_level.operation(restore.variable)] = key
    editor.rename(names)
    for body in editor.source.bodies if listed else ():
        constants = dict.fromkeys(
            body.producer(node.inputs[1])
            for node in body.nodes
            if node.op in _NAMING_OPS and len(node.inputs) > 1 and not is_warm_start(node)
        )
        for constant in constants:
            keys = constant_strings(constant) or ()
            if constant is not None and not listed.keys().isdisjoint(keys):
                value = deepcopy(constant.attrs["value"].value)
                value.tensor.string_val[:] = [listed.get(key, key).encode() for key in keys]
                editor.body_of(body).operation(constant).update(attrs={"value": value})
