"""`run --against` an `.npz` of expected outputs, and a format whose extra is missing."""

import numpy as np
import pytest

import tflsp
from tflsp.graph.examples import float_node, placeholder

X = np.array([[1, -2, 3]], "float32")


@pytest.fixture
def graph(tmp_path):
    nodes = [("first/Neg", "Neg", "x"), ("second/Relu", "Relu", "first/Neg")]
    text = "".join(float_node(*node) for node in [*nodes, ("y", "Square", "second/Relu")])
    (tmp_path / "g.pbtxt").write_text(placeholder("x", -1, 3) + text)
    return tmp_path / "g.pbtxt"


def against(graph, inputs=None, **arrays):
    np.savez(graph.with_name("expected.npz"), **arrays)
    return tflsp.run(graph, inputs, against=graph.with_name("expected.npz"))


def test_saved_outputs_agree_with_a_later_run(graph, cli):
    saved, given = graph.with_name("out.npz"), "--input=x=[1,2,-3]"
    assert cli("run", graph, given, "--save", saved).status == 0
    assert cli("run", graph, given, "--against", saved).status == 0
    assert cli("run", graph, "--input=x=[1,2,-4]", "--against", saved).status == 1
    status, _, err = cli("run", graph, given, "--against", saved, "--save", saved)
    assert status == 2 and "would overwrite" in err and "--against" in err


@pytest.mark.parametrize("name", ["y", "y:0", "arr_0"])
def test_the_file_may_hold_the_inputs_and_lack_the_batch_axis(graph, name):
    assert against(graph, x=X, **{name: [0.0, 4.0, 0.0]}).is_sound
    assert against(graph, x=X, **{name: [0.0, 4.1, 0.0]}).status == 1


def test_synthetic_inputs_are_not_compared_with_saved_outputs(graph):
    with pytest.raises(tflsp.TflspError, match='no value is given for 1 input \\("x"\\)'):
        against(graph, y=X)


def test_arrays_named_after_layers_show_where_it_diverges(graph):
    report = against(graph, {"x": X}, second=abs(X), first=-X, y=X**2)
    assert report.first_divergence.message == (
        'the layer "second" differs by up to 3, while its inputs agree'
    )


@pytest.mark.parametrize(("suffix", "extra"), [(".tflite", "litert"), (".onnx", "onnx")])
def test_a_missing_extra_is_named_with_its_command(graph, monkeypatch, cli, suffix, extra):
    monkeypatch.setattr("tflsp.support.extras.find_spec", lambda name: None)
    graph.with_suffix(suffix).touch()
    status, _, err = cli("run", graph, "--against", graph.with_suffix(suffix))
    assert status == 2 and f"`pip install '.[{extra}]'`" in err
