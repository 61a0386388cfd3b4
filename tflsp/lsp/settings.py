"""The editor's settings."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tflsp.analysis.snapshot import Settings

_KEYS = ("checkpoint", "target", "opLibraries", "inlayHints")


@dataclass(frozen=True)
class EditorSettings:
    """The `tflsp.*` settings."""

    analysis: Settings = field(default_factory=Settings)
    inlay_hints: bool = True


def read_settings(given: object, root: Path | None) -> EditorSettings | None:
    """Return the settings in `{"tflsp": {...}}` or the inner object; None if there are none."""
    if not isinstance(given, dict):
        return None
    if "tflsp" in given:
        given = given["tflsp"]
    elif not any(key.removeprefix("tflsp.") in _KEYS for key in given):
        return None
    values = given if isinstance(given, dict) else {}
    values = {key.removeprefix("tflsp."): value for key, value in values.items()}

    def paths(key: str) -> tuple[str, ...]:
        value = values.get(key)
        listed = value if isinstance(value, list) else [value]
        return tuple(_resolve(item, root) for item in listed if isinstance(item, str) and item)

    target = values.get("target")
    # A bare word is "opencv" or a program on the PATH, and never a program in the workspace.
    if not isinstance(target, str) or os.path.dirname(target) or target.endswith((".pb", "txt")):
        target = next(iter(paths("target")), None)
    analysis = Settings(paths("checkpoint"), target or None, paths("opLibraries"))
    return EditorSettings(analysis, values.get("inlayHints") is not False)


def _resolve(path: str, root: Path | None) -> str:
    return path if "://" in path else os.path.join(root or "", os.path.expanduser(path))
