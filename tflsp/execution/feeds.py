"""A loaded model's feeds: the values that the user gave, and made-up ones for the rest."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.execution.given_values import fit
from tflsp.execution.loaded_model import LoadedModel
from tflsp.execution.made_up_values import FALLBACK_SHAPES, made_up_input
from tflsp.graph.tensors import TensorType, dtype_name, format_shape


class FedInput(NamedTuple):
    """An input's value, with its type as fed. `conversions` say what was done to a given one."""

    value: Array
    type: TensorType
    is_made_up: bool
    conversions: list[str]

    def to_json(self) -> dict[str, object]:
        return {
            "dtype": dtype_name(self.type.dtype),
            "shape": list(self.value.shape),
            "made_up": self.is_made_up,
            "conversions": self.conversions,
        }

    def __str__(self) -> str:
        how = "made up" if self.is_made_up else ", ".join(self.conversions) or "as given"
        return f"{dtype_name(self.type.dtype)}{format_shape(self.value.shape)} {how}"


def input_types(model: LoadedModel) -> dict[str, TensorType]:
    """Return the type that each input takes, by key."""
    dtypes = {fed.name: fed.dtype for fed in model.runner.inputs}
    return {
        key: TensorType(dtypes[model.feed_names[key]], model.graph.type_of(tensor).shape)
        for key, tensor in model.graph.inputs.items()
        if tensor is not None
    }


def candidate_inputs(
    model: LoadedModel, given: Mapping[str, object], engine: Engine
) -> Iterator[dict[str, FedInput]]:
    """Yield a value for each input by key, with other made-up shapes each time, to try in turn.

    `given` has a path or a value by key.
    """
    types, graph = input_types(model), model.graph
    fitted = {key: fit(key, given[key], types[key], engine) for key in types if key in given}
    # A mask must be as long as its tokens, and labels as many as their images.
    shapes = {types[key].shape: value.shape for key, (value, _) in fitted.items()}
    batches = [shape[0] for declared, shape in shapes.items() if declared and declared[0] < 0]
    by_name = {fed.name: fed for fed in model.runner.inputs}
    tried = set()
    for fallback in FALLBACK_SHAPES:
        fallback = fallback._replace(batch=batches[0]) if batches else fallback
        inputs = {}
        for key, (dtype, declared, _) in types.items():
            if key in fitted:
                value, conversions = fitted[key]
            else:
                fed, shape = (
                    by_name[model.feed_names[key]],
                    declared and shapes.get(declared, declared),
                )
                value = made_up_input(graph.snapshot, graph.graph, fed, shape, fallback, 0)
                conversions = []
            inputs[key] = FedInput(
                value, TensorType(dtype, value.shape), key not in fitted, conversions
            )
        all_shapes = tuple(fed.value.shape for fed in inputs.values())
        if all_shapes not in tried:
            tried.add(all_shapes)
            yield inputs
