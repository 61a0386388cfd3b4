"""The nodes and edges of a graph that is being edited. Each knows what uses it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from tflsp.analysis.signatures.signature_graph import ARGUMENT_OP
from tflsp.edit.source_graph import SourceGraph
from tflsp.errors import TflspError
from tflsp.graph.attr_definitions import attr_definition
from tflsp.graph.attr_values import attr_value
from tflsp.graph.body import Body
from tflsp.graph.identities import look_through
from tflsp.graph.node_building import with_attrs
from tflsp.graph.ops import Binding, Port, attr_or_default
from tflsp.graph.reference_fields import Usage
from tflsp.graph.references import control_inputs, data_inputs, named_functions
from tflsp.graph.tensors import UNKNOWN_DTYPE, Shape, TensorType
from tflsp.support.names import node_label, quoted
from tflsp.support.wording import inside_function
from tflsp.syntax.nodes import Attr, Attrs, Node
from tflsp.syntax.schema import Proto, protos

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The op of what a dangling input names.
MISSING_OP = "_Missing"
# Rising numbers, which keep control inputs in the order in which they were given.
_SEQUENCE = count()


class OperationOwner(Protocol):
    """What an operation needs from the body that holds it. `BodyEditor` implements it."""

    opened: SourceGraph
    source: Body
    is_function: bool
    changed: dict[Operation, bool]
    chain_ends: dict[Tensor, Tensor]
    control_chain_ends: dict[Tensor, Tensor]

    @property
    def name(self) -> str | None: ...
    @property
    def external_uses(self) -> dict[Operation, list[ExternalUse]]: ...
    def resolve_inputs(self, source: Node) -> tuple[list[Tensor], list[Operation]]: ...
    def source_users(self, node: Operation) -> list[Operation]: ...
    def mark_changed(self, node: Operation, is_rewired: bool = False) -> None: ...
    def mark_uses_changed(self, node: Operation) -> None: ...


class Use(NamedTuple):
    """A data input: `node.inputs[position]`."""

    node: Operation
    position: int

    @property
    def tensor(self) -> Tensor:
        """The tensor that it reads."""
        return self.node._resolved_inputs()[self.position]


@dataclass(frozen=True, slots=True)
class Tensor:
    """An output of a node, or a function's argument.

    Inside a function, the outputs of an unknown op have no numbers; `port` then counts within the
    output called `output_name`. `suffix` is what the file has after the node's name, such as `:0`.
    """

    node: Operation
    port: int = 0
    output_name: str | None = None
    suffix: str | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        """`node` or `node:1`, also inside a function."""
        return f"{self.node.name}:{self.port}" if self.port else self.node.name

    @property
    def uses(self) -> list[Use]:
        """The data inputs that read it."""
        return [use for use in self.node._possible_uses(self.port) if use.tensor == self]

    @property
    def dtype(self) -> int:
        """The dtype that the node's attrs declare. It needs no inference."""
        if self.node.op == ARGUMENT_OP:
            return int(self.node.attr("T").type)
        ports = self.node.output_ports if self.output_name is None else ()
        return ports[self.port].dtype if self.port < len(ports) else UNKNOWN_DTYPE

    @property
    def type(self) -> TensorType:
        """The dtype and shape that were inferred for the graph as it was opened."""
        return self._inferred_type(use_recorded=True)

    @property
    def certain_shape(self) -> Shape:
        """The shape in every run, whatever `_output_shapes` claims or a caller passes."""
        if self.node.body.is_function:
            return None
        return self._inferred_type(use_recorded=False).shape

    def _inferred_type(self, use_recorded: bool) -> TensorType:
        """Return its type in the source. Of a new tensor only the dtype is known."""
        node, opened, found = self.node, self.node.body.opened, None
        if node.source is not None and self.output_name is None:
            outputs = opened.snapshot(use_recorded).outputs(opened.graph, node.source) or ()
            found = outputs[self.port] if self.port < len(outputs) else None
        elif node.op == ARGUMENT_OP and node.source_name:
            snapshot = opened.snapshot(use_recorded)
            found = snapshot.input_type(opened.graph, node.body.source, node.source_name)
        return found or TensorType(self.dtype)

    def with_port_written(self) -> Tensor:
        """Return the same tensor, to be printed as `node:0` and not `node` at the top level."""
        return self if self.node.body.is_function else replace(self, suffix=f":{self.port}")

    def constant(self) -> NDArray[Any] | None:
        """Return the value of a `Const`; None for another op, or if its data is faulty."""
        if self.node.op != "Const" or "value" not in self.node.attrs:
            return None
        from tflsp.graph.values import tensor_values

        return tensor_values(self.node.attrs["value"].value.tensor)


