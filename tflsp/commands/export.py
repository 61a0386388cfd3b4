"""`export`: a SavedModel of a frozen graph, or of a training graph and its checkpoint."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tflsp.checkpoint.writer import write_checkpoint
from tflsp.commands.check.findings import check_model
from tflsp.commands.environment import Environment
from tflsp.commands.option_types import FLAG, MODEL, NAMES, OUTPUT, PATH
from tflsp.commands.request import PlainResult, Request, option
from tflsp.edit.commit import commit
from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.editor import GraphEditor, constant_attrs
from tflsp.edit.library import remove_unused_functions
from tflsp.edit.name_resolver import named_tensor
from tflsp.edit.operation import Operation, Tensor
from tflsp.edit.saved_model.savers import add_saver
from tflsp.edit.writer.binary import graph_def_of
from tflsp.engine.client import Engine
from tflsp.engine.protocol import SavedTensor
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.execution.subgraph import must_be_fed, needed_nodes, node_named, table_initializers
from tflsp.files.encoding import serialized_message
from tflsp.files.open import OpenedModel, Source, open_model, require_undamaged
from tflsp.graph.identities import look_through
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import FILENAME_INPUTS, TABLE_OPS, TEXT_INITIALIZER_OPS, VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.reading import SAVED_MODEL_NAMES, read_model
from tflsp.graph.tensors import TensorType, base_dtype
from tflsp.saved_model.building import served_model
from tflsp.saved_model.folder import SavedModelFolder
from tflsp.saved_model.meta_graph import Asset, SignatureTensor
from tflsp.support.files import folder_draft, is_stream, output_path
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.support.progress import no_progress
from tflsp.support.wording import counted, counted_names, listed_names
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.transforms.pipeline import read_steps, run_steps
from tflsp.variables.restores import restored_tables, variable_type
from tflsp.variables.values import VariableValues

_PASSING_A_NAME = ("Identity", "PlaceholderWithDefault")


class _Part(NamedTuple):
    """What a request needs of a graph, with the key of each input and output."""

    edited: EditedGraph
    input_keys: list[str]
    output_keys: list[str]
    table_initializers: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class ExportRequest(Request):
    """The options of `export`. The names of the inputs and outputs become the signature's keys."""

    has_json = True

    graph: Source = option(
        MODEL, "a frozen or training graph, or its folder", "GRAPH", key="uri", required=True
    )
    folder: str = option(OUTPUT, "the new SavedModel's folder", "FOLDER", key="out", required=True)
    inputs: tuple[str, ...] = option(
        NAMES, "the tensors that a request gives (default: the placeholders that are needed)"
    )
    outputs: tuple[str, ...] = option(NAMES, "the tensors that a request gets")
    checkpoint: str | None = option(PATH, "its weights (default: the graph's own)")
    copy_links: bool = option(
        FLAG, "copy a vocabulary from outside the graph's folder, where it could be private"
    )

    def execute(self, environment: Environment) -> PlainResult:
        opened = open_model(self.graph, checkpoints=[self.checkpoint] if self.checkpoint else ())
        _require_arguments(require_undamaged(opened.model), output_path(self.folder), self.outputs)
        notes = _export(self, opened, environment)
        return PlainResult({"path": self.folder}, notes=[*opened.notes, *notes])


