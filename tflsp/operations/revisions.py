"""A file as git has it."""

import subprocess
from pathlib import Path

from tflsp.errors import TflspError
from tflsp.support.names import quoted


def content_at_revision(path: Path, revision: str) -> bytes:
    """Return a file's bytes as a checkout would write them, so Git LFS is resolved."""
    if not revision or revision.startswith("-") or not revision.isprintable():
        raise TflspError(f"{quoted(revision)} is no git revision; try HEAD, a branch or a commit")
    file = path.resolve()
    command = ["git", "-C", str(file.parent), "cat-file", "--filters", f"{revision}:./{file.name}"]
    try:
        # In the server, standard input carries the editor's messages.
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise TflspError("comparing with a revision needs git, which is not on PATH") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise TflspError(
            f"git cannot show {path} at {quoted(revision)}: {reason.removeprefix('fatal: ')}"
        )
    return done.stdout
