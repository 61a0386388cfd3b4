"""`tflsp check` in CI: its exit status, its paths and its encoding."""

import os
import subprocess
import sys

import pytest


def test_strict_fails_on_a_warning_whose_path_is_from_the_repository_root(tmp_path):
    (tmp_path / ".git").mkdir()
    folder = tmp_path / "models"
    folder.mkdir()
    (folder / "g.pbtxt").write_text('node { name: "a" op: "RingAllreduce" }\n')
    command = [sys.executable, "-m", "tflsp", "check", "g.pbtxt", "--strict", "--format=github"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.stdout.startswith("::warning file=models/g.pbtxt,")
    assert "no errors and 1 warning" in done.stderr
    assert done.returncode == 1


@pytest.mark.parametrize(("format", "spelled"), [("github", "é→"), ("json", r"\u00e9\u2192")])
def test_machine_formats_are_utf8_in_the_encoding_of_windows(tmp_path, format, spelled):
    (tmp_path / "g.pbtxt").write_bytes('node { name: "a" op: "NoOp" input: "^é→" }'.encode())
    command = [sys.executable, "-m", "tflsp", "check", tmp_path, "--format", format]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, env=windows, capture_output=True, check=False)
    assert spelled in done.stdout.decode("utf-8")
