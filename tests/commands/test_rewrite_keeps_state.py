"""A rewritten checkpoint keeps all that it was not told to drop, as its real consumer sees it."""

import os
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import tflsp
from tests.windows import needs_symbolic_links
from tflsp.checkpoint.key_names import optimizer_keys_by_name
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.checkpoint.writer import copy_checkpoint

VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def new_state(tf):
    class Pair(tf.__internal__.tracking.Trackable):
        """It stores two tensors under one attribute, whose name is empty."""

        def __init__(self):
            self.parts = {"left": tf.Variable(0), "right": tf.Variable(0)}

        def _serialize_to_tensors(self):
            return {name: part.read_value() for name, part in self.parts.items()}

        def _restore_from_tensors(self, restored_tensors):
            for name, part in self.parts.items():
                part.assign(restored_tensors[name])

    from tensorflow.python.distribute.sharded_variable import ShardedVariable

    lookup = tf.lookup.experimental
    return tf.train.Checkpoint(
        table=lookup.MutableHashTable(tf.string, tf.float32, -1.0),
        dense=lookup.DenseHashTable(tf.int64, tf.int64, -1, empty_key=-2, deleted_key=-3),
        data=iter(tf.data.Dataset.range(9)),
        generator=tf.random.Generator.from_seed(1),
        sharded=ShardedVariable([tf.Variable([0.0, 0.0]), tf.Variable([0.0])]),
        pair=Pair(),
        Lion=tf.Variable(0.0),
    )


def observed(tf, state):
    return {
        "table": state.table.lookup(["a"]).numpy().tolist(),
        "dense": state.dense.lookup(tf.constant([7], tf.int64)).numpy().tolist(),
        "data": int(next(state.data)),
        "generator": state.generator.normal([2]).numpy().tolist(),
        "sharded": tf.convert_to_tensor(state.sharded).numpy().tolist(),
        "pair": int(state.pair.parts["right"]),
        "Lion": float(state.Lion),
    }


@pytest.fixture(scope="module")
def trained(tf, tmp_path_factory):
    """A checkpoint with every kind of state and an optimizer, and what restoring it gives."""
    state = new_state(tf)
    state.table.insert(["a"], [5.0])
    state.dense.insert(tf.constant([7], tf.int64), tf.constant([8], tf.int64))
    next(state.data), next(state.data), state.generator.normal([5])
    state.sharded.assign([1.0, 2.0, 3.0])
    state.pair.parts["right"].assign(4)
    state.opt = tf.compat.v1.train.AdamOptimizer()
    state.opt.apply_gradients([(tf.constant(1.0), state.Lion)])
    return state.write(str(tmp_path_factory.mktemp("trained") / "ckpt")), observed(tf, state)


@pytest.mark.parametrize("flags", [[], ["--drop-optimizer"]])
def test_every_kind_of_state_is_restored(tf, trained, cli, tmp_path, flags):
    source, expected = trained
    run = cli("rewrite-checkpoint", source, tmp_path / "out", *flags)
    assert run.status == 0
    assert run.out.count("drop ") == 4 * len(flags), "two slots and two counters"
    state = new_state(tf)
    status = state.read(str(tmp_path / "out")).expect_partial()
    status.assert_consumed() if flags else status.assert_existing_objects_matched()
    assert observed(tf, state) == expected


def test_state_follows_its_renamed_object(tf, trained, tmp_path):
    source, expected = trained
    tflsp.rewrite_checkpoint(source, tmp_path / "out", rename=r"^(\w+)/=new_\1/")
    state = new_state(tf)
    renamed = tf.train.Checkpoint(**{f"new_{name}": getattr(state, name) for name in expected})
    renamed.read(str(tmp_path / "out")).expect_partial().assert_existing_objects_matched()
    assert observed(tf, state) == expected


