"""Infers a node from its producers' outcomes, and a call by inferring its function's body."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache

from tflsp.engine.inference_messages import BodyContext, FunctionEdit
from tflsp.engine.jobs import native
from tflsp.engine.jobs.function_import import import_ignores_fault
from tflsp.engine.jobs.propagation import OutcomeLookup, Propagation
from tflsp.engine.jobs.shape_cache import Outcome, ShapeCache, Value
from tflsp.graph.attr_definitions import attr_from_inputs
from tflsp.graph.body import Body
from tflsp.graph.call_graph import callee_name, skips_shape_inference
from tflsp.graph.facts import NodeFacts
from tflsp.graph.node_building import changed as changed_node
from tflsp.graph.op_kinds import CALL_OPS
from tflsp.graph.ops import Binding, Ops
from tflsp.graph.order import dependency_order, execution_order, is_loop_edge
from tflsp.graph.references import data_inputs
from tflsp.graph.tensors import TensorType, accepts, base_dtype
from tflsp.syntax.nodes import Node, node_reader
from tflsp.syntax.schema import protos

_DEEPEST_CALL = 100
# For each function, this many sets of arguments keep the outcome of every node.
_MOST_KEPT = 8

# A call's results, or the facts of the node in it that TensorFlow refused.
_Results = tuple[Value, ...] | NodeFacts
_Arguments = tuple[BodyContext, ShapeCache, tuple[Value, ...]]


@dataclass
class _Calls:
    """The results of the calls to one function. `inferred` has the latest ones, oldest first."""

    results: dict[_Arguments, _Results] = field(default_factory=dict)
    inferred: dict[_Arguments, Propagation] = field(default_factory=dict)


class Library:
    """A graph's functions, with the cached results of calls to them."""

    def __init__(self) -> None:
        self.functions: dict[str, Body] = {}
        self.ops = Ops(())
        self.calls: dict[str, _Calls] = defaultdict(_Calls)
        self.version = 0
        # The version at which a function, or one that it calls, was last edited.
        self.changed_at: dict[str, int] = {}

    def update(self, changed: Mapping[str, bytes | FunctionEdit | None]) -> None:
        read = node_reader()
        for name, content in changed.items():
            if content is None:
                del self.functions[name]
            elif isinstance(content, FunctionEdit):
                earlier = self.functions[name]
                nodes = earlier.nodes.copy()
                edited = map(protos.NodeDef.FromString, content.nodes)
                nodes[content.start : content.stop] = map(read, edited)
                self.functions[name] = Body(nodes, earlier.function, earlier=earlier)
            else:
                function = protos.FunctionDef.FromString(content)
                self.functions[name] = Body(list(map(read, function.node_def)), function)
        if not all(isinstance(content, FunctionEdit) for content in changed.values()):
            self.ops = Ops(b.function.signature for b in self.functions.values() if b.function)
            for name in list(self.calls):
                body = self.functions.get(name)
                if name in changed or body is None or self._may_call(body, changed):
                    del self.calls[name]
        elif changed:
            self.version += 1
            for name in self._with_callers(changed):
                self.changed_at[name] = self.version
                self.calls[name].results.clear()

    def calls_in(self, body: Body) -> list[tuple[Node, str]]:
        """Return the nodes that call a function directly, each with the function's name."""
        ops = {op for op in body.op_names if op in CALL_OPS or op in self.functions}
        calls = [node for node in body.nodes if node.op in ops] if ops else []
        return [(n, n.op if n.op in self.functions else callee_name(n)) for n in calls]

    def _may_call(self, body: Body, changed: Collection[str]) -> bool:
        return any(op in CALL_OPS or op in changed or op in self.functions for op in body.op_names)

    def _with_callers(self, names: Collection[str]) -> list[str]:
        callers = defaultdict(list)
        for name, body in self.functions.items():
            for _, callee in self.calls_in(body):
                callers[callee].append(name)
        return dependency_order(names, callers.__getitem__)[0]