def _export(request: ExportRequest, opened: OpenedModel, environment: Environment) -> list[str]:
    """Write the SavedModel, and return notes for the user. The last one is a summary."""
    model, graph, engine = opened.model, opened.graph, environment.engine
    folder = Path(request.folder)
    part = _needed_part(graph, request.inputs, request.outputs, engine)
    editor = GraphEditor(part.edited.graph, part.edited.inputs, part.edited.outputs, engine=engine)
    signature_inputs = _signature_tensors(part.input_keys, editor.inputs)
    signature_outputs = _signature_tensors(part.output_keys, editor.outputs)
    assets = _take_assets(editor, model.path, request.copy_links)
    notes = [f"copied {file} to the assets" for file in assets.values()]
    fillers = list(map(editor.top_level.require, part.table_initializers))
    init = editor.add("NoOp", (), "init_tables", control_inputs=fillers).name if fillers else None

    variables = list(editor.top_level.with_op(VARIABLE_OPS))
    saved = restored_tables(graph)
    tables = {node: saved[node.name] for node in editor.top_level.nodes if node.name in saved}
    saver, stored = None, None
    if variables or tables:
        named, flag = environment.settings(opened).checkpoints, option_name("checkpoint")
        stored, note = VariableValues.to_write_from(model, graph, named, flag, engine)
        notes.append(note)
        saver = add_saver(editor, variables, tables)
    sources = [graph.body.by_name[variable.name] for variable in variables]
    remove_unused_functions(editor)
    message = served_model(
        graph_def_of(commit(editor).graph),
        signature_inputs,
        signature_outputs,
        list(assets),
        init,
        saver,
    )

    with folder_draft(folder, keystones=SAVED_MODEL_NAMES) as draft:
        parts = SavedModelFolder(draft)
        (draft / SAVED_MODEL_NAMES[0]).write_bytes(serialized_message(message))
        for asset, file in assets.items():
            parts.assets.mkdir(exist_ok=True)
            shutil.copyfile(file, parts.asset(asset.filename))
        if stored is not None:
            stored.require(sources, f"Name another checkpoint with {flag}")
            write_checkpoint(parts.variables, _saved_tensors(sources, tables, stored), None, engine)
        _require_no_error(draft, engine)
    takes, gives = listed_names(signature_inputs) or "nothing", listed_names(signature_outputs)
    weights = counted(len(variables), "variable")
    return [*notes, f"wrote {folder}, with {weights}; it takes {takes} and gives {gives}"]


