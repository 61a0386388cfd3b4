"""Runs a graph in the worker: variables and tables are loaded, feeds go in, fetches come out.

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

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tflsp.engine.client import Engine
from tflsp.engine.protocol import RUN_GRAPH, Array, Feeds, RunRequest, RunResult, SetupStep
from tflsp.engine.registry import installed_ops
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.ops import Ops
from tflsp.graph.references import COLOCATION_ATTR
from tflsp.graph.tensors import base_dtype
from tflsp.run.guard import require_harmless
from tflsp.run.subgraph import (
    BrokenGraphError,
    called_functions,
    needed_nodes,
    node_named,
    table_initializers,
)
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos
from tflsp.variables.restores import variable_type

_DEADLINE_WEIGHT = 10
_UPDATING_OP = re.compile("Assign|Apply|Scatter|CountUpTo|LookupTableInsert")


class Input(NamedTuple):
    """A tensor that must be fed."""

    node: Node
    port: int
    dtype: int

    @property
    def name(self) -> str:
        """Its key in the feeds, such as `x:0`."""
        return f"{self.node.name}:{self.port}"


class Runner:
    """The part of a graph that `fetches` need, ready to run. Making one runs nothing.

    `inputs` lists the tensors that `run` must be fed, and `variables` those that it can be given
    values for. A fetch that names a variable gives the variable's value.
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
        vouched: Collection[Node] = (),
        seeded: bool = False,
    ) -> None:
        """Raise `RefusedOpError` or `BrokenGraphError` if that part may not or cannot run.

        `fed` names the nodes whose outputs are fed, not computed. `initializers` run once, after
        the variables are assigned; by default they are the nodes that fill the needed tables.
        With `seeded`, random ops give the same numbers each time. Turn `guarded` off only for
        nodes that the user asked by name to run. The guard passes the top-level nodes in
        `vouched`, whose files the caller has checked.
        """
        self.graph = graph
        self._fetches = fetches
        self._engine = engine
        self._seeded = seeded
        installed = installed_ops(engine)
        self._ops = Ops((f.function.signature for f in graph.library if f.function), installed)
        nodes = needed_nodes(graph, [node_named(graph, fetch) for fetch in fetches], fed)
        if initializers is None:
            self._initializers = table_initializers(graph, nodes, fed)
        else:
            self._initializers = [node_named(graph, name) for name in initializers]
        nodes = needed_nodes(graph, [*nodes, *self._initializers], fed)
        self._computed = Body([node for node in nodes if node.name not in fed])
        self._functions = called_functions(graph, self._computed)
        if guarded:
            unvouched = Body([node for node in self._computed.nodes if node not in vouched])
            for body in (unvouched, *self._functions):
                require_harmless(graph, body, installed)
        self._fed = {node: self._inputs_of(node) for node in nodes if node.name in fed}
        self.inputs = [tensor for tensors in self._fed.values() for tensor in tensors]
        self.variables = [node for node in self._computed.nodes if node.op in VARIABLE_OPS]

    @property
    def changes_state(self) -> bool:
        """Whether a run may update a variable or a table."""
        bodies = (self._computed, *self._functions)
        return any(_UPDATING_OP.search(op) for body in bodies for op in body.op_names)

    def run(
        self, feeds: Sequence[Feeds], variables: Mapping[Node, Array], one_by_one: bool = False
    ) -> list[RunResult]:
        """Return the fetches for each entry of `feeds`, all in one session.

        A variable that is not in `variables` starts uninitialized. With `one_by_one`, each fetch
        gets a run of its own, so that one that reads state cannot race with one that updates it.
        Raises `TensorFlowError` if the graph does not load or an initializer fails.
        """
        graph_def = self._graph_def()
        setup = [
            _add_assignments(graph_def, variables),
            SetupStep([node.name for node in self._initializers], {}),
        ]
        fetches = [self._add_fetch(graph_def, fetch) for fetch in self._fetches]
        request = RunRequest(
            graph_def.SerializeToString(),
            [step for step in setup if step.targets],
            [{_placeholder(i.node, i.port): given[i.name] for i in self.inputs} for given in feeds],
            [[fetch] for fetch in fetches] if one_by_one else [fetches],
        )
        return self._engine.call(RUN_GRAPH, request, weight=_DEADLINE_WEIGHT)

    def _inputs_of(self, node: Node) -> list[Input]:
        binding = self._ops.bind(node.op, node.attrs)
        dtypes = [base_dtype(port.dtype) for port in (binding and binding.outputs) or ()]
        if not dtypes or not all(dtypes):
            raise BrokenGraphError(f"the dtype of input {quoted(node.name)} is not known")
        return [Input(node, port, dtype) for port, dtype in enumerate(dtypes)]

    def _graph_def(self) -> Proto:
        graph_def = protos.GraphDef(versions=self.graph.other_fields.versions)
        for node, inputs in self._fed.items():
            # The node keeps its name and ports, and passes on a placeholder for each output.
            placeholders = [_add_placeholder(graph_def, *tensor) for tensor in inputs]
            identity = graph_def.node.add(name=node.name, op="IdentityN", input=placeholders)
            identity.attr["T"].list.type.extend(tensor.dtype for tensor in inputs)
        for node in self._computed.nodes:
            self._copy(node, graph_def.node.add())
        for body in self._functions:
            function = graph_def.library.function.add()
            function.CopyFrom(body.function)
            for node in body.nodes:
                self._copy(node, function.node_def.add())
        names = {body.name for body in self._functions}
        for entry in self.graph.other_fields.library.gradient:
            if entry.function_name in names and entry.gradient_func in names:
                graph_def.library.gradient.append(entry)
        return graph_def

    def _copy(self, node: Node, node_def: Proto) -> None:
        node_def.MergeFromString(node.wire())
        # These have no bearing on values, but can keep a graph from loading on this machine.
        node_def.ClearField("device")
        for key in (COLOCATION_ATTR, RECORDED_SHAPES_ATTR):
            node_def.attr.pop(key, None)
        op_def = self._ops.get(node.op)
        if self._seeded and op_def and op_def.is_stateful:
            declared = {attr.name for attr in op_def.attr}
            if {"seed", "seed2"} <= declared and not node_def.attr["seed"].i:
                node_def.attr["seed"].i, node_def.attr["seed2"].i = 1, node_def.attr["seed2"].i

    def _add_fetch(self, graph_def: Proto, fetch: str) -> str:
        """Return the tensor to ask the session for. A resource variable needs a node to read it."""
        node = node_named(self.graph, fetch)
        if node.op != "VarHandleOp":
            return f"{node.name}:{self.graph.body.parse_input(fetch).port}"
        name = f"{node.name}/tflsp_read_{len(graph_def.node)}"
        read = graph_def.node.add(name=name, op="ReadVariableOp", input=[node.name])
        read.attr["dtype"].type = variable_type(node).dtype
        return f"{name}:0"


