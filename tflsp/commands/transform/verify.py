"""Verifies a transform: pairs each graph with its result, and has the comparator run both."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tflsp.analysis.analyzer import analyze
from tflsp.analysis.outputs import likely_outputs
from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.analysis.snapshot import Settings
from tflsp.analysis.variable_keys import describe_checkpoints
from tflsp.engine.client import Engine, shared_engine
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.execution.comparison.agreement import Agreement, Tolerance
from tflsp.execution.comparison.backend import QuantizedRange
from tflsp.execution.comparison.backends.tensorflow import TensorFlowBackend
from tflsp.execution.comparison.comparator import OutputComparison, compare_outputs, not_running
from tflsp.execution.comparison.counterparts import with_input_keys
from tflsp.execution.comparison.fetch_groups import fetch_groups
from tflsp.execution.comparison.first_divergence import FirstDivergence
from tflsp.execution.guard import RefusedOpError
from tflsp.execution.inputs.feeds import input_types
from tflsp.execution.inputs.synthetic_values import synthetic_variable
from tflsp.execution.loaded_model import Endpoints, LoadedModel
from tflsp.execution.runner import Runner
from tflsp.execution.starting_values import loaded_values, run_notes, stored_values
from tflsp.execution.subgraph import BrokenGraphError, must_be_fed
from tflsp.execution.tracing.first_nonfinite import first_nonfinite
from tflsp.execution.tracing.tracer import RunFailedError
from tflsp.graph.model import Model
from tflsp.graph.references import source_name, with_port
from tflsp.graph.tensors import shapes_agree
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.meta_graph import meta_graph_of, tensor_names
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.support.wording import counted_names, listed_names
from tflsp.syntax.nodes import Node
from tflsp.transforms.expected_changes import ExpectedChanges
from tflsp.variables.restores import variable_type


@dataclass
class Verification:
    """What verifying found. `outputs` pairs each output's name in the result with its verdict.

    `divergences` has, for each graph that differs, the original's node at which it diverges.
    `keys` has the key of each output that a signature serves.
    """

    notes: list[str] = field(default_factory=list)
    outputs: list[tuple[str, Agreement]] = field(default_factory=list)
    divergences: list[FirstDivergence] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)

    @property
    def agrees(self) -> bool:
        return not any(agreement.differs for _, agreement in self.outputs)

    def label(self, name: str) -> str:
        """Return an output's name in the report: `"y"`, or `"key" at "PartitionedCall"`."""
        key = self.keys.get(name, name)
        return quoted(name) if key == name else f"{quoted(key)} at {quoted(name)}"

    def lines(self) -> list[str]:
        """Return the report for the user."""
        return [
            *self.notes,
            *(f"{self.label(n)} {found.verdict}: {found.finding}" for n, found in self.outputs),
            *(f"first divergence: {divergence.message}" for divergence in self.divergences),
        ]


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
    values: Mapping[str, object] | None = None,
) -> Verification:
    """Run both models on the same inputs, and return how their outputs compare.

    `values` has a `Path`, an array or a JSON value for some inputs; the others are synthetic.
    `expected` has an entry for each graph. Inputs and outputs may be named as in either model.
    Raises `TflspError` if a graph cannot be judged, as when the original does not run.
    """
    engine, values = engine or shared_engine(), values or {}
    settings = Settings(checkpoints=tuple(checkpoints))
    old, new = (analyze(model, settings, engine, use_recorded=False) for model in (before, after))
    report = Verification()
    later_node = f"name a later node in {option_name('inputs')}"
    try:
        unreadable = [found.problem for found in old.checkpoints.found if found.problem]
        if problems := (*old.problems, *new.problems, *(unreadable if checkpoints else ())):
            raise TflspError(problems[0])
        changes = expected or [ExpectedChanges() for _ in before.graphs]
        pairs = [
            _GraphPair(Endpoints(old, one, None), Endpoints(new, other, None), change, engine)
            for one, other, change in zip(before.graphs, after.graphs, changes, strict=True)
        ]
        for name in values:
            if not any(pair.tensors_named(name) for pair in pairs):
                raise pairs[0].before.unknown_input(name)
        for pair in pairs:
            pair.compare(inputs, outputs, tolerance, values, report)
    except RefusedOpError as error:
        raise TflspError(f"cannot verify: {error}. To skip it, {later_node}") from None
    except RunFailedError as error:
        raise TflspError(
            f"cannot verify: the original graph does not run: {error}. To choose a shape, put"
            f" set_input_shape first; to skip the part that fails, {later_node}"
        ) from None
    except TflspError as error:
        raise TflspError(f"cannot verify: {error}") from None
    return report


