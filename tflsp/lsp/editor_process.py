"""Notices an editor that died and left the server's input open in another of its children."""

import asyncio
import os
import sys

from tflsp.lsp.server import Server

_POLL_SECONDS = 1


async def wait_for_editor_exit(server: Server) -> None:
    """Return when the editor's process has ended; never if it cannot be seen."""
    await server.initialized.wait()
    # From a container the editor cannot be seen at all, which does not mean that it has exited.
    if not _can_see(server.process_id):
        await asyncio.Future()
    while _can_see(server.process_id):
        await asyncio.sleep(_POLL_SECONDS)


def _can_see(pid: int | None) -> bool:
    try:
        return pid is not None and pid > 0 and _is_running(pid)
    except OSError as error:
        return isinstance(error, PermissionError)


def _is_running(pid: int) -> bool:
    # On Windows, `os.kill` cannot ask without killing.
    if sys.platform == "win32":
        import _winapi

        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        try:
            return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
        finally:
            _winapi.CloseHandle(handle)
    os.kill(pid, 0)
    return True
