"""TensorFlow's verdict on a SavedModel: both loaders, and a first request to each signature."""

from pathlib import Path

import numpy as np

from tests.saved_model.models import assert_same_answer


def failure_of_loaders(folder, request=None, tags=("serve",)):
    """Return why a SavedModel is not sound, or None if it is.

    It is sound if both loaders load it, have the same signatures, and give the same answer to a
    first request to each. Without an object graph only the `Session` counts. A request is what a
    client would build from the signature: the values of `request`, by input key, where they have
    the stated type, and otherwise made-up ones.
    """
    step = "Session"
    try:
        meta, requests, served = _serve(Path(folder), request or {}, list(tags))
        if meta.HasField("object_graph_def"):
            step = "tf.saved_model.load"
            loaded = _load_and_call(Path(folder), requests, list(tags))
            step = "the loaders differ"
            for key, answer in served.items():
                assert_same_answer(loaded[key], answer)
    except Exception as error:
        return f"{step}: {type(error).__name__}: {error}"
    return None


def _serve(folder, known, tags):
    """Return the meta graph, and by signature the requests and a `Session`'s answers."""
    import tensorflow as tf

    v1 = tf.compat.v1
    requests, answers = {}, {}
    with v1.Graph().as_default() as graph, v1.Session() as session:
        meta = v1.saved_model.load(session, tags, str(folder))
        if not meta.HasField("saver_def") and v1.global_variables():
            # Python's loader has made up a saver. TensorFlow Serving's restores nothing.
            session = v1.Session()
        for key, signature in sorted(meta.signature_def.items()):
            if key.startswith("__saved_model_"):
                continue
            requests[key], feeds = {}, {}
            for name, info in sorted(signature.inputs.items()):
                tensor = graph.get_tensor_by_name(info.name)
                value = requests[key][name] = _value(info, tensor, name, known)
                # Python's `Session` would cast the value, but TensorFlow Serving does not.
                assert tensor.dtype.base_dtype == value.dtype, f"{name} is not {tensor.dtype}"
                feeds[tensor] = value
            fetches = {k: info.name for k, info in signature.outputs.items()}
            answers[key] = session.run(fetches, feeds)
    return meta, requests, answers


def _load_and_call(folder, requests, tags):
    import tensorflow as tf

    signatures = getattr(tf.saved_model.load(str(folder), tags), "signatures", {})
    assert set(signatures) == set(requests), f"it has the signatures {sorted(signatures)}"
    answers = {}
    for key, request in requests.items():
        outputs = signatures[key](**{k: tf.constant(value) for k, value in request.items()})
        answers[key] = {k: value.numpy() for k, value in outputs.items()}
    return answers


def _value(info, tensor, name, request):
    import tensorflow as tf

    dtype = tf.as_dtype(info.dtype).base_dtype
    shape = tf.TensorShape(info.tensor_shape) if info.HasField("tensor_shape") else tensor.shape
    known = request.get(name)
    if known is not None and dtype == known.dtype and shape.is_compatible_with(known.shape):
        return known
    sizes = [1] if shape.rank is None else [2 if size is None else size for size in shape]
    if dtype == tf.string:
        # A model may parse its strings, so only the request's own will do.
        texts = [value for value in request.values() if value.dtype == object]
        return np.resize(texts[0] if texts else np.array(b"", object), sizes)
    if dtype.is_floating:
        # Equal inputs would hide that two are swapped.
        random = np.random.default_rng(list(name.encode()))
        return np.array(random.uniform(0.5, 1.5, sizes), dtype.as_numpy_dtype)
    return np.ones(sizes, dtype.as_numpy_dtype)
