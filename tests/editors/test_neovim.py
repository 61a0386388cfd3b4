"""The plugin and the server in a real, headless Neovim. The scenarios are in `nvim/`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.dialects.workspace import OTHER_CONFIGS, write
from tests.editors import edited_models, triton_repository
from tests.editors.efficientnet import efficientnet
from tests.editors.repository import commit
from tests.lsp.abridged_models import content, model
from tests.lsp.debug_graphs import with_debug_info
from tests.saved_model.models import as_text
from tflsp.cli import main

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).parents[2]
CASES = REPOSITORY / "tests" / "cases"
PLUGIN = REPOSITORY / "editors" / "nvim"
SCENARIOS = Path(__file__).parent / "nvim"
IS_LOADED = "lua print('found', vim.fn.exists(':Tflsp'), vim.lsp.config.tflsp ~= nil)"

# The wide characters come before the tokens that count, on their lines.
NOTE = 'attr { key: "_note" value { s: "naïve 模型 😀" } }'
FLOAT = "value { type: DT_FLOAT }"
ACCENTS = f"""# 模型 😀
node {{ {NOTE} name: "weights" op: "Placeholder" attr {{ key: "dtype" {FLOAT} }} \
attr {{ key: "shape" value {{ shape {{ dim {{ size: 3 }} }} }} }} }}
node {{ {NOTE} name: "copy" op: "Identity" input: "weights" attr {{ key: "T" {FLOAT} }} }}
node {{ {NOTE} name: "out" op: "Identity" input: "weigths" attr {{ key: "T" {FLOAT} }} }}
"""


def scenarios(name):
    return re.findall(r'^t\.scenario\("(.*)"', (SCENARIOS / name).read_text("utf-8"), re.M)


@pytest.fixture(scope="module")
def nvim(tmp_path_factory):
    """Runs Neovim in a folder, with a home of its own, and returns what it printed."""
    program = shutil.which("nvim")
    version = program and subprocess.check_output([program, "--version"], text=True)
    if not version or tuple(map(int, re.findall(r"\d+", version)[:2])) < (0, 11):
        stop = pytest.fail if os.environ.get("TFLSP_REQUIRE_EDITORS") else pytest.skip
        stop("Neovim 0.11 or later is not on PATH")
    home = tmp_path_factory.mktemp("home")

    def run(folder, *arguments):
        environment = {
            **os.environ,
            **{f"XDG_{k}_HOME": str(home / k) for k in ("CONFIG", "DATA", "STATE", "CACHE")},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "TFLSP_RESULTS": str(folder / "results.json"),
            "LUA_PATH": f"{SCENARIOS}/?.lua;;",
        }
        command = [program, "--headless", "-n", "-i", "NONE", *map(str, arguments), "-c", "qall!"]
        return subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
            check=True,
        ).stderr

    return run


def with_plugin():
    return "--cmd", f"lua vim.opt.runtimepath:prepend([[{PLUGIN}]])"


def failures_of(nvim, folder, name):
    commit(folder)
    return results_of(nvim, folder, name)


def results_of(nvim, folder, name):
    printed = nvim(folder, *with_plugin(), "-S", SCENARIOS / name)
    assert (folder / "results.json").exists(), printed
    assert "stack traceback" not in printed, printed
    return json.loads((folder / "results.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def example_failures(nvim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    shutil.copytree(REPOSITORY / "examples" / "classifier", folder / "classifier")
    (folder / "my modèles").mkdir()
    (folder / "my modèles" / "accents.pbtxt").write_text(ACCENTS, "utf-8", newline="\r\n")
    return failures_of(nvim, folder, "example.lua")


@pytest.fixture(scope="module")
def comparing_failures(nvim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparing")
    shutil.copytree(CASES / "saver_keys", folder / "run")
    shutil.copy(folder / "run" / "graph.pbtxt", folder / "run" / "copy.pbtxt")
    for prefix in ("old", "new"):
        (folder / f"{prefix}.pbtxt").write_text(edited_models.chain(prefix))
    classes = shutil.copytree(CASES / "class_count_changed", folder / "classes")
    assert main(["convert", str(classes / "graph.pbtxt"), str(classes / "binary.pb")]) == 0
    return failures_of(nvim, folder, "comparing.lua")


@pytest.fixture(scope="module")
def taxi_failures(nvim, corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("taxi")
    run = next(corpus.glob("training/*/taxi_2019"))
    shutil.copytree(run, folder / "taxi", copy_function=shutil.copyfile)
    return failures_of(nvim, folder, "taxi.lua")


@pytest.fixture(scope="module")
def saved_model_failures(nvim, saved_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved_model")
    as_text(saved_models.copy("text", folder))
    return failures_of(nvim, folder, "saved_model_files.lua")


@pytest.mark.parametrize("scenario", scenarios("saved_model_files.lua"))
def test_saved_model_files(saved_model_failures, scenario):
    assert not saved_model_failures[scenario], saved_model_failures[scenario]


def test_config_names(nvim, tmp_path):
    write(tmp_path / "others", OTHER_CONFIGS)
    write(tmp_path, {"labels.textpb": 'item { id: 0 name: "a" }\n'})
    write(tmp_path, {"ssd.config": "# SSD\nmodel {\n  ssd {\n    num_classes: ${classes}\n}}\n"})
    failures = failures_of(nvim, tmp_path, "config_names.lua")
    assert len(failures) == 2 and not any(failures.values()), failures


@pytest.fixture(scope="module")
def running_failures(nvim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("running")
    shutil.copytree(REPOSITORY / "examples" / "flowers", folder / "flowers")
    shutil.copytree(
        folder / "flowers", folder / "untrained", ignore=shutil.ignore_patterns("variables")
    )
    (folder / "my lengths.json").write_text("[5.1, 3.5, 1.4, -1]")
    return failures_of(nvim, folder, "running.lua")


@pytest.mark.parametrize("scenario", scenarios("running.lua"))
def test_running(running_failures, scenario):
    assert not running_failures[scenario], running_failures[scenario]


@pytest.fixture(scope="module")
def reading_failures(nvim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")
    shutil.copytree(efficientnet(), folder / "efficientnet")
    shutil.copytree(REPOSITORY / "examples" / "flowers", folder / "flowers")
    (folder / "net.py").write_text("def build():\n    return tf.no_op(name='made')\n")
    (folder / "traced.pbtxt").write_text(with_debug_info(folder / "net.py", "made@"))
    return results_of(nvim, folder, "reading.lua")


@pytest.mark.parametrize("scenario", scenarios("reading.lua"))
def test_reading(reading_failures, scenario):
    assert not reading_failures[scenario], reading_failures[scenario]


@pytest.mark.parametrize("scenario", scenarios("example.lua"))
def test_example(example_failures, scenario):
    assert not example_failures[scenario], example_failures[scenario]


@pytest.mark.parametrize("scenario", scenarios("comparing.lua"))
def test_comparing(comparing_failures, scenario):
    assert not comparing_failures[scenario], comparing_failures[scenario]


@pytest.mark.parametrize("scenario", scenarios("taxi.lua"))
def test_taxi(taxi_failures, scenario):
    assert not taxi_failures[scenario], taxi_failures[scenario]


@pytest.fixture(scope="module")
def abridged_failures(nvim, saved_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("abridged")
    edited_models.make_small(folder)
    as_text(shutil.copytree(saved_models["text"], folder / "as_text"))
    shutil.copytree(saved_models["text"], folder / "binary_model")
    return results_of(nvim, folder, "abridged.lua")


@pytest.mark.parametrize("scenario", scenarios("abridged.lua"))
def test_abridged(abridged_failures, scenario):
    assert not abridged_failures[scenario], abridged_failures[scenario]


def test_a_binary_graph_on_the_command_line_opens_as_text(nvim, tmp_path):
    (tmp_path / "graph.pb").write_bytes(content(model(), ".pb"))
    printed = nvim(tmp_path, *with_plugin(), "graph.pb", "-c", "echo getline(1) &filetype")
    assert 'name: "content4" op: "Const" pbtxt' in printed


def test_tensorflow_runs_real_models_after_an_edit(nvim, saved_models, tmp_path):
    edited_models.make(tmp_path, saved_models["cnn"])
    assert not "".join(results_of(nvim, tmp_path, "large.lua").values())
    edited_models.judge(tmp_path)


def test_an_absent_server_is_named(nvim, tmp_path):
    elsewhere = "--cmd", "lua vim.lsp.config('tflsp', { cmd = { 'no-such-tflsp', 'serve' } })"
    printed = nvim(tmp_path, *with_plugin(), *elsewhere, "a.pbtxt", "-c", "sleep 50m")
    assert "the server `no-such-tflsp` was not found. See :checkhealth tflsp" in printed


def test_the_help_tags_are_fresh(nvim, tmp_path):
    shutil.copy(PLUGIN / "doc" / "tflsp.txt", tmp_path)
    nvim(tmp_path, "-c", "helptags .")
    assert (tmp_path / "tags").read_text() == (PLUGIN / "doc" / "tags").read_text()


def documented(start):
    page = (REPOSITORY / "docs" / "install.md").read_text("utf-8")
    return re.search(rf"```lua\n({re.escape(start)}.*?)```", page, re.S)[1]


def test_the_documented_lazy_config_loads_it_after_startup(nvim, tmp_path):
    """lazy.nvim sources no folder that `config` adds, and calls it with the checkout as `dir`."""
    script = tmp_path / "lazy.lua"
    script.write_text(f"({documented('{').strip()}).config({{ dir = [[{REPOSITORY}]] }})", "utf-8")
    assert "found 2 true" in nvim(tmp_path, "-S", script, "-c", IS_LOADED)


def test_the_documented_vim_pack_lines_install_it(nvim, tmp_path):
    if nvim(tmp_path, "-c", "echo has('nvim-0.12')").strip() != "1":
        pytest.skip("vim.pack came with Neovim 0.12")
    source = tmp_path / "tflsp"
    shutil.copytree(PLUGIN, source / "editors" / "nvim")
    commit(source)
    lines = documented("vim.pack.add").replace("REPOSITORY_URL", source.as_uri())
    # Nobody is there to confirm the download.
    (tmp_path / "init.lua").write_text(f"vim.fn.confirm = function() return 1 end\n{lines}")
    printed = nvim(tmp_path, "-u", "init.lua", "-c", "help tflsp-settings", "-c", IS_LOADED)
    assert "found 2 true" in printed
    assert "E149" not in printed


@pytest.fixture(scope="module")
def triton_failures(nvim, tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    triton_repository.make(folder / "models")
    return failures_of(nvim, folder, "triton.lua")


@pytest.mark.parametrize("scenario", scenarios("triton.lua"))
def test_triton(triton_failures, scenario):
    assert not triton_failures[scenario], triton_failures[scenario]
