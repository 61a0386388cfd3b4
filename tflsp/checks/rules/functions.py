"""The function library: names, calls, results and gradients. These report other rules' codes."""

from collections.abc import Callable, Iterator
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Related
from tflsp.checks.edits import set_string
from tflsp.checks.function_severity import expanded_calls
from tflsp.checks.rule import ANY_CONSUMER, BodyCheck, Cache, GraphCheck, NodeCheck
from tflsp.checks.rules.attr_values import check_attr_values
from tflsp.checks.rules.attrs import check_missing_attrs, check_unknown_attrs
from tflsp.checks.rules.dtypes import has_sure_dtype
from tflsp.checks.rules.inputs import output_problem, producer_note
from tflsp.checks.rules.references import corrections, resolves, why_unresolved
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.graph.call_graph import CALLING_CONVENTIONS, Call, callee_name, skips_shape_inference
from tflsp.graph.op_kinds import CALL_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.places import Place, attr_key_of, attr_value_of, op_of
from tflsp.graph.references import data_inputs, named_functions
from tflsp.graph.tensors import accepts, dtype_name
from tflsp.saved_model.meta_graph import loaded_objects
from tflsp.saved_model.places import place_in
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import how_many
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos


def _check_recursion(scope: Scope) -> Iterator[Diagnostic]:
    """Report recursion. Import follows it until its stack overflows, except through an `If`.

    `tf.saved_model.load` rejects any, even in a function that nothing calls.
    """
    graph = scope.graph
    if loaded_objects(scope.snapshot.model) is None:
        found = _recursive_calls([graph.body], partial(expanded_calls, graph))
        outcome = "which crashes TensorFlow's import; recurse only in a branch of an If"
    else:
        found = _recursive_calls(graph.bodies, graph.calls.made_in)
        outcome = "so tf.saved_model.load fails; use a loop instead"
    for call in found:
        through = "" if call.callee is call.caller else f" through {quoted(call.callee.name or '')}"
        yield Diagnostic(
            "cycle",
            "error",
            f"function {quoted(call.caller.name or '')} calls itself{through} at"
            f" {quoted(call.node.name)}, {outcome}",
            op_of(call.node)
            if call.attr is None
            else attr_value_of(call.node, call.attr, "func", "name"),
            (Related(_in_signature(call.callee, "name"), "the function that it calls"),),
        )


def _recursive_calls(roots: list[Body], calls_in: Callable[[Body], list[Call]]) -> Iterator[Call]:
    """Yield a call that closes each cycle of functions."""
    order, closing = dependency_order(roots, lambda body: [c.callee for c in calls_in(body)])
    ranks = {body: rank for rank, body in enumerate(order)}
    for body in dict.fromkeys(closing):
        by_callee = {call.callee: call for call in calls_in(body)}
        yield from (call for callee, call in by_callee.items() if ranks[callee] >= ranks[body])


def check_arity(scope: Scope, call: Node) -> Iterator[Diagnostic]:
    """Compare a `PartitionedCall` with its function. Import notices only a list that is short."""
    binding = scope.binding(call) if call.op in CALL_OPS else None
    attr_checks = (check_missing_attrs, check_attr_values, check_unknown_attrs)
    if binding is None or any(any(check(scope, call)) for check in attr_checks):
        return
    callee = scope.graph.functions.get(callee_name(call))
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
                "error"
                if len(ports) < len(arguments) and not skips_shape_inference(call)
                else "warning",
                f"attr {quoted(key)} of {scope.name_and_op(call)} lists"
                f" {how_many(len(ports), 'dtype')}, but function {quoted(signature.name)} has"
                f" {how_many(len(arguments), noun)}",
                attr_key_of(call, key),
                (Related(_in_signature(callee, "name"), "the function"),),
                fails_only_if_run=True,
            )


def _check_passed_dtypes(scope: Scope, call: Node) -> Iterator[Diagnostic]:
    """Compare the dtypes that a call passes with the arguments that no node rejects."""
    convention = CALLING_CONVENTIONS.get(call.op)
    passed = convention and call.attr(convention.input_types)
    if not passed or not scope.is_saved_model:
        return
    for _, name in named_functions(call):
        callee = scope.graph.functions.get(name)
        if callee is None or callee.function is None:
            continue
        arguments = callee.function.signature.input_arg
        for dtype, argument in zip(passed.list.type, arguments, strict=False):
            if not accepts(argument.type, dtype) and not _is_refused(scope, callee, argument):
                message = (
                    f"{scope.name_and_op(call)} passes {dtype_name(dtype)} as the argument"
                    f" {quoted(argument.name)} of function {quoted(name)}, which is"
                    f" {dtype_name(argument.type)}"
                )
                related = (Related(_in_signature(callee, "name"), "the function"),)
                yield Diagnostic(
                    "type-mismatch",
                    "warning",
                    message,
                    op_of(call),
                    related,
                    fails_only_if_run=True,
                )


