"""Kinds of argument that several subcommands take."""

import argparse

from tflsp.support.names import name_list

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def add_boolean(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    """Add a flag as TensorFlow's tools take it: `--flag`, `--flag=true` or `--flag=false`."""
    action = parser.add_argument(flag, action="store_true", help=help)
    for word, value in _BOOLEANS.items():
        for variant in dict.fromkeys((word, word.capitalize())):
            parser.add_argument(
                f"{flag}={variant}",
                dest=action.dest,
                action="store_const",
                const=value,
                default=argparse.SUPPRESS,
                help=argparse.SUPPRESS,
            )


def add_tags(parser: argparse.ArgumentParser) -> None:
    """Add `--tags`, which chooses a meta graph."""
    parser.add_argument(
        "--tags",
        type=name_list,
        default=[],
        help="which of a SavedModel's meta graphs to take, such as serve,gpu (default: the first)",
    )
