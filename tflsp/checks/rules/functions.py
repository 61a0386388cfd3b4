"""The function library: names, results, gradients, and which faults inside a function count."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from tflsp.analysis.function_arguments import calls_in
from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Related
from tflsp.checks.edits import set_string
from tflsp.checks.rules.inputs import has_sure_dtype, output_problem, producer_note
from tflsp.checks.rules.references import resolves, respellings, why_unresolved
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import CALL_OPS
from tflsp.graph.ops import Binding
from tflsp.graph.order import dependency_order
from tflsp.graph.places import Place, attr_key_of, attr_value_of, op_of
from tflsp.graph.references import named_functions
from tflsp.graph.tensors import accepts, dtype_name
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import how_many
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos

_REFUSED_IN_ANY_FUNCTION = ("syntax", "duplicate-name")


def expanded_functions(graph: Graph) -> set[Body]:
    """Those that import looks into, to learn the shapes of a call's outputs."""
    reached, seen = [graph.body], set()
    for body in reached:
        for callee in _expanded_calls(graph, body):
            if callee not in seen:
                seen.add(callee)
                reached.append(callee)
    return seen


def _expanded_calls(graph: Graph, body: Body) -> dict[Body, Node]:
    """The functions that import looks into from this body, each with a node that calls it."""
    return {
        callee: node
        for node, callee in calls_in(graph, body)
        if (node.op in CALL_OPS or node.op == callee.name) and not _opts_out(node)
    }


def _recursion_diagnostics(graph: Graph) -> Iterator[Diagnostic]:
    """Import follows such calls until its stack overflows. It does not follow an `If`."""
    calls_of = cache(partial(_expanded_calls, graph))
    order, closing = dependency_order([graph.body], calls_of)
    ranks = {body: rank for rank, body in enumerate(order)}
    for body in dict.fromkeys(closing):
        for callee, call in calls_of(body).items():
            if ranks[callee] >= ranks[body]:
                through = "" if callee is body else f" through {quoted(callee.name or '')}"
                yield Diagnostic(
                    "cycle",
                    "error",
                    f"function {quoted(body.name or '')} calls itself{through} at"
                    f" {quoted(call.name)}, which crashes TensorFlow's import;"
                    " recurse only in a branch of an If",
                    attr_value_of(call, "f", "func", "name")
                    if call.op in CALL_OPS
                    else op_of(call),
                    (Related(_in_signature(callee, "name"), "the function that it calls"),),
                )


def _opts_out(call: Node) -> bool:
    disabled = call.attr("_disable_call_shape_inference")
    return disabled is not None and bool(disabled.b)


def arity_diagnostics(scope: Scope, call: Node, binding: Binding) -> Iterator[Diagnostic]:
    """A `PartitionedCall` against its function. Import notices only a list that is too short."""
    callee = scope.graph.functions.get(dict(named_functions(call)).get("f", ""))
    if callee is None or callee.function is None or any(piece.faults for piece in callee.pieces):
        return
    signature = callee.function.signature
    for key, ports, arguments, noun in (
        ("Tin", binding.inputs, signature.input_arg, "argument"),
        ("Tout", binding.outputs, signature.output_arg, "result"),
    ):
        has_lists = any(a.number_attr or a.type_list_attr for a in arguments)
        if ports is not None and len(ports) != len(arguments) and not has_lists:
            yield Diagnostic(
                "attr-value",
                "error" if len(ports) < len(arguments) and not _opts_out(call) else "warning",
                f"attr {quoted(key)} of {scope.name_and_op(call)} lists"
                f" {how_many(len(ports), 'dtype')}, but function {quoted(signature.name)} has"
                f" {how_many(len(arguments), noun)}",
                attr_key_of(call, key),
                (Related(_in_signature(callee, "name"), "the function"),),
            )


def unnoticed_by_import(diagnostic: Diagnostic) -> Diagnostic:
    """A fault in a function that import does not look into."""
    if diagnostic.severity != "error" or diagnostic.code in _REFUSED_IN_ANY_FUNCTION:
        return diagnostic
    return replace(diagnostic, severity="warning")


