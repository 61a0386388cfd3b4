"""Kinds of argument that several subcommands take."""

import argparse

from tflsp.support.names import name_list


def add_tags(parser: argparse.ArgumentParser) -> None:
    """Add `--tags`, which chooses a meta graph."""
    parser.add_argument(
        "--tags",
        type=name_list,
        default=[],
        help="which of a SavedModel's meta graphs to take, such as serve,gpu (default: the first)",
    )
