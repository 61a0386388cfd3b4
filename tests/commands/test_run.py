import json
import re
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import tflsp
from tests.saved_model.models import REQUESTS, answer_of_session, assert_same_answer
from tests.transforms.passes.bench import Bench
from tests.windows import IS_WINDOWS
from tflsp.commands.environment import Environment
from tflsp.commands.run.command import RunRequest
from tflsp.engine.client import Engine
from tflsp.graph.examples import node, placeholder
from tflsp.graph.model import model_from_text

FLOWERS = Path(__file__).parents[2] / "examples" / "flowers"
SOUND, MISSING = "lengths=[5.1, 3.5, 1.4, 0.2]", "lengths=[5.1, 3.5, 1.4, -1]"


@pytest.mark.parametrize("name", REQUESTS)
def test_outputs_are_tensorflows_and_tracing_does_not_change_them(saved_models, name):
    plain, traced = (tflsp.run(saved_models[name], REQUESTS[name], trace=t) for t in (False, True))
    assert_same_answer(plain.values, answer_of_session(saved_models[name], REQUESTS[name]))
    for key, value in plain.values.items():
        np.testing.assert_array_equal(traced.values[key], value, strict=True)
    assert plain.tensors is None
    assert any(tensor["function"] for tensor in traced.to_json()["tensors"])


def test_the_example_classifies(cli, tf):
    status, out, err = cli("run", FLOWERS, "--input", SOUND, "--format=json")
    found = json.loads(out)
    expected = answer_of_session(FLOWERS, {"lengths": np.float32([[5.1, 3.5, 1.4, 0.2]])})[
        "probabilities"
    ]
    output = found["outputs"]["probabilities"]
    assert (status, err, output["dtype"], output["shape"]) == (0, "", "float32", [1, 3])
    assert output["values"] == pytest.approx(expected[0].tolist(), rel=1e-5)
    assert [entry["class"] for entry in output["top_classes"][0]] == list(np.argsort(-expected[0]))
    assert found["inputs"]["lengths"]["conversions"] == ["made a batch of 1"]
    assert (found["first_nonfinite"], found["first_divergence"]) == (None, None)


def test_the_examples_first_nan_is_named_with_its_line_and_cause(cli):
    status, out, _ = cli("run", FLOWERS, "--input", MISSING)
    assert status == 1
    assert re.search(r'first NaN: Log "scale/Log" .* the log of a negative number', out)
    assert "min -1, max 5.1" in out
    line = int(re.search(r"saved_model.pbtxt:(\d+):", out)[1])
    assert '"scale/Log"' in (FLOWERS / "saved_model.pbtxt").read_text().splitlines()[line - 1]


@pytest.mark.slow
def test_unsaved_text_runs_in_a_worker_of_its_own_and_reports_progress(tmp_path):
    file = Path(shutil.copytree(FLOWERS, tmp_path / "flowers")) / "saved_model.pbtxt"
    model = model_from_text(file.read_text().replace('op: "Log"', 'op: "Sqrt"'), file)
    engine, steps = Engine(), []
    environment = Environment(engine)
    environment.task = lambda title: nullcontext(lambda step, *_: steps.append(step))
    request = RunRequest(graph=model, inputs={"lengths": [[1, 4, 9, -1]]}, trace=True)
    try:
        report = request.execute(environment)
    finally:
        engine.close()
    assert report.first_nonfinite.cause == "the square root of a negative number"
    assert report.first_nonfinite.node.node in {t.tensor.node.node for t in report.tensors}
    assert steps == ["loading", "running", "looking for the first NaN"]


def test_only_a_regular_file_inside_the_folder_is_read_as_an_asset(saved_models, tmp_path):
    folder = saved_models.copy("text", tmp_path)
    asset = folder / "assets" / "vocabulary.txt"
    outside = asset.rename(tmp_path / "outside.txt")
    with pytest.raises(tflsp.TflspError, match="which is missing"):
        tflsp.run(folder)
    if not IS_WINDOWS:
        asset.symlink_to(outside)
        with pytest.raises(tflsp.TflspError, match="lies outside the model's folder"):
            tflsp.run(folder)
        asset.unlink()
    asset.mkdir()
    with pytest.raises(tflsp.TflspError, match="is not a regular file"):
        tflsp.run(folder)


def test_the_guard_refuses_a_file_that_is_no_asset_until_its_reader_is_fed(cli, tmp_path):
    file = tmp_path / "graph.pbtxt"
    graph = placeholder("path", dtype="DT_STRING") + node("content", "ReadFile", "path")
    file.write_text(graph + node("y", "StringUpper", "content"))
    status, _, err = cli("run", file, "--input", f"path={json.dumps(str(file))}")
    assert status == 2
    assert "a ReadFile can reach files" in err
    assert tflsp.run(file, {"content": "text"}).values["y"] == b"TEXT"


def test_a_training_graph_runs_with_its_checkpoint_or_says_that_it_has_none(tf, tmp_path):
    with Bench(tf).graph() as graph, tf.compat.v1.Session() as session:
        weights = tf.compat.v1.Variable([1.0, 2.0], name="weights")
        tf.multiply(tf.compat.v1.placeholder("float32", [2], "x"), weights, "y")
        session.run(weights.assign([3.0, 4.0], read_value=False))
        tf.compat.v1.train.Saver().save(session, str(tmp_path / "model"), write_meta_graph=False)
        tf.io.write_graph(graph, str(tmp_path), "graph.pbtxt")
    assert tflsp.run(tmp_path, {"x": [1, 1]}, "y").values["y"].tolist() == [3, 4]
    next(tmp_path.glob("model.data-*")).unlink()
    with pytest.raises(tflsp.TflspError, match=r"not its data.*`initialize`"):
        tflsp.run(tmp_path, {"x": [1, 1]}, "y")
    report = tflsp.run(tmp_path, {"x": [1, 1]}, "y", initialize=True)
    assert report.values["y"].tolist() == [1, 2]
    assert "not its data" in report.notes[0]
    assert "ran the initializers" in report.notes[1]
    with pytest.raises(tflsp.TflspError, match="not its data"):
        tflsp.run(tmp_path, outputs="y", checkpoint=tmp_path / "model")
