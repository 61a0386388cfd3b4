"""The values that checkpoints hold for a graph's variables."""

from collections.abc import Sequence

from tflsp.checkpoint.finding import checkpoint_to_write_from
from tflsp.checkpoint.key_names import former_keys
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.graph.model import Graph, Model
from tflsp.graph.tensors import dtype_name, has_values
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.variables.key_pairing import (
    Checkpoint,
    Pairing,
    pair_by_name,
    pair_up,
    shared_name,
    wanted_type,
)
from tflsp.variables.restores import Restores, variable_type
from tflsp.variables.tracker import declared_saver


class VariableValues:
    """Reads each variable's value as restoring would: sliced, cast and reshaped as its saver says.

    The keys are those of the saver that fits the checkpoint; failing that, the variables' names.
    """

    def __init__(
        self, graph: Graph, checkpoints: Sequence[Checkpoint], saver: str | None = None
    ) -> None:
        """`saver` is the file name node of a saver to take, however well the others fit."""
        self.checkpoints = checkpoints
        restores = Restores(graph)
        self._has_saver = bool(restores.savers)
        pairings = pair_up(restores, checkpoints, saver or declared_saver(graph), bool(saver))
        pairings += pair_by_name(restores.variables, checkpoints)
        self._pairings: dict[Node, Pairing] = {}
        for pairing in sorted(pairings, key=lambda pairing: pairing.stored is None):
            if (variable := pairing.restore.variable) is not None:
                self._pairings.setdefault(variable, pairing)
        # Nodes with one `shared_name` are one variable, and a saver names only one of them.
        shared = {shared_name(node): p for node, p in self._pairings.items() if p.stored}
        for node in [node for node in self._pairings if not self.has(node) and shared_name(node)]:
            self._pairings[node] = shared.get(shared_name(node), self._pairings[node])
        self._last_read: tuple[str, Checkpoint, Array] | None = None

    @classmethod
    def to_write_from(
        cls,
        model: Model,
        graph: Graph,
        named: Sequence[str],
        flag: str,
        engine: Engine,
        saver: str | None = None,
    ) -> tuple["VariableValues", str]:
        """Return the values in the named checkpoint or the graph's own, and a line that says which.

        Raises `TflspError` if there is none. `flag` is how the user names one.
        """
        (rule, lookup), note = checkpoint_to_write_from(model, named, flag)
        files = lookup.require()
        checkpoint = Checkpoint(rule, files.path, CheckpointReader(files, engine))
        return cls(graph, [checkpoint], saver or declared_saver(graph)), note

    def has(self, variable: Node) -> bool:
        """Return whether a checkpoint lists the variable's key."""
        return variable in self._pairings and self._pairings[variable].stored is not None

    def fits(self, variable: Node) -> bool:
        """Return whether a checkpoint has an array of the variable's dtype and shape."""
        pairing = self._pairings.get(variable)
        stored = pairing.stored if pairing and not pairing.mismatches else None
        return stored is not None and has_values(stored.dtype)

    def get(self, variable: Node) -> Array | None:
        """Return the value, or None if no checkpoint has it or the data files are absent."""
        return self.value(variable) if self._is_readable(variable) else None

    def get_all(self, variables: Sequence[Node]) -> dict[Node, Array]:
        """Return the values that `get` has for the variables. Small ones are read in batches."""
        values: dict[Node, Array] = {}
        readable = [node for node in variables if self._is_readable(node)]
        for checkpoint in self.checkpoints:
            own = [n for n in readable if self._pairings[n].checkpoint is checkpoint]
            keys = {node: self._pairings[node].restore.key for node in own if self.fits(node)}
            if keys and checkpoint.reader is not None:
                distinct = dict.fromkeys(keys.values())
                read = dict(zip(distinct, checkpoint.reader.values(distinct), strict=True))
                values |= {node: self._restored(node, read[key]) for node, key in keys.items()}
        return {node: values[node] if node in values else self.value(node) for node in readable}

    def _is_readable(self, variable: Node) -> bool:
        if not self.has(variable):
            return False
        _, role, checkpoint, _, mismatches = self._pairings[variable]
        if role == "name" and mismatches and self._has_saver:
            # No saver restores it, and the tensor of its name is some other variable's.
            return False
        reader = None if checkpoint is None else checkpoint.reader
        return reader is not None and not reader.files.absent

    def value(self, variable: Node) -> Array:
        """Return the value of a variable that it `has`. One that does not fit comes as stored."""
        restore, _, checkpoint, _, _ = self._pairings[variable]
        assert checkpoint is not None and checkpoint.reader is not None
        # The parts of a partitioned variable follow each other, and share one tensor.
        if self._last_read is None or self._last_read[:2] != (restore.key, checkpoint):
            self._last_read = restore.key, checkpoint, checkpoint.reader.get_tensor(restore.key)
        return self._restored(variable, self._last_read[2])

    def _restored(self, variable: Node, value: Array) -> Array:
        """Return what a variable's saver makes of the stored tensor."""
        restore, _, _, _, mismatches = self._pairings[variable]
        declared = variable_type(variable)
        if restore.slice is not None:
            value = value[restore.slice.selection].copy()
        if "Cast" in restore.steps:
            # Importing NumPy would slow the start of every command.
            from tflsp.graph.values import numpy_dtype

            value = value.astype(numpy_dtype(dtype_name(declared.dtype)))
        if "Reshape" in restore.steps and declared.shape is not None and not mismatches:
            value = value.reshape(declared.shape)
        return value

    def tensor(self, key: str) -> Array:
        """Return a tensor of the first checkpoint that is not a variable's, as for a table."""
        reader = self.checkpoints[0].reader
        assert reader is not None
        return reader.get_tensor(key)

    def require(self, variables: Sequence[Node], advice: str) -> None:
        """Raise unless each variable has a value that fits. `advice` is for a missing one."""
        paths = ", ".join(str(checkpoint.path) for checkpoint in self.checkpoints)
        if missing := [node for node in variables if not self.has(node)]:
            names = counted_names([node.name for node in missing], "variable")
            hint = self._unused_key_hint(missing[0])
            raise TflspError(f"{paths} lacks {names} that the outputs need{hint}. {advice}")
        for node in variables:
            restore, _, _, stored, mismatches = self._pairings[node]
            if mismatches:
                raise TflspError(
                    f"{quoted(node.name)} needs {wanted_type(restore)}, but {quoted(restore.key)}"
                    f" is {stored} in {paths}; `tflsp check` lists every mismatch"
                )

    def _unused_key_hint(self, variable: Node) -> str:
        restore = self._pairings[variable].restore
        used = {pairing.restore.key for pairing in self._pairings.values()}
        unused = {
            key: tensor
            for checkpoint in self.checkpoints
            for key, tensor in (checkpoint.tensors or {}).items()
            if key not in used
        }
        former = former_keys({restore.key: wanted_type(restore)}, unused).get(restore.key)
        return "" if former is None else f"; it has an unused {quoted(former)}"
