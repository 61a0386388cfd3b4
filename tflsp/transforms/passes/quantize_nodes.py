"""Computing in 8 bits."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path

from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.references import Reference, control_inputs
from tflsp.graph.tensors import dtype_name
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.transforms.arguments import Argument, number
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.numeric.constants import required_constant
from tflsp.transforms.numeric.patterns import (
    Tally,
    UnsuitableError,
    require,
    require_plain_layout,
    require_whole,
)
from tflsp.transforms.numeric.surgery import Surgery, reference, surgeries
from tflsp.transforms.numeric.upstream import cut_out, frame_anchor, note_cpu_only, run_pass, splice

_FAKE = "FakeQuantWithMinMaxVars"
# The ops that TensorFlow's pass has an 8-bit form for.
_QUANTIZABLE = (
    "Add AvgPool BiasAdd Concat Conv2D MatMul MaxPool Mul Relu Relu6 Reshape ResizeBilinear"
).split()
_RANGE = "RequantizationRange"
_LOGGED_NAME = re.compile(rb"([^;\s]+)__print__;__requant_min_max:")
_DERIVED = re.compile(r"[_/]eightbit|_hoisted")


def _quantize_nodes(job: Job) -> None:
    input_range, fallback_range = (_range(job, role) for role in ("input", "fallback"))
    ops = {*_QUANTIZABLE, _FAKE}.difference(job.arguments["ignore_op"])
    ops |= {"Placeholder"} if input_range else set()
    has_spoken = False
    for surgery in surgeries(job, ops):
        tally, chosen = Tally(surgery), {}
        for node in surgery.with_op(ops):
            try:
                chosen.update(_suitable(surgery, node, fallback_range is not None))
            except UnsuitableError as reason:
                tally.skipped[str(reason)].append(node.name)
        if chosen:
            tally.done = [name for name, node in chosen.items() if node.op != "Const"]
            _quantize(surgery, chosen)
            job.draft.intent = replace(job.draft.intent, input_range=input_range, is_lossy=True)
        has_spoken |= tally.report("made {} 8-bit")
    if not has_spoken:
        job.note(f"there is no float32 {', '.join(_QUANTIZABLE[:-1])} or {_QUANTIZABLE[-1]}")


def _range(job: Job, role: str) -> tuple[float, float] | None:
    low, high = job.arguments[f"{role}_min"], job.arguments[f"{role}_max"]
    if low is None and high is None:
        return None
    if low is None or high is None or not -math.inf < low < high < math.inf:
        raise TflspError(f"give both {role}_min and a larger {role}_max")
    return low, high


def _suitable(surgery: Surgery, node: Node, has_fallback: bool) -> dict[str, Node]:
    """The node as the pass is to see it, with the constants that it must see too."""
    dtype = dtype_name(surgery.attr(node, "dtype" if node.op == "Placeholder" else "T").type)
    if dtype != "float32" and node.op != _FAKE:
        return {}
    require_whole(surgery, node)
    require(node.op == "Placeholder" or node.name not in surgery.fed, "it is an input")
    require(not control_inputs(node), "it has control inputs")
    require(not has_fallback or node.name not in surgery.in_loops, "a loop cannot share its range")
    require_plain_layout(surgery, node, "its 8-bit op")
    if node.op == "Conv2D":
        strides = surgery.attr(node, "strides").list.i
        require(len(set(strides[1:3])) == 1, "its 8-bit op needs equal strides")
    elif node.op == "Reshape":
        is_narrow = dtype_name(surgery.attr(node, "Tshape").type) == "int32"
        require(is_narrow, "its 8-bit op needs an int32 shape")
    elif node.op == _FAKE:
        is_plain = (
            surgery.attr(node, "num_bits").i == 8 and not surgery.attr(node, "narrow_range").b
        )
        require(is_plain, "it does not use the whole of 8 bits")
        low, high = (required_constant(surgery, node, index, "range").node for index in (1, 2))
        plain = changed(cut_out(surgery, node), inputs=[node.inputs[0], low.name, high.name])
        return {n.name: n for n in (cut_out(surgery, low), cut_out(surgery, high), plain)}
    return {node.name: _with_distinct_inputs(cut_out(surgery, node))}


def _with_distinct_inputs(node: Node) -> Node:
    """The pass names new nodes after an input's spelling, and fails on `x * x`."""
    inputs: dict[str, None] = {}
    for spelling in node.inputs:
        name, _, port = spelling.partition(":")
        other = f"{name}:0{port}"
        is_again = spelling in inputs
        require(not is_again or (other not in inputs and "." not in port), "it repeats an input")
        inputs[other if is_again else spelling] = None
    return changed(node, inputs=inputs)


