"""Hover, definition, references and rename, on a config's tensors and an ensemble's steps."""

from collections.abc import Iterator
from typing import NamedTuple

from tflsp.dialects.config import Config
from tflsp.dialects.declarations import DeclarationSite
from tflsp.dialects.dialect import Explanation, Mention
from tflsp.dialects.triton.block import ConfigBlock
from tflsp.dialects.triton.ensemble import Ensemble, EnsembleStep, TensorEnd
from tflsp.dialects.triton.served_model import ServedModel
from tflsp.dialects.triton.tensors import SIDES, Side
from tflsp.errors import TflspError
from tflsp.support.names import quoted
from tflsp.syntax.printer import escaped
from tflsp.syntax.tree import Field, inside_quotes
from tflsp.text.edits import Span, TextEdit


class _Cursor(NamedTuple):
    """The string under the cursor, with the step and the side of the block that holds it."""

    ensemble: Ensemble
    field: Field
    name: str
    step: EnsembleStep | None
    side: Side | None

    @property
    def span(self) -> Span:
        return inside_quotes(self.ensemble.model.config.text, self.field)

    @property
    def is_ensemble_tensor(self) -> bool:
        is_tensor = self.side is not None and self.field.name in ("name", "value")
        return is_tensor and self.name in self.ensemble.ends


def step_and_side(ensemble: Ensemble, path: list[Field]) -> tuple[EnsembleStep | None, Side | None]:
    """Return the step around a path, and the side of its map or of a top-level tensor."""
    step = next((step for step in ensemble.steps if step.block.field in path), None)
    owner = path[-2].name if len(path) > 1 else ""
    names = {side: f"{side}_map" if step else side for side in SIDES}
    return step, next((side for side in SIDES if names[side] == owner), None)


def _cursor(config: Config, offset: int) -> _Cursor | None:
    path = config.path_at(offset)
    if not path or not isinstance(name := path[-1].value, str) or offset < path[-1].value_start:
        return None
    ensemble = Ensemble(ServedModel.of(config))
    return _Cursor(ensemble, path[-1], name, *step_and_side(ensemble, path))


def hover(config: Config, offset: int) -> Explanation | None:
    if (cursor := _cursor(config, offset)) is None:
        return None
    ensemble, field, name, step, side = cursor
    facts: list[tuple[str, list[str]]] = []
    if cursor.is_ensemble_tensor:
        summary = "A tensor of this ensemble."
        facts = [
            ("Type", [str(known)] if (known := ensemble.type_of(name)) else []),
            ("Produced by", [_short(end) for end in ensemble.producers(name)]),
            ("Consumed by", [_short(end) for end in ensemble.consumers(name)]),
        ]
    elif step and side and (known := (step.model_tensors[side] or {}).get(name)):
        summary = f"An {side} of this step's model."
        facts = [("Model", [step.model_name]), ("Type", [str(known)])]
    elif step and step.model and field.name == "model_name":
        summary = "A model of this repository."
        backend = step.model.backend
        facts = [("Back end", [backend.name or backend.platform] if backend else [])]
        facts.append(("max_batch_size", [str(step.model.batch_limit)]))
        for listed, tensors in step.model_tensors.items():
            facts.append((f"{listed.title()}s", [f"{n}: {t}" for n, t in (tensors or {}).items()]))
    elif side and not step and field.name == "name":
        summary, model = f"An {side} of this model.", ensemble.model
        served = (model.tensors(side) or {}).get(name)
        facts = [("For clients", [str(served)] if served else [])]
        if model.latest and (actual := model.latest[1].tensors[side].get(name)):
            facts += [("In the model", [str(actual)]), ("Read from", [model.latest[0]])]
    else:
        return None
    return Explanation(cursor.span, name, summary, [fact for fact in facts if fact[1]])


def _short(end: TensorEnd) -> str:
    return f"{end.step.model_name}: {end.block.text('key')}" if end.step else f"ensemble {end.side}"


def definitions(config: Config, offset: int) -> Iterator[DeclarationSite]:
    """Lead from a use of a tensor to its producer, and from there into the producer's config."""
    if (cursor := _cursor(config, offset)) is None:
        return
    ensemble, field, name, step, side = cursor
    if cursor.is_ensemble_tensor:
        for end in ensemble.producers(name):
            named = end.block[end.name_field]
            if named.field is field and end.step:
                yield from _into_model(end.step, "output", end.block.text("key"))
            else:
                yield _destination(named)
    elif step and field.name in ("key", "model_name"):
        yield from _into_model(step, side, name)


def _into_model(step: EnsembleStep, side: Side | None, key: str) -> Iterator[DeclarationSite]:
    model = step.model
    if model is None or model.config.path is None or not model.files.is_file(model.config.path):
        return
    tensor = model.declared(side).get(key) if side else None
    yield _destination((tensor or model.root)["name"])


def _destination(name: ConfigBlock) -> DeclarationSite:
    config = name.config
    span = inside_quotes(config.text, name.field) if name.value is not None else Span(0, 0)
    return DeclarationSite(config.path, config.document.buffer, span)


def references(config: Config, offset: int) -> list[Mention]:
    cursor = _cursor(config, offset)
    if cursor is None or not cursor.is_ensemble_tensor:
        return []
    return sorted(
        Mention(inside_quotes(config.text, named.field), end.is_producer)
        for end in cursor.ensemble.ends[cursor.name]
        if (named := end.block[end.name_field])
    )


def rename(config: Config, offset: int, new_name: str) -> list[TextEdit]:
    cursor = _cursor(config, offset)
    if cursor is None or not cursor.is_ensemble_tensor:
        raise TflspError("only an ensemble's tensors can be renamed")
    if not new_name:
        raise TflspError("a tensor needs a name")
    if new_name != cursor.name and new_name in cursor.ensemble.ends:
        raise TflspError(f"this ensemble already has a tensor {quoted(new_name)}")
    return [TextEdit(*mention.span, escaped(new_name)) for mention in references(config, offset)]
