"""The server's state, and the notifications that it sends."""

import asyncio
from collections.abc import Coroutine, Iterable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import FeatureRequestError
from pygls.lsp.server import LanguageServer

from tflsp.analysis.variable_keys import describe_checkpoints
from tflsp.engine.client import Engine
from tflsp.engine.pool import EnginePool
from tflsp.errors import TflspError
from tflsp.lsp.abridged_files import AbridgedFiles
from tflsp.lsp.open_file import OpenFile
from tflsp.lsp.settings import EditorSettings
from tflsp.lsp.transport import Protocol, lenient_converter
from tflsp.lsp.uris import has_abridged_scheme, path_of
from tflsp.text.buffer import Encoding
from tflsp.text.edits import TextEdit

_MOST_MESSAGES = 50


class Server(LanguageServer):
    """The language server's state: open files, settings and workers. For the event loop only."""

    protocol: Protocol

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(
            "tflsp", version("tflsp"), protocol_cls=Protocol, converter_factory=lenient_converter
        )
        self.files: dict[str, OpenFile] = {}
        self.abridged = AbridgedFiles(loop)
        self.settings = EditorSettings()
        self.initialized = asyncio.Event()
        self._loop = loop
        self.engine = self._new_engine()
        self.job_engines = EnginePool(self._new_engine)
        self._warned: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    @cached_property
    def encoding(self) -> Encoding:
        chosen: Any = self.workspace.position_encoding or "utf-16"
        encoding: Encoding = getattr(chosen, "value", chosen)
        return encoding

    @property
    def root(self) -> Path | None:
        uri = self.workspace.root_uri or next(iter(self.workspace.folders), None)
        return None if uri is None else path_of(uri)

    def file_at(self, uri: str) -> OpenFile | None:
        """Return the open document, however its URI is escaped: `%C3%A9` or `%c3%a9`.

        A file that is open only as abridged text under another scheme gives that text.
        """
        if uri in self.files or not uri.startswith("file:"):
            return self.files.get(uri)
        path = path_of(uri)
        texts = (file for file in self.files.values() if path and file.model.path == path)
        return min(texts, key=lambda file: has_abridged_scheme(file.uri), default=None)

    def client_capability(self, path: str) -> Any:
        """Return a capability such as `text_document.hover.content_format`; None if absent."""
        value: Any = self.client_capabilities
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
        return value

    def workspace_edit(self, file: OpenFile, edits: Iterable[TextEdit]) -> types.WorkspaceEdit:
        versioned = self.client_capability("workspace.workspace_edit.document_changes")
        return file.workspace_edit(edits, bool(versioned))

    @property
    def can_apply_edits(self) -> bool:
        return bool(self.client_capability("workspace.apply_edit"))

    async def apply_edit(self, edit: types.WorkspaceEdit, label: str) -> None:
        """Have the client apply an edit. Raises `TflspError` if it cannot, or does not."""
        if not self.can_apply_edits:
            raise TflspError(
                "this editor does not accept edits from a server (workspace.applyEdit)"
            )
        answer = await self.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, label))
        if not answer.applied:
            reason = answer.failure_reason or "no reason given"
            raise TflspError(f"the editor refused the edit: {reason}")

    def _new_engine(self) -> Engine:
        def tell(message: str) -> None:
            self._loop.call_soon_threadsafe(self.warn_once, message)

        return Engine(tell)

    def warn_once(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < _MOST_MESSAGES:
            self._warned.add(message)
            self.warn(message)

    def warn(self, message: str) -> None:
        shown = types.ShowMessageParams(types.MessageType.Warning, f"tflsp: {message}")
        self.window_show_message(shown)

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work that no request waits for."""
        task = self._loop.create_task(work)
        # The event loop itself holds a task only weakly.
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def report_server_error(self, error: Exception, source: Any) -> None:
        if source is not FeatureRequestError:
            self.warn_once(f"internal error: {error}. Please report it")

    def publish(self, file: OpenFile) -> None:
        found = file.diagnostics_to_publish()
        file.spans.prepare(file.model, found)
        related = self.client_capability("text_document.publish_diagnostics.related_information")
        diagnostics = file.diagnostics_json(found, bool(related))
        self.protocol.notify_json(
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS,
            {"uri": file.uri, "version": file.version, "diagnostics": diagnostics},
        )

    def refresh_hints(self) -> None:
        if self.client_capability("workspace.inlay_hint.refresh_support"):
            self.workspace_inlay_hint_refresh(None)

    def send_status(self, file: OpenFile, has_failed: bool = False) -> None:
        if not self.client_capability("experimental.tflspStatus"):
            return
        snapshot = file.snapshot
        if has_failed or (snapshot.problems and snapshot.is_complete and not snapshot.facts):
            worker = "failed"
        elif snapshot.is_complete:
            worker = "ready"
        else:
            worker = "busy" if self.engine.has_answered else "starting"
        status = {
            "uri": file.uri,
            "version": file.version,
            "kind": file.model.kind.value,
            "nodes": sum(len(graph.body.nodes) for graph in file.model.graphs[:1]),
            "checkpoint": describe_checkpoints(snapshot),
            "worker": worker,
        }
        self.protocol.notify_json("tflsp/status", status)

    def stop_workers(self) -> None:
        self.engine.close()
        self.job_engines.close()
