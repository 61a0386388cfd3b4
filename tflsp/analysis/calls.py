"""The shapes that a function's arguments have at its calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.order import dependency_order
from tflsp.graph.references import CALL_OPS
from tflsp.graph.tensors import Shape, TensorType, shape_from_proto
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto

# Ops that pass their inputs on unchanged, and how many they keep for themselves first.
_LEADING_INPUTS = {
    **dict.fromkeys(CALL_OPS, 0),
    "If": 1,
    "StatelessIf": 1,
    "Case": 1,
    "StatelessCase": 1,
}
_LOOPS = ("While", "StatelessWhile")


def calls_in(graph: Graph, body: Body) -> Iterator[tuple[Node, Body]]:
    """Each node that names a function, as its op or in an attr, with that function."""
    if graph.functions:
        for node, name in body.function_attrs:
            if name in graph.functions:
                yield node, graph.functions[name]
        if not body.op_names.isdisjoint(graph.functions):
            yield from ((n, graph.functions[n.op]) for n in body.nodes if n.op in graph.functions)


def callers_first(graph: Graph) -> list[Body]:
    bodies = [graph.body, *graph.functions.values()]
    callers = defaultdict(list)
    for body in bodies:
        for _, callee in calls_in(graph, body):
            callers[callee].append(body)
    return dependency_order(bodies, callers.__getitem__)[0]


class CallSites:
    def __init__(self, snapshot: Snapshot, graph: Graph) -> None:
        self._snapshot = snapshot
        self._graph = graph
        self._given: dict[Body, list[Sequence[TensorType | None]]] = defaultdict(list)

    def note(self, body: Body) -> None:
        """Record the calls in a body that has been inferred."""
        for node, callee in calls_in(self._graph, body):
            given: Sequence[TensorType | None] = ()
            if node.op in _LOOPS:
                # A shape may change between iterations; only the loop's outputs hold for all.
                given = self._snapshot.outputs(self._graph, node) or ()
            elif node.op in _LEADING_INPUTS or node.op == callee.name:
                data = [spelling for spelling in node.inputs if not spelling.startswith("^")]
                passed = data[_LEADING_INPUTS.get(node.op, 0) :]
                given = [self._snapshot.input_type(self._graph, body, name) for name in passed]
            self._given[callee].append(given)

    def arguments_of(self, body: Body) -> tuple[TensorType, ...]:
        function: Proto = body.function
        calls = self._given[body]
        types = []
        for index, argument in enumerate(function.signature.input_arg):
            given = [(call[index] if index < len(call) else None) or TensorType() for call in calls]
            shape = _common_shape([tensor.shape for tensor in given])
            handles = {tensor.handle for tensor in given}
            handle = handles.pop() if len(handles) == 1 else ()
            recorded = _recorded_shape(function, index) if shape is None else shape
            types.append(TensorType(argument.type, recorded, handle))
        return tuple(types)


def _common_shape(shapes: list[Shape]) -> Shape:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len({len(shape) for shape in known}) != 1:
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*known, strict=True))


def _recorded_shape(function: Proto, index: int) -> Shape:
    shapes = []
    if index in function.arg_attr and RECORDED_SHAPES_ATTR in function.arg_attr[index].attr:
        shapes = function.arg_attr[index].attr[RECORDED_SHAPES_ATTR].list.shape
    elif "_input_shapes" in function.attr:
        shapes = function.attr["_input_shapes"].list.shape[index:]
    shape = shape_from_proto(shapes[0]) if shapes else None
    return shape if min(shape or (0,)) >= -1 else None
