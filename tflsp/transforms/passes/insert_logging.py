"""`insert_logging`: Print nodes that show tensors while the graph runs."""

from collections import defaultdict

from tflsp.edit.draft import DraftBody
from tflsp.graph import examples
from tflsp.graph.node_building import changed, claim_name, new_node
from tflsp.graph.op_kinds import SWITCH_OPS
from tflsp.graph.ops import Binding, Ops
from tflsp.graph.references import parse_reference
from tflsp.graph.tensors import is_ref
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.arguments import Argument, boolean, integer
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import label, note_absent_ops

# Their consumers must follow directly, or an output of theirs is dead whenever another is live.
_CONTROL_FLOW = SWITCH_OPS | {"_SwitchN", "Enter", "NextIteration", "LoopCond"}


def _insert_logging(job: Job) -> None:
    are_absent = note_absent_ops(job, job.arguments["op"])
    ops = job.ops()
    logged: list[str] = []
    skipped: dict[str, list[str]] = defaultdict(list)
    for body in job.draft.bodies:
        logged += _log_body(job, ops, body, skipped)
    if logged:
        job.changed(f"added a Print after {counted_names(logged)}")
    elif not skipped and not are_absent:
        job.note("no node has such an op and prefix")
    for reason, labels in skipped.items():
        job.note(f"skipped {counted_names(labels)}: {reason}")


def _log_body(job: Job, ops: Ops, body: DraftBody, skipped: dict[str, list[str]]) -> list[str]:
    wanted, prefixes = job.arguments["op"], tuple(job.arguments["prefix"] or [""])
    results = {} if body.function is None else body.function.ret
    uses = defaultdict(set)
    for spelling in {
        *(spelling for node in body.nodes for spelling in node.inputs),
        *results.values(),
    }:
        reference = parse_reference(spelling, body.in_function)
        uses[reference.node].add((spelling, reference))
    shapes = _shape_constants(ops, body)
    taken = set(body.indexed().by_name)
    prints: dict[Node, Node] = {}
    rerouted: dict[str, str] = {}
    for node in body.nodes:
        if (wanted and node.op not in wanted) or not node.name.startswith(prefixes):
            continue
        binding = ops.bind(node.op, node.attrs)
        obstacle = _obstacle(node, binding) if uses[node.name] else "nothing uses its output"
        if not obstacle and node.name in shapes:
            obstacle = "TensorFlow must see this constant shape when it imports the graph"
        if obstacle or binding is None:
            skipped[obstacle].append(label(body, node))
            continue
        ports = {spelling: binding.output_index(use) for spelling, use in uses[node.name]}
        shown = sorted({port for port in ports.values() if port is not None} or {0})
        name = claim_name(f"{node.name}__print__", taken)
        prints[node] = _print_node(job, body, name, node, binding, shown)
        for spelling, port in ports.items():
            if port == 0 and not spelling.startswith("^"):
                rerouted[spelling] = f"{name}:output:0" if body.in_function else f"{name}:0"
    nodes = []
    for node in body.nodes:
        nodes.append(changed(node, inputs=[rerouted.get(name, name) for name in node.inputs]))
        nodes += [prints[node]] if node in prints else []
    body.nodes = nodes
    results.update({key: rerouted.get(spelling, spelling) for key, spelling in results.items()})
    return [label(body, node) for node in prints]


def _shape_constants(ops: Ops, body: DraftBody) -> set[str]:
    """The scalar -1, for a shape of unknown rank, is accepted only straight from a constant."""
    scalars = {
        node.name
        for node in body.nodes
        if node.op == "Const"
        and "value" in node.attrs
        and not node.attrs["value"].without_tensor_data.tensor.tensor_shape.dim
    }
    found = set()
    for node in body.nodes:
        binding = ops.bind(node.op, node.attrs)
        for port, spelling in zip((binding and binding.inputs) or (), node.inputs, strict=False):
            if port.argument.endswith("shape"):
                found.add(parse_reference(spelling, body.in_function).node)
    return found & scalars


def _obstacle(node: Node, binding: Binding | None) -> str:
    if binding is None or binding.outputs is None or not all(p.dtype for p in binding.outputs):
        return "the types of its outputs are not known"
    if not binding.outputs:
        return "it has no output"
    if node.op in _CONTROL_FLOW:
        return "a Print would break the control flow"
    if any(is_ref(port.dtype) for port in binding.outputs):
        return "a Print cannot pass on a reference; log the node that reads it"
    return ""


def _print_node(
    job: Job, body: DraftBody, name: str, node: Node, binding: Binding, shown: list[int]
) -> Node:
    ports, arguments = binding.outputs or (), job.arguments

    def tensor(index: int) -> str:
        if body.in_function:
            return f"{node.name}:{ports[index].name_in_function}"
        return f"{node.name}:{index}"

    message = f";{node.op};" * arguments["show_op"] + f";{name};" * arguments["show_name"]
    attrs = {
        "T": protos.AttrValue(type=ports[0].dtype),
        "U": protos.AttrValue(list={"type": [ports[index].dtype for index in shown]}),
        "first_n": protos.AttrValue(i=arguments["first_n"]),
        "message": protos.AttrValue(s=(message + (arguments["message"] or "")).encode()),
        "summarize": protos.AttrValue(i=arguments["summarize"]),
    }
    return new_node(name, "Print", map(tensor, (0, *shown)), attrs)


INSERT_LOGGING = Transform(
    "insert_logging",
    "Print tensors to standard error whenever the graph runs.",
    _insert_logging,
    Example(
        'insert_logging(op=Square, message="squared:")',
        examples.placeholder("x")
        + examples.node("square", "Square", "x", T=examples.FLOAT)
        + examples.node("y", "Relu", "square", T=examples.FLOAT),
    ),
    (
        Argument("op", "only nodes of this op", repeated=True),
        Argument("prefix", "only nodes whose name starts so", repeated=True),
        Argument("message", "text before the values"),
        Argument("show_name", "start with the Print node's name", boolean, "false"),
        Argument("show_op", "start with the op", boolean, "false"),
        Argument("first_n", "print in this many runs only; -1 for all", integer, "-1"),
        Argument("summarize", "print this many values of each tensor", integer, "1024"),
    ),
    details="A `Print` follows each node that another one uses, and shows the outputs in use.",
)
