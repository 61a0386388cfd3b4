import json
import os
from pathlib import Path

import pytest

from tests.cli.repositories import git
from tests.windows import needs_git
from tflsp.graph.model import model_from_text

OLD = 'node { name: "é" op: "Placeholder" }\nnode { name: "y" op: "Relu" input: "é" }\n'
NEW = OLD.replace("Relu", "Elu")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.pbtxt").write_text(OLD, encoding="utf-8")
    Path("new.pbtxt").write_text(NEW, encoding="utf-8")
    return tmp_path


def test_different_graphs(cli, folder):
    out = 'new.pbtxt:2:22: "y": op changed from Relu to Elu\n1 difference.\n'
    assert cli("diff", "old.pbtxt", "new.pbtxt") == (1, out, "")


def test_text_equals_binary_however_it_was_saved(cli, folder):
    Path("old.pb").write_bytes(model_from_text(OLD).message().SerializeToString())
    Path("old.pbtxt").write_bytes(OLD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert cli("diff", "old.pb", "old.pbtxt") == (0, "Graphs are equal.\n", "")


def test_json_locates_a_removal_in_the_old_file(cli, folder):
    Path("new.pbtxt").write_text(OLD.splitlines()[0], encoding="utf-8")
    result = json.loads(cli("diff", "old.pbtxt", "new.pbtxt", "--format=json").out)
    [change] = result["changes"]
    found = [change[key] for key in ("kind", "node", "file", "line", "column")]
    assert (result["equal"], found) == (False, ["removed", "y", "old.pbtxt", 2, 14])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["old.pbtxt"], "name two files"),
        (["old.pbtxt", "absent.pbtxt"], "absent.pbtxt"),
        (["old.pbtxt", "damaged.pbtxt"], "damaged.pbtxt:1:1"),
        (["old.pbtxt", "labels.pbtxt"], "holds no GraphDef"),
        (["old.pbtxt", "--revision=--help"], "not a git revision"),
        (["old.pbtxt", "new.pbtxt", "--git-driver"], "git config"),
    ],
)
def test_what_cannot_be_compared_gives_255(cli, folder, arguments, cause):
    Path("damaged.pbtxt").write_text('node { name: "a" op: "NoOp"')
    Path("labels.pbtxt").write_text("item { id: 1 }")
    run = cli("diff", *arguments)
    assert (run.status, run.out) == (255, "")
    assert cause in run.err


@needs_git
def test_against_a_revision(cli, folder):
    git("init")
    Path("sub dir").mkdir()
    file = Path("old.pbtxt").rename("sub dir/modèle.pbtxt")
    git("add", ".")
    git("commit", "-m", "first")
    assert cli("diff", file, "--revision", "HEAD").status == 0
    file.write_text(OLD.splitlines()[0], encoding="utf-8")
    assert cli("diff", file, "--revision", "HEAD").out.startswith(f'{file}@HEAD:2:14: removed "y"')
    run = cli("diff", file, "--revision", "nowhere")
    assert run.status == 255
    assert "nowhere" in run.err


@needs_git
def test_as_git_diff_driver(folder):
    git("init")
    git("config", "diff.tflsp.command", "tflsp diff --git-driver")
    Path(".gitattributes").write_text("*.pbtxt diff=tflsp\n")
    Path("-labels.pbtxt").write_text("item { id: 1 }\n")
    git("add", ".")
    git("commit", "-m", "first")
    Path("old.pbtxt").write_text(NEW, encoding="utf-8")
    Path("-labels.pbtxt").write_text("item { id: 2 }\n")
    Path("new.pbtxt").unlink()
    lines = git("diff").splitlines()
    assert 'b/old.pbtxt:2:22: "y": op changed from Relu to Elu' in lines
    assert 'a/new.pbtxt:2:14: removed "y" (Elu)' in lines
    assert "+item { id: 2 }" in lines


@needs_git
def test_git_driver_shows_what_differs_beside_the_graph(folder):
    git("init")
    git("config", "diff.tflsp.command", "tflsp diff --git-driver")
    git("config", "core.fileMode", "true")
    Path(".gitattributes").write_text("*.pbtxt diff=tflsp\n")
    git("add", ".")
    git("commit", "-m", "first")
    Path("old.pbtxt").write_text(OLD + "\nversions { producer: 27 }\n", encoding="utf-8")
    git("update-index", "--chmod=+x", "new.pbtxt")
    assert "+versions { producer: 27 }" in git("diff", "old.pbtxt").splitlines()
    assert "new mode 100755" in git("diff", "--cached").splitlines()


def test_git_driver_takes_a_second_name_without_a_note(cli, folder):
    sides = ["old.pbtxt", "0" * 40, "100644", "new.pbtxt", "0" * 40, "100644"]
    run = cli("diff", "--git-driver", "old.pbtxt", *sides, "new.pbtxt")
    assert run.status == 0
    assert 'b/new.pbtxt:2:22: "y": op changed from Relu to Elu' in run.out.splitlines()


def test_git_driver_shows_no_mode_for_a_new_file(cli, folder):
    run = cli(
        "diff", "--git-driver", "m/new.pbtxt", os.devnull, ".", ".", "new.pbtxt", "0", "100644"
    )
    assert "b/m/new.pbtxt:2:" in run.out and "mode" not in run.out
