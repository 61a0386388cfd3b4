"""Skips the checks of a whole graph that an edit inside its functions cannot have broken."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rule import GraphCheck
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body


class PassedChecks:
    """The graph checks that last found nothing in one graph, each with the functions it read."""

    def __init__(self) -> None:
        self._outline: object = None
        self._functions: list[Body] = []
        self._passed: dict[GraphCheck, set[Body]] = {}

    def run(self, checks: Iterable[GraphCheck], scope: Scope) -> Iterator[Diagnostic]:
        """Yield what the checks find. Unless only functions' nodes were edited, all of them run."""
        outline, functions = _outline(scope), scope.graph.library
        pairs = zip(self._functions, functions, strict=True) if outline == self._outline else ()
        edited = [body for old, new in pairs if old is not new for body in (old, new)]
        earlier = self._passed if edited else {}
        self._outline, self._functions, self._passed = outline, functions, {}
        for check in checks:
            read, found = earlier.get(check), []
            if read is None or any(body in read or check.watches(body) for body in edited):
                read = set()
                found = list(check.run(replace(scope, functions_read=read)))
            if check.is_cached and not found:
                self._passed[check] = read
            yield from found


def _outline(scope: Scope) -> object:
    """Return all that a cached graph check may read, except the nodes of functions."""
    snapshot, graph = scope.snapshot, scope.graph
    return (
        (snapshot.model.kind, snapshot.model.path, len(snapshot.model.graphs)),
        (snapshot.settings, snapshot.ops, snapshot.runtime, snapshot.checkpoints),
        (graph.body, graph.meta, graph.other_fields, graph.pieces),
        [(body.function, body.pieces) for body in graph.library],
        list(map(snapshot.facts.get, graph.body.nodes)),
    )
