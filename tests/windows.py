"""What the tests need to run on Windows, and marks for those that need what it lacks."""

import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

IS_WINDOWS = os.name == "nt"


def _skip_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


needs_symbolic_links = _skip_on_windows("symbolic links: Windows grants them to few, Wine to none")
needs_special_files = _skip_on_windows("Windows has no FIFOs")
needs_posix_shell = _skip_on_windows("Windows has no sh")
needs_fork = _skip_on_windows("Windows has no fork")
needs_resource_limits = _skip_on_windows("Windows has no setrlimit")
needs_permission_bits = _skip_on_windows("Windows has no POSIX owners and permission bits")
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not on PATH")


def python_process(pid):
    """Return a running Python. On Windows, a virtual environment's is the child of a launcher."""
    process = psutil.Process(pid)
    return process.children()[0] if IS_WINDOWS and sys.prefix != sys.base_prefix else process


def use_posix_text_files():
    """Make `Path.write_text` and `read_text` default to UTF-8 and LF, not the code page and CRLF.

    A test's file then has the same bytes on every system. tflsp itself relies on neither default.
    """
    write_text, read_text = Path.write_text, Path.read_text

    def write(path, data, encoding="utf-8", errors=None, newline="\n"):
        return write_text(path, data, encoding, errors, newline)

    def read(path, encoding="utf-8", *arguments, **options):
        return read_text(path, encoding, *arguments, **options)

    Path.write_text, Path.read_text = write, read
