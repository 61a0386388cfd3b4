"""The values of a model's last run, each kept until an edit makes it stale."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from tflsp.analysis.signatures.signature_graph import InlinedNode, Region
from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.graph.call_graph import callee_name
from tflsp.graph.model import Model
from tflsp.graph.op_kinds import WHILE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.statistics import Statistics
from tflsp.ide.markup import Markup
from tflsp.support.wording import duration
from tflsp.syntax.nodes import Node

if TYPE_CHECKING:
    from tflsp.execution.tracing.trace import TracedTensor

_MOST_LINES = 8


class RunValues:
    """The traced tensors of a run, and the diagnostics that it gave, each on a node.

    A value is outdated once its node, or any that it was computed from, has been edited.
    """

    def __init__(
        self,
        top_level: Region,
        tensors: Iterable[TracedTensor],
        findings: Sequence[tuple[InlinedNode, Diagnostic]],
        snapshot: Snapshot,
        seconds: Mapping[InlinedNode, float] | None = None,
    ) -> None:
        """`top_level` is that of the signature graph that ran, and `snapshot` the editor's own.

        `seconds` are the times of a profile.
        """
        self._nodes, self._findings = list(top_level.walk()), findings
        self._tensors: dict[Node, list[TracedTensor]] = defaultdict(list)
        for tensor in tensors:
            self._tensors[tensor.tensor.node.node].append(tensor)
        self._unedited = _nodes_of(snapshot.model)
        self._functions = _function_headers(snapshot.model)
        self._readers = _checkpoint_readers(snapshot)
        self._outdated: set[InlinedNode] = set()
        self._seconds: dict[Node, dict[InlinedNode, float]] = defaultdict(dict)
        for node, time in (seconds or {}).items():
            self._seconds[node.node][node] = time
        self._total_seconds = sum((seconds or {}).values())

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [found for node, found in self._findings if node not in self._outdated]

    @property
    def is_outdated(self) -> bool:
        """Whether no value is left."""
        return len(self._outdated) == len(self._nodes)

    def tensors_of(self, node: Node) -> list[TracedTensor]:
        """Return a node's traced outputs. In a function there is one for each call and port."""
        found = self._tensors.get(node, ())
        return [tensor for tensor in found if tensor.tensor.node not in self._outdated]

    def follow(self, snapshot: Snapshot) -> None:
        """Drop the values that the snapshot's text or checkpoint outdates."""
        nodes, edited = self._nodes, self._unedited - _nodes_of(snapshot.model)
        readers = _checkpoint_readers(snapshot) if snapshot.is_complete else self._readers
        has_other_weights, self._readers = readers != self._readers, readers
        has_other_functions = _function_headers(snapshot.model) != self._functions
        if has_other_functions or any(_is_call(snapshot.model, node) for node in edited):
            self._outdated = set(nodes)
        elif edited or has_other_weights:
            changed = [node for node in nodes if node.node in edited]
            regions = [region for node in changed for region in node.regions]
            changed += (inner for region in regions for inner in region.walk())
            # A node outside the run may be what initializes or restores a variable or a table.
            if has_other_weights or edited - {node.node for node in changed}:
                changed += (node for node in nodes if _has_state(snapshot, node))
            self._outdated |= _computed_from(nodes, changed)
        self._unedited -= edited

    def range_of(self, node: Node, port: int) -> str:
        """Return the range of one output's values over all calls, in brief; empty if unknown."""
        tensors = [tensor for tensor in self.tensors_of(node) if tensor.tensor.port == port]
        if tensors and not any(tensor.runs for tensor in tensors):
            return "not run"
        ends = [end for t in tensors for end in t.statistics[:2] if end is not None]
        if any(map(math.isnan, ends)):
            return Statistics(math.nan, math.nan).range_text
        return Statistics(min(ends), max(ends)).range_text if ends else ""

    def time_of(self, node: Node) -> str:
        """Return a node's time in all calls, and its share; empty if it was not measured."""
        calls = self._seconds.get(node, {})
        seconds = sum(calls.values())
        if not seconds or not self._outdated.isdisjoint(calls):
            return ""
        return f"{duration(seconds)} ({seconds / self._total_seconds:.1%})"

    def describe(self, out: Markup, node: Node) -> None:
        """Write the statistics of a node's outputs, and its time."""
        tensors = self.tensors_of(node)
        has_several_calls = len({tensor.tensor.node for tensor in tensors}) > 1
        lines = []
        for traced in tensors[:_MOST_LINES]:
            inlined, port = traced.tensor
            line = f"{out.code(f'{node.name}:{port}')} {out.code(str(traced))}"
            if traced.runs > 1:
                line += f", over {traced.runs:,} rounds"
            if has_several_calls and inlined.calls:
                line += f", called by {out.code(inlined.calls[-1].name)}"
            lines.append(line)
        out.bullets("In the last run", lines, len(tensors))
        if time := self.time_of(node):
            out.fact("Time", time)


def _nodes_of(model: Model) -> set[Node]:
    return {node for graph in model.graphs for body in graph.bodies for node in body.nodes}


def _function_headers(model: Model) -> list[object]:
    return [body.function for graph in model.graphs for body in graph.library]


def _checkpoint_readers(snapshot: Snapshot) -> list[object]:
    """Return the checkpoints' readers, each of which lives until its files change."""
    return [checkpoint.reader for checkpoint in snapshot.checkpoints.found]


def _is_call(model: Model, node: Node) -> bool:
    return any(callee_name(node) in graph.functions for graph in model.graphs)


def _has_state(snapshot: Snapshot, node: InlinedNode) -> bool:
    """Return whether a node is a variable, a table or the like."""
    op_def = None if node.inputs or snapshot.ops is None else snapshot.ops.get(node.op)
    return op_def is not None and op_def.is_stateful


def _computed_from(nodes: list[InlinedNode], changed: list[InlinedNode]) -> set[InlinedNode]:
    """Return the changed nodes, and all whose values depend on them."""
    dependents: dict[InlinedNode, list[InlinedNode]] = defaultdict(list)
    for node in nodes:
        for source in _sources(node):
            dependents[source].append(node)
    return set(dependency_order(changed, dependents.__getitem__)[0])


def _sources(node: InlinedNode) -> Iterator[InlinedNode]:
    yield from (*node.producers, *node.control_inputs)
    for region in node.regions:
        yield from region.nodes
    if (owner := node.region.owner) is not None:
        # Its owner decides whether, and how often, a node in a branch or a loop runs.
        yield from [owner] if owner.op in WHILE_OPS else owner.producers[:1]
