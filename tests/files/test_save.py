import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tflsp
from tests.saved_model.models import REQUESTS, answer_of_both_loaders, assert_same_answer
from tests.windows import needs_permission_bits, needs_symbolic_links
from tflsp.files.save import TEXT_NAME_SUFFIXES
from tflsp.graph.examples import FLOAT, node, placeholder
from tflsp.syntax.schema import protos

GRAPH = "# kept\n" + placeholder("x", 2) + node("y", "Relu", "x", device="/cpu:0", T=FLOAT)
PLAIN = GRAPH.replace(' device: "/cpu:0"', "")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def small_export(folder, weights="weights"):
    (folder / "variables").mkdir(parents=True)
    (folder / "variables" / "variables.index").write_text(weights)
    (folder / "fingerprint.pb").write_text("print")
    (folder / "saved_model.pbtxt").write_text(f"meta_graphs {{ graph_def {{\n{GRAPH}}} }}")
    return folder


@pytest.fixture
def transform(cli):
    def run(source, out, *flags, transforms="remove_device"):
        paths = [f"--in_graph={source}", f"--out_graph={out}"]
        return cli("transform", *paths, f"--transforms={transforms}", *flags)

    return run


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    return tmp_path / "graph.pbtxt"


def test_a_new_folder_loads_with_its_variables_and_assets(cli, transform, saved_models, tmp_path):
    source, request = saved_models["text"], REQUESTS["text"]
    assert transform(source, tmp_path / "models" / "v1.2").status == 0
    assert cli("convert", source, tmp_path / "text" / "saved_model.pbtxt").status == 0
    tflsp.load(source).save(tmp_path / "saved")
    expected = answer_of_both_loaders(source, request)
    for name in ("models/v1.2", "text", "saved"):
        assert_same_answer(answer_of_both_loaders(tmp_path / name, request), expected)
        assert not (tmp_path / name / "fingerprint.pb").exists()


def test_another_model_is_replaced_whole_and_other_files_stay(transform, tmp_path):
    source, out = small_export(tmp_path / "a"), small_export(tmp_path / "b", "stale")
    (out / "variables" / "stale.data").touch()
    (out / "notes.md").touch()
    assert "replaced the variables" in transform(source, out).err
    assert contents(out).keys() == {"notes.md", "saved_model.pbtxt", "variables/variables.index"}
    assert contents(out / "variables") == contents(source / "variables")


def test_a_folder_that_is_no_model_loses_nothing(transform, tmp_path):
    source, out = small_export(tmp_path / "a"), small_export(tmp_path / "b", "mine")
    (out / "saved_model.pbtxt").unlink()
    before = contents(out)
    assert "is not a SavedModel" in transform(source, out).err
    assert contents(out) == before


@pytest.mark.parametrize("step", range(4))
def test_an_interrupted_exchange_leaves_the_old_model(tmp_path, monkeypatch, step):
    source, out = small_export(tmp_path / "a"), small_export(tmp_path / "b", "old")
    before, rename, done = contents(tmp_path), Path.replace, []

    def interrupted(old, new):
        done.append(rename(old, new))
        if len(done) == step + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tflsp.load(source).save(out)
    assert contents(tmp_path) == before


