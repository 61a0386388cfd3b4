"""The transforms that make a graph compute in 8 bits."""

import math
import os
import re
from collections import Counter
from dataclasses import asdict, dataclass
from itertools import dropwhile
from pathlib import Path

from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation, Tensor
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.tensors import Shape, dtype_name, format_shape
from tflsp.support.files import reading_error
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.transforms.arguments import argument, number
from tflsp.transforms.definition import Context, Transform, TransformExample
from tflsp.transforms.numeric.constants import Constant, find_constant, required_constant
from tflsp.transforms.numeric.patterns import (
    UnsuitableError,
    bodies_with,
    is_in_loop,
    loop_controls,
    note_cpu_only,
    producer,
    report_matches,
    require,
    require_plain_convolution,
    require_plain_layout,
    require_private,
    require_whole,
    rewrite_each,
)
from tflsp.transforms.numeric.upstream import Excerpt, run_pass

_FAKE = "FakeQuantWithMinMaxVars"
# The ops that TensorFlow's pass has an 8-bit form for.
_QUANTIZABLE = (
    "Add AvgPool BiasAdd Concat Conv2D MatMul MaxPool Mul Relu Relu6 Reshape ResizeBilinear"
).split()
# The pass moves a fake quantization before this many ops at most.
_MOST_HOISTED = 3
_RANGE = "RequantizationRange"
_LOGGED_NAME = re.compile(rb"([^;\s]+)__print__;__requant_min_max:")
# What follows a node's name in the names of the nodes that the pass makes for it.
_DERIVED = re.compile(r"[_/]eightbit|_hoisted")


def _percentile(text: str) -> float:
    if not 0 <= number(text) < 50:
        raise ValueError("must be at least 0 and less than 50")
    return number(text)


@dataclass(frozen=True)
class _QuantizeArguments:
    input_min: float | None = argument("with `input_max`, make float inputs 8-bit, in this range")
    input_max: float | None = argument("the upper end of that range")
    fallback_min: float | None = argument("with `fallback_max`, a fixed range for all results")
    fallback_max: float | None = argument("the upper end of that range")
    ignore_op: list[str] = argument("an op to leave in float")


@dataclass(frozen=True)
class _RangeArguments:
    min_max_log_file: str = argument("the standard error of the logged runs")
    min_percentile: float = argument(
        "the share of the lowest minima to ignore", "5", read=_percentile
    )
    max_percentile: float = argument(
        "the share of the highest maxima to ignore", "5", read=_percentile
    )


def _quantize_nodes(context: Context, arguments: _QuantizeArguments) -> None:
    input_range = _range("input", arguments.input_min, arguments.input_max)
    fallback_range = _range("fallback", arguments.fallback_min, arguments.fallback_max)
    ops = {*_QUANTIZABLE, _FAKE}.difference(arguments.ignore_op)
    ops |= {"Placeholder"} if input_range else set()
    has_matched = False
    for body in bodies_with(context, ops):
        chosen: dict[Operation, list[Tensor]] = {}
        skipped = []
        for node in body.with_op(ops):
            try:
                chosen.update(_suitable(node, fallback_range is not None))
            except UnsuitableError as reason:
                skipped.append((node.name, str(reason)))
        done = [node.name for node in chosen if node.op != "Const"]
        if chosen:
            _quantize(context, arguments, chosen)
            context.expected.input_range, context.expected.is_lossy = input_range, True
        report_matches(context, body, "made {} 8-bit", done, skipped)
        has_matched |= bool(done or skipped)
    if not has_matched:
        context.note(f"there is no float32 {', '.join(_QUANTIZABLE[:-1])} or {_QUANTIZABLE[-1]}")


def _range(role: str, low: float | None, high: float | None) -> tuple[float, float] | None:
    if low is None and high is None:
        return None
    if low is None or high is None or not -math.inf < low < high < math.inf:
        raise TflspError(f"give both {role}_min and a larger {role}_max")
    return low, high


