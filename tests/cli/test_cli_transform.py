import codecs
import errno
import os
import struct
import subprocess
import sys

import pytest
from google.protobuf import text_format

from tests.windows import needs_resource_limits
from tflsp.graph.examples import FLOAT, node, placeholder
from tflsp.graph.file_kinds import TEXT_SUFFIXES
from tflsp.syntax.schema import protos

GRAPH = "# été\n" + placeholder("image", 2) + node("y", "Relu", "image", device="/cpu:0", T=FLOAT)
PLAIN = GRAPH.replace(' device: "/cpu:0"', "")
UNKNOWN_FIELD = b"\xf8\x07\x2a"


@pytest.fixture
def graph(tmp_path):
    path = tmp_path / "my graph.PBTXT"
    path.write_bytes(GRAPH.encode())
    return path


@pytest.fixture
def transform(cli, graph):
    def run(transforms, *flags, source=graph, out=graph):
        return cli(
            "transform",
            f"--in_graph={source}",
            "--out_graph",
            out,
            "--transforms",
            transforms,
            *flags,
        )

    return run


def message(text):
    return text_format.Parse(text, protos.GraphDef())


def test_a_bom_and_line_ends_stay(transform, graph):
    graph.write_bytes(codecs.BOM_UTF8 + GRAPH.replace("\n", "\r\n").encode())
    status, out, err = transform("remove_device")
    assert (status, out) == (0, "")
    assert 'remove_device: removed the device of 1 node ("y")' in err
    assert graph.read_bytes() == codecs.BOM_UTF8 + PLAIN.replace("\n", "\r\n").encode()


def test_the_name_or_the_flag_chooses_text(transform, tmp_path):
    out = tmp_path / "out.pb"
    transform("remove_device", "--output_as_text=false", out=out)
    assert protos.GraphDef.FromString(out.read_bytes()) == message(PLAIN)
    transform("remove_device", "--output_as_text=true", out=out)
    assert out.read_bytes().decode() == PLAIN


def test_diff_writes_nothing(transform, graph):
    status, out, _ = transform("remove_device", "--diff")
    old, new = GRAPH.splitlines()[-1], PLAIN.splitlines()[-1]
    assert (status, out.splitlines()[-2:]) == (0, [f"-{old}", f"+{new}"])
    assert graph.read_bytes().decode() == GRAPH


def test_a_result_with_new_errors_replaces_its_input_only_by_force(transform, graph, cli):
    breaking = "rename_attribute(old_attribute_name=T, new_attribute_name=U)"
    before = graph.read_bytes()
    status, _, err = transform(breaking)
    assert (status, graph.read_bytes()) == (1, before)
    assert "1 new error" in err and "[missing-attr]" in err and "--force" in err

    other = graph.with_stem("other")
    flags = f"--in_graph={graph}", f"--transforms={breaking}"
    assert cli("transform", *flags, f"--out_graph={other}").status == 1
    assert b'key: "U"' in other.read_bytes()

    assert cli("transform", *flags, f"--out_graph={graph}", "--force").status == 0
    assert b'key: "U"' in graph.read_bytes()


def test_verify_writes_only_if_the_values_hold(transform, graph):
    status, _, err = transform("rename_op(old_op_name=Relu, new_op_name=Neg)", "--verify")
    assert (status, graph.read_bytes().decode()) == (1, GRAPH), err
    status, _, err = transform("obfuscate_names", "--verify")
    assert status == 0, err
    assert b'"image"' not in graph.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["remove_devise"], 'did you mean "remove_device"?'),
        (["strip_unused"], 'did you mean "strip_unused_nodes"?'),
        (["set_device(devise=a)"], 'did you mean "device"?'),
        (["remove_attribute(attribute=a, ignore_errors=true)"], 'did you mean "attribute_name"?'),
        (["set_device"], "needs the argument device"),
        (["set_device(device=a, device=b)"], "takes one device, not 2"),
        (["set_device(device=a, if_default=maybe)"], "must be true or false"),
        (["set_device(device=/cpu:0)"], "put the value of device in double quotes"),
        (["set_device(device=a"], 'expected the ")" of set_device'),
        (["remove_device, remove_device"], "separate transforms with spaces"),
        (['set_device(device="\udcff")'], "expected UTF-8"),
        ([" "], "name at least one transform"),
        (["strip_unused_nodes"], "needs the graph's outputs"),
        (["strip_unused_nodes(type=flaot)"], 'did you mean "float"?'),
        (["remove_device", "--inputs=imgae:0"], 'names no node; did you mean "image"?'),
        (["remove_device rename_node(old_node_name=y, new_node_name=image)"], "exists already"),
        (['rename_node(old_node_name=y, new_node_name="a b")'], "must start with a letter"),
        (['set_input_shape(name=y, shape="1")'], "is not a placeholder"),
        (['set_input_shape(shape="1x3")'], "must be sizes"),
        (["remove_device(function=f)"], 'there is no function "f"'),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(transform, graph, arguments, told):
    status, _, err = transform(*arguments)
    assert status == 2
    assert told in err
    assert graph.read_bytes().decode() == GRAPH


@pytest.mark.parametrize("name", ["missing_brace.pbtxt", "not_a_graph.pbtxt", "absent.pbtxt"])
def test_a_bad_file_is_refused(cli, transform, cases, tmp_path, name):
    out = tmp_path / "out.pb"
    for status, _, err in (
        transform("remove_device", source=cases / name, out=out),
        cli("convert", cases / name, out),
    ):
        assert (status, name in err, out.exists()) == (2, True, False)


