"""`run --request`, inputs that are `tf.train.Example`s, and `run --profile`."""

import base64
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import tflsp


@pytest.fixture(scope="module")
def model(tf, tmp_path_factory):
    module = tf.Module()
    module.w = tf.Variable([[1.0], [2.0]])
    spec = tf.TensorSpec

    @tf.function(input_signature=[spec([None, 2], name="x")])
    def plain(x):
        return {"y": x @ module.w}

    @tf.function(input_signature=[spec([None], "int32", "n"), spec([None], "string", "text")])
    def several(n, text):
        return {"y": n + tf.strings.length(text), "total": tf.reduce_sum(n)}

    @tf.function(input_signature=[spec([None], "string", "inputs")])
    def regress(inputs):
        features = {
            "age": tf.io.FixedLenFeature([], tf.float32),
            "size": tf.io.FixedLenFeature([2], tf.int64, [3, 4]),
            "tags": tf.io.VarLenFeature(tf.string),
            "steps": tf.io.RaggedFeature(tf.float32),
        }
        read = tf.io.parse_example(inputs, features)
        sizes = tf.cast(tf.reduce_sum(read["size"], 1), tf.float32)
        return {"outputs": read["age"] + sizes + tf.reduce_sum(read["steps"], 1)}

    folder = tmp_path_factory.mktemp("served")
    signatures = {"serving_default": plain, "several": several, "regress": regress}
    tf.saved_model.save(module, str(folder), signatures=signatures)
    return folder


@pytest.fixture
def send(model, tmp_path):
    def send(body):
        (path := tmp_path / "request.JSON").write_text(json.dumps(body), "utf-8-sig")
        return tflsp.run(model, request=path)

    return send


ABC = {"b64": base64.b64encode(b"\0b\0").decode()}
SEVERAL, REGRESS = {"signature_name": "several"}, {"signature_name": "regress"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"instances": [[1, 2], [3, 4.5]]}, [[5], [12]]),
        ({"instances": [{"x": [1, 2]}]}, [[5]]),
        ({"inputs": [[1, 2]], "signature_name": ""}, [[5]]),
        ({"inputs": {"x": [[1, 2]], "ignored": 1}}, [[5]]),
        ({**SEVERAL, "inputs": {"n": [1, 2], "text": ["é", ABC]}}, [3, 5]),
        ({**REGRESS, "examples": [{"age": 1.5}, {"age": 2.0, "size": [1, 1]}]}, [8.5, 4]),
        ({**REGRESS, "context": {"age": 1.0}, "examples": [{"steps": [1.0, 2.0]}]}, [11]),
    ],
)
def test_a_request_is_answered(send, body, expected):
    values = send(body).values
    assert values["outputs" if "examples" in body else "y"].tolist() == expected


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ([[1, 2]], "must be an object"),
        ({"instances": [[1, 2]], "inputs": [[1, 2]]}, "must be an object with one of"),
        ({"instances": []}, "not empty"),
        ({"inputs": [1, 2]}, "the batch axis is missing"),
        ({"instances": [[1, 2, 3]]}, r"is float32\[\?,2\], but gets \[1,3\]"),
        ({"instances": [[1, 2], [3]]}, "different lengths"),
        ({"instances": [["1", 2]]}, 'cannot take "1"'),
        ({"instances": [[True, 2]]}, "cannot take true"),
        ({"instances": [{"x": [1, 2]}, [1, 2]]}, "same form"),
        ({"instances": [{"X": [1, 2]}]}, 'did you mean "x"'),
        ({"instances": [[1, 2]], "signature_name": "predict"}, 'no signature "predict"'),
        ({"examples": [{"x": 1}]}, "for a classify or regress signature"),
        ({**SEVERAL, "instances": [1]}, "must name the inputs"),
        ({**SEVERAL, "inputs": {"n": [1]}}, 'lacks the input "text"'),
        ({**SEVERAL, "inputs": {"n": [1.0], "text": ["a"]}}, "cannot take 1.0"),
        ({**SEVERAL, "inputs": {"n": [1], "text": [{"b64": "-_"}]}}, "not base64"),
        ({**SEVERAL, "instances": [{"n": 1, "text": "a"}]}, 'send "inputs" instead'),
        ({**REGRESS, "examples": [{"age": 5}]}, "as in 5.0"),
        ({**REGRESS, "examples": [{"size": [1, 2]}]}, 'lacks the feature "age"'),
        ({**REGRESS, "examples": [{"age": 1.0, "size": 1}]}, "not 1 value"),
    ],
)
def test_a_request_that_a_server_would_refuse_is_explained(send, body, said):
    with pytest.raises(tflsp.TflspError, match=f"Serving would refuse .*{said}"):
        send(body)


def test_a_wrong_shape_that_runs_is_answered_with_a_note(send):
    report = send({**SEVERAL, "inputs": {"n": [[1]], "text": [["a"]]}})
    assert report.values["y"].tolist() == [[2]]
    assert "does not check shapes" in report.notes[-1]


