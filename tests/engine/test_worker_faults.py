"""The worker dies, hangs or cannot start; the server and the command line carry on."""

import os
import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

from tests.lsp.client import PATIENCE, Client
from tests.windows import IS_WINDOWS, needs_symbolic_links, python_process
from tflsp.analysis.analyzer import analyze
from tflsp.engine.client import Engine, WorkerDiedError, shared_engine
from tflsp.engine.protocol import MISSING_NAMES, REGISTERED_OPS
from tflsp.errors import TflspError
from tflsp.graph.examples import float_node, node, placeholder
from tflsp.graph.model import model_from_text
from tflsp.syntax.schema import tensorflow_folder

GRAPH = placeholder("x", 4) + float_node("poison", "Tanh", "x") + float_node("y", "Relu", "x")
DANGLING = GRAPH + node("z", "NoOp", "^gone")
FAULTS = {
    "crash": "os.abort()",
    "hang": "ctypes.PyDLL('kernel32').Sleep(10**6)"
    if IS_WINDOWS
    else "ctypes.PyDLL(None).sleep(1000)",
    "memory": "bytearray(1 << 40)",
}


def hook(folder, code):
    """An environment in which each worker first runs `code`."""
    guard = "import ctypes, os, sys\nif 'tflsp.engine.worker' in sys.orig_argv:\n"
    (folder / "sitecustomize.py").write_text(guard + "".join(f"    {line}\n" for line in code))
    return {"PYTHONPATH": str(folder)}


def fault_at(folder, fault, condition):
    """The worker meets `fault` whenever it enters a function for which `condition` holds."""
    code = ["def trap(frame, event, argument):", f"    if event == 'call' and {condition}: {fault}"]
    return hook(folder, [*code, "sys.setprofile(trap)"])


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def warnings(client):
    return [params["message"] for params in client.sent("window/showMessage")]


def hovered(client, uri):
    return client.at("hover", uri, 'name: "$0y"')["contents"]["value"]


def test_no_private_name_of_tensorflow_has_moved():
    assert shared_engine().call(MISSING_NAMES) == []


@pytest.mark.slow
def test_a_killed_worker_is_replaced_and_the_user_is_told_once():
    with Client() as client:
        uri = client.open("untitled:graph", GRAPH)
        for old, new in (("4", "5"), ("5", "6")):
            client.diagnostics(uri)
            (worker,) = python_process(client.process.pid).children()
            worker.kill()
            client.replace(uri, f"size: {old}", f"size: {new}")
            assert client.diagnostics(uri) == []
            assert f"float32[{new}]" in hovered(client, uri)
        assert ["is being restarted" in message for message in warnings(client)] == [True]


@pytest.mark.parametrize(
    ("fault", "words"), [("crash", "stopped"), ("hang", "no answer"), ("memory", "out of memory")]
)
@pytest.mark.slow
def test_a_node_that_brings_the_worker_down_twice_is_skipped(fault, words, tmp_path, monkeypatch):
    fault_at(
        tmp_path,
        FAULTS[fault],
        "frame.f_code.co_name == 'add' and 'Tanh' in frame.f_locals.values()",
    )
    monkeypatch.syspath_prepend(tmp_path)
    if fault == "hang":
        monkeypatch.setenv("TFLSP_WORKER_TIMEOUT", "2")
    told = []
    with closing(Engine(told.append)) as engine:
        snapshot = analyze(model_from_text(GRAPH), engine=engine)
    shapes = {each.name: str(facts.outputs[0]) for each, facts in snapshot.facts.items()}
    assert shapes == {"x": "float32[4]", "poison": "float32[*]", "y": "float32[4]"}
    assert [words in message for message in told] == [True]
    assert ["poison" in problem for problem in snapshot.problems] == [True]


@pytest.mark.parametrize("job", ["registered_ops", "infer_shapes", "list_tensors"])
@pytest.mark.slow
def test_a_job_that_always_kills_the_worker_leaves_the_server_at_work(job, cases, saved, tmp_path):
    in_job = f"frame.f_code.co_name == '{job}'"
    env = fault_at(tmp_path, "os._exit(9)", in_job) | {"TFLSP_CACHE": str(tmp_path / "cache")}
    with Client(env=env) as client:
        path = cases / "saver_keys/graph.pbtxt"
        # The worker lists only V1 checkpoints.
        comment = f"# tflsp: checkpoint={saved / 'v1'}\n"
        uri = client.open(path.as_uri(), comment + path.read_text() + DANGLING)
        assert "dangling-input" in {found["code"] for found in client.diagnostics(uri)}
        assert "Relu" in hovered(client, uri)
        assert sum("is being restarted" in message for message in warnings(client)) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory with setrlimit")
