"""Comparing with the saved file, and choosing and following checkpoints."""

import os
import shutil

import pytest

from tests.lsp.client import Client, ServerError
from tflsp.graph.examples import FLOAT, node, placeholder

GRAPH = placeholder("x") + node("y", "LeakyRelu", "x", T=FLOAT, alpha="f: 0.5") + node("z", "NoOp")


@pytest.fixture
def uri(client, tmp_path):
    (tmp_path / "é.pbtxt").write_text(GRAPH)
    return client.open_file(tmp_path / "é.pbtxt")


def test_the_same_file_stands_for_its_saved_text(client, uri):
    client.edit(uri, 0, len(GRAPH), placeholder("x") + node("y", "LeakyRelu", "x", T=FLOAT))
    changes = client.command("tflsp.diff", {"uri": uri, "other": uri.replace("%C3", "%c3")})
    found = {(c["kind"], c["isRemoval"], c["location"]["uri"]) for c in changes["changes"]}
    assert found == {("attr", True, uri), ("removed", True, uri)}
    assert client.command("tflsp.text", {"uri": uri, "saved": True}) == {"text": GRAPH}


def test_an_empty_revision_and_a_bad_attr_name_are_refused(client, uri):
    with pytest.raises(ServerError, match="is not a git revision; try HEAD"):
        client.command("tflsp.diff", {"uri": uri, "revision": ""})
    call = r'rename_attribute(old_attribute_name=alpha, new_attribute_name="a b\"c")'
    with pytest.raises(ServerError, match="must start with a letter"):
        client.command("tflsp.transform", {"uri": uri, "transforms": call})


def test_a_transform_is_saved_into_a_new_folder(client, uri, tmp_path):
    out, call = tmp_path / "new/folder/out.pbtxt", "rename_node(old_node_name=z, new_node_name=w)"
    client.command("tflsp.transform", {"uri": uri, "transforms": call, "out": out.as_uri()})
    assert out.read_text() == GRAPH.replace('"z"', '"w"')


@pytest.mark.parametrize(("name", "version"), [("v1", 1), ("v1s", 1), ("v2", 2), ("v2s", 2)])
def test_every_kind_of_checkpoint_is_offered(client, saved, name, version):
    nearby = client.command("tflsp.nearbyCheckpoints", {"uri": (saved / name / "g.pb").as_uri()})
    assert nearby == [{"path": str(saved / name / "model.ckpt-5"), "version": version}]


@pytest.mark.slow
def test_a_tf2_key_leads_to_its_variable(client, tf, tmp_path):
    tf.saved_model.save(tf.train.Checkpoint(w=tf.Variable(1.0, name="dense/kernel")), tmp_path)
    graph = {"uri": (tmp_path / "saved_model.pb").as_uri()}
    [nearby] = client.command("tflsp.nearbyCheckpoints", graph)
    assert nearby["path"] == str(tmp_path / "variables/variables")
    found = client.command("tflsp.variableOfKey", graph | {"key": "w/.ATTRIBUTES/VARIABLE_VALUE"})
    assert found == {"node": "dense/kernel", "function": None}


@pytest.mark.slow
def test_one_graphs_checkpoint_comes_before_the_setting(cases, tmp_path):
    run = shutil.copytree(cases / "optimizer_added", tmp_path / "run")
    shutil.copytree(cases / "class_count_changed", tmp_path / "other")
    for name in ("chosen", "automatic"):
        shutil.copy(run / "graph.pbtxt", run / f"{name}.pbtxt")
    own = {"run/chosen.pbtxt": "run", str(run / "automatic.pbtxt"): []}
    with Client(options={"checkpoint": "other", "graphCheckpoints": own}, root=tmp_path) as client:
        taken = []
        for name in ("graph", "chosen", "automatic"):
            client.diagnostics(client.open_file(run / f"{name}.pbtxt"))
            taken.append(client.sent("tflsp/status")[-1]["checkpoint"])
    assert [(f"other{os.sep}" in text, "setting" in text) for text in taken] == [
        (True, True),
        (False, True),
        (False, False),
    ]
