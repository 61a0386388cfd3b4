"""Merging a convolution with the resizing, padding or reshuffling around it."""

from collections.abc import Sequence
from functools import partial

from tflsp.graph import examples
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed
from tflsp.graph.references import control_inputs, data_inputs
from tflsp.graph.tensors import dtype_name
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.numeric.constants import (
    Constant,
    find_constant,
    inherited_controls,
    new_constant,
    replace_constant,
    required_constant,
)
from tflsp.transforms.numeric.patterns import (
    UnsuitableError,
    operand,
    require,
    require_plain_layout,
    require_private,
    require_whole,
    rewrite_each,
)
from tflsp.transforms.numeric.surgery import Surgery
from tflsp.transforms.numeric.upstream import cut_out, note_cpu_only, run_pass, splice

# The ops before the `Conv2D`, the nearest first.
_FUSED = {
    "fuse_pad_and_conv": ("MirrorPad",),
    "fuse_resize_and_conv": ("ResizeBilinear",),
    "fuse_resize_pad_and_conv": ("MirrorPad", "ResizeBilinear"),
}
_ONE_IMAGE = "TensorFlow's fused op gives wrong values for every image of a batch but the first"


def _fuse_all(name: str, job: Job) -> None:
    ops = " and ".join(reversed(_FUSED[name]))
    what, nothing = f"fused a {ops} into {{}}", f"no Conv2D follows a {ops}"
    rewrite_each(job, {"Conv2D"}, partial(_fuse, name), what, nothing)


def _fuse(name: str, surgery: Surgery, conv: Node) -> bool:
    chain = [conv]
    for op in _FUSED[name]:
        found = operand(surgery, chain[0], 0, op)
        if found is None:
            return False
        chain.insert(0, found)
    require_whole(surgery, *chain)
    require_private(surgery, *chain[:-1])
    _require_fusable(surgery, chain)
    batch = (surgery.inferred(conv.inputs[0]).shape or (-1,))[0]
    require(batch <= 1, f"its batch size is above 1, and {_ONE_IMAGE}")
    caution = f"feed one image at a time: {_ONE_IMAGE}"
    if batch < 0 and caution not in surgery.job.report.notes:
        surgery.job.note(caution)
    result = run_pass(surgery.job, name, [cut_out(surgery, node) for node in chain])
    conv = surgery.put(changed(conv, inputs=_with_controls(conv, chain)))
    placed = splice(surgery, [*chain[:-1], conv], result, [conv.name])
    note_cpu_only(surgery, placed.values(), "fused convolution")
    return True


def _require_fusable(surgery: Surgery, chain: Sequence[Node]) -> None:
    successor = "the fused op"
    for node in chain:
        require_plain_layout(surgery, node, successor)
        dtype = dtype_name(surgery.attr(node, "T").type)
        allowed = ("float32",) if node.op == "ResizeBilinear" else ("float16", "float32", "float64")
        require(dtype in allowed, f"{successor} does not support {dtype} input")
        if node.op == "MirrorPad":
            dtype = dtype_name(surgery.attr(node, "Tpaddings").type)
            require(dtype == "int32", f"{successor} does not support {dtype} paddings")
            if paddings := find_constant(surgery, node, 1):
                sizes = paddings.array().reshape(-1).tolist()
                require(not any(sizes[:2] + sizes[6:]), f"{successor} pads only rows and columns")
    image, weights = (surgery.inferred(spelling).shape for spelling in data_inputs(chain[-1]))
    if image and weights and len(weights) == 4 and min(image[-1], weights[2]) > 0:
        require(image[-1] == weights[2], f"{successor} does not support groups")


def _with_controls(node: Node, chain: Sequence[Node]) -> list[str]:
    return [*data_inputs(node), *dict.fromkeys(control_inputs(node, *chain))]


def _flatten_all(job: Job) -> None:
    what = "flattened the atrous convolution that ends at {}"
    nothing = "no convolution lies between a SpaceToBatchND and a BatchToSpaceND"
    rewrite_each(job, {"BatchToSpaceND"}, _flatten, what, nothing)


