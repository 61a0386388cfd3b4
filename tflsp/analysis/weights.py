"""What reading all of a model's weights shows. Only `check --deep` asks for it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tflsp.checkpoint.reader import UnreadableCheckpointError
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.statistics import Statistics, statistics_of
from tflsp.graph.tensors import dtype_name, value_count
from tflsp.support.progress import Progress
from tflsp.syntax.nodes import Node
from tflsp.variables.key_pairing import Checkpoint


class Weights(NamedTuple):
    """The faults in a model's weights.

    `stored` has for each checkpoint and key the tensor's statistics, or why it cannot be read.
    `constants` has the statistics of the constants that hold NaN or infinity.
    """

    stored: Mapping[Checkpoint, Mapping[str, Statistics | str]]
    constants: Mapping[Node, Statistics]


def read_weights(model: Model, checkpoints: Sequence[Checkpoint], progress: Progress) -> Weights:
    """Read the constants and the checkpoints, a few tensors at a time."""
    stored: dict[Checkpoint, Mapping[str, Statistics | str]] = {}
    for checkpoint in checkpoints:
        # One that is absent or cut short has been reported already.
        if checkpoint.reader is not None and checkpoint.problem is None:
            try:
                step = partial(progress, f"reading {checkpoint.path}")
                stored[checkpoint] = checkpoint.reader.statistics(progress=step)
            except UnreadableCheckpointError as error:
                stored[checkpoint] = dict.fromkeys(checkpoint.reader.tensors, str(error))
    constants, found = list(_float_constants(model)), {}
    for done, node in enumerate(constants, 1):
        if statistics := _non_finite_weight(node):
            found[node] = statistics
        progress("reading the constants", done, len(constants))
    return Weights(stored, found)


def _float_constants(model: Model) -> Iterator[Node]:
    """Yield the float constants of several values. A lone infinity is usually a bound."""
    for body in (body for graph in model.graphs for body in graph.bodies):
        for node in body.nodes:
            if node.op == "Const" and not node.damaged and (value := node.attr("value")):
                name = dtype_name(value.tensor.dtype)
                count = value_count(value.tensor) or 0
                if count > 1 and ("float" in name or "complex" in name):
                    yield node


def _non_finite_weight(node: Node) -> Statistics | None:
    """Return a constant's statistics if it holds NaN or infinity, and is not a mask."""
    # Importing NumPy would slow the start of every command.
    import numpy as np

    from tflsp.graph.values import stored_values

    try:
        tensor = node.attrs["value"].value.tensor
    except TflspError:
        return None
    values = stored_values(tensor)
    if values is None or not (statistics := statistics_of(values)).nonfinite:
        return None
    # An attention mask has minus infinity and one other value.
    finite = values[np.isfinite(values)]
    if not np.isnan(values).any() and (finite == finite[:1]).all():
        return None
    count = value_count(tensor) or 0
    repeats_of_last = 0 if np.isfinite(values[-1]) else count - len(values)
    return statistics._replace(nonfinite=statistics.nonfinite + repeats_of_last)
