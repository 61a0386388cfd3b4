"""The commands work in a folder whose name is not ASCII. TensorFlow on Windows often does not."""

import shutil
import tempfile
from pathlib import Path

import pytest

from tests.extras import needs_extras

FLOWERS = Path(__file__).parents[2] / "examples" / "flowers"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """It is the temporary folder too, which on Windows has the user's name in its path."""
    folder = tmp_path / "José 模型"
    shutil.copytree(FLOWERS, folder / "model")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))


def test_a_model_is_rewritten_frozen_and_run(cli, monkeypatch):
    # Each tensor is then written apart, and the parts are merged.
    monkeypatch.setattr("tflsp.checkpoint.reader._BATCH_TENSORS", 1)
    expected = cli("run", "model").out
    for command in (
        "rewrite-checkpoint model é/weights",
        "rewrite-checkpoint é/weights model/variables/variables",
        "check --deep model",
        "freeze --input_saved_model_dir=model --output_graph=é/frozen.pb",
    ):
        run = cli(*command.split())
        assert run.status == 0, run.err
    assert cli("run", "model").out == expected != ""


@pytest.mark.slow
@needs_extras("onnx")
@pytest.mark.parametrize("target", ["tflite", "onnx"])
def test_a_converter_loads_the_model(cli, target):
    run = cli("check", "model", "--target", target, "--deep")
    assert run.status == 0, run.out + run.err
