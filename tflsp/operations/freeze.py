"""From a graph and its checkpoint to a graph of constants."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tflsp.checkpoint.finding import find_checkpoints
from tflsp.checkpoint.reader import CheckpointReader, byte_count
from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor
from tflsp.edit.endpoints import require_port
from tflsp.edit.library import remove_unused_functions
from tflsp.edit.writer.binary import graph_def_of
from tflsp.engine.client import Engine, shared_engine
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.graph.model import Graph, Model, model_from_message
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.reading import MAX_FILE_SIZE
from tflsp.graph.references import COLOCATION_ATTR, colocations, source_name, without_colocations
from tflsp.graph.values import fill_tensor
from tflsp.operations.load import choose_graph, require_undamaged
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos
from tflsp.transforms.freezing.freezer import Freezer
from tflsp.transforms.freezing.values import frozen_values
from tflsp.variables.key_pairing import Checkpoint
from tflsp.variables.restores import variable_type
from tflsp.variables.tracker import declared_saver
from tflsp.variables.values import VariableValues


@dataclass(frozen=True)
class FreezeOptions:
    """The options of `freeze`.

    Without `checkpoint`, the graph's own is taken. `saver` is a saver's file name node.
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
    """A frozen graph, the names of the variables that were frozen, and lines for the user."""

    model: Model
    variables: list[str]
    notes: list[str]


def graph_to_freeze(model: Model, tags: Sequence[str]) -> tuple[Graph, str | None]:
    """Like `choose_graph`, but `serve` is the default, and a graph without tags ignores them."""
    if not any(graph.tags for graph in model.graphs):
        tags = []
    elif not tags and any(graph.tags == ["serve"] for graph in model.graphs):
        tags = ["serve"]
    return choose_graph(model, tags)


def saver_filename_node(path: Path) -> str:
    """Return the file name node of the `SaverDef` in a text or binary file."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise TflspError(f"cannot read {path}: {error.strerror or error}") from error
    try:
        saver = text_format.Parse(content.decode("utf-8-sig"), protos.SaverDef())
    except (text_format.ParseError, UnicodeDecodeError):
        try:
            saver = protos.SaverDef.FromString(content)
        except DecodeError:
            saver = protos.SaverDef()
    if not saver.filename_tensor_name:
        raise TflspError(f"{path} is no SaverDef; without --input_saver, the saver is found by fit")
    return source_name(saver.filename_tensor_name)


def freeze(
    model: Model,
    graph: Graph,
    outputs: Sequence[str],
    options: FreezeOptions | None = None,
    engine: Engine | None = None,
) -> Frozen:
    """Return a `GraphDef` of what `outputs` need, with constants in place of its variables."""
    require_undamaged(model)
    options, engine = options or FreezeOptions(), engine or shared_engine()
    if not outputs:
        raise TflspError(f"name the nodes to keep with --output_node_names{_outputs_hint(graph)}")
    # Without an engine, the editor leaves the recorded shapes, which freezing does not change.
    editor = GraphEditor(replace(graph, meta=None), outputs=outputs, ops=installed_ops(engine))
    kept = [editor.top_level.require(name) for name in outputs]
    for name in outputs:
        require_port(editor, "output", name)
    editor.prune(kept)
    _require_inputs(editor.top_level)
    chosen = [editor.top_level.operation(node) for node in _chosen_variables(graph, options)]
    freezer = Freezer(editor, set(chosen))
    freezer.freeze(editor.top_level)
    # What only fed the dropped assignments is needed no longer.
    editor.prune(kept)
    variables = [node.source for node in chosen if node.source and not node.is_removed]
    if sum(byte_count(variable_type(node)) for node in variables) >= MAX_FILE_SIZE:
        raise TflspError(
            "the variables exceed 2 GiB, the most that a graph can hold;"
            " leave the largest out with --variable_names_denylist"
        )
    notes: list[str] = []
    graph_def = _graph_def(editor, options.clear_devices)
    constants = {node.name: node for node in graph_def.node}
    for node, value in _values(model, graph, variables, options, engine, notes):
        fill_tensor(constants[node.name].attr["value"].tensor, value, variable_type(node).dtype)
    if freezer.dropped:
        notes.append(
            f"dropped {counted_names(freezer.dropped, 'assignment')} to frozen variables;"
            " --variable_names_denylist keeps a variable that must change"
        )
    if left := [node.name for node in graph_def.node if node.op in VARIABLE_OPS]:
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
    names = set(map(source_name, meta_graph_of(graph).served_outputs))
    if names:
        return f"; its signatures return {','.join(sorted(names))}"
    return "; `tflsp summarize` lists the likely outputs"


def _require_inputs(body: BodyEditor) -> None:
    for node in body.nodes:
        for missing in (source.name for source in node.producers if not source.is_node):
            hint = did_you_mean(missing, body.source.by_name)
            raise TflspError(
                f"{quoted(missing)}, an input of {quoted(node.name)}, names no node{hint}"
            )


def _chosen_variables(graph: Graph, options: FreezeOptions) -> list[Node]:
    variables = {node.name: node for node in graph.body.nodes if node.op in VARIABLE_OPS}
    if not variables:
        raise TflspError("the graph has no variables; it may be frozen already")
    only, excluded = ({*map(source_name, names)} for names in (options.only, options.excluded))
    if name := min((only | excluded) - graph.body.by_name.keys(), default=None):
        raise TflspError(f"{quoted(name)} names no variable{did_you_mean(name, variables)}")
    names = (only or variables.keys()) - excluded
    return [node for name, node in variables.items() if name in names]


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


def _graph_def(editor: GraphEditor, clear_devices: bool) -> Proto:
    """Return the edited graph, with only the functions that it calls."""
    remove_unused_functions(editor)
    editor.other_fields.ClearField("debug_info")
    editor.other_fields.library.ClearField("registered_gradients")
    for node in editor.nodes() if clear_devices else ():
        node.update(device="")
    names = editor.source.body.by_name
    for node in filter(colocations, editor.top_level.nodes):
        node.update(attrs={COLOCATION_ATTR: without_colocations(node, lambda n: n not in names)})
    graph = editor.commit().graph
    callees_first = graph.calls.reachable([graph.body], with_gradients=True)[:-1]
    return graph_def_of(replace(graph, library=callees_first))
