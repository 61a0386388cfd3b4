"""A graph's variables, and where its checkpoints hold them."""

import os
from pathlib import Path
from typing import NamedTuple

from tflsp.analysis.checkpoints import Checkpoints, declared_saver
from tflsp.analysis.restores import Restores, Slice, variable_type
from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.model import Graph, Model
from tflsp.graph.tensors import TensorType
from tflsp.syntax.nodes import Node


class Variable(NamedTuple):
    """`keys` is empty if no saver restores it, as for a metric. `slice` goes with the first key."""

    node: Node
    type: TensorType
    keys: tuple[str, ...]
    slice: Slice | None


class Stored(NamedTuple):
    """`checkpoint` is the one that holds `key`, else the first that could be read, else None.

    `type` is that of the whole tensor there; None if it is absent.
    """

    key: str
    slice: Slice | None
    checkpoint: Path | None
    type: TensorType | None


def variables_in(snapshot: Snapshot, graph: Graph) -> list[Variable]:
    """In file order. It needs no analysis, but uses that of a complete snapshot."""
    checkpoints = snapshot.checkpoints
    if snapshot.is_complete and checkpoints.restores:
        restores = checkpoints.restores[snapshot.model.graphs.index(graph)]
    else:
        restores = Restores(graph)
        checkpoints = Checkpoints(checkpoints.found, (restores,), (declared_saver(graph),))
    variables = []
    for node in restores.variables:
        wanted = [pairing.restore for pairing in checkpoints.by_variable.get(node, ())]
        keys = tuple(dict.fromkeys(restore.key for restore in wanted))
        variables.append(
            Variable(node, variable_type(node), keys, wanted[0].slice if keys else None)
        )
    return variables


def stored_as(snapshot: Snapshot, graph: Graph, node: Node) -> Stored | None:
    """None if nothing restores the node, or it has not been analysed yet."""
    pairings = snapshot.checkpoints.by_variable.get(node)
    if not pairings:
        return None
    restore, _, holder, stored, _ = pairings[0]
    holder = holder or next((c for c in snapshot.checkpoints.found if c.tensors is not None), None)
    return Stored(restore.key, restore.slice, None if holder is None else holder.path, stored)


def describe_checkpoints(snapshot: Snapshot) -> str | None:
    """Which were taken and by which rule: `model.ckpt-100 (named by the state file)`."""
    taken = [(c.path, c.rule) for c in snapshot.checkpoints.found if c.path is not None]
    if not taken:
        return None
    return f"{', '.join(short_path(snapshot.model, p) for p, _ in taken)} ({taken[0][1].value})"


def short_path(model: Model, checkpoint: Path) -> str:
    """Relative to the graph's folder, if it lies below it."""
    folder = Path(os.path.abspath(model.path.parent if model.path else ""))
    whole = Path(os.path.abspath(checkpoint))
    return str(whole.relative_to(folder) if whole.is_relative_to(folder) else checkpoint)
