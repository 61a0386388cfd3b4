"""`tflsp convert`."""

import argparse
from pathlib import Path

from tflsp.operations.graph_files import TEXT_SUFFIXES
from tflsp.operations.load import load_graph_file
from tflsp.operations.save import destination, exact_text_of, save_model, save_text
from tflsp.syntax.printer import print_message

_TEXT_SUFFIXES = (*TEXT_SUFFIXES, ".prototxt", ".txt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `tflsp convert`."""
    parser.add_argument("source", metavar="IN", help="a graph file or a SavedModel folder")
    parser.add_argument(
        "target",
        metavar="OUT",
        help=f"text if its name ends in {', '.join(_TEXT_SUFFIXES)}; otherwise binary",
    )
    parser.add_argument(
        "--force", action="store_true", help="write text even if it cannot hold everything"
    )


def run(args: argparse.Namespace) -> int:
    """Run `tflsp convert` and return its exit status."""
    model = load_graph_file(args.source)
    as_text = Path(args.target).suffix.lower() in _TEXT_SUFFIXES
    file, is_text = destination(model, args.target, as_text)
    if is_text and model.binary is not None:
        save_text(print_message(model.binary) if args.force else exact_text_of(model), file)
    else:
        save_model(model, file, is_text)
    return 0
