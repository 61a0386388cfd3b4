"""Keeps the results of cached checks across edits, and runs them only where an edit can reach."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, compress
from operator import is_not

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.ignoring import Repeats, without_ignored
from tflsp.checks.near_names import NearNames
from tflsp.checks.rule import BodyCheck, Cache, NodeCheck
from tflsp.checks.schedule import Schedule
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body, BodyChange
from tflsp.graph.facts import NodeFacts
from tflsp.graph.references import COLOCATION_ATTR, colocations
from tflsp.graph.tensors import accepts
from tflsp.syntax.nodes import Attr, Node


def run_node_checks(checks: list[NodeCheck], scope: Scope, node: Node) -> list[Diagnostic]:
    """Return what the checks find in one node."""
    if node.damaged:
        checks = [check for check in checks if check.sees_damaged]
    found: list[Diagnostic] = []
    for check in checks:
        found += check.run(scope, node)
    return found


# The key of `Cache.OP_AND_TYPES`: op, whether at the top level, device, attrs and input dtypes.
# Most nodes of a graph repeat a few keys. A named tuple would slow the opening of a file.
_OpAndTypes = tuple[str, bool, str, tuple[Attr, ...], tuple[int, ...]]


class BodyCache:
    """The diagnostics of one body: those of each node, and those of the body as a whole."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._body: Body | None = None
        self.near = NearNames()
        self.of_nodes: dict[Node, list[Diagnostic]] = {}
        self.of_body: list[Diagnostic] = []

    def is_current(self, snapshot: Snapshot, body: Body) -> bool:
        return self._body is body

    def update(self, scope: Scope, passed: set[_OpAndTypes]) -> None:
        """Check what changed. `passed` holds the keys of the graph's nodes that passed so far."""
        raise NotImplementedError

    def _move_to(self, body: Body) -> BodyChange | None:
        """Drop the results of removed nodes. Return the change, or None if nothing was kept."""
        earlier, self._body = self._body, body
        if earlier is None or earlier.function is not body.function:
            self.of_nodes = {}
            return None
        change = BodyChange(0, 0, 0, [], []) if earlier is body else body.change_since(earlier)
        for node in change.removed:
            self.of_nodes.pop(node, None)
        return change

    def _store(self, scope: Scope, node: Node, found: list[Diagnostic]) -> None:
        if found:
            self.of_nodes[node] = without_ignored(scope.snapshot.model, found)
        elif node in self.of_nodes:
            del self.of_nodes[node]


class NamesCache(BodyCache):
    """The results of the checks with `Cache.NAMES`."""

    def update(self, scope: Scope, passed: set[_OpAndTypes]) -> None:
        checks = self._schedule.nodes[Cache.NAMES]
        body, earlier = scope.body, self._body
        change = self._move_to(body)
        if change is None or earlier is None:
            self.near.follow(body, None)
            dirty = {node for check in checks for node in check.candidates(body)}
        else:
            dirty = self._affected(earlier, body, change)
        for node in dirty:
            self._store(scope, node, run_node_checks(checks, scope, node))

    def _affected(self, earlier: Body, body: Body, change: BodyChange) -> set[Node]:
        touched = {node.name for node in (*change.removed, *change.added)}
        renamed = [name for name in touched if (name in earlier.by_name) != (name in body.by_name)]
        dirty = {*change.added, *_users(body, (*renamed, *self.near.follow(body, touched)))}
        if body.has_duplicate_names or earlier.has_duplicate_names:
            dirty.update(node for node in self.of_nodes if node.name in touched)
            firsts = {earlier.by_name[name] for name in touched if name in earlier.by_name}
            dirty.update(firsts.difference(change.removed))
        return dirty


