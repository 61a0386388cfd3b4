"""The API in a program that forks, changes its folder, or is interrupted."""

import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import tflsp
from tests.windows import IS_WINDOWS, needs_fork, python_process
from tflsp.engine.client import Engine
from tflsp.engine.limits import deadline_seconds
from tflsp.engine.protocol import GRAPH_VERSION
from tflsp.graph.examples import float_node, placeholder

EXAMPLE = Path(__file__).parents[2] / "examples" / "classifier"
POOL = """
import multiprocessing, sys, numpy, tflsp
reader = tflsp.CheckpointReader(sys.argv[1])
expected = {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()}
def read(key):
    return reader.get_tensor(key)
keys = list(expected) * 10
with multiprocessing.get_context("fork").Pool(2) as pool:
    for function in (read, reader.get_tensor):
        values = pool.map(function, keys, 1)
        assert all(numpy.array_equal(value, expected[key]) for key, value in zip(keys, values))
assert all(numpy.array_equal(reader.get_tensor(key), value) for key, value in expected.items())
"""


@needs_fork
def test_forked_processes_get_their_own_answers():
    subprocess.run([sys.executable, "-c", POOL, EXAMPLE], check=True, timeout=120)


def test_a_failed_run_can_be_raised_in_the_parent_of_a_pool(tmp_path):
    graph = tmp_path / "graph.pbtxt"
    graph.write_text(placeholder("x") + float_node("y", "CheckNumerics", "x", message='s: "bad"'))
    with pytest.raises(tflsp.TflspError, match="NaN") as raised:
        tflsp.run(graph, {"x": float("nan")}, "y")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy)) == (raised.type, str(raised.value))


def test_a_graph_keeps_its_checkpoint_when_the_folder_changes(monkeypatch, tmp_path):
    monkeypatch.chdir(EXAMPLE)
    graph = tflsp.load("graph.pbtxt")
    transformed = tflsp.transform(graph, "add_default_attributes")
    before = tflsp.check(graph)
    assert {finding.file for finding in before} == {"graph.pbtxt"}
    assert "missing-variable" in [finding.code for finding in before]
    monkeypatch.chdir(tmp_path)
    for after in (tflsp.check(graph), tflsp.check(transformed)):
        assert [finding.message for finding in after] == [finding.message for finding in before]
        assert {finding.file for finding in after} == {str(EXAMPLE / "graph.pbtxt")}
    # Windows does not let the current folder be deleted.
    if not IS_WINDOWS:
        tmp_path.rmdir()
    assert len(tflsp.check(graph)) == len(tflsp.check(EXAMPLE / "graph.pbtxt")) == len(before)


@pytest.mark.slow
def test_an_interrupt_that_does_not_end_a_read_still_ends_the_wait():
    """As on Windows, where Ctrl-C only sets a flag that Python looks at between calls."""
    from _thread import interrupt_main

    engine = Engine()
    version = engine.call(GRAPH_VERSION)
    python_process(engine.pid).suspend()
    timer, started = threading.Timer(0.2, interrupt_main), time.monotonic()
    # A shell starts a background job with this signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            engine.call(GRAPH_VERSION)
        assert time.monotonic() - started < deadline_seconds()
        assert engine.call(GRAPH_VERSION) == version
    finally:
        signal.signal(signal.SIGINT, handler)
        engine.close()
