"""`inline_partitionedcall`: puts a function's body in the place of its call.

This is not TensorFlow's pass, which loses control inputs and confuses an op's outputs.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import MISSING_OP, Operation, Tensor
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.op_kinds import (
    CALL_OPS,
)
from tflsp.syntax.schema import Proto
from tflsp.transforms.arguments import (
    argument,
)
from tflsp.transforms.definition import Context, Example, Transform
from tflsp.transforms.numeric.patterns import (
    UnsuitableError,
    report_matches,
    require,
)

_STATEFUL = "StatefulPartitionedCall"
# Functions that each call the next twice would fill the memory.
_MOST_NODES = 2_000_000


@dataclass(frozen=True)
class _Arguments:
    stateful: bool = argument(f"inline each `{_STATEFUL}` too", "false")


def _inline_all(context: Context, arguments: _Arguments) -> None:
    editor = context.editor
    bodies = {body.source: body for body in editor.bodies}
    functions = {body.name or "": body for body in editor.library}
    inlined: set[str | None] = set()
    still_called: set[str | None] = {None}
    has_matched = False
    # Callers come first, so each takes its callees as they were.
    for source in reversed(editor.source.calls.reachable(bodies)):
        body = bodies[source]
        # A function that lost its last call is left as it is.
        if body.name in still_called or body.name not in inlined:
            has_matched |= _inline_calls(context, arguments, body, functions, inlined)
            still_called.update(name for node in body.nodes for name in node.called_functions)
    if not has_matched:
        context.note("there is no PartitionedCall")


def _inline_calls(
    context: Context,
    arguments: _Arguments,
    body: BodyEditor,
    functions: Mapping[str, BodyEditor],
    inlined: set[str | None],
) -> bool:
    """Inline one body's calls, add their functions to `inlined`, and return whether it had any."""
    done, skipped = [], []
    has_branches, size = _has_branches(body.nodes), len(body.source.nodes)
    # Each call, with the functions that it already lies in.
    pending = deque((call, frozenset({body.name})) for call in body.with_op(CALL_OPS))
    while pending:
        call, callers = pending.popleft()
        name = call.attr("f").func.name
        try:
            is_wanted = call.op != _STATEFUL or arguments.stateful
            require(is_wanted, f"it is a {_STATEFUL}, which stateful=true inlines too")
            require(name in functions, "its function is not in the library")
            require(name not in callers, "its function calls itself")
            _require_inlinable(call, functions[name])
        except UnsuitableError as reason:
            skipped.append((call.name, str(reason)))
            continue
        added = _inline(context.editor, call, functions[name], has_branches)
        has_branches |= _has_branches(added)
        pending += [(node, callers | {name}) for node in added if node.op in CALL_OPS]
        inlined.add(name)
        done.append(call.name)
        if (size := size + len(added)) > _MOST_NODES:
            raise TflspError(f"the result would have more than {_MOST_NODES:,} nodes")
    report_matches(context, body, "inlined {}", done, skipped, "call")
    return bool(done or skipped)


def _has_branches(nodes: Iterable[Operation]) -> bool:
    return any(node.op.endswith(("Switch", "Enter")) for node in nodes)


def _require_inlinable(call: Operation, callee: BodyEditor) -> None:
    call.body.require_unique_names()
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
    editor: GraphEditor, call: Operation, callee: BodyEditor, has_branches: bool
) -> list[Operation]:
    """Put copies of the callee's nodes in the place of the call, and return them."""
    given, start = call.inputs, []
    if has_branches or call.control_inputs:
        # All of the body must wait for the call's inputs, and be dead in a branch not taken.
        gate = editor.add("NoOp", name=f"{call.name}/inputs", device=call.device, before=call)
        _pass_on(gate, given, call.attr("Tin"), call.control_inputs)
        given, start = gate.outputs, [gate]
    passed = dict(zip(callee.arguments, given, strict=True))
    copies = editor.copy_nodes(callee.nodes, f"{call.name}/", before=call)

    def moved(tensor: Tensor) -> Tensor:
        return passed.get(tensor.node) or copies[tensor.node].output(tensor.port)

    for node, copy in copies.items():
        copy.update(
            inputs=map(moved, node.inputs),
            control_inputs=[moved(c.output()).node for c in node.control_inputs]
            if node.producers
            else start,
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
    return list(copies.values())


def _pass_on(
    node: Operation, tensors: list[Tensor], dtypes: Proto, controls: list[Operation]
) -> None:
    """Make a node give `tensors` unchanged, once `controls` have run."""
    if tensors:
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
    _inline_all,
    _Arguments,
    Example(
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
        + 'library { function { signature { name: "f" input_arg { name: "a" type: DT_FLOAT }'
        ' output_arg { name: "b" type: DT_FLOAT } } '
        + examples.float_node("neg", "Neg", "a").replace("node", "node_def").strip()
        + ' ret { key: "b" value: "neg:y:0" } } }\n',
    ),
    details="Calls inside the function are inlined too. The call's name stays, on an `IdentityN`,"
    " if it is an output or has effects. The function stays in the library.",
)
