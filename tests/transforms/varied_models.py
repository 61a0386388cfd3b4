"""The shared SavedModels, and more kinds that transforms must cope with: TF1, and many ends."""

import tempfile
from pathlib import Path

import numpy as np

from tests.saved_model import models, more_models


def _floats(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.2, 1, shape).astype("float32")


def _shared(folder):
    """Two signatures of one function, each with several keys, and a captured constant."""
    import tensorflow as tf

    module = tf.Module()
    module.kernel = tf.Variable(_floats(3, 3), name="kernel")
    module.scale = tf.constant(_floats(3))

    @tf.function
    def layer(x):
        return tf.tanh(x @ module.kernel) * module.scale

    @tf.function
    def both(left, right):
        return {"sum": layer(left) + right, "gap": tf.nn.relu(left - 2 * right)}

    left, right = (tf.TensorSpec([None, 3], name=name) for name in ("left", "right"))
    module.both = both
    signatures = {
        models.SERVING: both.get_concrete_function(left, right),
        "layer": layer.get_concrete_function(left),
    }
    tf.saved_model.save(module, folder, signatures=signatures)


def _flat(folder):
    """The commonest CNN. Its biases are still all 0, and `Flatten` fixes the size of an example."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    base = [layers.Conv2D(2, 3, name="conv"), layers.MaxPooling2D(name="pool")]
    stack = [keras.Sequential(base, name="base"), layers.Flatten(), layers.Dense(3, name="head")]
    image = keras.Input((6, 6, 3), name="image")
    keras.Sequential([image, *stack], name="net").export(folder, verbose=False)


def _tf1(build):
    """Return a builder of a model without an object graph. `build` gives inputs and outputs."""

    def save(folder):
        import tensorflow as tf

        v1 = tf.compat.v1
        with v1.Graph().as_default(), v1.Session() as session, tempfile.TemporaryDirectory() as tmp:
            inputs, outputs = build(tf, Path(tmp))
            session.run(v1.global_variables_initializer())
            v1.saved_model.simple_save(session, folder, inputs, outputs, v1.tables_initializer())

    return save


def _tf1_cnn(tf, scratch):
    def variable(name, *shape):
        return tf.compat.v1.get_variable(name, initializer=_floats(*shape), use_resource=False)

    image = tf.compat.v1.placeholder(tf.float32, [None, 6, 6, 3], name="image")
    x = tf.nn.conv2d(image, variable("conv/kernel", 3, 3, 3, 4), 1, "SAME", name="conv/Conv2D")
    statistics = (variable(f"norm/{name}", 4) for name in ("gamma", "beta", "mean", "variance"))
    x = tf.compat.v1.nn.fused_batch_norm(x, *statistics, is_training=False, name="norm/fused")[0]
    x = tf.reduce_mean(tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "VALID"), [1, 2])
    logits = tf.nn.bias_add(x @ variable("fc/kernel", 4, 2), variable("fc/bias", 2), name="fc/out")
    tf.compat.v1.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_sum(logits))
    return {"image": image}, {"logits": logits, "scores": tf.nn.softmax(logits)}


def _tf1_flat(tf, scratch):
    """A `Reshape` whose -1 stands for the batch size."""
    image = tf.compat.v1.placeholder(tf.float32, [None, 6, 6, 3], name="image")
    flat = tf.reshape(tf.nn.max_pool2d(image, 2, 2, "VALID"), [-1, 27], name="flat")
    return {"image": image}, {"scores": flat @ _floats(27, 2)}


def _tf1_text(tf, scratch):
    """A table from an asset, and a branch made of `Switch` and `Merge`."""
    v1, index = tf.compat.v1, tf.lookup.TextFileIndex
    (scratch / "words.txt").write_text("red\ngreen\nblue\n")
    lines = tf.lookup.TextFileInitializer(
        str(scratch / "words.txt"), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    words = v1.placeholder(tf.string, [None], name="words")
    embedding = v1.get_variable("net/embedding", initializer=_floats(4, 2), use_resource=True)
    x = tf.tanh(tf.gather(embedding, v1.lookup.StaticHashTable(lines, 3).lookup(words)))
    is_training = v1.placeholder_with_default(False, [], name="is_training")
    kept, dropped = tf.raw_ops.Switch(data=x, pred=is_training)
    return {"words": words}, {"vectors": tf.raw_ops.Merge(inputs=[kept + 1, dropped * 2])[0]}


BUILDERS = {
    **models.BUILDERS,
    **{name: more_models.BUILDERS[name] for name in ("pair", "tf1_table")},
    "shared": _shared,
    "flat": _flat,
    "tf1_flat": _tf1(_tf1_flat),
    "tf1_cnn": _tf1(_tf1_cnn),
    "tf1_text": _tf1(_tf1_text),
}
REQUESTS = {
    **models.REQUESTS,
    **more_models.REQUESTS,
    "shared": {"left": _floats(2, 3), "right": _floats(2, 3)[::-1] - 0.5},
    **{name: {"image": _floats(2, 6, 6, 3)} for name in ("flat", "tf1_cnn", "tf1_flat")},
    "tf1_text": models.REQUESTS["text"],
}
