"""Graphs are many objects without cycles, which Python's garbage collector would only walk."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_rarely() -> None:
    """For a process of our own, not for one that imports tflsp."""
    gc.set_threshold(50_000, 20, 20)


@contextmanager
def paused_collector() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
