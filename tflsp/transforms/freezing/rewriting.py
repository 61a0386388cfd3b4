"""Passes values where variables were passed: through a graph, and into the functions it calls."""

from collections.abc import Collection, Mapping
from copy import deepcopy

from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.op_kinds import CALL_OPS, CASE_OPS, IF_OPS, WHILE_OPS
from tflsp.graph.ops import Binding, Ops
from tflsp.graph.order import execution_order, is_loop_edge
from tflsp.graph.references import data_inputs, parse_reference, source_name, unused_name
from tflsp.graph.tensors import is_ref
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto
from tflsp.transforms.freezing import uses
from tflsp.variables.restores import variable_type

# For each op that calls functions: how many inputs it keeps for itself, the attrs that list the
# dtypes of the others and of its outputs, and those that name the functions.
_CALLS = {
    **dict.fromkeys(CALL_OPS, (0, "Tin", "Tout", ("f",))),
    **dict.fromkeys(IF_OPS, (1, "Tin", "Tout", ("then_branch", "else_branch"))),
    **dict.fromkeys(CASE_OPS, (1, "Tin", "Tout", ("branches",))),
    **dict.fromkeys(WHILE_OPS, (0, "T", "T", ("cond", "body"))),
}
_STALE_ON_CALLS = (RECORDED_SHAPES_ATTR, "_read_only_resource_inputs", "_gradient_op_type")
_STALE_ON_FUNCTIONS = (
    "_input_shapes",
    "api_implements",
    "backward_function_name",
    "forward_function_name",
)
_DEEPEST_CALL = 100

# By position among inputs or outputs, the dtype of each frozen variable that is passed there.
Passed = dict[int, int]


class Freezer:
    """`functions` gains a copy of each function for each way that variables are passed to it.

    `dropped` names the nodes that would have changed a frozen variable.
    """

    def __init__(self, functions: Mapping[str, Body], ops: Ops) -> None:
        self.functions = dict(functions)
        self.ops = ops
        self.dropped: list[str] = []
        self._copies: dict[tuple[str, tuple[tuple[int, int], ...]], tuple[str, Passed]] = {}
        self._depth = 0

    def freeze(self, body: Body, variables: Collection[Node], outputs: Collection[str]) -> Body:
        """The variables become constants without a value."""
        return Body(_Rewrite(self, body, {}, variables, outputs).nodes())

    def copy_for(self, name: str, passed: Passed) -> tuple[str, Passed]:
        """The name of the function's copy, and which of its results are frozen variables."""
        key = name, tuple(passed.items())
        if key not in self._copies:
            if name not in self.functions:
                raise TflspError(f"the graph calls a function {quoted(name)} that it lacks")
            if self._depth == _DEEPEST_CALL:
                raise TflspError(
                    f"cannot freeze {quoted(name)}, as it calls itself with a variable"
                )
            self._depth += 1
            self._copies[key] = self._copy(self.functions[name], passed)
            self._depth -= 1
        return self._copies[key]

    def _copy(self, body: Body, passed: Passed) -> tuple[str, Passed]:
        function: Proto = deepcopy(body.function)
        signature = function.signature
        arguments = {signature.input_arg[index].name: dtype for index, dtype in passed.items()}
        results = [source_name(spelling, True) for spelling in function.ret.values()]
        rewrite = _Rewrite(self, body, arguments, (), results)
        nodes = rewrite.nodes()
        returned = {
            index: dtype
            for index, result in enumerate(signature.output_arg)
            if (dtype := rewrite.variable_at(function.ret.get(result.name, "")))
        }
        for side, dtypes in ((signature.input_arg, passed), (signature.output_arg, returned)):
            for index, dtype in dtypes.items():
                side[index].CopyFrom(type(side[index])(name=side[index].name, type=dtype))
        for index in passed:
            function.arg_attr.pop(index, None)
            function.resource_arg_unique_id.pop(index, None)
        for key in _STALE_ON_FUNCTIONS:
            function.attr.pop(key, None)
        function.ret.update({key: rewrite.with_new_name(ret) for key, ret in function.ret.items()})
        signature.name = unused_name(f"{signature.name}_frozen", self.functions)
        self.functions[signature.name] = Body(nodes, function)
        return signature.name, returned


