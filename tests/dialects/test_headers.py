"""A header's schema. The oracle is protoc."""

import os
import re
import subprocess
import sys
from importlib.resources import files
from random import Random

import pytest
from grpc_tools import protoc

import tflsp
from tests.dialects.workspace import HEADER, PIPELINE, PROTOS, findings, write
from tests.windows import IS_WINDOWS
from tflsp.graph.model import model_from_text
from tflsp.syntax.kind import Kind

WORDS = (
    *("", "{", "}", "[", "]", ",", ":", ";", "<", "0", "7", "-1", "1.5", "4294967296", "0x1f"),
    *(
        "true",
        "LARGE",
        "HUGE",
        '"s"',
        r'"\d"',
        "name",
        "tier",
        "retry",
        "manual: true",
        "legacy: 1",
    ),
    *('owner: "x"', "// note\n", "${x}", "=", "\u201cs\u201d", "+1", "[alerts.levl]: 1"),
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    write(folder, PROTOS)
    return folder


def protoc_accepts(root, path):
    arguments = [f"-I{root}", f"-I{files('grpc_tools') / '_proto'}", "--encode=jobs.Pipeline"]
    arguments += ["jobs/pipe.proto", "jobs/alerts.proto"]
    if IS_WINDOWS:
        # There protoc has a C runtime of its own, which does not see a descriptor change.
        command = [sys.executable, "-m", "grpc_tools.protoc", *arguments]
        return subprocess.run(command, input=path.read_bytes(), capture_output=True).returncode == 0
    saved = os.dup(0)
    with path.open() as text:
        os.dup2(text.fileno(), 0)
    try:
        return protoc.main(["protoc", *arguments]) == 0
    finally:
        os.dup2(saved, 0)
        os.close(saved)


def test_the_verdict_on_seeded_changes_is_protocs(root, capfdbinary):
    body = PIPELINE.index("node {")
    tokens = list(re.compile(r"""\[[a-z][\w./]+\]|"[^"]*"|[\w.-]+|\S""").finditer(PIPELINE, body))
    verdicts = []
    for seed in range(int(os.environ.get("TFLSP_SEEDS", "100"))):
        random = Random(seed)
        start, end = random.choice(tokens).span()
        end = random.choice([start, end])
        text = f"{PIPELINE[:start]} {random.choice(WORDS)} {PIPELINE[end:]}"
        path = write(root, {"changed.textproto": text})
        verdicts.append(not any(": error: " in line for line in findings(path)))
        assert verdicts[-1] == protoc_accepts(root, path), text
    assert set(verdicts) == {True, False}


def test_imports_extensions_groups_and_any_are_understood(root, capfdbinary):
    path = write(root, {"configs/sound.textproto": PIPELINE})
    assert findings(path) == [] and protoc_accepts(root, path)
    path = write(root, {"configs/marked.textproto": "\ufeff" + PIPELINE})
    assert "error: the file starts with" in findings(path)[0] and not protoc_accepts(root, path)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("retries", "retrys", 'error: Step has no field "retrys"; did you mean "retries"?'),
        ("LARGE", "LARG", 'error: tier has no value "LARG"; did you mean "LARGE"?'),
        ("SMALL", "7", 'error: tier has no value "7"'),
        ("email", "mail", 'error: Alert has no field "mail"'),
        ("alerts.level", "alerts.levl", 'did you mean "[alerts.level]"?'),
        ("alerts.level", "other.thing", 'warning: the schema lacks "[other.thing]"'),
        ("jobs.Limits", "other.Type", "warning: the schema lacks"),
        ("owner", "legacy", 'warning: Pipeline no longer has the field "legacy"'),
        ('owner: "ml"', "manual: true", "error: period cannot be set together with manual"),
        ('name: "load"', "", "warning: Step lacks its required field name"),
        ('"ml"', r'"a\d"', "error: protobuf's C++ parser rejects the escape"),
        ("message: Pipeline", "message: Pipelin", 'no message "Pipelin"; did you mean "Pipeline"?'),
        ("jobs/pipe.proto", "jobs/none.proto", '"jobs/none.proto" was not found'),
    ],
)
def test_a_fault_is_named_once(root, old, new, said):
    (found,) = findings(write(root, {"faulty.textproto": PIPELINE.replace(old, new)}))
    assert said in found and "TensorFlow" not in found


