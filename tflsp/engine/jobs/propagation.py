"""Keeps the outcomes of a body's nodes, and after an edit infers only as far as they change."""

import heapq
from collections.abc import Callable
from typing import Protocol

from tflsp.engine.jobs.shape_cache import Outcome
from tflsp.graph.body import Body
from tflsp.graph.order import execution_order, is_loop_edge, prerequisites
from tflsp.syntax.nodes import Node

# The outcome of a node that was inferred before the present one, or None.
OutcomeLookup = Callable[[Node], Outcome | None]

_MOST_RANKED = 64


class InfersNodes(Protocol):
    """What gives a node's outcome from those of its producers."""

    def infer(self, body: Body, node: Node, earlier: OutcomeLookup) -> Outcome: ...

    @property
    def library_version(self) -> int: ...

    def calls_changed_since(self, version: int, body: Body) -> list[Node]: ...


class Propagation:
    """The `outcomes` of the nodes of `body`."""

    def __init__(self) -> None:
        self.body = Body([])
        self.outcomes: dict[Node, Outcome] = {}
        # Every node ranks above its prerequisites.
        self._ranks: dict[Node, float] = {}
        self._closing: set[Node] = set()
        self._conditions: object = None
        self._library_version = 0

    def update(self, body: Body, inference: InfersNodes, conditions: object) -> list[Node]:
        """Move on to a version of the body, and return the nodes whose facts changed.

        If `conditions` differ from the last ones, all nodes are inferred again.
        """
        earlier, self.body, self._inference = self.body, body, inference
        removed, added = ([], []) if body is earlier else body.change_since(earlier)[-2:]
        is_same, self._conditions = self._conditions == conditions, conditions
        for node in removed:
            del self.outcomes[node]
        has_duplicates = earlier.has_duplicate_names or body.has_duplicate_names
        if is_same and not self._closing and not has_duplicates and self._rank(removed, added):
            renamed = {node.name for node in (*removed, *added)}
            users = {user for name in renamed for user in body.users.get(name, ())}
            calls = inference.calls_changed_since(self._library_version, body)
            changed = self._propagate({*added, *users, *calls})
        else:
            changed = self._infer_all()
        for node in removed:
            del self._ranks[node]
        self._library_version = inference.library_version
        return changed

    def _rank(self, removed: list[Node], added: list[Node]) -> bool:
        """Fit new nodes between their prerequisites and their consumers, if there is room."""
        if len(added) > _MOST_RANKED:
            return False
        body, ranks = self.body, self._ranks
        replaced = {node.name: ranks[node] for node in removed}
        ranks.update((node, replaced.get(node.name, len(body.nodes))) for node in added)
        for node in added:
            floor = max((ranks[needed] for needed in prerequisites(body, node)), default=-1)
            if node.name not in replaced or ranks[node] <= floor:
                ranks[node] = floor + 1 / 1024
        edges = [(needed, node) for node in added for needed in prerequisites(body, node)]
        edges += [(node, user) for node in added for user in body.consumers(node.name, False)]
        return all(ranks[a] < ranks[b] or is_loop_edge(a, b) for a, b in edges)

    def _infer_all(self) -> list[Node]:
        order, closing = execution_order(self.body)
        self._ranks.update((node, rank) for rank, node in enumerate(order))
        self._closing = set(closing)
        changed = []
        for node in order:
            before = self.outcomes.get(node)
            if self._infer(node).facts != (before and before.facts):
                changed.append(node)
        return changed

    def _propagate(self, dirty: set[Node]) -> list[Node]:
        pending = [(self._ranks[node], id(node), node) for node in dirty]
        heapq.heapify(pending)
        changed = []
        while pending:
            *_, node = heapq.heappop(pending)
            before = self.outcomes.get(node)
            after = self._infer(node)
            if before is None or after.facts != before.facts:
                changed.append(node)
            if before is None or after.values != before.values:
                for user in self.body.users.get(node.name, ()):
                    if user not in dirty and self._ranks[user] > self._ranks[node]:
                        dirty.add(user)
                        heapq.heappush(pending, (self._ranks[user], id(user), user))
        return changed

    def _infer(self, node: Node) -> Outcome:
        rank = self._ranks[node]
        outcome = self._inference.infer(
            self.body, node, lambda item: self.outcomes[item] if self._ranks[item] < rank else None
        )
        if node in self._closing:
            outcome = outcome._replace(facts=outcome.facts._replace(closes_cycle=True))
        self.outcomes[node] = outcome
        return outcome
