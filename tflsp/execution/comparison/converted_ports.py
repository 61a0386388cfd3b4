"""Matches a model's inputs and outputs with those of a copy, whose names and layouts may differ."""

from collections.abc import Mapping

import numpy as np

from tflsp.analysis.signatures.signature_graph import SignatureGraph
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.execution.inputs.synthetic_values import as_dtype
from tflsp.graph.tensors import Shape, TensorType, dtype_name, shapes_agree
from tflsp.graph.values import cast_numbers, encoded_strings
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.support.wording import listed_names


def matched_ports(
    own: Mapping[str, Shape], tensors: Mapping[str, str], others: Mapping[str, Shape]
) -> dict[str, str]:
    """Return the other's name for each key that has one.

    That is the key, or its name in `tensors`. Keys with a name in `tensors` are also matched with
    the only port that is left, or the only one of their shape.
    """
    plain = {name.removesuffix(":0"): name for name in others}
    matched = {}
    for key in own:
        names = (name.removesuffix(":0") for name in (key, tensors.get(key, key)))
        if found := next(filter(None, map(plain.get, names)), None):
            matched[key] = found
    keys = [key for key in own if key not in matched and key in tensors]
    left = [name for name in others if name not in matched.values()]
    if len(keys) == len(left) == 1:
        return matched | {keys[0]: left[0]}
    fitting = [(k, name) for k in keys for name in left if shapes_agree(own[k], others[name])]
    for key, name in fitting:
        if sum(key == k or name == n for k, n in fitting) == 1:
            matched[key] = name
    return matched


def matched_outputs(
    graph: SignatureGraph, defaults: Mapping[str, str], others: Mapping[str, Shape], label: str
) -> dict[str, str]:
    """Return the other's name for each output of `graph`. `defaults` are the model's own."""
    shapes = {key: graph.type_of(t).shape for key, t in graph.outputs.items() if t}
    matched = matched_ports(dict.fromkeys(defaults) | shapes, defaults, others)
    if not (wanted := {key: name for key, name in matched.items() if key in shapes}):
        raise TflspError(
            f"{label} has none of the outputs {listed_names(shapes)}, only"
            f" {listed_names(others) or 'inputs'}; give them the same names, or choose others"
            f" with {option_name('outputs')}"
        )
    return wanted


def renaming_notes(matched: Mapping[str, str], label: str) -> list[str]:
    """Return a note for each port that was matched with one of another name."""
    return [
        f"took {quoted(name)} of {label} for {quoted(key)}"
        for key, name in matched.items()
        if name.removesuffix(":0") != key.removesuffix(":0")
    ]


def is_channels_first(own: Shape, other: Shape) -> bool:
    """Return whether another shape fits only once its second axis is moved to the end."""
    if other is None or len(other) < 3 or shapes_agree(own, other):
        return False
    return shapes_agree(own, channels_last(other))


def channels_last(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], *shape[2:], shape[1])


def as_output(value: Array, wanted: TensorType) -> Array:
    """Return a copy's output in the layout and dtype of the model's, where it can have them."""
    if is_channels_first(wanted.shape, value.shape):
        value = np.moveaxis(value, 1, -1)
    elif not shapes_agree(wanted.shape, value.shape) and shapes_agree(
        wanted.shape, (1, *value.shape)
    ):
        value = value[np.newaxis]
    if value.dtype.kind in "OSU" and (strings := encoded_strings(value)) is not None:
        return strings
    dtype = dtype_name(wanted.dtype)
    if dtype in ("string", value.dtype.name) or (cast := cast_numbers(value, dtype)) is None:
        return value
    return as_dtype(cast, dtype)
