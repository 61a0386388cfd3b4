"""What inference found out about a node."""

from typing import NamedTuple

from tflsp.graph.tensors import TensorType

RECORDED_SHAPES_ATTR = "_output_shapes"
# A function's attr with the shape of each argument.
INPUT_SHAPES_ATTR = "_input_shapes"


class NodeFacts(NamedTuple):
    """What shape inference found out about one node.

    `outputs` is None if not even their number is known, as for an unknown op.

    `refusal` is TensorFlow's own message, if it was asked to build the node and refused. It is not
    asked about a node whose inputs are wrong in number or dtype. For a call, `refused_in` names the
    function and the node in it that TensorFlow refused with the call's arguments. In a function,
    `import_ignores_attrs` means that import would not notice a refused node's faulty attrs.

    `dtypes_are_certain` is false if a fault leaves the outputs' dtypes in doubt; consumers are then
    not to be blamed for them. `stale` means that `_output_shapes` is too short or contradicts
    `outputs`; otherwise `outputs` includes what it says. `closes_cycle` marks at least one node of
    each cycle.
    """

    outputs: tuple[TensorType, ...] | None = None
    refusal: str | None = None
    dtypes_are_certain: bool = True
    stale: bool = False
    closes_cycle: bool = False
    refused_in: tuple[str, str] | None = None
    import_ignores_attrs: bool = False
