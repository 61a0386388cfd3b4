"""`inline_partitionedcall`: puts a function's body in the place of its call.

This is not TensorFlow's pass, which loses control inputs and confuses an op's outputs.
"""

from collections import deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import Any

from tflsp.edit.body import BodyEditor, owner_of
from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import MISSING_OP, Operation, Tensor
from tflsp.edit.saved_model.signature_functions import captured_objects
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.op_kinds import CALL_OPS
from tflsp.graph.tensors import is_resource
from tflsp.support.names import quoted
from tflsp.support.wording import inside_function
from tflsp.syntax.schema import Proto, protos
from tflsp.transforms.arguments import argument
from tflsp.transforms.definition import Context, Transform, TransformExample
from tflsp.transforms.numeric.patterns import UnsuitableError, report_matches, require

_STATEFUL = "StatefulPartitionedCall"
# Functions that each call the next twice would fill the memory.
_MOST_NODES = 2_000_000


@dataclass(frozen=True)
class _Arguments:
    stateful: bool = argument(f"inline each `{_STATEFUL}` too", "false")


@dataclass
class _Inlined:
    """The names of one body's calls: those that were inlined, and the others with the reason."""

    body: BodyEditor
    done: list[str] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)


def _run(context: Context, arguments: _Arguments) -> None:
    # A model that was loaded and saved again makes each of its tables by a call.
    objects = captured_objects(context.editor.source)
    outcomes = _Inliner(context.editor, arguments.stateful, _below_call, objects).run()
    for inlined in outcomes:
        report_matches(context, inlined.body, "inlined {}", inlined.done, inlined.skipped, "call")
    if not any(inlined.done or inlined.skipped for inlined in outcomes):
        context.note("there is no PartitionedCall")


def inline_every_call(editor: GraphEditor) -> None:
    """Inline all calls, leaving their names out of the new nodes'. Raises if one must stay."""
    for node in editor.nodes(editor.source.functions):
        _as_partitioned_call(node)
    for inlined in _Inliner(editor, True, _beside_call).run():
        if inlined.skipped:
            (name, reason), where = inlined.skipped[0], inside_function(inlined.body.name)
            raise TflspError(f"the call {quoted(name)}{where} cannot be inlined: {reason}")


def inline_call(editor: GraphEditor, call: Operation) -> dict[Operation, Operation]:
    """Inline one call, and return the copy of each node of its function. Raises if it must stay."""
    callee = editor.body_of(editor.source.functions[call.attr("f").func.name])
    try:
        _require_inlinable(call, callee)
    except UnsuitableError as reason:
        raise TflspError(f"the call {call.description} cannot be inlined: {reason}") from reason
    return _inline(editor, call, callee, _below_call(call), has_branches(owner_of(call).nodes))


def _below_call(call: Operation) -> str:
    return f"{call.name}/"


def _beside_call(call: Operation) -> str:
    return call.name[: call.name.rfind("/") + 1]


def _as_partitioned_call(node: Operation) -> None:
    """Rewrite a call that has the function's name as its op."""
    function = protos.AttrValue()
    function.func.name = node.op
    for key in (key for key in node.attrs if not key.startswith("_")):
        function.func.attr[key].CopyFrom(node.attrs[key].value)
    sides = {"Tin": node.input_ports, "Tout": node.output_ports}
    attrs = {key: [port.dtype for port in ports] for key, ports in sides.items()}
    node.redefine(_STATEFUL, node.inputs, {**attrs, "f": function}, node.control_inputs)


class _Inliner:
    """Inlines a graph's calls. `prefix` gives the start of the names of a call's new nodes.

    `objects` names the top-level nodes that stand for objects of a SavedModel, which must stay.
    """

    def __init__(
        self,
        editor: GraphEditor,
        stateful: bool,
        prefix: Callable[[Operation], str],
        objects: Container[str] = (),
    ) -> None:
        self._objects = objects
        self._editor = editor
        self._stateful = stateful
        self._prefix = prefix
        self._functions = {body.name or "": body for body in editor.library}
        self._inlined: set[str | None] = set()

    def run(self) -> list[_Inlined]:
        bodies = {body.source: body for body in self._editor.bodies}
        still_called: set[str | None] = {None}
        outcomes = []
        # Callers come first, so each takes its callees as they were.
        for source in reversed(self._editor.source.calls.reachable(bodies)):
            body = bodies[source]
            # A function that lost its last call is left as it is.
            if body.name in still_called or body.name not in self._inlined:
                outcomes.append(self._inline_calls(body))
                still_called.update(name for node in body.nodes for name in node.called_functions)
        return outcomes

    def _inline_calls(self, body: BodyEditor) -> _Inlined:
        outcome = _Inlined(body)
        is_branching, size = has_branches(body.nodes), len(body.source.nodes)
        # Each call, with the functions that it already lies in.
        pending = deque((call, frozenset({body.name})) for call in body.with_op(CALL_OPS))
        while pending:
            call, callers = pending.popleft()
            name = call.attr("f").func.name
            try:
                is_wanted = call.op != _STATEFUL or self._stateful
                require(is_wanted, f"it is a {_STATEFUL}, which stateful=true inlines too")
                is_object = not body.is_function and call.name in self._objects
                require(not is_object, "it makes a resource that tf.saved_model.load provides")
                require(name in self._functions, "its function is not in the library")
                require(name not in callers, "its function calls itself")
                _require_inlinable(call, self._functions[name])
            except UnsuitableError as reason:
                outcome.skipped.append((call.name, str(reason)))
                continue
            copies = _inline(
                self._editor, call, self._functions[name], self._prefix(call), is_branching
            )
            added = list(copies.values())
            is_branching |= has_branches(added)
            pending += [(node, callers | {name}) for node in added if node.op in CALL_OPS]
            self._inlined.add(name)
            outcome.done.append(call.name)
            if (size := size + len(added)) > _MOST_NODES:
                raise TflspError(f"the result would have more than {_MOST_NODES:,} nodes")
        return outcome


