"""Folding a batch norm's scale into the weights of the layer before it."""

from tflsp.graph import examples
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.references import data_inputs
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.numeric.constants import (
    Array,
    Constant,
    behind_identities,
    find_constant,
    inherited_controls,
    new_constant,
    replace_constant,
    required_constant,
)
from tflsp.transforms.numeric.layers import (
    WEIGHT_RANKS,
    Layer,
    Operand,
    bias_of,
    biased_operand,
    channel_vector,
    layer_of,
    plain_layer,
    take_place,
    with_input,
)
from tflsp.transforms.numeric.patterns import (
    has_channels_first,
    require,
    require_private,
    require_whole,
    rewrite_each,
)
from tflsp.transforms.numeric.surgery import Surgery
from tflsp.transforms.numeric.upstream import frame_anchor, run_pass

_JOINTS = ("BatchToSpaceND", "ConcatV2")
_GLOBAL = "BatchNormWithGlobalNormalization"
BATCH_NORMS = frozenset({_GLOBAL, "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"})


def _fold_all_products(job: Job) -> None:
    nothing = "no Mul scales a convolution or a MatMul by a constant"
    rewrite_each(job, {"Mul"}, _fold_product, "folded {} into the weights before", nothing)
    if any(node.op in BATCH_NORMS for body in job.draft.bodies for node in body.nodes):
        job.note("FusedBatchNorm and its like are left to fold_old_batch_norms")


def _fold_product(surgery: Surgery, mul: Node) -> bool:
    sides = [(biased_operand(surgery, mul, side), 1 - side) for side in (0, 1)]
    sides = [side for side in sides if side[0].source and side[0].source.op in WEIGHT_RANKS]
    if len(sides) != 1 or _depends_on_input(surgery, mul, sides[0][1]):
        return False
    operand, other = sides[0]
    factors = required_constant(surgery, mul, other, "factor").array()
    layer = layer_of(surgery, operand)
    rank = WEIGHT_RANKS[layer.node.op]
    expected = [1] * rank
    expected[1 if has_channels_first(surgery, layer.node) else -1] = layer.channels
    fits = [1] * (rank - factors.ndim) + list(factors.shape) == expected
    require(fits and factors.dtype.kind == "f", "its factor is not one value for each channel")
    factors = factors.reshape(-1).astype("float32")
    bias = bias_of(surgery, operand, layer.channels)

    product = new_node("product", "Mul", ["layer", "factors"])
    plain = [*plain_layer(layer), new_constant("factors", factors), product]
    result = run_pass(surgery.job, "fold_batch_norms", plain)
    last = layer.with_columns(
        surgery, result["weights"], inherited_controls(surgery, mul, *operand.between)
    )
    if operand.bias_add:
        old = required_constant(surgery, operand.bias_add, 1, "bias")
        scaled = (bias * factors).astype(layer.values.dtype)
        name = replace_constant(surgery, old, scaled, operand.bias_add)
        last = with_input(surgery, operand.bias_add, 1, name)
    take_place(surgery, last, mul)
    return True


def _depends_on_input(surgery: Surgery, mul: Node, index: int) -> bool:
    """Whether the factor is plainly no batch norm's, as in a gate: a note would be noise."""
    source, _ = behind_identities(surgery, mul, index)
    return not find_constant(surgery, mul, index) and not (source and source.op in ("Mul", "Rsqrt"))


def _fold_all_norms(job: Job) -> None:
    nothing = "there is no FusedBatchNorm; fold_batch_norms folds those that are spelled as a Mul"
    rewrite_each(job, BATCH_NORMS, _fold_norm, "folded {} into the weights before", nothing)


def _fold_norm(surgery: Surgery, norm: Node) -> bool:
    require_whole(surgery, norm)
    require(
        not surgery.attr(norm, "is_training").b,
        "it is in training mode; if a cond chooses the mode, run fold_switches first",
    )
    require(surgery.used_ports(norm) <= {0}, "its mean or variance output is used")
    channels_first = has_channels_first(surgery, norm)
    outer = biased_operand(surgery, norm, 0)
    joint = outer.source if outer.source and outer.source.op in _JOINTS else None
    operands = _joined(surgery, joint, outer, channels_first) if joint else [outer]
    layers = [layer_of(surgery, operand, channels_first) for operand in operands]
    shares, channels = _shares(surgery, joint, layers, channels_first)
    statistics = _statistics(surgery, norm, channels)
    # A bias before the norm only shifts what the mean is taken from.
    means = statistics["mean"] - (bias_of(surgery, outer, channels) if joint else 0)
    biases = [
        bias_of(surgery, o, layer.channels) for o, layer in zip(operands, layers, strict=True)
    ]

    ends = []
    for layer, operand, share, bias in zip(layers, operands, shares, biases, strict=True):
        waits = inherited_controls(surgery, norm, *outer.between, *operand.between)
        values = {role: vector[share] for role, vector in statistics.items()}
        ends.append(_fold_into(surgery, layer, norm, values | {"mean": means[share] - bias}, waits))
    if joint is None:
        take_place(surgery, ends[0], norm)
        return True
    for index, end in enumerate(ends):
        wanted = (
            f"{joint.name}_bn_in{index}" if joint.op == "ConcatV2" else f"{end.inputs[0]}/biasadd"
        )
        end = surgery.put(changed(end, name=surgery.fresh_name(wanted)), joint.name)
        replaced, joint = joint.inputs[index], with_input(surgery, joint, index, end.name)
        surgery.sweep([replaced])
    take_place(surgery, joint, norm)
    return True