def _suitable(node: Operation, has_fallback: bool) -> dict[Operation, list[Tensor]]:
    """Return the node, and any constants that the pass must see too, each with its inputs."""
    dtype = dtype_name(node.attr("dtype" if node.op == "Placeholder" else "T").type)
    if dtype != "float32" and node.op != _FAKE:
        return {}
    require_whole(node)
    require(node.op == "Placeholder" or not node.is_fed, "it is an input")
    require(not node.control_inputs, "it has control inputs")
    require(not has_fallback or not is_in_loop(node), "a loop cannot share its range")
    require_plain_layout(node, "its 8-bit op")
    if node.op == "Conv2D":
        require(len(set(node.attr("strides").list.i[1:3])) == 1, "its 8-bit op needs equal strides")
        require_plain_convolution(node, "its 8-bit op")
    elif node.op == "Concat":
        axis = required_constant(node, 0, "axis").array()
        require((axis >= 0).all(), "its 8-bit op does not support a negative axis")
    elif node.op in ("Add", "Mul"):
        shapes = [tensor.type.shape for tensor in node.inputs]
        require(
            _is_repeated_along(*shapes) or _is_repeated_along(*reversed(shapes)),
            f"its 8-bit op may not broadcast {' and '.join(map(format_shape, shapes))} correctly",
        )
    elif node.op == "Reshape":
        require(
            dtype_name(node.attr("Tshape").type) == "int32", "its 8-bit op needs an int32 shape"
        )
    elif node.op == _FAKE:
        is_plain = node.attr("num_bits").i == 8 and not node.attr("narrow_range").b
        require(is_plain, "it does not use the whole of 8 bits")
        low, high = (required_constant(node, position, "range") for position in (1, 2))
        require((low.array() <= 0).all() and (high.array() >= 0).all(), "its range lacks 0")
        _require_hoistable(node)
        inputs = [node.inputs[0], low.node.output(), high.node.output()]
        return {low.node: [], high.node: [], node: inputs}
    require(max(Counter(node.inputs).values(), default=0) <= 2, "it repeats an input")
    for position in range(len(node.inputs)):
        constant = find_constant(node, position)
        require(not constant or _is_finite(constant), "8 bits cannot hold its infinity or NaN")
    return {node: node.inputs}


def _is_finite(constant: Constant) -> bool:
    import numpy as np

    return bool(np.isfinite(constant.array()).all())


def _require_hoistable(fake: Operation) -> None:
    """Skip a fake quantization that must not move before the ops with one input, as it would."""
    node: Operation | None = fake
    for _ in range(_MOST_HOISTED):
        if node := producer(node, 0, "AvgPool", "MaxPool", "Relu", "Relu6"):
            require(
                node.op != "AvgPool", "its range would clip the values before they are averaged"
            )
            require_private(node)


def _is_repeated_along(small: Shape, large: Shape) -> bool:
    """Return whether broadcasting can do no more than repeat the whole of one tensor.

    The 8-bit Add and Mul always do that, which is wrong for `[2,5,1]` and `[2,5,8]`.
    """
    sizes = None if small is None else list(dropwhile(lambda size: size == 1, small))
    if sizes == []:
        return True
    if sizes is None or large is None or len(sizes) > len(large):
        return False
    outer, (first, *inner) = large[: -len(sizes)], large[-len(sizes) :]
    if inner != sizes[1:] or -1 in inner:
        return False
    # An unknown size may be 1, which is harmless only if nothing is repeated further out.
    return first > 1 or all(size == 1 for size in outer)


def _quantize(
    context: Context, arguments: _QuantizeArguments, chosen: dict[Operation, list[Tensor]]
) -> None:
    matched, by_name = list(chosen), {node.name: node for node in chosen}
    # The pass merges equal nodes unless they are named to it, even two different inputs.
    kept = [
        node.name
        for node in chosen
        if node.op in ("Const", "Placeholder")
        or node.is_needed_externally
        or not node.consumers
        or any(consumer not in chosen for consumer in node.consumers)
    ]
    inputs = [node for node in chosen if node.op == "Placeholder"]
    # These make the pass convert an input also for the nodes that it is not shown.
    readers = {node: f"{node.name}_eightbit/dequantize" for node in inputs}
    unseen_uses = {node: [use for use in node.uses if use.node not in chosen] for node in inputs}
    ranges = {**asdict(arguments), "ignore_op": None}
    names, outputs = [node.name for node in inputs], [*kept, *readers.values()]
    excerpt = Excerpt(chosen)
    result = run_pass(context, "quantize_nodes", ranges, excerpt.part, names, outputs)

    def origin(name: str) -> Operation:
        stems = (name[: found.start()] for found in _DERIVED.finditer(name))
        return next((by_name[stem] for stem in stems if stem in by_name), matched[-1])

    placed = excerpt.replace_with(context.editor, result, outputs, origin)
    for node, uses in unseen_uses.items():
        reader = placed[readers[node]]
        for consumer, position in uses:
            consumer.set_input(position, reader.output())
        context.editor.remove_unused([reader])
    for node in placed.values():
        if node.op == _RANGE:
            _include_zero(context.editor, node)
    note_cpu_only(context, placed.values(), "8-bit")


