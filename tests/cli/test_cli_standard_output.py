"""`-` as the file to write is standard output, never a file of that name."""

from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("g.pbtxt").write_text(
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
    )
    yield tmp_path
    assert not list(tmp_path.glob("-*"))


def test_view_prints_its_page(cli):
    assert cli("view", "g.pbtxt", "-o", "page.html").status == 0
    assert cli("view", "g.pbtxt", "-o", "-").out == Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    "arguments",
    [
        ("export", "g.pbtxt", "-", "--outputs=x"),
        ("rewrite-checkpoint", EXAMPLES / "classifier", "-"),
    ],
)
def test_a_result_of_several_files_is_refused(cli, arguments):
    done = cli(*arguments)
    assert (done.status, done.out) == (2, "")
    assert str(Path("/dev/stdout")) in done.err
