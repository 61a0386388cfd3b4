"""Reading and making `Const` nodes. NumPy is loaded only when a value is needed."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tflsp.edit.following import tidy_inputs
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.op_kinds import REF_VARIABLE_OPS
from tflsp.graph.references import control_inputs, data_inputs
from tflsp.graph.tensors import (
    dtype_name,
    dtype_number,
    element_count,
    shape_from_proto,
)
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos
from tflsp.transforms.numeric.patterns import UnsuitableError, is_private, operand, require
from tflsp.transforms.numeric.surgery import Surgery

Array: TypeAlias = Any

_DTYPES = {
    "bool": "DT_BOOL",
    "float16": "DT_HALF",
    "float32": "DT_FLOAT",
    "int32": "DT_INT32",
    "int64": "DT_INT64",
}
# The field that lists a dtype's values, and their layout in `tensor_content`.
_LISTS = {
    "bool": ("bool_val", "?"),
    "float32": ("float_val", "<f"),
    "int32": ("int_val", "<i"),
    "int64": ("int64_val", "<q"),
}
# A constant may spell one value for any number of elements; a rewritten one spells them all.
_MOST_REPEATS = 1 << 24
_VARIABLE_READS = REF_VARIABLE_OPS | {"ReadVariableOp"}


class Constant(NamedTuple):
    """A `Const`, and the `Identity` nodes that it is read through, as in a frozen graph."""

    node: Node
    readers: tuple[Node, ...] = ()

    @property
    def path(self) -> tuple[Node, ...]:
        return (*self.readers, self.node)

    def array(self) -> Array:
        import numpy as np

        from tflsp.graph.values import stored_values

        attr = self.node.attrs.get("value")
        tensor = protos.TensorProto() if attr is None else attr.value.tensor
        values, shape = stored_values(tensor), shape_from_proto(tensor.tensor_shape)
        if values is None:
            raise UnsuitableError("a constant's data does not fit its shape; see `tflsp check`")
        repeats = (element_count(shape) or 0) - len(values)
        require(repeats <= _MOST_REPEATS, "a constant of one repeated value would become huge")
        if repeats:
            values = np.concatenate((values, values[-1:].repeat(repeats)))
        return values.reshape(shape or ())


def behind_identities(surgery: Surgery, node: Node, index: int) -> tuple[Node | None, list[Node]]:
    """What a data input really comes from, and the `Identity` nodes on the way."""
    passed: dict[Node, None] = {}
    found = operand(surgery, node, index)
    while found and found.op == "Identity" and found.name not in surgery.fed:
        if found in passed:
            return None, []
        passed[found] = None
        found = operand(surgery, found, 0)
    return found, list(passed)


def find_constant(surgery: Surgery, node: Node, index: int) -> Constant | None:
    found, readers = behind_identities(surgery, node, index)
    if found is None or found.op != "Const" or found.name in surgery.fed:
        return None
    return Constant(found, tuple(readers))


def required_constant(surgery: Surgery, node: Node, index: int, role: str) -> Constant:
    if constant := find_constant(surgery, node, index):
        return constant
    found, _ = behind_identities(surgery, node, index)
    if found and found.op in _VARIABLE_READS:
        raise UnsuitableError(f"a variable holds its {role}; run `tflsp freeze` first")
    raise UnsuitableError(f"no Const holds its {role}; fold_constants may help")


def inherited_controls(surgery: Surgery, *nodes: Node) -> list[str]:
    """The control inputs that whatever replaces these nodes inherits.

    TensorFlow's Python leaves a node's control input out if one of its constants already has it.
    """
    found = (find_constant(surgery, n, i) for n in nodes for i in range(len(data_inputs(n))))
    readers = (reader for constant in found if constant for reader in constant.path)
    return list(dict.fromkeys(control_inputs(*nodes, *readers)))


def replace_constant(
    surgery: Surgery, old: Constant, values: Array, user: Node, waits: Sequence[str] = ()
) -> str:
    """Give `user` other values, in place unless they are shared. Returns its new input.

    `waits` are control inputs meant for `user`. The constant takes them, since oneDNN aborts on a
    convolution that has one and is followed by a `BiasAdd`.
    """
    if all(is_private(surgery, node) for node in old.path):
        tensor, inputs = tensor_of(values), tidy_inputs([*old.node.inputs, *waits])
        surgery.put(changed(old.node, inputs=inputs, attrs=constant_attrs(tensor)))
        for node in old.path:
            if RECORDED_SHAPES_ATTR in node.attrs:
                shapes = protos.AttrValue(list={"shape": [tensor.tensor_shape]})
                surgery.put(changed(surgery.nodes[node.name], attrs={RECORDED_SHAPES_ATTR: shapes}))
        return old.path[0].name
    name = surgery.fresh_name(f"{user.name}/{old.node.name.rpartition('/')[2]}")
    copy = new_constant(name, values, *control_inputs(*old.path), *waits, device=old.node.device)
    return surgery.put(copy, before=user.name).name


def new_constant(
    name: str, values: Array, *controls: str, device: str = "", dtype: str | None = None
) -> Node:
    attrs = constant_attrs(tensor_of(values, dtype))
    return new_node(name, "Const", dict.fromkeys(controls), attrs, device)


def compacted(constant: Node) -> Node:
    """With its value spelled once if all elements are alike, as those of a folded `Fill` are."""
    value = constant.attrs["value"].value
    content, field = value.tensor.tensor_content, _LISTS.get(dtype_name(value.tensor.dtype))
    count = element_count(shape_from_proto(value.tensor.tensor_shape)) or 0
    if field is None or not content or not count:
        return constant
    first = content[: len(content) // count]
    # Protobuf would not keep the bits of a NaN.
    [number] = struct.unpack(field[1], first)
    if content != first * count or number != number:
        return constant
    value.tensor.ClearField("tensor_content")
    getattr(value.tensor, field[0]).append(number)
    return new_node(constant.name, "Const", (), constant_attrs(value.tensor))


def constant_attrs(tensor: Proto) -> dict[str, Proto]:
    return {"dtype": protos.AttrValue(type=tensor.dtype), "value": protos.AttrValue(tensor=tensor)}


def tensor_of(values: Array, dtype: str | None = None) -> Proto:
    import numpy as np

    from tflsp.graph.values import fill_tensor

    values, tensor = np.asarray(values, dtype), protos.TensorProto()
    fill_tensor(tensor, values, dtype_number(_DTYPES[values.dtype.name]))
    return tensor
