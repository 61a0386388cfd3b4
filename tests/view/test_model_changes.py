"""`view --against --model`: a model diff on the pictures."""

import pytest

import tflsp
from tests.saved_model.models import cnn_model
from tests.view.drawing import by_name, page_model, picture_of
from tflsp.graph.examples import constant, float_node, placeholder


def network(scope, *layers, image="image"):
    """A chain of layers, each `(name, scale, activation)`."""
    text, last = placeholder(image, -1, 2), image
    for name, scale, activation in layers:
        prefix = f"{scope}/{name}"
        text += constant(f"{prefix}/kernel", f"{scale}, 0, 0, 1", 2, 2)
        text += float_node(f"{prefix}/MatMul", "MatMul", last, f"{prefix}/kernel")
        last = f"{prefix}/{activation}" if activation else f"{prefix}/MatMul"
        text += float_node(last, activation, f"{prefix}/MatMul") if activation else ""
    return text + float_node("scores", "Identity", last)


@pytest.fixture
def compared(cli, tmp_path):
    def compare(old, new):
        paths = tmp_path / "old.pbtxt", tmp_path / "new.pbtxt"
        for path, text in zip(paths, (old, new), strict=True):
            path.write_text(text)
        model = page_model(cli, tmp_path, paths[1], "--against", paths[0], "--model")
        listed = [change["message"] for change in model["diff"]["changes"]]
        assert listed == [change.message for change in tflsp.diff(*paths, model=True).changes]
        assert all(change["at"] for change in model["diff"]["changes"])
        return model, picture_of(model)

    return compare


def tones(picture):
    return {name: entry["change"] for name, entry in picture.items() if "change" in entry}


A, B, C = ("a", 1, "Relu"), ("b", 2, "Tanh"), ("c", 3, "Relu")


def test_new_names_are_no_change(compared):
    _, picture = compared(network("net", A, B), network("net_1", A, B))
    assert not tones(picture)
    assert all(len(edge) == 2 for entry in picture.values() for edge in entry["inputs"])


def test_an_added_layer_takes_the_place_of_an_edge(compared):
    _, picture = compared(network("net", A, C), network("net_1", A, B, C))
    assert tones(picture) == {"net_1/b/MatMul": "added", "net_1/b/Tanh": "added"}
    assert picture["net_1/c/MatMul"]["inputs"] == [
        ("net_1/b/Tanh", 0, "added"),
        ("net_1/c/kernel", 0),
        ("net_1/a/Relu", 0, "removed"),
    ]


def test_a_removed_layer_stands_in_the_new_scope_with_its_weights_and_attrs(compared):
    model, picture = compared(network("net", A, B, C), network("net_1", A, C))
    assert tones(picture) == dict.fromkeys(
        ["net_1/b/MatMul", "net/b/kernel", "net_1/b/Tanh"], "removed"
    )
    product = picture["net_1/b/MatMul"]
    assert product["inputs"] == [("net_1/a/Relu", 0, "removed"), ("net/b/kernel", 0, "removed")]
    assert [model["attrs"][index] for index in product["attrs"]] == [["T", "float32"]]


def test_a_changed_op_a_changed_weight_and_a_removed_op_are_each_marked(compared):
    new = network("net", ("a", 1, "Selu"), ("b", 5, "Tanh"), ("c", 3, None))
    assert tones(compared(network("net", A, B, C), new)[1]) == {
        "net/a/Selu": "changed",
        "net/b/kernel": "changed",
        "net/c/Relu": "removed",
    }


def test_a_renamed_input_is_marked(compared):
    _, picture = compared(network("net", A, B), network("net", A, B, image="pixels"))
    assert tones(picture) == {"pixels": "changed"}


def test_a_removed_output_names_no_node_of_the_old_graph(compared):
    def served(*keys):
        outputs = (f'outputs {{ key: "{key}" value {{ name: "scores:0" }} }}' for key in keys)
        signature = f'signature_def {{ key: "serve" value {{ {" ".join(outputs)} }} }}'
        return f"graph_def {{ {network('net', A)} }} {signature}"

    _, picture = compared(served("kept", "gone"), served("kept"))
    assert tones(picture) == {"gone": "removed"}
    assert "hides" in picture["kept"] and "hides" not in picture["gone"]


def test_each_signature_of_a_keras_export_shows_the_change(cli, saved_models, tmp_path):
    cnn_model("selu").export(tmp_path / "new", verbose=False)
    model = page_model(cli, tmp_path, tmp_path / "new", "--against", saved_models["cnn"], "--model")
    assert len(model["pictures"]) == len(model["diff"]["changes"]) == 2
    for picture in model["pictures"]:
        marked = tones(by_name(model, picture["nodes"]))
        assert [name.split("/", 1)[1] for name in marked] == ["act/Selu", "conv2/Selu"]
