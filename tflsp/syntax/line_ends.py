"""A lone carriage return ends a line in editors, but does not end a comment in protobuf."""

import re

from tflsp.syntax.tree import Fault

_FIELD_ON_A_LATER_LINE = re.compile(r"\r[^\S\r]*+[^\s#]")
OVERRUNNING_COMMENT = (
    "this line ends in a lone carriage return (CR), so TensorFlow takes the lines after it for"
    " more of this comment; save the file with LF or CRLF line ends"
)


def overrunning_comment(ending: str) -> Fault | None:
    """Return a fault if a file's last comment hides fields behind a lone carriage return.

    A stray carriage return in a comment that a line feed ends is left alone: that text is valid.
    """
    start = ending.find("#", ending.rfind("\n") + 1)
    if start < 0 or not _FIELD_ON_A_LATER_LINE.search(ending, start):
        return None
    return Fault("syntax", OVERRUNNING_COMMENT, start, ending.index("\r", start))
