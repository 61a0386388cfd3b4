"""A signature graph as the JSON that the page draws: inputs, layers with their weights, outputs."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import islice

from tflsp.analysis.layers import layers_of, scope_path
from tflsp.analysis.signature_graph import ARGUMENT_OP, InlinedNode, InlinedTensor, SignatureGraph
from tflsp.graph.op_kinds import INPUT_OPS, PASSING_OPS, VARIABLE_OPS
from tflsp.graph.references import data_inputs, is_control_input
from tflsp.graph.tensors import TensorType, tensor_type
from tflsp.graph.value_text import constant_text
from tflsp.support.names import without_scope
from tflsp.syntax.nodes import Node
from tflsp.variables.restores import variable_type
from tflsp.view.hidden_nodes import STORING_OPS, HiddenNodes
from tflsp.view.raw_graph import CONTROL_PORT, NO_PRODUCER, Edge, Entry, RawGraph, type_label

Site = tuple[int, ...]

# Without a signature, each node that nothing consumes is an output, and there may be thousands.
_MOST_GUESSED_OUTPUTS = 24
_LONGEST_VALUE = 24
# Freezing and constant folding give such names, which say nothing about the value.
_GENERATED_NAME = re.compile(
    r"(resource|ReadVariableOp|Const|Variable|unknown|_?\d*)(_\d+)?|.*_cf_.*"
)


class Picture:
    """An entry for each node of a signature graph that is drawn, and one for each output.

    An entry extends the entry of the raw graph that its `of` names. `index_of` finds it by node,
    and `outputs` by an output's key. Nodes in `marked` are drawn even if they only pass a value on.
    """

    def __init__(self, raw: RawGraph, graph: SignatureGraph, marked: Container[Node] = ()) -> None:
        self.raw, self.graph = raw, graph
        self.entries: list[Entry] = []
        self.index_of: dict[InlinedNode, int] = {}
        self.outputs: dict[str, int] = {}
        self._names: Counter[str] = Counter()
        self._input_keys = {tensor.node: key for key, tensor in graph.inputs.items() if tensor}

        limit = _MOST_GUESSED_OUTPUTS if graph.signature is None else None
        named = dict(islice(graph.outputs.items(), limit))
        kept = {tensor.node for key, tensor in graph.outputs.items() if tensor and key not in named}
        kept.update(self._input_keys, (node for node in graph.nodes if node.node in marked))
        self._hidden = HiddenNodes(graph, kept)

        sources = {node: self._sources(node) for node in graph.nodes if node not in self._hidden}
        readers = {
            tensor.node: node for node in reversed(sources) for tensor in sources[node] if tensor
        }
        fetched = {self._hidden.source(tensor).node for tensor in graph.outputs.values() if tensor}
        for node in sources:
            if node in readers or node in fetched or node.node in marked or self._matters(node):
                self._add(node)
        for node, index in self.index_of.items():
            self.entries[index]["inputs"] = self._edges(node, sources[node])
        self.model_scope = self._make_rows(readers, sources)
        for key, tensor in named.items():
            self._add_output(key, tensor)
        self._note_hidden_nodes()

    @property
    def computes(self) -> bool:
        """Whether any node does more than hold or pass on a value."""
        idle = STORING_OPS | PASSING_OPS | INPUT_OPS | {"NoOp"}
        return any(node.op not in idle for node in self.index_of)

    def to_json(self) -> Entry:
        return {
            "signature": self.graph.signature,
            "scope": self.model_scope,
            "nodes": self.entries,
        }

    @cached_property
    def by_site(self) -> dict[Site, InlinedNode]:
        """Each node of the signature graph by its `site`."""
        return {self.site(node): node for node in self.graph.nodes}

    def site(self, node: InlinedNode) -> Site:
        """Return the raw indexes of a node's calls and its own: the same in any signature graph."""
        return (*(self.raw.index_of[call] for call in node.calls), self.raw.index_for(node))

    def drawn_as(self, tensor: InlinedTensor) -> tuple[int, int] | None:
        """Return the entry and the port that stand for a tensor of any signature graph."""
        node = self.by_site.get(self.site(tensor.node))
        source = self._hidden.source(InlinedTensor(node, tensor.port)) if node else None
        if source is None or source.node not in self.index_of:
            return None
        return self.index_of[source.node], source.port

    def name_of(self, index: int) -> str:
        entry = self.entries[index]
        return str(entry["name"] if "name" in entry else self.raw.entries[entry["of"]]["name"])

    def unique_name(self, name: str) -> str:
        """Return `name`, numbered if it is taken: a function may be called twice in one scope."""
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name} ({self._names[name]})"

    def _matters(self, node: InlinedNode) -> bool:
        """Return whether a node is drawn even though nothing reads it."""
        if node in self._input_keys:
            return node.op in INPUT_OPS or self.graph.signature is not None
        return node.op not in STORING_OPS and node.op != ARGUMENT_OP

    def _sources(self, node: InlinedNode) -> list[InlinedTensor | None]:
        """Return what a node reads. A branch or a loop also reads the results of its functions."""
        sources = [tensor and self._hidden.source(tensor) for tensor in node.inputs]
        if not node.regions:
            return sources
        results = (self._hidden.source(t) for t in node.region_results if t)
        # The weights that it hands to its functions are rows of the nodes there.
        own = [t for t in sources[1:] if t is None or t.node.op not in STORING_OPS]
        inner = [t for t in dict.fromkeys(results) if t.node.region is not node.region]
        return [*sources[:1], *own, *inner]

    def _add(self, node: InlinedNode) -> None:
        entry: Entry = {"of": self.raw.index_for(node)}
        key = self._input_keys.get(node)
        name = self.unique_name("/".join(_path(node)) if key is None else key)
        if name != node.node.name:
            entry["name"] = name
        if key is not None:
            entry["role"] = "input"
        self.index_of[node] = len(self.entries)
        self.entries.append(entry)

    def _edges(self, node: InlinedNode, sources: list[InlinedTensor | None]) -> list[Edge]:
        dangling = _dangling_inputs(node)
        edges = [
            [NO_PRODUCER, next(dangling, "")] if tensor is None else self._edge(tensor)
            for tensor in sources
        ]
        read = {tensor.node for tensor in sources if tensor}
        controls = (each for each in self._hidden.control_inputs(node) if each not in read)
        edges += ([self.index_of[each], CONTROL_PORT] for each in controls if each in self.index_of)
        written = self.raw.entries[self.raw.index_for(node)]["inputs"]
        return edges + [e for e in written if e[0] == NO_PRODUCER and is_control_input(e[1])]

    def _edge(self, tensor: InlinedTensor) -> Edge:
        index = self.index_of.get(tensor.node)
        # A `NoOp` has no output to read.
        return [NO_PRODUCER, tensor.node.node.name] if index is None else [index, tensor.port]

    def _make_rows(
        self,
        readers: dict[InlinedNode, InlinedNode],
        sources: dict[InlinedNode, list[InlinedTensor | None]],
    ) -> str:
        """Turn the stored values into rows of their readers, and return the model's scope."""
        layers = layers_of(self.graph)
        weights = {weight.node for layer in layers for weight in layer.weights}
        for node, reader in readers.items():
            if node.op not in STORING_OPS or node in self._input_keys:
                continue
            is_weight = node in weights or node.op != "Const"
            label = _meaningful_name(node.node.name, reader.node.name)
            if label is None:
                position = [tensor and tensor.node for tensor in sources[reader]].index(node)
                label = self._argument_name(reader, position) or without_scope(node.node.name)
            entry = self.entries[self.index_of[node]]
            entry["role"] = "weight" if is_weight else "constant"
            entry["row"] = [label, _row_text(node.node, is_weight)]
        return layers.model_scope

    def _argument_name(self, reader: InlinedNode, position: int) -> str | None:
        binding = self.graph.snapshot.binding(self.graph.graph, reader.node)
        ports = (binding and not reader.regions and binding.inputs) or ()
        return ports[position].label if position < len(ports) else None

    def _add_output(self, key: str, tensor: InlinedTensor | None) -> None:
        name = key
        if self.graph.signature is None and tensor and tensor.node not in self._hidden:
            name = f"{tensor.node.node.name}:{tensor.port}"
        elif key in self._names:
            name = f"{key} (output)"
        entry: Entry = {"name": self.unique_name(name), "op": "output", "role": "output"}
        entry["inputs"] = [
            self._edge(self._hidden.source(tensor)) if tensor else [NO_PRODUCER, key]
        ]
        entry["outputs"] = [type_label(self.graph.type_of(tensor) if tensor else TensorType())]
        if tensor and tensor.node in self._hidden:
            entry["hides"] = [self.raw.index_for(tensor.node)]
        self.outputs[key] = len(self.entries)
        self.entries.append(entry)

    def _note_hidden_nodes(self) -> None:
        """Give each hidden node to the entry of its source, which then stands for it."""
        named = {index for entry in self.entries for index in entry.get("hides", ())}
        for node in self.graph.nodes:
            if node in self._hidden and self.raw.index_for(node) not in named:
                index = self.index_of.get(self._hidden.source(InlinedTensor(node)).node)
                if index is not None:
                    self.entries[index].setdefault("hides", []).append(self.raw.index_for(node))


