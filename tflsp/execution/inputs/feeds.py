"""A loaded model's feeds: the values that the user gave, and synthetic ones for the rest."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from tflsp.analysis.signatures.example_features import features_by_input
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.execution.inputs.composite_values import (
    Part,
    RaggedInput,
    SparseInput,
    composite_inputs,
    sparse_types,
)
from tflsp.execution.inputs.defaults import partial_sparse_shape
from tflsp.execution.inputs.given_values import fit
from tflsp.execution.inputs.synthetic_values import FALLBACK_SHAPES, FallbackShape, synthetic_input
from tflsp.execution.loaded_model import LoadedModel
from tflsp.execution.subgraph import node_named
from tflsp.graph.tensors import Shape, TensorType, dtype_name, format_shape
from tflsp.saved_model.meta_graph import meta_graph_of


class FedInput(NamedTuple):
    """An input's value, with its type as fed. `conversions` say what was done to a given one."""

    value: Array
    type: TensorType
    is_synthetic: bool
    conversions: list[str]
    is_default: bool = False

    def to_json(self) -> dict[str, object]:
        return {
            **TensorType(self.type.dtype, self.value.shape).to_json(),
            "made_up": self.is_synthetic,
            "conversions": self.conversions,
        }

    def __str__(self) -> str:
        how = "synthetic" if self.is_synthetic else ", ".join(self.conversions) or "as given"
        return f"{dtype_name(self.type.dtype)}{format_shape(self.value.shape)} {how}"


def input_types(model: LoadedModel) -> dict[str, TensorType]:
    """Return the type that each input takes, by key."""
    dtypes = {fed.name: fed.dtype for fed in model.runner.inputs}
    return {
        key: TensorType(dtypes[model.feed_names[key]], model.graph.type_of(tensor).shape)
        for key, tensor in model.graph.inputs.items()
        if tensor is not None
    }


class GivenShapes:
    """The shapes of the given inputs, which synthetic inputs must match.

    A mask must be as long as its tokens, and labels as many as their images.
    """

    def __init__(self, given: Iterable[tuple[Shape, Array]]) -> None:
        """`given` has each given input's declared shape and its value."""
        self._shapes = {declared: value.shape for declared, value in given if declared}

    @property
    def fallbacks(self) -> list[FallbackShape]:
        """The shapes to try in turn, with the batch size of the given inputs."""
        sizes = (shape[0] for declared, shape in self._shapes.items() if declared[0] < 0)
        batch = next(sizes, None)
        return [f if batch is None else f._replace(batch=batch) for f in FALLBACK_SHAPES]

    def shape_for(self, declared: Shape) -> Shape:
        """Return the shape of a given input that is declared alike; else the declared one."""
        return declared and self._shapes.get(declared, declared)


def candidate_inputs(
    model: LoadedModel,
    given: Mapping[str, object],
    engine: Engine,
    types: Mapping[str, TensorType],
    trials: int = 1,
) -> Iterator[list[dict[str, FedInput]]]:
    """Yield `trials` sets of inputs, with other synthetic shapes each time, to try in turn.

    `given` has a path or a value by key. `types` are the model's `input_types`, or narrower ones.
    In the first set, an optional input that is not given has the signature's default.
    """
    graph = model.graph
    known, features = {}, features_by_input(graph) if given else {}
    for key in filter(given.__contains__, types):
        fitted = fit(key, given[key], types[key], engine, features.get(key, ()))
        known[key] = _fed(types[key], False, *fitted)
    defaults = {
        key: _fed(types[key], False, value, ["the signature's default"])._replace(is_default=True)
        for key, value in model.defaults.items()
        if key in types
    }
    shapes = GivenShapes((types[key].shape, fed.value) for key, fed in known.items())
    by_name = {fed.name: fed for fed in model.runner.inputs}
    missing = {key: wanted for key, wanted in types.items() if key not in known}
    composites = _composites(model, missing)

    def inputs_for(fallback: FallbackShape, trial: int, grouped: bool) -> dict[str, FedInput]:
        def synthetic(key: str, shape: Shape) -> Array:
            fed = by_name[model.feed_names[key]]
            return synthetic_input(graph.snapshot, graph.graph, fed, shape, fallback, trial)

        inputs = known if trial else defaults | known
        parts: dict[str, Array] = {}
        for composite in composites if grouped else ():
            parts |= composite.synthesize(fallback.batch, trial, synthetic)
        for key in missing.keys() - inputs.keys() - parts.keys():
            parts[key] = synthetic(key, shapes.shape_for(types[key].shape))
        return {key: inputs.get(key) or _fed(types[key], True, parts[key], []) for key in types}

    tried = set()
    # Inputs that only look like the parts of a sparse or ragged tensor are then tried one by one.
    for grouped, fallback in product((True, False) if composites else (False,), shapes.fallbacks):
        found = [inputs_for(fallback, trial, grouped) for trial in range(trials)]
        all_shapes = tuple(fed.value.shape for fed in found[0].values())
        if all_shapes not in tried:
            tried.add(all_shapes)
            yield found


def _fed(wanted: TensorType, is_synthetic: bool, value: Array, conversions: list[str]) -> FedInput:
    return FedInput(value, TensorType(wanted.dtype, value.shape), is_synthetic, conversions)


def _composites(
    model: LoadedModel, types: Mapping[str, TensorType]
) -> list[SparseInput | RaggedInput]:
    """Return the sparse and ragged tensors that some of the inputs in `types` are the parts of."""
    graph = model.graph.graph
    stated: dict[str, tuple[str, Shape]] = {}
    for signature in meta_graph_of(graph).signatures.values():
        for key, tensor in signature.inputs.items():
            for index, name in enumerate(() if tensor.name else tensor.components):
                stated[name] = f"{signature.key}/{key}/{index}", tensor.stated_shape
    parts = []
    for key, wanted in types.items():
        tensor_name = model.feed_names[key]
        name, dense_shape = stated.get(tensor_name, (tensor_name.removesuffix(":0"), None))
        node = node_named(graph, tensor_name)
        parts.append(Part(key, name, wanted, dense_shape or partial_sparse_shape(graph, node)))
    return list(composite_inputs(parts, sparse_types(model.graph))) if len(parts) > 1 else []
