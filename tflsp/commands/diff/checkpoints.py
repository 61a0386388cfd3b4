"""Compares two checkpoints."""

from dataclasses import replace
from pathlib import Path

from tflsp.checkpoint.files import is_table, prefix_of, stamp_of
from tflsp.checkpoint.paths import follow_state, look_up
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.commands.diff.result import Diff
from tflsp.engine.client import Engine
from tflsp.errors import TflspError
from tflsp.files.open import graph_file
from tflsp.files.revisions import checkout
from tflsp.graph.reading import saved_model_file
from tflsp.support.names import quoted


def names_checkpoint(path: Path, unless_with_graph: bool) -> bool:
    """Return whether a path names a checkpoint. A `.meta` file or a SavedModel is a graph.

    `unless_with_graph` makes a training folder that has a graph count as that.
    """
    if stamp_of(path) is not None:
        is_part = prefix_of(path.name) != path.name and path.suffix != ".meta"
        return is_part or is_table(path) or follow_state(path) is not None
    if path.suffix == ".meta" or saved_model_file(path):
        return False
    if look_up(str(path)).files is None:
        return False
    try:
        return not unless_with_graph or graph_file(path) == path
    except TflspError:
        return True


def diff_checkpoints(old: str, new: str, engine: Engine) -> Diff:
    """Compare two checkpoints; only names and shapes if the data of one is missing."""
    # NumPy loads with it, which comparing graphs mostly does without.
    from tflsp.compare.checkpoints import compare_checkpoints

    before, after = CheckpointReader(old, engine), CheckpointReader(new, engine)
    problem = before.data_problem() or after.data_problem()
    changes = compare_checkpoints(before, after, with_values=problem is None)
    if problem is not None and not changes:
        raise TflspError(f"{problem}; names and shapes are equal, but values cannot be compared")
    notes = () if problem is None else (f"{problem}; only names and shapes were compared",)
    return Diff(changes, before.files.path, after.files.path, "Checkpoints", notes)


def diff_checkpoint_revision(path: str, revision: str, engine: Engine) -> Diff:
    """Compare a checkpoint with itself at a git revision.

    A folder or a state file stands for the checkpoint that was its latest at the time.
    """
    files = look_up(path).require()
    is_latest = Path(path).is_dir() or follow_state(Path(path)) is not None
    with checkout(revision) as copies:
        copy = copies.checkpoint(files, is_latest)
        if copy is None:
            raise TflspError(f"git has no checkpoint {path} at {quoted(revision)}")
        diff = diff_checkpoints(str(copy), path, engine)
        notes = tuple(map(copies.with_own_names, diff.notes))
    return replace(diff, old=Path(f"{files.folder / copy.name}@{revision}"), notes=notes)
