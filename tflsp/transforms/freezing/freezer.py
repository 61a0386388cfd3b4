"""Replaces variables with their values, in a graph and in the functions that it calls."""

from collections.abc import Collection, Mapping
from typing import Any

from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor
from tflsp.edit.library import copy_function
from tflsp.edit.operation import Operation, Tensor
from tflsp.errors import TflspError
from tflsp.graph.call_graph import CALLING_CONVENTIONS
from tflsp.graph.facts import INPUT_SHAPES_ATTR, RECORDED_SHAPES_ATTR
from tflsp.graph.order import is_loop_edge
from tflsp.graph.reference_fields import FUNCTION_NAME_ATTRS
from tflsp.graph.references import unused_name
from tflsp.graph.tensors import base_dtype, is_ref, shape_to_proto
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.syntax.schema import Proto
from tflsp.transforms.freezing import uses

_STALE_ON_CALLS = (RECORDED_SHAPES_ATTR, "_read_only_resource_inputs", "_gradient_op_type")
_STALE_ON_FUNCTIONS = (INPUT_SHAPES_ATTR, "api_implements", *FUNCTION_NAME_ATTRS)
_DEEPEST_CALL = 100
_EXCLUDING_OPTION = "variable_names_denylist"

# The dtype of each frozen variable among a node's inputs or outputs, by its position there.
_Dtypes = dict[int, int]


