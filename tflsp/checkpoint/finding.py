"""Which checkpoints belong to a graph: five rules, of which the first that applies decides."""

import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from tflsp.checkpoint.files import CheckpointFiles, Folder
from tflsp.checkpoint.paths import (
    STATE_FILE,
    Lookup,
    follow_state,
    is_local,
    look_up,
    not_local,
    saved_model_variables,
)
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.syntax.kind import Kind
from tflsp.syntax.tokens import tokenize
from tflsp.text.edits import Span

_DIRECTIVE = re.compile(r"""#\s*tflsp:\s*checkpoint\s*=\s*(["']?)(.*?)\1\s*""")
# The editor writes fitted checkpoints to `fitted`, `fitted_2` and so on, beside the graph.
FITTED_FOLDER = "fitted"


class SearchRule(Enum):
    """How a checkpoint was found. Each value is the reason that the user is shown."""

    SETTING = "named by --checkpoint or the editor's setting"
    COMMENT = "named by a comment in the graph"
    SAVED_MODEL = "the SavedModel's variables"
    SAME_NAME = "named like the graph"
    STATE = "named by the state file"
    MOVED = "in place of the state file's dead path"
    ONLY = "the only one in the folder"
    HIGHEST_STEP = "the highest step in the folder"

    @property
    def is_users_choice(self) -> bool:
        return self in (SearchRule.SETTING, SearchRule.COMMENT)

    @property
    def is_guess(self) -> bool:
        return self in (SearchRule.ONLY, SearchRule.HIGHEST_STEP)


class Directive(NamedTuple):
    """A comment `# tflsp: checkpoint=PATH`. `span` is the path's place in the text."""

    path: str
    span: Span

    def look_up(self, model: Model) -> Lookup:
        """Find the checkpoint. The path is untrusted, so a network share is not accessed."""
        base = Path() if model.path is None else model.path.parent
        return look_up(self.path, base) if is_local(self.path) else not_local(self.path)


class CheckpointCandidate(NamedTuple):
    """The files that a rule led to, which have not been read yet."""

    rule: SearchRule
    lookup: Lookup


def directives(model: Model) -> list[Directive]:
    """Return the checkpoint directives in the comments above the first field."""
    if model.document is None:
        return []
    text = model.document.pieces[0].text
    found = []
    for token in tokenize(text):
        if token.kind != "comment":
            break
        match = _DIRECTIVE.fullmatch(text, token.start, token.end)
        if match and match[2]:
            found.append(Directive(match[2], Span(*match.span(2))))
    return found


def find_checkpoints(
    model: Model, named: Sequence[str], has_variables: bool
) -> tuple[CheckpointCandidate, ...]:
    """Return the checkpoints in `named`, else one for each directive, else the one nearby."""
    if named:
        return tuple(CheckpointCandidate(SearchRule.SETTING, look_up(path)) for path in named)
    if comments := directives(model):
        return tuple(CheckpointCandidate(SearchRule.COMMENT, c.look_up(model)) for c in comments)
    if model.path is None or not has_variables:
        return ()
    found = _beside(model.path, model.kind)
    return () if found is None else (found,)


def checkpoint_to_write_from(
    model: Model, named: Sequence[str], flag: str
) -> tuple[CheckpointCandidate, str]:
    """Return the one checkpoint whose weights a command takes, and the line that says so.

    Raises `TflspError` if there is none. `flag` is how the user names one.
    """
    found = find_checkpoints(model, named, True)
    if len(found) != 1:
        raise TflspError(f"name the checkpoint with {flag}")
    [(rule, lookup)] = found
    files, dead_path = lookup.require(), lookup.dead_path
    reason = f"named by {flag}" if named else rule.value
    if dead_path is not None:
        reason = f"as {dead_path} is not there"
    return found[0], f"took the checkpoint {files.path} ({reason})"


def nearby_checkpoints(graph: Path) -> list[CheckpointFiles]:
    """Return the checkpoints in `variables`, beside a graph, and in the folders of fitted ones."""
    beside = Folder(graph.parent)
    fitted = sorted(name for name in beside.names if name.startswith(FITTED_FOLDER))
    folders = Folder(beside.path / "variables"), beside, *(Folder(beside.path / n) for n in fitted)
    return [files for folder in folders for files in folder.checkpoints()]


def _beside(graph: Path, kind: Kind) -> CheckpointCandidate | None:
    if kind is Kind.SAVED_MODEL and (files := saved_model_variables(graph.parent)):
        return CheckpointCandidate(SearchRule.SAVED_MODEL, Lookup(files))
    folder = Folder(graph.parent)
    if graph.suffix.lower() in (".meta", ".pbtxt"):
        for prefix in (graph.stem, f"{graph.stem}.ckpt"):
            # Only a saver writes a .meta, so the file of its name is a checkpoint, damaged or not.
            if files := folder.checkpoint(prefix, must_be_table=graph.suffix.lower() != ".meta"):
                return CheckpointCandidate(SearchRule.SAME_NAME, Lookup(files))
    if state := follow_state(graph.parent / STATE_FILE):
        return CheckpointCandidate(
            SearchRule.STATE if state.dead_path is None else SearchRule.MOVED, state
        )
    files, count = folder.latest()
    if files is None:
        return None
    return CheckpointCandidate(
        SearchRule.ONLY if count == 1 else SearchRule.HIGHEST_STEP, Lookup(files)
    )
