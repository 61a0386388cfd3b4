"""The part of a model's own restore op and init op that sets up the state which a run needs.

Running all of them would read an optimizer's slots and every vocabulary, and would fail on state
that the outputs never touch. So their calls are expanded, and only the nodes that reach the needed
state are copied. Nothing here depends on what kind of state that is.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TypeAlias

from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.analysis.signatures.signature_graph import (
    InlinedNode,
    InlinedTensor,
    SignatureGraph,
    origin,
)
from tflsp.analysis.signatures.state import state_of
from tflsp.analysis.snapshot import Snapshot
from tflsp.checkpoint.reader import CheckpointReader, UnreadableCheckpointError
from tflsp.edit.editor import constant_attrs
from tflsp.engine.protocol import TensorFlowError
from tflsp.errors import TflspError
from tflsp.execution.savers import RestoreRun, StoredTensor, stored_tensors
from tflsp.execution.state import state_ops
from tflsp.execution.subgraph import BrokenGraphError
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.op_kinds import ASSIGN_OPS, RESTORE_OPS, VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import refers_to_state
from tflsp.support.wording import as_clause
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.variables.key_pairing import state_key

# The start of each copy's name, which messages leave out.
_COPY_SCOPE = re.compile(r"tflsp_load_\d+_\d+/")

# What each restore op of a saver reads; None for one whose keys are computed.
_Reads: TypeAlias = dict[InlinedNode, list[StoredTensor] | None]


class Loading:
    """The nodes to add to a graph, and to run before its first request.

    `nodes` are the added ones, and `sources` has the model's node for each that is a copy. They
    take inputs from the graph's own top-level nodes in `shared`. `missing` has, for each piece of
    state that no checkpoint can restore, its node and the key that was looked for.
    `checkpoint_readers` are the copied restore ops, which can read only the model's checkpoint.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        graph: Graph,
        request: Iterable[Body],
        assets: Collection[str],
        fed: Collection[str],
    ) -> None:
        """`request` is what runs for the outputs. `assets` and `fed` name top-level nodes."""
        self._snapshot, self._graph = snapshot, graph
        self._assets, self._fed = assets, fed
        op_names = {op for body in graph.bodies for op in body.op_names}
        self._state_ops = state_ops(snapshot.ops_in(graph), op_names)
        self._keys = {
            node: state_key(node, body.in_function)
            for body in request
            if not self._state_ops.isdisjoint(body.op_names)
            for node in body.nodes
            if node.op in self._state_ops
        }
        self._initialized: set[Hashable] = set()
        self._restored: set[Hashable] = set()
        self._readers: dict[str | None, CheckpointReader] = {}
        self._run_count = 0
        self.nodes: list[Node] = []
        self.sources: dict[Node, InlinedNode] = {}
        self.shared: dict[Node, None] = {}
        self.missing: dict[Node, str] = {}
        self.checkpoint_readers: set[InlinedNode] = set()
        self.restore_targets: list[list[str]] = []
        self.init_targets: list[str] = []
        self.init_roots: list[str] = []

    @property
    def state(self) -> list[Node]:
        """The node of each variable, table or other state that the request or loading uses."""
        return list(self._keys)

    @property
    def restored(self) -> list[Node]:
        """The nodes of the state that a checkpoint restores."""
        return [node for node, key in self._keys.items() if key in self._restored]

    def sets(self, node: Node) -> bool:
        """Return whether loading gives a value to the state that a node stands for."""
        key = self._keys.get(node)
        return key in self._restored or key in self._initialized

    def skip_restoring(self) -> None:
        """Load without the checkpoint from now on."""
        self.restore_targets, self._restored = [], set()

    def explained(self, error: TensorFlowError) -> TflspError:
        """Return a failure of loading with the model's own names, or as the checkpoint's fault."""
        if reader := self._readers.get(error.node):
            reader.require_unchanged()
            reason = as_clause(error.reason.partition("\n")[0])
            return UnreadableCheckpointError(f"cannot read {reader.files.path}: {reason}")
        return TensorFlowError(_COPY_SCOPE.sub("", error.reason))

    def has_private_state(self, node: Node) -> bool:
        """Return whether loading sets a node's state, which no other node can reach by name."""
        return self._keys.get(node) is node and self.sets(node)

    def add_initializers(self, roots: Sequence[str], whole: bool = False) -> None:
        """Add what top-level nodes do to the needed state; with `whole`, all that they do."""
        if roots and (self._keys or whole):
            run = graph_behind(self._snapshot, self._graph, roots, list(self._assets))
            nodes = run.top_level.nodes if whole else self._needed(run, (), ())
            self.init_targets += self._copy(run, nodes, {})
            self._initialized |= self._written(run, nodes)
            self.init_roots += roots

    def add_restore(self, restore: RestoreRun) -> None:
        """Add what a saver does to the needed state. Call it after `add_initializers`."""
        if not self._keys:
            return
        fed = [restore.filename, *self._assets]
        run = graph_behind(self._snapshot, self._graph, restore.targets, fed)
        path = run.inputs[restore.filename]
        reads = {
            node: stored_tensors(node)
            for node in run.top_level.nodes
            if node.op in RESTORE_OPS and node.inputs and origin(node.inputs[0]) == path
        }
        unreadable = _unreadable(run, reads, restore)
        nodes = self._needed(run, unreadable, {node for node, stored in reads.items() if stored})
        for node, key in unreadable.items():
            for source in filter(None, map(origin, node.inputs)):
                if source.node.node in self._keys:
                    self.missing.setdefault(source.node.node, key)
        self.restore_targets.append(self._copy(run, nodes, self._restores(nodes, reads, restore)))
        self._restored |= self._written(run, nodes)

    def _needed(
        self, run: SignatureGraph, left_out: Collection[InlinedNode], ends: Collection[InlinedNode]
    ) -> list[InlinedNode]:
        """Return the top-level nodes of a run that use the needed state, and all that they need.

        The inputs of the nodes in `ends` are not followed.
        """
        keys = {node: state_of(node) for node in run.nodes if node.op in self._state_ops}

        def users(node: InlinedNode) -> list[InlinedNode]:
            ports = enumerate(self._snapshot.output_ports(self._graph, node.node))
            handles = {InlinedTensor(node, i) for i, port in ports if refers_to_state(port.dtype)}
            found = run.consumers[node] if handles else ()
            return [n for n in found if n not in left_out and not handles.isdisjoint(n.inputs)]

        def sources(node: InlinedNode) -> list[InlinedNode]:
            if node in ends:
                return []
            # In a function, control inputs chain every op with state to the one before it.
            return node.producers + ([] if node.calls else node.control_inputs)

        while True:
            wanted = set(self._keys.values())
            holders = [node.outermost for node, key in keys.items() if key in wanted]
            needed = set(dependency_order(dependency_order(holders, users)[0], sources)[0])
            self._keys |= {n.node: key for n, key in keys.items() if n.outermost in needed}
            if wanted.issuperset(self._keys.values()):
                return [node for node in run.top_level.nodes if node in needed]

    def _restores(
        self,
        nodes: list[InlinedNode],
        reads: _Reads,
        restore: RestoreRun,
    ) -> dict[InlinedTensor, str]:
        """Add restore ops that read just what `nodes` take, and return the tensor for each read.

        Each gets its checkpoint's path as a constant, so the graph cannot lead it to another file.
        """
        taken: dict[tuple[InlinedNode, CheckpointReader], list[InlinedTensor]] = defaultdict(list)
        for tensor in dict.fromkeys(t for node in nodes for t in node.inputs if t):
            if tensor.node in reads:
                reader = restore.reader_of(_key_of(tensor, reads))
                if reader is None:
                    raise BrokenGraphError(f"no checkpoint has all that {tensor.node.label} reads")
                taken[tensor.node, reader].append(tensor)
        replaced: dict[InlinedTensor, str] = {}
        for (node, reader), tensors in taken.items():
            name = self._name(len(self.nodes), f"tflsp_restore/{node.node.name}")
            path = self._constant(f"{name}/path", reader.pattern)
            if (stored := reads[node]) is None:
                replaced |= dict.fromkeys(filter(None, node.inputs[:1]), path)
                self.checkpoint_readers.add(node)
                continue
            keys, slices, dtypes = zip(*(stored[tensor.port] for tensor in tensors), strict=True)
            inputs = [
                self._constant(f"{name}/keys", keys),
                self._constant(f"{name}/slices", slices),
            ]
            attrs = {"dtypes": protos.AttrValue(list={"type": dtypes})}
            self._readers[name] = reader
            self.nodes.append(new_node(name, "RestoreV2", [path, *inputs], attrs))
            replaced |= {tensor: f"{name}:{port}" for port, tensor in enumerate(tensors)}
        return replaced

    def _copy(
        self, run: SignatureGraph, nodes: list[InlinedNode], replaced: dict[InlinedTensor, str]
    ) -> list[str]:
        """Add copies of a run's nodes, and return their names."""
        kept = [n for n in nodes if self._is_shared(n)]
        names = {node: node.node.name for node in kept}
        self.shared |= dict.fromkeys(node.node for node in kept)
        gone = {tensor.node for tensor in replaced}
        copied = [node for node in nodes if node not in names and node not in gone]
        names |= {node: self._name(run.position[node], node.node.name) for node in copied}
        for node in copied:
            tensors = list(filter(None, node.inputs))
            if len(tensors) < len(node.inputs):
                raise BrokenGraphError(f"an input of {node.description} names no node")
            inputs = [replaced.get(t) or f"{names[t.node]}:{t.port}" for t in tensors]
            inputs += [f"^{names[before]}" for before in node.control_inputs if before in names]
            self.nodes.append(changed(node.node, name=names[node], inputs=inputs))
            self.sources[self.nodes[-1]] = node
        self._run_count += 1
        return [names[node] for node in copied]

    def _written(self, run: SignatureGraph, nodes: list[InlinedNode]) -> set[Hashable]:
        """Return the state that top-level nodes of a run set, and record all that they use."""
        running, written = set(nodes), set()
        for node in (node for node in run.nodes if node.outermost in running):
            if node.op in self._state_ops:
                self._keys[node.node] = state_of(node)
            target = origin(node.inputs[0]) if node.inputs else None
            if target is None or target.node.op not in self._state_ops:
                continue
            if node.op in ASSIGN_OPS or target.node.op not in VARIABLE_OPS:
                written.add(state_of(target.node))
        return written

    def _is_shared(self, node: InlinedNode) -> bool:
        """Return whether the graph's own node is used, rather than a copy."""
        name = node.node.name
        if node.calls or name in self._fed:
            return False
        is_plain_constant = node.op == "Const" and not node.control_inputs
        return name in self._assets or node.op in self._state_ops or is_plain_constant

    def _name(self, number: int, name: str) -> str:
        return f"tflsp_load_{self._run_count}_{number}/{name}"

    def _constant(self, name: str, value: object) -> str:
        self.nodes.append(new_node(name, "Const", attrs=constant_attrs(value)))
        return name


def _key_of(tensor: InlinedTensor, reads: _Reads) -> str | None:
    stored = reads[tensor.node]
    return None if stored is None or tensor.port >= len(stored) else stored[tensor.port].key


def _unreadable(run: SignatureGraph, reads: _Reads, restore: RestoreRun) -> dict[InlinedNode, str]:
    """Return the nodes that depend on a key which no checkpoint holds, each with that key."""
    found: dict[InlinedNode, str] = {}
    for node in run.top_level.nodes:
        for tensor in filter(None, node.inputs):
            if tensor.node in found:
                found[node] = found[tensor.node]
            elif tensor.node in reads and not restore.reader_of(key := _key_of(tensor, reads)):
                found[node] = key or ""
    return found
