"""The Python face of the operations. `tflsp` exports these names."""

import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from tflsp.analysis.analyzer import analyze
from tflsp.analysis.snapshot import Settings
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.graph.model import Model
from tflsp.graph.reading import read_model
from tflsp.operations.check import Finding, check_model
from tflsp.operations.diff import Diff, diff_models
from tflsp.operations.load import choose_graph
from tflsp.operations.save import save_model, serialized, text_of
from tflsp.operations.summarize import summarize as summarize_graph
from tflsp.operations.summary import Summary
from tflsp.operations.transform import TransformResult, transform_model
from tflsp.support.names import name_list
from tflsp.transforms.definition import Report

__all__ = [
    "CheckpointReader",
    "Finding",
    "Graph",
    "check",
    "diff",
    "load",
    "summarize",
    "transform",
]

StrPath = str | os.PathLike[str]


class Graph:
    """A GraphDef, MetaGraphDef or SavedModel, from `load` or `transform`. It never changes.

    After a transform, `reports` say what each step did, and `new_errors` what the result has
    that its input had not.
    """

    def __init__(self, origin: Model | TransformResult) -> None:
        self._origin = origin
        self.reports: list[Report] = []
        self.new_errors: list[str] = []
        if isinstance(origin, TransformResult):
            self.reports, self.new_errors = origin.reports, origin.new_errors

    @cached_property
    def _model(self) -> Model:
        return self._origin if isinstance(self._origin, Model) else self._origin.model

    def save(self, path: StrPath, as_text: bool | None = None) -> None:
        """Write it atomically: as text if the name ends in `.pbtxt`, unless `as_text` says."""
        if isinstance(self._origin, TransformResult):
            self._origin.save(os.fspath(path), as_text)
        else:
            save_model(self._origin, os.fspath(path), as_text)

    def to_text(self) -> str:
        return text_of(self._model)

    def to_bytes(self) -> bytes:
        """The serialized message, for TensorFlow's `FromString`."""
        return serialized(self._model)

    def __repr__(self) -> str:
        model = self._model
        nodes = sum(len(graph.body.nodes) for graph in model.graphs)
        return f"<tflsp.Graph {model.label}: {model.kind.value}, {nodes:,} nodes>"


def load(path: StrPath) -> Graph:
    """Read a graph file or a SavedModel folder. Damaged text loads too, for `check` to explain."""
    return Graph(read_model(Path(path)))


def check(
    graph: Graph | StrPath,
    *,
    checkpoint: StrPath | Sequence[StrPath] = (),
    target: StrPath | None = None,
    op_libraries: StrPath | Sequence[StrPath] = (),
) -> list[Finding]:
    """Every diagnostic, in file order."""
    chosen = None if target is None else os.fspath(target)
    settings = Settings(_paths(checkpoint), chosen, _paths(op_libraries))
    return check_model(_model(graph), settings)


def summarize(graph: Graph | StrPath, *, tags: str | Sequence[str] = ()) -> Summary:
    model = _model(graph)
    chosen, _ = choose_graph(model, name_list(tags))
    snapshot = analyze(model)
    for problem in snapshot.problems:
        warnings.warn(problem, stacklevel=2)
    return summarize_graph(snapshot, chosen)


def diff(
    graph: Graph | StrPath,
    other: Graph | StrPath,
    *,
    ignore_library: bool = False,
    ignore_defaults: bool = False,
    tags: str | Sequence[str] = (),
) -> Diff:
    """What changes from `graph` to `other`."""
    return diff_models(
        _model(graph), _model(other), ignore_library, ignore_defaults, name_list(tags)
    )


def transform(
    graph: Graph | StrPath,
    transforms: str | Sequence[str],
    inputs: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
) -> Graph:
    """A new graph. `transforms` is spelled as for `--transforms`, or is a list of such calls."""
    calls = transforms if isinstance(transforms, str) else " ".join(transforms)
    return Graph(transform_model(_model(graph), calls, name_list(inputs), name_list(outputs)))


def _model(graph: Graph | StrPath) -> Model:
    return (graph if isinstance(graph, Graph) else load(graph))._model


def _paths(paths: StrPath | Sequence[StrPath] | None) -> tuple[str, ...]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
    return tuple(os.fspath(path) for path in listed)