def test_a_full_disk_leaves_the_old_file_whole(transform, graph, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    status, _, err = transform("remove_device")
    assert (status, os.strerror(errno.ENOSPC) in err) == (2, True)
    assert graph.read_bytes().decode() == GRAPH
    assert list(graph.parent.iterdir()) == [graph]


@needs_resource_limits
def test_a_kill_in_the_middle_of_a_write_leaves_the_old_file_whole(graph):
    # The kernel ends the process when it has written 50 bytes.
    script = (
        "import resource, signal, sys; from tflsp.cli import main;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50));"
        "main(['convert', sys.argv[1], sys.argv[1]])"
    )
    assert subprocess.run([sys.executable, "-B", "-c", script, graph]).returncode < 0
    assert graph.read_bytes().decode() == GRAPH
    assert [path.stat().st_size for path in graph.parent.glob(".*")] == [50]


def test_convert_goes_both_ways_without_loss(cli, cases, tmp_path):
    source = cases / "every_spelling.pbtxt"
    binary, text, again = (tmp_path / name for name in ("a.pb", "b.pbtxt", "c.pb"))
    for pair in ((source, binary), (binary, text), (text, again)):
        assert cli("convert", *pair) == (0, "", "")
    expected = message(source.read_text(encoding="utf-8")).SerializeToString(deterministic=True)
    assert binary.read_bytes() == again.read_bytes() == expected


def test_unknown_fields_survive_in_binary_and_are_not_lost_to_text(cli, transform, tmp_path):
    def marked(text):
        graph_def = message(text)
        for part in (graph_def, *graph_def.node):
            part.MergeFromString(UNKNOWN_FIELD)
        return graph_def.SerializeToString(deterministic=True)

    binary, text = tmp_path / "a.pb", tmp_path / "a.pbtxt"
    binary.write_bytes(marked(GRAPH))
    assert transform("remove_device", source=binary, out=binary).status == 0
    assert binary.read_bytes() == marked(PLAIN)
    status, _, err = cli("convert", binary, text)
    assert (status, "a field numbered 127" in err, text.exists()) == (2, True, False)
    assert cli("convert", binary, text, "--force").status == 0
    assert message(text.read_text()) == message(PLAIN)


def test_convert_names_a_value_that_text_cannot_hold(cli, tmp_path):
    graph_def = message(GRAPH)
    graph_def.node[1].attr["alpha"].MergeFromString(b"\x25" + struct.pack("<I", 0x7FC00001))
    (tmp_path / "a.pb").write_bytes(graph_def.SerializeToString())
    status, _, err = cli("convert", tmp_path / "a.pb", tmp_path / "a.pbtxt")
    assert status == 2
    assert 'node "y" > attr "alpha" has a value that text cannot spell' in err


def test_convert_keeps_the_bytes_inside_an_any(cli, tmp_path):
    meta = protos.MetaGraphDef(graph_def=message(GRAPH))
    # Valid, though no serializer would put the second field first.
    asset = b"\x12\x01f\x0a\x00"
    meta.collection_def["c"].any_list.value.add(type_url="a/tensorflow.AssetFileDef", value=asset)
    first, text, second = (tmp_path / name for name in ("a.meta", "a.pbtxt", "b.meta"))
    first.write_bytes(meta.SerializeToString(deterministic=True))
    assert cli("convert", first, text).status == cli("convert", text, second).status == 0
    assert second.read_bytes() == first.read_bytes()


@pytest.mark.parametrize("suffix", TEXT_SUFFIXES)
def test_convert_writes_text_under_each_name_that_is_read_as_text(cli, graph, tmp_path, suffix):
    out = tmp_path / f"converted{suffix}"
    assert cli("convert", graph, out).status == 0
    assert out.read_bytes() == graph.read_bytes()


def test_a_folder_that_is_not_there_does_not_become_a_file(cli, cases, tmp_path):
    source, out = cases / "cycle.pbtxt", f"{tmp_path / 'export'}/"
    for run in (
        cli("convert", source, out),
        cli("transform", "--in_graph", source, "--out_graph", out, "--transforms=remove_device"),
    ):
        assert run.status == 2
        assert "there is no folder" in run.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("flag", ["--inputs=image:1", "--outputs=y:7"])
def test_an_output_that_the_node_lacks_is_refused(transform, graph, flag):
    run = transform("remove_device", flag)
    assert run.status == 2
    assert "names no tensor" in run.err and "has 1 output," in run.err
    assert graph.read_bytes() == GRAPH.encode()


def test_a_saved_model_that_would_not_load_from_its_folder_is_told(transform, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    (old / "variables").mkdir(parents=True)
    (old / "variables" / "variables.index").touch()
    saved = text_format.Parse(f"meta_graphs {{ graph_def {{\n{GRAPH}}} }}", protos.SavedModel())
    (old / "saved_model.pb").write_bytes(saved.SerializeToString())
    (new / "variables").mkdir(parents=True)
    alone = transform("remove_device", source=old, out=new / "saved_model.pb")
    assert f"copied variables from {old}" in alone.err
    assert "holds the graph alone" in transform("remove_device", source=old, out=new / "a.pb").err
    as_text = transform("remove_device", source=old, out=old / "saved_model.pbtxt")
    assert f"loads {old / 'saved_model.pb'} instead" in as_text.err
    assert transform("remove_device", source=old, out=old).err.endswith("saved_model.pb\n")
    assert transform("remove_device", "--output_as_text", source=old, out=old).status == 0
    assert not (old / "saved_model.pb").exists()