def _quantize(surgery: Surgery, chosen: dict[str, Node]) -> None:
    job, matched = surgery.job, [surgery.nodes[name] for name in chosen]
    by_name = {node.name: node for node in matched}
    # The pass merges equal nodes unless they are named to it, even two different inputs.
    kept = [
        name
        for name, node in chosen.items()
        if node.op in ("Const", "Placeholder")
        or name in surgery.exposed
        or not surgery.users[name]
        or not surgery.users[name] <= chosen.keys()
    ]
    inputs = [name for name in kept if chosen[name].op == "Placeholder"]
    # These make the pass convert an input also for the nodes that it is not shown.
    readers = {name: f"{name}_eightbit/dequantize" for name in inputs}
    keys = ("input_min", "input_max", "fallback_min", "fallback_max")
    arguments = {key: job.arguments[key] for key in keys}
    outputs = [*kept, *readers.values()]
    result = run_pass(job, "quantize_nodes", chosen.values(), arguments, inputs, outputs)

    def origin(name: str) -> Node:
        stems = (name[: found.start()] for found in _DERIVED.finditer(name))
        return next((by_name[stem] for stem in stems if stem in by_name), matched[-1])

    outside = {name: surgery.users[name] - chosen.keys() for name in inputs}
    placed = splice(surgery, matched, result, outputs, origin)
    for name, users in outside.items():
        reader = placed[readers[name]].name
        for user in (surgery.nodes[user] for user in users):
            spellings = [reader if reference(sp) == Reference(name) else sp for sp in user.inputs]
            surgery.put(changed(user, inputs=spellings))
        surgery.sweep([reader])
    note_cpu_only(surgery, placed.values(), "8-bit")


def _freeze_ranges(job: Job) -> None:
    path = Path(os.path.expanduser(job.arguments["min_max_log_file"])).absolute()
    present = {node.name for body in job.draft.bodies for node in body.nodes if node.op == _RANGE}
    logged = _logged_names(path)
    if strangers := sorted(logged - present):
        raise TflspError(
            f"{path} has ranges for {counted_names(strangers)} that are no {_RANGE} of this graph;"
            " it must come from the same result of quantize_nodes"
        )
    arguments = {**job.arguments, "min_max_log_file": path}
    nodes = [new_node(name, _RANGE) for name in sorted(logged)]
    result = run_pass(job, "freeze_requantization_ranges", nodes, arguments)
    for surgery in surgeries(job, {_RANGE}):
        tally = Tally(surgery)
        for node in surgery.with_op({_RANGE}):
            bounds = [result.get(f"{node.name}/frozen_{end}") for end in ("min", "max")]
            if bounds[0] and bounds[1]:
                _freeze_range(surgery, node, [bounds[0], bounds[1]])
                tally.done.append(node.name)
            else:
                tally.skipped["the log has no range for it"].append(node.name)
        tally.report("replaced {} with the logged ranges")
    job.draft.intent = replace(job.draft.intent, is_lossy=True)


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
        raise TflspError(f"cannot read {path}: {error.strerror}") from None
    if not found:
        raise TflspError(
            f"{path} has no ranges. Run the graph after insert_logging(op={_RANGE}, show_name=true,"
            ' message="__requant_min_max:"), and save its standard error'
        )
    return {name.decode(errors="replace") for name in found}


def _freeze_range(surgery: Surgery, node: Node, bounds: list[Node]) -> None:
    names, anchor = [], frame_anchor(surgery, node)
    for bound in bounds:
        name = surgery.fresh_name(bound.name)
        surgery.put(changed(bound, name=name, inputs=anchor, device=node.device), node.name)
        names.append(name)
    surgery.rewire(node.name, lambda used: None if used.is_control else names[used.port :][:1])
    surgery.sweep([node.name])


def _percentile(text: str) -> float:
    if not 0 <= number(text) < 50:
        raise ValueError("must be at least 0 and less than 50")
    return number(text)


QUANTIZE_NODES = Transform(
    "quantize_nodes",
    "Replace float ops with 8-bit ones, and convert between the two where needed.",
    _quantize_nodes,
    Example("quantize_nodes", examples.placeholder("x", 4) + examples.float_node("y", "Relu", "x")),
    (
        Argument("input_min", "with `input_max`, make float inputs 8-bit, in this range", number),
        Argument("input_max", "the upper end of that range", number),
        Argument("fallback_min", "with `fallback_max`, a fixed range for all results", number),
        Argument("fallback_max", "the upper end of that range", number),
        Argument("ignore_op", "an op to leave in float", repeated=True),
    ),
    details=f"Covers `{'`, `'.join(_QUANTIZABLE)}`, and takes trained ranges from `{_FAKE}`. The"
    " 8-bit ops run only on a CPU. A node that uses what its 8-bit op lacks, such as NCHW data or"
    " dilations, stays in float.",
)
_SUMS = ("sums", "low", "high")
FREEZE_REQUANTIZATION_RANGES = Transform(
    "freeze_requantization_ranges",
    "Replace the ranges that an 8-bit graph measures as it runs with logged ones.",
    _freeze_ranges,
    Example(
        "freeze_requantization_ranges(min_max_log_file=ranges.log)",
        examples.placeholder("sums", 4, dtype="DT_QINT32")
        + examples.placeholder("low")
        + examples.placeholder("high")
        + examples.node("range", _RANGE, *_SUMS, Tinput="type: DT_QINT32")
        + examples.float_node("width", "Sub", "range:1", "range"),
        files={"ranges.log": ";range__print__;__requant_min_max:[-1.5][2.5]\n"},
    ),
    (
        Argument("min_max_log_file", "the standard error of the logged runs", required=True),
        Argument("min_percentile", "the share of the lowest minima to ignore", _percentile, "5"),
        Argument("max_percentile", "the share of the highest maxima to ignore", _percentile, "5"),
    ),
    details="To get the log, run typical inputs through the result of `quantize_nodes"
    f' insert_logging(op={_RANGE}, show_name=true, message="__requant_min_max:")`.',
)
