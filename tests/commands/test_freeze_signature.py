"""A frozen signature is flat, and gives the answers of its SavedModel."""

import numpy as np
import pytest

import tflsp
from tests.saved_model.models import REQUESTS, SERVING, answer_of_session, assert_same_answer
from tests.transforms import varied_models
from tests.windows import needs_symbolic_links
from tests.zoo.catalog import REQUEST
from tflsp.checkpoint.paths import follow_state
from tflsp.graph.examples import FLOAT, node


@pytest.mark.parametrize("name", REQUESTS)
def test_a_signature_is_flat_and_named_by_its_keys(saved_models, v1, name):
    frozen = tflsp.freeze(saved_models[name], signature=SERVING)
    expected = answer_of_session(saved_models[name], REQUESTS[name])
    assert not [n for n in frozen.nodes() if n.op.endswith(("Call", "IdentityN", "VariableOp"))]
    assert not tflsp.transform(frozen, "remove_unused_functions").reports[0].changes
    assert [f.message for f in tflsp.check(frozen) if f.severity == "error"] == []
    with v1.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(v1.GraphDef.FromString(frozen.to_bytes()), name="")
        feeds = {f"{key}:0": value for key, value in REQUESTS[name].items()}
        fetches = {key: f"{key}:0" for key in expected}
        assert_same_answer(session.run(fetches, feeds), expected)
        if name == "text":
            session.run("init_all_tables")
        assert_same_answer(session.run(fetches, feeds), expected)


@pytest.mark.parametrize("name", ["cnn", "flat"])
def test_opencv_and_tflite_take_a_frozen_cnn(saved_models, cli, tf, tmp_path, name):
    import cv2

    folder, file = saved_models.including(varied_models.BUILDERS)[name], str(tmp_path / "frozen.pb")
    assert cli("freeze", "--input_graph", folder, "--output_graph", file).status == 0
    assert all(n.name.startswith("net") for n in tflsp.load(file).nodes(op="Conv2D"))
    image = varied_models.REQUESTS[name]["image"][:1]
    [(key, expected)] = answer_of_session(folder, {"image": image}).items()
    net = cv2.dnn.readNetFromTensorflow(file)
    net.setInput(image.transpose(0, 3, 1, 2).copy())
    np.testing.assert_allclose(net.forward(), expected, atol=1e-5)
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(file, ["image"], [key])
    lite = tf.lite.Interpreter(model_content=converter.convert())
    lite.allocate_tensors()
    lite.set_tensor(lite.get_input_details()[0]["index"], image)
    lite.invoke()
    found = lite.get_tensor(lite.get_output_details()[0]["index"])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_layer_or_a_node_in_a_function_is_an_output(saved_models):
    [mean] = tflsp.load(saved_models["cnn"]).nodes(op="Mean")
    for name in ("mean", f"{mean.name}@{mean.function}"):
        frozen = tflsp.freeze(saved_models["cnn"], name)
        assert [n.name for n in frozen.nodes() if not n.outputs[0].consumers] == [mean.name]
    [step] = tflsp.load(saved_models["loop"]).nodes(op="Tanh")
    with pytest.raises(tflsp.TflspError, match="exactly once"):
        tflsp.freeze(saved_models["loop"], step.name)


@needs_symbolic_links
def test_an_asset_outside_the_folder_is_not_read(saved_models, tmp_path):
    asset = saved_models.copy("text", tmp_path) / "assets" / "vocabulary.txt"
    asset.symlink_to(asset.rename(tmp_path / "private"))
    with pytest.raises(tflsp.TflspError, match="outside the model's folder"):
        tflsp.freeze(tmp_path / "text")


@pytest.mark.parametrize("reads_first", [False, True])
def test_an_assignment_that_a_result_depends_on_is_refused(tf, tmp_path, reads_first):
    module = tf.Module()
    module.total = tf.Variable(1.0, name="total")

    @tf.function(input_signature=[tf.TensorSpec([], name="x")], autograph=False)
    def serve(x):
        before = module.total.read_value()
        module.total.assign_add(x)
        return {"y": before if reads_first else module.total.read_value()}

    tf.saved_model.save(module, str(tmp_path), signatures=serve)
    with pytest.raises(tflsp.TflspError, match=r'change the results.*"total"'):
        tflsp.freeze(tmp_path)
    with pytest.raises(tflsp.TflspError, match=r'change the results.*"total"'):
        tflsp.freeze(tmp_path, "y")


def test_the_largest_variables_are_named(tmp_path):
    def variable(name, size):
        return node(name, "VariableV2", dtype=FLOAT, shape=f"shape {{ dim {{ size: {size} }} }}")

    (tmp_path / "a.pbtxt").write_text(variable("small", 1) + variable("large", 1 << 29))
    with pytest.raises(tflsp.TflspError, match=r'largest are "large" \(2,048 MiB\) and "small"'):
        tflsp.freeze(tmp_path / "a.pbtxt", "small,large")


@pytest.mark.parametrize(
    ("path", "encoding", "cause"),
    [
        ("model.ckpt-100", "utf-16", "is UTF-16"),
        ("C:/Jos\xe9/model.ckpt-100", "cp1252", "is not UTF-8"),
        (r"C:\run\new", "utf-8", "has single backslashes"),
        ("", "utf-8", "has no line"),
    ],
)
def test_an_unreadable_state_file_is_refused(example, path, encoding, cause):
    (example / "checkpoint").write_text(f'model_checkpoint_path: "{path}"', encoding)
    for checkpoint in (None, example, example / "checkpoint"):
        with pytest.raises(tflsp.TflspError, match=f"state file .*checkpoint {cause}"):
            tflsp.freeze(example / "graph.pbtxt", "conv1/bias", checkpoint=checkpoint)


def test_a_state_file_is_read_as_tensorflow_reads_it(tf, example):
    state = example / "checkpoint"
    state.write_text('model_checkpoint_path: "first"\nmodel_checkpoint_path: "model.ckpt-100"\n')
    found = follow_state(state)
    assert (str(found.files.path), found.dead_path) == (tf.train.latest_checkpoint(example), None)


@needs_symbolic_links
def test_a_state_file_that_is_a_dead_link(tmp_path):
    state = tmp_path / "checkpoint"
    state.symlink_to("gone")
    assert "is a link to a file that is not there" in follow_state(state).problem


def test_state_that_a_jax_export_assigns_back_unchanged_is_frozen(zoo):
    model = zoo("jax_dense").model
    [expected] = answer_of_session(model, {"x": REQUEST["x"]}).values()
    [found] = tflsp.run(tflsp.freeze(model), {"x": REQUEST["x"]}).values.values()
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_path_of_an_asset_is_never_frozen(zoo):
    with pytest.raises(tflsp.TflspError, match=r'read the asset "words\.txt"'):
        tflsp.freeze(zoo("asset").model)


def test_the_result_replaces_no_file_of_the_checkpoint(example, cli):
    index = example / "model.ckpt-100.index"
    before, flags = index.read_bytes(), ("--input_graph", example, "--output_graph", index)
    run = cli("freeze", *flags, "--output_node_names=conv1/bias")
    assert (run.status, "belongs to the model" in run.err, index.read_bytes()) == (2, True, before)
