"""Runs a graph in the worker: its state is loaded, feeds go in, fetches come out.

All that tflsp runs for a user goes through `Runner`, whose guard refuses ops that reach outside
the process before anything runs.

To compute tensors that need no feeds or variables, as constant folding does, call `evaluate`:

    part = Graph(Body(nodes), [], graph.other_fields, None)
    first, second = evaluate(part, ["a:0", "split:1"], engine)
    tensor = make_tensor(first, dtype)

`nodes` must hold all that those tensors depend on, control inputs included, with inputs written
as at the top level (`split:1`, not `split:output:1`). The caller limits the size of the results.
If a node fails, `TensorFlowError.node` names it, so the rest can be tried again without it.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import islice
from pathlib import Path

from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.analysis.snapshot import Snapshot
from tflsp.engine.client import Engine
from tflsp.engine.protocol import (
    RUN_GRAPH,
    TIME_GRAPH,
    Array,
    Feeds,
    FetchGroup,
    RunResult,
    SessionRequest,
    SetupStep,
    TensorFlowError,
    Timing,
)
from tflsp.engine.registry import installed_ops
from tflsp.engine.session_config import unoptimized_config
from tflsp.engine.stablehlo import MODULE_OP
from tflsp.execution.assets import Assets
from tflsp.execution.feeding import FedPart, add_assignments
from tflsp.execution.guard import require_harmless
from tflsp.execution.loading import Loading
from tflsp.execution.savers import RestoreRun
from tflsp.execution.seeds import CallPath, apply_seeds, is_unseeded, seed_by_name, seeds_in_order
from tflsp.execution.state import is_repeatable, make_shared
from tflsp.execution.subgraph import (
    called_functions,
    must_be_fed,
    needed_nodes,
    node_named,
    table_initializers,
)
from tflsp.execution.tracing.probes import Probe, with_probes
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import CALL_OPS, FILENAME_INPUTS, VARIABLE_OPS
from tflsp.graph.references import COLOCATION_ATTR, source_name
from tflsp.graph.values import make_tensor
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos
from tflsp.variables.restores import variable_type

_DEADLINE_WEIGHT = 10
# Like a device, these do not affect values, but can keep a graph from loading on this machine.
_HINT_ATTRS = (COLOCATION_ATTR, RECORDED_SHAPES_ATTR)
_XLA_ATTRS = ("_XlaCompile", "_XlaMustCompile")


class Runner:
    """The part of a graph that `fetches` need, ready to run. Creating one runs nothing.

    `inputs` lists the tensors that `run` must be fed, and `variables` those that it can be given
    values for. A fetch that names a variable gives the variable's value. `loading` sets up the
    state before the first run. `seeds` has the seed of each unseeded random op.
    """

    def __init__(
        self,
        graph: Graph,
        fetches: Sequence[str],
        engine: Engine,
        *,
        fed: Collection[str] = (),
        initializers: Sequence[str] | None = None,
        guarded: bool = True,
        seeded: bool = False,
        assets: Assets | None = None,
        restores: Sequence[RestoreRun] = (),
        targets: Sequence[str] = (),
    ) -> None:
        """Raise `RefusedOpError` or `BrokenGraphError` if that part may not or cannot run.

        `fed` names the tensors that are fed rather than computed; a node's name feeds all its
        outputs. `restores` run first. Then the given variables are assigned, and `initializers`
        run: by default a SavedModel's init op, or else the nodes that fill the needed tables.
        With `seeded`, random ops give the same numbers each time. Turn `guarded` off only for
        nodes that the user asked by name to run. With `assets`, the graph is loaded as a
        SavedModel, and may read those files. `targets` run with the fetches, and give nothing.
        """
        self.graph = graph
        self.fetches = fetches
        self._engine = engine
        self._seeded = seeded
        # Only unguarded nodes can name files, and the worker has another current folder.
        self._folder = "." if guarded else os.getcwd()
        self._is_optimized = False
        snapshot = Snapshot(Model(Kind.GRAPH_DEF, [graph]), ops=installed_ops(engine))
        self._ops = snapshot.ops_in(graph)
        self._targets = [node_named(graph, name) for name in targets]
        self._asset_paths = assets.paths if assets else {}
        fed = [name for name in fed if source_name(name) not in self._asset_paths]
        self._part = FedPart(graph, self._ops, fetches, self._targets, fed)
        self.inputs, nodes, cut = self._part.inputs, self._part.nodes, self._part.cut
        request = Body([node for node in nodes if node.name not in cut])
        bodies = [request, *called_functions(graph, request)]

        loading = self.loading = Loading(snapshot, graph, bodies, self._asset_paths, cut)
        if initializers is None:
            self._add_default_initializers(assets is not None, request.nodes)
        else:
            loading.add_initializers([node_named(graph, n).name for n in initializers], whole=True)
        for restore in restores:
            loading.add_restore(restore)
        nodes = needed_nodes(graph, [*nodes, *loading.shared], cut)
        self._computed = Body([node for node in nodes if node.name not in cut])
        self._functions = called_functions(graph, Body([*self._computed.nodes, *loading.nodes]))
        self.variables = [node for node in self._computed.nodes if node.op in VARIABLE_OPS]
        self._asset_readers = self._guard(assets, fed, guarded)

        op_names = {op for body in self.bodies for op in body.op_names}
        needs_xla = any(op.startswith("Xla") and op != MODULE_OP for op in op_names)
        # Without XLA, a result is the same with probes and without, and an error names its node.
        self._dropped_attrs: tuple[str, ...] = _HINT_ATTRS + (() if needs_xla else _XLA_ATTRS)
        self.seeds: dict[CallPath, int] = {}
        if seeded and any(is_unseeded(node, self._ops) for body in bodies for node in body.nodes):
            self.seeds = seeds_in_order(graph_behind(snapshot, graph, [*fetches, *targets], fed))

    def _add_default_initializers(self, is_saved_model: bool, request: Sequence[Node]) -> None:
        graph, loading = self.graph, self.loading
        init_op = meta_graph_of(graph).init_op if is_saved_model else None
        if init_op is not None and graph.body.producer(init_op):
            loading.add_initializers([init_op])
        else:
            fed = {node.name for node in graph.body.nodes if must_be_fed(node)}
            fillers = table_initializers(graph, list(request), fed - self._asset_paths.keys())
            loading.add_initializers([node.name for node in fillers])

    def _guard(
        self, assets: Assets | None, fed: Collection[str], guarded: bool
    ) -> dict[Node, Path]:
        """Raise unless all nodes may run. Return those that read an asset, each with its file."""
        loading, readers = self.loading, {}
        copied = (n for n in loading.sources.values() if n not in loading.checkpoint_readers)
        running = {node: body for body in self.bodies for node in body.nodes}
        running |= {inlined.node: inlined.body for inlined in copied}
        if assets and any(node.op in FILENAME_INPUTS for node in running):
            roots = [*loading.init_roots, *self.fetches, *(node.name for node in self._targets)]
            readers = assets.readers(roots, fed, running)
        ops = installed_ops(self._engine)
        for node, body in running.items() if guarded else ():
            if node not in readers:
                require_harmless(self.graph, body, node, ops, self._engine)
        return readers

    @property
    def unset_variables(self) -> list[Node]:
        """The `variables` that loading neither restores nor assigns."""
        return [node for node in self.variables if not self.loading.sets(node)]

    @property
    def bodies(self) -> list[Body]:
        """The top-level nodes that run, and the functions that they call."""
        return [self._computed, *self._functions]

    def run(
        self,
        feeds: Sequence[Feeds],
        variables: Mapping[Node, Array],
        group_sizes: Sequence[int] = (),
        probes: Sequence[Probe] = (),
    ) -> list[RunResult]:
        """Return the fetches for each entry of `feeds`, all in one session.

        A variable that is not in `variables` starts uninitialized. `group_sizes` splits the
        fetches into groups that run in turn, so that a read of state cannot race with an update.
        With `probes`, the parts of their records follow the fetches, for `trace.py` to read.
        Raises `TensorFlowError` if the graph does not load or an initializer fails.
        """
        graph_def = self._graph_def()
        fetches = [self._add_fetch(graph_def, fetch) for fetch in self.fetches]
        targets = [node.name for node in self._targets]
        records: list[str] = []
        if probes:
            ops = installed_ops(self._engine)
            running = {node.name for node in self._part.nodes}
            graph_def, added, records = with_probes(graph_def, probes, running, ops)
            groups = [FetchGroup(fetches, targets + added), FetchGroup(records)]
        else:
            rest, sizes = iter(fetches), group_sizes or [len(fetches)]
            groups = [FetchGroup(list(islice(rest, size)), targets) for size in sizes]
        feeds = list(map(self._part.session_feeds, feeds))
        return self._load_and_run(graph_def, variables, feeds, groups, records)

    def time(self, feeds: Feeds, variables: Mapping[Node, Array], is_optimized: bool) -> Timing:
        """Time a request: optimized and compiled as in a server, or else as written, by step."""
        runner = copy(self)
        if is_optimized:
            runner._is_optimized, runner._dropped_attrs = True, (COLOCATION_ATTR,)
        graph_def = runner._graph_def()
        fetches = [runner._add_fetch(graph_def, fetch) for fetch in self.fetches]
        group = FetchGroup(fetches, [node.name for node in self._targets])
        fed = [self._part.session_feeds(feeds)]
        request = runner._request(graph_def, variables, fed, [group], ())
        return self._engine.call(TIME_GRAPH, request, is_optimized, weight=_DEADLINE_WEIGHT)

    def read_state(self, wanted: Sequence[Node], variables: Mapping[Node, Array]) -> list[Array]:
        """Return the values of variables, or the keys of tables, before the first run."""
        if not wanted:
            return []
        graph_def = self._graph_def()
        fetches = [
            self._add_fetch(graph_def, node.name)
            if node.op in VARIABLE_OPS
            else _add_key_export(graph_def, node)
            for node in wanted
        ]
        group = FetchGroup(fetches)
        [result] = self._load_and_run(graph_def, variables, [{}], [group], ())
        if result.error is not None:
            raise result.error
        return result.values

    def require_restorable(self) -> None:
        """Raise `UnreadableCheckpointError` if restoring fails to read a tensor."""
        # The init op may fail on variables that have no value yet.
        with suppress(TensorFlowError):
            self._load_and_run(self._graph_def(), {}, [], [], ())

    def _load_and_run(
        self,
        graph_def: Proto,
        variables: Mapping[Node, Array],
        feeds: Sequence[Feeds],
        groups: Sequence[FetchGroup],
        records: Sequence[str],
    ) -> list[RunResult]:
        request = self._request(graph_def, variables, feeds, groups, records)
        try:
            return self._engine.call(RUN_GRAPH, request, weight=_DEADLINE_WEIGHT)
        except TensorFlowError as error:
            raise self.loading.explained(error) from None

    def _request(
        self,
        graph_def: Proto,
        variables: Mapping[Node, Array],
        feeds: Sequence[Feeds],
        groups: Sequence[FetchGroup],
        records: Sequence[str],
    ) -> SessionRequest:
        """Add the nodes that load the state to a graph, and return what the worker is to run."""
        loading = self.loading
        for node in loading.nodes:
            source = loading.sources.get(node)
            self._copy(node, graph_def.node, ":0", source.node if source else node)
        apply_seeds(graph_def, self.seeds)
        setup = [
            *(SetupStep(targets, {}) for targets in loading.restore_targets),
            add_assignments(graph_def, variables),
            SetupStep(loading.init_targets, {}),
            # Drop what the probes recorded of the nodes that loading needs too.
            SetupStep(sorted(set(map(source_name, records))) if loading.nodes else (), {}),
        ]
        steps = [step for step in setup if step.targets]
        # With probes, making the session takes far longer than running it.
        keeps_session = bool(records) and is_repeatable(
            self._ops,
            {node.op for node in loading.nodes},
            {op for body in self.bodies for op in body.op_names},
        )
        serialized = graph_def.SerializeToString(deterministic=keeps_session)
        return SessionRequest(serialized, steps, feeds, groups, keeps_session, self._folder)

    def _graph_def(self) -> Proto:
        graph_def = protos.GraphDef(versions=self.graph.other_fields.versions)
        self._part.add_cut_nodes(graph_def)
        for node in self._computed.nodes:
            if node.name in self._asset_paths:
                _add_path(graph_def.node, node.name, self._asset_paths[node.name])
            else:
                self._copy(node, graph_def.node, ":0", node)
        for body in self._functions:
            function = graph_def.library.function.add()
            function.CopyFrom(body.function)
            for key in self._dropped_attrs:
                function.attr.pop(key, None)
            for node in body.nodes:
                self._copy(node, function.node_def, ":output:0", node)
        names = {body.name for body in self._functions}
        for entry in self.graph.other_fields.library.gradient:
            if entry.function_name in names and entry.gradient_func in names:
                graph_def.library.gradient.append(entry)
        return graph_def

    def _copy(self, node: Node, node_defs: Proto, constant_port: str, source: Node) -> None:
        """Add a node as it is to run. `source` is the model's own node, if `node` is a copy."""
        node_def = node_defs.add()
        node_def.MergeFromString(node.wire())
        if source in self._asset_readers:
            name, index = f"{node.name}/tflsp_asset", FILENAME_INPUTS[node.op]
            _add_path(node_defs, name, self._asset_readers[source])
            node_def.input[index] = name + constant_port
        if self.loading.has_private_state(source):
            make_shared(node_def, b"tflsp_%x" % id(source))
        if node.op in CALL_OPS and not self._is_optimized:
            # A call optimizes its function by this attr, whatever the session says.
            node_def.attr["config_proto"].s = unoptimized_config().SerializeToString()
            node_def.attr.pop("config", None)
        node_def.ClearField("device")
        for key in self._dropped_attrs:
            node_def.attr.pop(key, None)
        if self._seeded and is_unseeded(node, self._ops):
            seed_by_name(node_def, source.name)

    def _add_fetch(self, graph_def: Proto, fetch: str) -> str:
        """Return the tensor to ask the session for. A resource variable needs a node to read it."""
        node = node_named(self.graph, fetch)
        if node.op != "VarHandleOp":
            return f"{node.name}:{self.graph.body.parse_input(fetch).port}"
        name = f"{node.name}/tflsp_read_{len(graph_def.node)}"
        read = graph_def.node.add(name=name, op="ReadVariableOp", input=[node.name])
        read.attr["dtype"].type = variable_type(node).dtype
        return f"{name}:0"


def _add_key_export(graph_def: Proto, table: Node) -> str:
    """Add a node that exports a lookup table, and return the tensor of its keys."""
    has_handle = table.op.endswith("V2") or table.op.startswith("Anonymous")
    op = "LookupTableExportV2" if has_handle else "LookupTableExport"
    export = graph_def.node.add(name=f"{table.name}/tflsp_export", op=op, input=[table.name])
    export.attr["Tkeys"].type = table.attrs["key_dtype"].value.type
    export.attr["Tvalues"].type = table.attrs["value_dtype"].value.type
    return f"{export.name}:0"


def evaluate(graph: Graph, tensors: Sequence[str], engine: Engine) -> list[Array]:
    """Return the values of tensors that need no feeds or variables, computed under the guard."""
    [result] = Runner(graph, tensors, engine).run([{}], {})
    if result.error is not None:
        raise result.error
    return result.values


def _add_path(node_defs: Proto, name: str, path: Path) -> None:
    constant = node_defs.add(name=name, op="Const")
    constant.attr["value"].tensor.CopyFrom(make_tensor(os.fsencode(path)))
    constant.attr["dtype"].type = constant.attr["value"].tensor.dtype