def has_branches(nodes: Iterable[Operation]) -> bool:
    """Return whether the nodes begin a branch or a loop as TensorFlow 1 builds them."""
    return any(node.op.endswith(("Switch", "Enter")) for node in nodes)


def _require_inlinable(call: Operation, callee: BodyEditor) -> None:
    owner_of(call).require_unique_names()
    callee.require_unique_names()
    signature, results = callee.function.signature, callee.results
    declared = (*signature.input_arg, *signature.output_arg)
    require(
        not any(a.number_attr or a.type_list_attr for a in declared), "its function takes lists"
    )
    require(
        len(call.inputs) == len(callee.arguments)
        and all(results)
        and len(call.attr("Tout").list.type) == len(results)
        and call.has_ordered_inputs,
        "it does not fit its function's signature; see `tflsp check`",
    )
    tensors = [*(tensor for node in callee.nodes for tensor in node.inputs), *filter(None, results)]
    require(not any(tensor.output_name for tensor in tensors), "its function has an unknown op")
    sources = [*(p for node in callee.nodes for p in node.producers), *(t.node for t in tensors)]
    sources += [use.tensor.node for use in callee.external_uses_of("control result")]
    require(
        all(source.op != MISSING_OP for source in sources),
        "its function has a dangling input; see `tflsp check`",
    )


def _inline(
    editor: GraphEditor, call: Operation, callee: BodyEditor, prefix: str, is_branching: bool
) -> dict[Operation, Operation]:
    """Put copies of the callee's nodes in the place of the call, and return each node's copy."""
    passed, start = dict(zip(callee.arguments, call.inputs, strict=True)), []
    ungated: set[Operation] = set()
    if is_branching or call.control_inputs:
        # All of the body must wait for the call's inputs, and be dead in a branch not taken.
        gate = editor.add("NoOp", name=f"{call.name}/inputs", device=call.device, before=call)
        _pass_on(gate, call.inputs, call.attr("Tin"), call.control_inputs)
        # An `IdentityN` loses the shape of a handle's variable, which some ops need at import.
        ungated = {a for a, tensor in passed.items() if is_resource(tensor.dtype)}
        gated = zip(callee.arguments, gate.outputs, strict=True)
        passed |= {argument: tensor for argument, tensor in gated if argument not in ungated}
        start = [gate]
    copies = editor.copy_nodes(callee.nodes, prefix, before=call)

    def moved(tensor: Tensor) -> Tensor:
        return passed.get(tensor.node) or copies[tensor.node].output(tensor.port)

    for node, copy in copies.items():
        is_first = ungated.issuperset(node.producers)
        controls = [] if is_first else [moved(c.output()).node for c in node.control_inputs]
        # Once a call is inlined in turn, here or by TensorFlow, only control inputs hold all of it.
        waits = is_first or node.called_functions
        copy.update(
            inputs=map(moved, node.inputs),
            control_inputs=dict.fromkeys([*controls, *(start if waits else ())]),
            device=node.device or call.device,
            attrs=_attrs_outside(node, call),
        )
    results = [moved(tensor) for tensor in callee.results if tensor]
    effects = [moved(use.tensor).node for use in callee.external_uses_of("control result")]
    is_read = call.consumer_count and all(t.port < len(results) for t in call.used_outputs)
    if effects or call.control_consumers or call.is_needed_externally or not is_read:
        _pass_on(call, results, call.attr("Tout"), effects)
    else:
        for output, result in zip(call.outputs, results, strict=True):
            editor.replace_all_uses(output, result)
        editor.remove([call], drop_references=True)
    return copies


def _pass_on(
    node: Operation, tensors: list[Tensor], dtypes: Proto, controls: list[Operation]
) -> None:
    """Make a node give `tensors` unchanged, once `controls` have run."""
    if len(tensors) == 1 and dtypes.list.type:
        node.redefine("Identity", tensors, {"T": dtypes.list.type[0]}, controls)
    elif tensors:
        node.redefine("IdentityN", tensors, {"T": dtypes}, controls)
    else:
        node.redefine("NoOp", control_inputs=controls)


def _attrs_outside(node: Operation, call: Operation) -> dict[str, Any]:
    """Return the call's values for attrs such as `$T`, and a loop name of the call's own."""
    bound, attrs = call.attr("f").func.attr, {}
    for key in node.attrs if bound else ():
        if (placeholder := node.attr(key).placeholder) in bound:
            attrs[key] = bound[placeholder]
    if "frame_name" in node.attrs:
        attrs["frame_name"] = f"{call.name}/".encode() + node.attr("frame_name").s
    return attrs


_FLOATS = "list { type: DT_FLOAT }"
INLINE_PARTITIONEDCALL = Transform(
    "inline_partitionedcall",
    "Put the body of a function in the place of each PartitionedCall.",
    _run,
    _Arguments,
    TransformExample(
        "inline_partitionedcall",
        examples.placeholder("x")
        + examples.node(
            "call",
            "PartitionedCall",
            "x",
            Tin=_FLOATS,
            Tout=_FLOATS,
            f='func { name: "f" }',
        )
        + examples.float_node("y", "Identity", "call")
        + examples.library(
            examples.function(examples.float_node("neg", "Neg", "a"), ret="neg:y:0")
        ),
    ),
    details="Calls inside the function are inlined too. The call's name stays, on an `Identity`"
    " or an `IdentityN`, if it is an output or has effects. The function stays in the library,"
    " until `remove_unused_functions`.",
)
