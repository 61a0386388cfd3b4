"""What a function's argument stands for, such as the variable behind `unknown_5`."""

from typing import NamedTuple

from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import WHILE_OPS
from tflsp.graph.references import data_inputs
from tflsp.graph.tensors import is_resource
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.syntax.nodes import Node


class ArgumentSources(NamedTuple):
    """The top-level nodes that calls pass as an argument, and the objects that are bound to it.

    A `Session` follows the first, and `tf.saved_model.load` the second.
    """

    nodes: list[Node]
    node_ids: list[int]


def argument_sources(graph: Graph, function: Body, name: str) -> ArgumentSources:
    """Follow an argument out through all its callers, as far as they pass it on unchanged."""
    objects = meta_graph_of(graph).object_graph
    nodes: dict[Node, None] = {}
    node_ids: dict[int, None] = {}
    pending = [(function, name)]
    seen = set(pending)
    while pending:
        body, argument = pending.pop()
        index = body.arguments[argument]
        bound = objects.bound_inputs(body.name or "") if objects else ()
        if 0 < (from_end := len(body.arguments) - index) <= len(bound):
            node_ids[bound[-from_end]] = None
        for caller, text in _passed(graph, body, index):
            if caller is graph.body:
                if node := caller.producer(text):
                    nodes[node] = None
            elif text in caller.arguments and (caller, text) not in seen:
                seen.add((caller, text))
                pending.append((caller, text))
    return ArgumentSources(list(nodes), list(node_ids))


def argument_at(function: Body, index: int) -> str | None:
    """Return the name of a function's argument, if it has one at that index."""
    return next((name for name, at in function.arguments.items() if at == index), None)


def _passed(graph: Graph, function: Body, index: int) -> list[tuple[Body, str]]:
    """Return the input that each call of a function passes as one of its arguments."""
    passed = []
    for call in graph.calls.made_to(function):
        inputs = () if call.first_input is None else data_inputs(call.node)[call.first_input :]
        if index < len(inputs) and (
            call.node.op not in WHILE_OPS or _takes_resource(function, index)
        ):
            passed.append((call.caller, inputs[index]))
    return passed


def _takes_resource(function: Body, index: int) -> bool:
    """Return whether an argument is a resource. A loop may change any other value."""
    assert function.function is not None
    return is_resource(function.function.signature.input_arg[index].type)
