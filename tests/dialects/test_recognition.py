"""Which schema a file without a header gets, and what `check` says that it checked."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.contributing import printed_example
from tests.dialects.workspace import OTHER_CONFIGS, findings, write
from tflsp.cli.early_start import may_name_graph
from tflsp.dialects import catalog, packages
from tflsp.syntax import schema

SERVING = 'model_config_list { config { name: "m" base_path: "/m" } }\n'
PIPELINE = "model {\n  ssd {\n    num_classes: 3\n  }\n}\n"


@pytest.mark.parametrize(
    ("text", "title", "owner"),
    [
        ('backend: "python" max_batch_size: 1', "a Triton config", "ModelConfig"),
        ('item { id: 1 name: "a" }', "a label map", "StringIntLabelMap"),
        (SERVING, "a TensorFlow Serving model config", "ModelServerConfig"),
        ('feature { name: "a" presence { min_count: 1 } }', "a TFDV schema", "Schema"),
        ('features { feature { key: "a" } }', "a tf.train.Example", "Example"),
        ("gpu_options { allow_growth: true }", "a session's ConfigProto", "ConfigProto"),
        ('op { name: "A" input_arg { name: "x" } }', "a list of op definitions", "OpList"),
        ('partition_graphs { node { op: "B" } }', "a session's RunMetadata", "RunMetadata"),
        ('model_checkpoint_path: "a"', "a checkpoint's state file", "CheckpointState"),
    ],
)  # fmt: skip
def test_a_config_is_known_by_its_content(cli, tmp_path, text, title, owner):
    if owner in ("Schema", "ModelServerConfig") and not packages.installed_file(
        "tensorflow_metadata/proto/v0/schema.proto"
        if owner == "Schema"
        else "tensorflow_serving/config/model_server_config.proto"
    ):
        pytest.skip("the package with this schema is not installed")
    path = write(tmp_path, {"a.pbtxt": text})
    assert not [found for found in findings(path) if "error" in found or "no-schema" in found]
    assert f"is {title};" in cli("summarize", path).err
    path.write_text(f"{text}\nspeed: 1\n")
    assert f'error: {owner} has no field "speed"' in "".join(findings(path))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("retries: 3", "name its schema in `# proto-file:`"),
        (PIPELINE, "this is an Object Detection pipeline config"),
        ('node { calculator: "A" }', "this is a MediaPipe graph"),
        ("max_batch_size { value: 8 }", "this is a TensorFlow Serving batching config"),
        ('op { graph_op_name: "A" attr { name: "T" } }', "name its schema"),
        ("allow_soft_placement: true epochs: 3 rate: 0.1", "name its schema"),
        ("item { id: 1 price: 2 weight: 3 }", "name its schema"),
    ],
)
def test_a_file_without_a_schema_gets_one_note(tmp_path, text, said):
    (found,) = findings(write(tmp_path, {"a.pbtxt": text}))
    assert found.startswith("1: information: only the syntax") and said in found
    assert findings(write(tmp_path, {"a.pbtxt": f"# tflsp: ignore[no-schema]\n{text}"})) == []


def test_an_absent_package_is_named(tmp_path, monkeypatch):
    packages._file_of.cache_clear()
    monkeypatch.setattr(schema.importlib.util, "find_spec", lambda name: None)
    (found,) = findings(write(tmp_path, {"models.config": SERVING}))
    assert "the package tensorflow-serving-api; install it [no-schema]" in found


def test_the_totals_count_unchecked_files_apart(cli, tmp_path):
    write(tmp_path, {"a.textpb": "retries: 3"})
    run = cli("check", "--strict", tmp_path)
    assert run.status == 0 and "no warnings in 1 file checked for syntax only" in run.err
    write(tmp_path, {"labels.pbtxt": 'item { id: 0 name: "a" }'})
    totals = "1 error and no warnings in 1 file, and in 1 file checked for syntax only"
    assert totals in cli("check", tmp_path).err


def test_a_search_takes_only_the_config_files_that_are_protobuf_text(cli, tmp_path):
    ours = {"ssd.config": PIPELINE, "B.CONFIG": "\ufefftrain {\r\n  path: \u201ca\u201d\r\n}\r\n"}
    write(tmp_path, OTHER_CONFIGS | ours)
    lines = cli("check", tmp_path).out.splitlines()
    assert {Path(re.split(r":\d", line)[0]).name for line in lines} == set(ours)


def test_checking_configs_starts_no_worker(tmp_path, cases):
    write(tmp_path, {"m/config.pbtxt": 'backend: "python"', "pipeline.config": PIPELINE})
    code = (
        "import sys, psutil; from tflsp.cli import main; main(['check', sys.argv[1]]);"
        "sys.exit(len(psutil.Process().children()))"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 0
    assert may_name_graph([str(cases / "cycle.pbtxt")]) and may_name_graph([str(cases)])


def test_the_example_dialect_runs_as_printed(tmp_path):
    module, line = printed_example("Add a dialect")
    (dialect,) = eval(line, vars(module))
    (code,) = dialect.codes
    path = write(tmp_path, {code.file_name: code.example})
    assert "[no-schema]" in findings(path)[0]
    catalog.DIALECTS.append(dialect)
    try:
        (found,) = findings(path)
    finally:
        catalog.DIALECTS.remove(dialect)
    assert found.endswith(f"[{code.code}]")


def test_no_sound_public_config_gets_an_error():
    if not (folder := os.environ.get("TFLSP_CONFIGS")):
        pytest.skip("TFLSP_CONFIGS names no folder")
    rows = [line.split("\t") for line in Path(folder, "EXPECTED.tsv").read_text().splitlines()[1:]]
    for name, _, verdict, _ in rows:
        if not name.startswith("triton") and verdict != "error":
            assert not [found for found in findings(Path(folder, name)) if ": error: " in found]
