"""`transform`: applies transforms to a model, checks the result, and writes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tflsp.commands.environment import Environment
from tflsp.commands.option_types import (
    COPY_LINKS_HELP,
    FLAG,
    INPUT_HELP,
    INPUT_VALUES,
    MODEL,
    MODEL_HELP,
    NAMES,
    OUTPUT,
    PATHS,
    TEXT,
    TEXTS,
    TOLERANCE,
)
from tflsp.commands.request import Request, option
from tflsp.commands.transform.edited_model import EditedModel, NewErrorsError, transform_model
from tflsp.errors import TflspError
from tflsp.files.open import Source, open_model
from tflsp.files.save import Saved
from tflsp.support.option_names import option_name
from tflsp.support.wording import counted, first_lines
from tflsp.transforms.definition import StepReport
from tflsp.transforms.pipeline import read_steps

if TYPE_CHECKING:
    from tflsp.commands.transform.verify import Verification

_ERRORS_SHOWN = 10
_NAME_FORMS = "as name, name:0, name@function, a layer or a key"


@dataclass(frozen=True)
class TransformResult:
    """The edited model and what became of it. `refusal` says why it was not written.

    `origin` says which version of a server's folder was read, if it has several.
    """

    edited: EditedModel
    accepts_errors: bool
    is_dry_run: bool
    origin: str | None = None
    verification: Verification | None = None
    saved: Saved | None = None
    refusal: str | None = None

    @property
    def status(self) -> int:
        return int(bool(self.refusal or (self.edited.new_errors and not self.accepts_errors)))

    @property
    def notes(self) -> list[str]:
        edited, errors = self.edited, self.edited.new_errors
        notes = [self.origin] if self.origin else []
        notes += [f"{r.transform}: {line}" for r in edited.reports for line in r.changes + r.notes]
        if errors:
            level = "warning" if self.accepts_errors else "error"
            notes.append(f"{level}: the result has {counted(len(errors), 'new error')}:")
            notes += [f"  {line}" for line in errors[:_ERRORS_SHOWN]]
        if len(errors) > _ERRORS_SHOWN:
            notes.append(
                f"  and {len(errors) - _ERRORS_SHOWN:,} more; `tflsp check` lists them all"
            )
        if self.verification is not None:
            notes += [f"verify: {line}" for line in self.verification.lines()]
        if self.saved is not None:
            unchanged = "" if edited.changed else ", with the graph unchanged"
            notes += [f"wrote {self.saved.file}{unchanged}", *self.saved.notes]
        return [*notes, f"{self.refusal}; nothing was written"] if self.refusal else notes

    def accepted(self, most_lines: int | None = None) -> EditedModel:
        """Return the edited model, with a report of its verification; raise if it was refused."""
        edited, verified = self.edited, self.verification
        if self.refusal is not None:
            details = edited.new_errors if verified is None or verified.agrees else verified.lines()
            raise TflspError("\n".join([self.refusal, *first_lines(details, most_lines)]))
        if verified is not None:
            edited.reports.append(StepReport("verify", notes=verified.lines()))
        return edited

    def lines(self) -> Iterator[str]:
        yield from self.edited.diff().splitlines() if self.is_dry_run else ()

    def to_json(self) -> dict[str, object]:
        return {
            "changed": self.edited.changed,
            "reports": [
                {"transform": r.transform, "changes": r.changes, "notes": r.notes}
                for r in self.edited.reports
            ],
            "new_errors": self.edited.new_errors,
            "verification": self.verification and list(self.verification.lines()),
            "written": self.saved and str(self.saved.file),
            "refusal": self.refusal,
        }


@dataclass(frozen=True, kw_only=True)
class TransformRequest(Request):
    """The options of `transform`, which include those of `transform_graph`."""

    has_json = True
    epilog = (
        "example: tflsp transform --in_graph=graph.pbtxt --out_graph=small.pbtxt --outputs=softmax"
        " --transforms='strip_unused_nodes remove_nodes(op=Identity)'"
    )

    graph: Source = option(MODEL, MODEL_HELP, "--in_graph", key="uri", required=True)
    transforms: tuple[str, ...] = option(
        TEXTS._replace(form="text"), "as in 'name(key=value) name'", metavar="LIST", required=True
    )
    out: str | None = option(
        OUTPUT,
        "the file or SavedModel folder to write, which may be the same; - is standard output",
        "--out_graph",
    )
    inputs: tuple[str, ...] = option(NAMES, f"the graph's inputs, {_NAME_FORMS}")
    outputs: tuple[str, ...] = option(NAMES, f"the graph's outputs, {_NAME_FORMS}")
    signature: str | None = option(
        TEXT,
        "whose keys and layers are meant (default: serving_default, or the only one)",
        metavar="KEY",
    )
    as_text: bool | None = option(
        FLAG,
        "write text, or with =false binary, whatever the name",
        "--output_as_text",
        default=None,
    )
    strict: bool = option(FLAG, "write nothing if a step matched nothing, or for new errors")
    force: bool = option(FLAG, "accept new errors, even if the result replaces its input")
    copy_links: bool = option(FLAG, COPY_LINKS_HELP)
    dry_run: bool = option(FLAG, "print the edit as a unified diff, and write nothing", "--diff")
    verify: bool = option(FLAG, "run both graphs, and write nothing if their outputs differ")
    input: Mapping[str, object] = option(INPUT_VALUES, f"for --verify: {INPUT_HELP}")
    tolerance: float | None = option(
        TOLERANCE, "the largest difference that --verify accepts (default: by dtype and transform)"
    )
    checkpoint: tuple[str, ...] = option(
        PATHS, "the variables for --verify (default: the graph's own checkpoint)"
    )

    def __post_init__(self) -> None:
        self.require_with("verify", "input", "tolerance", "checkpoint")
        # Report a mistake in the list before a large file is read.
        read_steps(" ".join(self.transforms))

    def execute(self, environment: Environment) -> TransformResult:
        opened, calls = open_model(self.graph, (), self.checkpoint), " ".join(self.transforms)
        with environment.task("transforming") as progress:
            arguments = self.inputs, self.outputs, environment.engine, progress, self.signature
            edited = transform_model(opened.model, calls, *arguments)
        result = TransformResult(edited, self.force, self.dry_run, opened.origin)
        if self.strict and (objections := _strict_objections(edited)):
            return replace(result, refusal=f"{option_name('strict')}: {'; '.join(objections)}")
        if self.verify:
            verification = self._verify(
                edited, environment.settings(opened).checkpoints, environment
            )
            result = replace(result, verification=verification)
            if not verification.agrees:
                return replace(result, refusal="verification failed")
        if self.dry_run or not self.out:
            return result
        try:
            saved = edited.save(
                self.out,
                self.as_text,
                force=self.force,
                copy_links=self.copy_links,
                checkpoints=opened.checkpoints,
            )
        except NewErrorsError as error:
            return replace(result, refusal=str(error))
        return replace(result, saved=saved)

    def _verify(
        self, edited: EditedModel, checkpoints: tuple[str, ...], environment: Environment
    ) -> Verification:
        # This loads NumPy, which most transforms do not need.
        from tflsp.commands.transform.verify import verify

        original, inputs, outputs = edited.source, self.inputs, self.outputs
        if len(edited.starts) == 1:
            # A key, a layer or a name in a function has become a top-level tensor there.
            [start] = edited.starts
            original = replace(edited, graphs=[start]).model if start.is_changed else original
            inputs, outputs = tuple(start.inputs), tuple(start.outputs)
        return verify(
            original,
            edited.model,
            inputs,
            outputs,
            environment.engine,
            expected=edited.expected,
            checkpoints=checkpoints,
            tolerance=self.tolerance,
            values=self.input,
        )


def _strict_objections(edited: EditedModel) -> list[str]:
    objections = [f"{r.transform} matched nothing" for r in edited.reports if not r.changes]
    if edited.new_errors:
        objections.append(f"the result has {counted(len(edited.new_errors), 'new error')}")
    if not edited.is_checked:
        objections.append("the result could not be checked")
    return objections