def _require_arguments(model: Model, folder: Path, outputs: Sequence[str]) -> None:
    if model.kind is Kind.SAVED_MODEL:
        raise TflspError(
            f"{model.label} is a SavedModel already; `tflsp transform` changes its signatures,"
            " and `tflsp convert` writes a copy"
        )
    if not outputs:
        raise TflspError(
            f"name the outputs with {option_name('outputs')};"
            " `tflsp summarize` lists the likely ones"
        )
    if is_stream(folder):
        raise TflspError(f"a SavedModel is a folder, and cannot be written to {folder}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TflspError(f"{folder} exists already; name a new or empty folder")


def _needed_part(
    graph: Graph, inputs: Sequence[str], outputs: Sequence[str], engine: Engine
) -> _Part:
    finder = GraphEditor(graph, ops=installed_ops(engine))
    fed = {name: _top_level_name(finder, name) for name in inputs}
    fetched = {name: _top_level_name(finder, name) for name in outputs}
    if len(set(fed.values())) < len(fed):
        raise TflspError(f"{option_name('inputs')} names one tensor twice")
    cut = {node_named(graph, name).name for name in fed.values()}
    needed = needed_nodes(graph, [node_named(graph, name) for name in fetched.values()], cut)
    unfed = [node.name for node in needed if must_be_fed(node) and node.name not in cut]
    if unfed and (inputs or any(graph.body.by_name[name].inputs for name in unfed)):
        missing = counted_names(unfed, "input")
        raise TflspError(f"the outputs need {missing} that {option_name('inputs')} lacks")
    fed.update(zip(unfed, unfed, strict=True))
    # A node such as IteratorGetNext has several outputs, and each that is read must be fed.
    readers = (finder.top_level.operation(node) for node in needed if node.name not in cut)
    read = [*(t.name for node in readers for t in node.inputs), *fetched.values()]
    others = {name for name in read if node_named(graph, name).name in cut} - set(fed.values())
    fed.update((name, name) for name in sorted(others))
    fillers = [node.name for node in table_initializers(graph, needed, cut)]
    [state], _ = run_steps(
        Model(Kind.GRAPH_DEF, [replace(graph, meta=None)]),
        read_steps("strip_unused_nodes remove_device"),
        list(fed.values()),
        [*fetched.values(), *fillers],
        engine,
        no_progress,
    )
    edited = replace(state.edited, outputs=state.edited.outputs[: len(fetched)])
    return _Part(edited, list(fed), list(fetched), fillers)


def _top_level_name(editor: GraphEditor, name: str) -> str:
    tensor = named_tensor(editor, name)
    if tensor.node.body.is_function:
        raise TflspError(
            f"{quoted(name)} is inside a function; the transform inline_partitionedcall brings"
            " it to the top level"
        )
    if tensor.node.binding and not tensor.node.outputs:
        raise TflspError(f"{quoted(name)} has no output, so a signature cannot name it")
    return tensor.name


def _signature_tensors(
    keys: Sequence[str], tensors: Sequence[Tensor]
) -> dict[str, SignatureTensor]:
    found = {}
    for key, tensor in zip(keys, tensors, strict=True):
        stated = TensorType(base_dtype(tensor.type.dtype), tensor.type.shape)
        found[key] = SignatureTensor(f"{tensor.node.name}:{tensor.port}", stated, ())
    return found


def _take_assets(editor: GraphEditor, source: Path | None, copy_links: bool) -> dict[Asset, Path]:
    """Make an asset of each file that the graph names, so that no path of this machine stays."""
    home = SavedModelFolder(Path.cwd() if source is None else source.parent)
    assets: dict[Asset, Path] = {}
    readers = (node for node in editor.nodes() if node.op in FILENAME_INPUTS)
    in_request = dependency_order([t.node for t in editor.outputs], lambda node: node.producers)[0]
    for constant, path in dict(filter(None, map(_named_file, readers))).items():
        # The loaders give the paths of assets only to the initializers.
        if constant in in_request:
            raise TflspError(
                f"each request would read {quoted(os.fsdecode(path))}, which a SavedModel cannot"
                f" carry; make the file's content an input with {option_name('inputs')}"
            )
        file = _file_to_copy(Path(os.fsdecode(path)), home, copy_links)
        is_taken = any(asset.filename == file.name for asset in assets)
        filename = f"{len(assets)}_{file.name}" if is_taken else file.name
        constant.redefine("Const", attrs=constant_attrs(filename))
        assets[Asset(filename, f"{constant.name}:0")] = file
        # TensorFlow names a table after its vocabulary's path.
        for table in editor.top_level.with_op(TABLE_OPS):
            if path in (name := table.attr("shared_name").s):
                table.update(attrs={"shared_name": name.replace(path, os.fsencode(filename))})
    return assets


def _named_file(reader: Operation) -> tuple[Operation, bytes] | None:
    """Return the constant that names the file which a node reads, and its value.

    None if a `ReadFile` computes the name, as from a request.
    """

    def passed_on(tensor: Tensor) -> Tensor | None:
        return tensor.node.input(0) if tensor.node.op in _PASSING_A_NAME else None

    tensor = reader.input(FILENAME_INPUTS[reader.op])
    tensor = tensor and look_through(tensor, passed_on)
    value = tensor.constant() if tensor else None
    if tensor and value is not None and not value.shape and not reader.body.is_function:
        return tensor.node, value.item()
    if value is not None or reader.op in TEXT_INITIALIZER_OPS:
        raise TflspError(
            f"the file that {reader.description} reads cannot become an asset, as no top-level"
            " constant names it; the transforms inline_partitionedcall and fold_constants may help"
        )
    return None


def _file_to_copy(named: Path, home: SavedModelFolder, copy_links: bool) -> Path:
    # Training often ran elsewhere, so the file may now lie beside the graph.
    files = [file for file in (home.path / named, home.path / named.name) if file.is_file()]
    # To copy a file from outside could give away a private one.
    if file := next(filter(home.holds, files), files[0] if files and copy_links else None):
        return file
    advice = f"put {quoted(named.name)} in {home.path} to make it an asset"
    if files:
        advice += f", or copy it from where it is with {option_name('copy_links')}"
    where = "is outside the graph's folder" if files else "does not exist"
    raise TflspError(f"the graph reads {quoted(str(named))}, which {where}; {advice}")


def _saved_tensors(
    variables: Sequence[Node], tables: Mapping[Operation, Sequence[str]], stored: VariableValues
) -> Iterator[SavedTensor]:
    """Yield the tensors of the new checkpoint."""
    for node in variables:
        yield SavedTensor(node.name, stored.value(node), variable_type(node).dtype)
    for table, keys in tables.items():
        dtypes = table.attr("key_dtype").type, table.attr("value_dtype").type
        for key, dtype in zip(keys, dtypes, strict=True):
            yield SavedTensor(key, stored.tensor(key), dtype)


def _require_no_error(folder: Path, engine: Engine) -> None:
    findings = check_model(read_model(folder), engine=engine)
    if error := next((found for found in findings if found.severity == "error"), None):
        raise TflspError(f"the SavedModel would not work: {error.message} [{error.code}]")
