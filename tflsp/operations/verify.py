"""Runs a graph and its transformed result on the same inputs, and compares their outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tflsp.analysis.analyzer import analyze
from tflsp.analysis.outputs import ranked_outputs
from tflsp.analysis.snapshot import Settings, Snapshot
from tflsp.analysis.variable_keys import describe_checkpoints
from tflsp.engine.client import Engine, WorkerDiedError, shared_engine
from tflsp.engine.protocol import Array, Feeds, RunResult, TensorFlowError
from tflsp.errors import TflspError
from tflsp.execution.guard import RefusedOpError
from tflsp.execution.made_up_values import FALLBACK_SHAPES
from tflsp.execution.runner import Runner
from tflsp.execution.subgraph import BrokenGraphError, must_be_fed
from tflsp.graph.model import Graph, Model
from tflsp.graph.references import parse_reference, source_name, with_new_name
from tflsp.graph.tensors import dtype_name
from tflsp.operations.verification.agreement import Agreement, compare
from tflsp.operations.verification.paired_inputs import PairedInputs, Side
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import and_more, as_clause, counted, counted_names
from tflsp.syntax.nodes import Node
from tflsp.transforms.expected_changes import ExpectedChanges
from tflsp.variables.values import VariableValues

_TRIALS = 4
_INPUTS_SHOWN = 5


@dataclass
class Verification:
    """What verifying found. `outputs` pairs each output's name in the result with its verdict."""

    notes: list[str] = field(default_factory=list)
    outputs: list[tuple[str, Agreement]] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return all(agreement.agrees for _, agreement in self.outputs)

    def lines(self) -> list[str]:
        """Return the report for the user."""
        return self.notes + [
            f"{quoted(name)} {'agrees' if found.agrees else 'DIFFERS'}: {found.finding}"
            for name, found in self.outputs
        ]


class _AnalyzedGraph(NamedTuple):
    snapshot: Snapshot
    graph: Graph


def verify(
    before: Model,
    after: Model,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    engine: Engine | None = None,
    *,
    expected: Sequence[ExpectedChanges] = (),
    checkpoints: Sequence[str] = (),
    tolerance: float | None = None,
) -> Verification:
    """Run both models on the same made-up inputs, and return how their outputs compare.

    `expected` has an entry for each graph. Inputs and outputs may be named as in either model.
    Raises `TflspError` if nothing can be said, as when the original does not run.
    """
    engine = engine or shared_engine()
    old = analyze(before, Settings(checkpoints=tuple(checkpoints)), engine, use_recorded=False)
    new = analyze(after, engine=engine, use_recorded=False)
    verification = Verification()
    try:
        for problem in (*old.problems, *new.problems):
            raise TflspError(problem)
        for checkpoint in old.checkpoints.found:
            if checkpoints and checkpoint.problem:
                raise TflspError(checkpoint.problem)
        for index, graphs in enumerate(zip(before.graphs, after.graphs, strict=True)):
            changes = expected[index] if expected else ExpectedChanges()
            sides = _AnalyzedGraph(old, graphs[0]), _AnalyzedGraph(new, graphs[1])
            _GraphVerifier(sides, changes, engine, verification).run(inputs, outputs, tolerance)
    except RefusedOpError as error:
        raise TflspError(
            f"cannot verify: {error}. Name a later node in --inputs, or leave out --verify"
        ) from None
    except TflspError as error:
        raise TflspError(f"cannot verify: {error}") from None
    return verification


