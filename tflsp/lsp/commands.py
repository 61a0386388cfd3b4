"""The `tflsp.*` commands."""

from tflsp.lsp.server import Server


def register(server: Server) -> None:
    pass