class FactsCache(BodyCache):
    """The results of the cached checks that read op definitions and inferred shapes."""

    def __init__(self, schedule: Schedule) -> None:
        super().__init__(schedule)
        # In the order of the body's nodes.
        self._facts: list[NodeFacts | None] = []
        self._arguments: object = None
        # For each body check, the nodes for which its `only_if` holds.
        self._triggers: dict[BodyCheck, set[Node]] = {}

    def is_current(self, snapshot: Snapshot, body: Body) -> bool:
        return (
            self._body is body
            and self._arguments == snapshot.arguments.get(body)
            and self._facts == list(map(snapshot.facts.get, body.nodes))
        )

    def update(self, scope: Scope, passed: set[_OpAndTypes]) -> None:
        snapshot, body = scope.snapshot, scope.body
        if self._arguments != snapshot.arguments.get(body):
            self._arguments, self._body = snapshot.arguments.get(body), None
        change = self._move_to(body)
        known, self._facts = self._facts, list(map(snapshot.facts.get, body.nodes))
        dirty: Collection[Node] = body.nodes
        if change is None:
            self._triggers = {}
        else:
            known[change.start : change.old_stop] = [None] * (change.new_stop - change.start)
            inferred = list(compress(body.nodes, map(is_not, self._facts, known)))
            if len(inferred) < len(body.nodes) // 2:
                dirty = _neighborhood(body, change, inferred)
        self.near.follow(body, None)
        self._check_nodes(scope, dirty, passed)
        self._check_body(scope, dirty, change.removed if change else [])

    def _check_nodes(self, scope: Scope, nodes: Iterable[Node], passed: set[_OpAndTypes]) -> None:
        by_key = self._schedule.nodes[Cache.OP_AND_TYPES]
        others = self._schedule.nodes[Cache.NEIGHBORS]
        for node in nodes:
            found = []
            if by_key and (key := _op_and_types(scope, node)) not in passed:
                found = run_node_checks(by_key, scope, node)
                if key is not None and not found and _takes(scope, node, dtypes=key[-1]):
                    passed.add(key)
            if others:
                found += run_node_checks(others, scope, node)
            self._store(scope, node, found)

    def _check_body(self, scope: Scope, dirty: Collection[Node], removed: list[Node]) -> None:
        found: list[Diagnostic] = []
        for check in self._schedule.cached_bodies:
            if only_if := check.only_if:
                triggers = self._triggers.setdefault(check, set())
                if triggers:
                    triggers.difference_update(removed, dirty)
                triggers.update(node for node in dirty if only_if(scope, node))
                if not triggers:
                    continue
            found += check.run(scope)
        self.of_body = found


def _op_and_types(scope: Scope, node: Node) -> _OpAndTypes | None:
    """Return a node's key, if its inputs exist and TensorFlow accepts it."""
    snapshot, body = scope.snapshot, scope.body
    facts = snapshot.facts.get(node)
    if node.damaged or facts is None or facts.refusal is not None or facts.stale:
        return None
    if COLOCATION_ATTR in node.attrs and not colocations(node):
        return None
    dtypes = []
    for input_name in node.inputs:
        if input_name[:1] != "^":
            tensor = snapshot.input_type(scope.graph, body, input_name)
            if tensor is None:
                return None
            dtypes.append(tensor.dtype)
    attrs = [attr for key, attr in node.attrs.items() if key[:1] != "_"]
    return node.op, body.function is None, node.device, tuple(attrs), tuple(dtypes)


def _takes(scope: Scope, node: Node, dtypes: tuple[int, ...]) -> bool:
    """Return whether the input dtypes match. A node also passes if its producer is to blame."""
    ports = scope.snapshot.input_ports(scope.graph, node)
    return all(map(accepts, (port.dtype for port in ports), dtypes))


def _neighborhood(body: Body, change: BodyChange, inferred: list[Node]) -> set[Node]:
    edited = (*change.removed, *change.added)
    used = (name for node in edited for name in body.names_used_by(node))
    return {
        *change.added,
        *inferred,
        *_users(body, {node.name for node in (*edited, *inferred)}),
        *(body.by_name[name] for name in used if name in body.by_name),
    }


def _users(body: Body, names: Iterable[str]) -> Iterator[Node]:
    return chain.from_iterable(body.users.get(name, ()) for name in names)


class FileCache:
    """One `BodyCache` of a kind for each body of a file."""

    def __init__(self, kind: type[BodyCache]) -> None:
        self._kind = kind
        self._conditions: object = None
        self._caches: dict[Body, BodyCache] = {}

    def diagnostics(
        self, snapshot: Snapshot, schedule: Schedule, conditions: object
    ) -> dict[Body, list[Diagnostic]]:
        """Return the diagnostics by body. If `conditions` changed, everything is checked again."""
        earlier = self._caches if self._conditions == (schedule, conditions) else {}
        # If a check fails, no half-updated cache is left for the next pass.
        self._conditions, self._caches = (schedule, conditions), {}
        graphs = snapshot.model.graphs
        caches = {body: earlier.pop(body, None) for graph in graphs for body in graph.bodies}
        outdated = {body.name: cache for body, cache in earlier.items()}
        updated, found = {}, {}
        repeats = Repeats(schedule.once_per_file)
        for graph in graphs:
            passed: set[_OpAndTypes] = set()
            for body in graph.bodies:
                cache = caches[body] or outdated.pop(body.name, None) or self._kind(schedule)
                updated[body] = cache
                if not cache.is_current(snapshot, body):
                    scope = Scope(snapshot, graph, body, schedule.is_opencv, cache.near)
                    cache.update(scope, passed)
                if cache.of_nodes or cache.of_body:
                    of_body = without_ignored(
                        snapshot.model, repeats.without_repeats(cache.of_body)
                    )
                    found[body] = list(chain(*cache.of_nodes.values(), of_body))
        self._caches = updated
        return found