def test_a_failed_copy_leaves_no_folder(transform, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", full)
    assert "No space left" in transform(small_export(tmp_path / "a"), tmp_path / "b").err
    assert os.listdir(tmp_path) == ["a"]


def test_only_an_edit_removes_the_fingerprint(transform, tmp_path):
    folder = small_export(tmp_path / "a")
    transform(folder, folder, transforms="remove_nodes(op=Identity)")
    assert (folder / "fingerprint.pb").exists()
    assert "removed fingerprint.pb" in transform(folder, folder).err
    assert not (folder / "fingerprint.pb").exists()


@pytest.mark.parametrize("suffix", TEXT_NAME_SUFFIXES)
def test_every_writer_takes_the_same_names_as_text(transform, graph, tmp_path, suffix):
    transform(graph, tmp_path / f"a{suffix}")
    tflsp.load(graph).save(tmp_path / f"b{suffix}")
    assert (tmp_path / f"a{suffix}").read_text() == PLAIN
    assert (tmp_path / f"b{suffix}").read_text() == GRAPH


def test_text_stays_text_in_place_unless_binary_is_asked_for(transform, graph):
    odd = shutil.copy(graph, graph.with_name("graph.def"))
    transform(odd, odd)
    assert odd.read_text() == PLAIN
    transform(graph, graph, "--output_as_text=false")
    assert len(protos.GraphDef.FromString(graph.read_bytes()).node) == 2


def test_freezing_in_place_keeps_text(cli, graph):
    odd = graph.with_name("graph.def")
    odd.write_text(GRAPH + node("unused", "VariableV2", dtype=FLOAT, shape="shape { }"))
    cli("freeze", f"--input_graph={odd}", f"--output_graph={odd}", "--output_node_names=y")
    assert 'op: "Relu"' in odd.read_text() and "unused" not in odd.read_text()


@pytest.mark.parametrize(
    "out", ["-", "/dev/stdout", pytest.param("link", marks=needs_symbolic_links)]
)
@pytest.mark.slow
def test_standard_output_is_added_to(graph, tmp_path, out):
    if out == "link":
        (out := tmp_path / "link").symlink_to("/dev/stdout")
    (tmp_path / "log").write_text("before\n")
    flags = [f"--in_graph={graph}", f"--out_graph={out}", "--output_as_text"]
    command = [sys.executable, "-m", "tflsp", "transform", *flags, "--transforms=remove_device"]
    with (tmp_path / "log").open("a") as log:
        subprocess.run(command, stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "before\n" + PLAIN


@needs_permission_bits
def test_a_write_in_place_asks_for_the_old_owner(graph, monkeypatch):
    asked, old = [], graph.stat()
    monkeypatch.setattr(os, "chown", lambda path, *owner: asked.append(owner))
    tflsp.load(graph).save(graph)
    assert asked == [(-1, old.st_gid), (old.st_uid, -1)]


@pytest.mark.parametrize(
    ("transforms", "objection"),
    [
        ("remove_device remove_nodes(op=Identity)", "remove_nodes matched nothing"),
        ("rename_op(old_op_name=Relu, new_op_name=Add)", "new error"),
    ],
)
def test_strict_writes_nothing(transform, graph, transforms, objection):
    run = transform(graph, graph, "--strict", transforms=transforms)
    assert (run.status, graph.read_text()) == (1, GRAPH)
    assert objection in run.err.splitlines()[-1]
    with pytest.raises(tflsp.TflspError, match=objection):
        tflsp.transform(graph, transforms, strict=True)
    assert transform(graph, graph, "--strict").status == 0


@pytest.mark.parametrize(("model", "named"), [("2", "."), ("2/model.savedmodel", "2")])
def test_a_model_is_not_written_where_its_server_would_not_load_it(
    transform, tmp_path, model, named
):
    small_export(tmp_path / model)
    before = contents(tmp_path)
    run = transform(tmp_path / named, tmp_path / named)
    assert run.status == 2 and f"name {tmp_path / model} to replace" in run.err
    assert contents(tmp_path) == before


def test_writers_say_which_version_they_read(cli, transform, tmp_path):
    for version in ("9", "10"):
        small_export(tmp_path / version)
    for run in (transform(tmp_path, tmp_path / "11"), cli("convert", tmp_path, tmp_path / "12")):
        assert run.status == 0 and "versions; using" in run.err


def test_a_transform_does_not_replace_the_checkpoint_that_verifies_it(transform, graph, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "cases/saver_keys", tmp_path / "training")
    before, index = contents(folder), next(folder.glob("*.index"))
    run = transform(graph, index, "--verify", f"--checkpoint={index.with_suffix('')}")
    assert run.status == 2 and "belongs to the model" in run.err
    assert contents(folder) == before


def test_fixing_a_loaded_graph_does_not_save_its_edits(graph):
    edited = tflsp.transform(graph, "remove_device")
    with pytest.raises(tflsp.TflspError, match="`fix` changes files"):
        tflsp.execute("check", graph=edited, fix=True)
    assert graph.read_text() == GRAPH


def test_a_page_does_not_replace_the_converted_model_that_it_compares(cli, graph, tmp_path):
    (copy := tmp_path / "copy.tflite").write_bytes(b"\0\0\0\0TFL3")
    run = cli("view", graph, "--run", "--against", copy, "-o", copy)
    assert run.status == 2 and "would overwrite" in run.err
    assert "not both" in cli("view", graph, "--against", graph, "--revision", "HEAD").err


@needs_symbolic_links
def test_a_page_is_named_after_a_link_and_not_its_target(cli, graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("linked.pbtxt").symlink_to(graph)
    assert cli("view", "linked.pbtxt").status == 0 and Path("linked.html").is_file()
