"""Putting a function's body in the place of its call.

This is not TensorFlow's pass, which loses control inputs and confuses an op's outputs.
"""

from collections import deque
from collections.abc import Iterator, Mapping

from tflsp.analysis.function_arguments import calls_in
from tflsp.edit.draft import DraftBody
from tflsp.edit.following import tidy_inputs
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.op_kinds import CALL_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import (
    COLOCATION_ATTR,
    COLOCATION_PREFIX,
    colocations,
    control_inputs,
    data_inputs,
    with_new_name,
)
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos
from tflsp.transforms.arguments import Argument, boolean
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.numeric.patterns import Tally, UnsuitableError, has_ordered_inputs, require
from tflsp.transforms.numeric.surgery import Surgery, reference, surgeries, tensor_name

_STATEFUL = "StatefulPartitionedCall"
# Functions that each call the next twice would fill the memory.
_MOST_NODES = 2_000_000


def _inline_all(job: Job) -> None:
    graph = job.draft.graph()
    drafts = dict(zip(graph.bodies, job.draft.bodies, strict=True))
    callees = {
        surgery.body.name or "": surgery for surgery in surgeries(job, None, job.draft.library)
    }
    inlined: set[str | None] = set()
    still_called: set[str | None] = {None}

    def worth_changing() -> Iterator[DraftBody]:
        """A function that lost its last call is left as it is."""
        callees_first, _ = dependency_order(
            graph.bodies, lambda b: [c for _, c in calls_in(graph, b)]
        )
        for body in map(drafts.__getitem__, reversed(callees_first)):
            if body.name in still_called or body.name not in inlined:
                yield body
                still_called.update(callee.name for _, callee in calls_in(graph, body.indexed()))

    has_spoken = False
    for surgery in surgeries(job, CALL_OPS, worth_changing()):
        has_spoken |= _inline_calls(surgery, callees, inlined)
    if not has_spoken:
        job.note("there is no PartitionedCall")


def _inline_calls(
    surgery: Surgery, callees: Mapping[str, Surgery], inlined: set[str | None]
) -> bool:
    tally = Tally(surgery)
    has_branches = any(node.op.endswith(("Switch", "Enter")) for node in surgery.nodes.values())
    # Each call, with the functions that it already lies in.
    pending = deque(
        (node.name, frozenset({surgery.body.name})) for node in surgery.with_op(CALL_OPS)
    )
    while pending:
        name, callers = pending.popleft()
        call = surgery.nodes[name]
        function = surgery.attr(call, "f").func.name
        try:
            _require_inlinable(surgery, call, callees.get(function), function in callers)
        except UnsuitableError as reason:
            tally.skipped[str(reason)].append(name)
            continue
        added = _inline(surgery, call, callees[function], has_branches)
        has_branches |= any(node.op.endswith(("Switch", "Enter")) for node in added)
        pending += [(node.name, callers | {function}) for node in added if node.op in CALL_OPS]
        inlined.add(function)
        tally.done.append(name)
        if len(surgery.nodes) > _MOST_NODES:
            raise TflspError(f"the result would have more than {_MOST_NODES:,} nodes")
    return tally.report("inlined {}", "call")


def _require_inlinable(surgery: Surgery, call: Node, callee: Surgery | None, recurs: bool) -> None:
    is_wanted = call.op != _STATEFUL or surgery.job.arguments["stateful"]
    require(is_wanted, f"it is a {_STATEFUL}, which stateful=true inlines too")
    if callee is None or callee.body.function is None:
        raise UnsuitableError("its function is not in the library")
    require(not recurs, "its function calls itself")
    function = callee.body.function
    arguments = (*function.signature.input_arg, *function.signature.output_arg)
    require(
        not any(a.number_attr or a.type_list_attr for a in arguments), "its function takes lists"
    )
    fits = len(data_inputs(call)) == len(function.signature.input_arg) and all(
        argument.name in function.ret for argument in function.signature.output_arg
    )
    fits &= len(surgery.attr(call, "Tout").list.type) == len(function.signature.output_arg)
    require(
        fits and has_ordered_inputs(call),
        "it does not fit its function's signature; see `tflsp check`",
    )
    spellings = (*(sp for node in callee.nodes.values() for sp in node.inputs), *callee.results())
    require(not any(reference(sp).output for sp in spellings), "its function has an unknown op")