def evaluate(graph: Graph, tensors: Sequence[str], engine: Engine) -> list[Array]:
    """Return the values of tensors that need no feeds or variables, computed under the guard."""
    [result] = Runner(graph, tensors, engine).run([{}], {})
    if result.error is not None:
        raise result.error
    return result.values


def _placeholder(node: Node, port: int) -> str:
    """Return the tensor that is fed in place of a node's output, or to fill a variable."""
    return f"{node.name}/tflsp_feed_{port}:0"


def _add_placeholder(graph_def: Proto, node: Node, port: int, dtype: int) -> str:
    tensor = _placeholder(node, port)
    graph_def.node.add(name=tensor.removesuffix(":0"), op="Placeholder").attr["dtype"].type = dtype
    return tensor


def _add_assignments(graph_def: Proto, variables: Mapping[Node, Array]) -> SetupStep:
    """Add nodes that assign a fed value to each variable, and return the step that runs them."""
    targets, feeds = [], {}
    for variable, value in variables.items():
        dtype = variable_type(variable).dtype
        fed = _add_placeholder(graph_def, variable, 0, dtype)
        name = f"{variable.name}/tflsp_assign"
        assign = graph_def.node.add(name=name, input=[variable.name, fed])
        if variable.op == "VarHandleOp":
            assign.op = "AssignVariableOp"
            assign.attr["dtype"].type = dtype
        else:
            assign.op = "Assign"
            assign.attr["T"].type = dtype
            assign.attr["validate_shape"].b = False
        targets.append(name)
        feeds[fed] = value
    return SetupStep(targets, feeds)
