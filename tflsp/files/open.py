"""`open_model`: the one way from what a user names to a model, a meta graph and a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tflsp.checkpoint.paths import look_up
from tflsp.dialects.recognition import describe_text
from tflsp.errors import TflspError
from tflsp.files.revisions import content_at_revision, graph_file_at_revision
from tflsp.graph.file_kinds import is_empty_file
from tflsp.graph.model import Graph, Model
from tflsp.graph.reading import model_from_bytes, read_model, saved_model_file
from tflsp.saved_model.meta_graph import SERVING_TAG
from tflsp.support.option_names import option_name
from tflsp.syntax.kind import Kind
from tflsp.syntax.schema import find_message

_ESTIMATOR_GRAPH = "graph.pbtxt"
# What a version's folder holds for Triton. For TensorFlow Serving it is the SavedModel itself.
_SERVED_NAMES = ("model.savedmodel", "model.graphdef")


@dataclass(frozen=True, eq=False)
class OpenedModel:
    """A model, with the tags and the checkpoints that the user chose for it, if any.

    `origin` says which file a folder stood for, where it could have been another.
    """

    model: Model
    tags: tuple[str, ...] = ()
    checkpoints: tuple[str, ...] = ()
    origin: str | None = None

    @cached_property
    def graph(self) -> Graph:
        """The chosen meta graph. Raises `TflspError` if the file holds no such graph."""
        return choose_graph(self.model, self.tags)

    @property
    def notes(self) -> list[str]:
        """What was chosen on the user's behalf."""
        notes = [self.origin] if self.origin else []
        if len(graphs := self.model.graphs) > 1 and not self.tags:
            chosen = SERVING_TAG if self.graph.tags == [SERVING_TAG] else "the first"
            notes.append(
                f"{self.model.label} has {len(graphs)} meta graphs ({_tag_sets(graphs)});"
                f" using {chosen}. {option_name('tags')} chooses"
            )
        return notes


# A path, or a model that a program or an editor already has.
Source = str | Path | Model | OpenedModel


def open_model(
    source: Source,
    tags: Sequence[str] = (),
    checkpoints: Sequence[str] = (),
    revision: str | None = None,
    *,
    needs_graph: bool = True,
) -> OpenedModel:
    """Open a file, a SavedModel, a server's model folder or a training folder.

    With `revision`, the graph file is read as git has it, under the path `PATH@REVISION`. Without
    `needs_graph`, a text that is not a graph opens too.
    """
    if isinstance(source, OpenedModel):
        opened = source
    elif isinstance(source, Model):
        opened = OpenedModel(source)
    elif revision is not None:
        opened = OpenedModel(_at_revision(Path(source), revision))
    else:
        file, origin = _find_graph_file(Path(source))
        opened = OpenedModel(read_model(file), origin=origin)
    if needs_graph:
        require_graph(opened.model)
        if isinstance(source, str | Path) and revision is None and is_empty_file(opened.model):
            raise TflspError(f"{opened.model.label} is empty")
    return replace(
        opened,
        tags=tuple(tags) or opened.tags,
        checkpoints=tuple(checkpoints) or opened.checkpoints,
    )


def graph_file(path: Path) -> Path:
    """Return the file that `open_model` reads for a path. Raises `TflspError` if there is none."""
    return _find_graph_file(path)[0]


def _find_graph_file(path: Path) -> tuple[Path, str | None]:
    """Return a path's graph file, and a note if it was one of several."""
    if not path.is_dir():
        if not path.exists() and look_up(str(path)).files is not None:
            raise _only_a_checkpoint(path, "is a checkpoint")
        return path, None
    if file := _graph_of_version(path) or _training_graph(path):
        return file, None
    for version in (versions := _versions(path)):
        if file := _graph_of_version(version):
            note = f"{path} has {len(versions)} versions; using {version}"
            return file, note if len(versions) > 1 else None
    if look_up(str(path)).files is not None:
        raise _only_a_checkpoint(path, "holds a checkpoint")
    raise TflspError(
        f"{path} is a folder without a saved_model.pb, a checkpoint's .meta or a"
        f" {_ESTIMATOR_GRAPH}; name a graph file"
    )


