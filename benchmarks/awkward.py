"""Awkward graphs in the server, each beside a tenth of itself: `python -m benchmarks.awkward`."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import duration, megabytes, print_header, print_row
from benchmarks.session import Session

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
SOURCE = 'node { name: "n0" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'


def _relus(count: int, source: Callable[[int], str] = lambda n: f"n{n - 1}") -> Iterator[str]:
    for n in range(1, count + 1):
        yield f'node {{\n  name: "n{n}"\n  op: "Relu"\n  input: "{source(n)}"\n  {FLOAT}\n}}\n'


def chain(count: int) -> str:
    return SOURCE + "".join(_relus(count))


def wide(count: int) -> str:
    inputs = "".join(f'  input: "n{n}"\n' for n in range(count))
    number = f'attr {{ key: "N" value {{ i: {count} }} }}'
    return chain(count) + f'node {{\n  name: "sum"\n  op: "AddN"\n{inputs}  {FLOAT} {number}\n}}\n'


def constant(elements: int, values: str) -> str:
    tensor = f"tensor {{ dtype: DT_FLOAT tensor_shape {{ dim {{ size: {elements} }} }}\n{values} }}"
    attrs = FLOAT.replace('"T"', '"dtype"') + f' attr {{ key: "value" value {{ {tensor} }} }}'
    return f'node {{ name: "n0" op: "Const" {attrs} }}\n' + "".join(_relus(20))


def functions(count: int) -> str:
    calls = "".join(f'node {{ name: "c{n}" op: "f{n}" input: "n0" }}\n' for n in range(count))
    arguments = 'input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }'
    library = "".join(
        f'function {{\n  signature {{ name: "f{n}" {arguments} }}\n'
        f'  node_def {{ name: "r" op: "Relu" input: "x" {FLOAT} }}\n'
        '  ret { key: "y" value: "r:activations:0" }\n}\n'
        for n in range(count)
    )
    return f"{SOURCE}{calls}library {{\n{library}}}\n"


SHAPES: dict[str, tuple[Callable[[int], str], int]] = {
    "a chain of 100,000 nodes": (chain, 100_000),
    "a node with 50,000 inputs": (wide, 50_000),
    "70,000 nodes on one line": (lambda n: chain(n).replace("\n", " "), 70_000),
    "a million `float_val` lines": (lambda n: constant(n, "float_val: 0.125\n" * n), 1_000_000),
    "a 500 MB constant": (
        lambda n: constant(n // 10, 'tensor_content: "' + r"a\315\314?" * (n // 10) + '"'),
        500_000_000,
    ),
    "5,000 functions": (functions, 5000),
    "20,000 errors": (lambda n: SOURCE + "".join(_relus(n, lambda n: f"m{n}")), 20_000),
    "an open brace above 70,000 nodes": (lambda n: "node { attr {\n" + chain(n), 70_000),
    "an open quote above 70,000 nodes": (lambda n: 'node { name: "\n' + chain(n), 70_000),
}


def measure(text: str, path: Path) -> tuple[float, float, float, int]:
    with Session(text, path) as session:
        session.all_diagnostics()
        whole = session.since_opening()
        return session.open_seconds, whole, session.keystroke_seconds(5), session.memory("VmHWM")


def main(folder: Path, wanted: str) -> None:
    print_header(
        "graph", "size", "first diagnostics", "all", "beside a tenth", "keystroke", "peak memory"
    )
    for name, (make, count) in SHAPES.items():
        if wanted in name:
            tenth = measure(make(count // 10), folder / "graph.pbtxt")[1]
            text = make(count)
            first, whole, keystroke, peak = measure(text, folder / "graph.pbtxt")
            times = (duration(first), duration(whole), f"{whole / tenth:.1f}x", duration(keystroke))
            print_row(name, megabytes(len(text)), *times, megabytes(peak))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), "".join(sys.argv[1:]))
