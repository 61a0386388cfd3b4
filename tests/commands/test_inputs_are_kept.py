"""No command writes over a file that another of its options names."""

import re
from pathlib import Path

import numpy as np
import pytest

import tflsp
from tflsp.graph.examples import float_node, placeholder


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("g.pbtxt").write_text(placeholder("x", 2) + float_node("y", "Neg", "x"))
    np.savez("x.npz", x=np.array([1, 2], "float32"))
    Path("request.json").write_text('{"inputs": {"x": [1, 2]}}')
    Path("saver.pbtxt").write_text('restore_op_name: "restore"\n')


def contents():
    return {file.name: file.read_bytes() for file in Path().iterdir()}


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("run g.pbtxt --input x.npz --save x.npz", "--input"),
        ("run g.pbtxt --input x=x.npz --save ./x.npz", "--input"),
        ("run g.pbtxt --checkpoint x.npz --save x.npz", "--checkpoint"),
        ("view g.pbtxt --run --input x.npz --save x.npz", "--input"),
        ("view g.pbtxt --run --input x.npz -o x.npz", "--input"),
        ("view g.pbtxt --run --request request.json -o request.json", "--request"),
        (
            "transform --in_graph g.pbtxt --transforms remove_device --verify --input x.npz"
            " --out_graph x.npz",
            "--input",
        ),
        (
            "freeze --input_graph g.pbtxt --input_saver saver.pbtxt --output_graph saver.pbtxt",
            "--input_saver",
        ),
    ],
)
def test_an_output_does_not_replace_an_input(cli, command, option):
    before = contents()
    status, _, err = cli(*command.split())
    assert status == 2 and re.search(f"would overwrite .*, which `?{option}`? names", err)
    assert contents() == before


@pytest.mark.parametrize("inputs", ["x.npz", {"x": Path("x.npz")}])
def test_the_api_keeps_its_inputs_too(inputs):
    with pytest.raises(tflsp.TflspError, match="would overwrite"):
        tflsp.execute("run", graph="g.pbtxt", inputs=inputs, save="x.npz")


def test_an_earlier_result_is_replaced(cli):
    np.savez("y.npz", old=0)
    assert cli("run", "g.pbtxt", "--input", "x.npz", "--save", "y.npz").status == 0
    with np.load("y.npz") as saved:
        assert saved["y"].tolist() == [-1, -2]