def _path(node: InlinedNode) -> tuple[str, ...]:
    """Return a node's scopes and name. Each function of a branch or a loop is a scope in it."""
    path, owner = scope_path(node), node.region.owner
    if owner is None:
        return path
    outer = scope_path(owner)
    # The names in such a function repeat the whole name of its node, or else its last part.
    repeated = next((n for n in range(len(outer)) if path[: len(outer) - n] == outer[n:]), None)
    own = path if repeated is None else path[len(outer) - repeated :]
    return (*_path(owner), node.region.attr or "", *(own or path[-1:]))


def _meaningful_name(name: str, reader: str) -> str | None:
    """Return the end of a value's name, or for a `Variable` its own scope; None if generated."""
    *scopes, last = name.split("/")
    if not _GENERATED_NAME.fullmatch(last):
        return last
    is_own_scope = last.startswith("Variable") and scopes and scopes[-1] not in reader.split("/")
    return scopes[-1] if is_own_scope else None


def _dangling_inputs(node: InlinedNode) -> Iterator[str]:
    written = zip(node.inputs, data_inputs(node.node), strict=False)
    return (text for tensor, text in written if tensor is None)


def _row_text(node: Node, is_weight: bool) -> str:
    """Return a weight's type, or a setting's value if that is short."""
    if node.op in VARIABLE_OPS:
        return type_label(variable_type(node))
    attr = node.attrs.get("value")
    if node.op != "Const" or attr is None:
        return node.op
    values = None if is_weight else constant_text(attr)
    if values is not None and len(values) <= _LONGEST_VALUE:
        return values
    return type_label(tensor_type(attr.without_tensor_data.tensor))
