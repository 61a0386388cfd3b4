"""Keeps each body's diagnostics across edits, and checks again only what an edit can reach."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, compress
from operator import is_not
from typing import Generic, TypeVar

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.ignoring import without_ignored
from tflsp.checks.near_names import NearNames
from tflsp.checks.nodes import node_diagnostics
from tflsp.checks.rules.cycles import cycle_diagnostics, is_loop_without_entry
from tflsp.checks.rules.devices import first_on_each_device
from tflsp.checks.rules.functions import expanded_functions, result_diagnostics, unnoticed_by_import
from tflsp.checks.rules.references import reference_diagnostics, suspects
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body, Change
from tflsp.graph.facts import NodeFacts
from tflsp.syntax.nodes import Node

_Check = Callable[[Scope, Node], Iterable[Diagnostic]]


class Ledger:
    """What was found in one body. `of_body` is what belongs to no single node."""

    def __init__(self) -> None:
        self.body: Body | None = None
        self.near = NearNames()
        self.of_nodes: dict[Node, list[Diagnostic]] = {}
        self.of_body: list[Diagnostic] = []

    def is_current(self, snapshot: Snapshot, body: Body) -> bool:
        return self.body is body

    def update(self, scope: Scope) -> None:
        raise NotImplementedError

    def _move_to(self, body: Body) -> Change | None:
        """None if nothing that was found can be kept."""
        earlier, self.body = self.body, body
        if earlier is None or earlier.function is not body.function:
            self.of_nodes = {}
            return None
        change = Change(0, 0, 0, [], []) if earlier is body else body.change_since(earlier)
        for node in change.removed:
            self.of_nodes.pop(node, None)
        return change

    def _check(self, scope: Scope, nodes: Iterable[Node], check: _Check) -> None:
        for node in nodes:
            if found := list(check(scope, node)):
                self.of_nodes[node] = without_ignored(scope.snapshot.model, found)
            elif node in self.of_nodes:
                del self.of_nodes[node]


class ReferenceLedger(Ledger):
    """A node's references depend on the names of the others, and on nothing else of them."""

    def update(self, scope: Scope) -> None:
        body, earlier = scope.body, self.body
        change = self._move_to(body)
        if change is None or earlier is None:
            self.near.follow(body, None)
            self._check(scope, suspects(body), reference_diagnostics)
            return
        touched = {node.name for node in (*change.removed, *change.added)}
        renamed = [name for name in touched if (name in earlier.by_name) != (name in body.by_name)]
        dirty = {*change.added, *_users(body, (*renamed, *self.near.follow(body, touched)))}
        if len(body.by_name) < len(body.nodes) or len(earlier.by_name) < len(earlier.nodes):
            dirty.update(node for node in self.of_nodes if node.name in touched)
            firsts = {earlier.by_name[name] for name in touched if name in earlier.by_name}
            dirty.update(firsts.difference(change.removed))
        self._check(scope, dirty, reference_diagnostics)


class DepthLedger(Ledger):
    """A node's deeper faults depend on its own facts and on those of its neighbours."""

    def __init__(self) -> None:
        super().__init__()
        self.devices: dict[str, Node] = {}
        # In the order of the body's nodes.
        self._facts: list[NodeFacts | None] = []
        self._closing: set[Node] = set()
        self.refused_calls: set[Node] = set()
        self._arguments: object = None

    def is_current(self, snapshot: Snapshot, body: Body) -> bool:
        return (
            self.body is body
            and self._arguments == snapshot.arguments.get(body)
            and self._facts == list(map(snapshot.facts.get, body.nodes))
        )

    def update(self, scope: Scope) -> None:
        snapshot, body = scope.snapshot, scope.body
        if self._arguments != snapshot.arguments.get(body):
            self._arguments, self.body = snapshot.arguments.get(body), None
        change = self._move_to(body)
        known, self._facts = self._facts, list(map(snapshot.facts.get, body.nodes))
        dirty: Collection[Node] = body.nodes
        if change is None:
            self._closing, self.refused_calls = set(), set()
        else:
            self._closing.difference_update(change.removed)
            self.refused_calls.difference_update(change.removed)
            known[change.start : change.old_stop] = [None] * (change.new_stop - change.start)
            inferred = list(compress(body.nodes, map(is_not, self._facts, known)))
            if len(inferred) < len(body.nodes) // 2:
                dirty = _neighbourhood(body, change, inferred)
        self._check(scope, dirty, node_diagnostics)
        if change is None or any(node.device for node in (*change.removed, *change.added)):
            self.devices = first_on_each_device(body)
        self._closing.difference_update(dirty)
        self.refused_calls.difference_update(dirty)
        for node in dirty:
            facts = snapshot.facts.get(node)
            if facts is None or facts.closes_cycle or is_loop_without_entry(body, node):
                self._closing.add(node)
            if facts is not None and facts.refused_in is not None:
                self.refused_calls.add(node)
        found = list(cycle_diagnostics(scope)) if self._closing else []
        if body.in_function:
            self.near.follow(body, None)
            found += result_diagnostics(scope)
        self.of_body = without_ignored(snapshot.model, found)


def _neighbourhood(body: Body, change: Change, inferred: list[Node]) -> set[Node]:
    edited = (*change.removed, *change.added)
    used = (name for node in edited for name in body.named_by(node))
    return {
        *change.added,
        *inferred,
        *_users(body, {node.name for node in (*edited, *inferred)}),
        *(body.by_name[name] for name in used if name in body.by_name),
    }


def _users(body: Body, names: Iterable[str]) -> Iterator[Node]:
    return chain.from_iterable(body.users.get(name, ()) for name in names)


L = TypeVar("L", bound=Ledger)


class Ledgers(Generic[L]):
    """One ledger for each body of a file."""

    def __init__(self, new_ledger: Callable[[], L]) -> None:
        self._new_ledger = new_ledger
        self._conditions: object = None
        self.by_body: dict[Body, L] = {}

    def diagnostics(
        self, snapshot: Snapshot, is_opencv: bool, conditions: object
    ) -> list[Diagnostic]:
        """When `conditions` change, all is checked again."""
        earlier = self.by_body if self._conditions == (is_opencv, conditions) else {}
        # If a check fails, no half-updated ledger is left for the next pass.
        self._conditions, self.by_body = (is_opencv, conditions), {}
        graphs = snapshot.model.graphs
        kept = {body: earlier.pop(body, None) for graph in graphs for body in graph.bodies}
        spare = {body.name: ledger for body, ledger in earlier.items()}
        ledgers = {}
        found: list[Diagnostic] = []
        for graph in graphs:
            expanded = None
            sound_forms: set[object] = set()
            for body in graph.bodies:
                ledger = kept[body] or spare.pop(body.name, None) or self._new_ledger()
                ledgers[body] = ledger
                if not ledger.is_current(snapshot, body):
                    ledger.update(Scope(snapshot, graph, body, is_opencv, ledger.near, sound_forms))
                if not ledger.of_nodes and not ledger.of_body:
                    continue
                own: Iterable[Diagnostic] = chain(*ledger.of_nodes.values(), ledger.of_body)
                if body.in_function:
                    expanded = expanded_functions(graph) if expanded is None else expanded
                    own = own if body in expanded else map(unnoticed_by_import, own)
                found += own
        self.by_body = ledgers
        return found
