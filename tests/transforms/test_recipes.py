import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import tflsp
from tests.saved_model.models import REQUESTS, answer_of_both_loaders
from tflsp.graph.reading import read_model

RECIPES = Path(__file__).parents[2] / "docs" / "change.md"
TRAINING_DATA = np.arange(96, dtype="float32").reshape(2, 4, 4, 3)


def save_training_graph(tf, folder):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        dataset = tf.data.Dataset.from_tensors(TRAINING_DATA)
        image = tf.identity(v1.data.make_one_shot_iterator(dataset).get_next(), name="image")
        is_training = v1.placeholder(tf.bool, [], name="is_training")
        kernel = v1.get_variable("kernel", initializer=tf.random.normal([1, 1, 3, 2], seed=1))
        gamma = v1.get_variable("gamma", initializer=[0.5, 2.0])
        features = tf.nn.conv2d(image, kernel, 1, "SAME")
        normed = v1.nn.fused_batch_norm(features, *[gamma] * 4, is_training=False)[0]
        dropped = tf.cond(is_training, lambda: tf.nn.dropout(normed, 0.5), lambda: normed)
        loss = tf.reduce_sum(tf.nn.softmax(dropped, name="softmax"))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
        with tf.device("/device:GPU:0"):
            tf.gradients(loss, [kernel])
        tf.io.write_graph(graph, str(folder), "graph.pbtxt")


@pytest.mark.slow
def test_the_recipes_work_as_written(tf, cli, saved_models, tmp_path, monkeypatch):
    saved_models.copy("cnn", tmp_path).rename(tmp_path / "export")
    saved_models.copy("lstm", tmp_path)
    monkeypatch.chdir(tmp_path)
    save_training_graph(tf, tmp_path / "train")
    text = RECIPES.read_text(encoding="utf-8").replace("\\\n", "")
    for command in re.findall(r"^tflsp ((?:export|freeze|transform) .*)", text, re.MULTILINE):
        status, _, err = cli(*shlex.split(command))
        assert (status, "new error" in err) == (0, False), err

    def nodes(name):
        return [node for body in read_model(Path(name)).graphs[0].bodies for node in body.nodes]

    assert "image" in {node.name for node in nodes("flat.pb")}
    assert "Relu6" in {node.op for node in nodes("export_relu6")}
    assert answer_of_both_loaders("export_relu6", REQUESTS["cnn"])["output_0"].shape == (2, 5)
    for folder, keys in (
        ("export_named", {"scores"}),
        ("export_small", {"output_0"}),
        ("export_embedding", {"output_0", "embedding"}),
        ("export_backbone", {"mean"}),
    ):
        assert answer_of_both_loaders(folder, REQUESTS["cnn"]).keys() == keys
    assert tf.lite.TFLiteConverter.from_saved_model("lstm_batch1").convert()
    inference = read_model(Path("inference.pb")).graphs[0].body
    assert TRAINING_DATA.tobytes() in Path("frozen.pb").read_bytes()
    assert TRAINING_DATA.tobytes() not in Path("inference.pb").read_bytes()
    assert list(tflsp.load("served").signatures["serving_default"]["inputs"]) == ["image"]
    assert "is_training" not in inference.by_name
    assert not {"VarHandleOp", "FusedBatchNormV3", "If", "StatelessIf"} & inference.op_names
    assert {node.device for node in nodes("anywhere.pbtxt")} == {""}
    assert {node.device for node in nodes("cpu.pbtxt")} == {"/device:CPU:0"}
    assert not any("dilations" in node.attrs for node in nodes("portable.pb"))
