"""Results go to standard output, and messages to standard error."""

import errno
import json
import os
import re
import sys

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def prepare_streams() -> None:
    """Make the standard streams safe to use, however the process was started."""
    # The null device takes a closed stream's number, or the next file that is opened would. For
    # standard output it is read-only, so that printing a result still fails.
    for name, flag, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, flag), mode))
    # On Windows, Python would write a pipe or a file in the code page and with CRLF. Git, editors
    # and CI logs read UTF-8, and a patch must keep its line ends.
    has_code_page = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
    for stream in (sys.stdout, sys.stderr):
        # A name that the terminal's encoding lacks must not end the run.
        stream.reconfigure(  # type: ignore[union-attr]
            encoding="utf-8" if has_code_page else None, errors="backslashreplace", newline="\n"
        )


def print_as_utf8() -> None:
    """Make standard output UTF-8 for a program that reads it, whatever the locale's encoding is."""
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]


def is_closed_pipe(error: OSError) -> bool:
    """Return whether an error says that the reader of our output has left, as `head` does."""
    is_as_on_windows = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_as_on_windows)


def drop_unwritable_output() -> None:
    """Drop what standard output has refused, which Python would try again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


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
    """Print a value as indented JSON. It is all ASCII, and so is UTF-8 in any locale."""
    print(json.dumps(value, indent=2, allow_nan=False))
