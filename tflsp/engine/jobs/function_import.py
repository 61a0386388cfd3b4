"""Whether import would pass a refused node inside a function, where it does not validate attrs."""

from functools import lru_cache

from tflsp.engine.jobs.native import NativeGraph, OpError
from tflsp.graph.tensors import TensorType, base_dtype, shape_to_proto
from tflsp.syntax.schema import protos


@lru_cache(maxsize=1 << 10)
def import_ignores_fault(
    op: str, attrs: bytes, inputs: tuple[TensorType, ...], producer: int
) -> bool:
    """Return whether TensorFlow imports a call of a function that holds only this node.

    The inputs are placeholders, so import has no values to run the node on.
    """
    graph_def = protos.GraphDef(versions={"producer": producer})
    function = graph_def.library.function.add(signature={"name": "probe"})
    names = [f"x{index}" for index in range(len(inputs))]
    for name, tensor in zip(names, inputs, strict=True):
        function.signature.input_arg.add(name=name, type=base_dtype(tensor.dtype))
        placeholder = graph_def.node.add(name=name, op="Placeholder")
        placeholder.attr["dtype"].type = base_dtype(tensor.dtype)
        placeholder.attr["shape"].shape.CopyFrom(shape_to_proto(tensor.shape))
    function.node_def.add(name="node", op=op, input=names).MergeFromString(attrs)
    graph_def.node.add(name="call", op="probe", input=names)
    try:
        NativeGraph(producer).import_graph(graph_def.SerializeToString())
    except OpError:
        return False
    return True
