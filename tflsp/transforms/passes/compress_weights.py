"""Making large float constants cheaper to store."""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace

from tflsp.edit.following import captured_constants
from tflsp.graph import examples
from tflsp.graph.node_building import changed
from tflsp.graph.tensors import dtype_name, element_count, shape_from_proto
from tflsp.syntax.nodes import Node
from tflsp.transforms.arguments import Argument, integer
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.numeric.constants import Constant
from tflsp.transforms.numeric.patterns import require, require_whole, rewrite_each
from tflsp.transforms.numeric.surgery import Surgery
from tflsp.transforms.numeric.upstream import cut_out, run_pass, splice

# TensorFlow's pass leaves smaller constants alone.
_FEWEST_ROUNDED = 16


def _positive(text: str) -> int:
    if not 0 < integer(text) < 1 << 31:
        raise ValueError("must be from 1 to 2147483647")
    return integer(text)


def _quantize(job: Job) -> None:
    size = job.arguments["minimum_size"]
    rewrite = _rewriter(
        "quantize_weights", {"minimum_size": size}, size, set(captured_constants(job.draft.meta))
    )
    nothing = f"no float32 Const has {size:,} elements or more; minimum_size sets that limit"
    rewrite_each(job, {"Const"}, rewrite, "stored {} in 8 bits", nothing)


def _round(job: Job) -> None:
    steps = job.arguments["num_steps"]
    rewrite = _rewriter("round_weights", {"num_steps": steps}, _FEWEST_ROUNDED)
    nothing = f"no float32 Const has {_FEWEST_ROUNDED} elements or more"
    rewrite_each(job, {"Const"}, rewrite, f"rounded {{}} to {steps:,} steps", nothing)


def _rewriter(
    name: str, arguments: Mapping[str, int], fewest: int, captured: Container[str] = ()
) -> Callable[[Surgery, Node], bool]:
    def rewrite(surgery: Surgery, node: Node) -> bool:
        import numpy as np

        tensor = surgery.attr(node, "value").tensor
        size = element_count(shape_from_proto(tensor.tensor_shape)) or 0
        if dtype_name(tensor.dtype) != "float32" or size < fewest:
            return False
        require(
            surgery.body.in_function or node.name not in captured,
            "tf.saved_model.load needs it to stay a Const",
        )
        require_whole(surgery, node)
        values = Constant(node).array()
        with np.errstate(all="ignore"):
            extent = values.max() - values.min()
        require(np.isfinite(extent), "its values have no finite range")
        result = run_pass(surgery.job, name, [cut_out(surgery, node)], arguments)
        # Every piece must wait for what the constant waited for, or it would leave its branch.
        for key, piece in result.items():
            if key != node.name:
                result[key] = changed(piece, inputs=node.inputs)
        splice(surgery, [node], result, [node.name])
        draft = surgery.job.draft
        draft.intent = replace(draft.intent, is_lossy=True)
        return True

    return rewrite


_GRAPH = examples.constant("weights", ", ".join(map(str, range(16))), 4, 4)

QUANTIZE_WEIGHTS = Transform(
    "quantize_weights",
    "Store large float constants in 8 bits, each with a Dequantize after it.",
    _quantize,
    Example("quantize_weights(minimum_size=16)", _GRAPH),
    (Argument("minimum_size", "leave constants with fewer elements", _positive, "1024"),),
    details="The weights take a quarter of the space. The arithmetic is still in float.",
)
ROUND_WEIGHTS = Transform(
    "round_weights",
    "Round large float constants to a few levels, so that the file compresses well.",
    _round,
    Example("round_weights(num_steps=2)", _GRAPH),
    (Argument("num_steps", "the number of levels in each constant", _positive, "256"),),
    details=f"Constants with fewer than {_FEWEST_ROUNDED} elements are left as they are.",
)
