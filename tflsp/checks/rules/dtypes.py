"""The dtypes of a node's inputs, and nodes that take a variable that was frozen."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix
from tflsp.checks.edits import edit_node
from tflsp.checks.fix_guards import can_add_or_remove_nodes, fits_uses, is_read_as_variable
from tflsp.checks.rule import Cache, NodeCheck, Rule, RuleExample
from tflsp.checks.rules.attr_values import has_faulty_attr
from tflsp.checks.rules.constants import is_faulty_constant
from tflsp.checks.rules.inputs import data_positions, match_inputs, producer_note
from tflsp.checks.rules.ops import change_op
from tflsp.checks.scope import Scope, bare
from tflsp.graph import examples
from tflsp.graph.examples import FLOAT
from tflsp.graph.ops import Port
from tflsp.graph.places import input_of
from tflsp.graph.reference_fields import node_references
from tflsp.graph.tensors import accepts, base_dtype, dtype_name, is_ref, is_resource
from tflsp.support.names import quoted
from tflsp.support.wording import listed
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos

if TYPE_CHECKING:
    from tflsp.edit.editor import GraphEditor
    from tflsp.edit.operation import Operation

_MOST_CASTS = 16
_ASSIGNMENTS = ("Assign", "Scatter", "Apply", "SparseApply", "ResourceApply", "ResourceScatter")


class _Mismatch(NamedTuple):
    position: int
    port: Port
    given: int


def _check_dtypes(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    if not node.inputs:
        return
    binding, data = scope.binding(node), data_positions(node)
    if binding is None or binding.inputs is None or len(data) != len(binding.inputs):
        return
    # Inputs that one attr types are wrong together, and for one reason.
    groups: dict[str, list[_Mismatch]] = {}
    for index, port in zip(data, binding.inputs, strict=True):
        given = scope.input_type(node.inputs[index])
        if given is None or accepts(port.dtype, given.dtype):
            continue
        if has_sure_dtype(scope, node.inputs[index]):
            group = groups.setdefault(port.type_attr or port.argument, [])
            group.append(_Mismatch(index, port, given.dtype))
    for group in groups.values():
        type_attr = group[0].port.type_attr
        if not (type_attr and has_faulty_attr(scope, node, [type_attr])):
            yield _wrong_type(scope, node, group)


def has_sure_dtype(scope: Scope, input_name: str) -> bool:
    """Return False if a fault of the producer leaves an input's dtype in doubt."""
    producer = scope.body.producer(input_name)
    if producer is None:
        return True
    facts = scope.snapshot.facts.get(producer)
    is_sure = not producer.damaged and (facts is None or facts.dtypes_are_certain)
    is_function = producer.op in scope.graph.functions
    return (is_sure or is_function) and not is_faulty_constant(producer)


def _wrong_type(scope: Scope, node: Node, group: list[_Mismatch]) -> Diagnostic:
    index, port, given = group[0]
    input_name = node.inputs[index]
    message = f"input {quoted(input_name)} of {scope.name_and_op(node)} is "
    if _lacks_only_ref(group[0]):
        producer = scope.body.producer(input_name)
        message += f"not a variable, but {port.label} must be one"
        if producer is not None and producer.op == "Const":
            message += "; freezing made it a constant and left this node behind"
    else:
        message += f"{dtype_name(given)}, but {port.label} must be {dtype_name(port.dtype, True)}"
        if port.type_attr:
            source = "attr" if port.type_attr in node.attrs else "the default of attr"
            message += f", as {source} {bare(port.type_attr)} says"
    if group[1:]:
        others = listed([quoted(node.inputs[other.position]) for other in group[1:]], most=4)
        message += f"; {others} {'do' if group[2:] else 'does'} not fit either"
    related = [note for m in group[:8] for note in producer_note(scope, node.inputs[m.position])]
    fixes = partial(_fix_types, node, group)
    return Diagnostic("type-mismatch", "error", message, input_of(node, index), (*related,), fixes)


