"""Past a limit comes a quick refusal, tried under caps that a slow or greedy one would break."""

import subprocess
import sys

import pytest

from tests.windows import needs_resource_limits
from tflsp.graph.reading import MAX_FILE_SIZE

pytestmark = needs_resource_limits
NODE = 'node { name: "a" op: "NoOp" }\n'


def capped(*arguments):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    command = [sys.executable, "-m", "tflsp", *map(str, arguments)]
    run = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, check=False)
    assert "Traceback" not in run.stderr
    return run


def test_a_file_past_two_gibibytes(tmp_path):
    with (tmp_path / "huge.pb").open("wb") as file:
        file.truncate(MAX_FILE_SIZE + 1)
    run = capped("check", tmp_path / "huge.pb")
    assert (run.returncode, "2 GiB" in run.stderr) == (2, True)


@pytest.mark.parametrize("start", [NODE + "node { experimental_type ", "item "])
@pytest.mark.slow
def test_nesting_a_million_deep(start, tmp_path):
    (tmp_path / "deep.pbtxt").write_text(start + "{ args " * 1_000_000)
    run = capped("check", tmp_path / "deep.pbtxt")
    assert (run.returncode, run.stdout.count("nested more than 94")) == (1, 1)
    assert capped("format", tmp_path / "deep.pbtxt").returncode == 2


def test_a_constant_of_500_million_elements(cases):
    assert capped("check", cases / "huge_constant.pbtxt").returncode == 0


def test_an_attr_that_asks_for_a_billion_outputs(tmp_path):
    attrs = 'attr { key: "num" value { i: 1000000000 } } attr { key: "T" value { type: DT_FLOAT } }'
    source = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
    (tmp_path / "g.pbtxt").write_text(
        f'{source} node {{ name: "y" op: "Unpack" input: "x" {attrs} }}'
    )
    run = capped("check", tmp_path / "g.pbtxt")
    assert (run.returncode, "[attr-value]" in run.stdout) == (1, True)
