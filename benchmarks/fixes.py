"""`check --fix` on chains of faults, each beside a tenth: `python -m benchmarks.fixes`."""

import tempfile
from pathlib import Path

from benchmarks.measuring import TFLSP, duration, print_header, print_row, process_cost
from tflsp.graph.examples import FLOAT, node, placeholder, shape

LENGTH = 10_000
FAULTY_ATTRS = {
    "stale shapes": {"T": FLOAT, "_output_shapes": f"list {{ {shape(2, 4)} }}"},
    "missing attrs": {},
}


def seconds_to_fix(attrs: dict[str, str], length: int, path: Path) -> float:
    links = (node(f"n{n + 1}", "Relu", f"n{n}", **attrs) for n in range(length))
    path.write_text(placeholder("n0", 2, 3) + "".join(links), encoding="utf-8")
    return process_cost([*TFLSP, "check", "--fix", path], runs=1).seconds


def main(path: Path) -> None:
    print_header("chain", "time", "a tenth", "ratio", "goal")
    for name, attrs in FAULTY_ATTRS.items():
        tenth, whole = (seconds_to_fix(attrs, n, path) for n in (LENGTH // 10, LENGTH))
        times = duration(whole), duration(tenth), f"{whole / tenth:.1f}x"
        print_row(f"{LENGTH:,} {name}", *times, "at most 10x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "graph.pbtxt"))
