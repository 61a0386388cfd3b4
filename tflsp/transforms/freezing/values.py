"""The values that frozen variables take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tflsp.checkpoint.finding import Rule
from tflsp.checkpoint.key_names import former_keys
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.engine.client import Engine
from tflsp.errors import TflspError
from tflsp.graph.model import Graph
from tflsp.graph.tensors import dtype_name, dtype_number
from tflsp.run.assignments import add_assignment
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto
from tflsp.variables.key_pairing import (
    Checkpoint,
    Pairing,
    pair_by_name,
    pair_up,
    shared_name,
    wanted_type,
)
from tflsp.variables.restores import Restores, variable_type


class SavedValues:
    """By the keys of the saver that fits the checkpoint; failing that, by the variables' names."""

    def __init__(self, graph: Graph, reader: CheckpointReader, saver: str | None) -> None:
        self._reader = reader
        restores = Restores(graph)
        # Where the user or the file names a saver, that one is taken whatever the fit.
        rule = Rule.SETTING if saver is None else Rule.SAME_NAME
        checkpoints = [Checkpoint(rule, reader.files.path, reader.tensors)]
        by_saver = pair_up(restores, checkpoints, saver)
        pairings = [*by_saver, *pair_by_name(restores.variables, checkpoints)]
        self._pairings: dict[Node, Pairing] = {}
        for pairing in sorted(pairings, key=lambda pairing: pairing.stored is None):
            if (variable := pairing.restore.variable) is not None:
                self._pairings.setdefault(variable, pairing)
        # Nodes with one `shared_name` are one variable, and a saver names only one of them.
        shared = {shared_name(node): p for node, p in self._pairings.items() if p.stored}
        for node in [node for node in self._pairings if not self.has(node) and shared_name(node)]:
            self._pairings[node] = shared.get(shared_name(node), self._pairings[node])
        self._last: tuple[str, NDArray[Any]] | None = None

    def has(self, variable: Node) -> bool:
        return self._pairings[variable].stored is not None

    def require(self, variables: Sequence[Node]) -> None:
        path = self._reader.files.path
        if missing := [node for node in variables if not self.has(node)]:
            absent = counted_names([node.name for node in missing], "variable")
            raise TflspError(
                f"{path} lacks {absent} that the"
                f" outputs need{self._suggestion(missing[0])}. --initializer_nodes can set"
                " variables, and --variable_names_denylist leaves them as they are"
            )
        for node in variables:
            restore, _, _, stored, mismatches = self._pairings[node]
            if mismatches:
                raise TflspError(
                    f"{quoted(node.name)} needs {wanted_type(restore)}, but {quoted(restore.key)}"
                    f" is {stored} in {path}; `tflsp check` lists every mismatch"
                )

    def _suggestion(self, variable: Node) -> str:
        restore = self._pairings[variable].restore
        used = {pairing.restore.key for pairing in self._pairings.values()}
        unused = {key: tensor for key, tensor in self._reader.tensors.items() if key not in used}
        former = former_keys({restore.key: wanted_type(restore)}, unused).get(restore.key)
        return "" if former is None else f"; it has an unused {quoted(former)}"

    def value(self, variable: Node) -> NDArray[Any]:
        restore = self._pairings[variable].restore
        # The parts of a partitioned variable follow each other, and share one tensor.
        if self._last is None or self._last[0] != restore.key:
            self._last = restore.key, self._reader.get_tensor(restore.key)
        value, held = self._last[1], variable_type(variable)
        if restore.slice is not None:
            value = value[restore.slice.selection]
        if "Cast" in restore.steps:
            value = value.astype(dtype_name(held.dtype))
        if "Reshape" in restore.steps and held.shape is not None:
            value = value.reshape(held.shape)
        return value


def after_initializers(
    graph_def: Proto,
    restored: dict[Node, NDArray[Any]],
    initializers: Sequence[str],
    variables: Sequence[Node],
    engine: Engine,
) -> dict[Node, NDArray[Any]]:
    """Runs `initializers` on the restored graph, and reads `variables`. `graph_def` is changed."""
    feeds, assignments = {}, []
    for number, (node, value) in enumerate(restored.items()):
        name, fed = f"tflsp/assign_{number}", f"tflsp/value_{number}:0"
        add_assignment(graph_def, name, node, fed)
        assignments.append(name)
        feeds[fed] = np.array(value, order="C")
    fetches = []
    for number, node in enumerate(variables):
        op, key = ("ReadVariableOp", "dtype") if node.op == "VarHandleOp" else ("Identity", "T")
        attrs = {key: {"type": variable_type(node).dtype}}
        graph_def.node.add(name=f"tflsp/read_{number}", op=op, input=[node.name], attr=attrs)
        fetches.append(f"tflsp/read_{number}:0")
    setup = [(feeds, assignments)] * bool(assignments) + [({}, list(initializers))]
    [values] = engine.call(
        "numeric.run", graph_def.SerializeToString(), setup, [{}], [fetches], weight=10
    )
    if isinstance(values, str):
        raise TflspError(
            "a variable is neither in the checkpoint nor set by --initializer_nodes: "
            + values.partition("\n")[0]
        )
    string = dtype_number("DT_STRING")
    return {
        node: np.asarray(value, object if variable_type(node).dtype == string else None)
        for node, value in zip(variables, values, strict=True)
    }
