"""`view --run`: ranges, and the first NaN or divergence."""

import numpy as np
import pytest

from tests.saved_model.models import answer_of_load
from tests.view.drawing import by_name, page_model, picture_of
from tflsp.graph.examples import constant, float_node, placeholder

GRAPH = (
    placeholder("x", 2)
    + constant("net/scale", "2, 3", 2)
    + float_node("net/scale/read", "Identity", "net/scale")
    + float_node("net/mul", "Mul", "x", "net/scale/read")
    + float_node("net/log", "Log", "net/mul")
    + float_node("head/neg", "Neg", "net/log")
    + float_node("out", "Identity", "head/neg")
)


@pytest.fixture
def run(cli, tmp_path):
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    return lambda *flags: page_model(cli, tmp_path, tmp_path / "graph.pbtxt", "--run", *flags)


def ranges(entries):
    return {name: e["values"][0]["range"] for name, e in entries.items() if "values" in e}


def findings(entries):
    return {name: e["findings"][0]["title"] for name, e in entries.items() if "findings" in e}


def test_nodes_weights_and_outputs_have_their_ranges(run, tmp_path):
    model = run("--input", "x=[0.5,4]", "--save", tmp_path / "out.npz")
    assert ranges(picture_of(model)) == {
        "x": "0.5 … 4",
        "net/scale": "2 … 3",
        "net/mul": "1 … 12",
        "net/log": "0 … 2.48",
        "head/neg": "-2.48 … -0",
        "out": "-2.48 … -0",
    }
    assert ranges(by_name(model, model["nodes"]))["net/scale/read"] == "2 … 3"
    assert model["run"]["isSound"] and not model["run"]["findings"]
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["out"], -np.log([1, 12]), rtol=1e-6)


def test_the_first_nan_is_marked_and_later_ones_are_not(run):
    model = run("--input", "x=[-1,4]")
    assert findings(picture_of(model)) == {"net/log": "first NaN"}
    assert findings(by_name(model, model["nodes"])) == {"net/log": "first NaN"}
    assert ranges(picture_of(model))["head/neg"] == "NaN"
    [finding] = model["run"]["findings"]
    assert list(picture_of(model))[finding["at"][1]] == "net/log"
    assert "the log of a negative" in finding["message"]


def test_only_what_the_chosen_outputs_need_has_a_range(run):
    picture = picture_of(run("--input", "x=[1,2]", "--outputs", "net/mul"))
    assert set(ranges(picture)) == {"x", "net/scale", "net/mul", "net/mul:0"}


@pytest.mark.parametrize("flags", [(), ("--model",)])
def test_the_first_divergence_is_marked(run, tmp_path, flags):
    (tmp_path / "other.pbtxt").write_text(GRAPH.replace('"Log"', '"Sqrt"'))
    model = run("--input", "x=[0.5,3]", "--against", tmp_path / "other.pbtxt", *flags)
    picture = picture_of(model)
    assert findings(picture) == {"net/log": "first divergence"}
    assert picture["head/neg"]["difference"] == "1"
    assert picture["net/log"].get("change") == ("changed" if flags else None)


def test_a_keras_export_has_a_range_on_every_box_and_weight(cli, saved_models, tmp_path):
    image = np.random.default_rng(0).random((2, 8, 8, 3), "float32")
    np.save(tmp_path / "image.npy", image)
    flags = "--run", "--input", f"image={tmp_path / 'image.npy'}"
    picture = picture_of(page_model(cli, tmp_path, saved_models["cnn"], *flags))
    assert list(ranges(picture)) == list(picture)
    scores = answer_of_load(saved_models["cnn"], {"image": image})["output_0"]
    assert ranges(picture)["output_0"] == f"{scores.min():.3g} … {scores.max():.3g}"
