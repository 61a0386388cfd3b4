"""Where a `Session` loads other values than `tf.saved_model.load` does.

Only a `Session` runs the saver and the init op. The other loader reads the checkpoint itself, and
fills each table with a function of its own.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tflsp.analysis.signatures.signature_graph import (
    InlinedNode,
    InlinedTensor,
    SignatureGraph,
    origin,
)
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.checks.diagnostic import Diagnostic, Related
from tflsp.checks.scope import Scope
from tflsp.errors import TflspError
from tflsp.graph.attr_definitions import default_value
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import (
    FILLING_PREFIXES,
    MUTABLE_TABLE_OPS,
    TEXT_INITIALIZER_OPS,
)
from tflsp.graph.order import dependency_order
from tflsp.graph.places import attr_value_of, name_of
from tflsp.graph.references import data_inputs
from tflsp.graph.tensors import element_count
from tflsp.saved_model.folder import folder_of, lies_outside_assets
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.object_graph import ObjectGraph
from tflsp.support.files import is_same_content
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Attr, Node
from tflsp.variables.key_pairing import shared_name, state_key
from tflsp.variables.restores import constant_strings

_READING_ATTRS = ("key_index", "value_index", "vocab_size", "delimiter", "offset")

# The nodes of loading that give each table or variable its value.
_Fills = dict[Node, list[InlinedNode]]


def loading_differences(
    scope: Scope, objects: ObjectGraph, steps: Mapping[str, SignatureGraph]
) -> Iterator[Diagnostic]:
    """Report the differences. `steps` has what a `Session` runs to `restore` and to `init`."""
    if "restore" in steps:
        yield from _changed_restores(objects, steps["restore"])
    if "init" in steps:
        yield from _differing_text_formats(scope, objects, steps["init"])
    fills: _Fills = defaultdict(list)
    for node in (node for step in steps.values() for node in step.nodes):
        if (
            node.op.startswith(FILLING_PREFIXES)
            and node.inputs
            and (state := origin(node.inputs[0]))
        ):
            fills[state.node.node].append(node)
    bound = _bound_objects(scope.graph, objects)
    yield from _unrestored_tables(scope, objects, bound, fills)
    yield from _shared_names(scope, bound, fills)


def _bound_objects(graph: Graph, objects: ObjectGraph) -> dict[Node, int]:
    """Return the object that each top-level node stands for, of those passed to a signature."""
    bound: dict[Node, int] = {}
    for signature in objects.signatures.values():
        function = graph.functions.get(signature.function)
        for call in graph.calls.made_to(function) if function else ():
            if call.caller is graph.body and call.is_direct:
                passed = map(graph.body.producer, reversed(data_inputs(call.node)))
                pairs = zip(passed, reversed(signature.bound_inputs), strict=False)
                bound |= {node: node_id for node, node_id in pairs if node}
    return bound


def _unrestored_tables(
    scope: Scope, objects: ObjectGraph, bound: Mapping[Node, int], fills: _Fills
) -> Iterator[Diagnostic]:
    """Report each mutable table whose saved entries only one loader restores."""
    reader = scope.snapshot.checkpoints.own_reader
    for node, node_id in bound.items():
        saved = objects.get(node_id)
        if node.op not in MUTABLE_TABLE_OPS or saved is None or reader is None:
            continue
        is_anonymous = node.op.startswith("Anonymous")
        in_session = node in fills and not is_anonymous
        if in_session == bool(saved.saveable_objects or saved.registered_saver):
            continue
        keys = f"{objects.checkpoint_key(node_id).rpartition('/')[0]}/table-keys"
        if not _has_entries(reader, keys, is_dense="Dense" in node.op):
            continue
        way_out = "export the model again"
        if in_session:
            cause = "tf.saved_model.load leaves it empty, as its object has no saveable_objects"
        elif is_anonymous:
            cause = "a Session makes a new, empty one in each run"
            way_out = "export it without experimental_is_anonymous"
        else:
            cause = "a Session leaves it empty, as the saver does not restore it"
        message = f"the table {quoted(node.name)} was saved with entries, but {cause}; {way_out}"
        yield Diagnostic("uninitialized-table", "error", message, name_of(node))


@lru_cache(maxsize=32)
def _has_entries(reader: CheckpointReader, key: str, is_dense: bool) -> bool:
    stored = reader.tensors.get(key)
    if stored is None or not element_count(stored.shape):
        return False
    try:
        # A dense table saves its empty buckets too, which all have one key.
        return not is_dense or bool(((keys := reader.get_tensor(key)) != keys[0]).any())
    except TflspError:
        return False


def _shared_names(scope: Scope, bound: Mapping[Node, int], fills: _Fills) -> Iterator[Diagnostic]:
    """Report each table or variable that shares its name with one that has other values."""
    firsts: dict[Hashable, Node] = {}
    for node in filter(fills.__contains__, bound):
        first, name = firsts.setdefault(state_key(node), node), shared_name(node) or node.name
        if first is node:
            continue
        values = zip(fills[first][0].inputs[1:], fills[node][0].inputs[1:], strict=False)
        if any(_differ(scope, fills, *pair) for pair in values):
            message = (
                f"{quoted(node.name)} and {quoted(first.name)} are saved with different values, but"
                f" a Session keeps only one, as both have the shared_name {quoted(name)}; give each"
                " its own"
            )
            place, related = (
                attr_value_of(node, "shared_name"),
                Related(name_of(first), "the other"),
            )
            yield Diagnostic("signature-mismatch", "error", message, place, (related,))


def _differ(scope: Scope, fills: _Fills, *tensors: InlinedTensor | None) -> bool:
    """Return whether two constants, restored tensors or asset files are known to differ."""
    first, second = (_source(scope, fills, tensor) for tensor in tensors)
    if isinstance(first, Attr) and isinstance(second, Attr):
        return not first.has_same_source(second)
    if isinstance(first, Path) and isinstance(second, Path):
        # The files may change at any time, so no edit may skip the check.
        scope.functions_read.update(scope.graph.library)
        with suppress(OSError):
            return not is_same_content(first, second)
    if isinstance(first, str) and isinstance(second, str):
        reader = scope.snapshot.checkpoints.own_reader
        return reader is not None and reader.values_differ(first, second)
    return False


def _source(scope: Scope, fills: _Fills, tensor: InlinedTensor | None) -> Attr | Path | str | None:
    """Return what loading takes a tensor from: a constant, an asset's file or a checkpoint key."""
    found = origin(tensor)
    if found and found.node.op == "ReadVariableOp" and found.node.producers:
        # An asset's path passes through a variable.
        assigned = fills.get(found.node.producers[0].node)
        found = origin(assigned[0].inputs[-1]) if assigned else None
    if found is None:
        return None
    node, folder = found.node.node, folder_of(scope.snapshot.model)
    for filename, fed in meta_graph_of(scope.graph).assets:
        if scope.body.producer(fed) is node:
            return (
                None if folder is None or lies_outside_assets(filename) else folder.asset(filename)
            )
    if node.op == "RestoreV2" and len(found.node.producers) > 1:
        keys = constant_strings(found.node.producers[1].node) or ()
        return keys[found.port] if found.port < len(keys) else None
    return node.attrs.get("value") if node.op == "Const" else None


