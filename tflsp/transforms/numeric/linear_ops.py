"""A convolution or a MatMul with constant weights, whose output channels can be scaled."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tflsp.edit.editor import GraphEditor, constant_attrs
from tflsp.edit.operation import Operation, Use
from tflsp.engine.protocol import Array
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.transforms.numeric.constants import required_constant
from tflsp.transforms.numeric.patterns import (
    UnsuitableError,
    has_channels_first,
    require,
    require_private,
    require_whole,
)

WEIGHT_RANKS = {"Conv2D": 4, "DepthwiseConv2dNative": 4, "Conv3D": 5, "MatMul": 2}
_BIAS_OPS = ("BiasAdd", "BiasAddV1")


class Operand(NamedTuple):
    """An input's producer behind any `BiasAdd`, and the nodes between, the last to run first."""

    source: Operation | None
    bias_add: Operation | None
    between: list[Operation]

    def bias(self, channels: int) -> Array | int:
        """Return the bias, or 0 without one."""
        return channel_vector(self.bias_add, 1, "bias", channels) if self.bias_add else 0


class LinearOp(NamedTuple):
    """A convolution or a MatMul, with its weights."""

    node: Operation
    values: Array

    @property
    def _channel_shape(self) -> tuple[int, ...]:
        """The shape in which one value for each output channel broadcasts against the weights."""
        shape: tuple[int, ...] = self.values.shape
        if self.node.op == "DepthwiseConv2dNative":
            return shape[2:]
        return (shape[0], 1) if self.node.attr("transpose_b").b else shape[-1:]

    @property
    def channels(self) -> int:
        return prod(self._channel_shape)

    def scaled(self, factors: Array) -> Array:
        """Return the weights with each output channel multiplied by its factor."""
        import numpy as np

        with np.errstate(all="ignore"):
            wide = self.values.astype("float32") * factors.reshape(self._channel_shape)
            scaled: Array = wide.astype(self.values.dtype)
        require(np.isfinite(scaled).all(), f"the scaled weights are not finite in {scaled.dtype}")
        return scaled


def set_weights(
    editor: GraphEditor, node: Operation, values: Array, controls: Sequence[Operation]
) -> None:
    """Give a layer other weights, which take its control inputs and `controls`.

    oneDNN aborts on a convolution that has a control input and is followed by a `BiasAdd`.
    """
    controls = [*node.control_inputs, *controls]
    editor.set_constant_input(Use(node, 1), constant_attrs(values), controls)
    node.update(control_inputs=())


def biased_operand(node: Operation, position: int) -> Operand:
    """Return what an input comes from, through `Identity` nodes and one `BiasAdd`."""
    source, between = node.behind_identities(position)
    if source is None or source.op not in _BIAS_OPS:
        return Operand(source, None, between)
    inner, further = source.behind_identities(0)
    return Operand(inner, source, [*between, source, *further])


def layer_of(operand: Operand, channels_first: bool | None = None) -> LinearOp:
    """Return the layer that makes an operand, or skip the match."""
    node = operand.source
    if node is None or node.op not in WEIGHT_RANKS:
        found = "no node's first output" if node is None else f"a {node.op}"
        raise UnsuitableError(f"its input comes from {found}, not from a convolution")
    require_whole(node)
    weights = required_constant(node, 1, "weights")
    require_private(node, *operand.between)
    layouts = {has_channels_first(each) for each in (node, operand.bias_add) if each}
    require(len(layouts | {channels_first} - {None}) == 1, "the data formats around it differ")
    values = weights.array()
    require(values.dtype in ("float16", "float32"), f"its weights are {values.dtype}")
    require(values.ndim == WEIGHT_RANKS[node.op] and values.size, "its weights have a wrong shape")
    return LinearOp(node, values)


def channel_vector(node: Operation, position: int, role: str, channels: int) -> Array:
    """Return an input's constant, which must have a float for each channel."""
    values = required_constant(node, position, role).array()
    fits = values.shape == (channels,) and values.dtype.kind == "f"
    require(fits, f"its {role} is not one value for each channel")
    return values.astype("float32")


def take_place(editor: GraphEditor, node: Operation, old: Operation) -> None:
    """Turn `old` into a copy of `node`, so that references to its name stay valid."""
    former = old.producers
    attrs = {**node.attrs, RECORDED_SHAPES_ATTR: old.attrs.get(RECORDED_SHAPES_ATTR)}
    old.redefine(node.op, node.inputs, attrs, node.control_inputs)
    old.update(device=node.device)
    editor.remove_unused([*former, node])
