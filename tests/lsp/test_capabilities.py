"""The server keeps to LSP's lifecycle, and to what each client says that it can do."""

import inspect
from pathlib import Path

import pytest
from pygls.protocol import LanguageServerProtocol

from tests.lsp.client import Client, ServerError
from tflsp.graph.examples import float_node, placeholder
from tflsp.lsp.uris import path_of

URI = "untitled:graph.pbtxt"
TEXT = placeholder("image") * 2 + float_node("y", "Relu", "imgae")


def code_of(client, method, params):
    with pytest.raises(ServerError) as refusal:
        client.request(method, params)
    return refusal.value.code


def actions(client):
    start = client.position(URI, TEXT.index("imgae"))
    params = {"textDocument": {"uri": URI}, "range": {"start": start, "end": start}}
    return client.request("textDocument/codeAction", params | {"context": {"diagnostics": []}})


@pytest.mark.slow
def test_requests_before_initialize_and_after_shutdown_are_refused():
    with Client(initialize=False) as client:
        assert code_of(client, "workspace/symbol", {"query": ""}) == -32002
        # Values from a later LSP must be ignored.
        client.initialize(
            {
                "workspace": {
                    "workspaceEdit": {"failureHandling": "later", "resourceOperations": ["copy"]}
                },
                "textDocument": {
                    "hover": {"contentFormat": ["asciidoc", "markdown"]},
                    "documentSymbol": {"symbolKind": {"valueSet": [1, 99]}},
                    "completion": {
                        "completionItemKind": {"valueSet": [20, 99]},
                        "insertTextMode": 7,
                    },
                    "publishDiagnostics": {"tagSupport": {"valueSet": [9]}},
                },
            }
        )
        client.open(URI, TEXT)
        assert client.at("hover", URI, "image")["contents"]["kind"] == "markdown"
        assert code_of(client, "initialize", {"capabilities": {}}) == -32600
        client.request("shutdown", None)
        assert code_of(client, "workspace/symbol", {"query": ""}) == -32600
        client.notify("exit", None)
        assert client.process.wait(30) == 0


@pytest.mark.slow
def test_a_client_without_literals_gets_commands_that_apply_the_fix():
    with Client({"workspace": {"applyEdit": True}}) as client:
        client.open(URI, TEXT)
        client.diagnostics(URI)
        offered = actions(client)
        assert offered and all(isinstance(action["command"], str) for action in offered)
        [fix] = [action for action in offered if action["title"] == 'Change to "image"']
        client.command(fix["command"], *fix["arguments"])
        assert client.texts[URI] == TEXT.replace("imgae", "image")


@pytest.mark.slow
def test_a_client_that_declares_nothing_gets_only_the_first_version_of_lsp():
    with Client({}) as client:
        client.open(URI, TEXT)
        diagnostics = client.diagnostics(URI)
        assert "duplicate-name" in [diagnostic["code"] for diagnostic in diagnostics]
        assert not any("relatedInformation" in diagnostic for diagnostic in diagnostics)
        assert actions(client) == []
        kinds = {item["kind"] for item in client.at("completion", URI, "DT_$0FLOAT")["items"]}
        assert kinds and max(kinds) <= 18
        with pytest.raises(ServerError, match="does not accept edits"):
            client.command("tflsp.transform", {"uri": URI, "transforms": "set_device(device=cpu)"})


@pytest.mark.parametrize("uri", ["file://localhost/x/a%20b", "file://LOCALHOST/x/a%20b"])
def test_localhost_is_this_machine(uri):
    assert path_of(uri) == Path("/x/a b")


@pytest.mark.parametrize("start", ["file:///C:", "file:///c%3A", "tflsp:/c%3a", "file:/C:"])
def test_a_drive_letter_keeps_its_case(start):
    letter = start.rpartition("/")[2][0]
    assert path_of(f"{start}/x/a%20b").as_posix() == f"{letter}:/x/a b"


def test_pygls_has_the_private_members_that_the_transport_uses():
    def parameters(name):
        return list(inspect.signature(getattr(LanguageServerProtocol, name)).parameters)

    assert parameters("_send_handler_result") == ["self", "future", "msg_id"]
    assert parameters("_send_response") == ["self", "msg_id", "result", "error"]
    assert parameters("_send_data") == ["self", "data"]
    assert "self._request_futures" in inspect.getsource(LanguageServerProtocol._send_handler_result)