def served_file(folder: Path) -> Path | None:
    """Return the graph file that a server loads from a folder, or from one of its versions."""
    return next(filter(None, map(_graph_of_version, (folder, *_versions(folder)))), None)


def _versions(folder: Path) -> list[Path]:
    """Return the folders of a model's versions, highest first: a server takes that one."""
    versions = [child for child in folder.iterdir() if child.name.isdecimal() and child.is_dir()]
    return sorted(versions, key=lambda child: -int(child.name))


def _graph_of_version(folder: Path) -> Path | None:
    """Return the graph file of one version of a model, for TensorFlow Serving or Triton."""
    found = saved_model_file(folder) or saved_model_file(folder / _SERVED_NAMES[0])
    graph_def = folder / _SERVED_NAMES[1]
    return found or (graph_def if graph_def.is_file() else None)


def _training_graph(folder: Path) -> Path | None:
    """Return the `.meta` of the current checkpoint, else `graph.pbtxt`, else the only `.meta`."""
    checkpoint = look_up(str(folder)).files
    candidates = [] if checkpoint is None else [Path(f"{checkpoint.path}.meta")]
    candidates.append(folder / _ESTIMATOR_GRAPH)
    if len(meta_graphs := list(folder.glob("*.meta"))) == 1:
        candidates += meta_graphs
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _only_a_checkpoint(path: Path, verb: str) -> TflspError:
    meta = Path(f"{path}.meta")
    graph = f"its graph is {meta}" if meta.is_file() else "name a graph file or a SavedModel"
    return TflspError(
        f"{path} {verb}, which has weights but no graph; {graph}."
        " `tflsp checkpoint` lists its tensors"
    )


def _at_revision(path: Path, revision: str) -> Model:
    if path.is_dir() and not saved_model_file(path) and any(path.iterdir()):
        path = graph_file(path)
    path = graph_file_at_revision(path, revision)
    return model_from_bytes(content_at_revision(path, revision), Path(f"{path}@{revision}"))


def choose_graph(model: Model, tags: Sequence[str] = ()) -> Graph:
    """Return the meta graph with these tags; without any, the one tagged `serve`, else the first.

    A plain graph has no tags, and is returned whatever they are.
    """
    graphs = require_graph(model).graphs
    wanted = set(tags or [SERVING_TAG])
    found = next((graph for graph in graphs if set(graph.tags) == wanted), None)
    if found is None and tags and any(graph.tags for graph in graphs):
        raise TflspError(
            f"{model.label} has no meta graph tagged {','.join(tags)}, only: {_tag_sets(graphs)}"
        )
    return found or graphs[0]


def _tag_sets(graphs: Sequence[Graph]) -> str:
    return "; ".join(",".join(graph.tags) or "(no tags)" for graph in graphs)


def require_graph(model: Model) -> Model:
    """Return the model, or raise `TflspError` that says what it is instead of a graph."""
    # Without TensorFlow no text is known as a graph; asking for the schema says so.
    find_message("tensorflow.GraphDef")
    if what := describe_text(model):
        raise TflspError(
            f"{model.label} is {what}; it holds no GraphDef, MetaGraphDef or SavedModel"
        )
    if not model.graphs:
        assert model.kind is Kind.SAVED_MODEL
        raise TflspError(f"{model.label} has no meta graph")
    return model


def require_undamaged(model: Model) -> Model:
    """Return the model, or raise `TflspError` if part of its text could not be parsed."""
    if model.document is not None and model.document.faults:
        _, fault = model.document.faults[0]
        raise TflspError(
            f"{model.location(fault.start)}: {fault.message}. Fix the text first;"
            " `tflsp check` lists every fault"
        )
    return model
