"""Making a plan into that of the checkpoint which a graph restores."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from tflsp.checkpoint.key_names import former_keys, rivals
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.execution.initial_values import InitialValues
from tflsp.graph.model import Graph
from tflsp.graph.tensors import dtype_name, shapes_agree
from tflsp.operations.rewriting.plan import FLOATS, Entry, Plan
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node
from tflsp.variables.key_pairing import Checkpoint, mismatches_of, pair_up, wanted_type
from tflsp.variables.restores import Restore, Restores
from tflsp.variables.tracker import declared_saver

_INTEGERS = ("int32", "int64")


class Fitting:
    """Changes a plan to fit a graph, and computes the tensors that it leaves to initializers."""

    def __init__(
        self, plan: Plan, graph: Graph, checkpoints: Sequence[Checkpoint], engine: Engine
    ) -> None:
        self._plan = plan
        restores = Restores(graph)
        if not restores.is_whole:
            raise TflspError("the keys that the graph restores are not constants, so none is known")
        # A partitioned variable has a restore for each part.
        self._restores: dict[str, list[Restore]] = defaultdict(list)
        for pairing in pair_up(restores, checkpoints, declared_saver(graph), force_declared=True):
            if pairing.role != "other":
                self._restores[pairing.restore.key].append(pairing.restore)
        if not self._restores:
            raise TflspError("the graph has no variables, so it restores nothing")
        self._wanted = {key: wanted_type(first) for key, (first, *_) in self._restores.items()}
        doubts = self._rename()
        for key in [key for key in plan.entries if key not in self._wanted]:
            plan.drop(key, "the graph does not restore it")
        for key in self._wanted:
            self._fit(key, doubts.get(key, "the checkpoint lacks it"))
        self._fresh = [key for key, entry in plan.entries.items() if entry.source is None]
        variables = [r.variable for key in self._fresh for r in self._restores[key] if r.variable]
        self._initial = InitialValues(graph, list(dict.fromkeys(variables)), engine)

    def initial_values(self, read: Callable[[str], Array]) -> dict[str, Array]:
        """Run the initializers, and return their tensors by key. `read` gives a kept tensor."""
        if not self._fresh:
            return {}
        restore_of = {r.variable: r for parts in self._restores.values() for r in parts}

        def kept_value(variable: Node) -> Array | None:
            restore = restore_of.get(variable)
            if restore is None or self._plan.entries[restore.key].source is None:
                return None
            value = read(restore.key)
            return value if restore.slice is None else value[restore.slice.selection].copy()

        values = self._initial.compute(kept_value)
        return {key: self._joined(key, values) for key in self._fresh}

    def _joined(self, key: str, values: dict[Node, Array]) -> Array:
        parts = [(r.slice, values[r.variable]) for r in self._restores[key] if r.variable]
        first_slice, whole = parts[0]
        if first_slice is not None:
            whole = np.zeros(first_slice.whole, whole.dtype)
            for part, value in parts:
                whole[part.selection if part else ...] = value
        if not shapes_agree(whole.shape, self._wanted[key].shape):
            raise TflspError(
                f"the initializer of {quoted(key)} gives the shape {list(whole.shape)}, but the"
                f" variable is {self._wanted[key]}"
            )
        dtype = dtype_name(self._wanted[key].dtype)
        return whole.astype(dtype, copy=False) if dtype in FLOATS else whole

    def _rename(self) -> dict[str, str]:
        """Rename the keys whose match is clear, and return why each other match is not."""
        plan = self._plan
        missing = {key: tensor for key, tensor in self._wanted.items() if key not in plan.entries}
        unused = {key: e.type for key, e in plan.entries.items() if key not in self._wanted}
        names = Counter(map(plan.variable_name, unused))
        new_keys = {}
        for key in list(unused):
            if (name := plan.variable_name(key)) and name in missing and names[name] == 1:
                new_keys[key] = name
                del missing[name], unused[key]
        pairs = former_keys(missing, unused)
        doubtful = rivals(pairs, missing, unused)
        plan.rename(new_keys | {old: key for key, old in pairs.items() if key not in doubtful})
        return {
            key: f"{quoted(pairs[key])} may be its old key, but {quoted(rival)} makes that"
            " ambiguous; --rename settles it"
            for key, rival in doubtful.items()
        }

    def _fit(self, key: str, why_absent: str) -> None:
        plan, wanted, restore = self._plan, self._wanted[key], self._restores[key][0]
        stored = plan.entries[key].type if key in plan.entries else None
        mismatches = mismatches_of(restore, stored)
        if not mismatches:
            return
        if stored is not None and mismatches == ("dtype",):
            dtypes = {dtype_name(stored.dtype), dtype_name(wanted.dtype)}
            if len(dtypes) == 2 and (dtypes <= {*FLOATS} or dtypes <= {*_INTEGERS}):
                plan.cast(key, wanted.dtype)
                return
        reason = why_absent if stored is None else f"the checkpoint has {stored}"
        if restore.variable is None:
            raise TflspError(f"{quoted(key)} is no variable, so it has no initializer; {reason}")
        plan.entries[key] = Entry(None, wanted)
        plan.decisions.append(f"initialize {quoted(key)} ({wanted}): {reason}")
