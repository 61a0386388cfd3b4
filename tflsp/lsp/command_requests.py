"""What a request's paths and models mean in an editor, and the environment that it runs in."""

import asyncio
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tflsp.analysis.snapshot import Settings, Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.commands.environment import Environment
from tflsp.commands.option_types import Caller
from tflsp.engine.client import Engine
from tflsp.engine.pool import EngineLoan
from tflsp.errors import TflspError
from tflsp.files.open import OpenedModel, Source
from tflsp.lsp.server import Server
from tflsp.lsp.uris import path_of, require_path
from tflsp.support import arguments
from tflsp.support.progress import Progress
from tflsp.variables.tracker import CheckpointTracker

# One letter before the colon is a drive on Windows.
_URI = re.compile(r"file:|[a-zA-Z][\w+.-]+:/")


class EditorCaller(Caller):
    """A model is a URI, and means the unsaved text. A path starts at the workspace's root.

    The relative name of an input file starts at `folder`, if there is one.
    """

    def __init__(self, server: Server, folder: str | None = None) -> None:
        self._server, self._folder = server, folder

    def path(self, name: str, value: object) -> str:
        text = arguments.path(name, value)
        if _URI.match(text):
            if (path := path_of(text)) is None:
                raise TflspError(f"{name}: {text} is not on the server's machine")
            return str(path)
        expanded = os.path.expanduser(text)
        home = next(iter(Path(text).parent.parts), "")
        # On Windows, any user's name is expanded, to a folder beside our own.
        if home.startswith("~") and not os.path.isdir(os.path.expanduser(home)):
            raise TflspError(f"{name}: there is no home folder {home}")
        return os.path.join(self._server.root or Path.cwd(), expanded) if text else text

    def model(self, name: str, value: object) -> Source:
        uri = arguments.string(name, value)
        file = self._server.file_at(uri)
        return file.model if file else require_path(uri)

    def input_values(self, name: str, value: object) -> dict[str, object]:
        if isinstance(value, dict):
            value = {key: self._file_or_value(given) for key, given in value.items()}
        return super().input_values(name, value)

    def input_folder(self) -> Path:
        return Path(self._folder or self._server.root or "")

    def _file_or_value(self, value: object) -> object:
        is_file = isinstance(value, str) and os.path.isfile(self.input_folder() / value)
        return self.input_folder() / str(value) if is_file else value


class EditorEnvironment(Environment):
    """Uses the editor's settings and snapshots. It is made on the event loop, for a thread."""

    def __init__(self, server: Server, loan: EngineLoan, progress: Progress) -> None:
        super().__init__()
        self._loan = loan
        self._settings, self._progress = server.settings, progress
        self._files = {file.model: file for file in server.files.values()}
        self._loop = asyncio.get_running_loop()

    @property
    def engine(self) -> Engine:
        return self._loan.engine()

    def settings(self, opened: OpenedModel) -> Settings:
        settings = self._settings.analysis_of(opened.model.path)
        return replace(settings, checkpoints=opened.checkpoints or settings.checkpoints)

    def analyze(self, opened: OpenedModel, with_checkpoints: bool = True) -> Snapshot:
        """Return a snapshot that reuses an open document's shapes, but reads checkpoints again."""
        known, settings = self._snapshot_in_editor(opened), self.settings(opened)
        if known is None or known.problems or known.settings != settings:
            self.engine.start()
            return super().analyze(opened, with_checkpoints)
        if not with_checkpoints:
            return known
        tracker = CheckpointTracker(self.engine)
        return replace(known, checkpoints=tracker.update(known.model, settings.checkpoints))

    def snapshot(self, opened: OpenedModel, with_checkpoints: bool = True) -> Snapshot:
        return self._snapshot_in_editor(opened) or self.analyze(opened, with_checkpoints)

    def _snapshot_in_editor(self, opened: OpenedModel) -> Snapshot | None:
        file = None if opened.checkpoints else self._files.get(opened.model)
        if file is not None:
            asyncio.run_coroutine_threadsafe(file.analysed.wait(), self._loop).result()
            snapshot = file.snapshot
            if snapshot.is_complete and snapshot.model is opened.model:
                return snapshot
        return None

    def known_diagnostics(self, snapshot: Snapshot) -> Sequence[Diagnostic] | None:
        file = self._files.get(snapshot.model)
        return file.diagnostics if file is not None and file.snapshot is snapshot else None

    @contextmanager
    def task(self, title: str) -> Iterator[Progress]:
        yield self._progress
