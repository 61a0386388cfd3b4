"""Looking up mostly zero weights in a table."""

from collections.abc import Callable

from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.op_kinds import REF_VARIABLE_OPS
from tflsp.graph.references import control_inputs, data_inputs, source_name
from tflsp.graph.tensors import dtype_name
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.arguments import Argument
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.numeric.constants import (
    Array,
    Constant,
    behind_identities,
    new_constant,
    required_constant,
)
from tflsp.transforms.numeric.patterns import require, require_whole, rewrite_each
from tflsp.transforms.numeric.surgery import Surgery
from tflsp.transforms.numeric.upstream import run_pass
from tflsp.variables.values import VariableValues


def _sparsify_gather(job: Job) -> None:
    stored = _stored_values(job)
    tables: dict[str, Node] = {}

    def sparsify(surgery: Surgery, gather: Node) -> bool:
        weights, _ = behind_identities(surgery, gather, 0)
        if (
            weights is None
            or weights.op not in ("Const", *REF_VARIABLE_OPS)
            or weights.name in surgery.fed
        ):
            return False
        if dtype_name(surgery.attr(weights, "dtype").type) != "float32":
            return False
        _require_plain(surgery, gather)
        values = Constant(weights).array() if weights.op == "Const" else stored(weights.name)
        require(values is not None, "it reads a variable that input_checkpoint does not give")
        require(values.ndim == 2 and values.shape[1] == 1, "its weights are not of shape [N,1]")
        require(values.dtype == "float32", f"its weights are {values.dtype}")
        made = _by_tensorflow(job, values)
        if weights.name not in tables:
            tables[weights.name] = _add_table(surgery, weights, made)
        _look_up(surgery, gather, tables[weights.name], made)
        if weights.op in REF_VARIABLE_OPS:
            _retire(surgery, weights)
        return True

    nothing = "no Gather reads a float32 Const or variable"
    rewrite_each(job, {"Gather", "GatherV2"}, sparsify, "made a table lookup of {}", nothing)
    if tables:
        job.note(f"run {quoted(job.arguments['group_init_node'])} once, to fill the tables")


def _stored_values(job: Job) -> Callable[[str], Array]:
    path = job.arguments["input_checkpoint"]
    if path is None:
        return lambda name: None
    graph = job.draft.graph()
    try:
        values = VariableValues.from_path(graph, path, job.engine)
    except TflspError as error:
        raise TflspError(f"input_checkpoint: {error}") from None
    return lambda name: values.get(graph.body.by_name[name])


def _require_plain(surgery: Surgery, gather: Node) -> None:
    require_whole(surgery, gather)
    is_outermost = not surgery.body.in_function and gather.name not in surgery.in_loops
    require(is_outermost, "a table cannot be set up inside a function or a loop")
    if gather.op == "GatherV2":
        axis = required_constant(surgery, gather, 2, "axis").array()
        require(not axis.any() and not surgery.attr(gather, "batch_dims").i, "its axis is not 0")


def _by_tensorflow(job: Job, values: Array) -> dict[str, Node]:
    plain = [
        new_constant("weights", values),
        new_node("read", "Identity", ["weights"]),
        new_node("gather", "Gather", ["read", "ids"]),
    ]
    return run_pass(job, "sparsify_gather", plain, inputs=["ids"], outputs=["gather"])


def _adopt(
    surgery: Surgery,
    made: dict[str, Node],
    stem: str,
    parts: list[str],
    model: Node,
    names: dict[str, str],
) -> None:
    """Add the pass's nodes `stem/part` as `model`'s, and their new names to `names`."""
    for part in parts:
        node = made[f"{stem}/{part}"]
        names[node.name] = surgery.fresh_name(f"{model.name}/{part}")
        inputs = [names[spelling] for spelling in node.inputs]
        node = changed(node, name=names[node.name], inputs=inputs, device=model.device)
        surgery.put(node, before=model.name)


def _add_table(surgery: Surgery, weights: Node, made: dict[str, Node]) -> Node:
    names: dict[str, str] = {}
    group_name = surgery.job.arguments["group_init_node"]
    group = surgery.nodes.get(group_name) or new_node(group_name, "NoOp")
    if group.op != "NoOp":
        raise TflspError(f"group_init_node {quoted(group_name)} is a {group.op}, not a NoOp")
    _adopt(
        surgery,
        made,
        "weights",
        ["indices", "values", "HashTable", "InitializeTable"],
        weights,
        names,
    )
    surgery.put(changed(group, inputs=[*group.inputs, f"^{names['weights/InitializeTable']}"]))
    return surgery.nodes[names["weights/HashTable"]]


def _look_up(surgery: Surgery, gather: Node, table: Node, made: dict[str, Node]) -> None:
    names = {"weights/HashTable": table.name, "ids": data_inputs(gather)[1]}
    index_type = surgery.attr(gather, "Tindices")
    if dtype_name(index_type.type) != "int64":
        attrs = {"SrcT": index_type, "DstT": protos.AttrValue(type="DT_INT64")}
        name = surgery.fresh_name(f"{gather.name}/Cast")
        surgery.put(new_node(name, "Cast", [names["ids"]], attrs, gather.device), gather.name)
        names["ids"] = name
    _adopt(surgery, made, "gather", ["Const", "LookupTableFind", "ExpandDims/Const"], gather, names)
    inputs = [*map(names.__getitem__, made["gather"].inputs), *control_inputs(gather)]
    surgery.put(changed(made["gather"], name=gather.name, inputs=inputs, device=gather.device))
    surgery.sweep(gather.inputs)


def _retire(surgery: Surgery, variable: Node) -> None:
    """Remove a variable that is now only assigned to, with its assignments."""
    users = [surgery.nodes[name] for name in sorted(surgery.users[variable.name])]
    needed = {source_name(spelling) for spelling in surgery.job.outputs}
    readers = [user for user in users if user.op == "Identity" and not surgery.users[user.name]]
    writers = [user for user in users if user.op == "Assign" and not surgery.read_ports(user)]
    if len(readers) + len(writers) < len(users) or needed & {n.name for n in (variable, *users)}:
        if not any(user.op == "Identity" and surgery.users[user.name] for user in users):
            surgery.job.note(
                f"{surgery.label(variable)} stays, as a saver or another node uses it;"
                " strip_unused_nodes removes what the outputs do not need"
            )
        return
    for node in (*users, variable):
        surgery.rewire(node.name, lambda used: [])
        surgery.remove(node.name)
    surgery.sweep(spelling for node in users for spelling in node.inputs)


SPARSIFY_GATHER = Transform(
    "sparsify_gather",
    "Turn a Gather from mostly zero weights of shape [N,1] into a table lookup.",
    _sparsify_gather,
    Example(
        "sparsify_gather",
        examples.placeholder("ids", 2, dtype="DT_INT64")
        + examples.constant("weights", "0, 0.5, 0, 0", 4, 1)
        + examples.node(
            "found",
            "Gather",
            "weights",
            "ids",
            Tparams="type: DT_FLOAT",
            Tindices="type: DT_INT64",
        ),
    ),
    (
        Argument("input_checkpoint", "where to find the weights that are variables"),
        Argument("group_init_node", "the `NoOp` that is to fill the tables", default="group_deps"),
    ),
    details="Shrinks linear models. Weights nearer to zero than 1e-5 are dropped. Whoever loads the"
    " result must run `group_init_node` once.",
)
