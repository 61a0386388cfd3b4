"""The standard requests, one module a family."""

from collections.abc import Callable

from tflsp.lsp.server import Server

FEATURES: list[Callable[[Server], None]] = []
