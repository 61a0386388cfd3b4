"""A node's inputs against its op: `output-index`, `input-count` and `type-mismatch`."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.attr_values import value_problem
from tflsp.checks.diagnostic import Diagnostic, Fix, Related
from tflsp.checks.edits import rewrite, set_string
from tflsp.checks.frozen_variables import frozen_variable_fixes
from tflsp.checks.rules.attrs import deduce
from tflsp.checks.rules.constants import is_faulty_constant
from tflsp.checks.scope import Scope, bare
from tflsp.graph.ops import Binding, Port
from tflsp.graph.places import input_of, name_of, op_of
from tflsp.graph.references import parse_reference, unused_name
from tflsp.graph.tensors import accepts, base_dtype, dtype_name, is_ref
from tflsp.support.names import quoted
from tflsp.support.wording import how_many, listed
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos


class _Mismatch(NamedTuple):
    position: int
    port: Port
    given: int


def producer_note(scope: Scope, spelling: str) -> tuple[Related, ...]:
    producer = scope.body.producer(spelling)
    if producer is None:
        return ()
    tensor = scope.snapshot.input_type(scope.graph, scope.body, spelling)
    what = f"{quoted(spelling)} is {tensor}" if tensor else scope.name_and_op(producer)
    return (Related(name_of(producer), what),)


def output_problem(scope: Scope, spelling: str) -> str | None:
    """The end of a sentence about a reference to an output that its node does not have."""
    reference = parse_reference(spelling, scope.body.function is not None)
    if scope.body.function is not None and reference.output is None:
        number = scope.body.arguments.get(reference.node)
        if number is None or not reference.port:
            return None
        argument = scope.body.function.signature.input_arg[number]
        is_list = argument.number_attr or argument.type_list_attr
        return None if is_list else f"names no tensor: {quoted(reference.node)} is a single one"
    producer = scope.body.by_name.get(reference.node)
    if producer is None or reference.is_control or producer.damaged:
        return None
    facts = scope.snapshot.facts.get(producer)
    if reference.output is None and facts and reference.port < len(facts.outputs or ()):
        return None
    binding = scope.snapshot.binding(scope.graph, producer)
    if binding is None or binding.outputs is None or binding.output_index(reference) is not None:
        return None
    is_counted = any(argument.number_attr for argument in binding.op_def.output_arg)
    if is_counted and facts and facts.refusal:
        return None
    problem = f"names no output: {quoted(producer.name)} ({bare(producer.op)}) has"
    if not binding.outputs:
        return f"{problem} none; to run after it, write {quoted('^' + producer.name)}"
    if reference.output is not None:
        return f"{problem} {listed(_spellings(binding, in_function=True))}"
    return f"{problem} {how_many(len(binding.outputs), 'output')}, numbered from 0"


def _spellings(binding: Binding, in_function: bool) -> list[str]:
    return [
        port.name_in_function if in_function else str(index)
        for index, port in enumerate(binding.outputs or ())
    ]


def output_diagnostics(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    for index, spelling in enumerate(node.inputs):
        if problem := output_problem(scope, spelling):
            yield Diagnostic(
                "output-index",
                "error",
                f"input {quoted(spelling)} of {scope.name(node)} {problem}",
                input_of(node, index),
                producer_note(scope, spelling),
                partial(_choose_output, node, index),
            )


def _choose_output(node: Node, index: int, snapshot: Snapshot) -> list[Fix]:
    graph, body = snapshot.model.owner_of(node)
    producer = body.producer(node.inputs[index])
    binding = None if producer is None else snapshot.binding(graph, producer)
    if producer is None or binding is None:
        return []
    spellings = [
        producer.name if output == "0" else f"{producer.name}:{output}"
        for output in _spellings(binding, body.in_function)[:4]
    ]
    return [
        Fix(f"Change to {quoted(spelling)}", set_string(snapshot, input_of(node, index), spelling))
        for spelling in spellings
    ]


def input_diagnostics(
    scope: Scope, node: Node, binding: Binding, faulty_attrs: set[str]
) -> Iterator[Diagnostic]:
    """Nothing is said of what a faulty attr decides."""
    ports = binding.inputs
    if ports is None:
        return
    data = [index for index, spelling in enumerate(node.inputs) if spelling[:1] != "^"]
    if len(data) != len(ports):
        if faulty_attrs.isdisjoint(_counting_attrs(binding)):
            yield _wrong_count(scope, node, binding, data)
        return
    # Inputs that one attr types are wrong together, and for one reason.
    groups: dict[str, list[_Mismatch]] = {}
    for index, port in zip(data, ports, strict=True):
        given = scope.snapshot.input_type(scope.graph, scope.body, node.inputs[index])
        if given is None or accepts(port.dtype, given.dtype) or port.type_attr in faulty_attrs:
            continue
        if has_sure_dtype(scope, node.inputs[index]):
            group = groups.setdefault(port.type_attr or port.argument, [])
            group.append(_Mismatch(index, port, given.dtype))
    for group in groups.values():
        yield _wrong_type(scope, node, group)


def has_sure_dtype(scope: Scope, spelling: str) -> bool:
    producer = scope.body.producer(spelling)
    if producer is None:
        return True
    facts = scope.snapshot.facts.get(producer)
    is_sure = not producer.damaged and (facts is None or facts.sure_dtypes)
    is_function = producer.op in scope.graph.functions
    return (is_sure or is_function) and not is_faulty_constant(producer)


def _counting_attrs(binding: Binding) -> list[str]:
    keys = (
        argument.number_attr or argument.type_list_attr for argument in binding.op_def.input_arg
    )
    return list(dict.fromkeys(filter(None, keys)))


def _wrong_count(scope: Scope, node: Node, binding: Binding, data: list[int]) -> Diagnostic:
    ports, keys = binding.inputs or (), _counting_attrs(binding)
    message = f"{scope.name_and_op(node)} has {how_many(len(data), 'data input')}, but takes"
    message += f" {len(ports)}: {listed([port.label for port in ports])}" if ports else " none"
    if keys:
        message += f" (as {listed(keys)} {'say' if keys[1:] else 'says'})"
    place = input_of(node, data[len(ports)]) if len(data) > len(ports) else op_of(node)
    return Diagnostic("input-count", "error", message, place, fixes=partial(_retune, node, keys))


def _retune(node: Node, keys: list[str], snapshot: Snapshot) -> list[Fix]:
    """Make an attr say what the inputs are."""
    binding = snapshot.binding(snapshot.model.owner_of(node)[0], node)
    return [
        Fix(f"Set {bare(d.name)} to match the inputs", rewrite(snapshot, node, attrs={d.name: new}))
        for d in (binding.op_def.attr if binding else ())
        if d.name in keys
        and (new := deduce(snapshot, node, d.name)) is not None
        and new != node.attr(d.name)
        and value_problem(d, new) is None
    ]


def _wrong_type(scope: Scope, node: Node, group: list[_Mismatch]) -> Diagnostic:
    index, port, given = group[0]
    spelling = node.inputs[index]
    message = f"input {quoted(spelling)} of {scope.name_and_op(node)} is "
    if _lacks_only_ref(group[0]):
        producer = scope.body.producer(spelling)
        message += f"no variable, but {port.label} must be one"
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
    fixes = partial(_mend_types, node, group)
    return Diagnostic("type-mismatch", "error", message, input_of(node, index), (*related,), fixes)


def _lacks_only_ref(mismatch: _Mismatch) -> bool:
    return base_dtype(mismatch.port.dtype) == mismatch.given


def _mend_types(node: Node, group: list[_Mismatch], snapshot: Snapshot) -> list[Fix]:
    first = group[0]
    if any(is_ref(mismatch.port.dtype) for mismatch in group):
        is_frozen = all(map(_lacks_only_ref, group))
        return frozen_variable_fixes(snapshot, node, first.position) if is_frozen else []
    fixes = _retune(node, [first.port.type_attr], snapshot)
    names = {dtype_name(dtype) for m in group for dtype in (m.given, m.port.dtype)}
    if dtype_name(first.port.dtype) == "resource":
        fixes += frozen_variable_fixes(snapshot, node, first.position)
    elif names.isdisjoint({"string", "resource", "variant"}) and len(group) <= 16:
        fixes.insert(len(fixes) if len(group) > 1 else 0, _insert_casts(snapshot, node, group))
    return fixes


def _insert_casts(snapshot: Snapshot, node: Node, group: list[_Mismatch]) -> Fix:
    from tflsp.edit.writer.text import insert_node_edit

    document, (_, body) = snapshot.model.document, snapshot.model.owner_of(node)
    assert document is not None
    edits = []
    for index, port, given in group:
        stem = f"{node.name}/Cast" + (f"{index}" if group[1:] else "")
        name = unused_name(stem, body.by_name, body.users)
        cast = protos.NodeDef(name=name, op="Cast", input=[node.inputs[index]], device=node.device)
        cast.attr["SrcT"].type, cast.attr["DstT"].type = base_dtype(given), port.dtype
        edits.append(insert_node_edit(document, node, cast))
        spelling = f"{name}:y:0" if body.in_function else name
        edits += set_string(snapshot, input_of(node, index), spelling)
    return Fix(f"Insert a Cast to {dtype_name(group[0].port.dtype)}", edits)
