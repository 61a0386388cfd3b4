"""Running transforms on a model, for the command line, the Python API and the editor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tflsp.edit.draft import Draft
from tflsp.edit.writer.binary import rebuilt
from tflsp.edit.writer.text import draft_edits
from tflsp.engine.client import Engine, shared_engine
from tflsp.errors import TflspError
from tflsp.graph.model import Model, model_from_message, model_from_text
from tflsp.operations.load import require_graph, require_undamaged
from tflsp.operations.new_errors import new_errors
from tflsp.operations.save import destination, save_model, save_text
from tflsp.support.garbage_collection import paused_collector
from tflsp.syntax.printer import print_message
from tflsp.text.edits import TextEdit, apply_edits
from tflsp.text.unified_diff import unified_diff
from tflsp.transforms.definition import Report
from tflsp.transforms.expected_changes import ExpectedChanges
from tflsp.transforms.pipeline import Progress, read_steps, run_steps


@dataclass(frozen=True, eq=False)
class TransformResult:
    """`edits` are in order, and empty for a binary source."""

    source: Model
    drafts: Sequence[Draft]
    edits: list[TextEdit]
    reports: list[Report]
    new_errors: list[str]

    @property
    def changed(self) -> bool:
        return any(report.changes for report in self.reports)

    @property
    def intents(self) -> list[ExpectedChanges]:
        return [draft.intent for draft in self.drafts]

    @cached_property
    def model(self) -> Model:
        source = self.source
        if source.document is None:
            return model_from_message(rebuilt(source.binary, self.drafts), source.path)
        return model_from_text(self.text(), source.path, source.has_bom) if self.edits else source

    def text(self) -> str:
        if self.source.document is None:
            return print_message(self.model.binary)
        return apply_edits(self.source.document.buffer.text(), self.edits)

    def diff(self) -> str:
        """A unified diff. A binary source is shown as the text that `convert` gives."""
        source, edits = self.source, self.edits
        if source.document is None:
            text = print_message(source.binary)
            edits = draft_edits(*_as_text(text, self.drafts))
        else:
            text = source.document.buffer.text()
        if source.has_bom:
            text, edits = f"\ufeff{text}", [TextEdit(s + 1, e + 1, new) for s, e, new in edits]
        return unified_diff(text, edits, source.label, source.label)

    def save(self, path: str | Path, as_text: bool | None = None) -> Path:
        file, is_text = destination(self.source, path, as_text)
        if is_text and self.source.document is not None:
            # This saves parsing the result.
            save_text(self.text(), file, self.source.has_bom)
            return file
        return save_model(self.model, file, is_text)


def transform_model(
    model: Model,
    transforms: str,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    engine: Engine | None = None,
    progress: Progress | None = None,
) -> TransformResult:
    """`progress(what, done, total)` is called before each transform, and may raise to cancel."""
    steps = read_steps(transforms)
    require_undamaged(require_graph(model))
    engine = engine or shared_engine()
    tell = progress or (lambda what, done, total: None)
    with paused_collector():
        courses, reports = run_steps(model, steps, inputs, outputs, engine, tell)
        drafts = [course.draft for course in courses]
        errors = []
        tell("checking the result", len(steps), len(steps))
        if any(report.changes for report in reports):
            with_shapes = not all(course.keeps_shapes for course in courses)
            try:
                errors = new_errors(model.kind, drafts, engine, with_shapes)
            except TflspError as error:
                reports[-1].notes.append(f"the result was not checked for new errors: {error}")
        edits = [] if model.document is None else draft_edits(model, drafts)
    return TransformResult(model, drafts, edits, reports, errors)


def _as_text(text: str, drafts: Sequence[Draft]) -> tuple[Model, list[Draft]]:
    """The same changes, as drafts of the text's graphs."""
    model = model_from_text(text)
    moved = [draft.copy() for draft in drafts]
    for draft, graph in zip(moved, model.graphs, strict=True):
        twins = dict(zip(draft.source.bodies, graph.bodies, strict=True))
        draft.source = graph
        for body in draft.bodies:
            if twin := twins.get(body.source):
                nodes = dict(zip(body.source.nodes, twin.nodes, strict=True))
                body.source, body.nodes = twin, [nodes.get(node, node) for node in body.nodes]
    return model, moved
