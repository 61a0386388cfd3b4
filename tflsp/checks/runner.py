"""Runs every check: once for a command, or edit after edit for an editor."""

from collections.abc import Callable, Iterator
from functools import cache

from tflsp.analysis.opencv import is_for_opencv
from tflsp.analysis.snapshot import Settings, Snapshot
from tflsp.checks.cache import DepthLedger, Ledgers, ReferenceLedger
from tflsp.checks.cascades import without_echoes
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.ignoring import without_ignored
from tflsp.checks.near_names import NearNames
from tflsp.checks.rules.checkpoints import checkpoint_diagnostics
from tflsp.checks.rules.devices import pinned_device
from tflsp.checks.rules.functions import lenient_with_shapes, library_diagnostics
from tflsp.checks.rules.meta_graphs import (
    Section,
    mention_diagnostics,
    sections_of,
    version_diagnostics,
)
from tflsp.checks.rules.opencv import absent_weights
from tflsp.checks.rules.shapes import call_diagnostics
from tflsp.checks.rules.text import text_diagnostics
from tflsp.checks.scope import Scope
from tflsp.graph.model import Model
from tflsp.graph.places import Place
from tflsp.support.garbage_collection import paused_collector
from tflsp.support.wording import how_many
from tflsp.syntax.nodes import Node
from tflsp.syntax.pieces import Piece

MOST_DIAGNOSTICS = 1000
_SEVERITIES = ("error", "warning", "information", "hint")


def diagnose(snapshot: Snapshot) -> list[Diagnostic]:
    """All of them, in file order."""
    with paused_collector():
        return Checker().all_of(snapshot)


class Checker:
    """One for each open file. `at_once` may run while another thread is in `in_depth`."""

    def __init__(self) -> None:
        self._glance_references = Ledgers(ReferenceLedger)
        self._references = Ledgers(ReferenceLedger)
        self._depth = _Depth()
        self._last: tuple[Settings | None, list[Diagnostic]] = (None, [])

    def at_once(self, snapshot: Snapshot) -> list[Diagnostic]:
        """What needs no analysis, and the last deep findings that still have their place."""
        found = _surface(snapshot, self._glance_references)
        exists = _existence_in(snapshot.model)
        settings, deep = self._last
        found += [
            diagnostic
            for diagnostic in (deep if settings == snapshot.settings else ())
            if exists(diagnostic.place.owner)
            and all(exists(related.place.owner) for related in diagnostic.related)
        ]
        found = without_echoes(snapshot.model, found)
        if len(found) > MOST_DIAGNOSTICS:
            return _bounded(_in_file_order(snapshot.model, found))
        return found

    def in_depth(self, snapshot: Snapshot) -> list[Diagnostic]:
        """What `diagnose` gives, up to the limit."""
        return _bounded(self.all_of(snapshot))

    def all_of(self, snapshot: Snapshot) -> list[Diagnostic]:
        deep = self._depth.diagnostics(snapshot)
        self._last = snapshot.settings, deep
        found = without_echoes(snapshot.model, _surface(snapshot, self._references) + deep)
        return _in_file_order(snapshot.model, found)


def _surface(snapshot: Snapshot, references: Ledgers[ReferenceLedger]) -> list[Diagnostic]:
    model = snapshot.model
    is_opencv = is_for_opencv(model, snapshot.settings.target)
    found = references.diagnostics(snapshot, is_opencv, snapshot.opencv_weights)
    return without_ignored(model, text_diagnostics(model)) + found


class _Depth:
    """All that needs op definitions, shapes or other files."""

    def __init__(self) -> None:
        self._ledgers = Ledgers(DepthLedger)
        self._sections: dict[tuple[Piece, ...], list[Section]] = {}

    def diagnostics(self, snapshot: Snapshot) -> list[Diagnostic]:
        model = snapshot.model
        is_opencv = is_for_opencv(model, snapshot.settings.target)
        around = [(g.pieces, [body.pieces for body in g.library]) for g in model.graphs]
        conditions = (snapshot.settings, snapshot.ops, snapshot.runtime, around)
        found = self._ledgers.diagnostics(snapshot, is_opencv, conditions)
        if not any(self._ledgers.by_body[graph.body].refused_calls for graph in model.graphs):
            found = lenient_with_shapes(model, found)
        others = absent_weights(snapshot) if is_opencv else self._of_whole_graphs(snapshot)
        return found + without_ignored(model, others)

    def _of_whole_graphs(self, snapshot: Snapshot) -> Iterator[Diagnostic]:
        known, self._sections = self._sections, {}
        for graph in snapshot.model.graphs:
            sections = known.get(graph.pieces) or sections_of(graph)
            if graph.pieces:
                self._sections[graph.pieces] = sections
            scope = Scope(snapshot, graph, graph.body, False, NearNames())
            yield from mention_diagnostics(scope, sections)
            for call in self._ledgers.by_body[graph.body].refused_calls:
                yield from call_diagnostics(scope, call)
            yield from library_diagnostics(snapshot, graph)
            yield from version_diagnostics(snapshot, graph)
        firsts: dict[str, Node] = {}
        for ledger in reversed(self._ledgers.by_body.values()):
            firsts.update(ledger.devices)
        yield from map(pinned_device, firsts.values())
        yield from checkpoint_diagnostics(snapshot)


def _existence_in(model: Model) -> Callable[[Node | Piece | None], bool]:
    tops = [graph.body.by_name for graph in model.graphs]

    @cache
    def others() -> set[object]:
        document = model.document
        found: set[object] = {document.pieces[i] for i in document.structure} if document else set()
        for graph in model.graphs:
            for body in graph.bodies:
                if body.in_function or len(body.by_name) < len(body.nodes):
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
    """By node; within one, in the order of the checks."""
    if len(diagnostics) < 2:
        return diagnostics
    owners = {diagnostic.place.owner for diagnostic in diagnostics}
    ranks: dict[Node | Piece | None, int] = {None: -1}
    if model.document is not None:
        ranks.update((owner, model.document.index_of(owner)) for owner in owners if owner)
    else:
        nodes = (node for graph in model.graphs for body in graph.bodies for node in body.nodes)
        ranks.update((node, rank) for rank, node in enumerate(nodes) if node in owners)
    return sorted(diagnostics, key=lambda diagnostic: ranks[diagnostic.place.owner])


def _bounded(ordered: list[Diagnostic]) -> list[Diagnostic]:
    if len(ordered) <= MOST_DIAGNOSTICS:
        return ordered
    gravest = sorted(ordered, key=lambda diagnostic: _SEVERITIES.index(diagnostic.severity))
    left_out = len(ordered) - MOST_DIAGNOSTICS
    message = f"{how_many(left_out, 'more diagnostic')} not shown; `tflsp check` lists them all"
    notice = Diagnostic("too-many-diagnostics", "information", message, Place(None))
    return [*gravest[:MOST_DIAGNOSTICS], notice]