@dataclass
class _GraphPair:
    """A graph and its result. The original's tensors, such as `x:0`, are the keys of both."""

    before: Endpoints
    after: Endpoints
    expected: ExpectedChanges
    engine: Engine

    def tensors_named(self, name: str) -> list[str]:
        """Return the original's tensors for a given input: a key has one in each signature."""
        old = self.expected.old_name
        return self.before.all_inputs(name) or list(map(old, self.after.all_inputs(name)))

    def compare(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        tolerance: float | None,
        values: Mapping[str, object],
        report: Verification,
    ) -> None:
        """Run both graphs, and add the verdicts to the report."""
        expected, notes = self.expected, report.notes
        given: dict[str, object] = {f"{name}:0": flag for name, flag in expected.fixed.items()}
        given |= {t: value for name, value in values.items() for t in self.tensors_named(name)}
        fetches = self._fetches(list(map(self._in_original, outputs)), notes)
        # An input of either graph is fed to both.
        fed = {*map(self._in_original, inputs), *given, *_placeholders(self.before)}
        fed |= set(map(expected.old_name, _placeholders(self.after)))
        groups = fetch_groups(self.before.snapshot, self.before.graph, fetches, sorted(fed))
        in_order = [fetch for group in groups for fetch in group]
        original = self._load(self.before, {t: t for t in in_order}, fed, str)
        needed = original.feed_names.keys()
        if unused := [name for name in values if needed.isdisjoint(self.tensors_named(name))]:
            notes.append(f"the outputs do not need {counted_names(unused, 'given input')}")
        renamed = expected.new_names([*in_order, *fed])
        new_fed = [renamed[name] for name in fed if source_name(name) not in expected.fixed]
        try:
            new_fetches = {t: renamed[t] for t in in_order}
            result = self._load(self.after, new_fetches, new_fed, expected.old_name)
        except BrokenGraphError as error:
            agreements = dict.fromkeys(fetches, not_running(error))
        else:
            origins: list[str] = []
            reference, other = self._backends(original, result, list(map(len, groups)), origins)
            found = compare_outputs(
                reference, other, given, Tolerance(tolerance, expected.is_lossy)
            )
            _require_evidence(found, reference)
            notes += [*found.notes(self._title), *origins]
            report.divergences += filter(None, [found.divergence])
            agreements = found.agreements
        report.outputs += [(renamed[t].removesuffix(":0"), agreements[t]) for t in fetches]
        for signature in meta_graph_of(self.after.graph).signatures.values():
            for key, tensor in tensor_names(signature.outputs).items():
                report.keys.setdefault(tensor.removesuffix(":0"), key)

    @property
    def _title(self) -> str:
        is_one = len(self.before.snapshot.model.graphs) == 1
        tags = quoted(",".join(self.before.graph.tags))
        return "both graphs" if is_one else f"both graphs tagged {tags}"

    def _in_original(self, name: str) -> str:
        """Return the original's node or tensor for a name of either graph."""
        if self.before.graph.body.producer(name):
            return name
        return self.before.find_output(name) or self.expected.old_name(name)

    def _fetches(self, named: Sequence[str], notes: list[str]) -> list[str]:
        """Return as `name:port` those outputs that have values to compare, and note the others."""
        found = dict.fromkeys(map(with_port, named or self._likely_outputs()))
        if left := [tensor for tensor in found if not self.before.has_value(tensor)]:
            notes.append(f"{counted_names(left, 'output')} cannot be compared")
        if len(left) == len(found):
            advice = f"name some with {option_name('outputs')}"
            raise TflspError(f"no output has a value to compare; {advice}")
        return list(filter(self.before.has_value, found))

    def _likely_outputs(self) -> list[str]:
        """Return what the result's signatures serve; without any, the likely outputs."""
        if served := meta_graph_of(self.after.graph).served_outputs:
            return list(map(self.expected.old_name, served))
        new, old = (
            [node.name for node in likely_outputs(side.snapshot, side.graph)]
            for side in (self.after, self.before)
        )
        # An output that was folded into a constant no longer looks like one in the result.
        renamed, body = self.expected.new_names(old), self.after.graph.body
        return [*map(self.expected.old_name, new), *(n for n in old if body.producer(renamed[n]))]

    def _load(
        self,
        side: Endpoints,
        fetches: Mapping[str, str],
        fed: Collection[str],
        key_of: Callable[[str], str],
    ) -> LoadedModel:
        fed = [*fed, *_placeholders(side)]
        graph = graph_behind(side.snapshot, side.graph, list(fetches.values()), fed)
        outputs = {key: graph.outputs[tensor] for key, tensor in fetches.items()}
        model = side.loaded(replace(graph, outputs=outputs), fed, fetches, self.engine)
        return with_input_keys(model, {t: key_of(t) for t in model.feed_names.values()})

    def _backends(
        self, original: LoadedModel, result: LoadedModel, groups: Sequence[int], notes: list[str]
    ) -> tuple[TensorFlowBackend, TensorFlowBackend]:
        result.share_seeds_of(original)
        old_types, new_types, ranges = input_types(original), input_types(result), {}
        for key in old_types.keys() & new_types.keys():
            old, new = old_types[key], new_types[key]
            if not shapes_agree(old.shape, new.shape):
                # `set_input_shape` has chosen the shape to verify with.
                old_types[key] = old._replace(shape=new.shape)
            if self.expected.input_range and old.dtype != new.dtype:
                ranges[key] = QuantizedRange(*self.expected.input_range)
        old_values, new_values = self._variables(original.runner, result.runner, notes)
        return (
            TensorFlowBackend(original, old_values, self.engine, old_types, {}, groups),
            TensorFlowBackend(result, new_values, self.engine, new_types, ranges, groups),
        )

    def _variables(
        self, original: Runner, result: Runner, notes: list[str]
    ) -> tuple[dict[Node, Array], dict[Node, Array]]:
        """Return for each graph the values of the variables that its own loading leaves unset."""
        snapshot = self.before.snapshot
        old = stored_values(snapshot, original)
        if old or original.loading.restored:
            notes.append(f"variables are from {describe_checkpoints(snapshot)}")
        # Initializers would hide faults, as they set each bias to zero.
        if seeded := [node for node in original.unset_variables if node not in old]:
            notes += filter(None, (found.problem for found in snapshot.checkpoints.found))
            names = counted_names([node.name for node in seeded], "variable")
            notes.append(f"no checkpoint holds {names}; used seeded values")
        notes += run_notes(original)
        old |= {node: synthetic_variable(node, node.name, variable_type(node)) for node in seeded}
        by_name, old_name = self.before.graph.body.by_name, self.expected.old_name
        twins = {n: twin for n in result.unset_variables if (twin := by_name.get(old_name(n.name)))}
        # A transform may cut off a plain graph's saver, but a SavedModel must still restore itself.
        is_saved_model = folder_of(snapshot.model) is not None
        shared = old if is_saved_model else loaded_values(original, old, list(twins.values()))
        return old, {node: shared[twin] for node, twin in twins.items() if twin in shared}


def _placeholders(side: Endpoints) -> list[str]:
    return [node.name for node in side.graph.body.nodes if must_be_fed(node)]


def _require_evidence(comparison: OutputComparison, reference: TensorFlowBackend) -> None:
    """Raise `TflspError` if no output could be compared."""
    if any(agreement.agrees is not None for agreement in comparison.agreements.values()):
        return
    trace = reference.trace_of(comparison.first_run)
    nonfinite = first_nonfinite(reference.model.graph, trace) if trace else None
    cause = f", as {nonfinite.message}" if nonfinite else ""
    names = listed_names(tensor.removesuffix(":0") for tensor in comparison.agreements)
    raise TflspError(
        f"no output ({names}) has a finite value on {comparison.inputs_text}{cause}. Give other"
        f" values with {option_name('input')}, or name earlier nodes in {option_name('outputs')}"
    )