@pytest.mark.slow
def test_too_low_a_memory_limit_is_named(monkeypatch):
    monkeypatch.setenv("TFLSP_WORKER_MEMORY_MB", "20")
    with closing(Engine()) as engine, pytest.raises(WorkerDiedError, match="WORKER_MEMORY_MB"):
        engine.call_once(REGISTERED_OPS)


@pytest.mark.slow
def test_a_worker_that_exits_is_reported_with_its_own_status(tmp_path, monkeypatch):
    fault_at(tmp_path, "sys.exit(7)", "frame.f_code.co_name == 'registered_ops'")
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Engine()) as engine, pytest.raises(WorkerDiedError, match="status 7"):
        engine.call_once(REGISTERED_OPS)


def test_the_worker_does_not_hold_the_folder_in_which_it_was_started(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(Engine()) as engine:
        engine.start()
        monkeypatch.undo()
        assert not tmp_path.samefile(psutil.Process(engine.pid).cwd())
        tmp_path.rmdir()


def test_closing_the_engine_cancels_its_job():
    engine = Engine()
    engine.call(REGISTERED_OPS)
    python_process(engine.pid).suspend()
    threading.Timer(0.1, engine.close).start()
    with pytest.raises(TflspError, match="cancelled") as caught:
        engine.call(REGISTERED_OPS)
    assert not isinstance(caught.value, WorkerDiedError)


@pytest.fixture
def without_runtime(tmp_path):
    """An installation whose native code is gone."""
    package = tmp_path / "tensorflow"
    package.mkdir()
    (package / "__init__.py").write_text("raise ImportError('broken')")
    for folder in ("core", "compiler", "tsl"):
        (package / folder).symlink_to(tensorflow_folder() / folder)
    return {"PYTHONPATH": str(tmp_path)}


@pytest.fixture
def without_tensorflow(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    return {"PYTHONPATH": str(tmp_path)}


@pytest.mark.parametrize(
    ("installation", "text", "code"),
    [
        pytest.param("without_runtime", DANGLING, "dangling-input", marks=needs_symbolic_links),
        ("without_tensorflow", GRAPH + "}", "syntax"),
    ],
)
@pytest.mark.slow
def test_a_broken_tensorflow_gets_one_message_and_the_rest_works(
    installation, text, code, request, tmp_path
):
    env = request.getfixturevalue(installation)
    with Client(env=env) as client:
        for uri in ("untitled:one", "untitled:two"):
            codes = [found["code"] for found in client.diagnostics(client.open(uri, text))]
            # Without TensorFlow's schema, only the syntax is checked.
            assert codes == [code, *["no-schema"] * (installation == "without_tensorflow")]
        assert ["pipx install" in message for message in warnings(client)] == [True]
    (tmp_path / "graph.pbtxt").write_text(text)
    command = [sys.executable, "-m", "tflsp", "check", tmp_path / "graph.pbtxt"]
    run = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr.count("pipx install")) == (2, 1)
    assert f"[{code}]" in run.stdout
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize("is_hanging", [False, True])
@pytest.mark.slow
def test_no_process_outlives_the_editor(is_hanging, tmp_path):
    entered = tmp_path / "entered"
    hang = f"open({str(entered)!r}, 'w').close(); " + (FAULTS["hang"] if is_hanging else "pass")
    client = Client(env=fault_at(tmp_path, hang, "frame.f_code.co_name == '_build'"))
    client.open("untitled:graph", GRAPH)
    wait_until(entered.exists)
    server = python_process(client.process.pid)
    family = [server, *server.children()]
    client.process.stdin.close()
    wait_until(lambda: all(map(is_gone, family)))
    assert len(family) == 2


@pytest.mark.slow
def test_the_server_exits_with_the_editor_even_if_its_input_stays_open(monkeypatch):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as editor:
        monkeypatch.setattr(os, "getpid", lambda: editor.pid)
        client = Client()
        monkeypatch.undo()
        client.diagnostics(client.open("untitled:graph", GRAPH))
        editor.kill()
    assert client.process.wait(PATIENCE) == 0


@pytest.mark.slow
def test_a_worker_that_dies_in_a_command_is_told_of(tmp_path):
    in_job = "frame.f_code.co_name == 'infer_shapes'"
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    with Client(env=fault_at(tmp_path, "os._exit(9)", in_job)) as client:
        summary = client.command("tflsp.summarize", {"uri": (tmp_path / "graph.pbtxt").as_uri()})
        assert summary["nodes"] == 3
        assert ["is being restarted" in message for message in warnings(client)] == [True]


@pytest.mark.slow
def test_the_worker_exits_when_its_parent_is_killed():
    client = Client()
    client.diagnostics(client.open("untitled:graph", GRAPH))
    (worker,) = python_process(client.process.pid).children()
    client.process.kill()
    wait_until(lambda: is_gone(worker))
    assert client.process.wait() != 0


def test_the_worker_imports_nothing_from_the_workspace(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    with closing(Engine()) as engine:
        assert engine.call(REGISTERED_OPS)
