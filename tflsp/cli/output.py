"""Results go to standard output, and messages to standard error."""

import json
import re
import sys

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escape_controls(text: str) -> str:
    """Return a text with its control characters escaped, so that it cannot drive the terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def escape_line(text: str) -> str:
    """Return `escape_controls(text)` with its line breaks escaped too."""
    return escape_controls(text).replace("\n", "\\n")


def say(*messages: str) -> None:
    """Print each message to standard error, after `tflsp: `."""
    for message in messages:
        print(f"tflsp: {escape_controls(message)}", file=sys.stderr)


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    print(json.dumps(value, indent=2, allow_nan=False))
