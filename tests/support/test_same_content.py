import os

from tflsp.support.files import is_same_content


def test_a_rewrite_with_the_same_size_and_time_is_noticed(tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    one.write_bytes(b"same")
    other.write_bytes(b"same")
    assert is_same_content(one, other)
    before = other.stat()
    other.write_bytes(b"else")
    os.utime(other, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not is_same_content(one, other)
