"""Tests that keep a fix from being offered where it would add an error."""

from collections.abc import Mapping
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.body import Body
from tflsp.graph.node_building import changed
from tflsp.graph.order import dependency_order, prerequisites
from tflsp.graph.references import data_inputs
from tflsp.graph.tensors import UNKNOWN_DTYPE, accepts, is_ref
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto


def fits_uses(
    snapshot: Snapshot, node: Node, op: str | None = None, attrs: Mapping[str, Proto] | None = None
) -> bool:
    """Return whether the node, so changed, has each output that is read, with the wanted dtype."""
    graph, body = snapshot.model.owner_of(node)
    binding = snapshot.binding(graph, changed(node, op=op, attrs=attrs))
    if binding is None or binding.outputs is None:
        return True
    uses = [use for user in body.consumers(node.name, False) for use in _wanted(snapshot, user)]
    if (function := body.function) is not None:
        uses += [(function.ret.get(a.name, ""), a.type) for a in function.signature.output_arg]
    for input_name, dtype in uses:
        if body.producer(input_name) is node:
            index = binding.output_index(body.parse_input(input_name))
            if index is None or not accepts(dtype, binding.outputs[index].dtype):
                return False
    return True


def is_read_as_variable(snapshot: Snapshot, node: Node) -> bool:
    """Return whether a consumer takes one of the node's outputs by reference."""
    _, body = snapshot.model.owner_of(node)
    uses = (use for user in body.consumers(node.name, False) for use in _wanted(snapshot, user))
    return any(is_ref(dtype) and body.producer(name) is node for name, dtype in uses)


def can_add_or_remove_nodes(snapshot: Snapshot) -> bool:
    """Return False while a syntax error leaves it unsure where each node's text ends."""
    document = snapshot.model.document
    return document is not None and all(fault.code != "syntax" for _, fault in document.faults)


def depends_on(body: Body, node: Node, other: Node) -> bool:
    """Return whether `node` is `other` or needs it, so that `other` cannot take it as an input."""
    return other in dependency_order([node], partial(prerequisites, body))[0]


def _wanted(snapshot: Snapshot, user: Node) -> list[tuple[str, int]]:
    """Return each data input of a node with the dtype that its op takes there."""
    binding, data = snapshot.binding(snapshot.model.owner_of(user)[0], user), data_inputs(user)
    if binding is None or binding.inputs is None or len(binding.inputs) != len(data):
        return [(input_name, UNKNOWN_DTYPE) for input_name in data]
    return [(name, port.dtype) for name, port in zip(data, binding.inputs, strict=True)]
