"""OpenCV's dialect: a text graph without dtypes, whose weights lie in a binary graph beside it."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tflsp.checkpoint.files import Stamp, stamp_of
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.reading import read_model
from tflsp.syntax.kind import Kind

OPENCV = "opencv"
LAYERS_WITH_WEIGHTS = frozenset(
    """
    BiasAdd Conv2D Conv2DBackpropInput Conv3D DepthwiseConv2dNative FusedBatchNorm FusedBatchNormV3
    MatMul
    """.split()
)
_OWN_LAYERS = frozenset({"DetectionOutput", "L2Normalize", "PriorBox", "PriorBoxClustered"})
# The dialect is detected at each keystroke, from this many nodes at either end.
_SAMPLE = 200


@dataclass(frozen=True, eq=False)
class OpenCvWeights:
    """A binary graph that holds a text graph's weights, with the names of its constants."""

    path: Path
    names: frozenset[str]


def is_for_opencv(model: Model, target: str | None) -> bool:
    """Return whether a graph is in OpenCV's dialect: by the target, or else by its content."""
    if not model.graphs or target is not None:
        return bool(model.graphs) and target == OPENCV
    if model.kind is not Kind.GRAPH_DEF or model.is_binary_file:
        return False
    body = model.graphs[0].body
    sample = body.nodes[:_SAMPLE] + body.nodes[max(len(body.nodes) - _SAMPLE, _SAMPLE) :]
    untyped = [node for node in sample if "T" not in node.attrs]
    if any(node.op in _OWN_LAYERS for node in untyped):
        return True
    layers = [node for node in untyped if node.op in LAYERS_WITH_WEIGHTS]
    if not layers or len(sample) - len(untyped) > len(layers):
        return False
    weightless = sum(None in map(body.producer, node.inputs[1:]) for node in layers)
    # One dangling weight is more likely a typo in a graph for TensorFlow.
    signs = weightless + any(node.op == "Flatten" for node in untyped)
    return signs > 1 and 2 * weightless >= len(layers)


class BinaryFile(NamedTuple):
    """A `.pb` file as it is now. The value changes when the file does."""

    path: Path
    stamp: Stamp


def binaries_beside(graph_path: Path | None) -> list[BinaryFile]:
    """Return the `.pb` files in the graph's folder, those named like the graph first."""
    if graph_path is None:
        return []
    found = []
    with suppress(OSError):
        for path in graph_path.parent.iterdir():
            if path.suffix.lower() == ".pb" and (stamp := stamp_of(path)):
                found.append(BinaryFile(path, stamp))
    return sorted(found, key=lambda file: (not file.path.name.startswith(graph_path.stem), file))


def find_weights(model: Model, binaries: list[BinaryFile]) -> OpenCvWeights | None:
    """Return the `.pb` that OpenCV would get with a text graph.

    That is the one with the nodes that the text lacks, or else the one that it is a dump of.
    """
    if model.is_binary_file:
        return None
    body = model.graphs[0].body
    constants = {node.name for node in body.nodes if node.op == "Const"}
    return _holder_of(body.unresolved, binaries) or _holder_of(constants, binaries)


def _holder_of(names: Set[str], binaries: list[BinaryFile]) -> OpenCvWeights | None:
    """Return the file that has most of these constants, if it has half of them."""
    best, most = None, (len(names) - 1) // 2
    for weights in map(_constants, binaries) if names else ():
        supplied = len(names & weights.names)
        if supplied > most:
            best, most = weights, supplied
        if supplied == len(names):
            break
    return best


@lru_cache(maxsize=64)
def _constants(file: BinaryFile) -> OpenCvWeights:
    try:
        nodes = [node for graph in read_model(file.path).graphs for node in graph.body.nodes]
    except TflspError:
        nodes = []
    # OpenCV turns a quantized constant into a plain one, under the name of its `Dequantize`.
    names = frozenset(node.name for node in nodes if node.op in ("Const", "Dequantize"))
    return OpenCvWeights(file.path, names)
