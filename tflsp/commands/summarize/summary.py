"""A graph's summary, as JSON and as text."""

import textwrap
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tflsp.analysis.signatures.example_features import Feature
from tflsp.commands.summarize.file_bytes import LargeConstant, Unneeded
from tflsp.commands.summarize.formatting import columns, type_json
from tflsp.commands.summarize.layer_table import LayerSummary, LayerTable
from tflsp.graph.body import Body
from tflsp.graph.order import execution_order
from tflsp.graph.tensors import TensorType
from tflsp.saved_model.meta_graph import Signature
from tflsp.saved_model.saved_functions import FunctionTrace
from tflsp.support.names import node_label, printable, quoted
from tflsp.support.wording import byte_size, plural

_WIDTH = 100
_MOST_FUNCTIONS = 20
_FEWEST_BYTES_SHOWN = 10_000


class NodeSummary(NamedTuple):
    """A node with the type of its first output or of its value.

    A `role`, such as `gradient`, says why it is not a likely input or output.
    """

    name: str
    op: str
    type: TensorType | None
    role: str | None = None

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, "op": self.op, **type_json(self.type), "role": self.role}


class PipelineSummary(NamedTuple):
    """A node that gives a training graph its data, with the type of each output."""

    name: str
    op: str
    outputs: tuple[TensorType, ...]

    def to_json(self) -> dict[str, object]:
        first = NodeSummary(self.name, self.op, self.outputs[0] if self.outputs else None)
        return first.to_json() | {"outputs": list(map(type_json, self.outputs))}

    def rows(self) -> Iterator[tuple[str, ...]]:
        for port, output in enumerate(self.outputs or ("?",)):
            yield f"{self.name}:{port}" if port else self.name, str(output), self.op


@dataclass(frozen=True)
class Summary:
    """What `tflsp summarize` reports. Every count but `nodes` includes the functions.

    `layers` are those of the signature `signature`, or without one, behind the likely outputs.
    `problems` say what is left out, and `remarks` what was chosen. `structure` has the bodies whose
    nodes are listed. The text of a model with signatures has its details only if it `shows_all`.
    """

    path: str
    kind: str
    producer: int
    tensorflow_version: str | None
    tags: list[str]
    signatures: dict[str, Signature]
    saved_functions: list[FunctionTrace]
    signature: str | None
    layer_table: LayerTable
    features: dict[str | None, dict[str, list[Feature]]]
    assets: list[str]
    nodes: int
    functions: int
    function_nodes: int
    inputs: list[NodeSummary]
    pipelines: list[PipelineSummary]
    outputs: list[NodeSummary]
    variables: list[NodeSummary]
    const_parameters: int
    variable_parameters: int
    control_edges: int
    devices: dict[str, int]
    ops: dict[str, int]
    invalid_inputs: list[tuple[str, str]]
    largest_constants: list[LargeConstant]
    unneeded: Unneeded | None
    is_keras_2: bool
    shows_all: bool = False
    problems: tuple[str, ...] = ()
    remarks: Sequence[str] = ()
    structure: Sequence[Body] | None = None

    @property
    def layers(self) -> Sequence[LayerSummary]:
        return self.layer_table.layers

    @property
    def status(self) -> int:
        return 0

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *self.problems]

    def to_json(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "producer": self.producer,
            "tensorflow_version": self.tensorflow_version,
            "tags": self.tags,
            "signatures": {key: entry.to_json() for key, entry in self.signatures.items()},
            "saved_functions": [function._asdict() for function in self.saved_functions],
            "signature": self.signature,
            "features": {
                key: [feature.to_json() for feature in features]
                for key, features in self.features.get(self.signature, {}).items()
            },
            **self.layer_table.to_json(),
            "largest_constants": [
                {"name": name, "function": function, **type_json(kind), "bytes": size}
                for name, function, kind, size in self.largest_constants
            ],
            "unneeded": self.unneeded and self.unneeded._asdict(),
            "keras_2": self.is_keras_2,
            "assets": self.assets,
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
            **({} if self.structure is None else _structure_json(self.structure)),
        }

    def lines(self) -> list[str]:
        return self.text().split("\n")

    def text(self) -> str:
        model = [self.layer_table.lines(self.signature), self._assets(), self._file_bytes()]
        endpoints = [
            _node_list(self.inputs, "possible input", "No inputs spotted."),
            self._pipelines(),
            _node_list(_likely(self.outputs), "possible output", "No outputs spotted."),
            self._set_aside(),
        ]
        # Without signatures, a TensorFlow 2 model's top level only saves and restores it.
        guesses = [] if self.saved_functions else endpoints
        details = [
            _node_list(self.variables, "variable", "No variables spotted."),
            self._counts(),
            self._op_counts(),
        ]
        if not self.signatures:
            body = [*guesses, *model, *details]
        elif self.shows_all:
            body = [*model, *endpoints, *details]
        else:
            body = [*model]
        sections = (
            [self._headline(), self._origin(), *self._keras_2_hint()],
            *(
                _signature(each, self.features.get(key, {}))
                for key, each in self.signatures.items()
            ),
            *self._feature_tables(),
            self._saved_functions(),
            *body,
            (f"Invalid input {quoted(s)} for node {quoted(n)}" for n, s in self.invalid_inputs),
            *map(_structure, self.structure or ()),
        )
        return "\n\n".join(filter(None, map("\n".join, sections)))

    def __str__(self) -> str:
        return self.text()

    def _headline(self) -> str:
        headline = f"{self.path}: {_counted(self.nodes, 'node')}"
        if self.functions:
            headline += f", and {self.function_nodes} in {_counted(self.functions, 'function')}"
        return headline

    def _origin(self) -> str:
        parts = [self.kind]
        if self.tags:
            parts.append(f"tags {printable(','.join(self.tags))}")
        if self.tensorflow_version:
            parts.append(f"written by TensorFlow {printable(self.tensorflow_version)}")
        return ", ".join([*parts, f"producer version {self.producer}"])

    def _feature_tables(self) -> Iterator[list[str]]:
        """Yield each set of features once, with the inputs that have it."""
        inputs: dict[tuple[Feature, ...], list[str]] = {}
        for signature, by_input in self.features.items():
            for key, features in by_input.items():
                where = (
                    printable(key)
                    if signature is None
                    else f"{printable(key)} of {printable(signature)}"
                )
                inputs.setdefault(tuple(features), []).append(where)
        for each, names in inputs.items():
            rows = columns([(feature.name, str(feature.type), feature.remark) for feature in each])
            yield [f"Features of the tf.train.Example in {', '.join(names)}:", *rows]

    def _saved_functions(self) -> Iterator[str]:
        if self.saved_functions and not self.signatures:
            yield "No signatures, so only tf.saved_model.load can call it. Its saved functions:"
            yield from columns([(str(each),) for each in self.saved_functions[:_MOST_FUNCTIONS]])
            if (more := len(self.saved_functions) - _MOST_FUNCTIONS) > 0:
                yield f"  and {more:,} more"

    def _keras_2_hint(self) -> Iterator[str]:
        if self.is_keras_2:
            yield "This is a Keras 2 save, which keras.models.load_model of Keras 3 refuses."
            yield "  Keras 2, from the package tf_keras:  tf_keras.models.load_model(folder)"
        if self.is_keras_2 and self.signature is not None:
            layer = f"keras.layers.TFSMLayer(folder, call_endpoint={quoted(self.signature)})"
            yield f"  Keras 3, for inference:              {layer}"

    def _file_bytes(self) -> Iterator[str]:
        large = [each for each in self.largest_constants if each.bytes >= _FEWEST_BYTES_SHOWN]
        if large:
            yield "The largest constants:"
            yield from columns(
                [
                    (node_label(name, function), str(kind), byte_size(size))
                    for name, function, kind, size in large
                ],
                right_aligned=range(2, 3),
            )
        yield from self.unneeded.lines() if self.unneeded else ()

    def _assets(self) -> Iterator[str]:
        if self.assets:
            yield f"Found {_counted(len(self.assets), 'asset')}:"
            yield from columns([(filename,) for filename in self.assets])

    def _pipelines(self) -> Iterator[str]:
        if self.pipelines:
            yield f"Found {_counted(len(self.pipelines), 'input pipeline node')}:"
            yield from columns([row for entry in self.pipelines for row in entry.rows()])

    def _set_aside(self) -> Iterator[str]:
        by_role: dict[str, list[str]] = {}
        for entry in self.outputs:
            if entry.role is not None:
                by_role.setdefault(entry.role, []).append(printable(entry.name))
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
            yield f"{_counted(count, 'node')} assigned to device '{printable(device)}'"

    def _op_counts(self) -> list[str]:
        # No-break spaces keep each count on the line of its op.
        counts = ", ".join(f"{count}\xa0{printable(op)}" for op, count in self.ops.items())
        lines = textwrap.wrap(f"Op types used: {counts}", _WIDTH, subsequent_indent="  ")
        return [line.replace("\xa0", " ") for line in lines if counts]


