"""The functions that `tf.saved_model.load` gives a model besides its signatures."""

from typing import NamedTuple

from tflsp.graph.tensors import TensorType, shape_from_proto
from tflsp.saved_model.object_graph import SIGNATURES_ATTRIBUTE, ObjectGraph
from tflsp.syntax.schema import Proto

# Keras 2 saves a function of this name with every layer, for its own loader.
_KERAS_INTERNAL = "call_and_return_all_conditional_losses"


class FunctionTrace(NamedTuple):
    """One way to call a saved `tf.function`: it takes only the arguments that it was traced with.

    `name` is its path of attributes. `arguments` has a description for each, such as `float32[?]`.
    """

    name: str
    arguments: dict[str, str]
    result: str

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}: {value}" for name, value in self.arguments.items())
        return f"{self.name}({arguments}) -> {self.result}"


def saved_functions(objects: ObjectGraph) -> list[FunctionTrace]:
    """Return each trace of the model's public functions, the outermost first."""
    found = []
    for node_id, path in objects.paths.items():
        saved = objects.get(node_id)
        if saved is None or not path or path[0] == SIGNATURES_ATTRIBUTE or not _is_public(path[-1]):
            continue
        function = saved.function if saved.HasField("function") else saved.bare_concrete_function
        names = _parameter_names(function.function_spec)
        for name in objects.functions_of(node_id):
            if (trace := objects.message.concrete_functions.get(name)) is not None:
                arguments = _arguments(trace.canonicalized_input_signature, names)
                found.append(
                    FunctionTrace(".".join(path), arguments, _text(trace.output_signature))
                )
    return found


def _is_public(name: str) -> bool:
    return name == "__call__" or not (name.startswith(("_", "trace_")) or name == _KERAS_INTERNAL)


def _parameter_names(spec: Proto) -> list[str]:
    fields = {pair.key: pair.value for pair in spec.fullargspec.named_tuple_value.values}
    names = (
        [each.string_value for each in fields["args"].list_value.values] if "args" in fields else []
    )
    return names[1:] if spec.is_method else names


def _arguments(signature: Proto, names: list[str]) -> dict[str, str]:
    if len(signature.tuple_value.values) != 2:
        return {}
    positional, keywords = signature.tuple_value.values
    values = positional.tuple_value.values or positional.list_value.values
    named = {names[n] if n < len(names) else f"arg_{n}": value for n, value in enumerate(values)}
    return {k: _text(v) for k, v in (*named.items(), *sorted(keywords.dict_value.fields.items()))}


def _text(value: Proto) -> str:
    """Return a `StructuredValue` as Python would write it, with a type for each tensor."""
    kind = value.WhichOneof("kind") or "none_value"
    inner = getattr(value, kind)
    if kind in ("tensor_spec_value", "bounded_tensor_spec_value"):
        return str(TensorType(inner.dtype, shape_from_proto(inner.shape)))
    if kind in ("list_value", "tuple_value"):
        items = ", ".join(map(_text, inner.values))
        return f"[{items}]" if kind == "list_value" else f"({items})"
    if kind in ("dict_value", "named_tuple_value"):
        is_dict = kind == "dict_value"
        pairs = (
            sorted(inner.fields.items()) if is_dict else [(p.key, p.value) for p in inner.values]
        )
        return "{" + ", ".join(f"{key}: {_text(each)}" for key, each in pairs) + "}"
    if kind == "type_spec_value":
        return str(inner.type_spec_class_name or "a composite tensor").removesuffix("Spec")
    if kind == "none_value":
        return "None"
    return repr(inner) if isinstance(inner, str | int | float) else "…"
