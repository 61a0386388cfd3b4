"""A graph's summary, as JSON and as text."""

import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tflsp.graph.tensors import TensorType, dtype_enum, dtype_name
from tflsp.support.names import quoted
from tflsp.support.wording import plural

_WIDTH = 100
_WIDEST_NAME_COLUMN = 60


class NodeSummary(NamedTuple):
    """A node with the type of its first output or of its value. A `role` sets it aside."""

    name: str
    op: str
    type: TensorType | None
    role: str | None = None

    def to_json(self) -> dict[str, object]:
        dtype, shape, _ = self.type or TensorType()
        return {
            "name": self.name,
            "op": self.op,
            "dtype": dtype_name(dtype) if dtype else None,
            "shape": None if shape is None else list(shape),
            "role": self.role,
        }


@dataclass(frozen=True)
class Summary:
    """What `tflsp summarize` reports. Every count but `nodes` includes the functions."""

    path: str
    nodes: int
    functions: int
    function_nodes: int
    inputs: list[NodeSummary]
    pipelines: list[NodeSummary]
    outputs: list[NodeSummary]
    variables: list[NodeSummary]
    const_parameters: int
    variable_parameters: int
    control_edges: int
    devices: dict[str, int]
    ops: dict[str, int]
    invalid_inputs: list[tuple[str, str]]

    def to_json(self) -> dict[str, object]:
        return {
            "nodes": self.nodes,
            "functions": self.functions,
            "inputs": [entry.to_json() for entry in self.inputs],
            "pipelines": [entry.to_json() for entry in self.pipelines],
            "outputs": [entry.to_json() for entry in self.outputs],
            "variables": [entry.to_json() for entry in self.variables],
            "const_parameters": self.const_parameters,
            "variable_parameters": self.variable_parameters,
            "control_edges": self.control_edges,
            "devices": self.devices,
            "ops": self.ops,
            "invalid_inputs": [{"node": node, "input": s} for node, s in self.invalid_inputs],
        }

    def text(self) -> str:
        sections = (
            [self._headline()],
            _table(self.inputs, "possible input", "No inputs spotted."),
            _table(self.pipelines, "input pipeline node", ""),
            _table(_likely(self.outputs), "possible output", "No outputs spotted."),
            self._set_aside(),
            _table(self.variables, "variable", "No variables spotted."),
            self._counts(),
            (f"Invalid input {quoted(s)} for node {quoted(n)}" for n, s in self.invalid_inputs),
            self._op_counts(),
            self._benchmark_command(),
        )
        return "\n\n".join(filter(None, map("\n".join, sections)))

    def __str__(self) -> str:
        return self.text()

    def _headline(self) -> str:
        headline = f"{self.path}: {_counted(self.nodes, 'node')}"
        if self.functions:
            headline += f", and {self.function_nodes} in {_counted(self.functions, 'function')}"
        return headline

    def _set_aside(self) -> Iterator[str]:
        by_role: dict[str, list[str]] = {}
        for entry in self.outputs:
            if entry.role is not None:
                by_role.setdefault(entry.role, []).append(_shown(entry.name))
        for role, names in by_role.items():
            example = ", such as" if len(names) > 1 else ":"
            yield f"Set aside {_counted(len(names), f'{role} node')}{example} {names[0]}"

    def _counts(self) -> Iterator[str]:
        yield (
            f"Found {_with_magnitude(self.const_parameters)} const parameters,"
            f" {_with_magnitude(self.variable_parameters)} variable parameters,"
            f" and {self.control_edges} control_edges"
        )
        for device, count in self.devices.items():
            yield f"{_counted(count, 'node')} assigned to device '{_shown(device)}'"

    def _op_counts(self) -> list[str]:
        # No-break spaces keep each count on the line of its op.
        counts = ", ".join(f"{count}\xa0{_shown(op)}" for op, count in self.ops.items())
        lines = textwrap.wrap(f"Op types used: {counts}", _WIDTH, subsequent_indent="  ")
        return [line.replace("\xa0", " ") for line in lines if counts]

    def _benchmark_command(self) -> Iterator[str]:
        inputs = [entry for entry in _likely(self.inputs) if entry.op != "PlaceholderWithDefault"]
        outputs = _likely(self.outputs)
        if not inputs or not outputs:
            return
        types = [entry.type or TensorType() for entry in inputs]
        flags = {
            "graph": self.path,
            "input_layer": ",".join(entry.name for entry in inputs),
            "input_layer_type": ",".join(_native_dtype(kind.dtype) for kind in types),
            "input_layer_shape": ":".join(",".join(map(str, kind.shape or ())) for kind in types),
            "output_layer": ",".join(entry.name for entry in outputs),
        }
        yield "To use with tensorflow/tools/benchmark:benchmark_model try these arguments:"
        yield "bazel run tensorflow/tools/benchmark:benchmark_model -- --show_flops " + " ".join(
            f"--{flag}={shlex.quote(_shown(value))}" for flag, value in flags.items()
        )


def _likely(entries: list[NodeSummary]) -> list[NodeSummary]:
    return [entry for entry in entries if entry.role is None]


def _table(entries: list[NodeSummary], noun: str, if_none: str) -> Iterator[str]:
    yield f"Found {_counted(len(entries), noun)}:" if entries else if_none
    names = [_shown(entry.name) for entry in entries]
    types = [str(entry.type or "?") for entry in entries]
    name_width = min(max(map(len, names), default=0), _WIDEST_NAME_COLUMN)
    type_width = max(map(len, types), default=0)
    for entry, name, kind in zip(entries, names, types, strict=True):
        role = f" ({entry.role})" if entry.role else ""
        yield f"  {name:<{name_width}}  {kind:<{type_width}}  {_shown(entry.op)}{role}"


def _shown(name: str) -> str:
    return name if name.isprintable() else quoted(name)


def _counted(count: int, noun: str) -> str:
    """Return a count without separators, as `summarize_graph` writes it."""
    return f"{count} {plural(count, noun)}"


def _with_magnitude(count: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if size <= count < 10**18:
            return f"{count} ({count / size:.2f}{letter})"
    return str(count)


def _native_dtype(dtype: int) -> str:
    value = dtype_enum().values_by_number.get(dtype)
    return "invalid" if value is None else str(value.name).removeprefix("DT_").lower()
