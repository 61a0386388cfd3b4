"""The brackets of a text, found without parsing it, so half-typed text has them too."""

import re
from collections.abc import Iterator

from tflsp.syntax.tokens import QUOTES, here_document_end, string_end

OPENERS = "{<["

# Steps over all else, but for the strings that are long or unusual.
_NEXT = re.compile(r"""(?:[^{}<>\[\]"'#]++|"[^"\\\n]{0,400}+"|#[^\n]*+\n)*+(.|)""", re.DOTALL)


def brackets(text: str, start: int = 0) -> Iterator[int]:
    """Yield the offset of each bracket outside strings and comments.

    If the text ends in a comment or an unclosed string, the last offset is where that starts.
    """
    while (match := _NEXT.match(text, start)) and (mark := match[1]):
        at, start = match.span(1)
        if mark in QUOTES:
            start, is_closed = string_end(text, at)
            if not is_closed and start == len(text):
                yield at
        elif mark == "<" and (end := here_document_end(text, at)):
            start = end
        else:
            yield at
            if mark == "#":
                return
