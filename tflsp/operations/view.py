"""What the graph view shows, as JSON."""

from collections.abc import Iterable, Sequence

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.compare.graphs import compare_graphs
from tflsp.compare.library import pair_functions
from tflsp.graph.model import Model
from tflsp.graph.value_text import constant_text, value_text
from tflsp.operations.load import choose_side
from tflsp.support.garbage_collection import paused_collector
from tflsp.syntax.nodes import Attr
from tflsp.view.changes import mark_changes
from tflsp.view.model import ViewModel


def view_model(
    snapshot: Snapshot,
    diagnostics: Iterable[Diagnostic],
    against: Snapshot | None = None,
    tags: Sequence[str] = (),
) -> dict[str, object]:
    """Return the view's JSON: the graph, its problems, and its changes since `against`."""
    graph, _ = choose_side(snapshot.model, tags)
    changes = []
    with paused_collector():
        view = ViewModel(snapshot, graph, _attr_text)
        problems = [{"severity": "warning", "message": problem} for problem in snapshot.problems]
        problems += view.mark_problems(diagnostics)
        if against is not None:
            old, _ = choose_side(against.model, tags)
            functions = {a.name or "": b.name or "" for a, b in pair_functions(old, graph).items()}
            old_view = ViewModel(against, old, lambda attr: "")
            changes = mark_changes(view, old_view, compare_graphs(old, graph), functions)
    return {
        "title": _title(snapshot.model),
        "against": None if against is None else _title(against.model),
        "nodes": view.entries,
        "attrs": view.attrs,
        "problems": problems,
        "changes": changes,
    }


def _title(model: Model) -> str:
    """Return a file's name and folder, but not its whole path, as pages are passed on."""
    return "unsaved graph" if model.path is None else "/".join(model.path.absolute().parts[1:][-2:])


def _attr_text(attr: Attr) -> str:
    value = attr.without_tensor_data
    values = constant_text(attr) if value.HasField("tensor") else None
    return value_text(value) if values is None else f"{value_text(value)} {values}"
