"""`tflsp diff`, with the arguments and exit statuses of `compare_graphs`."""

import argparse
from pathlib import Path

from tflsp.cli.arguments import add_tags
from tflsp.cli.git_driver import run_as_git_driver
from tflsp.cli.output import escape_controls, print_json, say
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.operations.checkpoint_diff import CheckpointDiff, diff_checkpoints, names_checkpoint
from tflsp.operations.diff import Diff, diff_models, model_at_revision
from tflsp.operations.load import load_graph_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `tflsp diff`."""
    parser.usage = "%(prog)s [options] OLD NEW\n       %(prog)s [options] --revision REV FILE"
    parser.epilog = "Exit status: 0 if equal, 1 if different, 255 if it could not compare them."
    parser.add_argument("files", nargs="*", metavar="OLD NEW", help="two graphs or two checkpoints")
    parser.add_argument("--revision", metavar="REV", help="take FILE at this git revision as OLD")
    parser.add_argument(
        "--ignore-library",
        action="store_true",
        help="leave out the function library, as compare_graphs does",
    )
    parser.add_argument(
        "--ignore-defaults",
        action="store_true",
        help="treat an attr that holds its default as absent",
    )
    add_tags(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument(
        "--git-driver",
        nargs=argparse.REMAINDER,
        help="as the last option of a diff.<driver>.command in git's configuration",
    )


def run(args: argparse.Namespace) -> int:
    """Run `tflsp diff` and return its exit status."""

    def compare(old: Model, new: Model) -> Diff:
        diff = diff_models(old, new, args.ignore_library, args.ignore_defaults, args.tags)
        say(*diff.notes)
        return diff

    if args.git_driver is not None:
        return run_as_git_driver(args.git_driver, compare)
    diff: Diff | CheckpointDiff
    if args.revision is None and len(args.files) == 2 and any(map(names_checkpoint, args.files)):
        diff = diff_checkpoints(*args.files)
        say(*diff.notes)
    else:
        diff = compare(*_sides(args.files, args.revision))
    if args.format == "json":
        print_json(diff.to_json())
    else:
        for line in diff.lines():
            print(escape_controls(line))
    return 0 if diff.equal else 1


def _sides(files: list[str], revision: str | None) -> tuple[Model, Model]:
    if len(files) != (2 if revision is None else 1):
        raise TflspError("name two files, or one file and a --revision\nSee `tflsp diff --help`.")
    if revision is None:
        return load_graph_file(files[0]), load_graph_file(files[1])
    new = load_graph_file(files[0])
    return model_at_revision(new.path or Path(files[0]), revision), new
