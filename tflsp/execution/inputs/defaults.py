"""The defaults of optional inputs: in a signature, or in a `PlaceholderWithDefault`."""

from tflsp.engine.protocol import Array
from tflsp.graph.model import Graph
from tflsp.graph.references import with_port
from tflsp.graph.tensors import Shape, dtype_name
from tflsp.graph.values import tensor_values
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.syntax.nodes import Node


def signature_defaults(graph: Graph) -> dict[str, Array]:
    """Return by tensor, such as `k:0`, what a server feeds if a request omits that input."""
    found = {}
    for signature in () if graph.meta is None else graph.meta.signature_def.values():
        for key, default in signature.defaults.items():
            if key in signature.inputs and (value := tensor_values(default)) is not None:
                found[with_port(signature.inputs[key].name)] = value
    return found


def partial_sparse_shape(graph: Graph, node: Node) -> Shape:
    """Return the shape of a sparse placeholder if `node` holds it and it has unknown sizes.

    Such a node has a default with -1 for those sizes, with which no op can run.
    """
    if node.op != "PlaceholderWithDefault" or not node.inputs:
        return None
    is_named_so = f"{node.name.removesuffix('/shape')}/indices" in graph.body.by_name
    inputs = (t for s in meta_graph_of(graph).signatures.values() for t in s.inputs.values())
    if not is_named_so and not any(f"{node.name}:0" in t.components[2:] for t in inputs):
        return None
    constant = graph.body.producer(node.inputs[0])
    attr = constant and constant.attr("value")
    sizes = (
        tensor_values(attr.tensor) if attr and dtype_name(attr.tensor.dtype) == "int64" else None
    )
    return tuple(sizes.tolist()) if sizes is not None and sizes.ndim == 1 and -1 in sizes else None
