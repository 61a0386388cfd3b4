"""Helpers for the handlers of standard requests."""

from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from lsprotocol import types

from tflsp.errors import TflspError
from tflsp.lsp.open_file import OpenFile
from tflsp.lsp.server import Server

Params = TypeVar("Params")
Handler = Callable[[OpenFile, Params], Any]


def on_file(
    server: Server, method: str, options: object = None
) -> Callable[[Handler[Params]], Handler[Params]]:
    """Register the handler of a request about a document. One that is not open gets null."""

    def register(handler: Handler[Params]) -> Handler[Params]:
        def answer(params: Any) -> Any:
            file = server.files.get(params.text_document.uri)
            return None if file is None else handler(file, params)

        async def answer_later(params: Any) -> Any:
            pending = answer(params)
            return None if pending is None else await pending

        server.feature(method, options)(answer_later if iscoroutinefunction(handler) else answer)
        return handler

    return register


def markup_kind(server: Server, capability: str) -> types.MarkupKind:
    """Return the format that the client prefers."""
    formats = server.client_capability(f"text_document.{capability}") or []
    known = (kind for kind in formats if isinstance(kind, types.MarkupKind))
    return next(known, types.MarkupKind.PlainText)


def require_version(file: OpenFile, version: int) -> None:
    """Raise `TflspError` if the document has changed since `version`."""
    if file.version != version:
        raise text_changed_error()


def text_changed_error() -> TflspError:
    """Return the error for a request whose document was edited while it was being answered."""
    return TflspError("the text has changed in the meantime, so nothing was done; try again")
