"""The object graph against itself, the functions and the checkpoint."""

from collections.abc import Iterator

from tflsp.checkpoint import finding
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rule import Example, GraphCheck, Rule
from tflsp.checks.scope import Scope
from tflsp.graph.model import Graph
from tflsp.graph.tensors import dtype_name, dtype_number, shapes_agree
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.object_graph import ObjectGraph
from tflsp.saved_model.places import place_in
from tflsp.support.names import quoted

# What is wrong, and the string in the object graph's text at which to show it.
_Fault = tuple[str, str | None]


def _check(scope: Scope) -> Iterator[Diagnostic]:
    graph = scope.graph
    objects = meta_graph_of(graph).object_graph
    if objects is None or any(piece.faults for piece in graph.pieces):
        return
    faults = (
        *_reference_faults(graph, objects),
        *_function_faults(graph, objects),
        *_variable_faults(scope, objects),
    )
    for fault, name in dict.fromkeys(faults):
        message = f"{fault}, so tf.saved_model.load fails; correct it or export the model again"
        place = place_in(graph, "object_graph_def", name)
        yield Diagnostic("object-graph", "error", message, place)


def _reference_faults(graph: Graph, objects: ObjectGraph) -> Iterator[_Fault]:
    assets = meta_graph_of(graph).assets
    if not objects.message.nodes:
        yield "the object graph has no objects", None
    for node_id, saved in enumerate(objects.message.nodes):
        for child in (*saved.children, *saved.dependencies):
            if objects.get(child.node_id) is None:
                subject = f"{quoted(child.local_name)} of object {node_id}"
                yield f"{subject} is object {child.node_id}, which does not exist", child.local_name
        if saved.HasField("asset") and saved.asset.asset_file_def_index >= len(assets):
            index = saved.asset.asset_file_def_index
            yield f"object {node_id} is asset {index}, which asset_file_def lacks", None
        if saved.HasField("constant") and saved.constant.operation not in graph.body.by_name:
            name = saved.constant.operation
            yield f"object {node_id} is the constant {quoted(name)}, which names no node", name
        for name in objects.functions_of(node_id):
            if name not in objects.message.concrete_functions:
                yield f"object {node_id} runs {quoted(name)}, which concrete_functions lacks", name


def _function_faults(graph: Graph, objects: ObjectGraph) -> Iterator[_Fault]:
    resource = dtype_number("DT_RESOURCE")
    for name in sorted(objects.message.concrete_functions):
        body = graph.functions.get(name)
        if body is None or body.function is None:
            yield f"the object graph names {quoted(name)}, which is no function", name
            continue
        bound, arguments = objects.bound_inputs(name), body.function.signature.input_arg
        for node_id in bound:
            if objects.get(node_id) is None:
                yield f"{quoted(name)} is bound to object {node_id}, which does not exist", name
        signature = next((s for s in objects.signatures.values() if s.function == name), None)
        if signature is None:
            continue
        given = len(signature.input_keys) + len(bound)
        if given != len(arguments):
            yield f"{quoted(name)} takes {len(arguments)} arguments but is given {given}", name
            continue
        for node_id, argument in zip(bound, arguments[len(signature.input_keys) :], strict=True):
            if node_id in objects.variables and argument.type != resource:
                subject = f"{quoted(argument.name)} of {quoted(name)}"
                yield f"{subject} is {dtype_name(argument.type)} but is bound to a variable", name


def _variable_faults(scope: Scope, objects: ObjectGraph) -> Iterator[_Fault]:
    for checkpoint in scope.snapshot.checkpoints.found:
        if checkpoint.rule is not finding.Rule.SAVED_MODEL or checkpoint.tensors is None:
            continue
        for node_id, variable in objects.variables.items():
            stored = checkpoint.tensors.get(objects.checkpoint_key(node_id))
            if stored is None:
                continue
            stated = variable.type
            if stored.dtype != stated.dtype or not shapes_agree(stored.shape, stated.shape):
                subject = f"{quoted(variable.name)} is {stated} in the object graph"
                yield f"{subject} but {stored} in the checkpoint", variable.name


OBJECT_GRAPH = Rule(
    code="object-graph",
    severity="error",
    meaning="A SavedModel's object graph names what does not exist, or disagrees with the"
    " functions or the checkpoint. Only `tf.saved_model.load` reads it.",
    way_out="Correct the name or the number, or export the model again.",
    example=Example(
        'graph_def { node { name: "init" op: "NoOp" } }\n'
        'object_graph_def { nodes { children { node_id: 7 local_name: "kernel" } } }\n'
    ),
    checks=(GraphCheck(_check),),
)
