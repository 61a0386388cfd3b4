"""Running a graph and its transformed twin on the same inputs, to see that the numbers held."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflsp.analysis.analyzer import analyze
from tflsp.analysis.outputs import ranked_outputs
from tflsp.analysis.snapshot import Settings, Snapshot
from tflsp.analysis.variable_keys import describe_checkpoints
from tflsp.engine.client import Engine, WorkerDiedError, shared_engine
from tflsp.errors import TflspError
from tflsp.graph.model import Graph, Model
from tflsp.graph.references import parse_reference, source_name, with_new_name
from tflsp.graph.signatures import served_outputs
from tflsp.graph.tensors import dtype_name
from tflsp.operations.verification.agreement import Agreement, compare
from tflsp.operations.verification.feeding import Feeder, Feeds, Setup
from tflsp.run.inputs import GUESSES
from tflsp.run.runner import BrokenGraphError, Program, is_source, program_for
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import and_more, as_clause, counted, counted_names
from tflsp.transforms.expected_changes import ExpectedChanges
from tflsp.variables.values import StoredValues

_TRIALS = 4
_DEADLINE_WEIGHT = 10
_INPUTS_SHOWN = 5


@dataclass
class Verification:
    """`outputs` pairs each output's name in the result with what was found."""

    notes: list[str] = field(default_factory=list)
    outputs: list[tuple[str, Agreement]] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return all(agreement.agrees for _, agreement in self.outputs)

    def lines(self) -> list[str]:
        return self.notes + [
            f"{quoted(name)} {'agrees' if found.agrees else 'DIFFERS'}: {found.finding}"
            for name, found in self.outputs
        ]


class _Side(NamedTuple):
    snapshot: Snapshot
    graph: Graph


