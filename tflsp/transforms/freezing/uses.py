"""What a node that uses a variable becomes, once it is given the variable's value instead."""

import re
from typing import NamedTuple

from tflsp.graph.node_building import new_node
from tflsp.graph.references import COLOCATION_ATTR, control_inputs
from tflsp.graph.tensors import dtype_number
from tflsp.syntax.nodes import Attr, Node
from tflsp.syntax.schema import Proto, protos

_CARRIER = re.compile(r"(?:Ref)?(Identity|Switch|Enter|Exit|Merge|NextIteration)")
_RESOURCE_UPDATE = re.compile(
    r"Assign(Add|Sub)?VariableOp|DisableCopyOnRead|DestroyResourceOp"
    r"|Resource(Apply|SparseApply|Scatter|StridedSliceAssign|CountUpTo).*"
)
_ARITHMETIC = {"AssignAdd": "Add", "AssignSub": "Sub"}


class Replacement(NamedTuple):
    """`output` is the new name of the first output, by which a function's nodes know it."""

    node: Node
    output: str = "output"
    helpers: tuple[Node, ...] = ()


def type_attr(dtype: int) -> Proto:
    return protos.AttrValue(type=dtype)


def carrier(node: Node, dtype: int) -> Node | None:
    """For an op that only passes a variable on."""
    match = _CARRIER.fullmatch(node.op)
    if match is None:
        return None
    kept = {key: attr for key, attr in node.attrs.items() if not key.startswith("_")}
    return _in_place_of(node, match[1], node.inputs, {**kept, "T": type_attr(dtype)})


def reader(node: Node, dtype: int, helper_name: str, anchors: list[str]) -> Replacement | None:
    """For an op that reads a variable. `anchors` keep a new constant in its loop or branch."""
    given, attrs = node.inputs, node.attrs
    if node.op == "ReadVariableOp":
        return Replacement(_in_place_of(node, "Identity", given, {"T": type_attr(dtype)}))
    if node.op == "VariableShape":
        kept = {key: attrs[key] for key in attrs.keys() & {"out_type"}}
        return Replacement(_in_place_of(node, "Shape", given, {"T": type_attr(dtype), **kept}))
    if node.op in ("IsVariableInitialized", "VarIsInitializedOp"):
        true = _scalar("DT_BOOL", bool_val=[True])
        return Replacement(_in_place_of(node, "Const", (*anchors, *control_inputs(node)), true))
    indices = {key: attrs[key] for key in sorted(attrs.keys() & {"Tindices", "batch_dims"})}
    gathering = {"Tparams": type_attr(dtype), **indices}
    if node.op == "ResourceGatherNd":
        return Replacement(_in_place_of(node, "GatherNd", given, gathering))
    if node.op == "ResourceGather":
        batch_dims = attrs["batch_dims"].without_tensor_data.i if "batch_dims" in attrs else 0
        name = helper_name.partition(":")[0]
        axis = new_node(name, "Const", anchors, _scalar("DT_INT32", int_val=[batch_dims]))
        gathering["Taxis"] = type_attr(dtype_number("DT_INT32"))
        inputs = (*given[:2], helper_name, *given[2:])
        return Replacement(_in_place_of(node, "GatherV2", inputs, gathering), helpers=(axis,))
    return None


def updates_resource(node: Node) -> bool:
    return _RESOURCE_UPDATE.fullmatch(node.op) is not None


def without_update(node: Node, variable: str, dtype: int, is_read: bool) -> Replacement:
    """For an op that changes a variable. If `is_read`, its result is kept where that can be done.

    Otherwise it stands for the variable, so whatever waits for it stays in its loop or branch.
    """
    attrs = {"T": type_attr(dtype)}
    if is_read and node.op == "Assign":
        return Replacement(_in_place_of(node, "Identity", node.inputs[1:], attrs))
    if is_read and node.op in _ARITHMETIC:
        return Replacement(_in_place_of(node, _ARITHMETIC[node.op], node.inputs, attrs), "z")
    return Replacement(_in_place_of(node, "Identity", (variable, *control_inputs(node)), attrs))


def _scalar(enum_name: str, **values: list[int]) -> dict[str, Proto | Attr]:
    dtype = dtype_number(enum_name)
    value = protos.AttrValue(tensor={"dtype": dtype, "tensor_shape": {}, **values})
    return {"dtype": type_attr(dtype), "value": value}


def _in_place_of(
    node: Node, op: str, inputs: tuple[str, ...], attrs: dict[str, Proto | Attr]
) -> Node:
    if COLOCATION_ATTR in node.attrs:
        attrs = {**attrs, COLOCATION_ATTR: node.attrs[COLOCATION_ATTR]}
    return new_node(node.name, op, inputs, attrs, node.device)
