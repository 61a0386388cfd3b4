"""`run`: runs a model, and explains a NaN or a difference from another model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tflsp.analysis.signatures.inlining import signature_graph
from tflsp.analysis.snapshot import Snapshot
from tflsp.commands.environment import Environment
from tflsp.commands.run.deployed_copy import compare_with_copy
from tflsp.commands.run.options import RunOptions
from tflsp.commands.run.report import RunOutput, RunReport, require_archive_name
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.execution.comparison.agreement import Tolerance
from tflsp.execution.comparison.backend import Backend
from tflsp.execution.comparison.backends.tensorflow import CompletedRun, TensorFlowBackend
from tflsp.execution.comparison.comparator import compare_outputs
from tflsp.execution.comparison.counterparts import counterpart_of
from tflsp.execution.guard import RefusedOpError
from tflsp.execution.inputs.feeds import candidate_inputs, input_types
from tflsp.execution.inputs.serving_request import ServingRequest
from tflsp.execution.loaded_model import Endpoints, LoadedModel
from tflsp.execution.starting_values import starting_values
from tflsp.execution.subgraph import BrokenGraphError
from tflsp.execution.tracing.first_nonfinite import first_nonfinite
from tflsp.execution.tracing.tracer import RunFailedError
from tflsp.files.open import OpenedModel, open_model, require_undamaged
from tflsp.graph.statistics import Statistics, statistics_of
from tflsp.graph.tensors import TensorType, base_dtype
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.support.progress import Progress
from tflsp.support.wording import counted_names


@dataclass(frozen=True, kw_only=True)
class RunRequest(RunOptions):
    """The options of `run`. Executing it raises `RunFailedError` if TensorFlow fails at a node."""

    has_json = True
    epilog = "example: tflsp run export --input image=cat.jpg --trace"

    def __post_init__(self) -> None:
        self.require_with("against", "tolerance")
        for name in ("inputs", "outputs", "signature") if self.request else ():
            if getattr(self, name):
                raise TflspError(f"{option_name('request')} takes the place of {option_name(name)}")
        if self.save is not None:
            require_archive_name(Path(self.save))

    def execute(self, environment: Environment) -> RunReport:
        opened = open_model(self.graph, self.tags, self.checkpoint)
        other = None
        if self.against is not None and not self.deployed_copy:
            other = open_model(self.against, opened.tags)
        with environment.task("running") as progress:
            run = self._run_request if self.request else self._run
            report = run(opened, other, environment, progress)
        if self.save is not None:
            report.save(Path(self.save), *filter(None, (opened, other)))
            report.notes.append(f"wrote {self.save}")
        return report

    def _run_request(
        self,
        opened: OpenedModel,
        other: OpenedModel | None,
        environment: Environment,
        progress: Progress,
    ) -> RunReport:
        """Run the body of a REST request, and raise `TflspError` if a server would refuse it."""
        body = ServingRequest(Path(self.request or ""), opened.graph)
        key = body.signature.key
        declared = Snapshot(opened.model, ops=installed_ops(environment.engine))
        inputs = body.inputs(signature_graph(declared, opened.graph, key))
        faults = body.shape_faults(inputs)
        try:
            request = replace(self, request=None, inputs=inputs, signature=key)
            report = request._run(opened, other, environment, progress, takes_any_shape=True)
        except RunFailedError as error:
            raise body.refusal(". Then ".join([*faults[:1], str(error)])) from None
        body.require_answerable(report.values)
        report.notes.extend(f"a server does not check shapes, and ran this: {f}" for f in faults)
        return report

    def _run(
        self,
        opened: OpenedModel,
        other: OpenedModel | None,
        environment: Environment,
        progress: Progress,
        takes_any_shape: bool = False,
    ) -> RunReport:
        progress("loading", 0, 3)
        engine, notes = environment.engine, opened.notes
        endpoints = Endpoints(_analyzed(opened, environment), opened.graph, self.signature)
        by_tensor = _by_tensor(endpoints, self.inputs)
        with _explaining_errors(opened):
            model = endpoints.load(by_tensor, self.outputs, engine)
        given = {key: by_tensor[t] for key, t in model.feed_names.items() if t in by_tensor}
        needed = set(model.feed_names.values())
        if unused := [name for name in self.inputs if endpoints.input(name) not in needed]:
            notes.append(f"the outputs do not need {counted_names(unused, 'given input')}")
        reference = self._backend(model, engine, notes)
        if takes_any_shape:
            types = {key: TensorType(each.dtype) for key, each in reference.input_types.items()}
            reference = replace(reference, input_types=types)

        progress("running", 1, 3)
        if self.against is None:
            candidates = candidate_inputs(model, given, engine, reference.input_types)
            [run] = filter(None, reference.run_first_accepted(candidates, traced=self.trace))
            return self._report(reference, run, notes, progress)
        # A user who gives a tolerance expects an approximate copy, such as a quantized one.
        tolerance = Tolerance(self.tolerance, is_lossy=self.tolerance is not None)
        if path := self.deployed_copy:
            comparison, errors = compare_with_copy(
                reference, path, endpoints, given, tolerance, notes
            )
        else:
            assert other is not None
            backend = self._other_backend(other, endpoints, model, environment, notes)
            comparison, errors = compare_outputs(reference, backend, given, tolerance), None
        if comparison.failure:
            raise TflspError(str(comparison.failure))
        if comparison.run_count > 1:
            notes += comparison.notes("both models")
        report = self._report(reference, comparison.first_run, notes, progress)
        return replace(
            report,
            agreements=comparison.agreements,
            first_divergence=comparison.divergence,
            added_errors=errors,
        )

    def _backend(self, model: LoadedModel, engine: Engine, notes: list[str]) -> TensorFlowBackend:
        snapshot = model.graph.snapshot
        variables, origins = starting_values(snapshot, model.runner, engine, self.initialize)
        notes += origins
        return TensorFlowBackend(model, variables, engine, input_types(model))

    def _other_backend(
        self,
        other: OpenedModel,
        endpoints: Endpoints,
        model: LoadedModel,
        environment: Environment,
        notes: list[str],
    ) -> Backend:
        snapshot, engine = _analyzed(other, environment), environment.engine
        with _explaining_errors(other):
            loaded, mismatches = counterpart_of(endpoints, model, snapshot, other.graph, engine)
        origins: list[str] = []
        backend = self._backend(loaded, engine, origins)
        notes += [*other.notes, *mismatches, *(f"{other.model.label}: {note}" for note in origins)]
        return backend

    def _report(
        self, backend: TensorFlowBackend, run: CompletedRun, notes: list[str], progress: Progress
    ) -> RunReport:
        model, trace, nonfinite = backend.model, run.trace, None
        outputs = {key: _output(model, key, value) for key, value in run.outputs.items()}
        if any(output.statistics.nonfinite for output in outputs.values()):
            progress("looking for the first NaN", 2, 3)
            trace = backend.trace_of(run)
            nonfinite = first_nonfinite(model.graph, trace) if trace else None
        tensors = None
        if self.trace:
            trace = trace or backend.trace_of(run)
            tensors = trace.tensors() if trace else []
        report = RunReport(model.graph, run.inputs, outputs, notes, tensors, nonfinite)
        if not self.profile:
            return report
        progress("timing", 2, 3)
        return replace(report, profile=backend.profile(run))


def _analyzed(opened: OpenedModel, environment: Environment) -> Snapshot:
    require_undamaged(opened.model)
    snapshot = environment.analyze(opened)
    if snapshot.problems:
        raise TflspError(snapshot.problems[0])
    return snapshot


@contextmanager
def _explaining_errors(opened: OpenedModel) -> Iterator[None]:
    try:
        yield
    except RefusedOpError as error:
        raise RefusedOpError(
            f"cannot run {opened.model.label}: {error}. Feed a later node with"
            f" {option_name('inputs')}, or choose other {option_name('outputs')}"
        ) from None
    except BrokenGraphError as error:
        raise BrokenGraphError(
            f"cannot run {opened.model.label}: {error}. `tflsp check` lists every fault"
        ) from None


def _by_tensor(endpoints: Endpoints, inputs: Mapping[str, object]) -> dict[str, object]:
    given: dict[str, object] = {}
    for name, value in inputs.items():
        tensor = endpoints.input(name)
        if tensor in given:
            raise TflspError(f"the input {quoted(name)} is given twice, under two names")
        given[tensor] = value
    return given


def _output(model: LoadedModel, key: str, value: Array | None) -> RunOutput:
    tensor = model.graph.outputs[key]
    assert tensor is not None
    declared = model.graph.type_of(tensor)
    dtype = base_dtype(declared.handle[0].dtype if declared.handle else declared.dtype)
    if value is None:
        return RunOutput(tensor, TensorType(dtype, declared.shape), None, Statistics())
    return RunOutput(tensor, TensorType(dtype, value.shape), value, statistics_of(value))
