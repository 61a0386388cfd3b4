"""No command ends in an internal error, on seeded graphs with several faults or on odd streams."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from google.protobuf import text_format

from tests.checks.graphs_to_damage import FUNCTIONS, GRAPH, META_GRAPH
from tests.checks.mutations import mutated
from tests.checks.random_edits import random_edit
from tests.saved_model import damages
from tests.windows import needs_posix_shell
from tflsp.commands.catalog import COMMANDS
from tflsp.syntax.printer import print_message
from tflsp.syntax.schema import protos
from tflsp.transforms.arguments import describe_arguments
from tflsp.transforms.catalog import TRANSFORMS
from tflsp.transforms.grammar import print_call

FIRST = int(os.environ.get("TFLSP_FIRST_SEED", 0))
SEEDS = int(os.environ.get("TFLSP_SEEDS", 8))
EXAMPLE = Path(__file__).parents[2] / "examples" / "classifier"


def graph_of(text):
    if text is META_GRAPH:
        return text_format.Parse(text, protos.MetaGraphDef()).graph_def
    return text_format.Parse(text, protos.GraphDef())


def faulty_graph(rng, folder, text):
    """Write a text with faults, and return its path, a sound file like it, and its GraphDef."""
    graph_def = graph_of(text)
    (folder / "sound.pbtxt").write_text(text)
    if text is META_GRAPH or rng.random() < 0.2:
        for _ in range(rng.randint(1, 2)):
            start, end, new = random_edit(rng, text)
            text = text[:start] + new + text[end:]
        path = folder / "graph.pbtxt"
        path.write_text(text)
    else:
        faulty = graph_def
        for _ in range(rng.randint(1, 3)):
            faulty, _ = mutated(faulty, rng)
        path = folder / rng.choice(["graph.pbtxt", "graph.pb"])
        is_text = path.suffix == ".pbtxt"
        path.write_bytes(print_message(faulty).encode() if is_text else faulty.SerializeToString())
    return path, folder / "sound.pbtxt", graph_def


def faulty_saved_model(rng, folder, sound):
    """As `faulty_graph`, for a SavedModel in binary or text."""
    path = folder / "model"
    shutil.copytree(sound, path)
    file = path / "saved_model.pb"
    graph_def = protos.SavedModel.FromString(file.read_bytes()).meta_graphs[0].graph_def
    families = [family for family in damages.FAMILIES.values() if damages.cut_a_file not in family]
    for _ in range(rng.randint(1, 3)):
        try:
            damages.apply(rng.choice(rng.choice(families)), path, rng)
        except (IndexError, KeyError, ValueError, StopIteration):
            continue  # An earlier damage took what this one needs.
    if rng.random() < 0.5:
        message = protos.SavedModel.FromString(file.read_bytes())
        file.with_suffix(".pbtxt").write_text(print_message(message))
        file.unlink()
    return path, sound, graph_def


def any_call(rng, graph_def):
    """Return a call of any transform, with arguments from the graph."""
    transform, node = rng.choice(TRANSFORMS), rng.choice(graph_def.node)
    by_word = {
        "new": rng.choice(["Relu6", "renamed"]),
        "attribute": rng.choice([*sorted(node.attr), "T"]),
        "scope": node.name.split("/")[0],
        "signature": "serving_default",
        "op": node.op,
        "shape": "1,8,8,3",
        "device": "/cpu:0",
    }
    arguments = {
        declared.name: next(
            (text for word, text in by_word.items() if word in declared.name.split("_")), node.name
        )
        for declared in describe_arguments(transform.arguments_type)
        if declared.required
    }
    return print_call(transform.name, arguments)


def command_lines(rng, path, sound, graph_def, folder):
    output = rng.choice(graph_def.node[-4:]).name
    out = folder / ("out" if path.is_dir() else rng.choice(["out.pb", "out.pbtxt"]))
    yield "check", path, "--deep", "--format", rng.choice(["text", "json", "github", "sarif"])
    yield "check", path, "--target", "opencv"
    yield "summarize", path, "--print_structure", "--format", rng.choice(["text", "json"])
    yield "diff", sound, path
    yield "diff", "--model", *rng.sample([sound, path], 2)
    yield "run", path, *rng.choice([["--trace"], ["--against", sound]])
    for _ in range(4):
        flags = rng.choice([[], [], ["--outputs", output], ["--outputs", output, "--verify"]])
        files = "--in_graph", path, "--out_graph", out
        yield "transform", *files, "--transforms", any_call(rng, graph_def), *flags
        shutil.rmtree(out, ignore_errors=True)
    if path.is_dir():
        source = "--input_saved_model_dir", path, "--signature", "serving_default"
    else:
        source = "--input_graph", path, "--input_checkpoint", folder, "--output_node_names", output
    yield "freeze", *source, "--output_graph", folder / "frozen.pb"
    yield "export", path, folder / "exported", "--outputs", output
    yield "convert", path, folder / rng.choice(["converted.pb", "converted.pbtxt"])
    yield "checkpoint", path if path.is_dir() else folder, "--stats"
    yield "rewrite-checkpoint", EXAMPLE, folder / "fitted", "--fit", path
    yield "view", path, "-o", folder / "page.html", *rng.choice([[], ["--against", sound]])
    yield "check", path, "--fix"
    yield "format", path


@pytest.mark.parametrize("seed", range(FIRST, FIRST + SEEDS))
@pytest.mark.slow
def test_every_command_ends_in_a_result_or_a_message(seed, cli, saved_models, tmp_path):
    rng = Random(seed)
    if seed % 2:
        model = saved_models[rng.choice(["cnn", "text", "loop"])]
        files = faulty_saved_model(rng, tmp_path, model)
    else:
        shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
        texts = [GRAPH, META_GRAPH, FUNCTIONS, (EXAMPLE / "graph.pbtxt").read_text()]
        files = faulty_graph(rng, tmp_path, rng.choice(texts))
    untried = set(COMMANDS) - {"serve"}
    for line in command_lines(rng, *files, tmp_path):
        # The tests set TFLSP_DEBUG, so an internal error is raised.
        run = cli(*line)
        assert run.status == 0 or run.out or run.err, line
        assert "internal error" not in run.err and "unrecognized" not in run.err, line
        untried.discard(line[0])
    assert not untried


def test_an_old_fault_of_a_signature_is_not_called_new(cli, tmp_path):
    path = tmp_path / "model.pbtxt"
    path.write_text(
        'meta_graphs { graph_def { node { name: "y" op: "NoOp" input: "^typo" device: "/cpu:0" } }'
        ' signature_def { key: "s" value { outputs { key: "y" value { name: "gone:0" } } } } }'
    )
    run = cli("transform", "--in_graph", path, "--out_graph", path, "--transforms", "remove_device")
    assert run.status == 0 and "error" not in run.err
    assert "device" not in path.read_text()


@pytest.mark.parametrize(
    ("command", "redirection", "status", "message"),
    [
        ("convert $0 -", ">&-", 2, "tflsp: error: standard output is closed\n"),
        ("check --help", ">&-", 2, "tflsp: error: standard output is closed\n"),
        ("convert $0 -", ">/dev/full", 2, "No space left on device"),
        ("convert $0 out.pb", "<&- >&- 2>&-", 0, ""),
    ],
)
@needs_posix_shell
def test_closed_and_full_streams(command, redirection, status, message, cases, tmp_path):
    line = f'"$1" -m tflsp {command} {redirection}'
    arguments = ["sh", "-c", line, cases / "cycle.pbtxt", sys.executable]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == status
    assert message in run.stderr and run.stderr.count("\n") <= 1
    assert (tmp_path / "out.pb").exists() == (status == 0)
