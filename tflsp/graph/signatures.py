"""What a meta graph's signatures serve."""

from typing import Any

from tflsp.errors import TflspError
from tflsp.graph.tensors import dtype_name, shape_from_proto
from tflsp.support.names import quoted
from tflsp.syntax.schema import Proto

DEFAULT_SIGNATURE = "serving_default"


def served_signatures(meta: Proto | None) -> dict[str, Proto]:
    """Return each `SignatureDef` in the order of their names.

    TensorFlow's own entries, such as `__saved_model_init_op`, serve nothing and are left out.
    """
    signatures = {} if meta is None else meta.signature_def
    return {name: signatures[name] for name in sorted(signatures) if not name.startswith("__")}


def served_outputs(meta: Proto | None) -> dict[str, list[str]]:
    """Return the output tensors by signature, both in the order of their keys."""
    return {
        name: [tensor.name for _, tensor in sorted(signature.outputs.items()) if tensor.name]
        for name, signature in served_signatures(meta).items()
    }


def candidate_signatures(meta: Proto | None, name: str | None = None) -> dict[str, Proto]:
    """Return the signatures that a user may mean: the named one, else the default, else all."""
    signatures = served_signatures(meta)
    if name is not None and name not in signatures:
        known = ", ".join(map(quoted, signatures)) or "none"
        raise TflspError(f"there is no signature {quoted(name)}; the graph has {known}")
    name = DEFAULT_SIGNATURE if name is None else name
    return {name: signatures[name]} if name in signatures else signatures


def signatures_json(meta: Proto | None) -> dict[str, dict[str, dict[str, Any]]]:
    """Return `{name: {inputs, outputs}}`, each `{key: {tensor, dtype, shape}}`."""
    return {
        name: {
            side: {key: _tensor_json(info) for key, info in sorted(tensors.items())}
            for side, tensors in (("inputs", signature.inputs), ("outputs", signature.outputs))
        }
        for name, signature in served_signatures(meta).items()
    }


def _tensor_json(info: Proto) -> dict[str, Any]:
    shape = shape_from_proto(info.tensor_shape)
    return {
        # A sparse or ragged value is made of several tensors, and has no name of its own.
        "tensor": info.name or None,
        "dtype": dtype_name(info.dtype),
        "shape": None if shape is None else list(shape),
    }
