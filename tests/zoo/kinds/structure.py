"""Modules with each sort of function, control flow, nesting and signature."""

import os
import tempfile

import tensorflow as tf

from tests.zoo.kinds.saving import IDS, X, save, traced, weights


class Dense(tf.Module):
    def __init__(self, seed, name=None):
        super().__init__(name)
        self.kernel = tf.Variable(weights(3, 3, seed=seed), name="kernel")
        self.offset = tf.constant(weights(3, seed=seed))

    @tf.function(input_signature=[X], autograph=False)
    def __call__(self, x):
        return tf.tanh(x @ self.kernel + self.offset)


def branches(folder, twin):
    layers = [Dense(seed) for seed in range(3)]

    def serve(x):
        y = tf.cond(tf.reduce_max(x) > 0, lambda: layers[twin](x), lambda: -x)
        cases = [lambda layer=layer: layer(y) for layer in layers]
        return {"y": tf.switch_case(tf.shape(x)[0] % 3, cases)}

    save(folder, serve, X, layers=layers)


def loops(folder, twin):
    layer = Dense(0)

    def serve(x):
        def step(count, y, history):
            return count + 1, layer(y), history.write(count, y)

        start = 0, x, tf.TensorArray(tf.float32, 0, dynamic_size=True)
        history = tf.while_loop(lambda count, *_: count < 3 + twin, step, start)[2].stack()
        sums = tf.map_fn(lambda rows: tf.scan(tf.add, rows), history)
        return {"y": tf.reduce_sum(sums, 0)}

    save(folder, serve, X, layer=layer)


def assertion(folder, twin):
    def serve(x):
        tf.debugging.assert_less(tf.shape(x)[0], 1000)
        tf.debugging.Assert(tf.size(x) > 0, ["the batch is empty"])
        return {"y": tf.debugging.check_numerics(x + twin, "x")}

    save(folder, serve, X)


def compiled(folder, twin):
    kernel = tf.Variable(weights(3, 2))
    layer = traced(lambda x: (tf.sin if twin else tf.tanh)(x @ kernel), X, jit_compile=True)
    save(folder, lambda x: {"y": layer(x)}, X, kernel=kernel, layer=layer)


def custom_gradient(folder, twin):
    """The gradient is saved as a function, which captures a tensor of the forward one."""
    scale = tf.Variable(weights(3))

    @tf.custom_gradient
    def softplus(x):
        power = tf.exp(x)
        return tf.math.log(1 + twin + power), lambda upstream: upstream * (1 - 1 / (1 + power))

    options = tf.saved_model.SaveOptions(experimental_custom_gradients=True)
    save(folder, lambda x: {"y": softplus(x * scale)}, X, options=options, scale=scale)


def input_gradient(folder, twin):
    layer = Dense(twin)

    def serve(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return {"saliency": tape.gradient(y, x)}

    save(folder, serve, X, layer=layer)


def nested_modules(folder, twin):
    inner = tf.Module()
    inner.layers = {"first": Dense(0), "rest": (Dense(1), [Dense(2)])}
    first, (second, [third]) = inner.layers["first"], inner.layers["rest"]
    last = second if twin else first
    save(folder, lambda x: {"y": last(third(second(first(x))))}, X, inner=inner, tied=first)


def resaved(folder, twin):
    """A loaded model with a table, inside a new one."""
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [1.0, 1.0, 1.0])
    table.insert(tf.constant([1], tf.int64), weights(1, 3, seed=twin))
    layer, head = Dense(0), Dense(1)
    with tempfile.TemporaryDirectory() as scratch:
        save(scratch, lambda ids: {"y": layer(table.lookup(ids))}, IDS, table=table, layer=layer)
        base = tf.saved_model.load(scratch)
        save(folder, lambda ids: {"y": head(base.serve(ids)["y"])}, IDS, base=base, head=head)


def several_signatures(folder, twin):
    """None is the default, two share a function, and one has no inputs. Only that one differs."""
    module = tf.Module()
    module.layer = Dense(0)
    module.encode = traced(lambda x: {"y": module.layer(x)}, X)
    module.describe = traced(lambda: {"version": tf.constant(1 + twin)})
    signatures = {"encode": module.encode, "encode/v2": module.encode, "describe": module.describe}
    tf.saved_model.save(module, folder, signatures)


def polymorphic_function(folder, twin):
    """A function with several traces, saved with an alias and with debugging information."""
    layer = Dense(0)
    apply = tf.function(lambda x, negate=False: -layer(x) if negate else layer(x), autograph=False)
    for negate in (False, True):
        apply.get_concrete_function(X, negate)
    options = tf.saved_model.SaveOptions(save_debug_info=True, function_aliases={"apply": apply})
    save(folder, lambda x: {"y": apply(x, bool(twin))}, X, options=options, layer=layer, f=apply)


def no_signature(folder, twin):
    tf.saved_model.save(Dense(twin), folder, signatures={})


def names_outside_ascii(folder, twin):
    module = tf.Module()
    module.größe = tf.Variable(weights(3, seed=twin))
    module.layers = {"層 1/a.b": Dense(0)}
    module.serve = traced(lambda x: {"résultat": module.layers["層 1/a.b"](x) * module.größe}, X)
    tf.saved_model.save(module, folder, {"prédire": module.serve})


def wrapped_tf1(folder, twin):
    """A TensorFlow 1 model, loaded and saved again by TensorFlow 2."""
    with tempfile.TemporaryDirectory() as scratch:
        old_folder = os.path.join(scratch, "old")
        tf1_signatures(old_folder, twin)
        old = tf.saved_model.load(old_folder, ["serve"])
        save(folder, lambda x: old.signatures["serving_default"](x=x), X, old=old)


def tf1_signatures(folder, twin):
    """A TensorFlow 1 model, with a partitioned variable and a second meta graph."""
    v1 = tf.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        values = v1.initializers.random_uniform(-1, 1, seed=1 + twin)
        halves = v1.fixed_size_partitioner(2)
        kernel = v1.get_variable("kernel", [3, 2], initializer=values, partitioner=halves)
        scores = tf.nn.softmax(x @ tf.convert_to_tensor(kernel))
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def({"x": x}, {"scores": scores})
        builder = v1.saved_model.Builder(folder)
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(["serve"], {"serving_default": signature})
        builder.save()