def verify(
    before: Model,
    after: Model,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    engine: Engine | None = None,
    *,
    intents: Sequence[ExpectedChanges] = (),
    checkpoints: Sequence[str] = (),
    tolerance: float | None = None,
) -> Verification:
    """`intents` has an entry for each graph. A name may be spelled as in either model.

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
            intent = intents[index] if intents else ExpectedChanges()
            sides = _Side(old, graphs[0]), _Side(new, graphs[1])
            _Check(sides, intent, engine, verification).run(inputs, outputs, tolerance)
    except TflspError as error:
        raise TflspError(f"cannot verify: {error}") from None
    return verification


class _Check:
    """The verification of one graph. Names are the original's until they reach the result."""

    def __init__(
        self,
        sides: tuple[_Side, _Side],
        intent: ExpectedChanges,
        engine: Engine,
        report: Verification,
    ) -> None:
        self._before, self._after = sides
        self._intent = intent
        self._engine = engine
        self._report = report
        self._new_names = {old: new for new, old in intent.former_names.items()}

    def run(self, inputs: Sequence[str], outputs: Sequence[str], tolerance: float | None) -> None:
        inputs = [self._as_before(spelling, "input") for spelling in inputs]
        fetches = [self._as_before(spelling, "output") for spelling in outputs]
        fetches = self._with_ports(fetches) if fetches else self._likely_outputs()
        renamed = [with_new_name(spelling, self._new_names) for spelling in fetches]
        fed = self._fed_names(inputs)
        original = program_for(*self._before, fetches, fed)
        labels = [name.removesuffix(":0") for name in renamed]
        try:
            for name in map(source_name, renamed):
                if name not in self._after.graph.body.by_name:
                    raise BrokenGraphError(f"it has no node {quoted(name)}")
            new_fed = {self._new_names.get(name, name) for name in fed - self._intent.fixed.keys()}
            result = program_for(*self._after, renamed, new_fed)
            old, new = self._results(original, result, inputs, fetches, renamed)
        except BrokenGraphError as error:
            failure = Agreement(False, f"the result does not run: {error}")
            self._report.outputs += [(label, failure) for label in labels]
            return
        for index, label in enumerate(labels):
            values = ([trial[index] for trial in side] for side in (old, new))
            found = compare(next(values), next(values), self._intent.is_lossy, tolerance)
            self._report.outputs.append((label, found))

    def _results(
        self,
        original: Program,
        result: Program,
        inputs: Sequence[str],
        fetches: list[str],
        renamed: list[str],
    ) -> tuple[list[Any], list[Any]]:
        """What each side gives for the trials that the original accepts."""
        ports = {found.node: found.port for found in map(parse_reference, inputs)}
        feeder = Feeder(original, result, self._intent, ports)
        setups, made_up = feeder.setups(StoredValues(*self._before, self._engine))
        # In one run, an output that reads a variable would race with another that updates it.
        step = 1 if original.changes_state or result.changes_state else len(fetches)
        old_runs, new_runs = (
            [names[at : at + step] for at in range(0, len(names), step)]
            for names in (fetches, renamed)
        )
        complaints: dict[tuple[str, ...], str] = {}
        for guess in GUESSES:
            trials = [feeder.trial(guess, number) for number in range(_TRIALS)]
            shapes = tuple(feeder.describe(trials[0][0]))
            if shapes in complaints:
                continue
            old = self._execute(original, setups[0], [feeds for feeds, _ in trials], old_runs)
            accepted = [n for n, values in enumerate(old) if not isinstance(values, str)]
            if accepted:
                break
            complaints[shapes] = old[0]
        else:
            shapes, complaint = next(iter(complaints.items()))
            raise TflspError(
                f"the original graph does not run on {_seeded(shapes)}: {as_clause(complaint)}."
                " To choose a shape, put set_input_shape first; to skip the part that fails,"
                " name a later node in --inputs"
            )
        self._note(original, len(accepted), shapes, made_up)
        new = self._execute(result, setups[1], [trials[n][1] for n in accepted], new_runs)
        for values in new:
            if isinstance(values, str):
                raise BrokenGraphError(as_clause(values))
        return [old[n] for n in accepted], new

    def _execute(
        self, program: Program, setup: Setup, trials: list[Feeds], fetches: list[list[str]]
    ) -> list[Any]:
        arguments = program.graph_def(), setup, trials, fetches
        try:
            return list(self._engine.call("numeric.run", *arguments, weight=_DEADLINE_WEIGHT))
        except WorkerDiedError as error:
            which = "original" if program.graph is self._before.graph else "result"
            raise TflspError(f"{error} while it ran the {which}") from None
        except TflspError as error:
            return [str(error).removeprefix("TensorFlow failed: ")] * len(trials)

    def _note(
        self, program: Program, trials: int, shapes: Sequence[str], made_up: list[str]
    ) -> None:
        notes, tags = self._report.notes, ",".join(program.graph.tags)
        graphs = (
            f"both graphs tagged {quoted(tags)}"
            if len(program.snapshot.model.graphs) > 1
            else "both graphs"
        )
        notes.append(f"ran {graphs} {counted(trials, 'time')} on {_seeded(shapes)}")
        if len(made_up) < len(program.variables):
            notes.append(f"variables are from {describe_checkpoints(program.snapshot)}")
        if made_up:
            notes.append(
                f"no checkpoint holds {counted_names(made_up, 'variable')}; used seeded values"
            )

    def _as_before(self, spelling: str, role: str) -> str:
        name, names = source_name(spelling), self._before.graph.body.by_name
        if name in self._intent.former_names and name not in names:
            return with_new_name(spelling, self._intent.former_names)
        if name not in names:
            hint = did_you_mean(name, names)
            raise TflspError(f"{role} {quoted(name)} names no node of the original graph{hint}")
        return spelling

    def _with_ports(self, spellings: Sequence[str]) -> list[str]:
        """Only the outputs that have values to compare."""
        found = [f"{ref.node}:{ref.port}" for ref in map(parse_reference, spellings)]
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
        """What the result's signatures serve; without any, the likely outputs that it kept."""
        snapshot, graph = self._after
        served = [name for names in served_outputs(graph.meta).values() for name in names]
        likely = served or [o.node.name for o in ranked_outputs(snapshot, graph) if o.role is None]
        if not served:
            # An output that was folded into a constant no longer looks like one.
            ranked = [o.node.name for o in ranked_outputs(*self._before) if o.role is None]
            kept = (self._new_names.get(name, name) for name in ranked)
            likely += [name for name in kept if name in graph.body.by_name]
        former = [with_new_name(spelling, self._intent.former_names) for spelling in likely]
        return self._with_ports([sp for sp in former if self._before.graph.body.producer(sp)])

    def _fed_names(self, inputs: Sequence[str]) -> set[str]:
        """What is an input of either graph is fed to both."""
        new, former = self._after.graph.body.nodes, self._intent.former_names
        return {
            *map(source_name, inputs),
            *self._intent.fixed,
            *(former.get(node.name, node.name) for node in new if is_source(node)),
        }


def _seeded(inputs: Sequence[str]) -> str:
    return f"seeded {and_more(inputs[:_INPUTS_SHOWN], len(inputs))}" if inputs else "no input"