class _Rewrite:
    def __init__(
        self,
        freezer: Freezer,
        body: Body,
        arguments: dict[str, int],
        variables: Collection[Node],
        results: Collection[str],
    ) -> None:
        self._freezer = freezer
        self._body = body
        self._arguments = arguments
        self._variables = variables
        self._read = {
            source_name(spelling, body.in_function)
            for node in body.nodes
            for spelling in data_inputs(node)
        }
        self._read.update(results)
        self._carried: dict[str, Passed] = {}
        self._outputs: dict[str, str] = {}
        self._helpers: dict[Node, tuple[Node, ...]] = {}
        self._needless: set[str] = set()

    def nodes(self) -> list[Node]:
        rewritten = {node: self._rewritten(node) for node in execution_order(self._body)[0]}
        nodes: list[Node] = []
        for old in self._body.nodes:
            if f"^{old.name}" not in self._needless:
                node = rewritten[old]
                inputs = (self.with_new_name(s) for s in node.inputs if s not in self._needless)
                nodes += (*self._helpers.get(old, ()), changed(node, inputs=inputs))
        return nodes

    def variable_at(self, spelling: str) -> int | None:
        """The dtype of the frozen variable that this tensor was a handle or a reference to."""
        if spelling in self._arguments:
            return self._arguments[spelling]
        reference = parse_reference(spelling, self._body.in_function)
        if reference.is_control or reference.node not in self._carried:
            return None
        binding = self._binding(self._body.by_name[reference.node])
        index = binding.output_index(reference) if binding else reference.port
        return self._carried[reference.node].get(-1 if index is None else index)

    def with_new_name(self, spelling: str) -> str:
        reference = parse_reference(spelling, self._body.in_function)
        if reference.output is None or reference.node not in self._outputs:
            return spelling
        return f"{reference.node}:{self._outputs[reference.node]}:{reference.port}"

    def _binding(self, node: Node) -> Binding | None:
        return self._freezer.ops.bind(node.op, node.attrs)

    def _rewritten(self, node: Node) -> Node:
        if node in self._variables:
            dtype = variable_type(node).dtype
            self._carried[node.name] = {0: dtype}
            return new_node(node.name, "Const", node.inputs, {"dtype": uses.type_attr(dtype)})
        passed = self._passed_to(node)
        if not passed:
            return node
        if node.op in _CALLS or node.op in self._freezer.functions:
            return self._call(node, passed)
        if node.op == "IdentityN":
            self._carried[node.name] = passed
            return _retyped(node, {"T": _with_types(node, "T", passed)})
        position, dtype = next(iter(passed.items()))
        if (carrier := uses.carrier(node, dtype)) and self._has_only_variables(node, passed):
            self._carried[node.name] = dict.fromkeys((0, 1) if "Switch" in node.op else (0,), dtype)
            return carrier
        replacement = self._use(node, node.inputs[position], dtype)
        self._outputs[node.name] = replacement.output
        self._helpers[node] = replacement.helpers
        return replacement.node

    def _passed_to(self, node: Node) -> Passed:
        """Inputs that need the variable itself; any other is content with its value."""
        found = {i: dtype for i, s in enumerate(node.inputs) if (dtype := self.variable_at(s))}
        binding = self._binding(node) if found else None
        if binding is None or binding.inputs is None:
            return {i: dtype for i, dtype in found.items() if self._is_handle(node.inputs[i])}
        wanted = [port.dtype for port in binding.inputs]
        return {i: t for i, t in found.items() if i < len(wanted) and wanted[i] not in (0, t)}

    def _is_handle(self, spelling: str) -> bool:
        producer = self._body.producer(spelling)
        return producer is None or not producer.op.startswith(("Variable", "Ref", "Assign"))

    def _has_only_variables(self, node: Node, passed: Passed) -> bool:
        if "Merge" not in node.op:
            return True
        producers = map(self._body.producer, data_inputs(node))
        return all(i in passed or (p and is_loop_edge(p, node)) for i, p in enumerate(producers))

    def _use(self, node: Node, variable: str, dtype: int) -> uses.Replacement:
        body = self._body
        is_direct = body.in_function or body.producer(variable) in self._variables
        anchors = [] if is_direct else [f"^{source_name(variable)}"]
        axis = unused_name(f"{node.name}/axis", body.by_name) + ":output:0" * body.in_function
        if replacement := uses.reader(node, dtype, axis, anchors):
            return replacement
        binding = self._binding(node)
        ports = (binding.inputs if binding else None) or ()
        takes_reference = any(is_ref(port.dtype) for port in ports)
        if not uses.updates_resource(node) and (not takes_reference or node.op.startswith("Ref")):
            raise TflspError(
                f"{quoted(node.name)} ({node.op}) needs the variable behind {quoted(variable)}"
                " itself, not its value; leave that one out with --variable_names_denylist"
            )
        if node.op != "DisableCopyOnRead":
            self._freezer.dropped.append(node.name)
        self._carried[node.name] = {0: dtype} if takes_reference else {}
        is_read = node.name in self._read
        replacement = uses.without_update(node, variable, dtype, is_read)
        if is_direct and not (is_read or body.in_function or replacement.node.inputs[1:]):
            self._needless.add(f"^{node.name}")
        return replacement

    def _call(self, node: Node, passed: Passed) -> Node:
        if node.op not in _CALLS:
            name, self._carried[node.name] = self._freezer.copy_for(node.op, passed)
            return _retyped(changed(node, op=name), {})
        kept, inputs_key, outputs_key, function_keys = _CALLS[node.op]
        passed = {position - kept: dtype for position, dtype in passed.items()}
        attrs = {
            key: node.attrs[key].without_tensor_data for key in function_keys if key in node.attrs
        }
        returned: list[Passed] = []
        for key, value in attrs.items():
            for function in value.list.func or [value.func]:
                function.name, results = self._freezer.copy_for(function.name, passed)
                returned += [results] if key != "cond" else []
        expected = passed if inputs_key == outputs_key or not returned else returned[0]
        if any(results != expected for results in returned):
            raise TflspError(
                f"{quoted(node.name)} ({node.op}) chooses between variables and other resources;"
                " leave those variables out with --variable_names_denylist"
            )
        self._carried[node.name] = expected
        attrs[inputs_key] = _with_types(node, inputs_key, passed)
        attrs[outputs_key] = _with_types(node, outputs_key, expected)
        if (shapes := node.attr("output_shapes")) is not None and shapes.list.shape:
            for index in expected:
                shapes.list.shape[index].CopyFrom(type(shapes.list.shape[index])(unknown_rank=True))
            attrs["output_shapes"] = shapes
        return _retyped(node, attrs)


def _with_types(node: Node, key: str, dtypes: Passed) -> Proto:
    value = node.attrs[key].without_tensor_data
    for index, dtype in dtypes.items():
        value.list.type[index] = dtype
    return value


def _retyped(node: Node, attrs: dict[str, Proto]) -> Node:
    """Without what was recorded of its old types."""
    kept = {key: attr for key, attr in node.attrs.items() if key not in _STALE_ON_CALLS}
    return new_node(node.name, node.op, node.inputs, {**kept, **attrs}, node.device)
