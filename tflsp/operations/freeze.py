"""From a graph and its checkpoint to a graph of constants."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tflsp.checkpoint.finding import find_checkpoints
from tflsp.checkpoint.reader import CheckpointReader, byte_count
from tflsp.edit.draft import Draft
from tflsp.edit.following import forget_nodes
from tflsp.engine.client import Engine, shared_engine
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.model import Graph, Model, model_from_message
from tflsp.graph.node_building import changed
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.ops import Ops
from tflsp.graph.order import dependency_order
from tflsp.graph.reading import MAX_FILE_SIZE
from tflsp.graph.references import colocations, source_name
from tflsp.graph.signatures import served_outputs
from tflsp.graph.values import fill_tensor
from tflsp.operations.load import require_undamaged
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto
from tflsp.transforms.definition import require_output
from tflsp.transforms.freezing.rewriting import Freezer
from tflsp.transforms.freezing.values import frozen_values
from tflsp.variables.key_pairing import Checkpoint
from tflsp.variables.restores import variable_type
from tflsp.variables.tracker import declared_saver
from tflsp.variables.values import VariableValues


@dataclass(frozen=True)
class FreezeOptions:
    """Without `checkpoint`, the graph's own is taken. `saver` is a saver's file name node.

    Only the variables in `only` are frozen, if it has any, and never those in `excluded`.
    """

    checkpoint: str | None = None
    saver: str | None = None
    initializers: Sequence[str] = ()
    only: Collection[str] = ()
    excluded: Collection[str] = ()
    clear_devices: bool = True


@dataclass(frozen=True)
class Frozen:
    """`notes` are lines for the user."""

    model: Model
    variables: list[str]
    notes: list[str]


def freeze(
    model: Model,
    graph: Graph,
    outputs: Sequence[str],
    options: FreezeOptions | None = None,
    engine: Engine | None = None,
) -> Frozen:
    """A `GraphDef` with what `outputs` need."""
    require_undamaged(model)
    options, engine = options or FreezeOptions(), engine or shared_engine()
    if not outputs:
        raise TflspError(f"name the nodes to keep with --output_node_names{_outputs_hint(graph)}")
    names = [source_name(spelling) for spelling in outputs]
    body = _needed(graph.body, names)
    signatures = (function.function.signature for function in graph.library if function.function)
    ops = Ops(signatures, installed_ops(engine))
    for spelling in outputs:
        require_output(body, "output", spelling, lambda: ops)
    freezer = Freezer(graph.functions, ops)
    chosen = _chosen_variables(graph, options)
    # What only fed the dropped assignments is needed no longer.
    body = _needed(freezer.freeze(body, chosen, names), names)
    variables = [node for node in graph.body.nodes if node in chosen and node.name in body.by_name]
    if sum(byte_count(variable_type(node)) for node in variables) >= MAX_FILE_SIZE:
        raise TflspError(
            "the variables exceed 2 GiB, the most that a graph can hold;"
            " leave the largest out with --variable_names_denylist"
        )
    notes: list[str] = []
    graph_def = _graph_def(graph, body, freezer.functions, options.clear_devices)
    constants = {node.name: node for node in graph_def.node}
    for node, value in _values(model, graph, variables, options, engine, notes):
        fill_tensor(constants[node.name].attr["value"].tensor, value, variable_type(node).dtype)
    if freezer.dropped:
        notes.append(
            f"dropped {counted_names(freezer.dropped, 'assignment')} to frozen variables;"
            " --variable_names_denylist keeps a variable that must change"
        )
    if left := [node.name for node in body.nodes if node.op in VARIABLE_OPS]:
        notes.append(f"left {counted_names(left, 'variable')} unfrozen, and without a value")
    if tables := _empty_tables(graph_def):
        notes.append(
            f"no kept node fills {counted_names(tables, 'lookup table')};"
            " add the initializer, such as init_all_tables, to --output_node_names"
        )
    return Frozen(model_from_message(graph_def), [node.name for node in variables], notes)


def _empty_tables(graph_def: Proto) -> list[str]:
    filling = ("InitializeTable", "LookupTableImport", "LookupTableInsert")
    bodies = (graph_def.node, *(function.node_def for function in graph_def.library.function))
    if any(node.op.startswith(filling) for nodes in bodies for node in nodes):
        return []
    return [node.name for node in graph_def.node if "HashTable" in node.op]


def _outputs_hint(graph: Graph) -> str:
    names = {source_name(name) for served in served_outputs(graph.meta).values() for name in served}
    if names:
        return f"; its signatures return {','.join(sorted(names))}"
    return "; `tflsp summarize` lists the likely outputs"


def _needed(body: Body, names: Iterable[str]) -> Body:
    def named(name: str, where: str = "") -> Node:
        if name not in body.by_name:
            hint = did_you_mean(name, body.by_name)
            raise TflspError(f"{quoted(name)}{where} names no node{hint}")
        return body.by_name[name]

    def inputs(node: Node) -> Iterable[Node]:
        for name in map(source_name, node.inputs):
            yield body.by_name.get(name) or named(name, f", an input of {quoted(node.name)},")

    kept = set(dependency_order(map(named, names), inputs)[0])
    return Body([node for node in body.nodes if node in kept])


def _chosen_variables(graph: Graph, options: FreezeOptions) -> set[Node]:
    variables = {node.name: node for node in graph.body.nodes if node.op in VARIABLE_OPS}
    if not variables:
        raise TflspError("the graph has no variables; it may be frozen already")
    only, excluded = ({*map(source_name, names)} for names in (options.only, options.excluded))
    if name := min((only | excluded) - graph.body.by_name.keys(), default=None):
        raise TflspError(f"{quoted(name)} names no variable{did_you_mean(name, variables)}")
    return {
        variables[name]
        for name in (only & variables.keys() if only else variables.keys()) - excluded
    }


def _values(
    model: Model,
    graph: Graph,
    variables: list[Node],
    options: FreezeOptions,
    engine: Engine,
    notes: list[str],
) -> Iterable[tuple[Node, Any]]:
    found = find_checkpoints(model, [options.checkpoint] if options.checkpoint else [], True)
    if len(found) != 1:
        raise TflspError("name the checkpoint with --input_checkpoint")
    [(rule, (files, problem, dead_path))] = found
    if files is None:
        raise TflspError(problem)
    if not options.checkpoint or dead_path is not None:
        reason = rule.value if dead_path is None else f"as {dead_path} is not there"
        notes.append(f"took the checkpoint {files.path} ({reason})")
    checkpoint = Checkpoint(rule, files.path, CheckpointReader(files, engine))
    stored = VariableValues(graph, [checkpoint], options.saver or declared_saver(graph))
    return frozen_values(graph, variables, stored, options.initializers, engine)


def _graph_def(
    graph: Graph, body: Body, functions: Mapping[str, Body], clear_devices: bool
) -> Proto:
    """`body` with the functions that it calls, and no `loc:@` of a node that is gone."""
    gradients = {
        entry.function_name: entry.gradient_func for entry in graph.other_fields.library.gradient
    }

    def callees(caller: Body) -> list[Body]:
        names = [*sorted(caller.op_names), *(name for *_, name in caller.function_attrs)]
        names.append(gradients.get(caller.name, ""))
        return [functions[name] for name in names if name in functions]

    library = dependency_order([body], callees)[0][:-1]
    draft = Draft(Graph(body, library, graph.other_fields, None))
    colocated = {name for node in body.nodes for _, name in colocations(node)}
    forget_nodes(draft, draft.body, colocated - body.by_name.keys())
    for part in draft.bodies if clear_devices else ():
        part.rewrite(lambda node: changed(node, device=""))
    kept = {function.name for function in library}
    draft.other_fields.ClearField("debug_info")
    draft.other_fields.ClearField("library")
    for entry in graph.other_fields.library.gradient:
        if entry.function_name in kept:
            draft.other_fields.library.gradient.append(entry)
    return draft.graph_def()
