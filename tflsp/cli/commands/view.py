"""`tflsp view`"""

import argparse
from pathlib import Path

from tflsp.analysis.analyzer import analyze
from tflsp.checks.runner import diagnose
from tflsp.cli.arguments import add_tags
from tflsp.cli.output import say
from tflsp.operations.load import choose_graph, load_graph_file
from tflsp.operations.view import require_no_graph_at, view_model
from tflsp.support.files import write_atomically
from tflsp.view.page import render_page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `tflsp view`."""
    parser.add_argument("file", metavar="FILE", help="a graph file, or a SavedModel folder")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT.html",
        help="the page to write (default: FILE's name with .html, in the current folder)",
    )
    parser.add_argument(
        "--against", metavar="FILE", help="colour the changes from this older graph"
    )
    parser.add_argument(
        "--signature", metavar="KEY", help="the signature to open on (default: serving_default)"
    )
    add_tags(parser)


def run(args: argparse.Namespace) -> int:
    """Run `tflsp view` and return its exit status."""
    model = load_graph_file(args.file)
    old = None if args.against is None else load_graph_file(args.against)
    output: Path = args.output or Path(f"{Path(args.file).resolve().stem}.html")
    require_no_graph_at(output)
    if note := choose_graph(model, args.tags)[1]:
        say(note)

    snapshot = analyze(model)
    for problem in snapshot.problems:
        say(f"warning: {problem}")
    against = None if old is None else analyze(old)
    drawn = view_model(snapshot, diagnose(snapshot), against, args.tags, signature=args.signature)
    write_atomically(output, render_page(drawn).encode())
    say(f"wrote {output}; open it in a browser")
    return 0
