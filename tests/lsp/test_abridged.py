"""Editing and saving abridged text, through the real server."""

import os
import re
import shutil

import numpy as np
import pytest

from tests.editors.repository import commit
from tests.graph.large_constants import floats
from tests.lsp.abridged_models import content, model
from tests.lsp.client import Client, ServerError
from tests.saved_model.models import REQUESTS, answer_of_both_loaders
from tests.windows import needs_git
from tflsp.graph.reading import read_model
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.stand_ins import STAND_IN


@pytest.fixture(params=[".pb", ".pbtxt"])
def path(request, tmp_path):
    path = tmp_path / f"my modèle{request.param}"
    path.write_bytes(content(model(), request.param))
    return path


class Tab:
    """A file's abridged text, as an editor holds it."""

    def __init__(self, client, path):
        self.client, self.uri = client, path.as_uri().replace("file://", "tflsp:")
        reply = client.command("tflsp.abridge", {"uri": self.uri})
        self.stamp = reply["stamp"]
        client.open(self.uri, reply["text"])

    @property
    def text(self):
        return self.client.texts[self.uri]

    def replace(self, old, new):
        self.client.replace(self.uri, old, new)

    def save(self, **more):
        argument = {"uri": self.uri, "text": self.text, "stamp": self.stamp}
        reply = self.client.command("tflsp.save", argument | more)
        if reply["saved"] and "out" not in more:
            self.stamp = reply["stamp"]
        return reply

    def errors(self):
        return [d["code"] for d in self.client.diagnostics(self.uri) if d["severity"] == 1]


def test_it_is_checked_hovered_compared_and_saved(client, path):
    tab = Tab(client, path)
    assert tab.errors() == []
    hover = client.at("hover", tab.uri, "tensor_content: abridged-float32-5000$0")
    assert f"{floats(1)[0]:.6f}"[:6] in hover["contents"]["value"]
    for old, new in (("Relu", "Tanh"), ("Tanh", "Selu")):
        tab.replace(f'"{old}"', f'"{new}"')
        changes = client.command("tflsp.diff", {"uri": tab.uri, "other": path.as_uri()})["changes"]
        assert [(change["old"], change["new"]) for change in changes] == [(old, new)]
        saved = client.command("tflsp.text", {"uri": tab.uri, "saved": True})["text"]
        line = saved.splitlines()[changes[0]["otherRange"]["start"]["line"]]
        assert line == {".pb": 'node { name: "out"', ".pbtxt": " "}[path.suffix] + f' op: "{old}"'
        assert saved.replace(old, new) == tab.text
        assert tab.save()["saved"]
        assert path.read_bytes() == content(model(new), path.suffix)


def test_formatting_keeps_its_layout(client, path):
    tab = Tab(client, path)
    before = tab.text
    tab.replace('op: "Relu"', 'op  :\n"Relu"')
    request = {"textDocument": {"uri": tab.uri}, "options": {"tabSize": 2, "insertSpaces": True}}
    client.apply({"changes": {tab.uri: client.request("textDocument/formatting", request)}})
    assert tab.text == before


def test_a_fault_refuses_the_save(client, path):
    tab, before = Tab(client, path), path.read_bytes()
    for old, new, reason in (("20KiB", "21KiB", "damaged"), ('"Relu"', '"Relu', "closing quote")):
        tab.replace(old, new)
        with pytest.raises(ServerError, match=reason):
            tab.save()
        tab.replace(new, old)
    with pytest.raises(ServerError, match="no longer"):
        tab.save(text="")
    assert path.read_bytes() == before


def test_a_file_that_changed_meanwhile_refuses_the_save(client, path):
    tab, status = Tab(client, path), path.stat()
    tab.replace('"Relu"', '"Tanh"')
    theirs = content(model("Selu"), path.suffix)
    path.write_bytes(theirs)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "has changed" in tab.save()["reason"]
    assert path.read_bytes() == theirs
    assert tab.save(stamp=None)["saved"]
    assert path.read_bytes() == content(model("Tanh"), path.suffix)


def test_a_file_that_is_gone_is_written_again_only_without_a_stamp(client, path):
    tab = Tab(client, path)
    tab.replace('"Relu"', '"Tanh"')
    path.unlink()
    assert "was moved or deleted" in tab.save()["reason"]
    assert not path.exists()
    assert tab.save(stamp=None)["saved"]
    assert path.read_bytes() == content(model("Tanh"), path.suffix)


def test_a_file_that_an_editor_overwrote_with_stand_ins_gets_its_values_back(client, path):
    tab = Tab(client, path)
    tab.replace('"Relu"', '"Selu"')
    assert tab.save()["saved"]
    saved_text = tab.text
    tab.replace('"Selu"', '"Tanh')
    path.write_bytes(tab.text.encode())
    assert client.command("tflsp.abridge", {"uri": tab.uri})["text"] == saved_text
    with pytest.raises(ServerError, match="closing quote"):
        tab.save(stamp=None)
    assert path.read_bytes() == content(model("Selu"), path.suffix)
    tab.replace('"Tanh', '"Tanh"')
    path.write_bytes(tab.text.encode())
    client.command("tflsp.abridge", {"uri": tab.uri})
    assert tab.save(stamp=None)["saved"]
    assert path.read_bytes() == content(model("Tanh"), path.suffix)