@dataclass(eq=False)
class ExternalUse:
    """A use from outside the body's nodes: by a function's result, the meta graph or the caller.

    `text` is the name as it was read, which meant `source`. With `names_node` it has no port.
    """

    usage: Usage | Literal["result", "control result", "captured"]
    text: str
    source: Tensor
    tensor: Tensor
    names_node: bool


class Operation:
    """A node that can be changed. Read its fields freely; change them only through methods.

    `source` is the node that was opened, and None for a new one. Its inputs, and the nodes that
    use it, are resolved when they are first asked for.
    """

    def __init__(self, body: OperationOwner, node: Node, source: Node | None = None) -> None:
        self.body = body
        self.source = source
        self.name, self.op, self.device = node.name, node.op, node.device
        self.attrs, self.other_fields = node.attrs, node.other_fields
        self.is_removed = False
        self.merged_into: Operation | None = None
        # The name by which the opened graph refers to it, if it does.
        self.source_name: str | None = None
        self.source_inputs: tuple[Tensor, ...] = ()
        self._inputs: list[Tensor] | None = None if source else []
        # Each has a key that sorts it, so that one of thousands can be replaced where it stands.
        self._control_inputs: dict[Operation, tuple[int, ...]] = {}
        self._uses: dict[Use, None] = {}
        # Those of the outputs after the first again, by port, as a call may have thousands.
        self._uses_by_port: dict[int, dict[Use, None]] = {}
        self._control_consumers: dict[Operation, None] = {}
        self._has_all_uses = False

    def __repr__(self) -> str:
        return f"Operation({self.label!r}, {self.op!r})"

    @property
    def label(self) -> str:
        """`node`, or `node@function` as TensorFlow writes it."""
        return node_label(self.name, self.body.name)

    @property
    def description(self) -> str:
        """`"node"`, or `"node" in function "f"`, for messages."""
        return quoted(self.name) + inside_function(self.body.name)

    @property
    def is_node(self) -> bool:
        """False for a function's argument, and for what a dangling input names."""
        return self.op not in (ARGUMENT_OP, MISSING_OP) or self.source is not None

    @property
    def binding(self) -> Binding | None:
        """The op's definition, with the inputs and outputs that the attrs give it."""
        return self.body.opened.ops.bind(self.op, self.attrs)

    @property
    def input_ports(self) -> tuple[Port, ...]:
        """The inputs that the op declares; none if they are not known."""
        binding = self.binding
        return (binding and binding.inputs) or ()

    @property
    def output_ports(self) -> tuple[Port, ...]:
        """The declared outputs; none for an unknown op."""
        binding = self.binding
        return (binding.outputs if binding else None) or ()

    @property
    def outputs(self) -> list[Tensor]:
        return [Tensor(self, port) for port in range(len(self.output_ports))]

    def output(self, port: int = 0) -> Tensor:
        return Tensor(self, int(port))

    @property
    def called_functions(self) -> list[str]:
        """The functions that it names, in its attrs or as its op."""
        own = [self.op] if self.op in self.body.opened.graph.functions else []
        return [name for _, name in named_functions(self)] + own

    @property
    def annotations(self) -> dict[str, Attr]:
        """The attrs that belong to no op, such as `_class`."""
        return {key: attr for key, attr in self.attrs.items() if key.startswith("_")}

    def attr(self, key: str) -> Proto:
        """Return the `AttrValue` in force, without a large tensor's data; empty if none is."""
        op_def = None if key in self.attrs else self.body.opened.ops.get(self.op)
        found = attr_or_default(op_def, self.attrs, key)
        return protos.AttrValue() if found is None else found

    @property
    def inputs(self) -> list[Tensor]:
        """The data inputs."""
        return self._resolved_inputs().copy()

    def input(self, position: int) -> Tensor | None:
        """Return one data input, or None if the node has fewer."""
        inputs = self._resolved_inputs()
        return inputs[position] if position < len(inputs) else None

    def behind_identities(self, position: int) -> tuple[Operation | None, list[Operation]]:
        """Return the node whose first output an input really is, and the `Identity` nodes between.

        That list ends with the first one that has another consumer, as no edit may go further.
        """
        tensor = self.input(position)
        if tensor is None:
            return None, []
        end = look_through(tensor, _identity_input, self.body.chain_ends)
        between: dict[Operation, None] = {}
        while (earlier := _identity_input(tensor)) and tensor.node not in between:
            between[tensor.node] = None
            if tensor.node.consumer_count > 1:
                break
            tensor = earlier
        is_output = not end.port and end.node.is_node and _identity_input(end) is None
        return end.node if is_output else None, list(between)

    def controls_behind_identities(self, position: int) -> list[Operation]:
        """Return the control inputs of the `Identity` nodes before an input, and of its source."""

        def without_controls(tensor: Tensor) -> Tensor | None:
            return None if tensor.node.control_inputs else _identity_input(tensor)

        waiting: dict[Operation, None] = {}
        tensor = self.input(position)
        while tensor is not None:
            tensor = look_through(tensor, without_controls, self.body.control_chain_ends)
            if tensor.node in waiting:
                break
            waiting[tensor.node] = None
            tensor = _identity_input(tensor)
        return [control for node in waiting for control in node.control_inputs]

    @property
    def control_inputs(self) -> list[Operation]:
        self._resolved_inputs()
        return sorted(self._control_inputs, key=self._control_inputs.__getitem__)

    @property
    def producers(self) -> list[Operation]:
        """The node of each data input, then the control inputs."""
        return [*(tensor.node for tensor in self._resolved_inputs()), *self.control_inputs]

    @property
    def has_ordered_inputs(self) -> bool:
        """Whether the file has the data inputs before the control inputs, as it must."""
        source = self.source
        return source is None or source.inputs == (*data_inputs(source), *control_inputs(source))

    @property
    def uses(self) -> Collection[Use]:
        """The data inputs that read any of its outputs. Copy it before changing them."""
        self._resolve_uses()
        return self._uses.keys()

    @property
    def control_consumers(self) -> list[Operation]:
        self._resolve_uses()
        return list(self._control_consumers)

    @property
    def consumers(self) -> list[Operation]:
        """The nodes with a data or control input from it, each once."""
        return list(dict.fromkeys((*(use.node for use in self.uses), *self._control_consumers)))

    @property
    def consumer_count(self) -> int:
        """The number of data and control inputs that name it."""
        self._resolve_uses()
        return len(self._uses) + len(self._control_consumers)

    @property
    def external_uses(self) -> list[ExternalUse]:
        return self.body.external_uses.get(self, [])

    @property
    def is_needed_externally(self) -> bool:
        """Whether it is returned, fed, fetched or looked up by name."""
        return any(use.usage != "listed" for use in self.external_uses)

    @property
    def is_private(self) -> bool:
        """Whether one input of one node is all that would notice a change to it."""
        return self.consumer_count == 1 and not self.is_needed_externally

    @property
    def is_fed(self) -> bool:
        """Whether a caller or a loader gives its value, so that its own op may not run."""
        return any(use.usage == "fed" for use in self.external_uses)

    @property
    def used_outputs(self) -> list[Tensor]:
        """The outputs that are read, by nodes or from outside."""
        read = [use.tensor for use in self.uses]
        named = [use.tensor for use in self.external_uses if use.usage != "listed"]
        return list(dict.fromkeys(read + named))

    def update(
        self,
        *,
        op: str | None = None,
        inputs: Iterable[Tensor] | None = None,
        control_inputs: Iterable[Operation] | None = None,
        device: str | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> bool:
        """Change what is given, and return whether anything changed.

        An attr is an `Attr`, an `AttrValue` or a Python value; None removes it. Others stay.
        """
        tensors = None if inputs is None else list(inputs)
        controls = None if control_inputs is None else list(control_inputs)
        for tensor in tensors or ():
            tensor.node.require_in(self.body)
        for control in controls or ():
            control.require_in(self.body)
        before = self.op, self.device, self.attrs
        new_op = self.op if op is None else op
        if attrs:
            values = {key: self._attr_value(new_op, key, value) for key, value in attrs.items()}
            self.attrs = with_attrs(self.attrs, values)
        if new_op != self.op and self.body.is_function:
            # A function's inputs name an output as its op does.
            self.body.mark_uses_changed(self)
        self.op, self.device = new_op, self.device if device is None else device
        is_rewired = tensors is not None and self._set_inputs(tensors)
        is_rewired |= controls is not None and self._set_controls(controls)
        if not is_rewired and before == (self.op, self.device, self.attrs):
            return False
        self.body.mark_changed(self, is_rewired)
        return True

    def redefine(
        self,
        op: str,
        inputs: Iterable[Tensor] = (),
        attrs: Mapping[str, Any] | None = None,
        control_inputs: Iterable[Operation] = (),
    ) -> None:
        """Make it another node with the same name, device and uses. No other attr stays."""
        inputs, control_inputs, attrs = list(inputs), list(control_inputs), dict(attrs or {})
        self.attrs, self.other_fields = Attrs(()), b""
        self.update(op=op, inputs=inputs, control_inputs=control_inputs, attrs=attrs)
        self.body.mark_changed(self)

    def set_input(self, position: int, tensor: Tensor) -> None:
        """Replace one data input."""
        tensor.node.require_in(self.body)
        inputs, use = self._resolved_inputs(), Use(self, position)
        _unlink(inputs[position], use)
        inputs[position] = tensor
        _link(tensor, use)
        self.body.mark_changed(self, is_rewired=True)

    def add_control_inputs(self, nodes: Iterable[Operation]) -> None:
        """Make it wait for these nodes too."""
        self._resolved_inputs()
        for node in nodes:
            if node not in self._control_inputs:
                self._control_inputs[node] = (next(_SEQUENCE),)
                node._control_consumers[self] = None
                self.body.mark_changed(self, is_rewired=True)

    def replace_control_input(self, old: Operation, new: Iterable[Operation]) -> None:
        """Put `new`, which may be empty, in the place of one control input."""
        self._resolved_inputs()
        replacements = list(new)
        old_key = self._control_inputs.pop(old)
        del old._control_consumers[self]
        for index, node in enumerate(replacements):
            key = old_key if len(replacements) == 1 else (*old_key, index)
            self._control_inputs[node] = min(key, self._control_inputs.get(node, key))
            node._control_consumers[self] = None
        self.body.mark_changed(self, is_rewired=True)

    def require_in(self, body: OperationOwner) -> None:
        """Raise `TflspError` unless a node of `body` can name this one."""
        if self.is_removed:
            raise TflspError(f"{self.description} has been removed")
        if self.body is not body:
            where = "the top level" if body.name is None else f"function {quoted(body.name)}"
            raise TflspError(f"{self.description} cannot be used in {where}, as it is elsewhere")

    def _attr_value(self, op: str, key: str, value: Any) -> Proto | Attr | None:
        if value is None or isinstance(value, Attr | protos.AttrValue):
            return value
        try:
            return attr_value(value, attr_definition(self.body.opened.ops.get(op), key))
        except (ValueError, TypeError, OverflowError) as error:
            raise TflspError(f"attr {quoted(key)} of {self.description} {error}") from None

    def _set_inputs(self, tensors: list[Tensor]) -> bool:
        if tensors == self._resolved_inputs():
            return False
        for position, tensor in enumerate(self._resolved_inputs()):
            _unlink(tensor, Use(self, position))
        self._inputs = tensors
        for position, tensor in enumerate(tensors):
            _link(tensor, Use(self, position))
        return True

    def _set_controls(self, nodes: list[Operation]) -> bool:
        if nodes == self.control_inputs:
            return False
        for node in self._control_inputs:
            del node._control_consumers[self]
        self._control_inputs = {node: (next(_SEQUENCE),) for node in dict.fromkeys(nodes)}
        for node in nodes:
            node._control_consumers[self] = None
        return True

    def _resolved_inputs(self) -> list[Tensor]:
        if self._inputs is None:
            assert self.source is not None
            self._inputs = []
            tensors, controls = self.body.resolve_inputs(self.source)
            self.source_inputs = tuple(tensors)
            self._set_inputs(tensors)
            self._set_controls(controls)
        return self._inputs

    def _possible_uses(self, port: int) -> Collection[Use]:
        self._resolve_uses()
        return self._uses_by_port.get(port, {}) if port else self._uses

    def _resolve_uses(self) -> None:
        if not self._has_all_uses:
            self._has_all_uses = True
            for user in self.body.source_users(self):
                user._resolved_inputs()


def _identity_input(tensor: Tensor) -> Tensor | None:
    node = tensor.node
    return node.input(0) if node.op == "Identity" and not (tensor.port or node.is_fed) else None


def _link(tensor: Tensor, use: Use) -> None:
    tensor.node._uses[use] = None
    if tensor.port:
        tensor.node._uses_by_port.setdefault(tensor.port, {})[use] = None


def _unlink(tensor: Tensor, use: Use) -> None:
    del tensor.node._uses[use]
    if tensor.port:
        del tensor.node._uses_by_port[tensor.port][use]