class NodeInference:
    """Infers the nodes of one body, given the values of its arguments."""

    def __init__(
        self,
        shapes: ShapeCache,
        library: Library,
        context: BodyContext,
        arguments: Mapping[str, Value],
        callers: tuple[str, ...] = (),
    ) -> None:
        self._shapes = shapes
        self._library = library
        self._context = context
        self._arguments = arguments
        self._callers = callers
        self._custom = _custom_ops(context.signatures)

    def infer(self, body: Body, node: Node, earlier: OutcomeLookup) -> Outcome:
        """Return a node's outcome. `earlier` gives those of its producers."""
        use_recorded = self._context.use_recorded
        if not self._context.assumes_fixes:
            return self._infer(body, node, earlier, use_recorded)
        fixed = self._with_deduced_attrs(body, node, earlier)
        outcome = self._infer(body, fixed, earlier, use_recorded)
        if outcome.facts.refusal is not None:
            # The inputs may suggest a dtype that the op does not allow, which is not a fix.
            return self._infer(body, node, earlier, use_recorded)
        if outcome.facts.stale:
            return outcome._replace(values=self._infer(body, fixed, earlier, False).values)
        return outcome

    @property
    def library_version(self) -> int:
        return self._library.version

    def calls_changed_since(self, version: int, body: Body) -> list[Node]:
        """Return a body's calls whose results may differ from those at a `library_version`."""
        changed_at = self._library.changed_at
        calls = self._library.calls_in(body)
        return [node for node, callee in calls if changed_at.get(callee, 0) > version]

    def _with_deduced_attrs(self, body: Body, node: Node, earlier: OutcomeLookup) -> Node:
        """Return the node with each missing attr for which its inputs leave one value."""
        binding = self._binding(node)
        if binding is None or node.damaged:
            return node
        required = (attr.name for attr in binding.op_def.attr if not attr.HasField("default_value"))
        missing = [key for key in required if key not in node.attrs]
        if not missing:
            return node
        values = (self._value(body, name, node, earlier) for name in data_inputs(node))
        dtypes = [base_dtype(value.type.dtype) for value in values]
        deduced = {key: attr_from_inputs(binding.op_def, key, dtypes) for key in missing}
        return changed_node(node, attrs=deduced)

    def _infer(self, body: Body, node: Node, earlier: OutcomeLookup, use_recorded: bool) -> Outcome:
        shapes = self._shapes
        binding = self._binding(node)
        if binding is not None and node.damaged:
            return shapes.faulty(binding, ())
        is_skipped = self._context.skipped and ascii(node.name) in self._context.skipped
        if binding is None or is_skipped or self._custom.get(node.op):
            return shapes.declared(node, binding, use_recorded)
        inputs = tuple([self._value(body, name, node, earlier) for name in data_inputs(node)])
        if node.op in self._library.functions:
            declared = shapes.declared(node, binding, False)
            return self._call(node, binding, node.op, inputs, declared, use_recorded)
        if node.op in CALL_OPS:
            declared = shapes.infer(node, binding, inputs, False)
            return self._call(node, binding, callee_name(node), inputs, declared, use_recorded)
        outcome = shapes.infer(node, binding, inputs, use_recorded)
        if body.function is not None and outcome.facts.refusal is not None:
            ports = zip(binding.inputs or (), inputs, strict=True)
            given = tuple(TensorType(port.dtype, value.type.shape) for port, value in ports)
            passes = import_ignores_fault(node.op, node.attrs.wire, given, self._context.producer)
            return outcome._replace(facts=outcome.facts._replace(import_ignores_attrs=passes))
        return outcome

    def _binding(self, node: Node) -> Binding | None:
        for ops in (self._library.ops, registered_ops(), self._custom):
            if binding := ops.bind(node.op, node.attrs):
                return binding
        return None

    def _value(self, body: Body, text: str, user: Node | None, earlier: OutcomeLookup) -> Value:
        """Return the value of an input; unknown if it dangles or closes a cycle."""
        unknown = self._shapes.unknown
        reference = body.parse_input(text)
        if reference.output is None and body.function is not None:
            return self._arguments.get(text, unknown)
        producer = body.by_name.get(reference.node)
        if producer is None or (user is not None and is_loop_edge(producer, user)):
            return unknown
        outcome = earlier(producer)
        values = (outcome and outcome.values) or ()
        index: int | None = reference.port
        if reference.output is not None:
            binding = self._binding(producer)
            index = binding.output_index(reference) if binding else None
        return unknown if index is None or index >= len(values) else values[index]

    def _call(
        self,
        node: Node,
        binding: Binding,
        callee: str,
        inputs: tuple[Value, ...],
        declared: Outcome,
        use_recorded: bool,
    ) -> Outcome:
        """Infer a call from its function's body, with the call's shapes and constant values."""
        shapes, values = self._shapes, declared.values
        if values is None or declared.facts.refusal or not declared.facts.dtypes_are_certain:
            return declared
        results = () if skips_shape_inference(node) else self._results(callee, inputs)
        if isinstance(results, NodeFacts):
            outcome = shapes.faulty(binding, inputs, results.refusal)
            return outcome._replace(facts=outcome.facts._replace(refused_in=results.refused_in))
        if len(results) == len(values):
            values = tuple(
                shapes.opaque(result.type._replace(dtype=value.type.dtype), result.handle_data)
                for value, result in zip(values, results, strict=True)
            )
        return shapes.with_recorded(node, values, use_recorded)

    def _results(self, name: str, inputs: tuple[Value, ...]) -> _Results:
        body = self._library.functions.get(name)
        if body is None or name in self._callers or len(self._callers) >= _DEEPEST_CALL:
            return ()
        # Import does not read `_output_shapes` inside a function.
        context = self._context._replace(library_version=0, arguments=None, use_recorded=False)
        key, calls = (context, self._shapes, inputs), self._library.calls[name]
        if key not in calls.results:
            arguments = self._as_arguments(body, inputs)
            inner = NodeInference(
                self._shapes, self._library, context, arguments, (*self._callers, name)
            )
            inferred = calls.inferred.pop(key, None) or Propagation()
            inferred.update(body, inner, key)
            calls.inferred[key] = inferred
            if len(calls.inferred) > _MOST_KEPT:
                del calls.inferred[next(iter(calls.inferred))]
            calls.results[key] = inner._function_results(name, body, inferred.outcomes)
        return calls.results[key]

    def _as_arguments(self, body: Body, inputs: tuple[Value, ...]) -> dict[str, Value]:
        """Return a call's inputs by argument. Import passes their shapes on whatever the dtypes."""
        assert body.function is not None
        return {
            argument.name: value
            if accepts(argument.type, value.type.dtype)
            else self._shapes.opaque(TensorType(argument.type, value.type.shape))
            for argument, value in zip(body.function.signature.input_arg, inputs, strict=False)
        }

    def _function_results(
        self, name: str, body: Body, outcomes: Mapping[Node, Outcome]
    ) -> _Results:
        assert body.function is not None
        refused = {node for node, (facts, _) in outcomes.items() if facts.refusal is not None}
        if refused:
            in_order = execution_order(body)[0] if len(refused) > 1 else refused
            node = next(node for node in in_order if node in refused)
            facts = outcomes[node].facts
            return facts._replace(refused_in=facts.refused_in or (name, node.name))
        returned = (body.function.ret.get(a.name, "") for a in body.function.signature.output_arg)
        return tuple(self._value(body, text, None, outcomes.get) for text in returned)


@cache
def registered_ops() -> Ops:
    """Return the ops that this TensorFlow can build."""
    return Ops(protos.OpList.FromString(native.registered_ops()).op)


@lru_cache(maxsize=32)
def _custom_ops(signatures: tuple[bytes, ...]) -> Ops:
    return Ops(map(protos.OpDef.FromString, signatures))
