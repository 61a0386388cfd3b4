"""Reads a list of transforms, and runs it on the graphs of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from tflsp.edit.draft import Draft
from tflsp.edit.following import forget_nodes
from tflsp.engine.client import Engine
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.reference_fields import SAVER
from tflsp.graph.references import source_name
from tflsp.graph.signatures import served_outputs
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.transforms.arguments import Argument, boolean
from tflsp.transforms.catalog import TRANSFORMS
from tflsp.transforms.definition import Job, Report, Transform, no_such_node, ops_of, require_output
from tflsp.transforms.grammar import Call, parse_calls

IGNORE_ERRORS = Argument(
    "ignore_errors", "if it fails, go on without it", lambda text: boolean(text.lower()), "false"
)

# Hears what starts next, and how many of how many steps are done. It may raise to cancel.
Progress = Callable[[str, int, int], None]


class Step(NamedTuple):
    """`fault` is what is wrong with the arguments of a step whose errors are to be ignored."""

    transform: Transform
    arguments: dict[str, Any]
    ignores_errors: bool
    fault: str | None = None


@dataclass
class Course:
    """One graph on its way through the steps, with the present names of its inputs and outputs."""

    draft: Draft
    inputs: Sequence[str]
    outputs: Sequence[str]
    keeps_shapes: bool = True


def read_steps(text: str) -> list[Step]:
    steps = list(map(_step, parse_calls(text)))
    if not steps:
        raise TflspError("name at least one transform; `tflsp transform --list` shows them")
    return steps


def _step(call: Call) -> Step:
    transforms = {transform.name: transform for transform in TRANSFORMS}
    transform = transforms.get(call.name)
    if transform is None:
        hint = _closest(call.name, list(transforms))
        raise TflspError(
            f"unknown transform {quoted(call.name)}{hint} `tflsp transform --list` shows them all"
        )
    names = [argument.name for argument in (*transform.arguments, IGNORE_ERRORS)]
    for key, _ in call.arguments:
        if key not in names:
            raise TflspError(
                f"{call.name} has no argument {quoted(key)}{_closest(key, names)}"
                f" It takes {', '.join(names)}"
            )
    ignores_errors = _value(call, IGNORE_ERRORS)
    try:
        arguments = {argument.name: _value(call, argument) for argument in transform.arguments}
    except TflspError as error:
        if not ignores_errors:
            raise
        return Step(transform, {}, ignores_errors, str(error))
    return Step(transform, arguments, ignores_errors)


def _closest(name: str, names: list[str]) -> str:
    """Among so few, a name with a part left out is found too."""
    from rapidfuzz import fuzz, process

    similar = process.extractOne(name.lower(), names, scorer=fuzz.WRatio, score_cutoff=60)
    return did_you_mean(name, names) or (
        f"; did you mean {quoted(similar[0])}?" if similar else "."
    )


def _value(call: Call, argument: Argument) -> Any:
    texts = [value for key, value in call.arguments if key == argument.name]
    if not texts and argument.required:
        raise TflspError(f"{call.name} needs the argument {argument.name}: {argument.help}")
    if len(texts) > 1 and not argument.repeated:
        raise TflspError(f"{call.name} takes one {argument.name}, not {len(texts)}")
    values = []
    for text in texts or ([] if argument.default is None else [argument.default]):
        try:
            values.append(argument.read(text))
        except ValueError as error:
            raise TflspError(f"{call.name}: {argument.name}={quoted(text)} {error}") from None
    return values if argument.repeated else next(iter(values), None)


def run_steps(
    model: Model,
    steps: Sequence[Step],
    inputs: Sequence[str],
    outputs: Sequence[str],
    engine: Engine,
    progress: Progress,
) -> tuple[list[Course], list[Report]]:
    courses = [Course(Draft(graph), inputs, outputs) for graph in model.graphs]
    reports = []
    unseen = {"input": list(inputs), "output": list(outputs)}
    for number, step in enumerate(steps):
        progress(step.transform.name, number, len(steps))
        _cross_off(unseen, courses, engine)
        report = Report(step.transform.name)
        for course in courses:
            own = _run(step, course, courses, engine)
            tags = ",".join(course.draft.source.tags)
            prefix = f"[{tags}] " if len(courses) > 1 else ""
            report.changes += [prefix + line for line in own.changes]
            report.notes += [prefix + line for line in own.notes]
        reports.append(report)
    # A name may be one that a transform gives, so only now is it sure to be wrong.
    _cross_off(unseen, courses, engine)
    for role, spellings in unseen.items():
        for name in map(source_name, spellings):
            raise no_such_node(role, name, model.graphs[0].body.by_name)
    for course in courses:
        course.draft.intent = replace(
            course.draft.intent, former_names=course.draft.body.former_names
        )
    return courses, reports


def _cross_off(unseen: dict[str, list[str]], courses: Sequence[Course], engine: Engine) -> None:
    for role, spellings in unseen.items():
        for spelling, course in product(spellings, courses):
            ops = partial(ops_of, course.draft, engine)
            require_output(course.draft.body.indexed(), role, spelling, ops)
        spellings[:] = [name for name in spellings if not any(_has(c, name) for c in courses)]


def _has(course: Course, spelling: str) -> bool:
    return source_name(spelling) in course.draft.body.indexed().by_name


def _run(step: Step, course: Course, courses: Sequence[Course], engine: Engine) -> Report:
    transform, report = step.transform, Report(step.transform.name)

    def own(spellings: Sequence[str]) -> list[str]:
        """Without those that only other meta graphs have."""
        return [s for s in spellings if _has(course, s) or not any(_has(c, s) for c in courses)]

    draft = course.draft.copy()
    job = Job(draft, step.arguments, engine, report, own(course.inputs), own(course.outputs))
    try:
        if step.fault is not None:
            raise TflspError(step.fault)
        if transform.needs_outputs and not any(other.outputs for other in courses):
            raise TflspError(_outputs_wanted(draft))
        if transform.needs_outputs and not job.given_outputs:
            return Report(transform.name, notes=["skipped: it has none of the outputs"])
        transform.run(job)
    except TflspError as error:
        if not step.ignores_errors:
            raise TflspError(f"{transform.name}: {error}") from error
        return Report(transform.name, notes=[f"failed, and was left out: {error}"])
    _forget_removed(job, course.draft)
    before, course.draft = replace(course), draft
    # An input that a transform made needless is no mistake of the user's.
    course.inputs = [s for s in job.given_inputs if _has(course, s) or not _has(before, s)]
    course.outputs = job.given_outputs
    course.keeps_shapes &= job.keeps_shapes or not report.changes
    return report


def _outputs_wanted(draft: Draft) -> str:
    names = {name for served in served_outputs(draft.meta).values() for name in served}
    hint = "`tflsp summarize` lists the likely ones"
    if names:
        hint = f"the signatures have {counted_names(sorted(names), 'output')}"
    return f"needs the graph's outputs (--outputs); {hint}"


def _forget_removed(job: Job, before: Draft) -> None:
    earlier = {body.source: body for body in before.bodies}
    for body in job.draft.bodies:
        old = earlier.get(body.source)
        if old is None or old.nodes is body.nodes:
            continue
        gone = {node.name for node in old.nodes}.difference(node.name for node in body.nodes)
        if gone and (lost := forget_nodes(job.draft, body, gone)):
            job.changed(f"dropped what named removed nodes: {', '.join(lost)}")
            if SAVER in lost and any(node.op in VARIABLE_OPS for node in body.nodes):
                assert before.meta is not None
                saver = before.meta.saver_def
                job.note(
                    "nothing restores the variables that are left; use `tflsp freeze`, or add"
                    f" {quoted(saver.restore_op_name)} and {quoted(saver.save_tensor_name)} to the"
                    " outputs"
                )
