"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from pathlib import Path

from tflsp.errors import TflspError


def is_same_file(one: Path, other: Path | None) -> bool:
    """Return whether two paths lead to one file, even through a link, `..` or another case."""
    try:
        return other is not None and one.samefile(other)
    except (OSError, ValueError):
        return False


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file whole or not at all. A failure raises `TflspError`."""
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe, such as /dev/stdout, must not be replaced.
            path.write_bytes(content)
        elif path.exists() and not os.access(path, os.W_OK):
            # Replacing it would get past its protection, or on Windows leave the draft behind.
            raise TflspError(f"cannot write {path}: it is read-only")
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise TflspError(f"cannot write {path}: {error.strerror or error}") from error


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".tflsp-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
