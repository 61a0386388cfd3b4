"""What the graph view shows, as JSON."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tflsp.analysis.inlining import TooLargeError
from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.reading import read_model
from tflsp.operations.diff import diff_models
from tflsp.operations.graph_files import GRAPH_SUFFIXES
from tflsp.operations.load import choose_side
from tflsp.support.garbage_collection import paused_collector
from tflsp.syntax.nodes import Node
from tflsp.view.changes import GraphChanges
from tflsp.view.picture import Picture
from tflsp.view.raw_graph import AttrTable, Entry, RawGraph
from tflsp.view.signatures import signature_graphs

_NOT_COMPARED = (
    "A diff ignores attrs that start with _, the order of nodes, versions, signatures, the saver,"
    " collections and the values of variables."
)


def view_model(
    snapshot: Snapshot,
    diagnostics: Iterable[Diagnostic],
    against: Snapshot | None = None,
    tags: Sequence[str] = (),
    *,
    signature: str | None = None,
) -> dict[str, object]:
    """Return the view's JSON: the graph, its pictures, its problems, and its changes.

    The page opens on `signature`. A diff from `against` refuses damaged text, as `diff` does.
    """
    graph, _ = choose_side(snapshot.model, tags)
    attrs = AttrTable()
    problems = [{"severity": "warning", "message": problem} for problem in snapshot.problems]
    diff = None
    with paused_collector():
        raw = RawGraph(snapshot, graph, attrs)
        problems += raw.mark_problems(diagnostics)
        if against is None:
            pictures = _pictures(raw, _marked(raw), problems, signature)
        else:
            found = diff_models(against.model, snapshot.model, tags=tags).changes
            old = RawGraph(against, choose_side(against.model, tags)[0])
            changes = GraphChanges(raw, old, found, attrs)
            marked = _marked(raw)
            pictures = _pictures(raw, marked, problems, signature)
            earlier = _pictures(old, changes.old_counterparts(marked), [])
            for picture in pictures:
                for old_picture in earlier:
                    if old_picture.graph.signature == picture.graph.signature:
                        changes.mark_picture(picture, old_picture)
            ignored = changes.ignored()
            diff = {
                "against": _title(against.model),
                "changes": changes.listed,
                "ignored": sum(ignored.values()),
                "notes": [*ignored, _NOT_COMPARED],
            }
    return {
        "title": _title(snapshot.model),
        "nodes": raw.entries,
        "attrs": attrs.rows,
        "pictures": [p.to_json() for p in pictures if p.graph.signature is not None or p.computes],
        "problems": problems,
        "diff": diff,
    }


def require_no_graph_at(output: Path) -> None:
    """Raise `TflspError` if writing a page to `output` would replace a graph file."""
    if not output.is_file():
        return
    is_graph = output.name.lower().endswith(GRAPH_SUFFIXES)
    if not is_graph:
        with suppress(TflspError):
            is_graph = any(graph.body.nodes for graph in read_model(output).graphs)
    if is_graph:
        raise TflspError(f"the page would overwrite the graph file {output}; name another file")


def _marked(raw: RawGraph) -> set[Node]:
    """Return the nodes that have a problem or a change."""
    entries = ((node, raw.entries[index]) for node, index in raw.index_of.items())
    return {node for node, entry in entries if "problems" in entry or "change" in entry}


def _pictures(
    raw: RawGraph, marked: set[Node], problems: list[Entry], first: str | None = None
) -> list[Picture]:
    """Return each signature's picture; none, and a warning in `problems`, if calls go too far."""
    try:
        return [Picture(raw, graph, marked) for graph in signature_graphs(raw, first)]
    except TooLargeError as error:
        problems.append({"severity": "warning", "message": f"only the raw graph is drawn: {error}"})
        return []


def _title(model: Model) -> str:
    """Return a file's name and folder, but not its whole path, as pages are passed on."""
    return "unsaved graph" if model.path is None else "/".join(model.path.absolute().parts[1:][-2:])
