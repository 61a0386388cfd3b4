"""The time of a warm request, and its share by layer and by node."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tflsp.analysis.signatures.layers import layers_of
from tflsp.analysis.signatures.signature_graph import InlinedNode, SignatureGraph
from tflsp.engine.protocol import Timing
from tflsp.engine.stablehlo import MODULE_OP
from tflsp.support.columns import aligned
from tflsp.support.wording import counted, duration

_ROWS_SHOWN = 10
# TensorFlow inlines a branch or a loop's body under a name such as `while/body/_12/`.
_LOWERED_SCOPE = re.compile(r".*/_\d+/")
# oneDNN, which is on by default on Windows and on some processors, replaces ops even without
# optimizers. It also merges a convolution with the `Pad` before it, or into the `BiasAdd` after it.
_ONEDNN_OP = re.compile(r"_Mkl(?:Native)?(?:PadWith)?(?P<op>\w+?)(?P<bias>WithBias)?")


@dataclass(frozen=True)
class Profile:
    """`seconds` is the median of `runs` requests. The layers and nodes have their shares of it.

    Both are sorted by time. `traced_seconds` is the sum of the nodes' times as they were measured.
    """

    seconds: float
    runs: int
    traced_seconds: float
    by_layer: Mapping[str, float]
    by_node: Mapping[InlinedNode, float]

    def to_json(self) -> dict[str, object]:
        return {
            "seconds": self.seconds,
            "layers": [{"name": name, "seconds": each} for name, each in self.by_layer.items()],
            "nodes": [node.to_json() | {"seconds": each} for node, each in self.by_node.items()],
        }

    @property
    def notes(self) -> list[str]:
        """The time of a request, and then how the shares were measured."""
        runs = counted(self.runs, "request")
        notes = [
            f"a warm request takes {duration(self.seconds)} (the median of {runs}, optimized)",
            "the shares are from runs without optimizers or XLA, which would merge nodes;"
            f" there the nodes took {duration(self.traced_seconds)}",
        ]
        if any(node.op == MODULE_OP for node in self.by_node):
            notes.append(f"a JAX export is compiled whole, so its {MODULE_OP} has no parts")
        return notes

    def lines(self) -> Iterator[str]:
        total, *method = self.notes
        yield total
        layers = [(name, *self._cells(each)) for name, each in self.by_layer.items()]
        nodes = [(n.node.name, *self._cells(each), n.op) for n, each in self.by_node.items()]
        for head, rows in (("layer", layers), ("node", nodes)):
            if rows:
                header = (head, "time", "share", "op")[: len(rows[0])]
                yield from ("", *aligned([header, *rows[:_ROWS_SHOWN]]))
        yield from ("", *method)

    def _cells(self, seconds: float) -> tuple[str, str]:
        return duration(seconds), f"{seconds / self.seconds:.0%}"


def profile_of(graph: SignatureGraph, served: Timing, traced: Timing) -> Profile:
    """Return the profile, from the time of the optimized graph and the steps of the plain one."""
    finder, times = _NodeFinder(graph), dict.fromkeys(graph.nodes, 0.0)
    for (name, op), seconds in traced.steps.items():
        nodes = finder.find(name, op)
        for node in nodes:
            times[node] += seconds / len(nodes)
    for node in graph.nodes:
        # The time of a branch or a loop includes that of its nodes.
        if any(times[inner] for region in node.regions for inner in region.walk()):
            times[node] = 0
    total = sum(times.values())
    ranked = sorted(filter(times.get, times), key=times.__getitem__, reverse=True)
    by_node = {node: served.seconds * times[node] / total for node in ranked}
    layers, by_layer = layers_of(graph), dict[str, float]()
    for node, seconds in by_node.items():
        if layer := layers.layer_of(node):
            by_layer[layer.name] = by_layer.get(layer.name, 0) + seconds
    by_layer = dict(Counter(by_layer).most_common())
    return Profile(served.seconds, served.runs, total, by_layer, by_node)


class _NodeFinder:
    """Finds a step's node. TensorFlow puts the names of the calls that it inlined before it."""

    def __init__(self, graph: SignatureGraph) -> None:
        self._nodes: dict[tuple[str, str], list[InlinedNode]] = {}
        for node in graph.nodes:
            names = [*(call.name for call in node.calls), node.node.name]
            for start in range(len(names)):
                self._nodes.setdefault(("/".join(names[start:]), node.op), []).append(node)

    def find(self, name: str, op: str) -> list[InlinedNode]:
        """Return the nodes that a step may be of; none for one that TensorFlow added."""
        if replaced := _ONEDNN_OP.fullmatch(op):
            if replaced["bias"]:
                return [each for add in self.find(name, "BiasAdd") for each in add.producers[:1]]
            op = replaced["op"]
        parts = _LOWERED_SCOPE.sub("", name).split("/")
        found = (self._nodes.get(("/".join(parts[n:]), op)) for n in range(len(parts)))
        return next(filter(None, found), [])
