"""`tflsp diff --git-driver`: what `git diff` shows for a graph file."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tflsp.cli.output import escape_controls, say
from tflsp.commands.diff.command import DiffRequest
from tflsp.commands.environment import Environment
from tflsp.errors import TflspError
from tflsp.files.open import open_model
from tflsp.files.search import SAVED_MODEL_METADATA
from tflsp.graph.reading import model_from_bytes

# How many arguments git passes. A second name is the eighth, and a note on the renaming the ninth.
_UNMERGED, _CHANGED, _TWO_NAMES, _RENAMED = 1, 7, 8, 9
# The path of a side on which the file does not exist. The shell of Git for Windows translates it.
_ABSENT = {"/dev/null", os.devnull}


def run_as_git_driver(arguments: list[str], request: DiffRequest, environment: Environment) -> int:
    """Print the diff that git asks for, and return 0: any other status would stop git."""
    if len(arguments) not in (_UNMERGED, _CHANGED, _TWO_NAMES, _RENAMED):
        raise TflspError(
            "--git-driver is for git to call. Set it up with\n"
            '  git config diff.tflsp.command "tflsp diff --git-driver"\n'
            '  echo "*.pbtxt diff=tflsp" >> .gitattributes'
        )
    for line in _lines(arguments, request, environment):
        print(escape_controls(line))
    return 0


def _lines(arguments: list[str], request: DiffRequest, environment: Environment) -> Iterator[str]:
    if len(arguments) == _UNMERGED:
        yield f"* Unmerged path {arguments[0]}"
        return
    names = f"a/{arguments[0]}", f"b/{arguments[7 if len(arguments) >= _TWO_NAMES else 0]}"
    old, new = (b"" if arguments[i] in _ABSENT else Path(arguments[i]).read_bytes() for i in (1, 4))
    yield f"diff --tflsp {names[0]} {names[1]}"
    old_mode, new_mode = arguments[3], arguments[6]
    if old_mode != new_mode and _ABSENT.isdisjoint((arguments[1], arguments[4])):
        yield f"old mode {old_mode}"
        yield f"new mode {new_mode}"
    if Path(names[1]).name in SAVED_MODEL_METADATA:
        # A pattern such as `*.pb` takes these in too, and git may mistake them for text.
        if old != new:
            yield f"Binary files {names[0]} and {names[1]} differ"
        return
    try:
        before = open_model(model_from_bytes(old, Path(names[0])), request.tags)
        after = open_model(model_from_bytes(new, Path(names[1])), request.tags)
        # Git passes one file at a time.
        diff = request.compare(before, after, environment, with_files=False)
    except TflspError as error:
        # A reviewer must still see what changed in a label map, or in a damaged graph.
        yield _with_gits_slashes(f"Not compared as graphs: {error}", names)
        yield from _line_diff(arguments[1], arguments[4], names)
    else:
        say(*diff.notes)
        yield from (_with_gits_slashes(line, names) for line in diff.lines())
        if diff.equal and old != new:
            yield "The files differ in something else, such as layout, comments or versions."
            yield from _line_diff(arguments[1], arguments[4], names)


def _with_gits_slashes(line: str, names: tuple[str, str]) -> str:
    """Return a line with the files named as git names them, also on Windows."""
    for name in names:
        line = line.replace(str(Path(name)), name)
    return line


def _line_diff(old: str, new: str, names: tuple[str, str]) -> list[str]:
    """Return a line diff made by git, as `difflib` is quadratic in a graph's many equal lines."""
    command = ["git", "diff", "--no-index", "--no-ext-diff", "--no-color", "--", old, new]
    printed = subprocess.run(command, capture_output=True, check=False).stdout
    _, start, hunks = printed.decode(errors="replace").partition("\n@@")
    if not start:
        return [f"Files {names[0]} and {names[1]} differ"]
    return [f"--- {names[0]}", f"+++ {names[1]}", *f"@@{hunks}".splitlines()]
