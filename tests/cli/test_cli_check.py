import json
import os
import re
import shutil
import sys

import pytest

from tests.checks.graphs import X
from tflsp.engine.client import Engine
from tflsp.errors import TensorFlowUnavailableError
from tflsp.graph.examples import FLOAT, node, shape
from tflsp.graph.model import model_from_text

TYPO = X + node("y", "Relu", "xx", T=FLOAT)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.pbtxt").write_text(TYPO)
    return tmp_path


def binary(text):
    return model_from_text(text).message().SerializeToString()


def test_plain_lines(cli):
    status, out, err = cli("check", "g.pbtxt")
    message = 'input "xx" of "y" names no node; did you mean "x"?'
    assert (status, out) == (1, f"g.pbtxt:2:36: error: {message} [dangling-input]\n")
    assert err == "tflsp: 1 error and no warnings in 1 file\n"


def test_json_of_text_and_binary(cli, folder):
    (folder / "g.pb").write_bytes(binary(TYPO))
    text, other = json.loads(cli("check", "g.pbtxt", "g.pb", "--format=json").out)
    same = {"code": "dangling-input", "severity": "error", "message": text["message"], "node": "y"}
    place = {"line": 2, "column": 36, "end_line": 2, "end_column": 40}
    assert text == {"file": "g.pbtxt", **same, **place}
    assert other == {"file": "g.pb", **same, **dict.fromkeys(place)}


def test_statuses(cli, folder):
    (folder / "empty.pbtxt").write_text("")
    (folder / "warned.pbtxt").write_text(node("a", "Custom"))
    assert cli("check", "empty.pbtxt", "warned.pbtxt").status == 0
    status, out, err = cli("check", "absent.pbtxt", "g.pbtxt")
    assert status == 2 and "dangling-input" in out and "cannot read absent.pbtxt" in err
    assert cli("check", "g.pbtxt", "--target", "absent")[:2] == (2, "")


