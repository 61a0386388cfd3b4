"""Removes the variables, tables and constants that a SavedModel's signatures do not use.

They go from the top level, the saver, the init op and the object graph. A method of the loaded
object that uses one of them goes too.
"""

from collections.abc import Collection, Iterable
from typing import Any

from tflsp.analysis.serving_needs import needed_functions, variables_of_objects
from tflsp.edit.editor import GraphEditor, needed_by
from tflsp.edit.operation import Operation
from tflsp.edit.saved_model.saver_entries import remove_from_saver
from tflsp.edit.saved_model.signature_functions import captured_objects, make_generic
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import TABLE_OPS, VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.object_graph import ObjectGraph
from tflsp.saved_model.session import executed_nodes, request_to
from tflsp.syntax.repeated_fields import keep_only
from tflsp.syntax.schema import Proto

_STATE_OPS = VARIABLE_OPS | TABLE_OPS


def served_state(graph: Graph) -> set[str]:
    """Return the names of the variables, tables and captured constants that the signatures use."""
    meta, captured = meta_graph_of(graph), captured_objects(graph)
    runs = map(request_to, meta.signatures.values())
    nodes = (node for run in runs for node in executed_nodes(graph, run))
    return {node.name for node in nodes if node.op in _STATE_OPS or node.name in captured}


def remove_unused_state(editor: GraphEditor) -> tuple[list[str], list[str]]:
    """Return the names of the removed variables and tables, and of the removed methods.

    What only they needed is left for `prune`. Raises `TflspError` if the saver is of an unknown
    form; the editor must then be discarded.
    """
    graph, top_level = editor.source, editor.top_level
    meta, captured = meta_graph_of(graph), captured_objects(graph)
    kept = needed_by(
        [*map(top_level.named, served_state(graph)), *(tensor.node for tensor in editor.outputs)]
    )
    # What fills a table that stays may read a variable or another table.
    initializing = needed_by(filter(None, [top_level.find(meta.init_op or "")]))
    while fillers := [n for n in initializing - kept if _takes_state(n, kept)]:
        kept |= needed_by(fillers)

    methods = []
    if (objects := meta.object_graph) and editor.meta is not None:
        used = _used_objects(objects, (captured[n.name] for n in kept if n.name in captured))
        kept |= {top_level.named(n.name) for n in variables_of_objects(graph, objects, used)}
        kept |= {top_level.named(name) for name, node_id in captured.items() if node_id in used}
        ids = range(len(objects.message.nodes))
        state = {i for i in ids if objects.kind(i) in ("variable", "resource", "constant")}
        methods = _remove_objects(editor.meta.object_graph_def, objects, state - used)
    unused = [node for node in top_level.with_op(_STATE_OPS) if node not in kept]
    remove_from_saver(editor, unused, kept)
    return [node.name for node in unused], methods


def remove_unserved_methods(editor: GraphEditor) -> list[str]:
    """Remove from the object graph each function that no signature needs.

    Return the names of the model's own methods among them. Their bodies stay in the library.
    """
    objects = meta_graph_of(editor.source).object_graph
    if objects is None or editor.meta is None:
        return []
    message = editor.meta.object_graph_def
    needed = {body.name for body in needed_functions(editor.source)}
    for by_name in (message.concrete_functions, editor.meta.meta_info_def.function_aliases):
        for name in by_name.keys() - needed:
            del by_name[name]
    return _remove_objects(message, objects, set())


def _takes_state(node: Operation, kept: Collection[Operation]) -> bool:
    return any(tensor.node.op in _STATE_OPS and tensor.node in kept for tensor in node.inputs)


def _used_objects(objects: ObjectGraph, captured: Iterable[int]) -> set[int]:
    """Return the objects that the signatures need, with what creates and restores those."""
    owners = {
        slot.slot_variable_node_id: slot.original_variable_node_id
        for saved in objects.message.nodes
        for slot in saved.slot_variables
    }

    def needs(node_id: int) -> list[int]:
        functions = objects.functions_of(node_id)
        found = [bound for name in functions for bound in objects.bound_inputs(name)]
        if objects.kind(node_id) == "resource":
            found += objects.children(node_id).values()
        return found + ([owners[node_id]] if node_id in owners else [])

    roots = [*captured, *(signature.node_id for signature in objects.signatures.values())]
    return set(dependency_order(roots, needs)[0])


def _remove_objects(message: Proto, objects: ObjectGraph, gone: set[int]) -> list[str]:
    """Remove objects, and the functions that capture one or have no trace left.

    Return the names of the model's own methods among those.
    """
    ids = range(len(message.nodes))
    functions = message.concrete_functions
    while lost := {name for name in functions if not gone.isdisjoint(functions[name].bound_inputs)}:
        for name in lost:
            del functions[name]
        gone |= {i for i in ids if message.nodes[i].captured_tensor.concrete_function in lost}
    methods = [
        node_id
        for node_id in ids
        if (names := objects.functions_of(node_id)) and not any(map(functions.__contains__, names))
    ]
    gone.update(methods)
    for node_id, saved in enumerate(message.nodes):
        if node_id in gone:
            saved.Clear()
            make_generic(saved)
        has_lost_child = any(child.node_id in gone for child in saved.children)
        _remove_references(saved, gone, functions)
        if has_lost_child and _is_revived(saved) and not saved.slot_variables:
            make_generic(saved)
    attributes = objects.children(0).items()
    return [name for name, i in attributes if i in methods and not name.startswith("_default")]


def _is_revived(saved: Proto) -> bool:
    """Return whether the loader may build an object's own class, which expects all its parts."""
    is_container = saved.user_object.identifier.startswith(("trackable_", "signature_map"))
    return bool(saved.HasField("user_object") and not is_container)


def _remove_references(saved: Proto, gone: set[int], functions: Any) -> None:
    for references in (saved.children, saved.dependencies):
        keep_only(references, lambda reference: reference.node_id not in gone)
    keep_only(saved.slot_variables, lambda slot: slot.slot_variable_node_id not in gone)
    for key, saveable in list(saved.saveable_objects.items()):
        if not gone.isdisjoint((saveable.save_function, saveable.restore_function)):
            del saved.saveable_objects[key]
    if traces := saved.function.concrete_functions:
        traces[:] = [name for name in traces if name in functions]
