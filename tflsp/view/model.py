"""A graph as the JSON that the page draws. `docs/view.md` describes its fields."""

from collections.abc import Callable, Iterable
from typing import Any

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.tensors import UNKNOWN_DTYPE, TensorType
from tflsp.syntax.nodes import Attr, Node
from tflsp.view.auxiliary_nodes import auxiliary_nodes

Entry = dict[str, Any]

CONTROL_PORT = -1
ARGUMENT_OP = "argument"


class ViewModel:
    """The nodes and edges of one graph, as JSON.

    `entries` has an object for each node and function argument, which `index` finds by function and
    name. Attrs repeat a lot, so an entry holds indexes into `attrs`.
    """

    def __init__(self, snapshot: Snapshot, graph: Graph, attr_text: Callable[[Attr], str]) -> None:
        self.entries: list[Entry] = []
        self.attrs: list[list[str]] = []
        self.index: dict[tuple[str | None, str], int] = {}
        self.entry_of: dict[Node, Entry] = {}
        self._snapshot, self._graph, self._attr_text = snapshot, graph, attr_text
        self._attr_indexes: dict[Attr, int] = {}
        self._labels: dict[tuple[TensorType, ...], list[str]] = {}
        for body in graph.bodies:
            self._add_body(body)

    def mark_problems(self, diagnostics: Iterable[Diagnostic]) -> list[Entry]:
        """Put errors and warnings on their nodes, and return those that have none."""
        unplaced = []
        for diagnostic in diagnostics:
            if diagnostic.severity not in ("error", "warning"):
                continue
            problem = {"severity": diagnostic.severity, "message": diagnostic.message}
            owner = diagnostic.place.owner
            node = owner if owner is None or isinstance(owner, Node) else owner.node
            if node is None:
                unplaced.append(problem)
            elif node in self.entry_of:
                self.entry_of[node].setdefault("problems", []).append(problem)
        return unplaced

    def _add_body(self, body: Body) -> None:
        function = body.name
        for name in body.arguments:
            argument = self._snapshot.input_type(self._graph, body, name)
            outputs = self._type_labels((argument or TensorType(),))
            self._add(function, {"name": name, "op": ARGUMENT_OP, "inputs": [], "outputs": outputs})
        callees: dict[Node, list[str | None]] = {}
        for call in self._graph.calls.made_in(body):
            callees.setdefault(call.node, []).append(call.callee.name)
        for node in body.nodes:
            self.entry_of[node] = self._add(function, self._describe(node, callees.get(node, ())))
        for node in body.nodes:
            edges = (self._edge(body, input_name) for input_name in node.inputs)
            self.entry_of[node]["inputs"] = [edge for edge in edges if edge is not None]
        if function is None:
            for node in auxiliary_nodes(self._graph):
                self.entry_of[node]["support"] = True

    def _add(self, function: str | None, entry: Entry) -> Entry:
        if function is not None:
            entry["function"] = function
        self.index.setdefault((function, entry["name"]), len(self.entries))
        self.entries.append(entry)
        return entry

    def _describe(self, node: Node, callees: Iterable[str | None]) -> Entry:
        outputs = self._type_labels(self._snapshot.outputs(self._graph, node) or ())
        entry: Entry = {"name": node.name, "op": node.op, "outputs": outputs}
        shown = (attr for key, attr in node.attrs.items() if key != RECORDED_SHAPES_ATTR)
        entry["attrs"] = list(map(self._attr_index, shown))
        if node.device:
            entry["device"] = node.device
        if callees:
            entry["calls"] = list(dict.fromkeys(callees))
        return entry

    def _type_labels(self, types: tuple[TensorType, ...]) -> list[str]:
        if types not in self._labels:
            self._labels[types] = list(map(_type_label, types))
        return self._labels[types]

    def _attr_index(self, attr: Attr) -> int:
        if attr not in self._attr_indexes:
            self._attr_indexes[attr] = len(self.attrs)
            self.attrs.append([attr.key, self._attr_text(attr)])
        return self._attr_indexes[attr]

    def _edge(self, body: Body, input_name: str) -> list[int] | None:
        """Return the producer's index and its port; None for an input that names nothing."""
        reference = body.parse_input(input_name)
        producer = self.index.get((body.name, reference.node))
        if producer is None:
            return None
        if reference.is_control:
            return [producer, CONTROL_PORT]
        node = body.by_name.get(reference.node)
        if reference.output is None or node is None:
            return [producer, reference.port]
        binding = self._snapshot.binding(self._graph, node)
        port = binding.output_index(reference) if binding else None
        return [producer, reference.port if port is None else port]


def _type_label(tensor: TensorType) -> str:
    """Return an edge's label. For a variable's handle, it includes the type of the value."""
    if len(tensor.handle) == 1:
        return f"{str(tensor).removesuffix('[]')}({tensor.handle[0]})"
    return "" if tensor.dtype == UNKNOWN_DTYPE and tensor.shape is None else str(tensor)
