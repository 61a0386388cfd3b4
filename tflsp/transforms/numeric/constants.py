"""Finds the `Const` behind an input, and gives it other values."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tflsp.edit.editor import constant_attrs
from tflsp.edit.operation import Operation
from tflsp.graph.op_kinds import REF_VARIABLE_OPS
from tflsp.support.names import without_scope
from tflsp.transforms.numeric.patterns import UnsuitableError, is_private, producer, require

# A NumPy array. NumPy is loaded only when a value is needed.
Array: TypeAlias = Any

# A constant may write one value for any number of elements; a rewritten one writes them all.
_MOST_REPEATS = 1 << 24
_VARIABLE_READS = REF_VARIABLE_OPS | {"ReadVariableOp"}


class Constant(NamedTuple):
    """A `Const`, and the `Identity` nodes that it is read through, as in a frozen graph."""

    node: Operation
    readers: tuple[Operation, ...] = ()

    @property
    def path(self) -> tuple[Operation, ...]:
        """The nodes from the one that the consumer reads to the `Const`."""
        return (*self.readers, self.node)

    def array(self) -> Array:
        values = self.node.output().constant()
        if values is None:
            raise UnsuitableError("a constant's data does not fit its shape; see `tflsp check`")
        is_huge = values.size > _MOST_REPEATS and not any(values.strides)
        require(not is_huge, "a constant of one repeated value would become huge")
        return values


def behind_identities(node: Operation, position: int) -> tuple[Operation | None, list[Operation]]:
    """Return the node that an input really comes from, and the `Identity` nodes on the way."""
    passed: dict[Operation, None] = {}
    found = producer(node, position)
    while found and found.op == "Identity" and not found.is_fed:
        if found in passed:
            return None, []
        passed[found] = None
        found = producer(found, 0)
    return found, list(passed)


def find_constant(node: Operation, position: int) -> Constant | None:
    """Return the constant that an input has, if it has one."""
    found, readers = behind_identities(node, position)
    if found is None or found.op != "Const" or found.is_fed:
        return None
    return Constant(found, tuple(readers))


def required_constant(node: Operation, position: int, role: str) -> Constant:
    """Return the constant that an input has, or skip the match."""
    if constant := find_constant(node, position):
        return constant
    found, _ = behind_identities(node, position)
    if found and found.op in _VARIABLE_READS:
        raise UnsuitableError(f"a variable holds its {role}; run `tflsp freeze` first")
    raise UnsuitableError(f"no Const holds its {role}; fold_constants may help")


def inherited_controls(*nodes: Operation) -> list[Operation]:
    """Return the control inputs that whatever replaces these nodes must have.

    TensorFlow's Python leaves a node's control input out if one of its constants already has it.
    """
    found = (find_constant(node, i) for node in nodes for i in range(len(node.inputs)))
    readers = [reader for constant in found if constant for reader in constant.path]
    return [control for node in (*nodes, *readers) for control in node.control_inputs]


def set_constant_input(
    node: Operation, position: int, old: Constant, values: Array, controls: Sequence[Operation] = ()
) -> None:
    """Give an input other values: in its constant, or in a copy if that is shared.

    `controls` are control inputs meant for `node`. The constant takes them, since oneDNN aborts on
    a convolution that has one and is followed by a `BiasAdd`.
    """
    if all(map(is_private, old.path)):
        controls = [*old.node.control_inputs, *controls]
        old.node.update(control_inputs=controls, attrs=constant_attrs(values))
        return
    copy = node.body.editor.constant(
        values,
        f"{node.name}/{without_scope(old.node.name)}",
        control_inputs=[*(c for reader in old.path for c in reader.control_inputs), *controls],
        device=old.node.device,
        before=node,
    )
    node.set_input(position, copy.output())