@pytest.mark.parametrize(
    "named",
    ["src/proto/limits.proto", "../src/proto/limits.proto", "proto/limits.proto", "limits.proto",
     "example.com/team/src/proto/limits.proto", "//src/proto/limits.proto"],
)  # fmt: skip
def test_a_path_is_from_the_root_or_the_file_or_a_part(tmp_path, named):
    text = f"# Licence\r\n#proto-file:  {named}\r\n# proto-message: jobs.Limits\r\ntier: 9\r\n"
    proto = {".git/HEAD": "", "src/proto/limits.proto": PROTOS["jobs/limits.proto"]}
    (found,) = findings(write(tmp_path, proto | {"data/a.txtpb": text}))
    assert "tier has no value" in found


def test_proto_path_names_a_folder_elsewhere(cli, root, tmp_path):
    path = write(tmp_path, {"a.textpb": HEADER + "ownr: 1\n"})
    assert "--proto-path" in cli("check", tmp_path).out
    assert 'did you mean "owner"' in cli("check", "--proto-path", root, tmp_path).out
    assert [found.code for found in tflsp.check(path, proto_paths=root)] == ["unknown-field"]
    assert [found.code for found in tflsp.check(path)] == ["no-schema"]
    assert "is not a folder" in cli("check", "--proto-path", tmp_path / "none", path).err


@pytest.mark.parametrize(
    ("proto", "said"),
    [
        ("message A {\n int32 = 1; }", "does not compile: a.proto:3:"),
        ('import "b.proto"; message A {}', '"b.proto" was not found'),
        ('import "../a.proto"; message A {}', '"../a.proto" was not found'),
        ('import "a.proto"; message A {}', "does not compile: a.proto:"),
    ],
)
def test_a_schema_that_does_not_compile_is_no_error_of_the_config(tmp_path, proto, said):
    text = "# proto-file: a.proto\n# proto-message: A\nb: 1\n"
    path = write(tmp_path, {"a.proto": f'syntax = "proto3";\n{proto}', "a.textproto": text})
    (found,) = findings(path)
    assert said in found and found.endswith("[no-schema]")


def test_installed_packages_supply_imports_and_no_workspace_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = """syntax = "proto3"; import "tensorflow/core/framework/types.proto";
        message A { tensorflow.DataType dtype = 1; }"""
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    text = "# proto-file: a.proto\n# proto-message: A\ndtype: DT_FLOT\n"
    workspace = {"grpc_tools/__init__.py": code, "a_pb2.py": code, "a.proto": proto}
    (found,) = findings(write(tmp_path, workspace | {"a.textproto": text}))
    assert 'did you mean "DT_FLOAT"' in found and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "message", "code"),
    [
        ("tensorflow/core/protobuf/config.proto", "GPUOptions", "unknown-field"),
        ("third_party/tensorflow/core/protobuf/config.proto", "ConfigProto", "unknown-field"),
        ("", "tensorflow.FunctionDef", "unknown-field"),
        ("model_config.proto", "ModelConfig", "unknown-field"),
        ("", "inference.ModelConfig", "unknown-field"),
        ("ours/settings.proto", "ModelConfig", "no-schema"),
        ("", "Feature", "no-schema"),
    ],
)
def test_a_header_may_name_an_installed_type(tmp_path, file, message, code):
    text = f"# proto-file: {file}\n# proto-message: {message}\nspeed: 1\n"
    assert any(f"[{code}]" in found for found in findings(write(tmp_path, {"a.txtpb": text})))


def test_a_header_decides_whether_a_text_is_a_graph():
    model = model_from_text('node { name: "a" op: "NoOp" }\n')
    assert model.edit(0, 0, HEADER).kind is Kind.OTHER
    assert model.edit(0, 0, "# proto-message: tensorflow.GraphDef\n").kind is Kind.GRAPH_DEF
    header = "# proto-file: tensorflow/core/framework/graph.proto\n# proto-message: GraphDef\n"
    assert model_from_text(header + "nodes {}").kind is Kind.GRAPH_DEF
