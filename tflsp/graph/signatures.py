"""What a meta graph's signatures serve."""

from tflsp.syntax.schema import Proto


def served_outputs(meta: Proto | None) -> dict[str, list[str]]:
    """Return the output tensors by signature, both in the order of their keys.

    TensorFlow's own entries, such as `__saved_model_init_op`, serve nothing.
    """
    signatures = {} if meta is None else meta.signature_def
    return {
        key: [tensor.name for _, tensor in sorted(signatures[key].outputs.items()) if tensor.name]
        for key in sorted(signatures)
        if not key.startswith("__")
    }