def _structure(body: Body) -> Iterator[str]:
    indent = "" if body.name is None else "  "
    if body.name is not None:
        yield f"function {printable(body.name)}({', '.join(map(printable, body.arguments))}):"
    for node in execution_order(body)[0]:
        inputs = ", ".join(map(printable, node.inputs))
        yield f"{indent}{printable(node.name)} ({printable(node.op)}): [{inputs}]"


def _structure_json(bodies: Sequence[Body]) -> dict[str, object]:
    def listed(body: Body) -> list[dict[str, object]]:
        return [{"name": n.name, "op": n.op, "inputs": n.inputs} for n in execution_order(body)[0]]

    functions = {body.name or "": listed(body) for body in bodies[1:]}
    return {"structure": listed(bodies[0]), "function_structure": functions}


def _likely(entries: list[NodeSummary]) -> list[NodeSummary]:
    return [entry for entry in entries if entry.role is None]


def _node_list(entries: list[NodeSummary], noun: str, if_none: str) -> Iterator[str]:
    yield f"Found {_counted(len(entries), noun)}:" if entries else if_none
    rows = [
        (name, str(kind or "?"), f"{op} ({role})" if role else op)
        for name, op, kind, role in entries
    ]
    yield from columns(rows)


def _signature(signature: Signature, examples: Container[str]) -> Iterator[str]:
    def type_text(side: str, key: str, type: TensorType) -> str:
        is_example = side == "input" and key in examples
        return str(type).replace("string", "Example") if is_example else str(type)

    yield f"Signature {printable(signature.key)}:"
    rows = [
        (side, key, type_text(side, key, tensor.type), ", ".join(tensor.components))
        for side, tensors in (("input", signature.inputs), ("output", signature.outputs))
        for key, tensor in tensors.items()
    ]
    yield from columns(rows)


def _counted(count: int, noun: str) -> str:
    """Return a count without separators, as `summarize_graph` writes it."""
    return f"{count} {plural(count, noun)}"


def _with_magnitude(count: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if size <= count < 10**18:
            return f"{count} ({count / size:.2f}{letter})"
    return str(count)