class Freezer:
    """Turns variables into constants that still lack their values.

    A function gets a copy for each way that variables are passed to it. `dropped` names the nodes
    that would have changed a frozen variable.
    """

    def __init__(self, editor: GraphEditor, variables: Collection[Operation]) -> None:
        self.dropped: list[str] = []
        self._editor = editor
        self._variables = variables
        # The tensors that were a handle or a reference to a frozen variable, with its dtype.
        self._frozen: dict[Tensor, int] = {}
        self._function_names = set(editor.source.functions)
        self._copies: dict[tuple[str, tuple[tuple[int, int], ...]], tuple[str, _Dtypes]] = {}
        self._depth = 0

    def freeze(self, body: BodyEditor) -> None:
        for node in body.execution_order()[0]:
            if node in self._variables:
                dtype = self._frozen[node.output()] = base_dtype(node.attr("dtype").type)
                node.redefine("Const", node.inputs, {"dtype": dtype}, node.control_inputs)
                node.update(device="")
            elif passed := self._variables_passed_to(node):
                self._freeze_node(node, passed)

    def _variables_passed_to(self, node: Operation) -> _Dtypes:
        """Return the inputs that need the variable itself; any other can take its value."""
        inputs = node.inputs
        found = {i: self._frozen[t] for i, t in enumerate(inputs) if t in self._frozen}
        binding = node.binding if found else None
        if binding is None or binding.inputs is None:
            return {i: dtype for i, dtype in found.items() if _was_handle(inputs[i])}
        wanted = [port.dtype for port in binding.inputs]
        return {i: t for i, t in found.items() if i < len(wanted) and wanted[i] not in (0, t)}

    def _freeze_node(self, node: Operation, passed: _Dtypes) -> None:
        position, dtype = next(iter(passed.items()))
        if node.op in CALLING_CONVENTIONS:
            given = self._freeze_call(node, passed)
        elif node.op in self._editor.source.functions:
            name, given = self._frozen_copy(node.op, passed)
            node.update(op=name, attrs=dict.fromkeys(_STALE_ON_CALLS))
        elif node.op == "IdentityN":
            given = passed
            node.update(attrs={**dict.fromkeys(_STALE_ON_CALLS), "T": _retyped(node, "T", passed)})
        elif _has_only_variables(node, passed) and uses.pass_value_on(node, dtype):
            given = dict.fromkeys((0, 1) if node.op == "Switch" else (0,), dtype)
        else:
            given = self._freeze_use(node, node.inputs[position], dtype)
        self._frozen.update({node.output(port): dtype for port, dtype in given.items()})

    def _freeze_use(self, node: Operation, variable: Tensor, dtype: int) -> _Dtypes:
        """Rewrite a read or an update of a variable. Returns the outputs that stand for it."""
        is_function = node.body.is_function
        is_direct = is_function or variable.node in self._variables
        if uses.read_value(self._editor, node, dtype, [] if is_direct else [variable.node]):
            return {}
        takes_reference = any(is_ref(port.dtype) for port in node.input_ports)
        if not uses.updates_resource(node.op) and (
            not takes_reference or node.op.startswith("Ref")
        ):
            raise TflspError(
                f"{quoted(node.name)} ({node.op}) needs the variable behind {quoted(variable.name)}"
                f" itself, not its value; leave that one out with {option_name(_EXCLUDING_OPTION)}"
            )
        if node.op != "DisableCopyOnRead":
            self.dropped.append(node.name)
        uses.drop_update(node, variable, dtype)
        if is_direct and not (is_function or node.used_outputs or node.control_inputs):
            self._editor.replace_control_uses(node, [])
        return {0: dtype} if takes_reference else {}

    def _freeze_call(self, node: Operation, passed: _Dtypes) -> _Dtypes:
        """Make a call, branch or loop take values. Returns the outputs that are variables."""
        own_inputs, input_types, output_types, function_keys = CALLING_CONVENTIONS[node.op]
        passed = {position - own_inputs: dtype for position, dtype in passed.items()}
        attrs: dict[str, Any] = {key: node.attr(key) for key in function_keys if key in node.attrs}
        returned: list[_Dtypes] = []
        for key, value in attrs.items():
            for function in value.list.func or [value.func]:
                function.name, results = self._frozen_copy(function.name, passed)
                returned += [results] if key != "cond" else []
        expected = passed if input_types == output_types or not returned else returned[0]
        if any(results != expected for results in returned):
            raise TflspError(
                f"{quoted(node.name)} ({node.op}) chooses between variables and other resources;"
                f" leave those variables out with {option_name(_EXCLUDING_OPTION)}"
            )
        attrs[input_types] = _retyped(node, input_types, passed)
        attrs[output_types] = _retyped(node, output_types, expected)
        if (shapes := node.attr("output_shapes")).list.shape:
            for index in expected:
                shapes.list.shape[index].CopyFrom(shape_to_proto(None))
            attrs["output_shapes"] = shapes
        node.update(attrs=dict.fromkeys(_STALE_ON_CALLS) | attrs)
        return expected

    def _frozen_copy(self, name: str, passed: _Dtypes) -> tuple[str, _Dtypes]:
        """Return the name of a function's copy, and which of its results are frozen variables."""
        key = name, tuple(passed.items())
        if key not in self._copies:
            if name not in self._editor.source.functions:
                raise TflspError(f"the graph calls a function {quoted(name)} that it lacks")
            if self._depth == _DEEPEST_CALL:
                raise TflspError(
                    f"cannot freeze {quoted(name)}, as it calls itself with a variable"
                )
            self._depth += 1
            self._copies[key] = self._copy(name, passed)
            self._depth -= 1
        return self._copies[key]

    def _copy(self, name: str, passed: _Dtypes) -> tuple[str, _Dtypes]:
        new_name = unused_name(f"{name}_frozen", self._function_names)
        self._function_names.add(new_name)
        body = copy_function(self._editor, self._editor.source.functions[name], new_name)
        if max(passed) >= len(body.arguments):
            raise TflspError(f"function {quoted(name)} is given more inputs than it takes")
        self._frozen.update({body.arguments[i].output(): dtype for i, dtype in passed.items()})
        self.freeze(body)
        results = enumerate(body.results)
        returned = {i: self._frozen[tensor] for i, tensor in results if tensor in self._frozen}
        function = body.function
        for side, dtypes in (
            (function.signature.input_arg, passed),
            (function.signature.output_arg, returned),
        ):
            for index, dtype in dtypes.items():
                side[index].CopyFrom(type(side[index])(name=side[index].name, type=dtype))
        for index in passed:
            function.arg_attr.pop(index, None)
            function.resource_arg_unique_id.pop(index, None)
        for key in _STALE_ON_FUNCTIONS:
            function.attr.pop(key, None)
        return new_name, returned


def _was_handle(tensor: Tensor) -> bool:
    source = tensor.node.source
    return source is None or not source.op.startswith(("Variable", "Ref", "Assign"))


def _has_only_variables(node: Operation, passed: _Dtypes) -> bool:
    """Return False for a `Merge` of variables and other tensors."""
    inputs = enumerate(node.inputs if "Merge" in node.op else ())
    return all(i in passed or is_loop_edge(tensor.node, node) for i, tensor in inputs)


def _retyped(node: Operation, key: str, dtypes: Mapping[int, int]) -> Proto:
    value = node.attr(key)
    for index, dtype in dtypes.items():
        value.list.type[index] = dtype
    return value
