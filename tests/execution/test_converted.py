"""`run --against` a `.tflite` or an `.onnx` file, as the real converters write them."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import tflsp
from tests.execution.converted_copies import (
    cnn,
    export_and_convert,
    to_onnx,
    to_tflite,
    with_random_weights,
)
from tests.execution.seeded_conversions import MODELS, outcomes
from tests.extras import needs_extras
from tests.windows import needs_symbolic_links

pytestmark = [needs_extras("onnx", "litert"), pytest.mark.slow]
IMAGES = np.random.default_rng(0).random((16, 1, 8, 8, 3), "float32")


@pytest.fixture(scope="module")
def originals(tf, tmp_path_factory):
    folders = {build.__name__: tmp_path_factory.mktemp("models") / "net" for build in MODELS}
    for build in MODELS:
        export_and_convert(tf, with_random_weights(build(tf.keras)), folders[build.__name__])
    return folders


@pytest.fixture(scope="module")
def int8(tf, originals):
    return to_tflite(
        tf,
        originals["cnn"],
        originals["cnn"].with_name("int8.tflite"),
        optimizations=[tf.lite.Optimize.DEFAULT],
        representative_dataset=lambda: ([image] for image in IMAGES),
        inference_input_type=tf.int8,
        inference_output_type=tf.int8,
    )


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_an_unchanged_conversion_agrees(originals, name, suffix):
    report = tflsp.run(originals[name], against=originals[name].with_suffix(suffix))
    assert report.agreements["output_0"].agrees and report.first_divergence is None


@pytest.mark.parametrize("seed", range(6))
def test_a_seeded_change_is_found_in_its_layer(tf, originals, seed, tmp_path):
    found = dict(outcomes(tf, originals, seed, tmp_path))
    assert found["onnx"] == "alone" and found["tflite"] in ("alone", "in a group of 3")


def test_fused_layers_are_named_together_and_the_growth_is_shown(tf, originals, tmp_path, cli):
    model = with_random_weights(cnn(tf.keras))
    model.get_layer("norm").epsilon = 0.5
    copies = export_and_convert(tf, model, tmp_path / "changed")
    status, out, err = cli("run", originals["cnn"], "--against", copies["tflite"])
    assert status == 1 and 'the cause is in it or in "net/stem" or "net/norm"' in out
    assert "2 layers could not be paired" in err
    rows = [line.split()[0] for line in out.partition("relative\n")[2].splitlines()]
    assert rows == [f"net/{layer.name}" for layer in model.layers[3:]]
    # ONNX has this tensor with its channels first, and with as many channels as rows.
    found = tflsp.run(originals["cnn"], against=copies["onnx"]).first_divergence
    norm = tf.keras.Model(model.input, model.get_layer("norm").output)
    changed = norm(IMAGES[0])
    model.get_layer("norm").epsilon = 1e-3
    given = tflsp.run(originals["cnn"], {"image": IMAGES[0]}, against=copies["onnx"])
    assert '"net/norm" differs' in found.message and found.unpaired == []
    expected = np.abs(changed - norm(IMAGES[0])).max()
    assert given.first_divergence.difference.largest == pytest.approx(expected, rel=1e-3)


def test_an_input_with_its_channels_first_is_transposed(originals, tmp_path):
    copy = to_onnx(originals["cnn"], tmp_path / "M.ONNX", "--inputs-as-nchw=image:0")
    report = tflsp.run(originals["cnn"], against=copy)
    assert report.is_sound and any("channels first" in note for note in report.notes)


def test_an_int8_model_lists_its_layers_by_added_error(originals, int8, cli):
    status, out, _ = cli("run", originals["cnn"], "--against", int8, "--format=json")
    errors = json.loads(out)["added_errors"]
    added = [entry["added"] for entry in errors]
    assert status == 0 and added == sorted(added, reverse=True)
    assert all(0 < entry["error"] < 0.1 for entry in errors)
    assert ["net/stem", "net/norm", "net/relu"] in [entry["layers"] for entry in errors]


def test_a_given_input_outside_the_calibrated_range_differs_and_says_why(originals, int8):
    report = tflsp.run(originals["cnn"], {"image": IMAGES[0] * 255}, against=int8)
    assert report.status == 1 and any('clips "image" to 0 … 1' in note for note in report.notes)
    assert report.added_errors[0].layers[0].name == "net/stem"


@pytest.mark.parametrize("layout", ["QDQ", "QOperator"])
def test_the_layer_with_a_wrong_scale_adds_the_most_error(originals, tmp_path, layout):
    import onnx
    from onnxruntime import quantization

    feeds = ({"image": image} for image in IMAGES)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    source, copy = originals["cnn"].with_suffix(".onnx"), tmp_path / "int8.onnx"
    options = {"activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(source, copy, reader, quantization.QuantFormat[layout], **options)
    sound = tflsp.run(originals["cnn"], against=copy)
    assert sound.is_sound and len(sound.added_errors) >= 8
    assert all(0 < entry.error < 0.1 for entry in sound.added_errors)
    kernel = next(n.input[1] for n in onnx.load(source).graph.node if "hidden/MatMul" in n.name)
    model = onnx.load(copy)
    scale = next(t for t in model.graph.initializer if t.name == f"{kernel}_scale")
    scale.CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(scale) * 0.8, scale.name)
    )
    onnx.save(model, copy)
    worst = tflsp.run(originals["cnn"], against=copy).added_errors[0]
    assert worst.layers[-1].name == "net/hidden" and worst.added > 0.1


def test_float16_weights_get_the_tolerance_of_16_bits(tf, originals, tmp_path):
    options = {
        "optimizations": [tf.lite.Optimize.DEFAULT],
        "target_spec": tf.lite.TargetSpec(supported_types=[tf.float16]),
    }
    copy = to_tflite(tf, originals["cnn"], tmp_path / "half.tflite", **options)
    report = tflsp.run(originals["cnn"], {"image": IMAGES[0]}, against=copy)
    assert report.is_sound and report.added_errors is None
    limit = 0.02 * report.values["output_0"].max()
    assert f"(tolerance {limit:.3g})" in report.agreements["output_0"].finding


def test_a_select_tf_op_is_not_loaded(tf, originals, tmp_path):
    erf = tf.function(tf.math.erf).get_concrete_function(tf.TensorSpec([2]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([erf], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
    (tmp_path / "m.tflite").write_bytes(converter.convert())
    with pytest.raises(tflsp.TflspError, match=r'"FlexErf".*, which tflsp does not load'):
        tflsp.run(originals["cnn"], against=tmp_path / "m.tflite")


@pytest.mark.parametrize(
    "location",
    ["weights", "../weights", "absolute", pytest.param("link", marks=needs_symbolic_links)],
)
def test_external_data_is_read_only_from_the_folder_of_the_file(originals, tmp_path, location):
    import onnx

    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    model = onnx.load(originals["cnn"].with_suffix(".onnx"))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=100)
    if location == "weights":
        assert tflsp.run(originals["cnn"], against=path).is_sound
        return
    outside = path.with_name("weights").rename(tmp_path / "weights")
    if location == "link":
        path.with_name("link").symlink_to(outside)
    for entry in (e for t in model.graph.initializer for e in t.external_data):
        if entry.key == "location":
            entry.value = str(outside) if location == "absolute" else location
    path.write_bytes(model.SerializeToString())
    with pytest.raises(tflsp.TflspError, match="outside its folder"):
        tflsp.run(originals["cnn"], against=path)


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
@pytest.mark.parametrize("length", [0, 500])
def test_a_damaged_file_is_named(originals, tmp_path, cli, suffix, length):
    path = tmp_path / f"cut{suffix}"
    path.write_bytes(originals["cnn"].with_suffix(suffix).read_bytes()[:length])
    status, _, err = cli("run", originals["cnn"], "--against", path)
    assert status == 2 and f"cannot load {path}" in err


def test_a_chosen_layer_is_not_taken_for_the_only_output(originals):
    with pytest.raises(tflsp.TflspError, match="has none of the outputs"):
        copy = originals["cnn"].with_suffix(".onnx")
        tflsp.run(originals["cnn"], outputs=["net/hidden"], against=copy)


def test_the_view_marks_a_run_against_a_copy(originals, int8, tmp_path, cli):
    np.save(tmp_path / "x.npy", IMAGES[0] * 255)
    options = ("--run", "--against", int8, f"--input=image={tmp_path / 'x.npy'}")
    _, _, err = cli("view", originals["cnn"], *options, "--output", tmp_path / "page.html")
    assert 'first divergence: the layer "net/relu" adds the most error' in err
