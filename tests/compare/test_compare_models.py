"""`diff --model`, on exports of Keras and of `tf.Module`s."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tflsp
from tests.cli.repositories import git
from tests.saved_model.models import cnn_model
from tests.windows import needs_git
from tflsp.syntax.schema import protos


def found(old, new):
    return [(change.kind, change.node) for change in tflsp.diff(old, new, model=True).changes]


def messages(old, new):
    return [change.message for change in tflsp.diff(old, new, model=True).changes]


@pytest.fixture(scope="module")
def chain(tf, tmp_path_factory):
    """Exports unnamed `Dense` layers of one size, each with weights that follow from its seed."""
    import keras

    def export(*seeds):
        model = keras.Sequential([keras.Input((4,))])
        for seed in seeds:
            kernel = keras.initializers.GlorotUniform(seed)
            model.add(keras.layers.Dense(4, "relu", kernel_initializer=kernel))
        folder = tmp_path_factory.mktemp("chain")
        model.export(folder, verbose=False)
        return folder, model

    return export


@pytest.fixture(scope="module")
def three_layers(chain):
    return chain(1, 2, 3)[0]


@pytest.fixture
def module(tf, tmp_path_factory):
    """Exports `function(variable, x)` as a signature."""

    def export(function, value=(1.0, 2.0), key="x"):
        root = tf.Module()
        root.scale = tf.Variable(value, name="scale")
        root.serve = tf.function(
            lambda x: function(root.scale, x), [tf.TensorSpec([2], name=key)], autograph=False
        )
        folder = tmp_path_factory.mktemp("module")
        tf.saved_model.save(root, str(folder), signatures=root.serve)
        return folder

    return export


def test_a_second_export_in_one_process_is_no_change(cli, chain, three_layers):
    again, _ = chain(1, 2, 3)
    assert cli("diff", three_layers, again).status == 1
    run = cli("diff", "--model", three_layers, again)
    assert (run.status, run.out) == (0, "Models are equal.\n")
    assert "keras_tensor" in run.err


@pytest.mark.slow
def test_an_export_by_another_process_is_no_change(saved_models, tmp_path):
    script = (
        "import sys; from tests.saved_model.models import BUILDERS as B; B['lstm'](sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True)
    assert found(saved_models["lstm"], tmp_path) == []


def test_one_changed_activation_is_one_change(cli, saved_models, tmp_path):
    import keras

    model = cnn_model()
    model.get_layer("conv2").activation = keras.activations.tanh
    model.export(tmp_path, verbose=False)
    run = cli("diff", "--model", saved_models["cnn"], tmp_path, "--format=json")
    [change] = json.loads(run.out)["changes"]
    assert (run.status, change["kind"], change["old"], change["new"]) == (1, "op", "Relu", "Tanh")
    assert re.fullmatch(r"net(_\d+)?/conv2(_\d+)?", change["node"])


@pytest.mark.parametrize("position", [0, 2])
def test_one_inserted_layer_is_listed_as_that_layer(chain, three_layers, position):
    seeds = [1, 2, 3]
    seeds.insert(position, 9)
    longer, model = chain(*seeds)
    [(kind, name)] = found(three_layers, longer)
    assert kind == "added"
    assert re.fullmatch(rf"{model.layers[position].name}(_\d+)?", name.rpartition("/")[2])
    assert found(longer, three_layers) == [("removed", name)]


def test_weights_get_a_line_for_each_layer_with_the_largest_difference(saved_models, tmp_path):
    model = cnn_model()
    for name, step in (("conv", 0.25), ("classes", 2)):
        layer = model.get_layer(name)
        layer.kernel.assign(layer.kernel + step)
        layer.bias.assign(layer.bias + step / 2)
    model.export(tmp_path, verbose=False)
    lines = messages(saved_models["cnn"], tmp_path)
    pattern = r'weights of layer ".*/([a-z]+).*: "kernel" and "bias", largest difference (.*)'
    parts = [re.fullmatch(pattern, line).groups() for line in lines]
    assert parts == [("conv", "0.25"), ("classes", "2")]


def test_layers_come_before_signatures_and_weights(tf, module):
    old = module(lambda scale, x: {"y": tf.nn.relu(x * scale)})
    new = module(lambda scale, x: {"y": tf.tanh(x * scale)}, (1.0, 3.0), key="pixels")
    assert [kind for kind, _ in found(old, new)] == ["op", "signature", "weights"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (lambda scale, x: x - scale, lambda scale, x: scale - x),
        (lambda scale, x: x * 2, lambda scale, x: x * 3),
        (lambda scale, x: {"a": x + 1, "b": -x}, lambda scale, x: {"a": -x, "b": x + 1}),
        (lambda scale, x: (x + 1) - (x * x), lambda scale, x: (x * x) - (x + 1)),
    ],
)
def test_a_changed_result_is_a_change(module, old, new):
    assert found(module(old), module(new))


def test_a_variable_that_is_an_output_is_compared(module):
    old, new = (module(lambda scale, _: scale.read_value(), (1.0, last)) for last in (2.0, 2.5))
    assert messages(old, new) == [
        'weights of layer "output_0" changed: "scale", largest difference 0.5'
    ]


def test_a_change_inside_a_loop(tf, module):
    def looping(step):
        return lambda scale, x: tf.while_loop(lambda y: y[0] < 9, lambda y: [step(y * scale)], [x])

    assert messages(module(looping(tf.exp)), module(looping(tf.square))) == [
        'layer "while": op changed from Exp to Square'
    ]


def test_large_constants_are_compared_by_value(module):
    def with_constant(last):
        values = np.ones((2, 4000), "f")
        values[-1, -1] = last
        return module(lambda _, x: x[None] @ values)

    [line] = messages(with_constant(1.5), with_constant(4.5))
    assert line.endswith("largest difference 3")


def test_a_frozen_graph_has_the_same_layers_and_weights(module):
    source = module(lambda scale, x: {"y": -(x * scale)})
    frozen = tflsp.freeze(source, signature="serving_default")
    assert messages(source, frozen) == ['signature "serving_default" removed']


def test_a_changed_asset(saved_models, tmp_path):
    copy = saved_models.copy("text", tmp_path)
    (copy / "assets/vocabulary.txt").write_text("green\nred\nblue\n")
    assert found(saved_models["text"], copy) == [("asset", "vocabulary.txt")]


@pytest.mark.parametrize("part", ["variables", "assets"])
def test_models_with_unreadable_files_are_not_called_equal(cli, saved_models, tmp_path, part):
    copy = saved_models.copy("text", tmp_path)
    shutil.rmtree(copy / part)
    run = cli("diff", "--model", saved_models["text"], copy)
    assert (run.status, run.out) == (255, "")
    assert part in run.err
    [change] = tflsp.diff(saved_models["text"], copy).changes
    assert change.kind == {"variables": "weights", "assets": "asset"}[part]
    assert tflsp.diff(copy, shutil.copytree(copy, tmp_path / "again")).equal


def test_plain_diff_lists_a_renamed_signature(cli, saved_models, tmp_path):
    renamed = "rename_signature(old_name=serving_default, new_name=embed)"
    tflsp.transform(saved_models["text"], renamed).save(tmp_path / "new")
    run = cli("diff", saved_models["text"], tmp_path / "new")
    assert run.status == 1
    assert all(f"signature {x}" in run.out for x in ('"embed" added', '"serving_default" removed'))
    assert "also differ in their object graph" in run.err

    old, new = (folder / "saved_model.pb" for folder in (saved_models["text"], tmp_path / "new"))
    run = cli("diff", "--git-driver", "saved_model.pb", old, "0", "100644", new, "0", "100644")
    assert 'signature "embed" added' in run.out
    assert "values of variables and the content of assets were not compared" in run.err


@needs_git
def test_a_folder_at_a_revision_has_its_weights_and_assets(
    cli, saved_models, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    copy = saved_models.copy("text", tmp_path)
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    assert cli("diff", "--model", "text", "--revision", "HEAD") == (0, "Models are equal.\n", "")
    (copy / "assets/vocabulary.txt").write_text("red\n")
    run = cli("diff", "--model", "text", "--revision", "HEAD")
    assert 'asset "vocabulary.txt" changed from 15 to 4 bytes' in run.out
    assert cli("diff", "text", "--revision", "HEAD").out == run.out


@needs_git
def test_a_checkpoint_at_a_revision(tf, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bias = tf.Variable([1.0, 2.0])
    # Its state file has an absolute path, which must not lead back to today's files.
    checkpoint = tf.train.Checkpoint(bias=bias)
    checkpoint.save(str(tmp_path / "run/ckpt"))
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    assert cli("diff", "run", "--revision", "HEAD") == (0, "Checkpoints are equal.\n", "")
    bias.assign([1.0, 2.5])
    checkpoint.save(str(tmp_path / "run/ckpt"))
    assert "largest difference 0.5" in cli("diff", "run", "--revision", "HEAD").out
    assert "git has no checkpoint" in cli("diff", "run/ckpt-2", "--revision", "HEAD").err
    checkpoint.write("run/ckpt-1")
    assert "largest difference 0.5" in cli("diff", "run/ckpt-1.index", "--revision", "HEAD").out


def test_a_renamed_argument_is_one_change(cli, tmp_path):
    text = """library { function {
      signature { name: "f" input_arg { name: "ARG" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT } }
      node_def { name: "a" op: "Neg" input: "ARG" }
      node_def { name: "b" op: "Abs" input: "ARG" }
      ret { key: "y" value: "ARG" }
    } }"""  # noqa: E501
    for name in ("unknown_5", "kernel"):
        (tmp_path / name).write_text(text.replace("ARG", name))
    [change] = tflsp.diff(tmp_path / "unknown_5", tmp_path / "kernel").changes
    assert change.message == 'in function "f": renamed argument "unknown_5" to "kernel"'


def test_the_git_driver_on_the_files_of_a_saved_model(cli, saved_models):
    def driver(name):
        old, new = (saved_models[model] / name for model in ("text", "cnn"))
        return cli("diff", "--model", "--git-driver", name, old, "0", "100644", new, "0", "100644")

    run = driver("saved_model.pb")
    assert "added layer" in run.out
    assert "values of variables and the content of assets were not compared" in run.err
    assert driver("fingerprint.pb").out.splitlines()[1:] == [
        "Binary files a/fingerprint.pb and b/fingerprint.pb differ"
    ]


def test_an_asset_outside_the_model_is_never_looked_at(cli, saved_models, tmp_path, monkeypatch):
    """Such a path could name a Windows share. This one is local, so that a failure is harmless."""
    copy = shutil.copytree(saved_models["text"], tmp_path / "model")
    message = protos.SavedModel.FromString((copy / "saved_model.pb").read_bytes())
    message.meta_graphs[0].asset_file_def[0].filename = str(tmp_path / "elsewhere.txt")
    (copy / "saved_model.pb").write_bytes(message.SerializeToString())
    looked_at, stat = [], os.stat

    def recording_stat(path, **options):
        looked_at.append(str(path))
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", recording_stat)
    assert "lies outside assets/" in cli("check", copy).out
    assert cli("diff", "--model", copy, copy).status == 0
    assert any(path.endswith("variables.index") for path in looked_at)
    assert not any(path.endswith("elsewhere.txt") for path in looked_at)
