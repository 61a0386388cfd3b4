"""The standard requests, one module a family."""

from collections.abc import Callable

from tflsp.lsp.features import (
    actions,
    annotations,
    layout,
    navigation,
    rename,
    symbols,
    typing_aids,
)
from tflsp.lsp.server import Server

FEATURES: list[Callable[[Server], None]] = [
    typing_aids.register,
    navigation.register,
    symbols.register,
    rename.register,
    actions.register,
    annotations.register,
    layout.register,
]
