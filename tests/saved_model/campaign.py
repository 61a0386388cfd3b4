"""Compares `check --deep` with TensorFlow's loaders on many damaged SavedModels.

    python -m tests.saved_model.campaign FOLDER --first 0 --count 500

It damages the zoo's models, so it needs their producers, and also takes those of `TFLSP_MODELS` and
`TFLSP_CORPUS`. FOLDER keeps the damaged models and the loaders' verdicts, so a second run only
checks. It prints each disagreement.
"""

import argparse
import faulthandler
import io
import json
import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from tests.saved_model import models, more_models
from tests.saved_model.damages import damaged_copy
from tests.saved_model.oracle import failure_of_loaders
from tests.zoo import catalog
from tests.zoo.producers import folder_of
from tests.zoo.store import Zoo
from tflsp.cli import main as tflsp

BUILDERS = models.BUILDERS | more_models.BUILDERS
FROM_CORPUS = (
    "half_plus_two_cpu",
    "half_plus_two_tf2_cpu",
    "leak",
    "python_func_model",
    "saved_model_using_python",
    "template",
)
# The corpus' classifiers take examples under this key.
REQUEST = catalog.REQUEST | {"inputs": catalog.REQUEST["examples"]}
# The tags of each meta graph, where there is not only `serve`.
TAGS = {"tf1_signatures": ["train", "serve"]}
REQUESTS = models.REQUESTS | more_models.REQUESTS
CPU_SECONDS_TO_ANSWER = 10


def _end_process_after(seconds):
    """Start a timer, or stop it with 0."""
    if os.name != "nt":
        signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:
        # Windows has no timer of processor time, and this one also counts importing and waiting.
        faulthandler.dump_traceback_later(6 * seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _ask_loaders(folder, name):
    # A damaged loop may never end, nor TensorFlow's parsing of its own long error message.
    _end_process_after(CPU_SECONDS_TO_ANSWER)
    try:
        request, tags = REQUESTS.get(name, REQUEST), TAGS.get(name, ["serve"])
        return next(filter(None, (failure_of_loaders(folder, request, [t]) for t in tags)), None)
    finally:
        _end_process_after(0)


class Loaders:
    """TensorFlow in a child process, which a damaged model may crash."""

    def __init__(self):
        self._pool = None
        # After a crash, the next child starts from one that has imported TensorFlow already.
        # `tf_keras`, where it is installed, registers its optimizers with the loader.
        self._context = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
        self._context.set_forkserver_preload(["tensorflow", "tf_keras"])

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self._pool is not None:
            self._pool.shutdown()

    def failure(self, folder, name):
        self._pool = self._pool or ProcessPoolExecutor(1, self._context)
        try:
            return self._pool.submit(_ask_loaders, folder, name).result()
        except BrokenProcessPool:
            self._pool = None
            return "TensorFlow crashed, or never answered"


def sound_models(root, loaders):
    """Return the folders of the models to damage, by name."""
    (root / "sound").mkdir(parents=True, exist_ok=True)
    shared, zoo = models.SavedModels(root / "sound", BUILDERS), Zoo(root / "zoo")
    names = [*catalog.ZOO, *(catalog.PUBLIC if os.environ.get("TFLSP_MODELS") else ())]
    found = {name: shared[name] for name in BUILDERS} | {name: zoo[name].model for name in names}
    if corpus := os.environ.get("TFLSP_CORPUS"):
        folders = (file.parent for file in Path(corpus).rglob("saved_model.pb"))
        found |= {folder.name: folder for folder in folders if folder.name in FROM_CORPUS}
    for name, folder in found.items():
        failure = loaders.failure(folder, name)
        assert failure is None, f"{name} is not sound: {failure}"
    return found


def ask_loaders(root, seeds, loaders):
    """Write a damaged model and the loaders' verdict for each seed that has none yet."""
    seeds = [seed for seed in seeds if not (root / f"{seed}.json").exists()]
    sound = sound_models(root, loaders) if seeds else {}
    for seed in seeds:
        folder = root / str(seed)
        shutil.rmtree(folder, ignore_errors=True)
        name, damage = damaged_copy(sound, seed, folder)
        verdict = {"model": name, "damage": damage, "failure": loaders.failure(folder, name)}
        (root / f"{seed}.json").write_text(json.dumps(verdict))


def errors_of_check(folder):
    """Return the lines with an error that `tflsp check --deep` prints."""
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        status = tflsp(["check", "--deep", str(folder)])
    errors = [line for line in output.getvalue().splitlines() if "error: " in line]
    assert bool(errors) == bool(status)
    return errors


def is_pointer_asset(errors):
    return bool(errors) and all("git lfs" in e and "[missing-asset]" in e for e in errors)


def agree(failure, errors):
    """A Git LFS pointer may load as a vocabulary of three lines. It is an error all the same."""
    return bool(errors) == (failure is not None) or is_pointer_asset(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=500)
    arguments = parser.parse_args()
    root, seeds = arguments.folder, range(arguments.first, arguments.first + arguments.count)
    paths = os.environ.get("PYTHONPATH"), str(folder_of("tf_keras"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    with Loaders() as loaders:
        ask_loaders(root, seeds, loaders)
    agreeing = failing = pointers = 0
    for seed in seeds:
        name, damage, failure = json.loads((root / f"{seed}.json").read_text()).values()
        errors = errors_of_check(root / str(seed))
        failing += failure is not None
        if failure is None and is_pointer_asset(errors):
            pointers += 1
        elif agree(failure, errors):
            agreeing += 1
        else:
            print(f"seed {seed}, {name}, {damage}: {failure or errors[0]!r:.300}", flush=True)
    print(f"{agreeing} of {len(seeds)} verdicts agree; {failing} of the models fail")
    print(f"{pointers} more load with a Git LFS pointer for an asset, which is an error")


if __name__ == "__main__":
    main()
