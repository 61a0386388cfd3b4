"""Compares what two models compute."""

from collections.abc import Iterator

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.runner import diagnose
from tflsp.commands.diff.result import FILES_NOT_COMPARED, Diff, notes_on_gaps
from tflsp.compare.changes import Change
from tflsp.compare.models.cost_change import cost_change
from tflsp.compare.models.model_changes import compare_models
from tflsp.compare.unknown_fields import unknown_field_changes
from tflsp.engine.client import Engine
from tflsp.errors import TflspError
from tflsp.files.open import OpenedModel, require_undamaged


def diff_models(
    old: OpenedModel,
    new: OpenedModel,
    snapshots: tuple[Snapshot, Snapshot],
    engine: Engine | None = None,
    *,
    with_files: bool = True,
) -> Diff:
    """Return the model diff. Without `with_files`, weights and assets are left out."""
    models = require_undamaged(old.model), require_undamaged(new.model)
    graphs = old.graph, new.graph
    notes = [*old.notes, *new.notes]
    for snapshot in snapshots:
        if snapshot.ops is None:
            raise TflspError("; ".join(snapshot.problems))
        notes += snapshot.problems
    found = compare_models(snapshots, graphs, with_files, engine)
    notes += (*notes_on_gaps(found.gaps, found.changes), *found.notes)
    if not with_files and any(graph.meta is not None for graph in graphs):
        notes.append(FILES_NOT_COMPARED)
    changes = found.changes or [*unknown_field_changes(models, graphs), *_errors_of_one(*snapshots)]
    unique = tuple(dict.fromkeys(notes))
    cost = cost_change(found.signatures[0].layers) if changes and found.signatures else None
    return Diff(changes, *models, "Models", unique, by_signature=found.signatures, cost=cost)


def _errors_of_one(old: Snapshot, new: Snapshot) -> Iterator[Change]:
    """Yield each kind of error that only one model has.

    A node that no request runs can still keep a model from loading.
    """
    before, after = _first_errors(old), _first_errors(new)
    for code in sorted(before.keys() ^ after.keys()):
        error, side = (after[code], "new") if code in after else (before[code], "old")
        message = f"only the {side} model has this error: {error.message} [{code}]"
        places = (None, error.place) if code in after else (error.place, None)
        yield Change("error", None, None, message, *places)


def _first_errors(snapshot: Snapshot) -> dict[str, Diagnostic]:
    # An unknown op is only a warning, as it may be a custom one; but it takes a library to load.
    found = reversed(diagnose(snapshot))
    return {d.code: d for d in found if d.severity == "error" or d.code == "unknown-op"}
