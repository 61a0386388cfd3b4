"""The result of `run`, with its JSON and text forms."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tflsp.analysis.signatures.signature_graph import InlinedNode, InlinedTensor, SignatureGraph
from tflsp.checkpoint.archives import has_trailing_zero, write_npz
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.execution.comparison.agreement import Agreement
from tflsp.execution.comparison.first_divergence import FirstDivergence
from tflsp.execution.comparison.layer_comparison import AddedError, layer_names
from tflsp.execution.inputs.feeds import FedInput
from tflsp.execution.profiling import Profile
from tflsp.execution.tracing.first_nonfinite import FirstNonfinite
from tflsp.execution.tracing.trace import TracedTensor
from tflsp.execution.tracing.tracer import location_of
from tflsp.files.open import OpenedModel
from tflsp.files.save import write_output
from tflsp.graph.statistics import Statistics
from tflsp.graph.tensors import TensorType, dtype_name
from tflsp.graph.value_text import VALUES_SHOWN, array_text, json_values
from tflsp.support.columns import aligned
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name

_CLASSES_SHOWN = 5
_ROWS_SHOWN = 4
_ERRORS_SHOWN = 12


class RunOutput(NamedTuple):
    """An output with its type as computed. In a branch that was not taken, it has no `value`."""

    tensor: InlinedTensor
    type: TensorType
    value: Array | None
    statistics: Statistics

    @property
    def top_classes(self) -> list[list[tuple[int, float]]]:
        """The likeliest classes with their probabilities, if each row is a probability vector.

        It has the first rows only.
        """
        value, (least, _, _, nonfinite) = self.value, self.statistics
        if value is None or "float" not in dtype_name(self.type.dtype) or least is None:
            return []
        if nonfinite or least < 0 or not value.ndim or value.shape[-1] < 2:
            return []
        rows = value.reshape(-1, value.shape[-1])
        if len(rows) > len(value) or np.abs(rows.sum(1, dtype=float) - 1).max() > (
            2e-2 if value.itemsize == 2 else 1e-3
        ):
            return []
        return [
            [(int(i), float(row[i])) for i in np.argsort(-row, kind="stable")[:_CLASSES_SHOWN]]
            for row in rows[:_ROWS_SHOWN].astype(float)
        ]

    def to_json(self) -> dict[str, object]:
        first = None if self.value is None else self.value.flat[:VALUES_SHOWN].tolist()
        return {
            **self.type.to_json(),
            **self.statistics.to_json(),
            "values": first and json_values(first),
            "top_classes": [
                [{"class": index, "probability": share} for index, share in row]
                for row in self.top_classes
            ],
        }


@dataclass(frozen=True)
class RunReport:
    """The inputs and outputs by key or name, and what explains them.

    `tensors` is None unless the run was traced, and `agreements` unless it was against another
    model, and `added_errors` unless that is quantized. Every node is one of `graph`, the
    model's own.
    """

    graph: SignatureGraph
    inputs: dict[str, FedInput]
    outputs: dict[str, RunOutput]
    notes: list[str]
    tensors: list[TracedTensor] | None = None
    first_nonfinite: FirstNonfinite | None = None
    agreements: dict[str, Agreement] | None = None
    first_divergence: FirstDivergence | None = None
    profile: Profile | None = None
    added_errors: list[AddedError] | None = None

    @property
    def values(self) -> dict[str, Array | None]:
        """Each output's array; None in a branch that was not taken."""
        return {key: output.value for key, output in self.outputs.items()}

    @property
    def is_sound(self) -> bool:
        """Whether the outputs are finite, and agree with the other model's."""
        is_shown = self.agreements is None or any(a.agrees for a in self.agreements.values())
        return is_shown and not self._has_fault

    @property
    def status(self) -> int:
        """1 for a NaN or a difference, 2 if no output could be compared, and otherwise 0."""
        return 0 if self.is_sound else 1 if self._has_fault else 2

    @property
    def _has_fault(self) -> bool:
        differs = any(found.differs for found in (self.agreements or {}).values())
        return differs or any(output.statistics.nonfinite for output in self.outputs.values())

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "inputs": {key: fed.to_json() for key, fed in self.inputs.items()},
            "outputs": {key: output.to_json() for key, output in self.outputs.items()},
            "notes": self.notes,
            "first_nonfinite": self.first_nonfinite and self.first_nonfinite.to_json(),
            "first_divergence": self.first_divergence and self.first_divergence.to_json(),
        }
        for key, (agrees, finding, largest) in (self.agreements or {}).items():
            difference = None if largest is None else json_values(largest)
            found["outputs"][key] |= {
                "agrees": agrees,
                "finding": finding,
                "difference": difference,
            }
        if self.added_errors is not None:
            found["added_errors"] = [entry.to_json() for entry in self.added_errors]
        if self.tensors is not None:
            found["tensors"] = [tensor.to_json() for tensor in self.tensors]
        if self.profile is not None:
            found["profile"] = self.profile.to_json()
        return found

    def lines(self) -> Iterator[str]:
        """Yield the text for the user, without the notes. Its findings come last."""
        for key, fed in self.inputs.items():
            yield f"input {key}: {fed}"
        if self.tensors is not None:
            yield from ("", *_trace_lines(self.tensors), "")
        for key, output in self.outputs.items():
            yield from _output_lines(key, output)
            if agreement := (self.agreements or {}).get(key):
                yield f"  {agreement.verdict}: {agreement.finding}"
        if self.profile is not None:
            yield from ("", *self.profile.lines())
        if nonfinite := self.first_nonfinite:
            yield ""
            yield f"{nonfinite.title}: {nonfinite.message}"
            yield from self._location_lines(nonfinite.node)
            if nonfinite.source:
                yield f"  made in Python at {nonfinite.source}"
            rows = [("reads", t.tensor.node.node.name, str(t)) for t in nonfinite.inputs]
            verb = "gives" if nonfinite.kind == "op" else "holds"
            yield from aligned([*rows, (verb, nonfinite.node.node.name, str(nonfinite.result))])
        if divergence := self.first_divergence:
            yield ""
            yield f"first divergence: {divergence.message}"
            yield from self._location_lines(divergence.node)
            rows = [
                (layer.name, f"{largest:.3g}", f"{relative:.3g}")
                for layer, (largest, relative) in divergence.layers
            ]
            yield from aligned([("layer", "difference", "relative"), *rows] if rows else [])
        if self.added_errors:
            yield from _added_error_lines(self.added_errors)

    def _location_lines(self, node: InlinedNode) -> list[str]:
        location = location_of(self.graph, node)
        return [f"  at {location}"] if location else []

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __repr__(self) -> str:
        return f"<tflsp run of {self.graph.snapshot.model.label}: {', '.join(self.outputs)}>"

    def save(self, path: Path, *sources: OpenedModel) -> None:
        """Write the outputs that have values as an `.npz` file, each under its key or name."""
        require_archive_name(path)
        content = io.BytesIO()
        values = ((key, value) for key, value in self.values.items() if value is not None)
        write_npz(content, ((key, _portable(key, value)) for key, value in values))
        write_output(path, content.getvalue(), *sources)


