"""The public functions, one for each command."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tflsp.api.graph import Graph
from tflsp.api.requests import result_of
from tflsp.commands.check.command import CheckResult
from tflsp.commands.check.findings import Finding, IncompleteCheckError
from tflsp.commands.diff.result import Diff
from tflsp.commands.summarize.summary import Summary
from tflsp.commands.transform.command import TransformResult
from tflsp.errors import TflspError
from tflsp.files.open import open_model
from tflsp.support import arguments
from tflsp.support.arguments import Names, StrPath
from tflsp.transforms.definition import StepReport

if TYPE_CHECKING:
    # These load NumPy, which the other functions seldom need.
    from tflsp.commands.checkpoint.rewrite import RewriteResult
    from tflsp.commands.freeze.command import FreezeResult
    from tflsp.commands.run.report import RunReport


def load(path: StrPath, *, tags: Names = ()) -> Graph:
    """Read a graph file or a model's folder. Damaged text loads too, for `check` to explain.

    `tags` choose the meta graph whose nodes are shown and edited: by default `serve`, or the first.
    """
    file, wanted = arguments.path("path", path), arguments.names("tags", tags)
    opened = open_model(file, wanted, needs_graph=False)
    return Graph(opened.model, chosen=opened.model.graphs.index(opened.graph) if wanted else None)


def check(
    graph: Graph | StrPath,
    *,
    checkpoint: StrPath | Sequence[StrPath] = (),
    target: StrPath | None = None,
    op_libraries: StrPath | Sequence[StrPath] = (),
    proto_paths: StrPath | Sequence[StrPath] = (),
    deep: bool = False,
) -> list[Finding]:
    """Return every diagnostic, in file order. With `deep`, the weights are read too."""
    result: CheckResult = result_of("check", locals())
    if result.failures:
        raise IncompleteCheckError(tuple(result.failures), result.findings)
    if result.counts.total() == result.counts["other file"]:
        raise TflspError("; ".join(result.notes) or f"{graph} holds no graph file")
    return result.findings


def summarize(
    graph: Graph | StrPath,
    *,
    tags: Names = (),
    signature: str | None = None,
    depth: int | None = None,
    all: bool = False,
) -> Summary:
    """Return the signatures, layers, costs, inputs, outputs, variables and ops of a graph."""
    summary: Summary = result_of("summarize", locals())
    for problem in summary.problems:
        warnings.warn(problem, stacklevel=2)
    return summary


def diff(
    graph: Graph | StrPath,
    other: Graph | StrPath | None = None,
    *,
    ignore_library: bool = False,
    ignore_defaults: bool = False,
    tags: Names = (),
    model: bool = False,
    revision: str | None = None,
) -> Diff:
    """Return what changes from `graph` to `other`, which may also name two checkpoints.

    With `model` it compares what the signatures compute, whatever the names are. With `revision`
    instead of `other`, it returns what has changed in `graph` since that git revision.
    """
    result: Diff = result_of("diff", locals())
    return result


def run(
    graph: Graph | StrPath,
    inputs: Mapping[str, object] | StrPath | Sequence[StrPath] = (),
    outputs: Names = (),
    *,
    signature: str | None = None,
    trace: bool = False,
    profile: bool = False,
    request: StrPath | None = None,
    against: Graph | StrPath | None = None,
    tolerance: float | None = None,
    checkpoint: StrPath | Sequence[StrPath] = (),
    initialize: bool = False,
    save: StrPath | None = None,
    tags: Names = (),
) -> "RunReport":
    """Run a model, as `tflsp run` does. `inputs` has an array, a list or a `Path` by name."""
    report: RunReport = result_of("run", locals())
    return report


def transform(
    graph: Graph | StrPath,
    transforms: Names,
    inputs: Names = (),
    outputs: Names = (),
    *,
    signature: str | None = None,
    strict: bool = False,
    verify: bool = False,
    input: Mapping[str, object] | StrPath | Sequence[StrPath] | None = None,
    tolerance: float | None = None,
    checkpoint: StrPath | Sequence[StrPath] = (),
) -> Graph:
    """Return a new graph. `transforms` is spelled as for `--transforms`, or is a list of calls.

    With `verify` it runs both graphs, and raises `TflspError` if their outputs differ. With
    `strict` it raises if a step matched nothing, or the result has new errors.
    """
    result: TransformResult = result_of("transform", locals())
    return Graph(result.accepted(), graph if isinstance(graph, Graph) else None)


def freeze(
    graph: Graph | StrPath,
    outputs: Names = (),
    *,
    signature: str | None = None,
    checkpoint: StrPath | None = None,
    saver: StrPath | None = None,
    initializer_nodes: Names = (),
    variable_names_allowlist: Names = (),
    variable_names_denylist: Names = (),
    clear_devices: bool = True,
    tags: Names = (),
) -> Graph:
    """Return a GraphDef of what `outputs` need, with constants in place of its variables.

    With `signature`, or without `outputs`, it is one flat graph named by the signature's keys.
    """
    result: FreezeResult = result_of("freeze", locals())
    frozen = Graph(result.model)
    frozen.reports = [StepReport("freeze", [result.summary], list(result.remarks))]
    return frozen


def export(
    graph: Graph | StrPath,
    folder: StrPath,
    inputs: Names = (),
    outputs: Names = (),
    *,
    checkpoint: StrPath | None = None,
    copy_links: bool = False,
) -> Graph:
    """Write a frozen or training graph as a SavedModel whose keys are those names; return it."""
    *notes, summary = result_of("export", locals()).notes
    exported = load(folder)
    exported.reports = [StepReport("export", [summary], notes)]
    return exported


def rewrite_checkpoint(
    source: StrPath,
    out: StrPath,
    *,
    rename: str | Sequence[str] | Mapping[str, str] = (),
    drop: str | Sequence[str] = (),
    drop_optimizer: bool = False,
    cast: str | None = None,
    fit: Graph | StrPath | None = None,
    dry_run: bool = False,
) -> "RewriteResult":
    """Write a changed copy of a checkpoint, an `.npz` or a `.safetensors` file."""
    result: RewriteResult = result_of("rewrite-checkpoint", locals())
    return result
