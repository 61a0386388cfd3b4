"""The transforms that make large float constants cheaper to store."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial

from tflsp.edit.operation import Operation
from tflsp.graph import examples
from tflsp.graph.tensors import dtype_name, value_count
from tflsp.transforms.arguments import argument, at_least
from tflsp.transforms.definition import Context, Transform, TransformExample
from tflsp.transforms.numeric.constants import Constant
from tflsp.transforms.numeric.patterns import require, require_whole, rewrite_each
from tflsp.transforms.numeric.upstream import Excerpt, run_pass

# TensorFlow's pass leaves smaller constants alone.
_FEWEST_ROUNDED = 16
# With less between the ends, as in a bias of zeros, a step is 0 and `Dequantize` gives NaN.
_SMALLEST_RANGE = 1e-30
_NOT_CONVERTED = (
    "the result does not convert to TFLite or ONNX, unless these constants are small; convert"
    " the float model, and quantize with their own tools"
)


@dataclass(frozen=True)
class _QuantizeArguments:
    minimum_size: int = argument("leave constants with fewer elements", "1024", read=at_least(1))


@dataclass(frozen=True)
class _RoundArguments:
    num_steps: int = argument("the number of levels in each constant", "256", read=at_least(1))


def _quantize(context: Context, arguments: _QuantizeArguments) -> None:
    size = arguments.minimum_size
    rewrite = partial(_compress, "quantize_weights", asdict(arguments), size)
    if_none = f"no float32 Const has {size:,} elements or more; minimum_size sets that limit"
    if rewrite_each(context, {"Const"}, rewrite, "stored {} in 8 bits", if_none):
        context.note(_NOT_CONVERTED)


def _round(context: Context, arguments: _RoundArguments) -> None:
    rewrite = partial(_compress, "round_weights", asdict(arguments), _FEWEST_ROUNDED)
    what = f"rounded {{}} to {arguments.num_steps:,} steps"
    if_none = f"no float32 Const has {_FEWEST_ROUNDED} elements or more"
    rewrite_each(context, {"Const"}, rewrite, what, if_none)


def _compress(
    name: str, arguments: Mapping[str, int], fewest: int, context: Context, node: Operation
) -> bool:
    """Run TensorFlow's pass of that name on a float constant with at least `fewest` elements."""
    import numpy as np

    tensor = node.attr("value").tensor
    size = value_count(tensor) or 0
    if dtype_name(tensor.dtype) != "float32" or size < fewest:
        return False
    is_held = any(use.usage == "constant" for use in node.external_uses)
    require(name == "round_weights" or not is_held, "tf.saved_model.load needs it to stay a Const")
    require_whole(node)
    values = Constant(node).array()
    with np.errstate(all="ignore"):
        extent = values.max() - values.min()
    require(np.isfinite(extent), "its values have no finite range")
    require(extent > _SMALLEST_RANGE, "its values are all equal")
    excerpt = Excerpt({node: []})
    result = run_pass(context, name, arguments, excerpt.part)
    excerpt.replace_with(context.editor, result, [node.name], origin=lambda _: node)
    context.expected.is_lossy = True
    return True


_GRAPH = examples.constant("weights", ", ".join(map(str, range(16))), 4, 4)

QUANTIZE_WEIGHTS = Transform(
    "quantize_weights",
    "Store large float constants in 8 bits, each with a Dequantize after it.",
    _quantize,
    _QuantizeArguments,
    TransformExample("quantize_weights(minimum_size=16)", _GRAPH),
    details="The weights take a quarter of the space. The arithmetic is still in float."
    " A constant whose values are all equal is left as it is. The result does not convert to"
    " TFLite or ONNX, unless those constants are small enough for the converter to turn back"
    " into floats: convert the float model, and quantize with their own tools.",
)
ROUND_WEIGHTS = Transform(
    "round_weights",
    "Round large float constants to a few levels, so that the file compresses well.",
    _round,
    _RoundArguments,
    TransformExample("round_weights(num_steps=2)", _GRAPH),
    details=f"Constants with fewer than {_FEWEST_ROUNDED} elements, or only one value,"
    " are left as they are.",
)
