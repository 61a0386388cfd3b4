"""The state that a signature graph uses: which nodes read or write it, and in which order.

State is a variable, a lookup table or any other resource. Its *holder* is the node that gives the
handle or the reference, such as a `VarHandleOp`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.analysis.signatures.signature_graph import (
    InlinedCall,
    InlinedNode,
    InlinedTensor,
    SignatureGraph,
    origin,
)
from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import (
    CONTROL_FLOW_OPS,
    ENTER_OPS,
    EXIT_OPS,
    IDENTITY_OPS,
    MERGE_OPS,
    NEXT_ITERATION_OPS,
    RESTORE_OPS,
    SWITCH_OPS,
)
from tflsp.graph.ops import Port
from tflsp.graph.order import dependency_order, is_loop_edge
from tflsp.graph.tensors import refers_to_state
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.variables.key_pairing import state_key
from tflsp.variables.restores import constant_strings, is_warm_start

# Any other op that takes a handle is assumed to write.
_READING_OPS = frozenset(
    """
    ReadVariableOp ResourceGather ResourceGatherNd VariableShape VarIsInitializedOp
    IsVariableInitialized DisableCopyOnRead LookupTableFind LookupTableFindV2 LookupTableSize
    LookupTableSizeV2 LookupTableExport LookupTableExportV2
    """.split()
)
_FRAME_OPS = ENTER_OPS | EXIT_OPS | NEXT_ITERATION_OPS
_HANDLE_PASSING_OPS = IDENTITY_OPS | SWITCH_OPS | MERGE_OPS | _FRAME_OPS

_States = frozenset[Hashable]


def state_of(holder: InlinedNode) -> Hashable:
    """Return what identifies a holder's state in its model. A `shared_name` joins several nodes."""
    return state_key(holder.node, holder.body.in_function)


class StateAccesses:
    """The reads and writes of one signature graph. A branch or a loop makes those of its nodes.

    `holders` has the state of each holder, `used` all the state that a node reads or writes, and
    `written` the part that it writes.
    """

    def __init__(self, graph: SignatureGraph) -> None:
        self._graph = graph
        self._handles: dict[InlinedTensor | None, _States] = {}
        self.holders: dict[InlinedNode, Hashable] = {}
        self.used: dict[InlinedNode, _States] = {}
        self.written: dict[InlinedNode, _States] = {}
        for node in graph.nodes:
            self._visit(node)

    @cached_property
    def all_written(self) -> _States:
        """The state that any node writes."""
        return frozenset().union(*self.written.values())

    @cached_property
    def awaited(self) -> dict[InlinedNode, list[InlinedNode]]:
        """For each access of written state, the nearest earlier accesses that conflict with it.

        Two accesses conflict if they use the same state and one of them writes it. Only their order
        can change a result, so it does not matter by which edges it is enforced.
        """
        if not self.all_written:
            return {}
        # A set of accesses is an integer, with a bit for each index in `accesses`.
        accesses: list[InlinedNode] = []
        users: dict[Hashable, int] = defaultdict(int)
        writers: dict[Hashable, int] = defaultdict(int)
        finished: dict[InlinedNode | InlinedCall, int] = {}
        # For each access, itself and all that it awaits, directly or not.
        implied: list[int] = []
        awaited: dict[InlinedNode, list[InlinedNode]] = {}
        steps: list[InlinedNode | InlinedCall] = list(self._graph.nodes)
        for step in dependency_order(steps, _prerequisites)[0]:
            earlier = 0
            for prerequisite in _prerequisites(step):
                earlier |= finished.get(prerequisite, 0)
            finished[step] = earlier
            if isinstance(step, InlinedCall) or self.all_written.isdisjoint(
                self.used.get(step, ())
            ):
                continue
            own, conflicting = 1 << len(accesses), 0
            for state in self.used[step]:
                writes = state in self.written[step]
                conflicting |= earlier & (users if writes else writers)[state]
                users[state] |= own
                writers[state] |= own if writes else 0
            accesses.append(step)
            implied.append(own)
            finished[step] |= own
            awaited[step] = []
            while conflicting:
                latest = conflicting.bit_length() - 1
                awaited[step].append(accesses[latest])
                implied[-1] |= implied[latest]
                conflicting &= ~implied[latest]
        return awaited

    def _visit(self, node: InlinedNode) -> None:
        handles = self._handles
        given = {i: handles[tensor] for i, tensor in enumerate(node.inputs) if tensor in handles}
        if node.is_argument:
            if given:
                handles[InlinedTensor(node)] = given[0]
            return
        binding = self._graph.snapshot.binding(self._graph.graph, node.node)
        outputs = _handle_ports(binding.outputs) if binding else []
        if outputs:
            results = (handles[tensor] for tensor in node.region_results if tensor in handles)
            passed = frozenset().union(*given.values(), *results)
            if not passed:
                self.holders[node] = state_of(node)
                passed = frozenset({self.holders[node]})
            for tensor in (InlinedTensor(node, port) for port in outputs):
                handles[tensor] = handles.get(origin(tensor), passed)

        if node.op in CONTROL_FLOW_OPS:
            inner = [n for region in node.regions for n in region.nodes if n in self.used]
            self.used[node] = frozenset().union(*(self.used[n] for n in inner))
            self.written[node] = frozenset().union(*(self.written[n] for n in inner))
        elif given and not (outputs and node.op in _HANDLE_PASSING_OPS):
            # An op that declares a plain tensor only reads the reference that it is given.
            writing = _handle_ports(binding.inputs) if binding else given
            changed = (given.get(index, ()) for index in writing if node.op not in _READING_OPS)
            self.used[node] = frozenset().union(*given.values())
            self.written[node] = frozenset().union(*changed)


