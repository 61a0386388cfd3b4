"""The errors that a transformed graph has and its source had not."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tflsp.analysis.analyzer import analyze
from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.runner import diagnose
from tflsp.edit.draft import Draft
from tflsp.engine.client import Engine
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.graph.facts import NodeFacts
from tflsp.graph.model import Graph, Model
from tflsp.graph.order import execution_order
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node

# An op that TensorFlow lacks is only a warning in a file, as it may be a custom one.
_GRAVE_WARNINGS = ("unknown-op",)


def new_errors(kind: Kind, drafts: Sequence[Draft], engine: Engine, with_shapes: bool) -> list[str]:
    """Without shapes it needs only the cached op list. Checkpoints are not looked at."""

    def errors(graphs: list[Graph]) -> list[Diagnostic]:
        model = Model(kind, graphs)
        if with_shapes:
            snapshot = analyze(model, engine=engine)
            for problem in snapshot.problems:
                raise TflspError(problem)
        else:
            snapshot = _as_declared(Snapshot(model, ops=installed_ops(engine)))
        found = diagnose(snapshot)
        return [d for d in found if d.severity == "error" or d.code in _GRAVE_WARNINGS]

    after = errors([draft.graph() for draft in drafts])
    if not after:
        return []
    origins: dict[object, Node | None] = {}
    for body in (body for draft in drafts for body in draft.bodies):
        origins.update(zip(body.nodes, body.origins(), strict=True))
    # Errors pair by code and node. The names in their messages may have changed.
    known = Counter((e.code, e.place.owner) for e in errors([draft.source for draft in drafts]))
    lines = []
    for error in after:
        key = error.code, origins.get(error.place.owner)
        known[key] -= 1
        if known[key] < 0:
            lines.append(f"{error.message} [{error.code}]")
    return lines


def _as_declared(snapshot: Snapshot) -> Snapshot:
    """With the dtypes that attrs declare as its facts. The checks are far quicker with facts."""
    facts: dict[Node, NodeFacts] = {}
    for graph in snapshot.model.graphs:
        alike: dict[tuple[str, bytes], NodeFacts] = {}
        for body in graph.bodies:
            for node in body.nodes:
                form = node.op, node.attrs.wire
                if form not in alike:
                    alike[form] = NodeFacts(snapshot.outputs(graph, node))
                facts[node] = alike[form]
            for node in execution_order(body)[1]:
                facts[node] = facts[node]._replace(closes_cycle=True)
    return replace(snapshot, facts=facts)
