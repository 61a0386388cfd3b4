"""A graph's nodes, just as its file has them, as the JSON that the page draws."""

from collections.abc import Iterable
from typing import Any

from tflsp.analysis.roles import TopLevel
from tflsp.analysis.signature_graph import InlinedNode
from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.tensors import UNKNOWN_DTYPE, TensorType
from tflsp.graph.value_text import constant_text, value_text
from tflsp.syntax.nodes import Attr, Node
from tflsp.view.auxiliary_nodes import auxiliary_nodes

Entry = dict[str, Any]
# `[producer's index, port]`, or `[NO_PRODUCER, input as written]` for a dangling input.
Edge = list[Any]

CONTROL_PORT = -1
NO_PRODUCER = -1
_ARGUMENT_LABEL = "argument"


class AttrTable:
    """Attrs as `[key, text]` rows. They repeat a lot, so a node holds only indexes of rows."""

    def __init__(self) -> None:
        self.rows: list[list[str]] = []
        self._indexes: dict[Attr, int] = {}
        # By the `id` of the attrs, which nodes share. Holding the node keeps that `id` in use.
        self._known: dict[int, tuple[list[int], Node]] = {}

    def indexes(self, node: Node) -> list[int]:
        """Return the rows of a node's attrs, adding those that are new."""
        if id(node.attrs) not in self._known:
            self._known[id(node.attrs)] = self._add(node), node
        return self._known[id(node.attrs)][0]

    def _add(self, node: Node) -> list[int]:
        shown = [attr for key, attr in node.attrs.items() if key != RECORDED_SHAPES_ATTR]
        for attr in shown:
            if attr not in self._indexes:
                self._indexes[attr] = len(self.rows)
                self.rows.append([attr.key, _attr_text(attr)])
        return [self._indexes[attr] for attr in shown]


class RawGraph:
    """An entry for each node and function argument of a graph.

    `nodes` has the node of each entry, or None for an argument. `index` finds an entry by function
    and name, and `index_of` by node. Without an `attrs` table, the entries have no attrs.
    `auxiliary` are the top-level nodes that only train, save, summarize or initialize.
    """

    def __init__(self, snapshot: Snapshot, graph: Graph, attrs: AttrTable | None = None) -> None:
        self.snapshot, self.graph = snapshot, graph
        self.top_level = TopLevel(graph)
        self.auxiliary = auxiliary_nodes(graph, self.top_level)
        self.entries: list[Entry] = []
        self.nodes: list[Node | None] = []
        self.index: dict[tuple[str | None, str], int] = {}
        self.index_of: dict[Node, int] = {}
        self._labels: dict[tuple[TensorType, ...], list[str]] = {}
        for body in graph.bodies:
            self._add_body(body)
        for node in self.auxiliary:
            self.entry_of(node)["support"] = True
        if attrs is not None:
            for node in self.index_of:
                self.entry_of(node)["attrs"] = attrs.indexes(node)

    def entry_of(self, node: Node) -> Entry:
        return self.entries[self.index_of[node]]

    def index_for(self, node: InlinedNode) -> int:
        """Return the entry of a signature graph's node, which may be a function's argument."""
        found = self.index_of.get(node.node)
        return self.index[node.body.name, node.node.name] if found is None else found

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
            elif node in self.index_of:
                self.entry_of(node).setdefault("problems", []).append(problem)
        return unplaced

    def _add_body(self, body: Body) -> None:
        for name in body.arguments:
            argument = self.snapshot.input_type(self.graph, body, name)
            outputs = self._type_labels((argument or TensorType(),))
            self._add(
                body, None, {"name": name, "op": _ARGUMENT_LABEL, "inputs": [], "outputs": outputs}
            )
        callees: dict[Node, list[str | None]] = {}
        for call in self.graph.calls.made_in(body):
            callees.setdefault(call.node, []).append(call.callee.name)
        for node in body.nodes:
            self.index_of[node] = len(self.entries)
            self._add(body, node, self._describe(node, callees.get(node, ())))
        for node in body.nodes:
            self.entry_of(node)["inputs"] = [self._edge(body, text) for text in node.inputs]

    def _add(self, body: Body, node: Node | None, entry: Entry) -> None:
        if body.name is not None:
            entry["function"] = body.name
        self.index.setdefault((body.name, entry["name"]), len(self.entries))
        self.entries.append(entry)
        self.nodes.append(node)

    def _describe(self, node: Node, callees: Iterable[str | None]) -> Entry:
        outputs = self._type_labels(self.snapshot.outputs(self.graph, node) or ())
        entry: Entry = {"name": node.name, "op": node.op, "outputs": outputs}
        if node.device:
            entry["device"] = node.device
        if callees:
            entry["calls"] = list(dict.fromkeys(callees))
        return entry

    def _type_labels(self, types: tuple[TensorType, ...]) -> list[str]:
        if types not in self._labels:
            self._labels[types] = list(map(type_label, types))
        return self._labels[types]

    def _edge(self, body: Body, input_name: str) -> Edge:
        reference = body.parse_input(input_name)
        producer = self.index.get((body.name, reference.node))
        if producer is None:
            return [NO_PRODUCER, input_name]
        if reference.is_control:
            return [producer, CONTROL_PORT]
        node = body.by_name.get(reference.node)
        if reference.output is None or node is None:
            return [producer, reference.port]
        binding = self.snapshot.binding(self.graph, node)
        port = binding.output_index(reference) if binding else None
        return [producer, reference.port if port is None else port]


def type_label(tensor: TensorType) -> str:
    """Return an edge's label. For a variable's handle, it includes the type of the value."""
    if len(tensor.handle) == 1:
        return f"{str(tensor).removesuffix('[]')}({tensor.handle[0]})"
    return "" if tensor.dtype == UNKNOWN_DTYPE and tensor.shape is None else str(tensor)


def _attr_text(attr: Attr) -> str:
    value = attr.without_tensor_data
    values = constant_text(attr) if value.HasField("tensor") else None
    return value_text(value) if values is None else f"{value_text(value)} {values}"