def require_archive_name(path: Path) -> None:
    """Raise unless a path ends in `.npz`, so that saving outputs cannot replace a model."""
    if path.suffix.lower() != ".npz":
        raise TflspError(f"the outputs are saved as an .npz file, so {path} must end in .npz")


def _portable(key: str, value: Array) -> Array:
    """Return an output in a dtype that NumPy reads back by itself; raise if it would be cut."""
    if value.dtype == object and has_trailing_zero(value):
        raise TflspError(
            f"a string of the output {quoted(key)} ends in a zero byte, which .npz would lose;"
            f" choose other {option_name('outputs')}, or take the value from tflsp.run in Python"
        )
    return value.astype("float32") if value.dtype.name == "bfloat16" else value


def _output_lines(key: str, output: RunOutput) -> Iterator[str]:
    if output.value is None:
        yield f"output {key}: not run, as its branch was not taken"
        return
    yield f"output {key}: {output.type} {output.statistics}".rstrip()
    yield f"  {array_text(output.value)}"
    for index, row in enumerate(output.top_classes):
        classes = ", ".join(f"{number} ({share:.3g})" for number, share in row)
        yield f"  top classes of row {index}: {classes}"


def _added_error_lines(errors: Sequence[AddedError]) -> Iterator[str]:
    rows = [
        (" + ".join(layer_names(layers)), f"{added:+.2%}", f"{error:.2%}")
        for layers, error, added in errors[:_ERRORS_SHOWN]
    ]
    some = f" (the first {len(rows)} of {len(errors)})" if len(rows) < len(errors) else ""
    yield from ("", f"layers by the quantization error that each adds{some}:")
    yield from aligned([("layer", "added", "error"), *rows])


def _trace_lines(tensors: Sequence[TracedTensor]) -> Iterator[str]:
    """Yield a line for each tensor, under a heading each time that the function changes."""
    rows = [(t.label.partition("@")[0], t.tensor.node.op, t.text_with_rounds) for t in tensors]
    body = None
    for tensor, line in zip(tensors, aligned(rows), strict=True):
        if tensor.tensor.node.body is not body:
            body = tensor.tensor.node.body
            yield "top level:" if body.name is None else f"@{body.name}:"
        yield line
