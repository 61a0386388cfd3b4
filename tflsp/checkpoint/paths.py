"""Finds a checkpoint's files from a prefix, one of its files, a state file or a folder."""

import codecs
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tflsp.checkpoint.files import CheckpointFiles, Folder, is_table, prefix_of, stamp_of
from tflsp.errors import TflspError
from tflsp.graph.reading import utf16_problem
from tflsp.support.names import did_you_mean, quoted
from tflsp.syntax.scalars import unescape

STATE_FILE = "checkpoint"

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_STATE_FIELD = "model_checkpoint_path"
_STATE_ENTRY = re.compile(rb"""^\s*model_checkpoint_path\s*:\s*(["'])((?:\\.|[^\\\n])*?)\1""", re.M)
# TensorFlow escapes quotes and backslashes, and bytes that are not ASCII text by their octal value.
_ESCAPED_PATH = re.compile(r"""(?:[^\\]|\\[\\"']|\\[023][0-7]{2}|\\x[89a-fA-F][0-9a-fA-F])*""")
_STATE_HEAD = 1 << 16


class _UnreadableStateError(Exception):
    """The end of a sentence that says why a state file cannot be read."""


class Lookup(NamedTuple):
    """The result of looking for a checkpoint: its `files`, or the `problem` in finding them.

    `dead_path` is a path in a state file that does not exist; `files` are then taken in its place.
    """

    files: CheckpointFiles | None
    problem: str | None = None
    dead_path: str | None = None

    def require(self, error: type[TflspError] = TflspError) -> CheckpointFiles:
        """Return the files, or raise the problem as `error`."""
        if self.files is None:
            raise error(self.problem)
        return self.files


def look_up(text: str, base: Path = Path()) -> Lookup:
    """Find the checkpoint at a prefix, one of its files, a state file, a folder or a glob.

    A relative path starts at `base`.
    """
    if _URL.match(text):
        return not_local(text)
    path = base / os.path.expanduser(text)
    folder = Folder(path.parent)
    # A SavedModel folder and a checkpoint prefix may share a name.
    if os.path.isdir(path) and not stamp_of(path.parent / f"{path.name}.index"):
        return _in_folder(path)
    if (state := follow_state(path)) is not None:
        return state
    if files := _named(folder, path.name):
        return Lookup(files)
    matches = {prefix_of(name) for name in folder.names if fnmatchcase(name, path.name)}
    found = [files for name in sorted(matches) if (files := folder.checkpoint(name, True))]
    if len(found) == 1:
        return Lookup(found[0])
    if found:
        names = f"{quoted(found[0].path.name)} and {quoted(found[1].path.name)}"
        return Lookup(None, f"{path} matches {len(found)} checkpoints, such as {names}; name one")
    hint = did_you_mean(path.name, {prefix_of(name) for name in folder.names})
    return Lookup(None, f"there is no checkpoint at {path}{hint}")


def follow_state(path: Path) -> Lookup | None:
    """Find the checkpoint that a state file names; None if `path` is not a state file."""
    try:
        recorded = _recorded_path(path)
    except _UnreadableStateError as cause:
        # To guess could give another step's weights than the file names.
        problem = f"the state file {path} {cause}; fix it, or name the checkpoint itself"
        return Lookup(None, problem)
    if recorded is None:
        return None
    if is_local(recorded):
        target = path.parent / recorded
        if files := _named(Folder(target.parent), target.name) or Folder(target).checkpoint(""):
            return Lookup(files)
    folder = Folder(path.parent)
    files = _named(folder, re.split(r"[/\\]", recorded)[-1]) or folder.latest()[0]
    if files is not None:
        return Lookup(files, dead_path=recorded)
    return Lookup(
        None,
        f"the state file {path} names {quoted(recorded)}, which does not exist,"
        " and its folder holds no other checkpoint",
    )


def is_local(text: str) -> bool:
    """Return false for a URL, and for a Windows share, as any access to it contacts the host."""
    return not _URL.match(text) and not (os.name == "nt" and re.match(r"[/\\]{2}", text))


def not_local(text: str) -> Lookup:
    """Return the failed lookup of a path that is not local."""
    return Lookup(None, f"{quoted(text)} is not a local path; copy the checkpoint here")


def saved_model_variables(folder: Path) -> CheckpointFiles | None:
    """Return the checkpoint in a SavedModel's `variables` folder, if there is one."""
    return Folder(folder / "variables").checkpoint("variables")


def _in_folder(path: Path) -> Lookup:
    state = follow_state(path / STATE_FILE)
    if state is not None and state.files is not None:
        return state
    # With a state file, `follow_state` has already tried the highest step, or refused to.
    files = saved_model_variables(path) or (None if state else Folder(path).latest()[0])
    if files is not None:
        return Lookup(files)
    return state or Lookup(None, f"the folder {path} holds no checkpoint")


def _named(folder: Folder, name: str) -> CheckpointFiles | None:
    prefix = prefix_of(name)
    if prefix == name:
        return folder.checkpoint(name)
    # A prefix may itself end like one of a checkpoint's files.
    whole = folder.checkpoint(name) if stamp_of(folder.path / f"{name}.index") else None
    return whole or folder.checkpoint(prefix)


def _recorded_path(path: Path) -> str | None:
    """Return the path in a state file; None for any other file."""
    if path.name == STATE_FILE and os.path.islink(path) and not os.path.exists(path):
        raise _UnreadableStateError("is a link to a file that is not there")
    if stamp_of(path) is None or is_table(path):
        return None
    has_state_name = path.name == STATE_FILE and not stamp_of(path.with_suffix(".index"))
    try:
        with path.open("rb") as file:
            head = file.read(_STATE_HEAD)
    except OSError as error:
        if has_state_name:
            raise _UnreadableStateError(f"cannot be read: {error.strerror}") from error
        return None
    if utf16_problem(head):
        if has_state_name or _STATE_FIELD.encode() in head.replace(b"\0", b""):
            raise _UnreadableStateError("is UTF-16, not UTF-8")
        return None
    # As for TensorFlow, the last of several lines counts.
    *_, entry = None, *_STATE_ENTRY.finditer(head.removeprefix(codecs.BOM_UTF8))
    if entry is None or not entry[2]:
        if has_state_name:
            raise _UnreadableStateError(f'has no line {_STATE_FIELD}: "PATH"')
        return None
    try:
        written = entry[2].decode()
    except UnicodeDecodeError:
        raise _UnreadableStateError("is not UTF-8") from None
    # In "runs\new", the backslash would begin a line break.
    if not _ESCAPED_PATH.fullmatch(written):
        raise _UnreadableStateError(
            "has single backslashes in its path, where each must be doubled"
        )
    return os.fsdecode(unescape(written))
