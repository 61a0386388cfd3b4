"""Comparing files, and writing a file or a folder so that a failure leaves the old one whole."""

import filecmp
import os
import re
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tflsp.errors import TflspError

STANDARD_OUTPUT = Path("/dev/stdout")
_STANDARD_OUTPUTS = (STANDARD_OUTPUT, Path("-"))
_OPEN_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")
# Windows moves no file that is open, and virus scanners and indexers briefly open each new one.
_SECONDS_BETWEEN_MOVES = (0.01, 0.05, 0.1, 0.3, 0.5) if sys.platform == "win32" else ()

# No search looks into these.
SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


def output_path(path: str | Path) -> Path:
    """Return the file that a user names to write to, where `-` is standard output."""
    return STANDARD_OUTPUT if path == "-" else Path(path)


def is_same_file(one: Path, other: Path | None) -> bool:
    """Return whether two paths lead to one file, even through a link, `..` or another case."""
    try:
        return other is not None and one.samefile(other)
    except (OSError, ValueError):
        return False


def is_same_content(one: Path, other: Path) -> bool:
    """Return whether two files hold the same bytes. Raises `OSError`."""
    # The cache goes by size and time, which a quick rewrite can leave unchanged.
    filecmp.clear_cache()
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)


def reading_error(path: Path | str, error: OSError) -> TflspError:
    """Return the user's error for a file that could not be read."""
    return TflspError(f"cannot read {path}: {error.strerror or error}")


def is_stream(path: Path) -> bool:
    """Return whether a path is a device, a pipe or a file that the shell has opened for us."""
    # Containers link a log file to /dev/stdout, which is itself a link to what the shell opened.
    names = (path, path.readlink()) if os.path.islink(path) else (path,)
    if path in _STANDARD_OUTPUTS or any(_OPEN_DESCRIPTOR.fullmatch(n.as_posix()) for n in names):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def write_atomically(path: Path, content: bytes, follow_link: bool = True) -> None:
    """Write a file whole or not at all, or add to a stream. A failure raises `TflspError`.

    Without `follow_link`, a link is replaced by the file, and what it led to stays as it is.
    """
    if path in _STANDARD_OUTPUTS:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    with explaining_failure(path):
        if is_stream(path) or path.is_dir():
            with path.open("ab") as stream:
                stream.write(content)
        else:
            file = Path(os.path.realpath(path)) if follow_link else path
            _require_writable(file)
            _replace(file, content)


@contextmanager
def folder_draft(
    folder: Path, keystones: Sequence[str] = (), removed: Sequence[str] = ()
) -> Iterator[Path]:
    """Yield an empty folder, whose entries go into `folder` if the block ends without an error.

    A new folder appears in one step. In an existing one, entries of the same names are replaced,
    those in `removed` go, and others stay. `keystones` name the files without which nobody reads
    the folder: the old ones go first and the new ones come last, so old and new entries are never
    read together.
    """
    with explaining_failure(folder):
        for name in keystones:
            _require_writable(folder / name)
        exists = folder.is_dir()
        if not exists:
            folder.parent.mkdir(parents=True, exist_ok=True)
        draft = _draft_in(folder if exists else folder.parent)
        try:
            draft.mkdir()
            yield draft
            _flush_files(draft)
            if exists:
                _exchange_entries(draft, folder, keystones, removed)
            else:
                _move(draft, folder)
        finally:
            _remove_folder(draft)


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """Turn an `OSError` while `path` is written into a `TflspError`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        is_other_file = error.filename and ".tflsp-" not in str(error.filename)
        if is_other_file and Path(error.filename) != path:
            cause += f" ({error.filename})"
        if sys.platform == "win32" and isinstance(error, PermissionError):
            cause += "; another program may have it open"
        raise TflspError(f"cannot write {path}: {cause}") from error


def _require_writable(path: Path) -> None:
    # Replacing it would get past its protection, or on Windows leave the draft behind.
    if path.exists() and not path.is_symlink() and not os.access(path, os.W_OK):
        raise TflspError(f"cannot write {path}: it is read-only")


def _draft_in(folder: Path) -> Path:
    return folder / f".tflsp-{secrets.token_hex(6)}.tmp"


def _replace(path: Path, content: bytes) -> None:
    draft = _draft_in(path.parent)
    try:
        with draft.open("xb") as file:
            if path.exists() and not path.is_symlink():
                _copy_access(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _move(old: Path, new: Path) -> None:
    for seconds in _SECONDS_BETWEEN_MOVES:
        with suppress(PermissionError):
            old.replace(new)
            return
        time.sleep(seconds)
    old.replace(new)


def _remove_folder(folder: Path) -> None:
    """Remove what can be removed of a folder. On Windows, a file must be writable for that."""
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform == "win32" and folder.exists():
        with suppress(OSError):
            for path in folder.rglob("*"):
                path.chmod(stat.S_IWRITE)
        shutil.rmtree(folder, ignore_errors=True)


def _copy_access(old: Path, new: Path) -> None:
    """Give a file the permissions of another, and its group and owner as far as we may."""
    if sys.platform != "win32":
        status = old.stat()
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
        with suppress(OSError):
            os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)


def _flush_files(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _exchange_entries(
    draft: Path, folder: Path, keystones: Sequence[str], removed: Sequence[str]
) -> None:
    """Move a draft's entries into a folder. After a failure, move the old ones back."""
    names = [*sorted({*os.listdir(draft), *removed} - set(keystones)), *keystones]
    retired = _draft_in(folder)
    moves = [(folder / name, retired / name) for name in reversed(names)]
    moves += [(draft / name, folder / name) for name in names]
    moves = [(old, new) for old, new in moves if os.path.lexists(old)]
    retired.mkdir()
    begun = []
    try:
        for old, new in moves:
            begun.append((old, new))
            _move(old, new)
    except BaseException:
        for old, new in reversed(begun):
            if not os.path.lexists(old):
                _move(new, old)
        retired.rmdir()
        raise
    _remove_folder(retired)
