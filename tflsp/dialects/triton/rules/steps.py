"""An ensemble against the configs of its steps' models."""

from collections import Counter
from collections.abc import Callable, Iterator

from tflsp.dialects.dialect import Violation
from tflsp.dialects.triton.backends import ENSEMBLE
from tflsp.dialects.triton.ensemble import Ensemble, EnsembleStep, TensorEnd
from tflsp.dialects.triton.rules.violations import error, likely_name, unknown_name, warning
from tflsp.dialects.triton.served_model import ServedModel
from tflsp.dialects.triton.tensors import SIDES, TritonType, are_valid, shape_fields
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import shapes_agree
from tflsp.support.names import quoted
from tflsp.support.wording import listed, listed_names, plural
from tflsp.syntax.printer import print_string
from tflsp.text.edits import Fix


def check_steps(
    ensemble: Ensemble, why_refused: Callable[[ServedModel], str | None]
) -> Iterator[Violation]:
    """Compare each step with its model. `why_refused` says why a model does not load."""
    limits = []
    for step in ensemble.steps:
        if step.model is None:
            yield from _absent_model(ensemble.model, step)
        elif reason := why_refused(step.model):
            yield error(f"model {quoted(step.model_name)} {reason}", step.block.span("model_name"))
        else:
            yield from _version(step, step.model)
            yield from _keys(step, step.model)
            limits += [(step.model.batch_limit, step.model_name)] if step.model.batch_limit else []
    root = ensemble.model.root
    if limits and min(limits)[0] < ensemble.model.batch_limit:
        limit, name = min(limits)
        message = f"max_batch_size is above that of the step {quoted(name)}, which is {limit}"
        yield error(
            message, root.span("max_batch_size"), root.setting("max_batch_size", str(limit))
        )
    for name, ends in ensemble.ends.items():
        yield from _mismatch(name, [(end, end.type) for end in ends if end.type])


def _absent_model(ensemble: ServedModel, step: EnsembleStep) -> Iterator[Violation]:
    if not step.model_name or ensemble.folder is None:
        return
    message = f"this repository has no model {quoted(step.model_name)}"
    others = [name for name in ensemble.configured_models() if name != ensemble.folder.name]
    if others and not step.block.text("model_namespace"):
        yield unknown_name(message, step.block, "model_name", others)
    else:
        yield warning(f"{message}, so its step was not checked", step.block.span("model_name"))


def _version(step: EnsembleStep, model: ServedModel) -> Iterator[Violation]:
    block, served = step.block, model.served_versions
    version = block.number("model_version")
    if version == -1 or version in served or (version > 0 and not served):
        return
    message = f"model {quoted(step.model_name)} has no version {version}"
    message += "" if block["model_version"] else ", which a step without model_version asks for"
    message += f"; it serves {listed(list(map(str, served)))}" if served else ""
    span, fix = block.span("model_version", "model_name"), block.setting("model_version", "-1")
    yield error(f"{message}; -1 is the latest", span, fix)


def _keys(step: EnsembleStep, model: ServedModel) -> Iterator[Violation]:
    for side in SIDES:
        known, entries = step.model_tensors[side], step.maps[side]
        if known is None or not entries:
            continue
        unmapped = [name for name in known if name not in entries]
        wrong = [key for key in entries if key not in known]
        for key in wrong:
            message = f"model {quoted(step.model_name)} has no {side} {quoted(key)}"
            meant = likely_name(key, unmapped) or (unmapped[0] if len(unmapped) == 1 else None)
            yield unknown_name(message, entries[key], "key", unmapped, meant)
        names = Counter(tensor.text("name") for tensor in model.root.blocks(side))
        for key in (key for key in entries if side == "output" and names[key] > 1):
            message = f"model {quoted(step.model_name)} declares the output {quoted(key)} twice"
            yield error(message, entries[key].span("key"))
        declared = model.declared(side)
        required = [n for n in unmapped if n not in declared or not declared[n].number("optional")]
        if side == "input" and required and not wrong:
            inputs = f"{plural(len(required), 'input')} {listed_names(required)}"
            lines = [[f"key: {print_string(n)}", f"value: {print_string(n)}"] for n in required]
            fix = Fix(f"Map the {inputs}", step.block.appended("input_map", lines))
            message = f"this step does not map the {inputs} of {quoted(step.model_name)}"
            yield error(message, step.block.span("model_name"), fix)


def _mismatch(name: str, ends: list[tuple[TensorEnd, TritonType]]) -> Iterator[Violation]:
    """Yield the first end of a tensor that disagrees with the one that Triton meets first."""
    if not ends:
        return
    first, expected = ends[0]
    for end, actual in ends[1:]:
        data_types = {expected.data_type, actual.data_type} - {""}
        fits = shapes_agree(expected.dims, actual.dims) or not are_valid(expected.dims)
        fits = fits or shapes_agree(expected.full_shape, actual.full_shape)
        if end.step is None or (len(data_types) < 2 and fits):
            continue
        message = f"tensor {quoted(name)} is {expected} as {first}, but {actual} as {end}"
        if first.step is not None:
            related = [(first.block.span("value"), f"{expected} here")]
            yield error(message, end.block.span("value"))._replace(related=related)
            return
        values: dict[str, str | None] = (
            {"data_type": actual.data_type} if data_types - {expected.data_type} else {}
        )
        span = first.block.span("data_type") if values else first.block.span("reshape", "dims")
        if not fits and actual.dims:
            dims = actual.dims if actual.is_batched else actual.dims[expected.is_batched :]
            dims = dims if expected.is_batched else actual.full_shape or ()
            values |= shape_fields(TritonType("", dims, expected.is_batched))
        fix = Fix(f"Take the type of {end}", first.block.edits(values))
        related = [(end.block.span("value"), f"{actual} here")]
        yield error(message, span, fix)._replace(related=related)
        return


def check_decoupled_sources(ensemble: Ensemble) -> Iterator[Violation]:
    """Reject a step that joins two decoupled streams, as each has any number of responses."""
    sources: dict[str, EnsembleStep | None] = dict.fromkeys(ensemble.model.declared("input"))
    for step in ensemble.running_order:
        joined = {sources[name] for name in step.tensor_names("input")}
        if len(joined) > 1:
            yield error(f"this step joins {_streams(joined)}", step.block.span("model_name"))
            return
        source = step if step.model and _is_decoupled(step.model) else joined.pop()
        for name in step.tensor_names("output"):
            sources.setdefault(name, source)
    joined = {sources[name] for name in ensemble.model.declared("output") if name in sources}
    if len(joined) > 1:
        yield error(f"the outputs join {_streams(joined)}", ensemble.model.root.span("output"))


def _is_decoupled(model: ServedModel) -> bool:
    """Return whether a model is decoupled, or is an ensemble that contains such a model."""
    models, _ = dependency_order([model], _step_models)
    roots = [inner.root for inner in models if inner.backend is not ENSEMBLE]
    return any(root["model_transaction_policy"].number("decoupled") for root in roots)


def _step_models(model: ServedModel) -> list[ServedModel]:
    steps = model.root["ensemble_scheduling"].blocks("step")
    return [inner for step in steps if (inner := model.other(step.text("model_name")))]


def _streams(sources: set[EnsembleStep | None]) -> str:
    names = sorted({step.model_name for step in sources if step})
    models = f"the decoupled {plural(len(names), 'model')} {listed_names(names)}"
    return f"tensors from different streams of responses, which Triton cannot pair; see {models}"