def _changed_restores(objects: ObjectGraph, restore: SignatureGraph) -> Iterator[Diagnostic]:
    """Report each node that changes a value between the checkpoint and its variable."""
    # An object with a way of its own to restore itself may compute in both loaders.
    for saved in objects.message.nodes:
        if saved.registered_saver or (saved.saveable_objects and not saved.HasField("resource")):
            return
    for node in restore.nodes:
        if node.op != "AssignVariableOp" or len(node.inputs) != 2:
            continue
        variable, value = restore.variable_of(node.inputs[0]), origin(node.inputs[1])
        if variable is None or value is None or value.node.op == "RestoreV2":
            continue
        sources = dependency_order([value.node], lambda source: source.producers)[0]
        if any(source.op == "RestoreV2" for source in sources):
            message = (
                f"a Session restores {quoted(variable.node.name)} through"
                f" {quoted(value.node.label)} ({value.node.op}), but tf.saved_model.load takes the"
                " checkpoint's value as it is; change the nodes that read the variable instead"
            )
            yield Diagnostic("signature-mismatch", "error", message, name_of(value.node.node))


def _differing_text_formats(
    scope: Scope, objects: ObjectGraph, init: SignatureGraph
) -> Iterator[Diagnostic]:
    """Report each node of the init op that parses a vocabulary unlike any `_initialize`."""
    served = [node for node in init.nodes if node.op in TEXT_INITIALIZER_OPS]
    if not served:
        return
    graph, ids = scope.graph, range(len(objects.message.nodes))
    bodies = {body for i in ids for body in objects.method_bodies(graph, i, "_initialize")}
    scope.functions_read.update(bodies)
    loaded = [node for body in bodies for node in body.nodes if node.op in TEXT_INITIALIZER_OPS]
    # Otherwise the nodes do not stand for each other one by one.
    if len(loaded) != len(served):
        return

    def reading(node: Node) -> list[object]:
        op_def = scope.snapshot.ops_in(graph).get(node.op)
        return [node.attr(key) or default_value(op_def, key) for key in _READING_ATTRS]

    ways = list(map(reading, loaded))
    for node in served:
        if reading(node.node) not in ways:
            message = (
                f"a Session fills a table with {quoted(node.label)}, whose attrs differ from those"
                " in the table's _initialize, which tf.saved_model.load runs; make them equal"
            )
            yield Diagnostic("signature-mismatch", "error", message, name_of(node.node))
