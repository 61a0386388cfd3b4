"""Keeps each body's diagnostics across edits, and checks again only what an edit can reach."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain, compress
from operator import is_not

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.cycles import cycle_diagnostics
from tflsp.checks.devices import first_on_each_device
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.functions import expanded_functions, result_diagnostics, unnoticed_by_import
from tflsp.checks.ignoring import without_ignored
from tflsp.checks.near_names import NearNames
from tflsp.checks.nodes import node_diagnostics
from tflsp.checks.references import reference_diagnostics, suspects
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.graph.facts import NodeFacts
from tflsp.syntax.nodes import Attr, Node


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

    def _move_to(self, body: Body) -> list[Node] | None:
        """The nodes that came or went; None if all must be checked."""
        earlier, self.body = self.body, body
        if earlier is body:
            return []
        if earlier is None or earlier.function is not body.function:
            self.of_nodes = {}
            return None
        change = body.change_since(earlier)
        for node in change.removed:
            self.of_nodes.pop(node, None)
        self._added = change.added
        return change.removed + change.added

    def _check(
        self,
        scope: Scope,
        nodes: Iterable[Node],
        check: Callable[[Scope, Node], Iterable[Diagnostic]],
    ) -> None:
        for node in nodes:
            if found := list(check(scope, node)):
                self.of_nodes[node] = without_ignored(scope.snapshot.model, found)
            elif node in self.of_nodes:
                del self.of_nodes[node]


class ReferenceLedger(Ledger):
    """A node's references depend on the names of the others, and on nothing else of them."""

    def update(self, scope: Scope) -> None:
        body, earlier = scope.body, self.body
        changed = self._move_to(body)
        if changed is None or earlier is None:
            self.near.follow(body, None)
            self._check(scope, suspects(body), reference_diagnostics)
            return
        touched = {node.name for node in changed}
        renamed = [name for name in touched if (name in earlier.by_name) != (name in body.by_name)]
        dirty = {
            *self._added,
            *_users(body, renamed),
            *_users(body, self.near.follow(body, touched)),
        }
        if len(body.by_name) < len(body.nodes) or len(earlier.by_name) < len(earlier.nodes):
            dirty.update(node for node in self.of_nodes if node.name in touched)
            firsts = (earlier.by_name[name] for name in touched if name in earlier.by_name)
            dirty.update(set(firsts).difference(changed))
        if body.in_function and renamed:
            dirty.update(self.of_nodes)
        self._check(scope, dirty, reference_diagnostics)


class DepthLedger(Ledger):
    """A node's deeper faults depend on its own facts and on those of its producers."""

    def __init__(self) -> None:
        super().__init__()
        self.devices: dict[str, Node] = {}
        self._facts: list[NodeFacts | None] = []
        self._all_facts: Mapping[Node, NodeFacts] = {}
        self._arguments: object = None

    def is_current(self, snapshot: Snapshot, body: Body) -> bool:
        earlier, self._all_facts = self._all_facts, snapshot.facts
        facts = list(map(snapshot.facts.get, body.nodes))
        known = self._facts if self.body is body else map(earlier.get, body.nodes)
        self._inferred_anew = list(compress(body.nodes, map(is_not, facts, known)))
        self._facts = facts
        if self._arguments != snapshot.arguments.get(body):
            self._arguments, self.body = snapshot.arguments.get(body), None
        return self.body is body and not self._inferred_anew

    def update(self, scope: Scope) -> None:
        body = scope.body
        changed = self._move_to(body)
        dirty: Collection[Node] = body.nodes
        if changed is not None and len(changed) + len(self._inferred_anew) < len(body.nodes) // 2:
            touched = [*changed, *self._inferred_anew]
            named = (name for node in changed for name in body.named_by(node))
            dirty = {
                *(self._added if changed else ()),
                *self._inferred_anew,
                *_users(body, {node.name for node in touched}),
                *(body.by_name[name] for name in named if name in body.by_name),
            }
        self._check(scope, dirty, node_diagnostics)
        self.near.follow(body, None)
        self.devices = first_on_each_device(body)
        results = result_diagnostics(scope) if body.in_function else ()
        self.of_body = without_ignored(scope.snapshot.model, [*cycle_diagnostics(scope), *results])


def _users(body: Body, names: Iterable[str]) -> Iterator[Node]:
    return chain.from_iterable(body.users.get(name, ()) for name in names)


class Ledgers:
    """One ledger for each body of a file."""

    def __init__(self, new_ledger: Callable[[], Ledger]) -> None:
        self._new_ledger = new_ledger
        self._conditions: object = None
        self.by_body: dict[Body, Ledger] = {}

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
        sound_attrs: set[tuple[str, Attr]] = set()
        found: list[Diagnostic] = []
        for graph in graphs:
            expanded = None
            for body in graph.bodies:
                ledger = ledgers[body] = (
                    kept[body] or spare.pop(body.name, None) or self._new_ledger()
                )
                if not ledger.is_current(snapshot, body):
                    ledger.update(Scope(snapshot, graph, body, is_opencv, ledger.near, sound_attrs))
                if not ledger.of_nodes and not ledger.of_body:
                    continue
                own: Iterable[Diagnostic] = chain(*ledger.of_nodes.values(), ledger.of_body)
                if body.in_function:
                    expanded = expanded_functions(graph) if expanded is None else expanded
                    own = own if body in expanded else map(unnoticed_by_import, own)
                found += own
            sound_attrs = set()
        self.by_body = ledgers
        return found