def _joined(surgery: Surgery, joint: Node, outer: Operand, channels_first: bool) -> list[Operand]:
    require_whole(surgery, joint)
    require_private(surgery, joint, *outer.between)
    layout = (
        channels_first if outer.bias_add is None else has_channels_first(surgery, outer.bias_add)
    )
    require(layout == channels_first, "the data formats around it differ")
    if joint.op == "ConcatV2":
        return [
            biased_operand(surgery, joint, index) for index in range(len(data_inputs(joint)) - 1)
        ]
    blocks = required_constant(surgery, joint, 1, "block shape").array().reshape(-1).tolist()
    moves_channels = blocks[:1] != [1] if channels_first else len(blocks) > 2
    require(not moves_channels, "the BatchToSpaceND before it may move channels")
    return [biased_operand(surgery, joint, 0)]


def _shares(
    surgery: Surgery, joint: Node | None, layers: list[Layer], channels_first: bool
) -> tuple[list[slice], int]:
    """Which of the norm's channels each layer makes, and how many there are."""
    if joint is not None and joint.op == "ConcatV2":
        axis = required_constant(surgery, joint, len(layers), "axis").array().reshape(-1)[:1]
        rank = WEIGHT_RANKS[layers[0].node.op] if layers else 1
        if (axis % rank).tolist() == [1 if channels_first else rank - 1]:
            shares, total = [], 0
            for layer in layers:
                shares.append(slice(total, total := total + layer.channels))
            return shares, total
    counts = {layer.channels for layer in layers}
    require(len(counts) == 1, "the layers before it differ in their channels")
    return [slice(None)] * len(layers), counts.pop()


def _statistics(surgery: Surgery, norm: Node, channels: int) -> dict[str, Array]:
    roles = "mean variance offset scale" if norm.op == _GLOBAL else "scale offset mean variance"
    statistics = {
        role: channel_vector(surgery, norm, index, role, channels)
        for index, role in enumerate(roles.split(), 1)
    }
    if norm.op == _GLOBAL and not surgery.attr(norm, "scale_after_normalization").b:
        statistics["scale"][:] = 1
    return statistics


def _fold_into(
    surgery: Surgery, layer: Layer, norm: Node, statistics: dict[str, Array], waits: list[str]
) -> Node:
    """Scale the layer's weights. Returns the `BiasAdd` that is still to be placed after it."""
    epsilon = surgery.attr(norm, "variance_epsilon" if norm.op == _GLOBAL else "epsilon")
    inputs = ["layer", "scale", "offset", "mean", "variance"]
    plain = [
        *plain_layer(layer),
        *(new_constant(role, values) for role, values in statistics.items()),
        new_node("norm", "FusedBatchNorm", inputs, {"epsilon": epsilon}),
    ]
    result = run_pass(surgery.job, "fold_old_batch_norms", plain)
    node = layer.with_columns(surgery, result["weights"], waits)
    offsets = Constant(result["layer_bn_offset"]).array().astype(layer.values.dtype)
    name = surgery.fresh_name(f"{node.name}_bn_offset")
    offset = new_constant(name, offsets, *frame_anchor(surgery, node), device=norm.device)
    surgery.put(offset, before=node.name)
    attrs = {"T": node.attrs["T"]}
    if "data_format" in node.attrs:
        layout = b"NCHW" if has_channels_first(surgery, node) else b"NHWC"
        attrs["data_format"] = protos.AttrValue(s=layout)
    return new_node(norm.name, "BiasAdd", [node.name, name], attrs, norm.device)


_LAYER = (
    examples.placeholder("image", 1, 4, 4, 1)
    + examples.constant("weights", "3", 1, 1, 1, 1)
    + examples.convolution("conv", "image", "weights")
)
_COVERED = (
    "The layer may be a `Conv2D`, `DepthwiseConv2dNative`, `Conv3D` or `MatMul` in float32 or"
    " float16, with or without a `BiasAdd`. Constants are also found behind `Identity` nodes."
    " Weights that another node uses too are copied."
)

FOLD_BATCH_NORMS = Transform(
    "fold_batch_norms",
    "Fold a Mul by one constant for each channel into the weights before it.",
    _fold_all_products,
    Example(
        "fold_batch_norms",
        _LAYER
        + examples.constant("gamma", "2", 1)
        + examples.float_node("scaled", "Mul", "conv", "gamma"),
    ),
    details=f"Run `fold_constants` first, which leaves such a `Mul` of an unfused norm. {_COVERED}",
)
FOLD_OLD_BATCH_NORMS = Transform(
    "fold_old_batch_norms",
    "Fold a FusedBatchNorm of any version into the weights before it, leaving a BiasAdd.",
    _fold_all_norms,
    Example(
        "fold_old_batch_norms",
        _LAYER
        + examples.constant("four", "4", 1)
        + examples.float_node(
            "norm", "FusedBatchNorm", "conv", *["four"] * 4, is_training="b: false"
        ),
    ),
    details=f"Also folds `{_GLOBAL}`, and reaches through a `ConcatV2` or a `BatchToSpaceND`."
    f" A norm in training mode is skipped. {_COVERED}",
)