@needs_git
def test_a_revision_is_saved_with_the_variables_of_that_time(client, saved_models, tmp_path):
    folder = shutil.copytree(saved_models["cnn"], tmp_path / "model")
    expected = answer_of_both_loaders(folder, REQUESTS["cnn"])
    commit(tmp_path)
    shutil.rmtree(folder / "variables")
    tab = Tab(client, folder / "saved_model.pb")
    old = {"uri": tab.uri, "revision": "HEAD"}
    old |= client.command("tflsp.text", old)
    reply = client.command("tflsp.save", old | {"out": str(tmp_path / "old")})
    assert "tflsp-" not in "".join(reply["notes"])
    np.testing.assert_equal(answer_of_both_loaders(tmp_path / "old", REQUESTS["cnn"]), expected)


@pytest.mark.slow
def test_edits_and_new_constants_outlive_the_server(client, path, cli):
    rounded = path.with_name("rounded.pb")
    cli("transform", "--in_graph", path, "--out_graph", rounded, "--transforms", "round_weights")
    tab = Tab(client, path)
    client.command("tflsp.transform", {"uri": tab.uri, "transforms": "round_weights"})
    assert len(tab.text) < 5000
    with Client() as restarted:
        restarted.open(tab.uri, tab.text)
        tab.client = restarted
        assert tab.save()["saved"]
    assert read_model(path).message() == read_model(rounded).message()


@pytest.mark.slow
def test_an_undo_past_a_save_outlives_the_server(client, path):
    tab = Tab(client, path)
    original = tab.text
    client.command("tflsp.transform", {"uri": tab.uri, "transforms": "round_weights"})
    tab.save()
    tab.replace(tab.text, original)
    assert tab.errors() == []
    with Client() as restarted:
        restarted.open(tab.uri, tab.text)
        tab.client = restarted
        assert tab.save()["saved"]
    assert read_model(path).message() == model()


def test_a_stand_in_pasted_from_another_open_file_brings_its_values(client, path):
    donor = model()
    donor.node[4].attr["value"].tensor.tensor_content = floats(5000, seed=7).tobytes()
    path.with_name("donor.pb").write_bytes(deterministic_bytes(donor))
    tabs = Tab(client, path), Tab(client, path.with_name("donor.pb"))
    tabs[0].replace(*(re.search(r"abridged-float32-5000\S+", tab.text)[0] for tab in tabs))
    tabs[0].save()
    assert read_model(path).message() == donor


@pytest.mark.parametrize("name", ["out.pb", "out.pbtxt"])
def test_no_other_file_gets_a_stand_in(client, path, name):
    tab, out = Tab(client, path), path.with_name(name)
    tab.save(out=str(out))
    assert read_model(out).message() == model()
    renaming = "rename_op(old_op_name=Relu, new_op_name=Tanh)"
    client.command("tflsp.transform", {"uri": tab.uri, "transforms": renaming, "out": str(out)})
    assert not STAND_IN.search(out.read_bytes().decode("latin-1"))
    assert read_model(out).message() == model("Tanh")


def test_a_file_that_is_no_graph_is_refused(client, tmp_path):
    (tmp_path / "fingerprint.pb").write_bytes(b"\x08\x96\x01\x10\x05")
    with pytest.raises(ServerError, match="is not a GraphDef"):
        Tab(client, tmp_path / "fingerprint.pb")
    (tmp_path / "program.pb").write_text('PrintN("Hello")\n')
    with pytest.raises(ServerError, match="holds no"):
        Tab(client, tmp_path / "program.pb")


def test_a_file_s_uri_reaches_its_abridged_text(client, path):
    Tab(client, path).replace('"Relu"', '"Tanh"')
    assert "Tanh" in client.command("tflsp.summarize", {"uri": path.as_uri()})["text"]


def test_a_file_that_has_gone_is_written_in_the_format_of_its_name(client, path):
    tab = Tab(client, path)
    gone = path.with_name("gone.pb")
    client.command("tflsp.save", {"uri": gone.as_uri(), "text": tab.text})
    assert gone.read_bytes() == content(model(), ".pb")


def test_a_saved_model_is_saved_whole_and_a_mismatch_is_shown(client, saved_models, tmp_path):
    folder = saved_models.copy("text", tmp_path)
    tab, before = Tab(client, folder / "saved_model.pb"), (folder / "saved_model.pb").read_bytes()
    tab.save()
    assert (folder / "saved_model.pb").read_bytes() == before
    assert (folder / "fingerprint.pb").exists()

    tab.save(out=str(tmp_path / "copy" / "saved_model.pb"))
    answer_of_both_loaders(tmp_path / "copy", REQUESTS["text"])

    tab.replace('key: "serving_default"', 'key: "renamed"')
    assert "fingerprint" in tab.save()["notes"][0]
    client.wait(lambda message: "was saved, but" in str(message.get("params")))
    assert "[signature-mismatch]" in client.sent("window/showMessage")[-1]["message"]
