from concurrent.futures import ThreadPoolExecutor

import pytest

from tflsp.engine.cache import cached, read_cached
from tflsp.engine.registry import op_docs


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFLSP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_result_is_computed_once(folder):
    assert [cached("entry", lambda: b"first"), cached("entry", lambda: b"second")] == [b"first"] * 2


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:4] + b"?" + b[5:]]
)
def test_a_damaged_entry_is_rebuilt(folder, damage):
    cached("entry", lambda: b"first")
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert cached("entry", lambda: b"second") == read_cached("entry") == b"second"


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("a file stands in the way, which stops root too")
    assert (cached("entry", lambda: b"first"), read_cached("entry")) == (b"first", None)


def test_writers_at_once_leave_one_whole_entry(folder):
    contents = [bytes([n]) * 2_000_000 for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda content: cached("entry", lambda: content), contents))
    assert {*results, read_cached("entry")} <= set(contents)
    assert len(list(folder.iterdir())) == 1


def test_op_descriptions_are_those_of_raw_ops(tf):
    for op in ("Conv2D", "Relu", "RestoreV2", "If"):
        assert op_docs()[op].splitlines()[0] == getattr(tf.raw_ops, op).__doc__.splitlines()[0]