def _is_refused(scope: Scope, function: Body, argument: Proto) -> bool:
    """Return whether a node of the function rejects its argument's dtype, which is the cause."""
    return any(
        name == argument.name and not accepts(port.dtype, argument.type)
        for user in function.users.get(argument.name, ())
        if (binding := scope.binding(user))
        for name, port in zip(data_inputs(user), binding.inputs or (), strict=False)
    )


def _check_results(scope: Scope) -> Iterator[Diagnostic]:
    body = scope.body
    function = body.function
    if function is None or any(piece.faults for piece in body.pieces):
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


def _check_result(
    scope: Scope, output: Proto, subject: str, input_name: str
) -> Iterator[Diagnostic]:
    body = scope.body
    subject += f" is {quoted(input_name)}, which"
    if not resolves(body, input_name):
        place = _entry(body, "ret", output.name)
        message = f"{subject} {why_unresolved(scope, input_name)}"
        fixes = partial(_correct, body.name, place, input_name)
        yield Diagnostic("dangling-reference", "error", message, place, fixes=fixes)
        return
    given = scope.input_type(input_name)
    if problem := output_problem(scope, input_name):
        code = "output-index"
    elif given and not accepts(output.type, given.dtype) and has_sure_dtype(scope, input_name):
        code = "type-mismatch"
        problem = f"is {dtype_name(given.dtype)}, but the signature says {dtype_name(output.type)}"
    else:
        return
    place = _entry(body, "ret", output.name)
    message, related = f"{subject} {problem}", producer_note(scope, input_name)
    # `tf.saved_model.load` takes a result's dtype from its tensor.
    only_if_run = code == "type-mismatch"
    yield Diagnostic(code, "error", message, place, related, fails_only_if_run=only_if_run)


def _correct(function: str | None, place: Place, input_name: str, snapshot: Snapshot) -> list[Fix]:
    return [
        Fix(f"Change to {quoted(meant)}", set_string(snapshot, place, meant))
        for graph in snapshot.model.graphs
        for body in graph.library
        if body.name == function and place.owner in body.pieces
        for meant in corrections(snapshot, graph, body, input_name)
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


def _check_library(scope: Scope) -> Iterator[Diagnostic]:
    snapshot, graph = scope.snapshot, scope.graph
    yield from _check_recursion(scope)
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
    yield from _check_registered_gradients(scope)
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


def _check_registered_gradients(scope: Scope) -> Iterator[Diagnostic]:
    """Report each custom gradient that names no function."""
    graph = scope.graph
    for gradient in graph.other_fields.library.registered_gradients:
        name, op_type = gradient.gradient_func, gradient.registered_op_type.encode()
        if name in graph.functions:
            continue
        nodes = (node for body in graph.library for node in body.nodes if node.op not in CALL_OPS)
        is_used = any((used := n.attr("_gradient_op_type")) and used.s == op_type for n in nodes)
        fails = is_used and loaded_objects(scope.snapshot.model) is not None
        message = f"the gradient_func of a registered gradient is {quoted(name)}, which names no"
        message += f" function{', so tf.saved_model.load fails' if fails else ''}"
        message += did_you_mean(name, graph.functions)
        place = place_in(graph, "registered_gradients", name)
        yield Diagnostic("dangling-reference", "error" if fails else "warning", message, place)


def _content(body: Body) -> tuple[Proto, dict[str, Proto]]:
    return body.function, {node.name: node.message(tensor_data=False) for node in body.nodes}


CALL_ARITY_CHECK = NodeCheck(check_arity, Cache.OP_AND_TYPES)
PASSED_DTYPES_CHECK = NodeCheck(_check_passed_dtypes, Cache.OP_AND_TYPES)
RESULTS_CHECK = BodyCheck(_check_results, consumers=ANY_CONSUMER, is_cached=True)
LIBRARY_CHECK = GraphCheck(_check_library)