def test_features_are_listed(model):
    summary = tflsp.summarize(model, signature="regress")
    listed = {each["name"]: each for each in summary.to_json()["features"]["inputs"]}
    assert [
        (name, f["kind"], f["dtype"], f["shape"], f["required"]) for name, f in listed.items()
    ] == [
        ("age", "dense", "float32", [], True),
        ("size", "dense", "int64", [2], False),
        ("steps", "ragged", "float32", [-1], False),
        ("tags", "sparse", "string", [-1], False),
    ]
    assert "Example[?]" in str(summary) and "default [3, 4]" in str(summary)


def test_examples_are_taken_in_each_form(tf, model, tmp_path):
    example = tf.train.Example()
    example.features.feature["age"].float_list.value.append(30)
    (tmp_path / "one.PBTXT").write_text(str(example))
    (tmp_path / "one.JSON").write_text('{"age": 30}')
    for name, compression in (("data.tfrecord", ""), ("data.tfrecord.GZ", "GZIP")):
        with tf.io.TFRecordWriter(str(tmp_path / name), compression) as writer:
            writer.write(example.SerializeToString())
    serialized = tf.constant([example.SerializeToString()])
    expected = tf.saved_model.load(str(model)).signatures["regress"](serialized)["outputs"].numpy()
    for value in ('{"age": 30}', '[{"age": 30}]', str(example), *tmp_path.iterdir()):
        report = tflsp.run(model, f"inputs={value}", signature="regress")
        assert report.values["outputs"].tolist() == expected.tolist()
    with pytest.raises(tflsp.TflspError, match='did you mean "size"'):
        tflsp.run(model, {"inputs": {"age": 1, "sise": [1, 2]}}, signature="regress")


def test_a_profile_has_the_nodes_inside_functions_and_loops(tf, tmp_path):
    module = tf.Module()
    module.w = tf.Variable(np.eye(200, dtype="f"))

    @tf.function
    def square(x):
        return tf.matmul(x, module.w, name="product")

    @tf.function(input_signature=[tf.TensorSpec([200, 200])])
    def serve(x):
        with tf.name_scope("heavy"):
            x = tf.while_loop(lambda i, _: i < 20, lambda i, x: (i + 1, square(x)), (0, x))[1]
        with tf.name_scope("light"):
            return tf.matmul(x[:1], module.w, name="row")

    tf.saved_model.save(module, str(tmp_path), signatures=serve)
    report = tflsp.run(tmp_path, profile=True)
    profile = report.to_json()["profile"]
    nodes = {node["node"]: node for node in profile["nodes"]}
    assert nodes["product"]["function"].startswith("__inference_square")
    assert nodes["light/row"]["op"] == "MatMul"
    assert {"heavy", "light"} <= {layer["name"] for layer in profile["layers"]}
    assert sum(node["seconds"] for node in profile["nodes"]) == pytest.approx(profile["seconds"])
    assert "without optimizers" in str(report)


@pytest.mark.slow
def test_a_profile_has_the_nodes_that_onednn_replaces(tf, tmp_path):
    with tf.Graph().as_default() as graph:
        x, kernel = tf.compat.v1.placeholder("float32", [1, 32, 32, 8]), np.ones((3, 3, 8, 8), "f")
        x = tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME", name="biased"), np.ones(8, "f"))
        x = tf.nn.conv2d(
            tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), kernel, 1, "VALID", name="padded"
        )
        x = tf.reshape(tf.nn.max_pool2d(x, 2, 2, "VALID", name="pool"), [-1, 8])
        tf.nn.softmax(tf.matmul(x, kernel[0, 0], name="product"), name="y")
    (tmp_path / "g.pbtxt").write_text(str(graph.as_graph_def()))
    command = [
        sys.executable,
        "-m",
        "tflsp",
        "run",
        tmp_path / "g.pbtxt",
        "--profile",
        "--format=json",
    ]
    printed = subprocess.check_output(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"})
    timed = {node["node"] for node in json.loads(printed)["profile"]["nodes"]}
    assert {"biased", "padded", "pool", "product", "y"} <= timed


def test_deeply_nested_lists_are_refused(send):
    with pytest.raises(tflsp.TflspError, match="nested more than 32 deep"):
        send({"inputs": json.loads("[" * 70 + "1" + "]" * 70)})


def test_an_example_takes_numpy_scalars_and_refuses_what_it_cannot_hold(model):
    def run(example):
        return tflsp.run(model, {"inputs": example}, signature="regress").values["outputs"]

    assert run({"age": np.float32(1.5), "size": (np.int64(1), True)}).tolist() == [3.5]
    for example, said in (({"age": 10**400}, "beyond float32"), ({1: 2}, "object of features")):
        with pytest.raises(tflsp.TflspError, match=said):
            run(example)
