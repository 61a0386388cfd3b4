import os
import threading

import pytest

from tests.windows import IS_WINDOWS, needs_symbolic_links
from tflsp.errors import TflspError
from tflsp.support.files import folder_draft, write_atomically


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    path = tmp_path / "graph.pbtxt"
    path.write_bytes(b"old")
    path.chmod(0o444)
    # The superuser may write anything; this answers as for the file's owner.
    monkeypatch.setattr(os, "access", lambda file, mode: bool(file.stat().st_mode & mode << 6))
    with pytest.raises(TflspError, match="read-only"):
        write_atomically(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@needs_symbolic_links
def test_a_link_is_followed_unless_it_leads_in_a_circle(tmp_path):
    for name, target in (("link", "file"), ("circle", "circle")):
        (tmp_path / name).symlink_to(target)
        write_atomically(tmp_path / name, b"new")
        assert (tmp_path / target).read_bytes() == b"new"


def test_a_file_that_is_open_for_a_moment_is_replaced(tmp_path):
    path = tmp_path / "graph.pbtxt"
    path.write_bytes(b"old")
    with path.open("rb") as reader:
        threading.Timer(0.1, reader.close).start()
        write_atomically(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


@pytest.mark.skipif(not IS_WINDOWS, reason="only Windows does not move an open file")
def test_a_folder_with_a_file_that_stays_open_is_left_whole(tmp_path):
    names = "a", "held", "z"
    for name in names:
        (tmp_path / name).write_bytes(b"old")
    refused = pytest.raises(TflspError, match=r"held\); another program may have it open")
    with (tmp_path / "held").open("rb"), refused, folder_draft(tmp_path) as draft:
        for name in names:
            (draft / name).write_bytes(b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"] * 3


def test_nothing_stays_of_a_replaced_part_with_a_read_only_file(tmp_path):
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/words").write_bytes(b"old")
    (tmp_path / "assets/words").chmod(0o444)
    with folder_draft(tmp_path) as draft:
        (draft / "assets").mkdir()
    assert list(tmp_path.rglob("*")) == [tmp_path / "assets"]
