"""Check, summarize, diff, run, transform and edit TensorFlow graphs.

The names in `__all__` are the public API, described in docs/reference/python.md. All else is
internal.
"""

from typing import TYPE_CHECKING

from tflsp.errors import TflspError

if TYPE_CHECKING:
    from tflsp.api import (
        CheckpointReader,
        Finding,
        Graph,
        GraphEditor,
        Node,
        Tensor,
        check,
        diff,
        execute,
        export,
        freeze,
        load,
        rewrite_checkpoint,
        run,
        summarize,
        transform,
    )

__all__ = [
    "CheckpointReader",
    "Finding",
    "Graph",
    "GraphEditor",
    "Node",
    "Tensor",
    "TflspError",
    "check",
    "diff",
    "execute",
    "export",
    "freeze",
    "load",
    "rewrite_checkpoint",
    "run",
    "summarize",
    "transform",
]


def __getattr__(name: str) -> object:
    # On demand, as the command line and the worker import this package too.
    if name not in __all__:
        raise AttributeError(f"module 'tflsp' has no attribute {name!r}")
    from tflsp import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
