"""Runs two models on the same inputs and judges each output, for `--verify` and `run --against`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tflsp.engine.client import WorkerDiedError
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.execution.comparison.agreement import (
    Agreement,
    Tolerance,
    agreement_of,
    large_value_tolerance,
)
from tflsp.execution.comparison.backend import Backend, Inputs, Outputs
from tflsp.execution.comparison.backends.tensorflow import (
    CompletedRun,
    TensorFlowBackend,
    values_of,
)
from tflsp.execution.comparison.first_divergence import FirstDivergence
from tflsp.execution.comparison.large_inputs import (
    SCALES,
    is_out_of_range,
    scalable_inputs,
    scaled,
)
from tflsp.execution.inputs.feeds import FedInput, candidate_inputs
from tflsp.execution.inputs.typical_values import typical_values
from tflsp.execution.tracing.tracer import RunFailedError
from tflsp.graph.tensors import merge_shapes, shapes_agree
from tflsp.support.names import quoted
from tflsp.support.wording import and_more, counted

_SYNTHETIC_TRIALS = 4
_TYPICAL_TRIALS = 4
_INPUTS_SHOWN = 5


@dataclass
class OutputComparison:
    """The verdict on each of the reference's outputs, and what it rests on.

    `first_run` is the first of the reference's `run_count` runs on given or small synthetic inputs.
    `failure` is the other model's error, if it fails on those same inputs.
    """

    first_run: CompletedRun
    run_count: int
    agreements: dict[str, Agreement]
    failure: TflspError | None = None
    divergence: FirstDivergence | None = None
    compared_scales: list[str] = field(default_factory=list)
    skipped_scales: list[str] = field(default_factory=list)

    @property
    def inputs_text(self) -> str:
        """The inputs with their types as fed, as in `synthetic "x" float32[2,3]`."""
        texts: dict[str, list[str]] = {"the given": [], "synthetic": []}
        for key, fed in self.first_run.inputs.items():
            conversions = f" ({', '.join(fed.conversions)})" if fed.conversions else ""
            text = f"{quoted(key.removesuffix(':0'))} {fed.type}{conversions}"
            texts["synthetic" if fed.is_synthetic else "the given"].append(text)
        parts = [f"{kind} {and_more(t[:_INPUTS_SHOWN], len(t))}" for kind, t in texts.items() if t]
        return ", and ".join(parts) or "no input"

    def notes(self, models: str) -> list[str]:
        """Return what was and was not run, in words for the user. `models` names the two."""
        notes = [f"ran {models} {counted(self.run_count, 'time')} on {self.inputs_text}"]
        if compared := " and ".join(self.compared_scales):
            notes.append(f"also ran them on inputs {compared}")
        if skipped := " and ".join(self.skipped_scales):
            notes.append(f"skipped inputs {skipped}: the original overflows, saturates or fails")
        return notes


def compare_outputs(
    reference: TensorFlowBackend, other: Backend, given: Mapping[str, object], tolerance: Tolerance
) -> OutputComparison:
    """Run both models on the `given` paths or values, and on synthetic values for other inputs.

    Raises `RunFailedError` if the reference does not run.
    """
    return _Comparator(reference, other, tolerance).compare(given)


class _Comparator:
    def __init__(self, reference: TensorFlowBackend, other: Backend, tolerance: Tolerance) -> None:
        self._reference, self._other, self._tolerance = reference, other, tolerance
        self._typical: dict[str, Array] = {}

    def compare(self, given: Mapping[str, object]) -> OutputComparison:
        usual, large, nudged = self._run_reference(given)
        runs = [*usual, *filter(None, large)]
        try:
            answers = self._other.run(list(map(self._inputs_of_other, runs)))
        except WorkerDiedError as error:
            raise TflspError(f"{error} while it ran the second model") from None
        usual_answers, large_answers = answers[: len(usual)], iter(answers[len(usual) :])
        tolerances = dict.fromkeys(usual[0].outputs, self._tolerance)
        agreements = _judge(usual, usual_answers, tolerances)
        failure = answers[0] if isinstance(answers[0], TflspError) else None
        comparison = OutputComparison(usual[0], len(usual), agreements, failure)
        if differing := {key: self._tolerance for key in tolerances if agreements[key].differs}:
            for run, answer in zip(usual, usual_answers, strict=True):
                if keys := [k for k, a in _judge([run], [answer], differing).items() if a.differs]:
                    return replace(comparison, divergence=self._divergence(run, answer, keys))
            return comparison
        for scale, large_run, nudged_run in zip(SCALES, large, nudged, strict=False):
            if large_run is None:
                comparison.skipped_scales.append(scale)
                continue
            answer = next(large_answers)
            found = _judge([large_run], [answer], self._tolerances(large_run, nudged_run, usual))
            keys = [key for key, agreement in found.items() if agreement.differs]
            if not found or (keys and self._is_out_of_range(large_run, usual[0])):
                comparison.skipped_scales.append(scale)
                continue
            comparison.compared_scales.append(scale)
            for key in keys:
                finding = f"{found[key].finding}, for inputs {scale}"
                agreements[key] = found[key]._replace(finding=finding)
            if keys:
                return replace(comparison, divergence=self._divergence(large_run, answer, keys))
        return comparison

    def _inputs_of_other(self, run: CompletedRun) -> Inputs:
        optional, inputs = self._other.optional_inputs, run.inputs.items()
        return {key: fed.value for key, fed in inputs if not (fed.is_default and key in optional)}

    def _run_reference(
        self, given: Mapping[str, object]
    ) -> tuple[list[CompletedRun], list[CompletedRun | None], list[CompletedRun | None]]:
        """Return its usual runs, and for each scale a run on large inputs and a nudged one."""
        reference, types = self._reference, dict(self._reference.input_types)
        for key, wanted in self._other.input_types.items():
            if key in types and shapes_agree(types[key].shape, wanted.shape):
                types[key] = types[key]._replace(shape=merge_shapes(types[key].shape, wanted.shape))
        count = 1 if types and types.keys() <= given.keys() else _SYNTHETIC_TRIALS
        if count > 1:
            found = typical_values(reference.model, reference.variables)
            self._typical = {key: values for key, values in found.items() if key not in given}
            count += _TYPICAL_TRIALS if self._typical else 0
        candidates = candidate_inputs(reference.model, given, reference.engine, types, count)
        runs = reference.run_first_accepted(map(self._all_trials, candidates), count)
        middle = (count + len(runs)) // 2
        return list(filter(None, runs[:count])), runs[count:middle], runs[middle:]

    def _all_trials(self, usual: Sequence[dict[str, FedInput]]) -> list[dict[str, FedInput]]:
        """Return the usual trials, then the large ones, then those again with a nudge.

        Only the reference runs the last, so both models go through the same states before them.
        """
        for number, inputs in enumerate(usual[_SYNTHETIC_TRIALS:]):
            for key, known in self._typical.items():
                value = inputs[key].value
                chosen = known.take(np.arange(value.size) + number * value.size, mode="wrap")
                value = chosen.reshape(value.shape).astype(value.dtype)
                inputs[key] = inputs[key]._replace(value=value)
        ranges = self._other.input_ranges
        for inputs in usual:
            for key, quantized in ranges.items():
                value = inputs[key].value
                if inputs[key].is_synthetic:
                    value = quantized.floats_of(value % 1 * 255)
                value = quantized.floats_of(quantized.levels_of(value))
                inputs[key] = inputs[key]._replace(value=value)
        keys = scalable_inputs(usual[0], ranges)
        factors = list(SCALES.values())[: 1 if self._tolerance.is_lossy else None] if keys else []
        large = [
            scaled(inputs, keys, factor, is_nudged)
            for is_nudged in (False, True)
            for inputs, factor in zip(usual, factors, strict=False)
        ]
        return [*usual, *large]

    def _tolerances(
        self, large: CompletedRun, nudged: CompletedRun | None, usual: Sequence[CompletedRun]
    ) -> dict[str, Tolerance]:
        """Return the tolerance of each output that a run on large inputs can judge."""
        tolerances = {}
        for key, value in large.outputs.items():
            if value is not None and nudged and (moved := nudged.outputs[key]) is not None:
                earlier = [found for run in usual if (found := run.outputs[key]) is not None]
                if tolerance := large_value_tolerance(value, moved, earlier, self._tolerance):
                    tolerances[key] = tolerance
        return tolerances

    def _is_out_of_range(self, large: CompletedRun, usual: CompletedRun) -> bool:
        with suppress(RunFailedError):
            one, other = map(self._reference.trace_of, (large, usual))
            if one and other:
                graph = self._reference.model.graph
                return is_out_of_range(graph, one, other, self._tolerance.is_lossy)
        return False

    def _divergence(
        self, run: CompletedRun, answer: Outputs | TflspError, keys: Sequence[str]
    ) -> FirstDivergence | None:
        if isinstance(answer, TflspError) or not (shared := [key for key in keys if key in answer]):
            return None
        tracer = self._reference.tracer(values_of(run.inputs))
        # The verdict stands even if a model fails with probes in it.
        with suppress(RunFailedError):
            return self._other.first_divergence(tracer, self._inputs_of_other(run), shared)
        return None


def _judge(
    runs: Sequence[CompletedRun],
    answers: Sequence[Outputs | TflspError],
    tolerances: Mapping[str, Tolerance],
) -> dict[str, Agreement]:
    """Return the verdict on each output of `tolerances`, over these runs of the reference."""
    if failure := next((answer for answer in answers if isinstance(answer, TflspError)), None):
        return dict.fromkeys(tolerances, not_running(failure))
    outputs = [answer for answer in answers if not isinstance(answer, TflspError)]
    return {
        key: agreement_of([run.outputs[key] for run in runs], [o[key] for o in outputs], tolerance)
        if key in outputs[0]
        else Agreement(False, "the other model has no such output")
        for key, tolerance in tolerances.items()
    }


def not_running(failure: TflspError) -> Agreement:
    """Return the verdict on an output of a model that fails where the reference runs."""
    return Agreement(False, f"the result does not run: {failure}")