def _flatten(surgery: Surgery, to_space: Node) -> bool:
    conv = operand(surgery, to_space, 0, "Conv2D", "DepthwiseConv2dNative")
    to_batch = operand(surgery, conv, 0, "SpaceToBatchND")
    if conv is None or to_batch is None:
        return False
    chain = [to_batch, conv, to_space]
    require_whole(surgery, *chain)
    require_private(surgery, to_batch, conv)
    require_plain_layout(surgery, conv, "this transform")
    is_plain = set(surgery.attr(conv, "strides").list.i) == {1}
    require(is_plain and surgery.attr(conv, "padding").s == b"VALID", "it is no atrous convolution")
    weights = required_constant(surgery, conv, 1, "filter")
    values = weights.array()
    require(values.dtype == "float32" and values.ndim == 4, "its filter is not 4-D float32")
    rates, undone = (required_constant(surgery, n, 1, "block shape").array() for n in chain[::2])
    are_rates = rates.shape == (2,) and rates.min() > 0 and rates.tolist() == undone.tolist()
    require(are_rates, "its block shapes are not the same two rates")
    reach = [(size - 1) * rate for size, rate in zip(values.shape[:2], rates.tolist(), strict=True)]
    padding = _padding(surgery, to_batch, to_space, reach)

    # The pass takes only constants that are direct inputs.
    plain = [
        new_constant("filter", values),
        new_constant("rates", rates.astype("int32")),
        changed(cut_out(surgery, to_batch), name="to_batch", inputs=["x", "rates", "paddings"]),
        changed(cut_out(surgery, conv), name="conv", inputs=["to_batch", "filter"]),
        changed(cut_out(surgery, to_space), name="to_space", inputs=["conv", "undone", "crops"]),
    ]
    spread = Constant(run_pass(surgery.job, "flatten_atrous_conv", plain)["filter"]).array()

    waits = inherited_controls(surgery, *chain)
    inputs = [to_batch.inputs[0], replace_constant(surgery, weights, spread, conv, waits)]
    attrs = {
        "padding": protos.AttrValue(s=padding),
        RECORDED_SHAPES_ATTR: to_space.attrs.get(RECORDED_SHAPES_ATTR),
    }
    surgery.put(changed(conv, name=to_space.name, inputs=inputs, attrs=attrs))
    surgery.sweep(to_space.inputs)
    return True


def _padding(surgery: Surgery, to_batch: Node, to_space: Node, reach: Sequence[int]) -> bytes:
    """The padding that is left once the crops are taken off. TensorFlow's pass always says SAME."""
    paddings, crops = (find_constant(surgery, node, 2) for node in (to_batch, to_space))
    if paddings is None or crops is None:
        surgery.job.note(
            f"the paddings of {surgery.label(to_batch)} are computed, and were taken for SAME;"
            " --verify tells whether they are"
        )
        return b"SAME"
    added, removed = paddings.array(), crops.array()
    if added.shape == removed.shape:
        left = (added - removed).tolist()
        if left == [[total // 2, total - total // 2] for total in reach]:
            return b"SAME"
        if left == [[0, 0], [0, 0]]:
            return b"VALID"
    raise UnsuitableError("its paddings less its crops are neither SAME nor VALID")


_IMAGE = examples.placeholder("image", 1, 4, 4, 1)
_RESIZE = examples.constant("size", "8, 8", 2, dtype="DT_INT32") + examples.float_node(
    "resize", "ResizeBilinear", "image", "size"
)
_WEIGHTS = examples.constant("weights", "1, 2, 3, 4", 2, 2, 1, 1)
_SKIPS = (
    "The fused op runs only on a CPU. A convolution is skipped if it uses what the fused op lacks:"
    " NCHW data, dilations, explicit padding, groups or `half_pixel_centers`. TensorFlow 2.22"
    " computes it right only for the first image of a batch, so a larger batch is skipped too, and"
    " an unknown one gets a note."
)


def _pad(source: str) -> str:
    paddings = examples.constant("paddings", "0, 0, 1, 1, 1, 1, 0, 0", 4, 2, dtype="DT_INT32")
    return paddings + examples.float_node(
        "pad", "MirrorPad", source, "paddings", mode='s: "REFLECT"'
    )


def _fusion(name: str, summary: str, before: str, source: str) -> Transform:
    graph = _IMAGE + before + _WEIGHTS + examples.convolution("conv", source, "weights")
    return Transform(name, summary, partial(_fuse_all, name), Example(name, graph), details=_SKIPS)


FUSE_PAD_AND_CONV = _fusion(
    "fuse_pad_and_conv", "Merge a MirrorPad into the Conv2D after it.", _pad("image"), "pad"
)
FUSE_RESIZE_AND_CONV = _fusion(
    "fuse_resize_and_conv", "Merge a ResizeBilinear into the Conv2D after it.", _RESIZE, "resize"
)
FUSE_RESIZE_PAD_AND_CONV = _fusion(
    "fuse_resize_pad_and_conv",
    "Merge a ResizeBilinear and a MirrorPad into the Conv2D after them.",
    _RESIZE + _pad("resize"),
    "pad",
)
FLATTEN_ATROUS_CONV = Transform(
    "flatten_atrous_conv",
    "Turn an atrous convolution into a plain one with a spread-out filter.",
    _flatten_all,
    Example(
        "flatten_atrous_conv",
        _IMAGE
        + examples.constant("rates", "2, 2", 2, dtype="DT_INT32")
        + examples.constant("none", "0", 2, 2, dtype="DT_INT32")
        + examples.float_node("to_batch", "SpaceToBatchND", "image", "rates", "none")
        + _WEIGHTS
        + examples.convolution("conv", "to_batch", "weights")
        + examples.float_node("atrous", "BatchToSpaceND", "conv", "rates", "none"),
    ),
    details="For runtimes without `SpaceToBatchND` and `BatchToSpaceND`. The padding is `SAME` or"
    " `VALID`, as the paddings and crops say. Where those are computed, `SAME` is assumed.",
)
