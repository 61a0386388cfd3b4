"""Compares two graph files by name, with their signatures and the rest of their folders."""

from dataclasses import replace

from tflsp.checkpoint.key_names import OBJECT_GRAPH_KEY
from tflsp.checkpoint.paths import look_up
from tflsp.checkpoint.reader import CheckpointReader, UnreadableCheckpointError
from tflsp.commands.diff.result import FILES_NOT_COMPARED, Diff, notes_on_gaps
from tflsp.compare.changes import Change
from tflsp.compare.folders import Folders, file_changes
from tflsp.compare.graphs.graph_changes import compare_graphs
from tflsp.compare.graphs.meta_graphs import differing_parts, signature_changes
from tflsp.compare.unknown_fields import unknown_field_changes
from tflsp.engine.client import Engine
from tflsp.files.open import OpenedModel, require_undamaged
from tflsp.graph.model import Graph
from tflsp.saved_model.folder import folders_of
from tflsp.saved_model.places import place_in
from tflsp.support.files import is_same_content
from tflsp.support.option_names import option_name
from tflsp.support.wording import listed

_MANY_RENAMES = 10


def diff_graphs(
    old: OpenedModel,
    new: OpenedModel,
    engine: Engine | None = None,
    *,
    ignore_library: bool = False,
    ignore_defaults: bool = False,
    with_files: bool = True,
) -> Diff:
    """Return the plain diff. Without `with_files`, weights and assets are left out."""
    models = require_undamaged(old.model), require_undamaged(new.model)
    before, after = old.graph, new.graph
    changes = compare_graphs(before, after, ignore_library, ignore_defaults, engine)
    suggests_model = _names_differ_throughout(changes, after)
    advice = (
        "the names differ throughout, as between two exports of one model;"
        f" use {option_name('model')} to compare what they compute"
    )
    notes = [*([advice] if suggests_model else []), *old.notes, *new.notes]
    if before.meta is not None and after.meta is not None:
        renames = dict(pair for c in changes if c.function is None for pair in c.renames)
        changes += signature_changes(before, after, renames)
        folders = folders_of(*models) if with_files else None
        in_files, gaps = file_changes(before, after, folders, needs_assets=False)
        changes += in_files
        if folders is None:
            notes.append(FILES_NOT_COMPARED)
        else:
            try:
                changes += _weight_changes(folders, engine)
            except UnreadableCheckpointError as error:
                gaps.append(str(error))
        # These parts repeat the names and types of the rest, so most changes alter them too.
        parts = differing_parts(before, after)
        if parts and changes:
            notes.append(f"the files also differ in their {listed(list(parts))}")
        else:
            for name, field in parts.items():
                places = place_in(before, field), place_in(after, field)
                changes.append(Change("metadata", None, None, f"{name} changed", *places))
        changes = changes or unknown_field_changes(models, (before, after))
        notes += notes_on_gaps(gaps, changes)
    elif before.meta is not None or after.meta is not None:
        plain = old if before.meta is None else new
        notes.append(
            f"only the graphs were compared, as {plain.model.label} has no signatures, weights or"
            f" assets beside its graph. {option_name('model')} compares what the models compute"
        )
    return Diff(changes, *models, "Graphs", tuple(notes), suggests_model)


def _names_differ_throughout(changes: list[Change], new: Graph) -> bool:
    functions = sum(c.kind == "function" and c.new == c.function for c in changes)
    nodes = sum(change.kind == "renamed" for change in changes)
    return functions >= max(2, len(new.library) / 2) or nodes >= _MANY_RENAMES


def _weight_changes(folders: Folders, engine: Engine | None) -> list[Change]:
    """Return the changes in two SavedModels' checkpoints, by key."""
    old, new = (look_up(str(folder.variables)).files for folder in folders)
    if old is None or new is None:
        message = f"weights in variables/ {'removed' if new is None else 'added'}"
        return [] if old is new else [Change("weights", None, None, message)]
    if len(old.paths) == len(new.paths) and all(map(is_same_content, old.paths, new.paths)):
        return []
    # NumPy loads with it, which comparing graphs mostly does without.
    from tflsp.compare.checkpoints import compare_checkpoints

    changes = compare_checkpoints(CheckpointReader(old, engine), CheckpointReader(new, engine))
    # The checkpoint's object graph repeats the keys and the variables' names.
    changes = [change for change in changes if change.node != OBJECT_GRAPH_KEY] or changes
    return [replace(change, kind="weights") for change in changes]
