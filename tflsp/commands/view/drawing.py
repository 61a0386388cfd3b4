"""What the graph view shows, as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tflsp.analysis.signatures.inlining import TooLargeError
from tflsp.analysis.signatures.signature_graph import SignatureGraph
from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.commands.diff.graphs import diff_graphs
from tflsp.commands.diff.result import Diff
from tflsp.files.open import choose_graph, open_model
from tflsp.graph.model import Model
from tflsp.support.garbage_collection import paused_collector
from tflsp.syntax.nodes import Node
from tflsp.view.changes import GraphChanges
from tflsp.view.model_changes import SignatureChanges, changed_nodes, listed_changes
from tflsp.view.picture import Picture
from tflsp.view.raw_graph import AttrTable, Entry, RawGraph
from tflsp.view.run_results import (
    RunMarker,
    mark_differences,
    mark_findings,
    mark_ranges,
    mark_times,
)
from tflsp.view.signatures import MOST_MODEL_NODES, is_huge_without_signature, signature_graphs

if TYPE_CHECKING:
    from tflsp.commands.run.report import RunReport

_NOT_IN_A_DIFF = (
    "A diff ignores attrs that start with _, the order of nodes, and versions. A model diff"
    " compares what two models compute, whatever the names are."
)
_NOT_IN_A_MODEL_DIFF = (
    "A model diff ignores names, devices, wrapper calls, attrs that hold their defaults, and all"
    " that no signature runs. The raw graph is not coloured."
)


def view_model(
    snapshot: Snapshot,
    diagnostics: Iterable[Diagnostic],
    against: Snapshot | Diff | None = None,
    tags: Sequence[str] = (),
    *,
    signature: str | None = None,
    run: RunReport | None = None,
    at_any_size: bool = False,
) -> dict[str, object]:
    """Return the view's JSON: the graph, its pictures, its problems, its changes and its run.

    The page opens on `signature`. `against` is an older graph, or the model diff from one; damaged
    text is refused, as by `diff`. `run` is a traced run of that signature of this snapshot.
    A huge graph without signatures gets a picture only for a run, a model diff, or `at_any_size`.
    """
    graph = choose_graph(snapshot.model, tags) if run is None else run.graph.graph
    attrs, note = AttrTable(), None
    problems = [{"severity": "warning", "message": problem} for problem in snapshot.problems]
    with paused_collector():
        raw = RawGraph(snapshot, graph, attrs)
        problems += raw.mark_problems(diagnostics)
        is_asked_for = at_any_size or run or signature or isinstance(against, Diff)
        is_put_off = not is_asked_for and is_huge_without_signature(raw)
        graphs: list[SignatureGraph] = []
        if is_put_off:
            note = f"only the raw graph is drawn, as the model has over {MOST_MODEL_NODES:,} nodes"
        else:
            try:
                graphs = signature_graphs(raw, signature, [] if run is None else _fetched(run))
            except TooLargeError as error:
                note = f"only the raw graph is drawn, as {error}"
        if against is None:
            pictures, diff = _pictures(raw, graphs, _marked(raw)), None
        elif isinstance(against, Diff):
            pictures, diff = _with_model_diff(raw, graphs, against, attrs)
        else:
            pictures, diff = _with_graph_diff(raw, graphs, against, tags, attrs)
        results = run and _run_results(raw, next(iter(pictures), None), run)
    return {
        "title": _title(snapshot.model),
        "note": note,
        "offersModel": is_put_off and against is None,
        "nodes": raw.entries,
        "attrs": attrs.rows,
        "pictures": [picture.to_json() for picture in pictures],
        "problems": problems,
        "diff": diff,
        "run": results,
    }


def _marked(raw: RawGraph) -> set[Node]:
    """Return the nodes that have a problem or a change."""
    entries = ((node, raw.entries[index]) for node, index in raw.index_of.items())
    return {node for node, entry in entries if "problems" in entry or "change" in entry}


def _pictures(raw: RawGraph, graphs: Iterable[SignatureGraph], marked: set[Node]) -> list[Picture]:
    """Return the picture of each signature; without one, a picture only if the graph computes."""
    pictures = (Picture(raw, graph, marked) for graph in graphs)
    return [each for each in pictures if each.graph.signature is not None or each.computes]


def _with_graph_diff(
    raw: RawGraph,
    graphs: list[SignatureGraph],
    against: Snapshot,
    tags: Sequence[str],
    attrs: AttrTable,
) -> tuple[list[Picture], Entry]:
    """Return the pictures with the changes of nodes on them, and the diff as the page lists it."""
    found = diff_graphs(open_model(against.model, tags), open_model(raw.snapshot.model, tags))
    old = RawGraph(against, choose_graph(against.model, tags))
    changes = GraphChanges(raw, old, found.changes, attrs)
    marked = _marked(raw)
    pictures = _pictures(raw, graphs, marked)
    old_marked = changes.old_counterparts(marked)
    with suppress(TooLargeError):
        earlier = {graph.signature: graph for graph in signature_graphs(old)} if pictures else {}
        for picture in pictures:
            if old_graph := earlier.get(picture.graph.signature):
                changes.mark_picture(picture, Picture(old, old_graph, old_marked))
    ignored = changes.ignored()
    return pictures, {
        "against": _title(against.model),
        "changes": changes.listed,
        "ignored": sum(ignored.values()),
        "notes": [*ignored, *found.notes, _NOT_IN_A_DIFF],
    }


def _with_model_diff(
    raw: RawGraph, graphs: list[SignatureGraph], diff: Diff, attrs: AttrTable
) -> tuple[list[Picture], Entry]:
    """Return the pictures with the changes of layers on them, and the diff as the page lists it."""
    compared = {each.layers.new.graph.signature: each for each in diff.by_signature}
    # The changes name the nodes of the signature graphs that were compared, so those are drawn.
    graphs = [
        compared[g.signature].layers.new.graph if g.signature in compared else g for g in graphs
    ]
    changed = changed_nodes(diff.by_signature)
    drawn = _marked(raw) | changed
    pictures = [Picture(raw, graph, drawn) for graph in graphs]
    old, marked = None, {}
    for index, picture in enumerate(pictures):
        if comparison := compared.get(picture.graph.signature):
            earlier = comparison.layers.old.graph
            old = old or RawGraph(earlier.snapshot, earlier.graph)
            old_picture = Picture(old, earlier, changed)
            marked[index] = SignatureChanges(picture, old_picture, comparison, attrs)
    assert isinstance(diff.old, Model)
    return pictures, {
        "against": _title(diff.old),
        "changes": listed_changes(diff.changes, marked),
        "ignored": 0,
        "notes": [*diff.notes, _NOT_IN_A_MODEL_DIFF],
    }


def _fetched(run: RunReport) -> list[str]:
    """Return the names of the top-level nodes that a run's outputs are, or are inside."""
    return [output.tensor.node.top_level_node.name for output in run.outputs.values()]


