"""The one inference that needs more than its inputs' types.

In `Reshape(x, [Shape(x)[0], -1])` TensorFlow sees that two unknown dimensions are the same one,
and cancels them. To let it, such a node is built again on copies of its real ancestors.
"""

import math
from collections.abc import Callable
from typing import Any

from tflsp.engine.jobs.native import OpError
from tflsp.engine.jobs.purity import SHAPE_READERS
from tflsp.engine.jobs.shapes import Outcome, Shapes, Value, refusal
from tflsp.graph.ops import Binding, Port
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import element_count
from tflsp.syntax.nodes import Node

# An input: the node and output that feed it, and its value. Without a node, the number only
# tells one function argument from another.
Source = tuple[Node | None, int, Value]


def may_cancel(node: Node, inputs: tuple[Value, ...], outcome: Outcome) -> bool:
    if node.op != "Reshape" or not outcome.is_built or not outcome.values or not inputs[1].symbolic:
        return False
    before, after = inputs[0].type.shape, outcome.values[0].type.shape
    if before is None or after is None or -1 not in before or -1 not in after:
        return False
    return after.count(-1) > 1 or abs(math.prod(before)) != abs(math.prod(after))


class Ancestry:
    """Copies of the nodes through which unknown dimensions flow."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._built: dict[tuple[Any, ...], list[Any]] = {}
        self._current: dict[Node, list[Any]] = {}

    def forget_graph(self) -> None:
        """Call after an edit. Copies whose ancestors did not change are found again."""
        self._current = {}

    def infer(
        self,
        node: Node,
        describe: Callable[[Node], tuple[Binding | None, list[Source], Outcome]],
        use_recorded: bool,
    ) -> Outcome:
        def needs(item: Node) -> list[Node]:
            _, sources, outcome = describe(item)
            if item in self._current or not outcome.is_built:
                return []
            return [source for source, _, value in sources if source and _carries_unknowns(value)]

        *ancestors, _ = dependency_order([node], needs)[0]
        for ancestor in ancestors:
            if ancestor not in self._current:
                self._current[ancestor] = self._copy(ancestor, *describe(ancestor))
        binding, sources, outcome = describe(node)
        assert binding is not None and outcome.values is not None
        try:
            (tensor,) = self._add(node, binding, sources, outcome)
        except OpError as error:
            return self._shapes.faulty(binding, [value for *_, value in sources], refusal(error))
        value = self._shapes.reshaped(outcome.values[0], self._shapes.graph.shape(tensor))
        return self._shapes.with_recorded(node, (value,), use_recorded)

    def _copy(
        self, node: Node, binding: Binding | None, sources: list[Source], outcome: Outcome
    ) -> list[Any]:
        values = outcome.values or ()
        is_visible = node.op in SHAPE_READERS or all(value.tensor is not None for value in values)
        # A hidden value must stay hidden: the copy may not be something TensorFlow could run.
        is_runnable = all(value.tensor is not None for *_, value in sources)
        if binding is not None and outcome.is_built and (is_visible or not is_runnable):
            try:
                return self._add(node, binding, sources, outcome)
            except OpError:
                pass
        key = (node.name, values)
        if key not in self._built:
            self._built[key] = [
                self._shapes.stand_in(value, value.type.dtype) if value.type.dtype else None
                for value in values
            ]
        return self._built[key]

    def _add(
        self, node: Node, binding: Binding, sources: list[Source], outcome: Outcome
    ) -> list[Any]:
        ports = binding.inputs or ()
        given = [self._tensor(source, port) for source, port in zip(sources, ports, strict=True)]
        key = (node.name, node.op, node.attrs.wire, outcome.values, *map(id, given))
        if key not in self._built:
            tensors = self._shapes.add(node, binding, given)
            for tensor, value in zip(tensors, outcome.values or (), strict=True):
                self._shapes.graph.set_shape(tensor, value.type.shape)
            self._built[key] = tensors
        return self._built[key]

    def _tensor(self, source: Source, port: Port) -> Any:
        producer, index, value = source
        copies = self._current.get(producer, []) if producer and _carries_unknowns(value) else []
        if copies and copies[index] is not None:
            return copies[index]
        if value.tensor is not None or not _carries_unknowns(value):
            return self._shapes.tensor(value, port)
        key = (value, port, index)
        if key not in self._built:
            self._built[key] = [self._shapes.stand_in(value, port.dtype)]
        return self._built[key][0]


def _carries_unknowns(value: Value) -> bool:
    shape = value.type.shape
    return value.symbolic or (shape is not None and element_count(shape) is None)
