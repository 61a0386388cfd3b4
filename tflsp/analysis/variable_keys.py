"""Where a graph's checkpoints hold its variables."""

import os
from pathlib import Path
from typing import NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.model import Model
from tflsp.graph.tensors import TensorType
from tflsp.syntax.nodes import Node
from tflsp.variables.restores import Slice


class Stored(NamedTuple):
    """Where a variable is stored: under `key`, as a whole or as a `slice`.

    `checkpoint` is the one that holds `key`, else the first that could be read, else None.

    `type` is that of the whole tensor there; None if it is absent.
    """

    key: str
    slice: Slice | None
    checkpoint: Path | None
    type: TensorType | None


def stored_as(snapshot: Snapshot, node: Node) -> Stored | None:
    """Return where a variable is stored; None if nothing restores it, or before analysis."""
    pairings = snapshot.checkpoints.by_variable.get(node)
    if not pairings:
        return None
    restore, _, holder, stored, _ = pairings[0]
    holder = holder or next((c for c in snapshot.checkpoints.found if c.tensors is not None), None)
    return Stored(restore.key, restore.slice, None if holder is None else holder.path, stored)


def variable_of(snapshot: Snapshot, key: str) -> Node | None:
    """Return the variable that a key is restored into; of a partitioned one, its first part."""
    restores = (p.restore for pairings in snapshot.checkpoints.pairings for p in pairings)
    return next((r.variable for r in restores if r.key == key and r.variable), None)


def describe_checkpoints(snapshot: Snapshot) -> str | None:
    """Return which were taken and why: `model.ckpt-100 (named by the state file)`."""
    taken = [(c.path, c.rule) for c in snapshot.checkpoints.found if c.path is not None]
    if not taken:
        return None
    return f"{', '.join(short_path(snapshot.model, p) for p, _ in taken)} ({taken[0][1].value})"


def short_path(model: Model, checkpoint: Path) -> str:
    """Return a checkpoint's path, relative to the graph's folder if it lies below it."""
    folder = Path(os.path.abspath(model.path.parent if model.path else ""))
    whole = Path(os.path.abspath(checkpoint))
    return str(whole.relative_to(folder) if whole.is_relative_to(folder) else checkpoint)
