"""`tflsp check` in CI: its exit status and its paths."""

import subprocess
import sys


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
