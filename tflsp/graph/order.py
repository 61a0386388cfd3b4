"""The order in which nodes can run."""

from collections.abc import Callable, Hashable, Iterable
from typing import Protocol, TypeVar

from tflsp.graph.body import Body
from tflsp.graph.op_kinds import MERGE_OPS, NEXT_ITERATION_OPS
from tflsp.syntax.nodes import Node

T = TypeVar("T", bound=Hashable)

_MERGES = MERGE_OPS | {"_XlaMerge"}


class _HasOp(Protocol):
    op: str


def is_loop_edge(producer: _HasOp, consumer: _HasOp) -> bool:
    """Return whether an edge runs from `NextIteration` to `Merge`, the only legal back edge."""
    return consumer.op in _MERGES and producer.op in NEXT_ITERATION_OPS


def prerequisites(body: Body, node: Node) -> list[Node]:
    """Return the nodes that must run first: its data and control inputs, loop edges aside."""
    producers = map(body.producer, node.inputs)
    return [found for found in producers if found is not None and not is_loop_edge(found, node)]


def execution_order(body: Body) -> tuple[list[Node], list[Node]]:
    """Return the nodes in an order in which they can run; and those that close a cycle."""
    return dependency_order(body.nodes, lambda node: prerequisites(body, node))


def dependency_order(
    items: Iterable[T], needs: Callable[[T], Iterable[T]]
) -> tuple[list[T], list[T]]:
    """Return `items` and all that they need, each after its needs; and those that close a cycle."""
    order: list[T] = []
    closing: list[T] = []
    finished: dict[T, bool] = {}
    for root in items:
        if root in finished:
            continue
        finished[root] = False
        stack = [(root, iter(needs(root)))]
        while stack:
            item, pending = stack[-1]
            for needed in pending:
                state = finished.get(needed)
                if state is None:
                    finished[needed] = False
                    stack.append((needed, iter(needs(needed))))
                    break
                if not state:
                    closing.append(item)
            else:
                stack.pop()
                finished[item] = True
                order.append(item)
    return order, closing
