"""The call graph: which nodes call which functions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from tflsp.graph.body import Body
from tflsp.graph.op_kinds import CALL_OPS, CASE_OPS, IF_OPS, WHILE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import named_functions
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto


class CallingConvention(NamedTuple):
    """How an op passes its inputs to functions.

    It keeps `own_inputs` for itself and passes on the others. The other fields are attr keys.
    """

    own_inputs: int
    input_types: str
    output_types: str
    functions: tuple[str, ...]


CALLING_CONVENTIONS = {
    **dict.fromkeys(CALL_OPS, CallingConvention(0, "Tin", "Tout", ("f",))),
    **dict.fromkeys(IF_OPS, CallingConvention(1, "Tin", "Tout", ("then_branch", "else_branch"))),
    **dict.fromkeys(CASE_OPS, CallingConvention(1, "Tin", "Tout", ("branches",))),
    **dict.fromkeys(WHILE_OPS, CallingConvention(0, "T", "T", ("cond", "body"))),
}


class Call(NamedTuple):
    """A node of `caller` that names the function `callee`: in `attr`, or as its op if None."""

    caller: Body
    node: Node
    callee: Body
    attr: str | None

    @property
    def is_direct(self) -> bool:
        """Whether the node just runs the function once, unlike a branch, a loop or a dataset."""
        return self.attr is None or (self.node.op in CALL_OPS and self.attr == "f")

    @property
    def first_input(self) -> int | None:
        """The index of the input that becomes the first argument; None if none is passed on."""
        if self.attr is None:
            return 0
        convention = CALLING_CONVENTIONS.get(self.node.op)
        return convention.own_inputs if convention and self.attr in convention.functions else None


def skips_shape_inference(call: Node) -> bool:
    """Return whether a call tells import not to look into its function."""
    return call.flag("_disable_call_shape_inference")


def must_compile(call: Node) -> bool:
    """Return whether XLA compiles a call's function, as after `jit_compile=True`."""
    return call.flag("_XlaMustCompile")


def callee_name(node: Node) -> str:
    """Return the function that a node calls directly, or else its op, which may name one."""
    return dict(named_functions(node)).get("f", "") if node.op in CALL_OPS else node.op


class CallGraph:
    """The calls of one graph, found on demand. `Graph.calls` holds it."""

    def __init__(
        self, bodies: Sequence[Body], functions: Mapping[str, Body], gradients: Iterable[Proto]
    ) -> None:
        self._bodies = bodies
        self._functions = functions
        self._gradients = {entry.function_name: entry.gradient_func for entry in gradients}
        self._made_in: dict[Body, list[Call]] = {}

    def made_in(self, body: Body) -> list[Call]:
        """Return the calls that a body's nodes make to functions of the library."""
        if body not in self._made_in:
            self._made_in[body] = self._find(body) if self._functions else []
        return self._made_in[body]

    def made_to(self, function: Body) -> list[Call]:
        """Return the calls of a function, from anywhere in the graph."""
        return self._made_to.get(function, [])

    def callees(self, body: Body) -> list[Body]:
        """Return each function that a body calls, once."""
        return list(dict.fromkeys(call.callee for call in self.made_in(body)))

    def reachable(self, bodies: Iterable[Body], with_gradients: bool = False) -> list[Body]:
        """Return `bodies` and all that they call, each after its callees, recursion aside."""

        def needed(body: Body) -> list[Body]:
            gradient = self._functions.get(self._gradients.get(body.name, ""))
            return self.callees(body) + ([gradient] if gradient and with_gradients else [])

        return dependency_order(bodies, needed)[0]

    @cached_property
    def _made_to(self) -> dict[Body, list[Call]]:
        calls = defaultdict(list)
        for body in self._bodies:
            for call in self.made_in(body):
                calls[call.callee].append(call)
        return calls

    def _find(self, body: Body) -> list[Call]:
        functions = self._functions
        calls = [
            Call(body, node, functions[name], key)
            for node, key, name in body.function_attrs
            if name in functions
        ]
        if not functions.keys().isdisjoint(body.op_names):
            calls += [Call(body, n, functions[n.op], None) for n in body.nodes if n.op in functions]
        return calls
