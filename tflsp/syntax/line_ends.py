"""A lone carriage return ends a line in editors, but does not end a comment in protobuf."""

import re

from tflsp.syntax.tokens import tokenize
from tflsp.syntax.tree import Fault

_LONE_RETURN = re.compile(r"\r(?!\n)")
_FIELD_ON_A_LATER_LINE = re.compile(r"\r[^\S\r]*+[^\s#]")
OVERRUNNING_COMMENT = (
    "this line ends in a lone carriage return (CR), so TensorFlow takes the lines after it for"
    " more of this comment; save the file with LF or CRLF line ends"
)


def overrunning_comments(text: str) -> list[Fault]:
    """The comments that swallow lines which look like fields."""
    if "\r" not in text or "#" not in text or not _LONE_RETURN.search(text):
        return []
    return [
        Fault("syntax", OVERRUNNING_COMMENT, start, text.index("\r", start))
        for kind, start, end in tokenize(text)
        if kind == "comment" and _FIELD_ON_A_LATER_LINE.search(text, start, end)
    ]
