"""Transforms on awkward graphs, each beside a tenth of itself.

Run `python -m benchmarks.transforms`.
"""

import tempfile
from collections.abc import Callable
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
from tflsp.graph.examples import FLOAT, node, placeholder


def switches_into_one_node(count: int) -> str:
    names = [f"switch{n}" for n in range(count)]
    return (
        placeholder("x")
        + node("is_training", "Placeholder", dtype="type: DT_BOOL")
        + "".join(node(name, "Switch", "x", "is_training", T=FLOAT) for name in names)
        + node("y", "AddN", *names, T=FLOAT, N=f"i: {count}")
    )


# For each graph: what makes its text, its size, and the transform.
GRAPHS: dict[str, tuple[Callable[[int], str], int, str]] = {
    "20,000 `Switch` nodes that feed one node": (switches_into_one_node, 20_000, "fold_switches"),
}


def measure(text: str, transform: str, folder: Path) -> Cost:
    source, result = folder / "graph.pbtxt", folder / "result.pbtxt"
    source.write_text(text, encoding="utf-8")
    flags = ("--in_graph", source, "--out_graph", result, "--outputs", "y", "--strict")
    return process_cost([*TFLSP, "transform", *flags, "--transforms", transform])


def main(folder: Path) -> None:
    print_header("graph", "transform", "whole process", "beside a tenth", "peak memory")
    for name, (make, count, transform) in GRAPHS.items():
        tenth, whole = (measure(make(size), transform, folder) for size in (count // 10, count))
        ratio = f"{whole.seconds / tenth.seconds:.1f}x"
        print_row(
            name, f"`{transform}`", duration(whole.seconds), ratio, megabytes(whole.peak_bytes)
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