def _include_zero(editor: GraphEditor, measured: Operation) -> None:
    """Raise a measured maximum to 0, or an 8-bit `Relu` of negative values gives that maximum."""
    high = measured.output(1)
    raised = editor.add("Relu", [high], f"{measured.name}/max", device=measured.device)
    editor.replace_all_uses(high, raised.output())


def _freeze_ranges(context: Context, arguments: _RangeArguments) -> None:
    editor, path = context.editor, Path(os.path.expanduser(arguments.min_max_log_file)).absolute()
    logged = _logged_names(path)
    if unknown := sorted(logged - {node.name for node in editor.nodes({_RANGE})}):
        raise TflspError(
            f"{path} has ranges for {counted_names(unknown)} that are not a {_RANGE} of this graph;"
            " it must come from the same result of quantize_nodes"
        )
    given = {**asdict(arguments), "min_max_log_file": path}
    part = GraphEditor.of_new_graph()
    for name in sorted(logged):
        part.add(_RANGE, name=name)
    result = run_pass(context, "freeze_requantization_ranges", given, part)

    def freeze(context: Context, node: Operation) -> bool:
        names = [f"{node.name}/frozen_{end}" for end in ("min", "max")]
        require(all(name in result for name in names), "the log has no range for it")
        for port, name in enumerate(names):
            bound = editor.add(
                "Const",
                name=name,
                attrs=result.require(name).attrs,
                control_inputs=loop_controls(node),
                device=node.device,
                before=node,
            )
            editor.replace_all_uses(node.output(port), bound.output())
        editor.remove_unused([node])
        return True

    rewrite_each(
        context, {_RANGE}, freeze, "replaced {} with the logged ranges", f"there is no {_RANGE}"
    )
    context.expected.is_lossy = True


def _logged_names(path: Path) -> set[str]:
    if not path.is_file():
        raise TflspError(f"min_max_log_file: {path} is not a file")
    if '"' in os.fspath(path):
        raise TflspError(f"TensorFlow cannot take a path with a quote in it: {quoted(str(path))}")
    try:
        with path.open("rb") as log:
            found = {
                name for line in log if b"__print__" in line for name in _LOGGED_NAME.findall(line)
            }
    except OSError as error:
        raise reading_error(path, error) from None
    if not found:
        raise TflspError(
            f"{path} has no ranges. Run the graph after insert_logging(op={_RANGE}, show_name=true,"
            ' message="__requant_min_max:"), and save its standard error'
        )
    return {name.decode(errors="replace") for name in found}


QUANTIZE_NODES = Transform(
    "quantize_nodes",
    "Replace float ops with 8-bit ones, and convert between the two where needed.",
    _quantize_nodes,
    _QuantizeArguments,
    TransformExample(
        "quantize_nodes", examples.placeholder("x", 4) + examples.float_node("y", "Relu", "x")
    ),
    details=f"Covers `{'`, `'.join(_QUANTIZABLE)}`, and takes trained ranges from `{_FAKE}`. The"
    " 8-bit ops run only on a CPU. A node that uses what its 8-bit op lacks, such as NCHW data,"
    " dilations, groups or an infinite constant, stays in float. So does one that it may get wrong:"
    " an `Add` or `Mul` that broadcasts in another way than a bias does, and a convolution whose"
    " stride leaves rows unread. A float `Relu` makes each measured range reach up to 0.",
)
_SUMS = ("sums", "low", "high")
FREEZE_REQUANTIZATION_RANGES = Transform(
    "freeze_requantization_ranges",
    "Replace the ranges that an 8-bit graph measures as it runs with logged ones.",
    _freeze_ranges,
    _RangeArguments,
    TransformExample(
        "freeze_requantization_ranges(min_max_log_file=ranges.log)",
        examples.placeholder("sums", 4, dtype="DT_QINT32")
        + examples.placeholder("low")
        + examples.placeholder("high")
        + examples.node("range", _RANGE, *_SUMS, Tinput="type: DT_QINT32")
        + examples.float_node("width", "Sub", "range:1", "range"),
        files={"ranges.log": ";range__print__;__requant_min_max:[-1.5][2.5]\n"},
    ),
    details="To get the log, run typical inputs through the result of `quantize_nodes"
    f' insert_logging(op={_RANGE}, show_name=true, message="__requant_min_max:")`.',
)
