"""The public `GraphEditor`, which checks arguments and leaves the work to the one in `edit`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Generic, TypeVar

from tflsp.analysis.signatures.signature_graph import ARGUMENT_OP
from tflsp.api.nodes import GraphView, Node, NodeLookup, Tensor
from tflsp.edit import editor as edit
from tflsp.edit.commit import commit
from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.operation import MISSING_OP, Operation
from tflsp.edit.operation import Tensor as EditedTensor
from tflsp.edit.pruning import prune
from tflsp.errors import TflspError
from tflsp.graph.attr_definitions import attr_definition
from tflsp.graph.attr_values import python_dtype
from tflsp.graph.references import VALID_NAME
from tflsp.graph.tensors import dtype_name
from tflsp.support import arguments
from tflsp.support.arguments import wrong_type
from tflsp.support.garbage_collection import paused_collector
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import how_many
from tflsp.syntax.schema import Proto

# The `Graph` that a commit gives. It makes this editor, so this file does not import it.
G = TypeVar("G", bound=NodeLookup)


class GraphEditor(NodeLookup, Generic[G]):
    """Collects changes to a `Graph`, from `Graph.edit`. `commit` gives the new graph.

    A node or tensor may be this editor's, that of the graph that it was opened on, or a name.
    A call that raises `TflspError` has changed nothing.
    """

    def __init__(self, view: GraphView, make_graph: Callable[[EditedGraph], G]) -> None:
        self._own_view = view
        self._make_graph = make_graph
        self._committed: G | None = None

    def add(
        self,
        op: str,
        inputs: Iterable[Tensor | str] = (),
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        *,
        like: Node | str | None = None,
        control_inputs: Iterable[Node | str] = (),
    ) -> Node:
        """Add a node after its inputs. Attrs that they decide, such as `T`, need not be given.

        Without inputs it goes before `like`, or else last at the top level. It has the device of
        `like`. Its name is numbered if it is taken.
        """
        op_def = self._view.editor.ops.get(arguments.string("op", op))
        if op_def is None:
            hint = did_you_mean(op, self._view.editor.ops.names())
            raise TflspError(f"{quoted(op)} is not a TensorFlow op or a function here{hint}")
        if op == ARGUMENT_OP:
            raise TflspError(f"{op} stands for a function's argument, which cannot be added")
        if not isinstance(attrs, Mapping | None):
            raise wrong_type("attrs", "a dict", attrs)
        for key in attrs or ():
            _require_attr(op_def, arguments.string("a key of attrs", key))
        listed = arguments.items("inputs", inputs, "a list of tensors")
        tensors = [self._input(f"inputs[{index}]", item) for index, item in enumerate(listed)]
        controls = self._control_inputs(control_inputs)
        anchor = None if like is None else self._operation("like", like)
        neighbors = [*filter(None, [anchor]), *(tensor.node for tensor in tensors), *controls]
        _require_one_body(neighbors)
        editor = self._change()
        node = editor.add(
            op,
            tensors,
            None if name is None else _valid_name(name),
            attrs,
            control_inputs=controls,
            device=anchor.device if anchor else "",
            before=None if tensors else anchor,
            after=controls[-1] if controls and not tensors else None,
        )
        if problem := _problem_of_new_node(node, op_def):
            editor.remove([node])
            raise TflspError(f"cannot add {op}: {problem}")
        return Node(self._view, node)

    def constant(
        self,
        array: Any,
        like: Node | str | None = None,
        *,
        name: str | None = None,
        dtype: Any = None,
        control_inputs: Iterable[Node | str] = (),
    ) -> Node:
        """Add a `Const` in the function and on the device of `like`, or else at the top level.

        It has the array's dtype, unless `dtype` says. Python's numbers become float32 and int32.
        """
        try:
            number = None if dtype is None else python_dtype(dtype)
        except ValueError as error:
            raise TflspError(f"`dtype` {error}") from None
        try:
            attrs = edit.constant_attrs(array, number)
        except (ValueError, TypeError, OverflowError) as error:
            raise TflspError(f"`array` cannot be a constant: {error}") from None
        return self.add("Const", (), name, attrs, like=like, control_inputs=control_inputs)

    def set_attr(self, node: Node | str, key: str, value: Any) -> None:
        """Set an attr to a Python value, or with None remove it."""
        operation = self._node("node", node)
        arguments.string("key", key)
        op_def = self._view.editor.ops.get(operation.op)
        if op_def is not None and key not in operation.attrs:
            _require_attr(op_def, key)
        self._change()
        operation.update(attrs={key: value})

    def set_input(self, node: Node | str, index: int, tensor: Tensor | str) -> None:
        """Make a node read another tensor as `inputs[index]`."""
        operation, new = self._node("node", node), self._input("tensor", tensor)
        if isinstance(index, bool) or not isinstance(index, int | Integral):
            raise wrong_type("index", "an integer", index)
        count = len(operation.inputs)
        if not -count <= index < count:
            raise TflspError(
                f"{operation.description} has no input {index}: it has"
                f" {how_many(count, 'input')}, and the first is numbered 0"
            )
        _require_one_body([operation, new.node])
        self._change()
        operation.set_input(int(index) % count, new)

    def set_control_inputs(self, node: Node | str, control_inputs: Iterable[Node | str]) -> None:
        """Make a node wait for these nodes, and for no others."""
        operation, controls = self._node("node", node), self._control_inputs(control_inputs)
        _require_one_body([operation, *controls])
        self._change()
        operation.update(control_inputs=controls)

    def rename(self, node: Node | str, name: str) -> None:
        """Rename a node, with every reference to it."""
        names = {self._node("node", node): _valid_name(name)}
        self._change().rename(names)

    def replace_all_uses(self, old: Tensor | str, new: Tensor | str) -> None:
        """Make all that reads `old` read `new`, except the nodes that `new` is computed from.

        A function's results and a signature's outputs follow. If `old` is a signature's input, a
        new placeholder that `new` is computed from becomes that input.
        """
        source, target = self._tensor("old", old), self._input("new", new)
        _require_one_body([source.node, target.node])
        self._change().replace_later_uses(source, target)

    def remove(self, node: Node | str | Iterable[Node | str]) -> None:
        """Remove a node, or several of one function. It is refused while another uses one."""
        listed = _one_or_several("node", node, "a Node, a name or a list of them")
        nodes = [self._node("node", item) for item in listed]
        _require_one_body(nodes)
        self._change().remove(nodes)

    def prune(self, outputs: Node | Tensor | str | Iterable[Node | Tensor | str]) -> None:
        """Remove the top-level nodes that `outputs` do not need, and what names them."""
        if isinstance(outputs, str):
            outputs = arguments.names("outputs", outputs)
        listed = _one_or_several("outputs", outputs, "a list of nodes, tensors or names")
        kept = [self._node("outputs", o.node if isinstance(o, Tensor) else o) for o in listed]
        if not kept:
            raise TflspError("`outputs` is empty; name the nodes to keep")
        if inner := next((node for node in kept if node.body.is_function), None):
            raise TflspError(f"only the top level can be pruned, but {inner.description} is named")
        prune(self._change(), kept)

    def commit(self) -> G:
        """Return the new graph, and close the editor. Another call returns the same graph."""
        if self._committed is None:
            with paused_collector():
                self._committed = self._make_graph(commit(self._view.editor))
        return self._committed

    def __repr__(self) -> str:
        changed = sum(len(body.changed) for body in self._view.editor.bodies)
        state = "open" if self._committed is None else "committed"
        return f"<tflsp.GraphEditor: {state}, {how_many(changed, 'node')} touched>"

    @property
    def _view(self) -> GraphView:
        return self._own_view

    def _change(self) -> edit.GraphEditor:
        """Return the editor, for a change that is about to be made."""
        if self._committed is not None:
            raise TflspError("this editor was committed; call `edit()` on the graph that it gave")
        self._view.mark_edited()
        return self._view.editor

    def _operation(self, argument: str, value: object) -> Operation:
        """Return this editor's operation for a node, a function's argument or a dangling name."""
        node = self.node(value) if isinstance(value, str) else value
        if not isinstance(node, Node):
            raise wrong_type(argument, "a Node or its name", value)
        operation = node._operation
        if node._view is self._view.opened:
            operation = self._view.editor.counterpart(operation)
        elif node._view is not self._view:
            owner = "editor" if node._view.opened is self._view.opened else "graph"
            raise TflspError(
                f"{operation.description} belongs to another {owner};"
                " look it up with this editor's `node`"
            )
        if operation.is_removed:
            raise TflspError(f"{operation.description} was removed")
        return operation

    def _node(self, argument: str, value: object) -> Operation:
        operation = _require_present(self._operation(argument, value))
        if not operation.is_node:
            raise TflspError(f"{operation.description} is an argument, not a node")
        return operation

    def _tensor(self, argument: str, value: object) -> EditedTensor:
        tensor = self.tensor(value) if isinstance(value, str) else value
        if not isinstance(tensor, Tensor):
            raise wrong_type(argument, "a Tensor, such as `node.outputs[0]`, or its name", value)
        # The spelling that it was read with may not fit a node that has changed since.
        suffix = tensor._tensor.suffix if tensor._tensor.output_name else None
        return replace(tensor._tensor, node=self._operation(argument, tensor.node), suffix=suffix)

    def _input(self, argument: str, value: object) -> EditedTensor:
        tensor = self._tensor(argument, value)
        _require_present(tensor.node)
        return tensor

    def _control_inputs(self, value: object) -> list[Operation]:
        listed = arguments.items("control_inputs", value, "a list of nodes")
        return [_require_present(self._operation("control_inputs", item)) for item in listed]


def _one_or_several(argument: str, value: object, expected: str) -> list[Any]:
    is_one = isinstance(value, Node | Tensor | str)
    return [value] if is_one else arguments.items(argument, value, expected)


def _valid_name(name: object) -> str:
    text = arguments.string("name", name)
    if not VALID_NAME.fullmatch(text):
        raise TflspError(
            f"{quoted(text)} is not a valid node name; start with a letter, a digit or a dot,"
            " and go on with those, `_`, `-` and `/`"
        )
    return text


def _require_present(node: Operation) -> Operation:
    if node.op == MISSING_OP and not node.is_node:
        raise TflspError(f"{node.description} does not exist; only a dangling input names it")
    return node


def _require_one_body(nodes: list[Operation]) -> None:
    if other := next((node for node in nodes if node.body is not nodes[0].body), None):
        raise TflspError(
            f"{nodes[0].description} and {other.description} are not in the same function;"
            " a node without inputs is put into one by `like=`"
        )


def _require_attr(op_def: Proto, key: str) -> None:
    """Raise unless an op has this attr. Any op may have those that start with an underscore."""
    if not key.startswith("_") and attr_definition(op_def, key) is None:
        known = [attr.name for attr in op_def.attr]
        hint = did_you_mean(key, known) or f"; it has {', '.join(known) or 'none'}"
        raise TflspError(f"{op_def.name} has no attr {quoted(key)}{hint}")


def _problem_of_new_node(node: Operation, op_def: Proto) -> str | None:
    """Return what a new node lacks: the right number of inputs, or a required attr."""
    binding, inputs = node.binding, node.inputs
    if binding and binding.inputs is not None and len(binding.inputs) != len(inputs):
        return f"it takes {how_many(len(binding.inputs), 'input')}, not {len(inputs)}"
    required = (attr.name for attr in op_def.attr if not attr.HasField("default_value"))
    missing = [key for key in required if key not in node.attrs]
    if not missing:
        return None
    problem = f"`attrs` must give {', '.join(missing)}"
    if any(argument.type_attr in missing for argument in op_def.input_arg):
        dtypes = ", ".join(dtype_name(tensor.dtype) for tensor in inputs)
        problem += f", as no one dtype fits its inputs ({dtypes})"
    return problem
