"""A signature's layers with their kinds and costs, as JSON and as a table."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflsp.analysis.cost.costs import Cost, Costs
from tflsp.analysis.signatures.layer_kinds import LAYOUT_OPS
from tflsp.analysis.signatures.layers import Layer, layers_of
from tflsp.analysis.signatures.signature_graph import InlinedNode, SignatureGraph, origin
from tflsp.commands.summarize.formatting import columns, type_json
from tflsp.graph.tensors import TensorType
from tflsp.support.names import printable
from tflsp.support.wording import and_more, byte_size, counted, listed, magnitude

_MOST_OPS = 2
HEADINGS = "layer", "kind", "output", "parameters", "FLOPs", "weights", "activations"
NUMERIC_COLUMNS = range(HEADINGS.index("parameters"), len(HEADINGS))


class LayerSummary(NamedTuple):
    """A layer with all its calls. `ops` are those that compute, the main ones first.

    `type` is that of its output, and `node` and `function` say where its main op is.
    """

    name: str
    ops: list[str]
    type: TensorType | None
    parameters: int
    kind: str | None
    calls: int
    cost: Cost
    depth: int
    nested: bool
    node: str | None
    function: str | None

    def to_json(self) -> dict[str, object]:
        own = {key: value for key, value in self._asdict().items() if key not in ("type", "cost")}
        cost = self.cost._asdict() | {"uncounted": list(self.cost.uncounted)}
        return own | type_json(self.type) | cost

    def row(self) -> tuple[str, ...]:
        flops, weight_bytes, activation_bytes, uncounted = self.cost
        return (
            self.name if self.calls == 1 else f"{self.name} ({self.calls} calls)",
            self.kind or and_more(self.ops[:_MOST_OPS], len(self.ops)),
            str(self.type or "?"),
            f"{self.parameters:,}",
            "?" if flops is None else magnitude(flops) + "+" * bool(uncounted),
            byte_size(weight_bytes),
            "?" if activation_bytes is None else byte_size(activation_bytes),
        )


class LayerTable(NamedTuple):
    """The layers in execution order, the total `flops`, and why each `uncounted` op is left out."""

    layers: Sequence[LayerSummary] = ()
    flops: int | None = None
    uncounted: Sequence[tuple[InlinedNode, str]] = ()

    def to_json(self) -> dict[str, object]:
        return {
            "layers": [layer.to_json() for layer in self.layers],
            "flops": self.flops,
            "uncounted": list(dict.fromkeys(node.op for node, _ in self.uncounted)),
            "uncounted_nodes": [node.to_json() | {"reason": why} for node, why in self.uncounted],
        }

    def lines(self, signature: str | None) -> Iterator[str]:
        if not self.layers:
            return
        where = "" if signature is None else f" in {printable(signature)}"
        parameters = counted(sum(layer.parameters for layer in self.layers), "parameter")
        yield f"Found {counted(len(self.layers), 'layer')}{where}, with {parameters}:"
        rows = [HEADINGS, *(layer.row() for layer in self.layers)]
        yield from columns(rows, right_aligned=NUMERIC_COLUMNS)
        weights = byte_size(sum(layer.cost.weight_bytes for layer in self.layers))
        flops = f"{'at least ' * bool(self.uncounted)}{magnitude(self.flops or 0)} FLOPs"
        if self.uncounted and not self.flops:
            flops = "an unknown number of FLOPs"
        yield f"In all: {flops}, and {weights} of weights. An unknown batch size counts as 1."
        by_reason: dict[str, dict[str, None]] = {}
        for node, reason in self.uncounted:
            by_reason.setdefault(reason, {})[printable(node.op)] = None
        for reason, ops in by_reason.items():
            yield f"Not counted ({reason}): {listed(list(ops))}"


def layer_table(graph: SignatureGraph, depth: int | None) -> LayerTable:
    """Return a signature graph's layers, with one entry for all calls of a shared one."""
    costs = Costs(graph)
    layers = [
        LayerSummary(
            name=layer.name,
            ops=_ops_of(graph, layer),
            type=layer.output and graph.type_of(layer.output),
            parameters=sum(call.parameters for call in layer.calls),
            kind=layer.kind,
            calls=len(layer.calls),
            cost=costs.of_calls(layer.calls),
            depth=layer.depth,
            nested=layer.is_nested,
            node=layer.main.node.name if layer.main else None,
            function=layer.main.body.name if layer.main else None,
        )
        for layer in layers_of(graph, depth)
        if layer is layer.calls[0]
    ]
    return LayerTable(layers, costs.flops, list(costs.uncounted.items()))


def _ops_of(graph: SignatureGraph, layer: Layer) -> list[str]:
    """Return a layer's ops, each once: branches and loops, those that apply a weight, the rest."""
    weights = {weight.node for weight in layer.weights}

    def rank(node: InlinedNode) -> tuple[bool, ...]:
        sources = [tensor.node for tensor in map(origin, node.inputs) if tensor]
        variables = map(graph.variable_of, node.inputs)
        return not node.regions, node.op in LAYOUT_OPS, weights.isdisjoint([*sources, *variables])

    nodes = sorted(layer.computing_nodes, key=rank)
    return list(dict.fromkeys(node.op for node in nodes)) or ["Identity"]
