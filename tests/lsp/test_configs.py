"""The editor features that a config gets from its schema."""

import pytest

from tests.dialects.workspace import HEADER, PIPELINE, PROTOS, write
from tests.lsp.client import Client
from tests.windows import python_process


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    write(folder, PROTOS)
    return folder


@pytest.fixture
def uri(client, root):
    uri = client.open_file(write(root, {"job.textproto": PIPELINE}))
    assert client.diagnostics(uri) == []
    return uri


def test_hover_shows_types_and_comments_as_text(client, uri):
    def hover(marker):
        return client.at("hover", uri, marker)["contents"]["value"]

    comment = "```text\nHow often to try [again](https://example.com).\n```"
    assert hover("retries") == f"**`retries`**: `int32`\n\n{comment}"
    assert "One core." in hover("SMALL") and "`SMALL`, `LARGE`" in hover("tier")
    assert "Steps that run in order." in hover("Pipeline")
    assert "`map<string, int64>`" in hover("quota") and "**Default**: `3`" in hover("times")
    assert not python_process(client.process.pid).children()


@pytest.mark.parametrize(
    ("marker", "file", "name"),
    [
        ("retries", "pipe", "retries"),
        ("Pipeline", "pipe", "Pipeline"),
        ("SMALL", "limits", "SMALL"),
        ("jobs.Limits", "limits", "Limits"),
        ("alerts.level", "alerts", "level"),
    ],
)
def test_definition_leads_into_the_proto_file(client, root, uri, marker, file, name):
    (found,) = client.at("definition", uri, marker)
    assert found["uri"] == (root / f"jobs/{file}.proto").as_uri()
    client.texts[found["uri"]] = PROTOS[f"jobs/{file}.proto"]
    assert client.text_in(found["uri"], found["range"]) == name


def test_completion_follows_extensions_and_any_while_typing(client, uri):
    def labels(marker):
        return [item["label"] for item in client.at("completion", uri, marker)["items"]]

    client.replace(uri, 'owner: "ml"', "lev ")
    assert labels("lev$0 ") == ["[alerts.level]"]
    assert labels("{ em$0ail") == ["email"]
    assert labels("tier: $0LARGE") == ["SMALL", "LARGE"]


def test_the_outline_and_the_tokens(client, uri):
    document = {"textDocument": {"uri": uri}}
    symbols = client.request("textDocument/documentSymbol", document)
    assert [symbol["name"] for symbol in symbols[:4]] == ["load", "train", "limits", "owner"]
    data = client.request("textDocument/semanticTokens/full", document)["data"]
    assert data[2::5] == [len("SMALL"), len("LARGE")]


def test_a_proto_file_that_appears_or_changes_refreshes_the_findings(tmp_path):
    with Client(options={"protoPaths": ["schemas"]}, root=tmp_path) as client:
        uri = client.open_file(write(tmp_path, {"data/a.txtpb": HEADER + "budget: 1\n"}))
        assert [found["code"] for found in client.diagnostics(uri)] == ["no-schema"]
        with_budget = PROTOS["jobs/pipe.proto"].replace("string owner", "int32 budget")
        for files, codes in ((PROTOS, ["unknown-field"]), ({"jobs/pipe.proto": with_budget}, [])):
            client.seen.clear()
            write(tmp_path / "schemas", files)
            client.wait(
                lambda message, codes=codes: (
                    message.get("method") == "textDocument/publishDiagnostics"
                    and [found["code"] for found in message["params"]["diagnostics"]] == codes
                )
            )


def test_a_text_follows_its_content_from_config_to_graph_and_back(client):
    uri = client.open("untitled:changing", 'item { id: 0 name: "a" }')
    assert [found["code"] for found in client.diagnostics(uri)] == ["label-map"]
    client.replace(uri, "item { id: 0", 'node { op: "NoOpp"')
    assert [found["code"] for found in client.diagnostics(uri)] == ["unknown-op"]
    client.replace(uri, 'node { op: "NoOpp"', "item { id: -1")
    assert [found["code"] for found in client.diagnostics(uri)] == ["label-map"]
