"""The part of a graph that some outputs need, made ready to run."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from tflsp.analysis.function_arguments import calls_in
from tflsp.analysis.snapshot import Snapshot
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import COLOCATION_ATTR, source_name
from tflsp.graph.tensors import TensorType, base_dtype
from tflsp.run.assignments import add_assignment, add_placeholder
from tflsp.run.guard import reaches_outside
from tflsp.support.names import quoted
from tflsp.support.wording import inside_function
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos

# Besides placeholders, the ends of input pipelines: what lies before them reads files or waits.
_SOURCES = ("Placeholder", "QueueDequeue", "IteratorGetNext", "Unstage")
_UPDATE = re.compile("Assign|Apply|Scatter|CountUpTo|LookupTableInsert")
_TABLE_FILLERS = ("InitializeTable", "LookupTableImport")


class BrokenGraphError(TflspError):
    """The graph cannot run whatever it is fed."""


def is_source(node: Node) -> bool:
    return node.op.startswith(_SOURCES) and node.op != "PlaceholderWithDefault"


def feed_name(node: Node, port: int = 0) -> str:
    """The tensor that stands for a source's output, or that fills a variable."""
    return f"{node.name}/tflsp_feed_{port}:0"


def assignment_name(variable: Node) -> str:
    return f"{variable.name}/tflsp_assign"


@dataclass(frozen=True)
class Program:
    """`sources` are fed, `variables` assigned, and `initializers` run once, to fill tables."""

    snapshot: Snapshot
    graph: Graph
    nodes: list[Node]
    sources: dict[Node, tuple[TensorType, ...]]
    initializers: list[Node]
    functions: list[Body]

    @property
    def variables(self) -> list[Node]:
        return [node for node in self.nodes if node.op in VARIABLE_OPS and node not in self.sources]

    @property
    def changes_state(self) -> bool:
        ops = {node.op for node in self.nodes}.union(*(f.op_names for f in self.functions))
        return any(_UPDATE.search(op) for op in ops)

    def graph_def(self) -> bytes:
        graph_def = protos.GraphDef(versions=self.graph.other_fields.versions)
        for node in self.nodes:
            if node in self.sources:
                _add_source(graph_def, node, self.sources[node])
            else:
                self._copy(node, graph_def.node.add())
        for variable in self.variables:
            add_assignment(graph_def, assignment_name(variable), variable, feed_name(variable))
        for body in self.functions:
            function = graph_def.library.function.add()
            function.CopyFrom(body.function)
            for node in body.nodes:
                self._copy(node, function.node_def.add())
        return bytes(graph_def.SerializeToString())

    def _copy(self, node: Node, node_def: Proto) -> None:
        node_def.MergeFromString(node.wire())
        # These have no bearing on values, but can keep a graph from loading on this machine.
        node_def.ClearField("device")
        for key in (COLOCATION_ATTR, RECORDED_SHAPES_ATTR):
            node_def.attr.pop(key, None)
        binding = self.snapshot.binding(self.graph, node)
        if binding and binding.op_def.is_stateful:
            declared = {attr.name for attr in binding.op_def.attr}
            if {"seed", "seed2"} <= declared and not node_def.attr["seed"].i:
                node_def.attr["seed"].i, node_def.attr["seed2"].i = 1, node_def.attr["seed2"].i


def program_for(
    snapshot: Snapshot, graph: Graph, outputs: Iterable[str], fed: Collection[str]
) -> Program:
    """`fed` names the nodes to feed besides the placeholders. Nothing of the graph is run yet."""
    body = graph.body

    def is_fed(node: Node) -> bool:
        return node.name in fed or is_source(node)

    def needs(node: Node) -> Iterator[Node]:
        for spelling in () if is_fed(node) else node.inputs:
            producer = body.producer(spelling)
            if producer is None:
                raise BrokenGraphError(
                    f"input {quoted(spelling)} of {quoted(node.name)} names no node"
                )
            yield producer

    def closure(roots: Iterable[Node]) -> list[Node]:
        return dependency_order(roots, needs)[0]

    nodes = closure(body.by_name[source_name(spelling)] for spelling in outputs)
    initializers = []
    for filler in _table_fillers(graph, nodes):
        # A saver fills tables too, from a file that it is told of.
        if not any(is_fed(node) or node.op.startswith("Restore") for node in closure([filler])):
            initializers.append(filler)
    nodes = closure([*nodes, *initializers])
    computed = [node for node in nodes if not is_fed(node)]
    functions = _called_by(graph, computed)
    for owner, members in ((body, computed), *((f, f.nodes) for f in functions)):
        for node in members:
            _require_harmless(snapshot, graph, owner, node)
    sources = {node: snapshot.outputs(graph, node) or () for node in nodes if is_fed(node)}
    for node, tensors in sources.items():
        if not tensors or not all(tensor.dtype for tensor in tensors):
            raise BrokenGraphError(f"the dtype of input {quoted(node.name)} is not known")
    return Program(snapshot, graph, nodes, sources, initializers, functions)


def _table_fillers(graph: Graph, needed: list[Node]) -> Iterator[Node]:
    tables = [node for node in needed if "HashTable" in node.op]
    users = dict.fromkeys(user for table in tables for user in graph.body.consumers(table.name))
    known = set(needed)
    for user in users:
        ops = {user.op}.union(*(function.op_names for function in _called_by(graph, [user])))
        is_saver = any(op.startswith("Restore") for op in ops)
        if user not in known and not is_saver and any(op.startswith(_TABLE_FILLERS) for op in ops):
            yield user


def _called_by(graph: Graph, nodes: list[Node]) -> list[Body]:
    """Also through other functions, and those that are handed to a function as an attr."""

    def callees(body: Body) -> Iterator[Body]:
        yield from (callee for _, callee in calls_in(graph, body))
        for node, *_ in body.function_attrs:
            pending = [attr.without_tensor_data for attr in node.attrs.values()]
            while pending:
                value = pending.pop()
                for named in (value.func, *value.list.func):
                    pending += named.attr.values()
                    if named.name in graph.functions:
                        yield graph.functions[named.name]
                    elif named.name:
                        # TensorFlow would run the op of that name.
                        raise TflspError(
                            f"{quoted(node.name)} calls {quoted(named.name)},"
                            " which is no function of the graph"
                        )

    return dependency_order([Body(nodes)], callees)[0][:-1]


def _require_harmless(snapshot: Snapshot, graph: Graph, body: Body, node: Node) -> None:
    op_def = snapshot.ops.get(node.op) if snapshot.ops else None
    where = inside_function(body.name)
    if op_def is None and node.op not in graph.functions:
        raise BrokenGraphError(f"{quoted(node.name)}{where} has the unknown op {quoted(node.op)}")
    if op_def is not None and reaches_outside(node, op_def):
        raise TflspError(
            f"it would run {quoted(node.name)}{where}, and a {node.op} can reach files, the network"
            " or other programs. Name a later node in --inputs, or leave out --verify"
        )


def _add_source(graph_def: Proto, node: Node, outputs: tuple[TensorType, ...]) -> None:
    feeds = [feed_name(node, port) for port in range(len(outputs))]
    dtypes = [base_dtype(output.dtype) for output in outputs]
    for feed, dtype in zip(feeds, dtypes, strict=True):
        add_placeholder(graph_def, feed, dtype)
    graph_def.node.add(name=node.name, op="IdentityN", input=feeds).attr["T"].list.type[:] = dtypes
