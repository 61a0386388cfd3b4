"""`view`: draws a model, a diff or a run as a page."""

from __future__ import annotations

from contextlib import nullcontext, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.runner import diagnose
from tflsp.commands.diff.command import DiffRequest
from tflsp.commands.diff.result import Diff
from tflsp.commands.environment import Environment
from tflsp.commands.option_types import FLAG, MODEL, OUTPUT, TEXT
from tflsp.commands.request import PlainResult, option
from tflsp.commands.run.options import RunOptions
from tflsp.commands.view.drawing import findings_of, view_model
from tflsp.errors import TflspError
from tflsp.files.open import OpenedModel, Source, open_model
from tflsp.files.save import require_free, write_output
from tflsp.files.search import GRAPH_SUFFIXES
from tflsp.graph.reading import read_model
from tflsp.support.files import is_stream, output_path
from tflsp.support.garbage_collection import paused_collector
from tflsp.support.option_names import option_name
from tflsp.view.page import render_page

if TYPE_CHECKING:
    from tflsp.commands.run.report import RunReport


@dataclass(frozen=True, kw_only=True)
class ViewRequest(RunOptions):
    """The options of `view`. Without `out`, the result's JSON is what the page would draw."""

    epilog = "example: tflsp view export --run --input image=cat.jpg"

    against: Source | None = option(
        MODEL,
        "colour the changes from this older graph; with --run, find where the two diverge",
        metavar="OTHER",
    )
    out: str | None = option(
        OUTPUT,
        "the page to write, or - for standard output (default: MODEL's name with .html, in the"
        " current folder)",
        "--output",
        "-o",
        metavar="OUT.html",
    )
    run: bool = option(
        FLAG, "run it as `tflsp run` does; show ranges, and the first NaN or divergence"
    )
    revision: str | None = option(TEXT, "colour the changes since this git revision", metavar="REV")
    model: bool = option(
        FLAG,
        "colour the changes in layers and weights, as `tflsp diff --model` finds them; without"
        " --against, draw the layers even of a huge graph",
    )

    def __post_init__(self) -> None:
        self.require_with("run", "inputs", "outputs", "tolerance", "trace", "save", "initialize")
        self.require_with("run", "profile", "request")
        if self.against is not None and self.revision is not None and not self.run:
            raise TflspError(
                f"give {option_name('against')} or {option_name('revision')}, not both"
            )

    def execute(self, environment: Environment) -> PlainResult:
        # Between the steps, the collector would walk every node of the graph again and again.
        # A run is left to it, as that may take long and drop large arrays.
        with nullcontext() if self.run else paused_collector():
            return self._draw(environment)

    def _draw(self, environment: Environment) -> PlainResult:
        opened = open_model(self.graph, self.tags, self.checkpoint)
        other = None
        if self.against is not None and not (self.run and self.deployed_copy):
            other = open_model(self.against, opened.tags)
        sources = [opened] if other is None else [opened, other]
        if self.out:
            _require_no_graph_at(output_path(self.out))
            require_free(output_path(self.out), *sources)
        if report := self._report(opened, other, environment) if self.run else None:
            snapshot = report.graph.snapshot
            notes = [*report.notes, *(f"{f.title}: {f.message}" for f in findings_of(report))]
        else:
            snapshot = environment.snapshot(opened)
            notes = [*opened.notes, *(f"warning: {problem}" for problem in snapshot.problems)]
        known = environment.known_diagnostics(snapshot)
        drawn = view_model(
            snapshot,
            diagnose(snapshot) if known is None else known,
            self._older(opened, other, snapshot, environment),
            opened.tags,
            signature=self.signature,
            run=report,
            at_any_size=self.model,
        )
        if not self.out:
            return PlainResult(drawn, notes=notes)
        file = write_output(self.out, render_page(drawn).encode(), *sources)
        if not is_stream(file):
            notes.append(f"wrote {file}; open it in a browser")
        return PlainResult({"path": str(file)}, notes=notes)

    def _report(
        self, opened: OpenedModel, other: OpenedModel | None, environment: Environment
    ) -> RunReport:
        # This loads NumPy, which drawing does without.
        from tflsp.commands.run.command import RunRequest

        request = RunRequest(**{each.name: getattr(self, each.name) for each in fields(RunOptions)})
        against = other or self.against
        return replace(request, graph=opened, against=against, trace=True).execute(environment)

    def _older(
        self,
        opened: OpenedModel,
        other: OpenedModel | None,
        snapshot: Snapshot,
        environment: Environment,
    ) -> Snapshot | Diff | None:
        """Return the older graph, or the model diff from it, if changes are to be coloured."""
        if (other is None and self.revision is None) or (self.run and not self.model):
            return None
        if self.model and other is not None:
            request = DiffRequest(model=True)
            return request.compare(other, opened, environment, new_snapshot=snapshot)
        if self.model:
            request = DiffRequest(model=True)
            return request.compare_with_revision(opened, self.revision or "", environment, snapshot)
        if other is None:
            if opened.model.path is None:
                raise TflspError("a graph that was never saved has no revision")
            other = open_model(opened.model.path, opened.tags, revision=self.revision)
        return environment.analyze(other)


def _require_no_graph_at(output: Path) -> None:
    """Raise `TflspError` if writing a page to `output` would replace a graph file."""
    if not output.is_file():
        return
    is_graph = output.name.lower().endswith(GRAPH_SUFFIXES)
    if not is_graph:
        with suppress(TflspError, OSError), output.open("rb") as file:
            # No graph starts as HTML does, and parsing an earlier page as one takes minutes.
            is_graph = file.read(1) != b"<" and any(g.body.nodes for g in read_model(output).graphs)
    if is_graph:
        raise TflspError(f"the page would overwrite the graph file {output}; name another file")
