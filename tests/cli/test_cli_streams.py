"""What a program gets that reads the command line's output through a pipe."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "tflsp"]


def test_a_pipe_gets_utf8_and_line_feeds(tmp_path):
    for name, comment in (("old", ""), ("new", 'node { name: "é→" op: "NoOp" }')):
        (tmp_path / f"{name}.pbtxt").write_text('node { name: "a" op: "NoOp" }\n' + comment)
    command = [*COMMAND, "diff", "old.pbtxt", "new.pbtxt"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).stdout
    assert "é→".encode() in printed
    assert printed.endswith(b"\n") and b"\r" not in printed


def test_a_reader_that_leaves_early_causes_no_message():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "--help"], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 2)
