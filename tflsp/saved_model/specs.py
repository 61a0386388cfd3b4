"""The `TensorSpec`s with which an object graph describes a function's arguments and results."""

from collections.abc import Iterator, Mapping

from tflsp.graph.tensors import TensorType, shape_to_proto
from tflsp.syntax.schema import Proto


def flat_specs(value: Proto) -> Iterator[Proto | None]:
    """Yield the specs in a `StructuredValue`, in the order of the function's tensors.

    None stands for a composite value, such as a ragged tensor, which takes several tensors.
    """
    kind = value.WhichOneof("kind")
    if kind in ("tensor_spec_value", "bounded_tensor_spec_value"):
        yield getattr(value, kind)
    elif kind == "type_spec_value":
        yield None
    elif kind in ("list_value", "tuple_value"):
        for inner in getattr(value, kind).values:
            yield from flat_specs(inner)
    elif kind == "named_tuple_value":
        for pair in value.named_tuple_value.values:
            yield from flat_specs(pair.value)
    elif kind == "dict_value":
        for key in sorted(value.dict_value.fields):
            yield from flat_specs(value.dict_value.fields[key])


def set_dict_of_specs(value: Proto, types: Mapping[str, TensorType]) -> None:
    """Make a `StructuredValue` a dictionary with a spec for each key."""
    value.Clear()
    value.dict_value.SetInParent()
    for key, tensor_type in types.items():
        spec = value.dict_value.fields[key].tensor_spec_value
        spec.name, spec.dtype = key, tensor_type.dtype
        spec.shape.CopyFrom(shape_to_proto(tensor_type.shape))


def parameter_name(key: str) -> str:
    """Return the Python parameter that the loader makes of an input key. It sorts by these."""
    name = "".join(letter if letter.isalnum() else "_" for letter in key)
    return name if name[:1].isalpha() else f"arg_{name}"
