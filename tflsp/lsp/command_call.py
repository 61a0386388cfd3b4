"""One execution of a command: its argument, its files, its thread and its progress."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tflsp.analysis.snapshot import Snapshot
from tflsp.commands.request import Request
from tflsp.engine.pool import EngineLoan
from tflsp.errors import TflspError
from tflsp.files.open import OpenedModel, open_model, require_graph
from tflsp.graph.model import Model
from tflsp.lsp.command_requests import EditorCaller, EditorEnvironment
from tflsp.lsp.positions import Positions
from tflsp.lsp.server import Server
from tflsp.lsp.uris import require_path
from tflsp.support import arguments
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.option_names import as_keyword, camel_case, spelling_options

T = TypeVar("T")
R = TypeVar("R", bound=Request)

# A JavaScript string, and so a message to VS Code, ends at 512 MB.
LONGEST_TEXT = 300_000_000
_KINDS = {str: "a string", bool: "true or false", int: "a number", dict: "an object"}


class CommandCall:
    """One running command. It has its own worker, so cancelling it does not stop analysis."""

    def __init__(self, server: Server, params: types.ExecuteCommandParams) -> None:
        self.server = server
        self._loan = EngineLoan(server.job_engines)
        self._command = params.command
        self._loop = asyncio.get_running_loop()
        given: object = next(iter(params.arguments or ()), {})
        if not isinstance(given, dict):
            raise TflspError(f"{params.command} takes one object as its argument")
        self._argument: dict[str, Any] = given
        self._token = params.work_done_token or given.get("workDoneToken")
        self._shows_progress = self._is_over = False
        self._keys: dict[str, str] = {}

    def optional(self, key: str, kind: type[T]) -> T | None:
        value = self._argument.get(key)
        if value is not None and not isinstance(value, kind):
            raise TflspError(f"{self._command}: {key} must be {_KINDS[kind]}")
        return value

    def flag(self, key: str) -> bool:
        """Return an argument that is true or false, and false if it is absent."""
        return bool(self.optional(key, bool))

    def required(self, key: str, kind: type[T]) -> T:
        value = self.optional(key, kind)
        if value is None:
            raise TflspError(f"{self._command} needs {key}, {_KINDS[kind]}")
        return value

    def names(self, key: str) -> list[str]:
        """Return an argument that is a list of names, or names joined by commas."""
        return arguments.names(key, self._argument.get(key) or [])

    def require_known_keys(self, keys: Collection[str]) -> None:
        """Raise `TflspError` for a key that the command does not take."""
        for key in sorted(self._argument.keys() - {*keys, "workDoneToken"}):
            hint = did_you_mean(key, keys) or f"; it takes {', '.join(keys) or 'none'}"
            raise TflspError(f"{self._command} has no key {quoted(key)}{hint}")

    async def request(self, request_type: type[R], *own_keys: str, **fixed: object) -> R:
        """Return the request that the argument describes. The caller reads `own_keys` itself.

        `fixed` are values by field name, which take the place of the argument's.
        """
        options = request_type.options()
        self._keys = {option.name: option.key for option in options}
        self.require_known_keys([*self._keys.values(), *own_keys])
        given = {name: self._argument.get(key) for name, key in self._keys.items()}
        values = {name: value for name, value in (given | fixed).items() if value is not None}
        caller = EditorCaller(self.server, self.optional("folder", str))
        # Reading an input's file may take a while.
        return await asyncio.to_thread(request_type.of, values, caller)

    async def execute(self, handler: Callable[["CommandCall"], Awaitable[T]]) -> T:
        """Run a handler, whose messages name options by their keys.

        A failure lists the keys that its message names, so that an editor can offer them.
        """
        named: set[str] = set()

        def spell(name: str) -> str:
            named.add(key := self._keys.get(name) or camel_case(name))
            return as_keyword(key)

        try:
            with spelling_options(spell):
                return await handler(self)
        except asyncio.CancelledError:
            self._loan.end(is_cancelled=True)
            raise
        except TflspError as error:
            keys = sorted(key for key in named if as_keyword(key) in str(error))
            code = types.LSPErrorCodes.RequestFailed
            raise JsonRpcException(str(error), code, {"keys": keys}) from error
        finally:
            self._close()

    @property
    def environment(self) -> EditorEnvironment:
        """The environment in which to execute a request."""
        return EditorEnvironment(self.server, self._loan, self.report)

    def out(self) -> Path | None:
        """Return the `out` argument as a path. A relative one starts at the workspace's root."""
        out = self.optional("out", str)
        return Path(EditorCaller(self.server).path("`out`", out)) if out else None

    async def model(self, uri: str) -> Model:
        """Return the unsaved text if the file is open, and otherwise what is on disk."""
        file = self.server.file_at(uri)
        return require_graph(file.model) if file else await self.model_on_disk(uri)

    async def model_on_disk(self, uri: str) -> Model:
        return (await asyncio.to_thread(open_model, require_path(uri))).model

    async def snapshot(self, uri: str) -> Snapshot:
        """Return the complete snapshot of the unsaved text, or of what is on disk."""
        file = self.server.file_at(uri)
        if file is not None:
            await file.analysed.wait()
        opened = OpenedModel(await self.model(uri))
        return await asyncio.to_thread(self.environment.snapshot, opened)

    def positions(self, uri: str, model: Model) -> Positions | None:
        file = self.server.file_at(uri)
        if file is not None and file.model is model:
            return file.positions
        document = model.document
        return None if document is None else Positions(document.buffer, self.server.encoding)

    async def show_progress(self, title: str) -> None:
        """Begin to show progress, through which the user can cancel the command."""
        progress = self.server.work_done_progress
        if self._token is None and self.server.client_capability("window.work_done_progress"):
            with suppress(JsonRpcException):
                token = str(uuid.uuid4())
                await progress.create_async(token)
                self._token = token
        task = asyncio.current_task()
        if self._token is not None and task is not None:
            self._shows_progress = True
            progress.begin(self._token, types.WorkDoneProgressBegin(title, cancellable=True))
            progress.tokens[self._token].add_done_callback(lambda _: task.cancel())

    def report(self, step: str, done: int, total: int) -> None:
        """Report progress from the job's thread. Raises if the job was cancelled."""
        if self._is_over:
            raise TflspError("the job was cancelled")
        self._loop.call_soon_threadsafe(self._report, step, 100 * done // max(total, 1))

    def _report(self, step: str, percentage: int) -> None:
        if self._shows_progress and not self._is_over and self._token is not None:
            report = types.WorkDoneProgressReport(message=step, percentage=percentage)
            self.server.work_done_progress.report(self._token, report)

    def _close(self) -> None:
        self._is_over = True
        self._loan.end()
        if self._shows_progress and self._token is not None:
            self.server.work_done_progress.end(self._token, types.WorkDoneProgressEnd())
