"""The `tflsp.*` commands."""

from collections.abc import Awaitable, Callable

from lsprotocol import types

from tflsp.lsp.command_call import CommandCall
from tflsp.lsp.commands import abridging, checkpoints, inspecting, running, transforming
from tflsp.lsp.server import Server

_COMMANDS: dict[str, Callable[[CommandCall], Awaitable[object]]] = {
    "tflsp.transform": transforming.transform,
    "tflsp.transforms": transforming.catalog,
    "tflsp.diff": inspecting.diff,
    "tflsp.run": running.run,
    "tflsp.clearRun": running.clear,
    "tflsp.summarize": inspecting.summary,
    "tflsp.checkpoint": inspecting.checkpoint,
    "tflsp.nearbyCheckpoints": checkpoints.nearby,
    "tflsp.variableOfKey": checkpoints.variable_of_key,
    "tflsp.fitCheckpoint": checkpoints.fit,
    "tflsp.view": inspecting.view,
    "tflsp.text": inspecting.text,
    "tflsp.abridge": abridging.read,
    "tflsp.save": abridging.save,
    "tflsp.nodeAt": inspecting.node_at,
    "tflsp.locate": inspecting.locate,
}


def register(server: Server) -> None:
    """Register every `tflsp.*` command."""

    async def execute(params: types.ExecuteCommandParams) -> object:
        call = CommandCall(server, params)
        try:
            return await _COMMANDS[params.command](call)
        finally:
            call.close()

    for name in _COMMANDS:
        server.protocol.fm.commands[name] = execute
