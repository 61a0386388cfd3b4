"""Runs every check: once for a command, or edit after edit for an editor."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from tflsp.analysis.snapshot import Settings, Snapshot
from tflsp.analysis.targets.opencv import is_for_opencv
from tflsp.checks.cache import FactsCache, FileCache, NamesCache, run_node_checks
from tflsp.checks.cascades import without_cascades, without_unfrozen_layers
from tflsp.checks.catalog import CATALOG
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.function_severity import with_function_severity
from tflsp.checks.ignoring import Repeats, without_ignored
from tflsp.checks.near_names import NearNames
from tflsp.checks.passed_checks import PassedChecks
from tflsp.checks.rule import Cache, Check, Rule
from tflsp.checks.rules.limit import MOST_DIAGNOSTICS, within_limit
from tflsp.checks.schedule import Schedule
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.graph.model import Graph, Model
from tflsp.support.garbage_collection import paused_collector
from tflsp.syntax.nodes import Node
from tflsp.syntax.pieces import Piece


def diagnose(snapshot: Snapshot) -> list[Diagnostic]:
    """Return all of a file's diagnostics, in file order."""
    with paused_collector():
        return Checker().all_of(snapshot)


class Checker:
    """Checks one open file. `at_once` may run while another thread is in `in_depth`."""

    def __init__(self, catalog: Sequence[Rule | Check] = CATALOG) -> None:
        self._for_tensorflow = Schedule(catalog, "tensorflow")
        self._for_opencv = Schedule(catalog, "opencv")
        # Each of the two threads has its own cache of names.
        self._names_at_once = FileCache(NamesCache)
        self._names = FileCache(NamesCache)
        self._facts = FileCache(FactsCache)
        self._passed: dict[int, PassedChecks] = defaultdict(PassedChecks)
        self._last: tuple[Settings | None, list[Diagnostic]] = (None, [])

    def at_once(self, snapshot: Snapshot) -> list[Diagnostic]:
        """Return the diagnostics that need no analysis, plus earlier ones whose nodes remain."""
        found = _before_analysis(snapshot, self._schedule(snapshot), self._names_at_once)
        exists = _existence_in(snapshot.model)
        settings, analyzed = self._last
        found += [
            diagnostic
            for diagnostic in (analyzed if settings == snapshot.settings else ())
            if exists(diagnostic.place.owner)
            and all(exists(related.place.owner) for related in diagnostic.related)
        ]
        found = without_cascades(snapshot.model, found)
        if len(found) > MOST_DIAGNOSTICS:
            return within_limit(_in_file_order(snapshot.model, found))
        return found

    def in_depth(self, snapshot: Snapshot) -> list[Diagnostic]:
        """Return the diagnostics of an analyzed snapshot, up to an editor's limit."""
        return within_limit(self.all_of(snapshot))

    def all_of(self, snapshot: Snapshot) -> list[Diagnostic]:
        """Return all diagnostics of an analyzed snapshot, in file order."""
        model, schedule = snapshot.model, self._schedule(snapshot)
        around_nodes = [(g.pieces, [body.pieces for body in g.library]) for g in model.graphs]
        conditions = (snapshot.settings, snapshot.ops, snapshot.runtime, around_nodes)
        cached = self._facts.diagnostics(snapshot, schedule, conditions)
        analyzed = list(with_function_severity(snapshot, cached))
        analyzed += without_ignored(model, _run_uncached(snapshot, schedule, self._passed))
        if schedule.is_opencv:
            analyzed = without_unfrozen_layers(analyzed)
        self._last = snapshot.settings, analyzed
        found = _before_analysis(snapshot, schedule, self._names) + analyzed
        return _in_file_order(model, without_cascades(model, found))

    def _schedule(self, snapshot: Snapshot) -> Schedule:
        is_opencv = is_for_opencv(snapshot.model, snapshot.settings.target)
        return self._for_opencv if is_opencv else self._for_tensorflow


def _before_analysis(snapshot: Snapshot, schedule: Schedule, names: FileCache) -> list[Diagnostic]:
    of_model = (found for check in schedule.model_at_once for found in check.run(snapshot))
    cached = names.diagnostics(snapshot, schedule, snapshot.opencv_weights)
    return [*without_ignored(snapshot.model, of_model), *with_function_severity(snapshot, cached)]


def _run_uncached(
    snapshot: Snapshot, schedule: Schedule, passed: Mapping[int, PassedChecks]
) -> Iterator[Diagnostic]:
    def scope_of(graph: Graph, body: Body) -> Scope:
        near = NearNames()
        near.follow(body, None)
        return Scope(snapshot, graph, body, schedule.is_opencv, near)

    graphs = snapshot.model.graphs
    if schedule.nodes[Cache.NONE] or schedule.uncached_bodies:
        scopes = (scope_of(graph, body) for graph in graphs for body in graph.bodies)
        repeats = Repeats(schedule.once_per_file)
        found = {
            scope.body: list(repeats.without_repeats(_run_uncached_in_body(scope, schedule)))
            for scope in scopes
        }
        yield from with_function_severity(snapshot, found)
    for number, graph in enumerate(graphs):
        yield from passed[number].run(schedule.graphs, scope_of(graph, graph.body))
    for model_check in schedule.model:
        yield from model_check.run(snapshot)


def _run_uncached_in_body(scope: Scope, schedule: Schedule) -> Iterator[Diagnostic]:
    if node_checks := schedule.nodes[Cache.NONE]:
        for node in scope.body.nodes:
            yield from run_node_checks(node_checks, scope, node)
    for check in schedule.uncached_bodies:
        yield from check.run(scope)


def _existence_in(model: Model) -> Callable[[Node | Piece | None], bool]:
    """Return a test of whether a place's owner is still in the model."""
    tops = [graph.body.by_name for graph in model.graphs]

    @cache
    def others() -> set[object]:
        document = model.document
        found: set[object] = {document.pieces[i] for i in document.structure} if document else set()
        for graph in model.graphs:
            for body in graph.bodies:
                if body.in_function or body.has_duplicate_names:
                    found.update(body.nodes)
        return found

    def exists(owner: Node | Piece | None) -> bool:
        owner = (owner.node or owner) if isinstance(owner, Piece) else owner
        if isinstance(owner, Node):
            for by_name in tops:
                if by_name.get(owner.name) is owner:
                    return True
        return owner is None or owner in others()

    return exists


def _in_file_order(model: Model, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Sort by node, with whole-file diagnostics first. The sort is stable."""
    if len(diagnostics) < 2:
        return diagnostics
    owners = {diagnostic.place.owner for diagnostic in diagnostics}
    ranks: dict[Node | Piece | None, int] = {}
    if model.document is not None:
        ranks.update((owner, model.document.index_of(owner)) for owner in owners if owner)
    else:
        nodes = (node for graph in model.graphs for body in graph.bodies for node in body.nodes)
        ranks.update((node, rank) for rank, node in enumerate(nodes) if node in owners)
    return sorted(diagnostics, key=lambda diagnostic: ranks.get(diagnostic.place.owner, -1))
