"""The standard streams, for a process that speaks a protocol on them."""

import os
from typing import BinaryIO


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Return private copies of standard input and output, and redirect the originals.

    What a library prints goes to standard error. And on Windows, loading one such as NumPy would
    hang for as long as another thread waits on standard input.
    """
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return incoming, outgoing