def lenient_with_shapes(model: Model, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """For when every call passes: a mismatch in a function then rests on its recorded shapes."""
    if not any(graph.library for graph in model.graphs):
        return diagnostics
    return [
        unnoticed_by_import(diagnostic)
        if diagnostic.code == "shape-mismatch"
        and not any(diagnostic.place.owner in graph.body.positions for graph in model.graphs)
        else diagnostic
        for diagnostic in diagnostics
    ]


def result_diagnostics(scope: Scope) -> Iterator[Diagnostic]:
    body = scope.body
    function: Proto = body.function
    if any(piece.faults for piece in body.pieces):
        return
    of_function = f"of function {quoted(body.name or '')}"
    for number, output in enumerate(function.signature.output_arg):
        subject = f"result {quoted(output.name)} {of_function}"
        if output.name not in function.ret:
            place = _in_signature(body, ("output_arg", number), "name")
            yield Diagnostic("dangling-reference", "error", f"{subject} has no ret entry", place)
        else:
            yield from _check_result(scope, output, subject, function.ret[output.name])
    for key in sorted(function.control_ret):
        name = function.control_ret[key]
        if name not in body.by_name:
            message = f"control result {quoted(name)} {of_function} names no node"
            message += did_you_mean(name, body.by_name)
            yield Diagnostic(
                "dangling-reference", "warning", message, _entry(body, "control_ret", key)
            )


def _check_result(scope: Scope, output: Proto, subject: str, spelling: str) -> Iterator[Diagnostic]:
    body = scope.body
    subject += f" is {quoted(spelling)}, which"
    if not resolves(body, spelling):
        place = _entry(body, "ret", output.name)
        message = f"{subject} {why_unresolved(scope, spelling)}"
        fixes = partial(_respell, body.name, place, spelling)
        yield Diagnostic("dangling-reference", "error", message, place, fixes=fixes)
        return
    given = scope.snapshot.input_type(scope.graph, body, spelling)
    if problem := output_problem(scope, spelling):
        code = "output-index"
    elif given and not accepts(output.type, given.dtype) and has_sure_dtype(scope, spelling):
        code = "type-mismatch"
        problem = f"is {dtype_name(given.dtype)}, but the signature says {dtype_name(output.type)}"
    else:
        return
    place = _entry(body, "ret", output.name)
    yield Diagnostic(code, "error", f"{subject} {problem}", place, producer_note(scope, spelling))


def _respell(function: str | None, place: Place, spelling: str, snapshot: Snapshot) -> list[Fix]:
    return [
        Fix(f"Change to {quoted(meant)}", set_string(snapshot, place, meant))
        for graph in snapshot.model.graphs
        for body in graph.library
        if body.name == function and place.owner in body.pieces
        for meant in respellings(snapshot, graph, body, spelling)
    ]


def _entry(body: Body, field: str, key: str) -> Place:
    for piece in reversed(body.pieces):
        if piece.field == field and key in getattr(
            protos.FunctionDef.FromString(piece.wire), field
        ):
            return Place(piece, ("value",))
    return Place(None)


def _in_signature(body: Body, *steps: str | tuple[str, int]) -> Place:
    pieces = [piece for piece in body.pieces if piece.field == "signature"] or body.pieces
    return Place(pieces[0], steps) if pieces else Place(None)


def library_diagnostics(snapshot: Snapshot, graph: Graph) -> Iterator[Diagnostic]:
    yield from _recursion_diagnostics(graph)
    firsts: dict[str, Body] = {}
    for body in graph.library:
        name = body.name or ""
        first = firsts.setdefault(name, body)
        if first is not body and _content(first) != _content(body):
            message = f"the name of function {quoted(name)} is taken by a different function"
            related = (Related(_in_signature(first, "name"), "the first function of that name"),)
            yield Diagnostic(
                "duplicate-name", "error", message, _in_signature(body, "name"), related
            )
        elif snapshot.ops is not None and snapshot.ops.get(name):
            message = f"the name of function {quoted(name)} is taken by an op"
            yield Diagnostic("duplicate-name", "error", message, _in_signature(body, "name"))
    pieces = [piece for piece in graph.pieces if piece.field == "gradient"]
    for number, gradient in enumerate(graph.other_fields.library.gradient):
        for field in ("function_name", "gradient_func"):
            name = getattr(gradient, field)
            if name not in firsts:
                message = f"a gradient's {field} is {quoted(name)}, which names no function"
                place = Place(pieces[number], (field,)) if pieces[number:] else Place(None)
                # Without any function, import does not read the library.
                yield Diagnostic(
                    "dangling-reference", "error" if firsts else "warning", message, place
                )


def _content(body: Body) -> tuple[Proto, dict[str, Proto]]:
    return body.function, {node.name: node.message(tensor_data=False) for node in body.nodes}
