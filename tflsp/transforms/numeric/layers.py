"""A convolution or a MatMul with constant weights, whose channels can be scaled.

TensorFlow's passes know one spelling of a layer. So each is restated in that spelling, as a matrix
with a column for each channel, and the scaled values are written back where they came from.
"""

from typing import NamedTuple

from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.references import control_inputs
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.numeric.constants import (
    Array,
    Constant,
    behind_identities,
    new_constant,
    replace_constant,
    required_constant,
)
from tflsp.transforms.numeric.patterns import (
    UnsuitableError,
    has_channels_first,
    require,
    require_private,
    require_whole,
)
from tflsp.transforms.numeric.surgery import Surgery

WEIGHT_RANKS = {"Conv2D": 4, "DepthwiseConv2dNative": 4, "Conv3D": 5, "MatMul": 2}
_BIASES = ("BiasAdd", "BiasAddV1")


class Operand(NamedTuple):
    """An input's producer behind any bias, and the nodes between, the nearest to the user first."""

    source: Node | None
    bias_add: Node | None
    between: list[Node]


class Layer(NamedTuple):
    node: Node
    weights: Constant
    values: Array
    is_transposed: bool

    @property
    def channels(self) -> int:
        shape = self.values.shape
        if self.node.op == "DepthwiseConv2dNative":
            return int(shape[2] * shape[3])
        return int(shape[0 if self.is_transposed else -1])

    def columns(self) -> Node:
        values = self.values.T if self.is_transposed else self.values
        return new_constant("weights", values.reshape(1, 1, -1, self.channels).astype("float32"))

    def with_columns(self, surgery: Surgery, scaled: Node, waits: list[str]) -> Node:
        """Write the scaled weights back. `waits` are the control inputs of what is folded."""
        columns = Constant(scaled).array().astype(self.values.dtype)
        if self.is_transposed:
            columns = columns.reshape(-1, self.channels).T
        values, waits = columns.reshape(self.values.shape), [*control_inputs(self.node), *waits]
        name = replace_constant(surgery, self.weights, values, self.node, waits)
        return surgery.put(changed(self.node, inputs=[self.node.inputs[0], name]))


def biased_operand(surgery: Surgery, node: Node, index: int) -> Operand:
    source, between = behind_identities(surgery, node, index)
    if source is None or source.op not in _BIASES:
        return Operand(source, None, between)
    inner, further = behind_identities(surgery, source, 0)
    return Operand(inner, source, [*between, source, *further])


def layer_of(surgery: Surgery, operand: Operand, channels_first: bool | None = None) -> Layer:
    node = operand.source
    if node is None or node.op not in WEIGHT_RANKS:
        found = "no node's first output" if node is None else f"a {node.op}"
        raise UnsuitableError(f"its input comes from {found}, not from a convolution")
    require_whole(surgery, node)
    weights = required_constant(surgery, node, 1, "weights")
    require_private(surgery, node, *operand.between)
    layouts = {has_channels_first(surgery, n) for n in (node, operand.bias_add) if n}
    require(len(layouts | {channels_first} - {None}) == 1, "the data formats around it differ")
    values = weights.array()
    require(values.dtype in ("float16", "float32"), f"its weights are {values.dtype}")
    require(values.ndim == WEIGHT_RANKS[node.op] and values.size, "its weights have a wrong shape")
    return Layer(node, weights, values, surgery.attr(node, "transpose_b").b)


def channel_vector(surgery: Surgery, node: Node, index: int, role: str, channels: int) -> Array:
    values = required_constant(surgery, node, index, role).array()
    fits = values.shape == (channels,) and values.dtype.kind == "f"
    require(fits, f"its {role} is not one value for each channel")
    return values.astype("float32")


def bias_of(surgery: Surgery, operand: Operand, channels: int) -> Array:
    return channel_vector(surgery, operand.bias_add, 1, "bias", channels) if operand.bias_add else 0


def with_input(surgery: Surgery, node: Node, index: int, spelling: str) -> Node:
    inputs = list(surgery.nodes[node.name].inputs)
    inputs[index] = spelling
    return surgery.put(changed(surgery.nodes[node.name], inputs=inputs))


def take_place(surgery: Surgery, node: Node, old: Node) -> None:
    """Put `node` under `old`'s name, which is what the rest of the graph knows."""
    shapes = old.attr(RECORDED_SHAPES_ATTR)
    if shapes is not None:
        del shapes.list.shape[1:]
    surgery.put(changed(node, name=old.name, attrs={RECORDED_SHAPES_ATTR: shapes}))
    surgery.sweep(old.inputs)


def plain_layer(layer: Layer) -> list[Node]:
    attrs = {"T": protos.AttrValue(type="DT_FLOAT")}
    return [layer.columns(), new_node("layer", "Conv2D", ["x", "weights"], attrs)]