def test_a_folder_is_searched_for_graphs_only(cli, folder):
    for name, content in {
        "a b/é.PBTXT": TYPO.encode(),
        "a b/saved_model.pb": binary(TYPO),
        "a b/fingerprint.pb": b"\x08\x01\x10\x02",
        "a b/sprite.png.meta": b"fileFormatVersion: 2\nguid: 1f-\n- x\n",
        ".venv/hidden.pbtxt": TYPO.encode(),
        "notes.txt": TYPO.encode(),
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    status, out, _ = cli("check", ".", "g.pbtxt", "--format", "json")
    files = [finding["file"].replace(os.sep, "/") for finding in json.loads(out)]
    # A GraphDef under that name is a fault of its own, beside the typo.
    assert (status, files) == (1, ["g.pbtxt", *["a b/saved_model.pb"] * 2, "a b/é.PBTXT"])
    (folder / "cut.pb").write_bytes(binary(TYPO)[:-3])
    assert cli("check", ".").status == 2


def test_a_meta_graph_without_a_prefix_is_not_taken_for_hidden(cli, folder):
    (run := folder / "run").mkdir()
    for name in (".meta", "._model.meta"):
        (run / name).write_bytes(binary(TYPO))
    found = json.loads(cli("check", run, "--format", "json").out)
    assert [os.path.basename(finding["file"]) for finding in found] == [".meta"]


def test_it_says_which_checkpoint_it_took(cli, cases, folder):
    shutil.copytree(cases / "saver_keys", folder / "run")
    assert "checkpoint model.ckpt-100" in cli("check", "run").err
    status, out, _ = cli("check", "run", "--checkpoint", cases / "renamed_variables")
    assert status == 1 and "[missing-variable]" in out


def test_fix_follows_a_chain_and_keeps_the_rest(cli, folder):
    def chain(*sizes):
        recorded = f"list {{ {shape(*sizes)} }}"
        links = (
            node(f"{i + 1}", "Relu", f"{i or 'x'}", T=FLOAT, _output_shapes=recorded)
            for i in range(30)
        )
        return ("\ufeff# résumé\n" + TYPO + "".join(links)).replace("\n", "\r\n").encode()

    (folder / "g.pbtxt").write_bytes(chain(2, 4))
    status, out, err = cli("check", "--fix", "g.pbtxt")
    assert (folder / "g.pbtxt").read_bytes() == chain(2, 3)
    assert (status, re.findall(r"\[(.*)\]", out)) == (1, ["byte-order-mark", "dangling-input"])
    assert "fixed 30 faults" in err


@pytest.mark.slow
def test_fix_finishes_a_chain_that_is_longer_than_its_passes(cli, folder):
    def chain(size, **attrs):
        attrs = {"_output_shapes": f"list {{ {shape(2, size)} }}", **attrs}
        links = (node(f"{i + 1}", "Relu", f"{i or 'x'}", **attrs) for i in range(2100))
        return X + "".join(links)

    (folder / "g.pbtxt").write_text(chain(4))
    status, _, err = cli("check", "--fix", "g.pbtxt")
    assert status == 0 and "fixed 4200 faults" in err
    repaired = model_from_text((folder / "g.pbtxt").read_text()).message()
    assert repaired == model_from_text(chain(3, T=FLOAT)).message()


def test_fix_does_not_build_on_a_dtype_that_the_op_refuses(cli, folder):
    text = node("s", "Placeholder", dtype="type: DT_STRING")
    text += node("a", "Relu", "s") + node("b", "Identity", "a")
    (folder / "g.pbtxt").write_text(text)
    assert cli("check", "--fix", "g.pbtxt").status == 1
    assert (folder / "g.pbtxt").read_text() == text


def test_fix_leaves_damaged_text_alone(cli, folder):
    text = node("a", "NoOp", _class='list { s: "loc:@b" }') + 'nod { name: "b" op: "NoOp" }'
    (folder / "g.pbtxt").write_text(text)
    assert "nothing is fixed" in cli("check", "--fix", "g.pbtxt").err
    assert (folder / "g.pbtxt").read_text() == text


def test_github_annotations_cannot_be_forged(cli, folder):
    (folder / "a,b.pbtxt").write_text(node("y", "NoOp", "^100%\\n::error::x"))
    (line,) = cli("check", folder / "a,b.pbtxt", "--format", "github").out.splitlines()
    assert line.startswith("::error file=a%2Cb.pbtxt,line=1,endLine=1,col=36,endColumn=55,title=")
    assert "100%25\\n::error::x" in line


def test_sarif(cli, folder):
    (folder / "a b.pbtxt").write_text(X + X)
    (folder / "g.pb").write_bytes(binary(TYPO))
    log = json.loads(cli("check", "a b.pbtxt", "g.pb", "absent", "--format", "sarif").out)
    (run,) = log["runs"]
    duplicate, dangling = run["results"]
    assert run["tool"]["driver"]["rules"][duplicate["ruleIndex"]]["id"] == "duplicate-name"
    assert duplicate["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b.pbtxt"},
        "region": {"startLine": 2, "startColumn": 14, "endLine": 2, "endColumn": 17},
    }
    assert duplicate["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 1
    assert dangling["locations"][0]["physicalLocation"]["region"] == {"startLine": 1}
    assert all(rule["fullDescription"]["text"] for rule in run["tool"]["driver"]["rules"])
    assert run["invocations"][0]["executionSuccessful"] is False
    if schema := os.environ.get("TFLSP_SARIF_SCHEMA"):
        import jsonschema

        with open(schema, encoding="utf-8") as file:
            jsonschema.validate(log, json.load(file))


def test_sarif_keeps_errors_first_and_doubles_braces(cli, folder, monkeypatch):
    monkeypatch.setattr("tflsp.cli.check_formats._MOST_SARIF_RESULTS", 1)
    text = 'node { name: "a" op: "RingAllreduce" } node { name: "b" op: "NoOp" input: "^{0}" }'
    (folder / "a.pbtxt").write_text(text)
    (run,) = json.loads(cli("check", "a.pbtxt", "--format", "sarif").out)["runs"]
    (result,) = run["results"]
    assert "{{0}}" in result["message"]["text"]
    assert "left out: 1" in str(run["invocations"])


def test_a_terminal_gets_colour_and_the_source_line(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1;31merror:" in cli("check", "g.pbtxt").out
    monkeypatch.setenv("NO_COLOR", "1")
    _, source, carets = cli("check", "g.pbtxt").out.splitlines()
    assert source[carets.index("^") :][: carets.count("^")] == '"xx"'


def test_without_tensorflow_it_reports_what_it_can_and_does_not_pass(cli, folder, monkeypatch):
    def fail(*arguments, **keywords):
        raise TensorFlowUnavailableError("it does not load")

    monkeypatch.setattr(Engine, "call_once", fail)
    (folder / "clean.pbtxt").write_text(X)
    status, out, err = cli("check", "clean.pbtxt", "g.pbtxt")
    assert status == 2 and "dangling-input" in out
    assert err.count("TensorFlow cannot be used") == 1
    assert cli("check", "clean.pbtxt").status == 2
