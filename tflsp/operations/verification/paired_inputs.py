"""Gives the original graph and the result the same values, under each one's names."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tflsp.analysis.snapshot import Snapshot
from tflsp.engine.protocol import Array, Feeds
from tflsp.execution.made_up_values import FallbackShape, as_dtype, made_up_input, made_up_variable
from tflsp.execution.runner import Input, Runner
from tflsp.graph.tensors import (
    Shape,
    TensorType,
    dtype_name,
    dtype_number,
    format_shape,
    merge_shapes,
    shapes_agree,
)
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node
from tflsp.transforms.expected_changes import ExpectedChanges
from tflsp.variables.restores import variable_type
from tflsp.variables.values import VariableValues


class Side(NamedTuple):
    """The original or the result, analysed and ready to run."""

    snapshot: Snapshot
    runner: Runner

    def shape_of(self, fed: Input) -> Shape:
        found = self.snapshot.input_type(self.runner.graph, self.runner.graph.body, fed.name)
        return (found or TensorType()).shape


class Trial(NamedTuple):
    """One set of feeds for each graph."""

    original: Feeds
    result: Feeds


class PairedVariables(NamedTuple):
    """The variables' values for each graph. `made_up` names those that no checkpoint holds."""

    original: dict[Node, Array]
    result: dict[Node, Array]
    made_up: list[str]


class PairedInputs:
    """The inputs and variables of both graphs, paired by their names in the original."""

    def __init__(
        self, original: Side, result: Side, expected: ExpectedChanges, ports: Mapping[str, int]
    ) -> None:
        """`ports` says which output of a node of the original became a result's placeholder."""
        self._original, self._result = original, result
        self._expected = expected
        # By a node's name and port in the original: the input of each graph that has it.
        self._inputs: dict[tuple[str, int], dict[Side, Input]] = {}
        for side in (original, result):
            with_many_outputs = {fed.node for fed in side.runner.inputs if fed.port}
            for fed in side.runner.inputs:
                name = self._original_name(side, fed.node)
                port = fed.port if fed.node in with_many_outputs else ports.get(name, 0)
                self._inputs.setdefault((name, port), {})[side] = fed

    def trial(self, fallback: FallbackShape, number: int) -> Trial:
        """Return made-up feeds, which are the same whenever `number` is."""
        feeds: dict[Side, dict[str, Array]] = {self._original: {}, self._result: {}}
        for (name, _), inputs in self._inputs.items():
            values = self._values(name, inputs, fallback, number)
            for (side, fed), value in zip(inputs.items(), values, strict=True):
                feeds[side][fed.name] = value
        return Trial(feeds[self._original], feeds[self._result])

    def describe(self, trial: Trial) -> list[str]:
        """Return the original's inputs with the types that they are fed: `"x" float32[2,3]`."""
        described = []
        for (name, port), inputs in self._inputs.items():
            if fed := inputs.get(self._original):
                label = quoted(f"{name}:{port}" if port else name)
                shape = format_shape(trial.original[fed.name].shape)
                described.append(f"{label} {dtype_name(fed.dtype)}{shape}")
        return described

    def variables(self, stored: VariableValues) -> PairedVariables:
        """Return the original's `stored` values for both graphs, and make up those it lacks."""
        paired = PairedVariables({}, {}, [])
        by_name: dict[str, Array] = {}
        for side, values in ((self._original, paired.original), (self._result, paired.result)):
            for variable in side.runner.variables:
                name = self._original_name(side, variable)
                if name not in by_name:
                    original = self._original.runner.graph.body.by_name.get(name)
                    value = None if original is None else stored.get(original)
                    if value is None:
                        value = made_up_variable(variable, name, variable_type(variable))
                        paired.made_up.append(name)
                    by_name[name] = value
                values[variable] = by_name[name]
        return paired

    def _values(
        self, name: str, inputs: dict[Side, Input], fallback: FallbackShape, number: int
    ) -> list[Array]:
        """Return a value for each of `inputs`, which stand for one tensor."""
        if name in self._expected.fixed:
            return [np.array(self._expected.fixed[name])] * len(inputs)
        shapes = [side.shape_of(fed) for side, fed in inputs.items()]
        first, last = shapes[0], shapes[-1]
        shape = merge_shapes(first, last) if shapes_agree(first, last) else last
        (snapshot, runner), fed = next(iter(inputs.items()))
        dtypes = [dtype_name(each.dtype) for each in inputs.values()]
        if self._expected.input_range and dtypes == ["float32", "quint8"]:
            # The result takes 8-bit levels, and the original the floats that they stand for.
            low, high = self._expected.input_range
            fed = fed._replace(dtype=dtype_number("DT_UINT8"))
            levels = made_up_input(snapshot, runner.graph, fed, shape, fallback, number)
            floats = np.asarray(low + levels * ((high - low) / 255), "float32")
            return [floats, as_dtype(levels, "quint8")]
        return [made_up_input(snapshot, runner.graph, fed, shape, fallback, number)] * len(inputs)

    def _original_name(self, side: Side, node: Node) -> str:
        former_names = self._expected.former_names if side is self._result else {}
        return former_names.get(node.name, node.name)
