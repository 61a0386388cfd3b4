"""Giving the original and the result the same values, under each one's names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tflsp.graph.tensors import (
    TensorType,
    dtype_name,
    dtype_number,
    format_shape,
    merge_shapes,
    shapes_agree,
)
from tflsp.run.inputs import Guess, as_dtype, made_up_variable, sample
from tflsp.run.runner import Program, assignment_name, feed_name
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node
from tflsp.transforms.expected_changes import ExpectedChanges
from tflsp.variables.restores import variable_type
from tflsp.variables.values import StoredValues

Feeds = dict[str, Any]
Setup = list[tuple[Feeds, list[str]]]


class Feeder:
    """`ports` says which output of a node in the original an input of the result stands for."""

    def __init__(
        self, before: Program, after: Program, intent: ExpectedChanges, ports: Mapping[str, int]
    ) -> None:
        self._programs = before, after
        self._intent = intent
        # For each tensor of the original, what each side has in its place.
        self._tensors: dict[tuple[str, int], dict[int, tuple[Node, int, TensorType]]] = {}
        for side, program in enumerate(self._programs):
            for node, outputs in program.sources.items():
                name = self._former_name(side, node)
                first = ports.get(name, 0) if len(outputs) == 1 else 0
                for port, tensor in enumerate(outputs):
                    sides = self._tensors.setdefault((name, first + port), {})
                    sides[side] = node, port, tensor

    def trial(self, guess: Guess, number: int) -> tuple[Feeds, Feeds]:
        feeds: tuple[Feeds, Feeds] = {}, {}
        for (name, _), sides in self._tensors.items():
            first = min(sides)
            node, port, tensor = sides[first]
            for *_, other in sides.values():
                if shapes_agree(tensor.shape, other.shape):
                    tensor = tensor._replace(shape=merge_shapes(tensor.shape, other.shape))
                else:
                    tensor = tensor._replace(shape=other.shape)
            values = sample(self._programs[first], node, port, tensor, guess, number)
            if name in self._intent.fixed:
                values = np.array(self._intent.fixed[name])
            given = dict.fromkeys(sides, values)
            dtypes = [dtype_name(held.dtype) for *_, held in sides.values()]
            if self._intent.input_range and dtypes == ["float32", "quint8"]:
                given = self._in_8_bits(node, port, tensor, guess, number)
            for side, (node, port, _) in sides.items():
                feeds[side][feed_name(node, port)] = given[side]
        return feeds

    def describe(self, feeds: Feeds) -> list[str]:
        """The original's inputs, with the shapes that they were given."""
        described = []
        for (name, port), sides in self._tensors.items():
            if 0 in sides:
                node, index, tensor = sides[0]
                shape = format_shape(feeds[feed_name(node, index)].shape)
                described.append(
                    (f"{name}:{port}" if port else name, dtype_name(tensor.dtype) + shape)
                )
        return [f"{quoted(name)} {kind}" for name, kind in described]

    def setups(self, stored: StoredValues) -> tuple[list[Setup], list[str]]:
        """What each side runs first, and the variables whose values had to be made up."""
        values, made_up, setups = {}, [], []
        for side, program in enumerate(self._programs):
            feeds = {}
            for variable in program.variables:
                name = self._former_name(side, variable)
                if name not in values:
                    original = self._programs[0].graph.body.by_name.get(name)
                    values[name] = None if original is None else stored.get(original)
                if values[name] is None:
                    values[name] = made_up_variable(variable, name, variable_type(variable))
                    made_up.append(name)
                feeds[feed_name(variable)] = values[name]
            assignments = list(map(assignment_name, program.variables))
            steps = [(feeds, assignments), ({}, [node.name for node in program.initializers])]
            setups.append([step for step in steps if step[1]])
        return setups, made_up

    def _former_name(self, side: int, node: Node) -> str:
        return self._intent.former_names.get(node.name, node.name) if side else node.name

    def _in_8_bits(
        self, node: Node, port: int, tensor: TensorType, guess: Guess, number: int
    ) -> dict[int, Any]:
        assert self._intent.input_range is not None
        low, high = self._intent.input_range
        tensor = tensor._replace(dtype=dtype_number("DT_UINT8"))
        levels = sample(self._programs[0], node, port, tensor, guess, number)
        floats = np.asarray(low + levels * ((high - low) / 255), "float32")
        return {0: floats, 1: as_dtype(levels, "quint8")}
