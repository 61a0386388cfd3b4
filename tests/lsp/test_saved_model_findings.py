"""A SavedModel's findings through the real server, while its text and its folder change."""

import pytest

from tests.saved_model.damages import LFS_POINTER
from tests.saved_model.models import as_text


@pytest.fixture
def opened(client, saved_models, tmp_path):
    """The folder of a sound model, and the URI of its open text."""
    folder = saved_models.copy("text", tmp_path)
    uri = client.open_file(as_text(folder))
    assert client.diagnostics(uri) == []
    yield folder, uri
    client.notify("textDocument/didClose", {"textDocument": {"uri": uri}})


def published(client, uri, codes):
    """Wait until the server, unasked, publishes just these codes."""

    def has_them(message):
        params = message.get("params") or {}
        is_ours = params.get("uri") == uri and "diagnostics" in params
        return is_ours and [d["code"] for d in params["diagnostics"]] == codes

    return client.wait(has_them, len(client.seen))["params"]["diagnostics"]


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("assets/vocabulary.txt", None, "missing-asset"),
        ("assets/vocabulary.txt", LFS_POINTER, "missing-asset"),
        ("variables/variables.index", None, "checkpoint-unreadable"),
        ("variables/variables.data-00000-of-00001", "", "checkpoint-unreadable"),
    ],
)
def test_findings_follow_the_files(client, opened, name, content, code):
    folder, uri = opened
    file = folder / name
    sound = file.read_bytes()
    file.unlink() if content is None else file.write_text(content)
    [finding] = published(client, uri, [code])
    assert finding["severity"] == 1
    file.write_bytes(sound)
    published(client, uri, [])


@pytest.mark.parametrize(
    ("old", "new", "code", "marked"),
    [
        ('key: "vectors"', 'key: "other"', "signature-mismatch", '"serving_default"'),
        ('local_name: "embedding"', 'local_name: "other"', "object-graph", '"embedding"'),
        ('filename: "vocabulary.txt"', 'filename: "other.txt"', "missing-asset", '"other.txt"'),
    ],
)
def test_findings_follow_the_text(client, opened, old, new, code, marked):
    _, uri = opened
    client.replace(uri, old, new)
    [finding] = client.diagnostics(uri)
    start, end = client.span(uri, finding["range"])
    assert (finding["code"], client.texts[uri][start:end]) == (code, marked)
    client.replace(uri, new, old)
    assert client.diagnostics(uri) == []
