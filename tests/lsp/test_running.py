"""`tflsp.run` through the real server: values in hints, hover and diagnostics."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tflsp
from tests.lsp.client import ServerError
from tests.saved_model.models import as_text
from tflsp.graph.examples import FLOAT, float_node, node

FLOWERS = Path(__file__).parents[2] / "examples" / "flowers"
FORK = (
    node("x", "Placeholder", dtype=FLOAT)
    + node("y", "Placeholder", dtype=FLOAT)
    + float_node("root", "Sqrt", "x")
    + float_node("square", "Square", "y")
    + float_node("sum", "AddV2", "root", "square")
)


@pytest.fixture
def fork(client, tmp_path):
    (tmp_path / "fork.pbtxt").write_text(FORK)
    return client.open_file(tmp_path / "fork.pbtxt")


def values(client, uri):
    """The values in the hints, by the name of their node."""
    client.diagnostics(uri)
    text = client.texts[uri]
    whole = {"start": client.position(uri, 0), "end": client.position(uri, len(text))}
    hints = client.request("textDocument/inlayHint", {"textDocument": {"uri": uri}, "range": whole})
    return {
        re.findall(r'name: "(.*?)"', text[: client.offset(uri, hint["position"])])[-1]: shown
        for hint in hints
        if (shown := hint["label"].partition(" = ")[2])
    }


def last_findings(client, uri):
    return [
        (found["code"], client.text_in(uri, found["range"])) for found in client.diagnostics(uri)
    ]


@pytest.mark.slow
def test_an_edit_clears_only_what_was_computed_from_it(client, fork, tmp_path):
    client.replace(fork, '"Square"', '"Neg"')
    np.save(tmp_path / "y.npy", np.float32([2, 3]))
    inputs = {"x": [-1, 4], "y": str(tmp_path / "y.npy")}
    report = client.command("tflsp.run", {"uri": fork, "inputs": inputs})
    assert report["first_nonfinite"]["node"] == "root" and "tensors" not in report
    expected = {"x": "-1 … 4", "y": "2 … 3", "root": "NaN", "square": "-3 … -2", "sum": "NaN"}
    assert values(client, fork) == expected
    assert last_findings(client, fork) == [("non-finite", '"root"')]
    assert (
        "min -3, max -2, mean -2.5"
        in client.at("hover", fork, 'name: "squ$0are')["contents"]["value"]
    )

    client.edit(fork, 0, 0, "# A comment.\n" + node("new", "NoOp"))
    assert values(client, fork) == expected
    client.replace(fork, '"Neg"', '"Abs"')
    assert values(client, fork).keys() == {"x", "y", "root"}
    assert last_findings(client, fork) == [("non-finite", '"root"')]
    client.replace(fork, '"Sqrt"', '"Abs"')
    assert values(client, fork).keys() == {"x", "y"}
    assert last_findings(client, fork) == []


@pytest.mark.slow
def test_a_failure_and_a_divergence_are_placed_on_their_nodes(client, fork, tmp_path):
    with pytest.raises(ServerError, match="Incompatible shapes"):
        client.command("tflsp.run", {"uri": fork, "inputs": ["x=[1,2]", "y=[1,2,3]"]})
    assert last_findings(client, fork) == [("run-failed", '"sum"')]
    (tmp_path / "other.pbtxt").write_text(FORK.replace("Square", "Abs"))
    other = (tmp_path / "other.pbtxt").as_uri()
    client.command("tflsp.run", {"uri": fork, "inputs": ["x=[1]", "y=[3]"], "against": other})
    assert last_findings(client, fork) == [("first-divergence", '"square"')]
    client.command("tflsp.clearRun", {"uri": fork})
    assert (last_findings(client, fork), values(client, fork)) == ([], {})


@pytest.mark.slow
def test_other_weights_and_an_edited_call_outdate_values(client, tmp_path):
    folder = shutil.copytree(FLOWERS, tmp_path / "flowers")
    uri = client.open_file(folder / "saved_model.pbtxt")
    client.command("tflsp.run", {"uri": uri, "inputs": {"lengths": [[1, 1, 1, 1]]}})
    assert values(client, uri)["scale/Log"] == "0" and "classes/Softmax" in values(client, uri)
    (folder / "variables" / "variables.index").touch()
    client.edit(uri, 0, 0, "\n")
    assert "scale/Log" in values(client, uri) and "classes/Softmax" not in values(client, uri)
    client.replace(uri, 'input: "serving_default_lengths"', 'input: "Const"')
    assert values(client, uri) == {}


def test_a_second_run_reads_weights_that_changed_on_disk(client, tmp_path):
    folder = shutil.copytree(FLOWERS, tmp_path / "flowers")
    uri = client.open_file(folder / "saved_model.pbtxt")
    request = {"uri": uri, "inputs": {"lengths": [[5, 3, 2, 1]]}, "trace": True}
    first = client.command("tflsp.run", request)
    assert client.command("tflsp.run", request)["outputs"] == first["outputs"]
    rounded = tmp_path / "rounded" / "variables"
    tflsp.rewrite_checkpoint(folder, tmp_path / "half" / "variables", cast="bfloat16")
    tflsp.rewrite_checkpoint(tmp_path / "half" / "variables", rounded, cast="float32")
    shutil.copytree(rounded.parent, folder / "variables", dirs_exist_ok=True)
    second = client.command("tflsp.run", request)["outputs"]
    assert second != first["outputs"]
    assert second == tflsp.run(folder, request["inputs"], trace=True).to_json()["outputs"]


def test_a_model_that_was_run_can_be_replaced_and_deleted(client, tmp_path):
    folder = shutil.copytree(FLOWERS, tmp_path / "flowers")
    uri = client.open_file(folder / "saved_model.pbtxt")
    request = {"uri": uri, "inputs": {"lengths": [[5, 3, 2, 1]]}, "trace": True}
    first = client.command("tflsp.run", request)["outputs"]
    tflsp.load(FLOWERS).save(folder / "saved_model.pbtxt")
    tflsp.rewrite_checkpoint(FLOWERS, folder / "variables" / "variables")
    assert client.command("tflsp.run", request)["outputs"] == first
    shutil.rmtree(folder / "variables")
    with pytest.raises(ServerError, match="checkpoint"):
        client.command("tflsp.run", request)
    shutil.rmtree(folder)


def test_a_second_run_starts_from_the_saved_state(client, tmp_path):
    text = node("x", "RandomUniform", "shape", T="type: DT_INT32", dtype=FLOAT) + node(
        "shape",
        "Const",
        dtype="type: DT_INT32",
        value="tensor { dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 3 }",
    )
    uri = client.open("untitled:random", text)
    first, second = (client.command("tflsp.run", {"uri": uri})["outputs"] for _ in range(2))
    assert first == second


@pytest.mark.slow
def test_an_edit_in_a_loop_outdates_the_whole_loop(client, saved_models, tmp_path):
    folder = saved_models.copy("loop", tmp_path)
    as_text(folder)
    uri = client.open_file(folder / "saved_model.pbtxt")
    report = client.command("tflsp.run", {"uri": uri, "trace": True})
    in_loop = [tensor["node"] for tensor in report["tensors"] if tensor["runs"] > 1]
    in_loop = [name for name in in_loop if client.texts[uri].count(f'name: "{name}"') == 1]
    assert len(in_loop) > 1 and set(in_loop) <= values(client, uri).keys()
    client.replace(uri, f'name: "{in_loop[-1]}"', f'name:  "{in_loop[-1]}"')
    assert values(client, uri) and not set(in_loop) & values(client, uri).keys()


def test_a_run_reports_progress_and_can_be_cancelled(client, fork):
    argument = {"command": "tflsp.run", "arguments": [{"uri": fork}], "workDoneToken": "run"}
    number = client.start_request("workspace/executeCommand", argument)
    client.wait(lambda message: message.get("params", {}).get("token") == "run")
    client.notify("$/cancelRequest", {"id": number})
    with pytest.raises(ServerError, match="ancel"):
        client.result(number)
    assert values(client, fork) == {}


@pytest.mark.slow
def test_the_server_takes_a_tolerance_and_saves_the_outputs(client, fork, tmp_path):
    (tmp_path / "other.pbtxt").write_text(FORK.replace("Square", "Abs"))
    request = {
        "uri": fork,
        "inputs": {"x": [4], "y": [3]},
        "against": (tmp_path / "other.pbtxt").as_uri(),
        "save": str(tmp_path / "out.npz"),
    }
    for tolerance, agrees in ((5, False), (6, True)):
        reply = client.command("tflsp.run", request | {"tolerance": tolerance})
        assert reply["outputs"]["sum"]["agrees"] is agrees
    assert np.load(tmp_path / "out.npz")["sum"].tolist() == [11]