def _handle_ports(ports: tuple[Port, ...] | None) -> list[int]:
    dtypes = enumerate(port.dtype for port in ports or ())
    return [index for index, dtype in dtypes if refers_to_state(dtype)]


def _prerequisites(step: InlinedNode | InlinedCall) -> Iterator[InlinedNode | InlinedCall]:
    """Yield what must have finished, or begun in the case of a call, within the same region."""
    yield from step.control_inputs
    if step.call is not None:
        yield step.call
    if isinstance(step, InlinedNode) and not step.is_argument:
        yield from (node for node in step.producers if not is_loop_edge(node.node, step.node))


class RestoredState(NamedTuple):
    """The checkpoint `keys` that fill a holder's state, and the `steps` that their values take.

    A key is empty if the graph computes it.
    """

    holder: InlinedNode
    keys: list[str]
    steps: list[InlinedNode]


def restored_state(snapshot: Snapshot, graph: Graph) -> dict[Hashable, RestoredState]:
    """Return all the state that the restore op writes, whatever its kind, by `state_of`."""
    body, saver = graph.body, meta_graph_of(graph).saver
    if saver is not None:
        targets = [saver.restore_op]
    else:
        restores = [n for n in body.nodes if n.op in RESTORE_OPS and not is_warm_start(n)]
        targets = sorted(user.name for node in restores for user in body.users.get(node.name, ()))
    accesses = StateAccesses(graph_behind(snapshot, graph, targets))
    found = {state: RestoredState(holder, [], []) for holder, state in accesses.holders.items()}

    def sources(tensor: InlinedTensor) -> list[InlinedTensor]:
        return [] if tensor.node.op in RESTORE_OPS else list(filter(None, tensor.node.inputs))

    for node, states in accesses.written.items():
        if not states or node.op in CONTROL_FLOW_OPS:
            continue
        tensors = dependency_order(sources(InlinedTensor(node)), sources)[0]
        for state in states:
            for tensor in tensors:
                if tensor.node.op in RESTORE_OPS:
                    found[state].keys.append(_restored_key(tensor))
                elif tensor.node not in accesses.holders:
                    found[state].steps.append(tensor.node)
    return {state: restored for state, restored in found.items() if restored.keys}


def _restored_key(tensor: InlinedTensor) -> str:
    names = origin(tensor.node.inputs[1]) if len(tensor.node.inputs) > 1 else None
    keys = constant_strings(names.node.node if names else None) or ()
    return keys[tensor.port] if tensor.port < len(keys) else ""