def _lacks_only_ref(mismatch: _Mismatch) -> bool:
    return base_dtype(mismatch.port.dtype) == mismatch.given


def _fix_types(node: Node, group: list[_Mismatch], snapshot: Snapshot) -> list[Fix]:
    first = group[0]
    if any(is_ref(mismatch.port.dtype) for mismatch in group):
        is_frozen = all(map(_lacks_only_ref, group))
        return _frozen_variable_fixes(snapshot, node, first.position) if is_frozen else []
    fixes = match_inputs(node, [first.port.type_attr], snapshot)
    names = {dtype_name(dtype) for m in group for dtype in (m.given, m.port.dtype)}
    can_cast = names.isdisjoint({"string", "resource", "variant"}) and len(group) <= _MOST_CASTS
    if is_resource(first.port.dtype):
        fixes += _frozen_variable_fixes(snapshot, node, first.position)
    elif can_cast and can_add_or_remove_nodes(snapshot) and fits_uses(snapshot, node):
        fixes.insert(len(fixes) if len(group) > 1 else 0, _insert_casts(snapshot, node, group))
    return fixes


def _insert_casts(snapshot: Snapshot, node: Node, group: list[_Mismatch]) -> Fix:
    def insert(editor: "GraphEditor", consumer: "Operation") -> None:
        for index, port, given in group:
            position = data_positions(node).index(index)
            name = f"{node.name}/Cast" + (f"{index}" if group[1:] else "")
            attrs = {"SrcT": base_dtype(given), "DstT": port.dtype}
            inputs = [consumer.inputs[position]]
            cast = editor.add("Cast", inputs, name, attrs, device=node.device, before=consumer)
            consumer.set_input(position, cast.output())

    edits = edit_node(snapshot, node, insert)
    return Fix(f"Insert a Cast to {dtype_name(group[0].port.dtype)}", edits)


def _frozen_variable_fixes(snapshot: Snapshot, node: Node, index: int) -> list[Fix]:
    """Return the fixes for a node whose input `index` should be a variable."""
    graph, body = snapshot.model.owner_of(node)
    plain_op = node.op.removeprefix("Ref")
    if plain_op != node.op and snapshot.ops_in(graph).get(plain_op):
        return change_op(node, (plain_op,), snapshot)
    # A function's control results must keep their nodes.
    if not node.op.startswith(_ASSIGNMENTS) or body.in_function:
        return []
    users = body.users.get(node.name, ())
    if any(user.damaged for user in users) or body.producer(node.inputs[index]) is node:
        return []
    if is_read_as_variable(snapshot, node) or not can_add_or_remove_nodes(snapshot):
        return []
    change = partial(_remove_assignment, data_positions(node).index(index))
    edits = edit_node(snapshot, node, change)
    return [Fix("Remove this assignment to a frozen variable", edits)]


def _remove_assignment(position: int, editor: "GraphEditor", assignment: "Operation") -> None:
    """Remove an assignment. Consumers and signatures get the constant; collections lose it."""
    constant = assignment.inputs[position]
    for consumer, read_at in list(assignment.uses):
        consumer.set_input(read_at, constant)
    if editor.source.meta is not None:
        signatures = protos.MetaGraphDef(signature_def=editor.source.meta.signature_def)
        served = node_references(signatures)
        for use in [use for use in assignment.external_uses if use.text in served]:
            editor.move_external_use(use, constant)
    editor.replace_control_uses(assignment, [])
    editor.remove([assignment], drop_references=True)


TYPE_MISMATCH = Rule(
    code="type-mismatch",
    severity="error",
    meaning="An input's dtype is not the one that the op takes there.",
    way_out="Quick fixes insert a `Cast`, set the type attr to match the inputs, or remove an"
    " assignment to a variable that freezing made a constant.",
    example=RuleExample(
        examples.placeholder("x")
        + examples.placeholder("ids", dtype="DT_INT32")
        + examples.node("y", "Mul", "x", "ids", T=FLOAT)
    ),
    checks=(NodeCheck(_check_dtypes, Cache.OP_AND_TYPES),),
)
