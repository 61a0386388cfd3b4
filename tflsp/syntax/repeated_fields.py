"""Changing a repeated field of a message in place."""

from collections.abc import Callable

from tflsp.syntax.schema import Proto


def keep_only(entries: Proto, is_kept: Callable[[Proto], bool]) -> int:
    """Delete the entries that fail a test, and return how many. They are tested in order."""
    gone = [index for index, entry in enumerate(entries) if not is_kept(entry)]
    for index in reversed(gone):
        del entries[index]
    return len(gone)
