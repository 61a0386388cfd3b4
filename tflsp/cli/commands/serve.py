"""`tflsp serve`"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `tflsp serve`."""
    parser.add_argument("--stdio", action="store_true", help="use the standard streams (default)")
    # vscode-languageclient may add it. The end of standard input already tells that it is gone.
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    """Run `tflsp serve` and return its exit status."""
    from tflsp.lsp.main import serve

    serve()
