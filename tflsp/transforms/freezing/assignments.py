"""Finds the assignments that a result depends on, which freezing therefore cannot drop."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from tflsp.analysis.signatures.signature_graph import (
    ARGUMENT_OP,
    InlinedNode,
    InlinedTensor,
    Region,
    SignatureGraph,
    origin,
)
from tflsp.engine.client import Engine
from tflsp.engine.stablehlo import MODULE_OP, unchanged_results
from tflsp.graph.call_graph import CALLING_CONVENTIONS
from tflsp.graph.identities import look_through
from tflsp.graph.op_kinds import IF_OPS, INPUT_OPS, MERGE_OPS, SWITCH_OPS, VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import is_ref
from tflsp.syntax.nodes import Node
from tflsp.transforms.freezing import uses

_OPS_IGNORING_VALUE = ("IsVariableInitialized", "VarIsInitializedOp", "DisableCopyOnRead")

# These may stand between a flag and the branch that it decides.
_OPS_KEEPING_FLAG = ("Identity", "Squeeze", "Enter", ARGUMENT_OP)

# Boolean inputs or constants, such as `is_training`, each with a value.
_Flags = frozenset[tuple[InlinedNode, bool]]


class LostUpdate(NamedTuple):
    """An assignment to a variable that a result reads, in the same run or in the next."""

    variable: Node
    assignment: InlinedNode


def lost_updates(
    flat: SignatureGraph, frozen: Collection[Node], engine: Engine
) -> list[LostUpdate]:
    """Return one assignment that a result depends on for each `frozen` variable that has any.

    An assignment that runs only under some flags counts only if a result reads the variable under
    them too. So a batch norm's moving averages, written in training and read in inference, do not.
    """
    accesses = {variable: _accesses(flat, variable) for variable in _variables(flat)}
    kept = [n for v, (updates, _) in accesses.items() if v.node not in frozen for n in updates]
    results = [*(tensor.node for tensor in flat.outputs.values() if tensor), *kept]
    conditions = _conditions(flat)

    @cache
    def deciding(flags: _Flags) -> set[InlinedNode]:
        return set(dependency_order(results, lambda node: _deciding_nodes(node, flags))[0])

    @cache
    def unchanged(module: InlinedNode) -> dict[int, int]:
        return unchanged_results(module.node, engine)

    def stores_own_value(update: InlinedNode) -> bool:
        if update.op != "AssignVariableOp" or len(update.inputs) != 2:
            return False
        handle, value = map(origin, update.inputs)
        if value and value.node.op == MODULE_OP and value.port in unchanged(value.node):
            value = origin(value.node.inputs[unchanged(value.node)[value.port]])
        read = value.node.inputs if value and value.node.op == "ReadVariableOp" else []
        return list(map(origin, read)) == [handle]

    lost = []
    for variable, (updates, reads) in accesses.items():
        for update in updates if variable.node in frozen else ():
            nodes = deciding(conditions[update])
            if variable in nodes and not nodes.isdisjoint(reads) and not stores_own_value(update):
                lost.append(LostUpdate(variable.node, update))
                break
    return lost


def assigned_variables(graph: SignatureGraph) -> list[Node]:
    """Return the variables that a run may change."""
    return [node.node for node in _variables(graph) if _accesses(graph, node)[0]]


def _variables(graph: SignatureGraph) -> list[InlinedNode]:
    return [node for node in graph.top_level.nodes if node.op in VARIABLE_OPS]


def _accesses(
    graph: SignatureGraph, variable: InlinedNode
) -> tuple[list[InlinedNode], list[InlinedNode]]:
    """Return the nodes that change a variable, and those that read it."""
    updates, reads = [], []
    pending = [InlinedTensor(variable)]
    seen = set(pending)
    while pending:
        tensor = pending.pop()
        passed = _returned_as(tensor)
        for user in graph.consumers[tensor.node]:
            for position in (i for i, given in enumerate(user.inputs) if given == tensor):
                if user.op == "IdentityN":
                    passed.append(InlinedTensor(user, position))
                elif user.op == ARGUMENT_OP or uses.passes_on(user.op):
                    ports = (0, 1) if user.op in SWITCH_OPS else (0,)
                    passed += [InlinedTensor(user, port) for port in ports]
                elif _changes(graph, user, position):
                    updates.append(user)
                    reads += [user] if user.op != "Assign" else []
                elif user.op not in CALLING_CONVENTIONS and user.op not in _OPS_IGNORING_VALUE:
                    reads.append(user)
        pending += [tensor for tensor in passed if tensor not in seen]
        seen.update(passed)
    fetched = [tensor.node for tensor in graph.outputs.values() if tensor and tensor in seen]
    return updates, reads + fetched


def _returned_as(tensor: InlinedTensor) -> list[InlinedTensor]:
    """Return the outputs of a branch or a loop that are this tensor of its function."""
    region = tensor.node.region
    if region.owner is None:
        return []
    return [InlinedTensor(region.owner, i) for i, t in enumerate(region.results) if t == tensor]


def _changes(graph: SignatureGraph, node: InlinedNode, position: int) -> bool:
    if node.op in _OPS_IGNORING_VALUE:
        return False
    ports = graph.snapshot.input_ports(graph.graph, node.node)[position : position + 1]
    return uses.updates_resource(node.op) or any(is_ref(port.dtype) for port in ports)


def _deciding_nodes(node: InlinedNode, flags: _Flags) -> list[InlinedNode]:
    """Return the nodes that a node's value depends on under `flags`, with its branch's pivot."""
    opposite = {(flag, not value) for flag, value in flags}
    inputs = [t for t in node.inputs if t and opposite.isdisjoint(_flags_of_output(t))]
    taken = [region for region in node.regions if opposite.isdisjoint(_flags_of_region(region))]
    results = [tensor for region in taken for tensor in region.results if tensor]
    identities = (control for control in node.control_inputs if control.op == "Identity")
    pivots = [c for c in identities if any(p.op in SWITCH_OPS for p in c.producers)]
    return [*(tensor.node for tensor in (*inputs, *results)), *pivots]


def _conditions(graph: SignatureGraph) -> dict[InlinedNode, _Flags]:
    """Return for each node the flags that must hold for it to run."""
    found: dict[InlinedNode, _Flags] = {}

    def visit(region: Region, outer: _Flags) -> None:
        for node in region.nodes:
            found[node] = outer
            # Any other node runs only if all its inputs do.
            if node.op not in MERGE_OPS:
                earlier = (found.get(n, outer) for n in (*node.producers, *node.control_inputs))
                found[node] = outer.union(
                    *earlier, *(_flags_of_output(t) for t in node.inputs if t)
                )
            for inner in node.regions:
                visit(inner, found[node] | _flags_of_region(inner))

    visit(graph.top_level, frozenset())
    return found


def _flags_of_output(tensor: InlinedTensor) -> _Flags:
    is_switch = tensor.node.op in SWITCH_OPS
    return _flags(tensor.node.inputs[1:2] if is_switch else [], tensor.port == 1)


def _flags_of_region(region: Region) -> _Flags:
    owner = region.owner
    predicate = owner.inputs[:1] if owner and owner.op in IF_OPS else []
    return _flags(predicate, region.attr == "then_branch")


def _flags(predicate: Sequence[InlinedTensor | None], value: bool) -> _Flags:
    """Return a branch's predicate with that value; nothing if the predicate is computed."""

    def passed_on(node: InlinedNode) -> InlinedNode | None:
        return next(iter(node.producers), None) if node.op in _OPS_KEEPING_FLAG else None

    nodes = [look_through(tensor.node, passed_on) for tensor in predicate if tensor]
    return frozenset((node, value) for node in nodes if node.op in (*INPUT_OPS, "Const"))