def _inline(surgery: Surgery, call: Node, callee: Surgery, has_branches: bool) -> list[Node]:
    function: Proto = callee.body.function
    given, waits = data_inputs(call), []
    if has_branches or control_inputs(call):
        # All of the body must wait for the call's inputs, and be dead in a branch not taken.
        attrs = {"T": surgery.attr(call, "Tin")} if given else {}
        name = surgery.fresh_name(f"{call.name}/inputs")
        op = "IdentityN" if given else "NoOp"
        surgery.put(new_node(name, op, call.inputs, attrs, call.device), call.name)
        given, waits = [tensor_name(name, port) for port in range(len(given))], [f"^{name}"]
    arguments = dict(zip((a.name for a in function.signature.input_arg), given, strict=True))
    names: dict[str, str] = {}
    for name in callee.nodes:
        # Each is put at once, so that the next one's name differs from it.
        names[name] = surgery.put(
            new_node(surgery.fresh_name(f"{call.name}/{name}"), "NoOp"), call.name
        ).name

    def moved(spelling: str) -> str:
        found = reference(spelling)
        if found.node not in arguments:
            return with_new_name(spelling, names)
        passed = arguments[found.node]
        return f"^{reference(passed).node}" if found.is_control else passed

    added = []
    for node in callee.nodes.values():
        inputs = tidy_inputs(map(moved, node.inputs)) if node.inputs else waits
        attrs = _moved_attrs(node, surgery.attr(call, "f").func.attr, names, call.name)
        device = node.device or call.device
        added.append(
            surgery.put(
                changed(node, name=names[node.name], inputs=inputs, device=device, attrs=attrs)
            )
        )

    results = list(map(moved, callee.results()))
    effects = [moved(f"^{name}") for _, name in sorted(function.control_ret.items())]
    is_awaited = any(f"^{call.name}" in surgery.nodes[u].inputs for u in surgery.users[call.name])
    if effects or is_awaited or call.name in surgery.exposed or not surgery.users[call.name]:
        attrs = {"T": surgery.attr(call, "Tout")} if results else {}
        op = "IdentityN" if results else "NoOp"
        surgery.put(new_node(call.name, op, [*results, *effects], attrs, call.device))
    else:
        surgery.rewire(call.name, lambda used: results[used.port :][:1] or None)
        surgery.remove(call.name)
    return added


def _moved_attrs(
    node: Node, bound: Mapping[str, Proto], names: Mapping[str, str], scope: str
) -> dict[str, Proto | None]:
    """With the call's values for `$T`, and with names that are good outside the function."""
    attrs: dict[str, Proto | None] = {}
    for key, attr in node.attrs.items() if bound else ():
        if attr.without_tensor_data.placeholder in bound:
            attrs[key] = bound[attr.without_tensor_data.placeholder]
    if colocations(node):
        places = [COLOCATION_PREFIX + names[name] for _, name in colocations(node) if name in names]
        value = protos.AttrValue(list={"s": [place.encode() for place in places]})
        attrs[COLOCATION_ATTR] = value if places else None
    if frame := node.attr("frame_name"):
        attrs["frame_name"] = protos.AttrValue(s=f"{scope}/".encode() + frame.s)
    return attrs


_FLOATS = "list { type: DT_FLOAT }"
INLINE_PARTITIONEDCALL = Transform(
    "inline_partitionedcall",
    "Put the body of a function in the place of each PartitionedCall.",
    _inline_all,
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
    (Argument("stateful", f"inline each `{_STATEFUL}` too", boolean, "false"),),
    details="Calls inside the function are inlined too. The call's name stays, on an `IdentityN`,"
    " if it is an output or has effects. The function stays in the library.",
)
