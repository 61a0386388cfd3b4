"""Variables and tables that a signature reads, and that loading leaves empty."""

from collections.abc import Iterable, Iterator

from tflsp.analysis.inlining import graph_behind, signature_graph
from tflsp.analysis.signature_graph import InlinedNode, origin
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rule import Example, GraphCheck, Rule
from tflsp.checks.scope import Scope
from tflsp.graph import examples
from tflsp.graph.op_kinds import REF_VARIABLE_OPS, VARIABLE_OPS
from tflsp.graph.places import name_of
from tflsp.graph.references import source_name
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.support.names import quoted
from tflsp.syntax.kind import Kind
from tflsp.variables.key_pairing import shared_name

# Mutable tables may be read while they are empty.
_TABLE_OPS = frozenset({"HashTable", "HashTableV2"})
_STATE_OPS = VARIABLE_OPS | _TABLE_OPS
_READING = ("ReadVariableOp", "ResourceGather", "LookupTableFind")
_FILLING = ("AssignVariableOp", "InitializeTable", "LookupTableImport")


def _check(scope: Scope) -> Iterator[Diagnostic]:
    snapshot, graph = scope.snapshot, scope.graph
    if snapshot.model.kind is not Kind.SAVED_MODEL or snapshot.ops is None:
        return
    if scope.body.op_names.isdisjoint(_STATE_OPS) or any(piece.faults for piece in graph.pieces):
        return
    meta = meta_graph_of(graph)
    steps = [name for name in (meta.saver and meta.saver.restore_op, meta.init_op) if name]
    is_dangling = any(source_name(name) not in scope.body.by_name for name in steps)
    if is_dangling or scope.body.unresolved:
        return
    filled = _filled_by(graph_behind(snapshot, graph, steps).nodes)
    reported = set()
    for key in meta.signatures:
        nodes = signature_graph(snapshot, graph, key).nodes
        ready = filled | _filled_by(nodes)
        for state in _read_by(nodes):
            if _resource(state) not in ready and state.node not in reported:
                reported.add(state.node)
                yield _diagnostic(state, key, has_saver=meta.saver is not None)


def _resource(state: InlinedNode) -> tuple[bool, str]:
    """Return what is the same for all nodes that stand for one variable or table."""
    return state.op in _TABLE_OPS, shared_name(state.node) or state.node.name


def _state_of(node: InlinedNode) -> InlinedNode | None:
    source = origin(node.inputs[0]) if node.inputs else None
    return source.node if source is not None and source.node.op in _STATE_OPS else None


def _filled_by(nodes: Iterable[InlinedNode]) -> set[tuple[bool, str]]:
    filling = (node for node in nodes if node.op == "Assign" or node.op.startswith(_FILLING))
    return {_resource(state) for state in map(_state_of, filling) if state is not None}


def _read_by(nodes: Iterable[InlinedNode]) -> Iterator[InlinedNode]:
    for node in nodes:
        # A request need not take a branch.
        if node.region.owner is not None and not node.region.is_in_loop:
            continue
        if node.op in REF_VARIABLE_OPS:
            yield node
        elif node.op.startswith(_READING) and (state := _state_of(node)) is not None:
            yield state


def _diagnostic(state: InlinedNode, key: str, has_saver: bool) -> Diagnostic:
    subject = f"signature {quoted(key)} reads {quoted(state.node.name)}"
    if state.op in _TABLE_OPS:
        message = (
            f"{subject}, which the init op does not fill, so a request to a Session fails;"
            " export with the table's initializer, as in main_op=tf.compat.v1.tables_initializer()"
        )
        return Diagnostic("uninitialized-table", "error", message, name_of(state.node))
    cause = "which the saver does not restore" if has_saver else "but the model has no saver"
    message = (
        f"{subject}, {cause}, so a request to a Session fails;"
        " export the model again, with model.export() if it is Keras 3"
    )
    return Diagnostic("unrestored-variable", "error", message, name_of(state.node))


def _serving(nodes: str) -> Example:
    return Example(
        f"meta_graphs {{ graph_def {{\n{nodes}}}\n"
        'signature_def { key: "serving_default" value {\n'
        '  outputs { key: "y" value { name: "y:0" } } } } }\n'
    )


_CHECK = GraphCheck(_check)


UNRESTORED_VARIABLE = Rule(
    code="unrestored-variable",
    severity="error",
    meaning="A signature reads a variable that neither the saver nor the init op assigns.",
    way_out="Export the model again. For Keras 3, use `model.export()`.",
    example=_serving(
        examples.node("y", "VariableV2", dtype=examples.FLOAT, shape=examples.shape(2))
    ),
    checks=(_CHECK,),
)


UNINITIALIZED_TABLE = Rule(
    code="uninitialized-table",
    severity="error",
    meaning="A signature looks up keys in a table that loading does not fill.",
    way_out="Export the model with the table's initializer as its init op.",
    example=_serving(
        examples.placeholder("x")
        + examples.node("t", "HashTableV2", key_dtype=examples.FLOAT, value_dtype=examples.FLOAT)
        + examples.node(
            "y", "LookupTableFindV2", "t", "x", "x", Tin=examples.FLOAT, Tout=examples.FLOAT
        )
    ),
    checks=(_CHECK,),
)
