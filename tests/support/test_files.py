import os

import pytest

from tflsp.errors import TflspError
from tflsp.support.files import write_atomically


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    path = tmp_path / "graph.pbtxt"
    path.write_bytes(b"old")
    path.chmod(0o444)
    # The superuser may write anything; this answers as for the file's owner.
    monkeypatch.setattr(os, "access", lambda file, mode: bool(file.stat().st_mode & mode << 6))
    with pytest.raises(TflspError, match="read-only"):
        write_atomically(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name == "nt", reason="making links needs a privilege there")
def test_a_link_is_followed_unless_it_leads_in_a_circle(tmp_path):
    for name, target in (("link", "file"), ("circle", "circle")):
        (tmp_path / name).symlink_to(target)
        write_atomically(tmp_path / name, b"new")
        assert (tmp_path / target).read_bytes() == b"new"
