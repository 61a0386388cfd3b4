import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tflsp

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/classifier/graph.pbtxt"
RENAME = "rename_attribute(old_attribute_name=paddding, new_attribute_name=padding)"


def errors(graph, **options):
    return sorted(f.code for f in tflsp.check(graph, **options) if f.severity == "error")


def test_a_transform_gives_a_new_graph_and_saves_only_its_lines(tmp_path):
    graph = tflsp.load(EXAMPLE)
    mended = tflsp.transform(graph, RENAME)
    assert errors(graph) == ["dangling-input", "missing-attr", "missing-variable", "variable-shape"]
    assert errors(mended) == ["dangling-input", "missing-variable", "variable-shape"]
    assert {(c.kind, c.node) for c in tflsp.diff(graph, mended).changes} == {
        ("attr", "conv2/MaxPool")
    }
    mended.save(tmp_path / "out.pbtxt")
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
    ],
)
def test_bad_input_raises_one_kind_of_error(call, words):
    with pytest.raises(tflsp.TflspError, match=words):
        call()


def test_the_documented_example_runs_and_tensorflow_imports_after_it(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    after = "import sys\nassert 'tensorflow' not in sys.modules\nfrom tensorflow import constant\n"
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", f"{example}{after}print(int(constant(42)))"]
    lines = subprocess.check_output(command, cwd=tmp_path, env=env, text=True).splitlines()
    assert lines[-2:] == ["(3, 3, 1, 4)", "42"]
