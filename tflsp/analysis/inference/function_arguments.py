"""The shapes that a function's arguments have at its calls."""

from collections import defaultdict

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.body import Body
from tflsp.graph.facts import INPUT_SHAPES_ATTR, RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import WHILE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import data_inputs
from tflsp.graph.tensors import Shape, TensorType, common_shape, is_resource, shape_from_proto
from tflsp.syntax.schema import Proto

_Given = tuple[TensorType | None, ...]


class CallSites:
    """Collects what each call passes, and gives each function the types that fit all its calls."""

    def __init__(self, snapshot: Snapshot, graph: Graph, earlier: "CallSites | None") -> None:
        """`earlier` is that of the graph before an edit; its results are reused."""
        self._snapshot = snapshot
        self._graph = graph
        self._given: dict[Body, list[_Given]] = defaultdict(list)
        self._arguments: dict[str | None, tuple[object, tuple[TensorType, ...]]] = {}
        self._earlier_arguments = earlier._arguments if earlier else {}

    def by_call_depth(self) -> list[list[Body]]:
        """Return the bodies in groups, each in a later group than its callers, recursion aside."""
        graph = self._graph
        # Of functions with one name, calls reach only the last.
        bodies = dict.fromkeys([graph.body, *graph.functions.values()])

        def callers(body: Body) -> list[Body]:
            return [call.caller for call in graph.calls.made_to(body) if call.caller in bodies]

        depths: dict[Body, int] = {}
        groups = defaultdict(list)
        for body in dependency_order(bodies, callers)[0]:
            depths[body] = 1 + max([depths.get(caller, 0) for caller in callers(body)], default=0)
            groups[depths[body]].append(body)
        return [groups[depth] for depth in sorted(groups)]

    def record_calls_in(self, body: Body) -> None:
        """Record what the calls of a body pass. The body has been inferred."""
        for call in self._graph.calls.made_in(body):
            given: _Given = ()
            if call.first_input is not None:
                passed = data_inputs(call.node)[call.first_input :]
                given = tuple([self._snapshot.input_type(self._graph, body, s) for s in passed])
                if call.node.op in WHILE_OPS:
                    outputs = self._snapshot.outputs(self._graph, call.node) or ()
                    given = tuple(map(_loop_variable, given, outputs))
            self._given[call.callee].append(given)

    def arguments_of(self, body: Body) -> tuple[TensorType, ...]:
        """Return the types of a function's arguments, from the calls recorded so far."""
        calls = self._given[body].copy()
        known = self._earlier_arguments.get(body.name)
        if known is None or known[0] != (body.function, calls):
            known = (body.function, calls), _agreed_arguments(body.function, calls)
        self._arguments[body.name] = known
        return known[1]


def _loop_variable(entering: TensorType | None, leaving: TensorType) -> TensorType:
    """Return a loop variable's type: the output's, as its shape may change between rounds."""
    return entering if entering and is_resource(entering.dtype) else leaving


def _agreed_arguments(function: Proto, calls: list[_Given]) -> tuple[TensorType, ...]:
    types = []
    for index, argument in enumerate(function.signature.input_arg):
        given = [(call[index] if index < len(call) else None) or TensorType() for call in calls]
        shape = common_shape([tensor.shape for tensor in given])
        handles = {tensor.handle for tensor in given}
        handle = handles.pop() if len(handles) == 1 else ()
        # Without a variable's own shape, some shape functions take its handle's shape for it.
        is_unknown = shape is None or (argument.handle_data and not handle)
        recorded = recorded_shape(function, index) if is_unknown else shape
        types.append(TensorType(argument.type, recorded, handle))
    return tuple(types)


def recorded_shape(function: Proto, index: int) -> Shape:
    """Return the shape that a function records for an argument."""
    shapes = []
    if index in function.arg_attr and RECORDED_SHAPES_ATTR in function.arg_attr[index].attr:
        shapes = function.arg_attr[index].attr[RECORDED_SHAPES_ATTR].list.shape
    elif INPUT_SHAPES_ATTR in function.attr and not function.signature.input_arg[index].handle_data:
        shapes = function.attr[INPUT_SHAPES_ATTR].list.shape[index:]
    shape = shape_from_proto(shapes[0]) if shapes else None
    return shape if min(shape or (0,)) >= -1 else None
