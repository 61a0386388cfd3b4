"""Every command and editor request, beside a script that uses TensorFlow. Linux only.

Run `python -m benchmarks.commands [MODEL ...] [--rows NAME ...] [--faces FACE ...]`. A cell has
the wall time, how many times faster that is than the script, and in brackets the CPU time of all
processes. The Python API is compared with the script once TensorFlow is imported.
"""

import argparse
import compileall
import importlib
import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import tflsp
from benchmarks.jobs import Job, jobs_on
from benchmarks.measuring import TFLSP, Times, duration, print_header, print_row, times_of
from benchmarks.model_files import SMALL_MODEL, ModelFiles, default_models, prepare
from benchmarks.session import Session

FACES = ("script", "cli", "python", "server")
_REQUESTS = (
    *("hover", "completion", "definition", "references", "documentHighlight", "rename"),
    *("codeAction", "inlayHint", "documentSymbol", "foldingRange", "formatting"),
)
_REPEATS = 6


def _import_tensorflow() -> Times:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    return times_of(partial(importlib.import_module, "benchmarks.scripts"))


def _run_script(name: str, files: ModelFiles) -> tuple[Times, float | None]:
    results: list[object] = []
    script = getattr(importlib.import_module("benchmarks.scripts"), name)
    times = times_of(lambda: results.append(script(files)))
    return times, results[0] if isinstance(results[0], float) else None


def _run_forked(name: str, files: ModelFiles) -> tuple[Times, float | None]:
    """Run a script in a copy of this process, so that each finds TensorFlow as just imported."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_run_script, name, files).result()


class Scripts:
    """Runs the scripts. TensorFlow is imported once, and that time counts for each of them."""

    def __init__(self, process: ProcessPoolExecutor) -> None:
        self.importing = process.submit(_import_tensorflow).result()
        self.run = cache(lambda name, files: process.submit(_run_forked, name, files).result())

    def times(self, name: str, files: ModelFiles) -> tuple[Times, Times]:
        """Return a script's times with the import, and without it."""
        own = self.run(name, files)[0]
        return Times(own.cpu + self.importing.cpu, own.wall + self.importing.wall), own


def _cell(ours: Times | None, peer: Times | None = None) -> str:
    if ours is None:
        return ""
    ratio = f" **{peer.wall / ours.wall:.1f}x**" if peer else ""
    return f"{duration(ours.wall)}{ratio} ({duration(ours.cpu)})"


def _run_command(job: Job) -> None:
    words = [*TFLSP, *map(str, job.command_line or ())]
    done = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode != job.name.startswith("diff"):
        raise RuntimeError(f"{job.name} ended with status {done.returncode}: {done.stderr}")


def _editor_jobs(session: Session) -> dict[str, Callable[[], object]]:
    client, uri, text = session.client, session.uri, session.text
    last_op = text.rindex('op: "Softmax"') + len('op: "')
    op, name = (client.position(uri, at) for at in (last_op, text.index("input:", last_op) + 9))
    screen = {"start": op, "end": {"line": op["line"] + 50, "character": 0}}
    params = {"textDocument": {"uri": uri}, "position": name, "range": screen, "newName": "new"}
    params |= {"context": {"diagnostics": [], "includeDeclaration": True, "triggerKind": 1}}
    params |= {"options": {"tabSize": 2, "insertSpaces": True}}
    ops = ["Softmax", "Sigmoid"]

    def change_last_op() -> None:
        ops.reverse()
        session.replace(op, len(ops[1]), ops[0])
        session.all_diagnostics()

    requests = {m: partial(client.request, f"textDocument/{m}", params) for m in _REQUESTS}
    tokens = partial(client.request, "textDocument/semanticTokens/range", params)
    layers = partial(client.command, "tflsp.layers", {"uri": uri})
    return {"change of the last op": change_last_op, **requests, "tokens": tokens, "layers": layers}


def _await_spare_worker(session: Session) -> None:
    """Wait, as a user does, until the server and its workers have nothing to do."""
    while times_of(partial(time.sleep, 2), session.client.process.pid).cpu > 0.02:
        pass


def measure(
    files: ModelFiles, scripts: Scripts | None, faces: Collection[str], rows: Collection[str]
) -> None:
    """Print the rows of one model."""

    def peers(script: str) -> tuple[Times, Times] | tuple[None, None]:
        return scripts.times(script, files) if scripts else (None, None)

    with ExitStack() as stack:
        session = None
        if "server" in faces:
            session = stack.enter_context(Session(files.text.read_text("utf-8"), files.text))
            session.all_diagnostics()
            _await_spare_worker(session)
        for job in (job for job in jobs_on(files) if not rows or job.name in rows):
            whole, warm = peers(job.script)
            cli = python = server = None
            if job.command_line and "cli" in faces:
                cli = times_of(partial(_run_command, job))
            if job.python and "python" in faces:
                python = times_of(job.python)
            if job.server and session:
                command = partial(session.client.command, f"tflsp.{job.server[0]}", job.server[1])
                server = times_of(command, session.client.process.pid)
            cells = _cell(cli, whole), _cell(python, warm), _cell(server, whole)
            print_row(job.name, _cell(whole), *cells)
        for name, request in _editor_jobs(session).items() if session else ():
            if session and (not rows or name in rows):
                whole = peers("load_text")[0] if name.startswith("change") else None
                server = times_of(request, session.client.process.pid, _REPEATS)
                print_row(name, _cell(whole), "", "", _cell(server, whole))
    if scripts and (not rows or "run --profile" in rows):
        ours = tflsp.run(files.model, profile=True).to_json()["profile"]["seconds"]
        theirs = scripts.run("time_calls", files)[1]
        print(f"\nA warm request: {duration(ours)} by `--profile`, {duration(theirs)} by script.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="SavedModels that end in a Softmax")
    parser.add_argument("--rows", nargs="+", default=(), help="by default, all")
    parser.add_argument("--faces", nargs="+", default=FACES, choices=FACES)
    given = parser.parse_args()
    # As after an install: a checkout may have no bytecode, and compiling is no part of a run.
    compileall.compile_dir(Path(tflsp.__file__).parent, quiet=1)
    spawning = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawning) as process:
        scripts = Scripts(process) if "script" in given.faces else None
        if scripts:
            print(f"Importing TensorFlow: {_cell(scripts.importing)}")
        if "python" in given.faces:
            # Loading TensorFlow is counted neither for the API nor for the script beside it.
            tflsp.run(SMALL_MODEL)
        for number, model in enumerate(given.models or default_models(Path(scratch))):
            folder = Path(scratch, str(number))
            folder.mkdir()
            print()
            print_header(model.name, "script", "command line", "Python", "server")
            measure(prepare(model, folder), scripts, given.faces, given.rows)


if __name__ == "__main__":
    main()
