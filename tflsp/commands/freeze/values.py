"""The values that freezing stores: those of a model's variables and tables once it is loaded."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.analysis.snapshot import Snapshot
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.execution.assets import Assets
from tflsp.execution.guard import RefusedOpError
from tflsp.execution.runner import Runner
from tflsp.execution.savers import RestoreRun, restore_runs
from tflsp.execution.subgraph import needed_nodes, node_named
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import MUTABLE_TABLE_OPS
from tflsp.graph.references import source_name
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.support.wording import as_clause
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.transforms.freezing.assignments import assigned_variables
from tflsp.variables.restores import Restores
from tflsp.variables.tracker import Checkpoints, declared_saver
from tflsp.variables.values import VariableValues


@dataclass
class RestoredModel:
    """One `graph` of a model, after its checkpoint is restored and its initializers have run.

    Without `checkpoints`, the graph's own is taken, and `notes` say which. `saver` is a saver's
    file name node. `initializers` are the nodes that the user asked to run.
    """

    model: Model
    graph: Graph
    checkpoints: Sequence[str]
    saver: str | None
    initializers: Sequence[str]
    engine: Engine
    notes: list[str] = field(default_factory=list)

    def variable_values(self, variables: Sequence[Node]) -> Iterator[tuple[Node, Array]]:
        """Yield each of these variables with its value."""
        init_op = meta_graph_of(self.graph).init_op
        assigned = set(variables if self.initializers else ())
        if init_op and not self.initializers:
            snapshot = self.snapshot(self.graph)
            assigned.update(assigned_variables(graph_behind(snapshot, self.graph, [init_op])))
        if restored := [node for node in variables if node not in assigned]:
            self._require_stored(restored)
            yield from ((node, self._stored.value(node)) for node in restored)
        if late := [node for node in variables if node in assigned]:
            runner = self._runner(self.graph, [node.name for node in late], self.initializers)
            paths = {os.fsencode(path): path.name for path in self._asset_paths()}
            for node, value in zip(late, self._results(runner), strict=True):
                # The init op of a TF2 model stores each asset's path in a variable.
                if value.dtype == object and not value.shape and value.item() in paths:
                    raise _asset_error(paths[value.item()])
                yield node, value

    def require_no_asset(self, nodes: Iterable[Node]) -> None:
        """Raise `TflspError` if a loader feeds one of these nodes with the path of an asset."""
        assets = {source_name(a.tensor): a.filename for a in meta_graph_of(self.graph).assets}
        if names := [assets[node.name] for node in nodes if node.name in assets]:
            raise _asset_error(names[0])

    def table_contents(self, graph: Graph, fetches: Sequence[str]) -> list[Array]:
        """Return the values of `fetches`, which read tables in an edit of the graph."""
        try:
            runner = self._runner(graph, fetches, ())
        except RefusedOpError as error:
            if not self.initializers:
                raise TflspError(
                    f"cannot fill a lookup table: {error}. If you trust the graph, name the table's"
                    f" initializer, such as init_all_tables, in {option_name('initializer_nodes')}"
                ) from None
            runner = self._runner(graph, fetches, self.initializers)
        loading = runner.loading
        if empty := [n for n in loading.state if n.op in MUTABLE_TABLE_OPS and not loading.sets(n)]:
            raise TflspError(
                f"neither the checkpoint nor an initializer fills the table {quoted(empty[0].name)}"
            )
        return self._results(runner)

    def snapshot(self, graph: Graph) -> Snapshot:
        """Return a snapshot of a graph that knows the ops, but has inferred no shapes."""
        return Snapshot(Model(Kind.GRAPH_DEF, [graph]), ops=installed_ops(self.engine))

    @cached_property
    def _stored(self) -> VariableValues:
        stored, note = VariableValues.to_write_from(
            self.model,
            self.graph,
            self.checkpoints,
            option_name("checkpoint"),
            self.engine,
            self.saver,
        )
        self.notes.append(note)
        return stored

    def _asset_paths(self) -> list[Path]:
        folder, assets = folder_of(self.model), meta_graph_of(self.graph).assets
        return [folder.asset(asset.filename).absolute() for asset in assets] if folder else []

    def _runner(self, graph: Graph, fetches: Sequence[str], named: Sequence[str]) -> Runner:
        """Return a runner for the model's own initializers, or for those that the user `named`."""
        folder, init_op = folder_of(self.model), meta_graph_of(graph).init_op
        assets = Assets(self.snapshot(graph), graph, folder) if folder else None
        initializers = named or ([init_op] if init_op else None)
        needed = needed_nodes(graph, [node_named(graph, fetch) for fetch in fetches], ())
        has_saved_table = any(node.op in MUTABLE_TABLE_OPS for node in needed)
        return Runner(
            graph,
            fetches,
            self.engine,
            initializers=initializers,
            # The user named these nodes in order to run them, and they may need a vocabulary file.
            guarded=not named,
            assets=assets,
            restores=self._restores() if has_saved_table else (),
        )

    def _restores(self) -> list[RestoreRun]:
        """Return the runs of the savers that restore from the checkpoint which is frozen."""
        graph, saver = self.graph, self.saver or declared_saver(self.graph)
        found = Checkpoints(tuple(self._stored.checkpoints), (Restores(graph),), (saver,))
        return restore_runs(replace(self.snapshot(graph), checkpoints=found), graph)

    def _results(self, runner: Runner) -> list[Array]:
        restored = [node for node in runner.variables if self._stored.has(node)]
        if restored:
            self._require_stored(restored)
        [result] = runner.run([{}], {node: self._stored.value(node) for node in restored})
        if result.error is not None:
            raise TflspError(
                "a variable or a table is set neither by the checkpoint nor by an initializer:"
                f" {as_clause(result.error.reason)}. Name the node that sets it in"
                f" {option_name('initializer_nodes')}"
            )
        return result.values

    def _require_stored(self, variables: Sequence[Node]) -> None:
        advice = (
            f"{option_name('initializer_nodes')} can set variables, and"
            f" {option_name('variable_names_denylist')} leaves them as they are"
        )
        self._stored.require(variables, advice)


def _asset_error(filename: str) -> TflspError:
    return TflspError(
        f"the outputs read the asset {quoted(filename)}, which a frozen graph cannot hold; keep"
        " the model as a SavedModel, or if it only fills a table, drop that initializer from the"
        " outputs"
    )
