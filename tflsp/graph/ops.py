"""Op definitions, and the inputs and outputs that a node's attrs give them."""

from collections.abc import Iterable
from typing import NamedTuple

from tflsp.graph.attr_definitions import default_value
from tflsp.graph.references import Reference
from tflsp.graph.tensors import UNKNOWN_DTYPE, ref_dtype
from tflsp.syntax.nodes import Attrs
from tflsp.syntax.schema import Proto

# Above any real list of inputs; an attr past it must not make us build that many ports.
MAX_PORTS = 1 << 20
_MOST_REMEMBERED = 1 << 15


class Port(NamedTuple):
    """One input or output. `element` is its place in a list argument; `dtype` may be a ref."""

    argument: str
    element: int | None
    dtype: int
    type_attr: str

    @property
    def label(self) -> str:
        return self.argument if self.element is None else f"{self.argument}[{self.element}]"

    @property
    def name_in_function(self) -> str:
        """What follows the node's name and a colon where a function refers to this output."""
        return f"{self.argument}:{self.element or 0}"


class Binding(NamedTuple):
    """An op with the ports that a node's attrs give it; None where an attr is missing or faulty."""

    op_def: Proto
    inputs: tuple[Port, ...] | None
    outputs: tuple[Port, ...] | None

    def output_index(self, reference: Reference) -> int | None:
        """Return the index of the output that a reference means, or None if there is none."""
        outputs = self.outputs or ()
        index = reference.port
        if reference.output is not None:
            names = (port.argument for port in outputs)
            first = next((i for i, name in enumerate(names) if name == reference.output), None)
            if first is None:
                return None
            index += first
        if index >= len(outputs) or reference.output not in (None, outputs[index].argument):
            return None
        return index


class Ops:
    """A registry of `OpDef` messages by name, which falls back on its `parent`."""

    def __init__(self, op_defs: Iterable[Proto], parent: "Ops | None" = None) -> None:
        self._own = {op_def.name: op_def for op_def in op_defs}
        self._parent = parent
        self._bindings: dict[tuple[str, bytes], Binding] = {}

    def get(self, name: str) -> Proto | None:
        if name in self._own or self._parent is None:
            return self._own.get(name)
        return self._parent.get(name)

    def names(self) -> list[str]:
        inherited = self._parent.names() if self._parent else []
        return list(dict.fromkeys((*inherited, *self._own)))

    def bind(self, op: str, attrs: Attrs) -> Binding | None:
        """Return the ports of a node with this op and these attrs; None for an unknown op."""
        if op not in self._own:
            return self._parent.bind(op, attrs) if self._parent else None
        binding = self._bindings.get((op, attrs.wire))
        if binding is None:
            if len(self._bindings) > _MOST_REMEMBERED:
                self._bindings = {}
            op_def = self._own[op]
            inputs, outputs = (
                _ports(op_def, a, attrs) for a in (op_def.input_arg, op_def.output_arg)
            )
            binding = self._bindings[op, attrs.wire] = Binding(op_def, inputs, outputs)
        return binding


def attr_or_default(op_def: Proto, attrs: Attrs, key: str) -> Proto | None:
    """Return a node's `AttrValue` without a large tensor's values, or else the op's default."""
    return attrs[key].without_tensor_data if key in attrs else default_value(op_def, key)


def _ports(op_def: Proto, arguments: Iterable[Proto], attrs: Attrs) -> tuple[Port, ...] | None:
    ports: list[Port] = []
    for argument in arguments:
        type_attr = argument.type_attr or argument.type_list_attr
        types = attr_or_default(op_def, attrs, type_attr) if type_attr else None
        dtype = argument.type or (UNKNOWN_DTYPE if types is None else types.type)
        dtypes = [dtype]
        if argument.type_list_attr:
            if types is None or types.WhichOneof("value") not in ("list", None):
                return None
            dtypes = list(types.list.type)
        elif argument.number_attr:
            number = attr_or_default(op_def, attrs, argument.number_attr)
            if number is None or not number.HasField("i") or not 0 <= number.i <= MAX_PORTS:
                return None
            dtypes *= number.i
        if argument.is_ref:
            dtypes = list(map(ref_dtype, dtypes))
        name, is_list = argument.name, argument.type_list_attr or argument.number_attr
        ports += [Port(name, i if is_list else None, d, type_attr) for i, d in enumerate(dtypes)]
    return tuple(ports)
