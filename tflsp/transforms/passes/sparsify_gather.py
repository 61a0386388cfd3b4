"""`sparsify_gather`: looks mostly zero weights up in a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tflsp.edit.editor import GraphEditor, constant_attrs
from tflsp.edit.operation import Operation, Tensor
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.model import Model
from tflsp.graph.op_kinds import REF_VARIABLE_OPS
from tflsp.graph.tensors import dtype_name, parse_dtype
from tflsp.support.names import quoted
from tflsp.syntax.kind import Kind
from tflsp.transforms.arguments import argument
from tflsp.transforms.definition import Context, Transform, TransformExample
from tflsp.transforms.numeric.constants import Constant, required_constant
from tflsp.transforms.numeric.patterns import (
    UnsuitableError,
    is_in_loop,
    require,
    require_whole,
    rewrite_each,
)
from tflsp.variables.values import VariableValues

_NEARLY_ZERO = 1e-5


@dataclass(frozen=True)
class _Arguments:
    input_checkpoint: str | None = argument("where to find the weights that are variables")
    group_init_node: str = argument("the `NoOp` that is to fill the tables", "group_deps")


def _sparsify_gather(context: Context, arguments: _Arguments) -> None:
    editor, stored = context.editor, _stored_values(context, arguments.input_checkpoint)
    tables: dict[Operation, Operation] = {}

    def sparsify(context: Context, gather: Operation) -> bool:
        weights, _ = gather.behind_identities(0)
        if weights is None or weights.op not in ("Const", *REF_VARIABLE_OPS) or weights.is_fed:
            return False
        if dtype_name(weights.attr("dtype").type) != "float32":
            return False
        _require_plain(gather)
        values = _values_of(weights, stored)
        require(values.ndim == 2 and values.shape[1] == 1, "its weights are not of shape [N,1]")
        require(values.dtype == "float32", f"its weights are {values.dtype}")
        if weights not in tables:
            tables[weights] = _add_table(editor, weights, values[:, 0], arguments.group_init_node)
        _look_up(editor, gather, tables[weights])
        if weights.op in REF_VARIABLE_OPS:
            _remove_variable(context, weights)
        return True

    if_none = "no Gather reads a float32 Const or variable"
    rewrite_each(context, {"Gather", "GatherV2"}, sparsify, "made a table lookup of {}", if_none)
    if tables:
        context.note(f"run {quoted(arguments.group_init_node)} once, to fill the tables")


def _stored_values(context: Context, path: str | None) -> VariableValues | None:
    if not path:
        return None
    graph = context.editor.source
    model = Model(Kind.GRAPH_DEF, [graph])
    try:
        stored, note = VariableValues.to_write_from(
            model, graph, [path], "input_checkpoint", context.engine
        )
    except TflspError as error:
        raise TflspError(f"input_checkpoint: {error}") from None
    context.note(note)
    return stored


def _values_of(weights: Operation, stored: VariableValues | None) -> Array:
    if weights.op == "Const":
        return Constant(weights).array()
    values = stored.get(weights.source) if stored and weights.source else None
    if values is None:
        raise UnsuitableError("it reads a variable that input_checkpoint does not give")
    return values


def _require_plain(gather: Operation) -> None:
    require_whole(gather)
    is_outermost = not gather.body.is_function and not is_in_loop(gather)
    require(is_outermost, "a table cannot be set up inside a function or a loop")
    if gather.op == "GatherV2":
        axis = required_constant(gather, 2, "axis").array()
        require(not axis.any() and not gather.attr("batch_dims").i, "its axis is not 0")


def _add_part(
    editor: GraphEditor,
    owner: Operation,
    part: str,
    op: str,
    inputs: Sequence[Tensor] = (),
    **attrs: Any,
) -> Tensor:
    """Add the node `owner/part` before `owner`, on its device, and return its output."""
    name = f"{owner.name}/{part}"
    return editor.add(op, inputs, name, attrs, device=owner.device, before=owner).output()


def _add_table(
    editor: GraphEditor, weights: Operation, values: Array, group_name: str
) -> Operation:
    group = editor.top_level.get(group_name) or editor.add("NoOp", name=group_name)
    if group.op != "NoOp":
        raise TflspError(f"group_init_node {quoted(group_name)} is a {group.op}, not a NoOp")
    is_kept = ~(abs(values) < _NEARLY_ZERO)
    # `InitializeTable` refuses an empty table.
    is_kept[:1] |= not is_kept.any()
    [rows] = is_kept.nonzero()
    keys = _add_part(
        editor, weights, "indices", "Const", **constant_attrs(rows, parse_dtype("int64"))
    )
    entries = _add_part(editor, weights, "values", "Const", **constant_attrs(values[rows]))
    table = _add_part(
        editor, weights, "HashTable", "HashTable", key_dtype="int64", value_dtype="float32"
    )
    filler = _add_part(
        editor, weights, "InitializeTable", "InitializeTable", [table, keys, entries]
    )
    group.add_control_inputs([filler.node])
    return table.node


def _look_up(editor: GraphEditor, gather: Operation, table: Operation) -> None:
    former, ids = gather.producers, gather.inputs[1]
    index_type = gather.attr("Tindices")
    if dtype_name(index_type.type) != "int64":
        ids = _add_part(editor, gather, "Cast", "Cast", [ids], SrcT=index_type, DstT="int64")
    zero = _add_part(editor, gather, "Const", "Const", **constant_attrs(0.0))
    found = _add_part(
        editor,
        gather,
        "LookupTableFind",
        "LookupTableFind",
        [table.output(), ids, zero],
        Tin="int64",
    )
    axis = _add_part(editor, gather, "ExpandDims/Const", "Const", **constant_attrs(-1))
    gather.redefine("ExpandDims", [found, axis], {"T": "float32"}, gather.control_inputs)
    editor.remove_unused(former)


def _remove_variable(context: Context, variable: Operation) -> None:
    """Remove a variable that is now only assigned to, with its assignments."""
    editor, users = context.editor, variable.consumers
    readers = [user for user in users if user.op == "Identity" and not user.consumer_count]
    writers = [user for user in users if user.op == "Assign" and not user.uses]
    is_output = any(tensor.node in (variable, *users) for tensor in editor.outputs)
    if len(readers) + len(writers) < len(users) or is_output:
        if not any(user.op == "Identity" and user.consumer_count for user in users):
            context.note(
                f"{variable.description} stays, as a saver or another node uses it;"
                " strip_unused_nodes removes what the outputs do not need"
            )
        return
    former = [source for user in users for source in user.producers]
    for writer in writers:
        editor.replace_control_uses(writer, [])
    editor.remove([*users, variable], drop_references=True)
    editor.remove_unused(former)


SPARSIFY_GATHER = Transform(
    "sparsify_gather",
    "Turn a Gather from mostly zero weights of shape [N,1] into a table lookup.",
    _sparsify_gather,
    _Arguments,
    TransformExample(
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
    details="Shrinks linear models. Weights nearer to zero than 1e-5 are dropped. Whoever loads the"
    " result must run `group_init_node` once.",
)
