"""Prints the table of docs/performance.md: `python -m benchmarks [FOLDER]`. Linux only."""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import peers
from benchmarks.measuring import (
    TFLSP,
    Cost,
    duration,
    median_time,
    megabytes,
    print_header,
    print_row,
    process_cost,
)
from benchmarks.session import Session, positions_after
from tflsp.graph.model import model_from_text

WORKLOADS = ("training", "tenfold", "frozen")
PARSE = "`text_format.Parse`"
RENAME = "rename_attribute(old_attribute_name=_class, new_attribute_name=_group)"


def faster(what: str, ours: float, peer: str, theirs: float, goal: float) -> None:
    verdict = f"{theirs / ours:,.1f}x faster" if theirs >= ours else f"{ours / theirs:.1f}x slower"
    missed = "" if theirs / ours >= goal else " (missed)"
    print_row(what, duration(ours), f"{peer}: {duration(theirs)}", verdict, f"{goal:,}x{missed}")


def at_most(what: str, ours: str, peer: str, ratio: float, goal: float) -> None:
    print_row(what, ours, peer, f"{ratio:.2f}x", f"at most {goal}x{' (missed)' * (ratio > goal)}")


def parsing(name: str, path: Path, text: str, parse: float) -> None:
    ours = median_time(lambda: model_from_text(text), runs=5)
    faster(f"parse, {name}", ours, PARSE, parse, 15)
    if protoc := peers.protoc_seconds(path):
        faster(f"parse, {name}", ours, "`protoc --encode`", protoc, 1)


def editing(name: str, path: Path, text: str, parse: float) -> Cost:
    """Returns the cost of opening the file and analysing all of it."""
    with Session(text, path) as session:
        session.all_diagnostics()
        cost = Cost(session.since_opening(), session.memory("VmHWM"))
        faster(f"open to first diagnostics, {name}", session.open_seconds, PARSE, parse, 8)
        if name != "frozen":
            goal = 200 if name == "training" else 1000
            what = f"keystroke to reference diagnostics, {name}"
            faster(what, session.keystroke_seconds(), PARSE, parse, goal)
        if name == "training":
            peer = peers.import_graph_def_seconds(path)
            ours = session.shape_edit_seconds()
            faster("edit of one node to shapes, training", ours, "`import_graph_def`", peer, 10)
        allowed, peak = 4 * len(text) + 100e6, session.memory("VmHWM")
        peer_memory = f"4x the file + 100 MB: {megabytes(allowed)}"
        at_most(f"server's peak memory, {name}", megabytes(peak), peer_memory, peak / allowed, 1)
        if name == "training":
            before = session.memory()
            session.keystroke_seconds(pairs=2500)
            after, peer_memory = session.memory(), f"before them: {megabytes(before)}"
            at_most(
                "server's memory after 5,000 edits",
                megabytes(after),
                peer_memory,
                after / before,
                1.1,
            )
    return cost


def requests_during_analysis(path: Path, text: str) -> None:
    places = positions_after(r'input: "\^?\w', text, 100)
    with Session(text, path) as session:
        busy = session.request_seconds(places, session.is_analysing)
        session.all_diagnostics()
        idle = session.request_seconds(places, lambda: True)
    for what, slow, quick in zip(("hover", "completion"), busy, idle, strict=True):
        peer = f"when idle: {duration(quick)}"
        at_most(f"{what} during analysis, tenfold", duration(slow), peer, slow / quick, 3)


def commands(path: Path, text: str) -> dict[str, Cost]:
    changed, out = path.with_name("changed.pbtxt"), path.with_name("out.pbtxt")
    changed.write_text(text.replace('op: "Relu"', 'op: "Elu"'), encoding="utf-8")
    transform = ("transform", "--in_graph", path, "--out_graph", out, "--transforms", RENAME)
    return {
        "check": process_cost([*TFLSP, "check", path]),
        "diff": process_cost([*TFLSP, "diff", path, changed], status=1),
        "transform": process_cost([*TFLSP, *transform]),
    }


def main(folder: Path) -> None:
    paths = {name: folder.resolve() / f"{name}.pbtxt" for name in WORKLOADS}
    if not all(path.exists() for path in paths.values()):
        subprocess.run([sys.executable, "-m", "benchmarks.workloads", folder], check=True)
    # As after an install: a checkout may have no bytecode, and compiling is no part of a run.
    compileall.compile_dir(Path(__file__).parents[1] / "tflsp", quiet=1)
    print_header("what", "tflsp", "peer", "ratio", "goal")
    costs = {}
    for name, path in paths.items():
        text = path.read_text(encoding="utf-8")
        parse = peers.text_format_seconds(text, runs=1 if name == "tenfold" else 3)
        if name != "tenfold":
            parsing(name, path, text, parse)
        opening = editing(name, path, text, parse)
        if name != "frozen":
            costs[name] = {"open and analyse": opening, **commands(path, text)}
        if name == "training":
            check, transform = (costs[name][job].seconds for job in ("check", "transform"))
            script = peers.import_script_seconds(path)
            faster("`tflsp check`, whole process", check, "a script that imports it", script, 4)
            faster("`tflsp transform`, whole process", transform, PARSE, parse, 1)
        if name == "tenfold":
            requests_during_analysis(path, text)
    for job, (seconds, peak) in costs["tenfold"].items():
        one = costs["training"][job]
        peer = f"training: {duration(one.seconds)}"
        at_most(f"{job}, tenfold: time", duration(seconds), peer, seconds / one.seconds, 12)
        peer = f"training: {megabytes(one.peak_bytes)}"
        at_most(f"{job}, tenfold: memory", megabytes(peak), peer, peak / one.peak_bytes, 12)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
