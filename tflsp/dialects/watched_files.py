"""The other files that the findings of a config or a SavedModel depend on."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from tflsp.checkpoint.files import stamp_of

T = TypeVar("T")


class WatchedFiles:
    """Access to files that remembers which were looked at, to tell when one has changed."""

    def __init__(self) -> None:
        self._states: dict[Path, object] = {}

    def is_file(self, path: Path) -> bool:
        return self.watch(path) is not None and os.path.isfile(path)

    def is_folder(self, path: Path) -> bool:
        return self.watch(path) is not None and os.path.isdir(path)

    def names_in(self, folder: Path) -> list[str]:
        """Return a folder's entries in order; none if it cannot be listed."""
        self.watch(folder)
        try:
            return sorted(os.listdir(folder))
        except (OSError, ValueError):
            return []

    def read(self, path: Path, reader: Callable[..., T], *arguments: object) -> T | None:
        """Return `reader(path, *arguments)`, cached until the file changes; None without it."""
        if not self.is_file(path):
            return None
        result: T = _cached_read(path, self._states[path], reader, arguments)
        return result

    def have_changed(self) -> bool:
        return any(_state(path) != state for path, state in list(self._states.items()))

    def watch(self, path: Path) -> object:
        """Watch a file or a folder from now on. Return its state, which is None if it is absent."""
        if path not in self._states:
            self._states[path] = _state(path)
        return self._states[path]


def _state(path: Path) -> object:
    """Return a value that changes when a file or a folder's listing does; None if it is absent."""
    try:
        return stamp_of(path) or path.stat().st_mtime_ns
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=256)
def _cached_read(
    path: Path, state: object, reader: Callable[..., Any], arguments: tuple[object, ...]
) -> Any:
    return reader(path, *arguments)