class _GraphVerifier:
    """The verification of one graph. Names are the original's until they reach the result."""

    def __init__(
        self,
        sides: tuple[_AnalyzedGraph, _AnalyzedGraph],
        expected: ExpectedChanges,
        engine: Engine,
        report: Verification,
    ) -> None:
        self._before, self._after = sides
        self._expected = expected
        self._engine = engine
        self._report = report
        self._new_names = {old: new for new, old in expected.former_names.items()}

    def run(self, inputs: Sequence[str], outputs: Sequence[str], tolerance: float | None) -> None:
        inputs = [self._original_name(tensor, "input") for tensor in inputs]
        fetches = [self._original_name(tensor, "output") for tensor in outputs]
        fetches = self._with_ports(fetches) if fetches else self._likely_outputs()
        renamed = [with_new_name(tensor, self._new_names) for tensor in fetches]
        fed = self._fed_names(inputs)
        original = self._prepare(self._before, fetches, fed)
        labels = [name.removesuffix(":0") for name in renamed]
        try:
            for name in map(source_name, renamed):
                if name not in self._after.graph.body.by_name:
                    raise BrokenGraphError(f"it has no node {quoted(name)}")
            new_fed = {
                self._new_names.get(name, name) for name in fed - self._expected.fixed.keys()
            }
            result = self._prepare(self._after, renamed, new_fed)
            old, new = self._results(original, result, inputs)
        except BrokenGraphError as error:
            failure = Agreement(False, f"the result does not run: {error}")
            self._report.outputs += [(label, failure) for label in labels]
            return
        for index, label in enumerate(labels):
            before, after = ([run.values[index] for run in runs] for runs in (old, new))
            found = compare(before, after, self._expected.is_lossy, tolerance)
            self._report.outputs.append((label, found))

    def _prepare(self, side: _AnalyzedGraph, fetches: list[str], fed: set[str]) -> Side:
        fed = fed | {node.name for node in side.graph.body.nodes if must_be_fed(node)}
        return Side(side.snapshot, Runner(side.graph, fetches, self._engine, fed=fed, seeded=True))

    def _results(
        self, original: Side, result: Side, inputs: Sequence[str]
    ) -> tuple[list[RunResult], list[RunResult]]:
        """Return each graph's results, for the trials on which the original runs."""
        ports = {found.node: found.port for found in map(parse_reference, inputs)}
        paired = PairedInputs(original, result, self._expected, ports)
        checkpoints = original.snapshot.checkpoints.found
        variables = paired.variables(VariableValues(original.runner.graph, checkpoints))
        one_by_one = original.runner.changes_state or result.runner.changes_state
        errors: dict[tuple[str, ...], TensorFlowError] = {}
        for fallback in FALLBACK_SHAPES:
            trials = [paired.trial(fallback, number) for number in range(_TRIALS)]
            shapes = tuple(paired.describe(trials[0]))
            if shapes in errors:
                continue
            feeds = [trial.original for trial in trials]
            old = _run("original", original.runner, feeds, variables.original, one_by_one)
            accepted = [number for number, run in enumerate(old) if run.error is None]
            if accepted:
                break
            errors[shapes] = next(run.error for run in old if run.error)
        else:
            shapes, error = next(iter(errors.items()))
            raise TflspError(
                f"the original graph does not run on {_seeded(shapes)}: {as_clause(error.reason)}."
                " To choose a shape, put set_input_shape first; to skip the part that fails,"
                " name a later node in --inputs"
            )
        self._add_notes(original, len(accepted), shapes, variables.made_up)
        feeds = [trials[number].result for number in accepted]
        new = _run("result", result.runner, feeds, variables.result, one_by_one)
        for run in new:
            if run.error is not None:
                raise BrokenGraphError(as_clause(run.error.reason))
        return [old[number] for number in accepted], new

    def _add_notes(
        self, original: Side, trials: int, shapes: Sequence[str], made_up: list[str]
    ) -> None:
        notes, tags = self._report.notes, ",".join(original.runner.graph.tags)
        graphs = (
            f"both graphs tagged {quoted(tags)}"
            if len(original.snapshot.model.graphs) > 1
            else "both graphs"
        )
        notes.append(f"ran {graphs} {counted(trials, 'time')} on {_seeded(shapes)}")
        if len(made_up) < len(original.runner.variables):
            notes.append(f"variables are from {describe_checkpoints(original.snapshot)}")
        if made_up:
            notes.append(
                f"no checkpoint holds {counted_names(made_up, 'variable')}; used seeded values"
            )

    def _original_name(self, tensor: str, role: str) -> str:
        name, names = source_name(tensor), self._before.graph.body.by_name
        if name in self._expected.former_names and name not in names:
            return with_new_name(tensor, self._expected.former_names)
        if name not in names:
            hint = did_you_mean(name, names)
            raise TflspError(f"{role} {quoted(name)} names no node of the original graph{hint}")
        return tensor

    def _with_ports(self, tensors: Sequence[str]) -> list[str]:
        """Return as `name:port` those outputs that have values to compare."""
        found = [f"{ref.node}:{ref.port}" for ref in map(parse_reference, tensors)]
        comparable = [tensor for tensor in dict.fromkeys(found) if self._has_values(tensor)]
        if not comparable:
            raise TflspError("no output has a value to compare; name some with --outputs")
        if left := [tensor for tensor in found if tensor not in comparable]:
            self._report.notes.append(f"{counted_names(left, 'output')} cannot be compared")
        return comparable

    def _has_values(self, tensor: str) -> bool:
        snapshot, graph = self._before
        found = parse_reference(tensor)
        outputs = snapshot.outputs(graph, graph.body.by_name[found.node])
        if outputs is None:
            return True
        held = outputs[found.port : found.port + 1]
        return any(dtype_name(output.dtype) not in ("resource", "variant") for output in held)

    def _likely_outputs(self) -> list[str]:
        """Return what the result's signatures serve; without any, its likely outputs."""
        snapshot, graph = self._after
        served = meta_graph_of(graph).served_outputs
        likely = served or [o.node.name for o in ranked_outputs(snapshot, graph) if o.role is None]
        if not served:
            # An output that was folded into a constant no longer looks like one.
            ranked = [o.node.name for o in ranked_outputs(*self._before) if o.role is None]
            kept = (self._new_names.get(name, name) for name in ranked)
            likely += [name for name in kept if name in graph.body.by_name]
        former = [with_new_name(tensor, self._expected.former_names) for tensor in likely]
        return self._with_ports([name for name in former if self._before.graph.body.producer(name)])

    def _fed_names(self, inputs: Sequence[str]) -> set[str]:
        """Return the nodes to feed: an input of either graph is fed to both."""
        new, former = self._after.graph.body.nodes, self._expected.former_names
        return {
            *map(source_name, inputs),
            *self._expected.fixed,
            *(former.get(node.name, node.name) for node in new if must_be_fed(node)),
        }


def _run(
    label: str,
    runner: Runner,
    feeds: list[Feeds],
    variables: Mapping[Node, Array],
    one_by_one: bool,
) -> list[RunResult]:
    """Return a result for each of `feeds`, even if the graph does not load."""
    try:
        return runner.run(feeds, variables, one_by_one)
    except WorkerDiedError as error:
        raise TflspError(f"{error} while it ran the {label}") from None
    except TensorFlowError as error:
        return [RunResult([], error)] * len(feeds)


def _seeded(inputs: Sequence[str]) -> str:
    return f"seeded {and_more(inputs[:_INPUTS_SHOWN], len(inputs))}" if inputs else "no input"
