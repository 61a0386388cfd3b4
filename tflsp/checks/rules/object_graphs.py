"""Checks the object graph against itself, the functions and the checkpoint."""

from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

from tflsp.analysis.snapshot import Snapshot
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.checks.diagnostic import Diagnostic, Severity
from tflsp.checks.rule import GraphCheck, Rule, RuleExample
from tflsp.checks.scope import Scope
from tflsp.graph.model import Graph
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import shapes_agree
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.object_graph import ObjectGraph
from tflsp.saved_model.places import place_in
from tflsp.saved_model.restoring import restored_keys, tracked_objects
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.schema import Proto

# What is wrong, and the string in the object graph's text at which to show it.
Fault = tuple[str, str | None]

_keys: WeakKeyDictionary[CheckpointReader, tuple[Proto, dict[int, str | None]]]
_keys = WeakKeyDictionary()


def readable_objects(scope: Scope) -> ObjectGraph | None:
    """Return the graph's object graph, unless its text is damaged or no loader reads it."""
    if len(scope.snapshot.model.graphs) > 1 or scope.has_damaged_meta_graph:
        return None
    return meta_graph_of(scope.graph).object_graph


def as_diagnostics(
    graph: Graph,
    faults: Iterable[Fault],
    severity: Severity = "error",
    failing: str = "tf.saved_model.load",
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each distinct fault of the object graph."""
    for fault, name in dict.fromkeys(faults):
        message = f"{fault}, so {failing} fails; correct it or export the model again"
        place = place_in(graph, "object_graph_def", name)
        yield Diagnostic("object-graph", severity, message, place)


def keys_of_objects(snapshot: Snapshot, objects: ObjectGraph) -> dict[int, str | None] | None:
    """Return `restored_keys` for the model's own checkpoint; None if that cannot tell."""
    reader = snapshot.checkpoints.own_reader
    if reader is None or reader.object_graph is None:
        return None
    if reader not in _keys or _keys[reader][0] is not objects.message:
        _keys[reader] = objects.message, restored_keys(objects, reader.object_graph)
    return _keys[reader][1]


def _check(scope: Scope) -> Iterator[Diagnostic]:
    graph, objects = scope.graph, readable_objects(scope)
    if objects is None:
        return
    faults = list(_reference_faults(graph, objects))
    # A broken reference also cuts objects off from their values, which is not reported again.
    faults = faults or [*_cycle_faults(objects), *_unmatched(scope.snapshot, objects)]
    yield from as_diagnostics(graph, (*faults, *_variable_faults(scope.snapshot, objects)))


def _reference_faults(graph: Graph, objects: ObjectGraph) -> Iterator[Fault]:
    if not objects.message.nodes:
        yield "the object graph has no objects", None
    for node_id, saved in enumerate(objects.message.nodes):
        for role, other in _references(saved):
            if objects.get(other) is None:
                subject = f"{quoted(role)} of {objects.label(node_id)}"
                yield f"{subject} is object {other}, which does not exist", role
        for problem, name in _own_faults(graph, objects, node_id):
            yield f"{objects.label(node_id)} {problem}", name
    for name in sorted(objects.message.concrete_functions.keys() - graph.functions.keys()):
        yield f"the object graph names {quoted(name)}, which is not a function", name


def _references(saved: Proto) -> Iterator[tuple[str, int]]:
    """Yield the objects that an object names, each with the name that it has there."""
    for child in (*saved.children, *saved.dependencies):
        yield child.local_name, child.node_id
    for slot in saved.slot_variables:
        yield slot.slot_name, slot.original_variable_node_id
        yield slot.slot_name, slot.slot_variable_node_id
    for name, saveable in sorted(saved.saveable_objects.items()):
        yield name, saveable.save_function
        yield name, saveable.restore_function


def _own_faults(graph: Graph, objects: ObjectGraph, node_id: int) -> Iterator[Fault]:
    saved, kind = objects.message.nodes[node_id], objects.kind(node_id)
    if kind is None and not saved.registered_name and node_id not in objects.slot_variables:
        yield "has no kind, such as variable or user_object", None
    elif kind == "asset":
        index = saved.asset.asset_file_def_index
        if graph.meta is not None and index >= len(graph.meta.asset_file_def):
            yield f"is asset {index}, which asset_file_def lacks", None
    elif kind == "constant":
        name = saved.constant.operation
        node = graph.body.by_name.get(name)
        if node is None or not ("value" in node.attrs or node.damaged):
            yield f"is the constant {quoted(name)}, which names no Const node", name
    elif kind == "captured_tensor":
        if (name := saved.captured_tensor.concrete_function) not in graph.functions:
            yield f"is a tensor of {quoted(name)}, which is not a function", name
    elif _is_list(saved):
        for name in (child.local_name for child in saved.children):
            if not name.removeprefix("-").isdecimal():
                yield f"is a list, but the index of one item is {quoted(name)}", name
    elif saved.slot_variables and saved.user_object.identifier == "_generic_user_object":
        yield "has slot variables, but is not of an optimizer class that the loader can make", None
    elif kind in ("function", "bare_concrete_function"):
        for name in objects.functions_of(node_id):
            if name not in objects.message.concrete_functions:
                yield f"runs {quoted(name)}, which concrete_functions lacks", name


def _cycle_faults(objects: ObjectGraph) -> Iterator[Fault]:
    """Yield the objects that must be built before themselves."""

    def needed_by(node_id: int) -> list[int]:
        saved = objects.message.nodes[node_id]
        needed = [dependency.node_id for dependency in saved.dependencies]
        if saved.HasField("resource"):
            needed += [c.node_id for c in saved.children if c.local_name == "_create_resource"]
        for name in objects.functions_of(node_id):
            needed += [other for other in objects.bound_inputs(name) if objects.kind(other)]
        return needed

    # A function that is bound to a function is reported as such, so these are in every other cycle.
    numbered = enumerate(objects.message.nodes)
    starts = [i for i, saved in numbered if saved.dependencies or saved.HasField("resource")]
    for node_id in dependency_order(starts, needed_by)[1]:
        yield f"{objects.label(node_id)} depends on itself", None
    lists = {i for i, saved in enumerate(objects.message.nodes) if _is_list(saved)}
    for node_id in dependency_order(
        sorted(lists), lambda node_id: lists.intersection(objects.children(node_id).values())
    )[1]:
        yield f"{objects.label(node_id)} is a list that contains itself", None


def _is_list(saved: Proto) -> bool:
    return bool(saved.user_object.identifier == "trackable_list_wrapper")


def _unmatched(snapshot: Snapshot, objects: ObjectGraph) -> Iterator[Fault]:
    """Yield the objects with a value that the checkpoint does not have at their path."""
    keys = keys_of_objects(snapshot, objects)
    if keys is None:
        return
    nodes = objects.message.nodes
    unmatched = [
        node_id
        for node_id in tracked_objects(objects)
        if node_id not in keys
        and node_id not in objects.slot_variables
        and (node_id in objects.variables or nodes[node_id].saveable_objects)
    ]
    if unmatched:
        paths = [".".join(objects.paths[node_id]) for node_id in unmatched]
        subject = counted_names(paths, "object")
        name = nodes[unmatched[0]].variable.name or None
        yield f"the checkpoint has no value at the path of {subject}", name


def _variable_faults(snapshot: Snapshot, objects: ObjectGraph) -> Iterator[Fault]:
    reader, keys = snapshot.checkpoints.own_reader, keys_of_objects(snapshot, objects)
    if reader is None:
        return
    for node_id, variable in objects.variables.items():
        key = objects.checkpoint_key(node_id) if keys is None else keys.get(node_id)
        if key is None or node_id in objects.slot_variables:
            continue
        stated, stored = variable.type, reader.tensors.get(key)
        if stored is None:
            if keys is not None:
                yield f"the checkpoint lacks {quoted(key)}, which it names itself", variable.name
        elif stored.dtype != stated.dtype or not shapes_agree(stored.shape, stated.shape):
            subject = f"{quoted(variable.name)} is {stated} in the object graph"
            yield f"{subject} but {stored} in the checkpoint", variable.name


OBJECT_GRAPH = Rule(
    code="object-graph",
    severity="error",
    meaning="A SavedModel's object graph names what does not exist, or disagrees with the"
    " functions or the checkpoint. Only `tf.saved_model.load` reads it.",
    way_out="Correct the name or the number, or export the model again.",
    example=RuleExample(
        'graph_def { node { name: "init" op: "NoOp" } }\n'
        'object_graph_def { nodes { children { node_id: 7 local_name: "kernel" } } }\n'
    ),
    checks=(GraphCheck(_check, is_cached=True),),
)
