"""Runs a signature graph on one set of feeds, as often as there is more to see."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tflsp.analysis.signatures.signature_graph import InlinedNode, InlinedTensor, SignatureGraph
from tflsp.engine.protocol import Array, Feeds, RunResult, TensorFlowError
from tflsp.errors import TflspError
from tflsp.execution.runner import Runner
from tflsp.execution.tracing.probes import Probe
from tflsp.execution.tracing.trace import Trace, needed_tensors, probes_of, recorded_values
from tflsp.graph.places import name_of, span_of
from tflsp.support.wording import as_clause
from tflsp.syntax.nodes import Node

# TensorFlow's message names nodes and functions in these marks.
_MARKS = re.compile(r"\{\{function_node \S+\}\}|\[\[.*?\]\]|\d+ root error\(s\) found\.", re.S)
_NODE_MARK = re.compile(r"\{\{node (\S+?)\}\}")


class RunFailedError(TflspError):
    """TensorFlow could not run the model. `node` is the one that failed, if TensorFlow says."""

    def __init__(self, where: str, reason: str, node: InlinedNode | None = None) -> None:
        super().__init__(f"{where}: {reason}")
        self.where, self.reason, self.node = where, reason, node


@dataclass(frozen=True)
class Recording:
    """What one run gave: the runner's fetches, statistics, and each value of the kept tensors."""

    fetched: list[Array]
    trace: Trace | None
    values: dict[InlinedTensor, list[Array]]


@dataclass(frozen=True)
class Tracer:
    """A graph, the runner that computes its outputs, and all that the runner must be given."""

    graph: SignatureGraph
    runner: Runner
    variables: Mapping[Node, Array]
    feeds: Feeds

    @property
    def unset_variables(self) -> set[Node]:
        """The variables that have no value when the run begins."""
        return {*self.runner.unset_variables} - self.variables.keys()

    def run(self, traced: bool = False, kept: Iterable[InlinedTensor] = ()) -> Recording:
        """Run it in a new session. Raises `RunFailedError` if TensorFlow fails.

        With `traced`, record the statistics of each tensor that the outputs need. A `kept` tensor
        has a value for each time that it was computed.
        """
        [recording] = self.run_each([self.feeds], traced, kept)
        if isinstance(recording, RunFailedError):
            raise recording
        return recording

    def run_each(
        self,
        feeds: Sequence[Feeds],
        traced: bool = False,
        kept: Iterable[InlinedTensor] = (),
        group_sizes: Sequence[int] = (),
    ) -> list[Recording | RunFailedError]:
        """Do what `run` does for each of `feeds`, all in one session, and return any failures."""
        traced_probes = self._probes(needed_tensors(self.graph) if traced else (), False)
        kept_probes = self._probes(kept, keeps_value=True)
        probes = [*traced_probes.values(), *kept_probes.values()]
        tensors, count = [*traced_probes, *kept_probes], len(self.runner.fetches)
        recordings: list[Recording | RunFailedError] = []
        for results, error in self._results(feeds, group_sizes, probes):
            if error is not None:
                recordings.append(_placed(self.graph, error))
                continue
            fetched, records = results[:count], results[count:]
            values: dict[InlinedTensor, list[Array]] = {tensor: [] for tensor in kept_probes}
            for index, value in recorded_values(records) if kept_probes else ():
                values[tensors[index]].append(value)
            trace = Trace(traced_probes, records) if traced_probes else None
            recordings.append(Recording(fetched, trace, values))
        return recordings

    def _probes(
        self, tensors: Iterable[InlinedTensor], keeps_value: bool
    ) -> dict[InlinedTensor, Probe]:
        # The graph may assign a variable before it reads it, but a probe would read it first.
        unset = self.unset_variables
        return probes_of(self.graph, (t for t in tensors if t.node.node not in unset), keeps_value)

    def _results(
        self, feeds: Sequence[Feeds], group_sizes: Sequence[int], probes: Sequence[Probe]
    ) -> list[RunResult]:
        try:
            results = self.runner.run(feeds, self.variables, group_sizes, probes)
        except TensorFlowError as error:
            results = [RunResult([], error)] * len(feeds)
        if probes and any(result.error for result in results):
            # Without probes, the message has the file's own names.
            pairs = zip(results, self._results(feeds, group_sizes, ()), strict=True)
            return [plain if probed.error and plain.error else probed for probed, plain in pairs]
        return results


def location_of(graph: SignatureGraph, node: InlinedNode) -> str | None:
    """Return `file:line:column` for a node of a text file."""
    model = graph.snapshot.model
    span = span_of(model, name_of(node.node))
    return None if span is None else model.location(span.start)


def _placed(graph: SignatureGraph, error: TensorFlowError) -> RunFailedError:
    model, node = graph.snapshot.model, _failed_node(graph, error)
    reason = as_clause(_NODE_MARK.sub(r"\1", _MARKS.sub("", error.reason)))
    if node is None:
        return RunFailedError(model.label, f"TensorFlow failed: {reason}")
    where = location_of(graph, node) or model.label
    return RunFailedError(where, f"{node.op} {node.description} failed: {reason}", node)


def _failed_node(graph: SignatureGraph, error: TensorFlowError) -> InlinedNode | None:
    """Return the node that TensorFlow blames. Inlining puts the callers' names before its own."""
    failed = f"/{error.node}"

    def likeness(node: InlinedNode) -> tuple[int, bool, int]:
        callers = sum(f"/{call.name}/" in failed for call in node.calls)
        return len(node.node.name), f" {node.body.name}}}" in error.reason, callers

    named = (node for node in graph.nodes if failed.endswith(f"/{node.node.name}"))
    return max(named, key=likeness, default=None) if error.node else None
