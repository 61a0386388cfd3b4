import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tflsp
from tests.saved_model.models import REQUESTS, answer_of_session

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/classifier/graph.pbtxt"
RENAME = "rename_attribute(old_attribute_name=paddding, new_attribute_name=padding)"


def errors(graph, **options):
    return sorted(f.code for f in tflsp.check(graph, **options) if f.severity == "error")


def test_a_transform_gives_a_new_graph_and_saves_only_its_lines(tmp_path):
    graph = tflsp.load(EXAMPLE)
    repaired = tflsp.transform(graph, RENAME)
    assert errors(graph) == ["dangling-input", "missing-attr", "missing-variable", "variable-shape"]
    assert errors(repaired) == ["dangling-input", "missing-variable", "variable-shape"]
    assert {(c.kind, c.node) for c in tflsp.diff(graph, repaired).changes} == {
        ("attr", "conv2/MaxPool")
    }
    repaired.save(tmp_path / "out.pbtxt")
    assert (tmp_path / "out.pbtxt").read_bytes() == EXAMPLE.read_bytes().replace(
        b"paddding", b"padding"
    )


def test_bytes_are_tensorflows_message(tf, tmp_path):
    graph = tflsp.load(EXAMPLE)
    graph.save(tmp_path / "graph.pb")
    assert tflsp.diff(graph, tmp_path / "graph.pb").equal
    nodes = tf.compat.v1.GraphDef.FromString(graph.to_bytes()).node
    assert len(nodes) == tflsp.summarize(graph).to_json()["nodes"]


def test_a_checkpoint_can_be_named(cases):
    graph = cases / "saver_keys/graph.pbtxt"
    assert errors(graph) == []
    assert errors(graph, checkpoint=cases / "optimizer_added") == ["missing-variable"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tflsp.load("no such file.pbtxt"), "cannot read"),
        (lambda: tflsp.transform(EXAMPLE, "rename_atribute"), "rename_attribute"),
        (lambda: tflsp.summarize(ROOT / "tests/cases/not_a_graph.pbtxt"), "holds no GraphDef"),
        (lambda: tflsp.CheckpointReader(EXAMPLE), "checkpoint"),
        (lambda: tflsp.load(3), "`path` must be a path, not int"),
        (lambda: tflsp.load("a\0b"), "null character"),
        (lambda: tflsp.load(ROOT / "examples/flowers", tags="train"), "no meta graph tagged"),
        (lambda: tflsp.load(EXAMPLE).save(None), "`path` must be"),
        (lambda: tflsp.check(None), "must be a tflsp.Graph or a path"),
        (lambda: tflsp.check(EXAMPLE, checkpoint=3), "`checkpoint` must be"),
        (lambda: tflsp.summarize(EXAMPLE, tags=[1]), "must be a string"),
        (lambda: tflsp.diff(EXAMPLE, b"bytes"), "`other` must be"),
        (lambda: tflsp.transform(EXAMPLE, None), "`transforms` must be"),
        (lambda: tflsp.transform(EXAMPLE, RENAME, verify="no"), "True or False"),
        (lambda: tflsp.transform(EXAMPLE, RENAME, tolerance=0.1), "only for use with `verify`"),
        (lambda: tflsp.transform(EXAMPLE, RENAME, verify=True, tolerance=-1), "0 or more"),
        (lambda: tflsp.freeze(EXAMPLE, 3), "`outputs` must be"),
        (lambda: tflsp.freeze(EXAMPLE, "conv1/Relu", saver="no such file"), "cannot read"),
        (lambda: tflsp.CheckpointReader(3), "`path` must be"),
        (lambda: tflsp.CheckpointReader(EXAMPLE.parent).get_tensor(3), "`name` must be"),
    ],
)
def test_bad_input_raises_one_kind_of_error(call, words):
    with pytest.raises(tflsp.TflspError, match=words):
        call()


@pytest.mark.slow
def test_the_documented_example_runs_and_tensorflow_imports_after_it(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    after = "import sys\nassert 'tensorflow' not in sys.modules\nfrom tensorflow import constant\n"
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", f"{example}{after}print(int(constant(42)))"]
    lines = subprocess.check_output(command, cwd=tmp_path, env=env, text=True).splitlines()
    assert lines[-2:] == ["(3, 3, 1, 4)", "42"]


def test_every_documented_example_runs(saved_models, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(saved_models["cnn"], tmp_path / "export")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {"tflsp": tflsp})
    assert len(tflsp.load("export").nodes("Selu")) == 2
    assert tflsp.load("scaled.pbtxt").node("conv1/Conv2D").inputs[0].node.op == "Mul"
    assert tflsp.load("frozen.pb").nodes("VarHandleOp") == []


def test_freeze_gives_the_commands_file_and_the_models_numbers(saved_models, cli, v1, tmp_path):
    model = tflsp.load(saved_models["loop"])
    output = model.tensor("y").name
    frozen = tflsp.freeze(model, model.node("y").name)
    flags = "--input_graph", saved_models["loop"], "--output_node_names", model.node("y").name
    assert cli("freeze", *flags, "--output_graph", tmp_path / "frozen.pb").status == 0
    assert frozen.to_bytes() == (tmp_path / "frozen.pb").read_bytes()
    assert frozen.reports[0].changes == ["froze 2 variables"]
    with v1.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(v1.GraphDef.FromString(frozen.to_bytes()), name="")
        answer = session.run(output, {model.tensor("x").name: REQUESTS["loop"]["x"]})
    expected = answer_of_session(saved_models["loop"], REQUESTS["loop"])["y"]
    np.testing.assert_allclose(answer, expected, rtol=1e-6)


def test_verify_refuses_other_numbers_unless_they_are_tolerated(saved_models):
    swap = "rename_op(old_op_name=Relu, new_op_name=Selu)"
    with pytest.raises(tflsp.TflspError, match="verification failed"):
        tflsp.transform(saved_models["cnn"], swap, verify=True)
    tolerated = tflsp.transform(saved_models["cnn"], swap, verify=True, tolerance=10)
    assert [report.transform for report in tolerated.reports] == ["rename_op", "verify"]