@pytest.mark.parametrize("flag", ["--drop=^table.*-keys", r"--rename=^table(.*-keys)=other\1"])
def test_half_of_a_table_is_refused(trained, cli, tmp_path, flag):
    run = cli("rewrite-checkpoint", trained[0], tmp_path / "out", flag)
    assert (run.status, "together" in run.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_copy_without_a_table_restores_the_rest(tf, trained, tmp_path):
    source, expected = CheckpointReader(trained[0]), trained[1]
    table = [key for key in source.tensors if key.startswith("table/")]
    copy_checkpoint(source, tmp_path / "new/out", table)
    state = new_state(tf)
    state.read(str(tmp_path / "new/out")).expect_partial()
    assert observed(tf, state) == {**expected, "table": [-1]}
    assert CheckpointReader(tmp_path / "new/out").tensors.keys() == source.tensors.keys() - {*table}


def test_a_keras_optimizer_is_dropped_under_any_name(tf, tmp_path):
    def build():
        layers = [tf.keras.Input([2]), tf.keras.layers.BatchNormalization()]
        model = tf.keras.Sequential(layers)
        model.iterations = tf.Variable(0)
        return model

    model, adam = build(), tf.keras.optimizers.Adam()
    adam.apply_gradients([(tf.ones(2), weight) for weight in model.trainable_variables])
    model(np.float32([[1, 2], [3, 5]]), training=True)
    source = tf.train.Checkpoint(net=model, adam=adam).write(str(tmp_path / "old"))
    report = tflsp.rewrite_checkpoint(source, tmp_path / "out", drop_optimizer=True)
    assert len(report.keys) == 6, "four weights, the counter and the object graph"
    restored = build()
    tf.train.Checkpoint(net=restored).read(str(tmp_path / "out")).expect_partial()
    np.testing.assert_array_equal(restored.get_weights(), model.get_weights())


def test_a_weight_in_a_scope_named_like_an_optimizer_stays():
    weights = ["Lion/kernel", "optimizer/global_step", "dense/kernel"]
    weights.append(f"optimizer/_trainable_variables/0{VALUE}")
    state = ["Lion/kernel/Adam", "Adam/m/dense/kernel", "beta1_power", f"optimizer/iter{VALUE}"]
    assert optimizer_keys_by_name([*weights, *state]) == state


@pytest.mark.parametrize("between", ["copy.safetensors", "copy.npz", "model.ckpt"])
def test_safetensors_keep_their_metadata_and_every_dtype(tmp_path, between):
    dtypes = "bool int8 uint16 float16 int32 float32 complex64 uint64 float64".split()
    arrays = {f"é/{dtype}": np.arange(3).astype(dtype) for dtype in dtypes}
    arrays |= {"scalar": np.array(2.5, "f"), "empty": np.zeros([0, 2], "f")}
    metadata = {"format": "pt", "license": "café"}
    save_file(arrays, tmp_path / "in.safetensors", metadata)
    tflsp.rewrite_checkpoint(tmp_path / "in.safetensors", tmp_path / between, rename="^=x/")
    report = tflsp.rewrite_checkpoint(tmp_path / between, out := tmp_path / "out.safetensors")
    assert safe_open(out, "np").metadata() == metadata
    found = load_file(out)
    assert sorted(found) == list(report.keys) == sorted(f"x/{key}" for key in arrays)
    for key, array in arrays.items():
        np.testing.assert_array_equal(found[f"x/{key}"], array, strict=True)


def test_an_archive_drops_nothing_but_the_object_graph(tf, trained, cli, tmp_path):
    run = cli("rewrite-checkpoint", trained[0], tmp_path / "a.npz")
    assert (run.status, "is variant" in run.err, "--drop" in run.err) == (2, True, True)
    source = tf.train.Checkpoint(w=tf.Variable([1], dtype="bfloat16")).write(str(tmp_path / "b"))
    assert "--cast float32" in cli("rewrite-checkpoint", source, tmp_path / "a.npz").err
    assert not (tmp_path / "a.npz").exists()
    assert tflsp.rewrite_checkpoint(source, tmp_path / "a.safetensors").keys == (f"w{VALUE}",)


@pytest.mark.parametrize(
    "link",
    [os.link, *(pytest.param(link, marks=needs_symbolic_links) for link in (os.symlink, None))],
)
def test_a_model_that_shares_its_weights_by_links_stays_as_it_is(tf, tmp_path, link):
    module = tf.Module()
    module.w = tf.Variable(0.1)
    source, copy = tmp_path / "source", tmp_path / "copy"
    tf.saved_model.save(module, str(source))
    shutil.copytree(source, copy, copy_function=link or shutil.copy)
    if link is None:
        shutil.rmtree(copy / "variables")
        (copy / "variables").symlink_to(source / "variables")
    if link is not os.link:
        with pytest.raises(tflsp.TflspError, match="is the input"):
            tflsp.rewrite_checkpoint(copy, source / "variables/variables")
    with pytest.raises(tflsp.TflspError, match="is the input"):
        tflsp.rewrite_checkpoint(copy, copy / "variables/variables")
    tflsp.rewrite_checkpoint(source, copy / "variables/variables", cast="float64")
    stored = (tflsp.CheckpointReader(model).get_tensor(f"w{VALUE}") for model in (source, copy))
    assert [value.dtype for value in stored] == ["float32", "float64"]
    assert (source / "fingerprint.pb").exists() and not (copy / "fingerprint.pb").exists()
