"""`check`, `summarize` and `diff --model` on SavedModels, as whole processes.

Run `python -m benchmarks.saved_models [OTHER_CHECKOUT]`.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.measuring import (
    TFLSP,
    Cost,
    duration,
    megabytes,
    print_header,
    print_row,
    process_cost,
)

_BLOCKS = 15
_EXPORT = """
import sys
import keras
from keras import layers

folder, blocks = sys.argv[1], int(sys.argv[2])
keras.applications.MobileNetV2(weights=None).export(f"{folder}/mobilenet", verbose=False)
for name, count in (("small", blocks), ("large", 10 * blocks)):
    x = image = keras.Input((16, 16, 8))
    for _ in range(count):
        x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(8, 3, padding="same")(x)))
    model = keras.Model(image, x)
    for copy in (name, f"{name}_again"):
        model.export(f"{folder}/{copy}", verbose=False)
"""
_LOAD = "import sys, tensorflow as tf; tf.saved_model.load(sys.argv[1])"
_IN_CHECKOUT = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1));"
    " runpy.run_module('tflsp', run_name='__main__')"
)


def in_turns(commands: Mapping[str, Sequence[object]], rounds: int = 3) -> dict[str, Cost]:
    """Return each command's median run. They take turns, so that all meet the same load."""
    runs = [[process_cost(command, runs=1) for command in commands.values()] for _ in range(rounds)]
    by_command = zip(commands, zip(*runs, strict=True), strict=True)
    return {name: sorted(costs)[rounds // 2] for name, costs in by_command}


def beside_peers(model: Path, other: Path | None) -> None:
    show = (sys.executable, "-m", "tensorflow.python.tools.saved_model_cli", "show", "--all")
    peers = {
        "check": ("tf.saved_model.load", [sys.executable, "-c", _LOAD, model]),
        "summarize": ("saved_model_cli show --all", [*show, "--dir", model]),
    }
    print_header("on MobileNetV2", "tflsp", "beside", "that takes", "ratio")
    for job, (peer, peer_command) in peers.items():
        commands: dict[str, Sequence[object]] = {
            job: [*TFLSP, job, model],
            f"`{peer}`": peer_command,
        }
        if other is not None:
            commands["the other checkout"] = [sys.executable, "-c", _IN_CHECKOUT, other, job, model]
        costs = in_turns(commands)
        ours = costs.pop(job).seconds
        for name, (seconds, _) in costs.items():
            print_row(f"`{job}`", duration(ours), name, duration(seconds), f"{seconds / ours:.2f}x")


def growth(folder: Path) -> None:
    print_header("job", f"{3 * _BLOCKS} layers", f"{30 * _BLOCKS} layers", "time", "memory")
    for job in ("check", "summarize", "diff --model"):
        copies = ("", "_again") if job.startswith("diff") else ("",)
        commands = {
            size: [*TFLSP, *job.split(), *(folder / f"{size}{copy}" for copy in copies)]
            for size in ("small", "large")
        }
        small, large = in_turns(commands).values()
        cells = (f"{duration(c.seconds)}, {megabytes(c.peak_bytes)}" for c in (small, large))
        ratios = (f"{after / before:.1f}x" for before, after in zip(small, large, strict=True))
        print_row(f"`{job}`", *cells, *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", type=Path, help="another checkout of tflsp")
    other = parser.parse_args().other
    if other is not None and not (other / "tflsp").is_dir():
        parser.error(f"{other} is no checkout of tflsp")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", _EXPORT, folder, str(_BLOCKS)], check=True)
        beside_peers(Path(folder, "mobilenet"), other and other.resolve())
        print()
        growth(Path(folder))


if __name__ == "__main__":
    main()