def findings_of(run: RunReport) -> list[RunMarker]:
    """Return the first NaN or infinity, and the first divergence, where a run has them."""
    findings = []
    if first := run.first_nonfinite:
        findings.append(RunMarker(first.node, first.title, first.message))
    if divergence := run.first_divergence:
        findings.append(RunMarker(divergence.node, "first divergence", divergence.message))
    return findings


def _run_results(raw: RawGraph, picture: Picture | None, run: RunReport) -> Entry:
    """Mark a run on the graph and its picture, and return it as the page lists it."""
    mark_ranges(raw, picture, run.tensors or ())
    if picture and run.first_divergence:
        mark_differences(picture, run.first_divergence.layers)
    if picture and run.profile:
        mark_times(picture, run.profile.by_node)
    findings = findings_of(run)
    notes = [f"input {key}: {fed}" for key, fed in run.inputs.items()]
    for key, output in run.outputs.items():
        computed = "not run" if output.value is None else f"{output.type} {output.statistics}"
        agreement = (run.agreements or {}).get(key)
        verdict = f"; {agreement.verdict}: {agreement.finding}" if agreement else ""
        notes.append(f"output {key}: {computed}{verdict}")
    notes += run.profile.notes if run.profile else ()
    sound = "outputs are finite" if run.agreements is None else "outputs agree"
    unsound = ", ".join(finding.title for finding in findings) or "outputs differ"
    return {
        "summary": f"run: {sound if run.is_sound else unsound}",
        "isSound": run.is_sound,
        "findings": list(mark_findings(raw, picture, findings)),
        "notes": [*notes, *run.notes],
    }


def _title(model: Model) -> str:
    """Return a file's name and folder, but not its whole path, as pages are passed on."""
    return "unsaved graph" if model.path is None else "/".join(model.path.absolute().parts[1:][-2:])
