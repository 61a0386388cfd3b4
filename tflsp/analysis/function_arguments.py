"""The shapes that a function's arguments have at its calls."""

from collections import defaultdict
from collections.abc import Iterator

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import CALL_OPS, CASE_OPS, IF_OPS, WHILE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import data_inputs
from tflsp.graph.tensors import Shape, TensorType, shape_from_proto
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto

# Ops that pass their inputs on unchanged, and how many they keep for themselves first.
_LEADING_INPUTS = dict.fromkeys(CALL_OPS, 0) | dict.fromkeys(IF_OPS | CASE_OPS, 1)


def calls_in(graph: Graph, body: Body) -> Iterator[tuple[Node, Body]]:
    """Each node that names a function, as its op or in an attr, with that function."""
    if graph.functions:
        for node, _, name in body.function_attrs:
            if name in graph.functions:
                yield node, graph.functions[name]
        if not graph.functions.keys().isdisjoint(body.op_names):
            yield from ((n, graph.functions[n.op]) for n in body.nodes if n.op in graph.functions)


_Given = tuple[TensorType | None, ...]


class CallSites:
    """`made_in` lists each body's calls. `earlier` is the same for the graph before an edit."""

    def __init__(self, snapshot: Snapshot, graph: Graph, earlier: "CallSites | None") -> None:
        self._snapshot = snapshot
        self._graph = graph
        bodies = (graph.body, *graph.functions.values())
        self.made_in = {body: list(calls_in(graph, body)) for body in bodies}
        self._given: dict[Body, list[_Given]] = defaultdict(list)
        self._arguments: dict[Body, tuple[list[_Given], tuple[TensorType, ...]]] = {}
        self._earlier_arguments = earlier._arguments if earlier else {}

    def waves(self) -> list[list[Body]]:
        """Each body comes in a later wave than its callers, recursion aside."""
        callers = defaultdict(list)
        for body, calls in self.made_in.items():
            for _, callee in calls:
                callers[callee].append(body)
        depths: dict[Body, int] = {}
        waves = defaultdict(list)
        for body in dependency_order(self.made_in, callers.__getitem__)[0]:
            depths[body] = 1 + max([depths.get(caller, 0) for caller in callers[body]], default=0)
            waves[depths[body]].append(body)
        return [waves[depth] for depth in sorted(waves)]

    def note(self, body: Body) -> None:
        """Record the calls in a body that has been inferred."""
        for node, callee in self.made_in[body]:
            given: _Given = ()
            if node.op in WHILE_OPS:
                # A shape may change between iterations; only the loop's outputs hold for all.
                given = self._snapshot.outputs(self._graph, node) or ()
            elif node.op in _LEADING_INPUTS or node.op == callee.name:
                data = data_inputs(node)
                passed = data[_LEADING_INPUTS.get(node.op, 0) :]
                given = tuple([self._snapshot.input_type(self._graph, body, s) for s in passed])
            self._given[callee].append(given)

    def arguments_of(self, body: Body) -> tuple[TensorType, ...]:
        calls = self._given[body].copy()
        known = self._earlier_arguments.get(body)
        if known is None or known[0] != calls:
            known = calls, _agreed_arguments(body.function, calls)
        self._arguments[body] = known
        return known[1]


def _agreed_arguments(function: Proto, calls: list[_Given]) -> tuple[TensorType, ...]:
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
