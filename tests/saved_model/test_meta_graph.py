import pytest

from tflsp.errors import TflspError
from tflsp.graph.reading import read_model
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.meta_graph import meta_graph_of


@pytest.mark.parametrize("name", ["cnn", "text"])
def test_both_descriptions_say_what_the_loader_finds(tf, saved_models, name):
    meta = meta_graph_of(read_model(saved_models[name]).graphs[0])
    loaded = tf.saved_model.load(str(saved_models[name]))
    assert set(meta.signatures) == set(meta.object_graph.signatures) == set(loaded.signatures)
    assert meta.tensorflow_version == tf.__version__
    for key, function in loaded.signatures.items():
        described, signature = meta.object_graph.signatures[key], meta.signature(key)
        inputs, outputs = function.structured_input_signature[1], function.structured_outputs
        assert list(described.input_keys) == list(signature.inputs) == sorted(inputs)
        assert list(described.output_keys) == list(signature.outputs) == sorted(outputs)
        assert len(described.bound_inputs) == len(function.captured_inputs)


def test_assets_are_found_in_the_folder(saved_models):
    model = read_model(saved_models["text"])
    [asset] = meta_graph_of(model.graphs[0]).assets
    folder = folder_of(model)
    assert folder.asset(asset.filename).read_text() == "red\ngreen\nblue\n"
    assert folder.holds(folder.asset(asset.filename))
    assert not folder.holds(folder.asset("../../elsewhere.txt"))


def test_an_unknown_signature_is_refused_with_those_that_exist(saved_models):
    meta = meta_graph_of(read_model(saved_models["cnn"]).graphs[0])
    assert meta.signature().key == "serving_default"
    with pytest.raises(TflspError, match=r'no signature "predict".*"serve" and "serving_default"'):
        meta.signature("predict")
