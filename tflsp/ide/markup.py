"""Builds the text of a hover or of a completion item's documentation."""

import json
import re
from collections.abc import Iterable

from tflsp.support.wording import and_more

_LONGEST_CODE = 300
_BACKTICKS = re.compile(r"`+")


class Markup:
    """Text being built, as Markdown or plain. What comes from a user's file goes through `code`."""

    def __init__(self, markdown: bool) -> None:
        self._markdown = markdown
        self._blocks: list[str] = []

    def code(self, value: object) -> str:
        """Return a value as inline code, on one line that no renderer takes for markup."""
        text = one_line(str(value), _LONGEST_CODE) or '""'
        if not self._markdown:
            return text
        ticks = "`" * (1 + _longest_backticks(text))
        padding = " " if text[0] in "` " or text[-1] in "` " else ""
        return f"{ticks}{padding}{text}{padding}{ticks}"

    def codes(self, values: Iterable[object], total: int = 0) -> str:
        """Return the first values of `total`, and how many are left out."""
        return and_more([self.code(value) for value in values], total)

    def bold(self, text: str) -> str:
        return f"**{text}**" if self._markdown else text

    def paragraph(self, text: str) -> None:
        if text:
            self._blocks.append(text)

    def fact(self, label: str, text: str) -> None:
        self.paragraph(f"{self.bold(label)}: {text}")

    def bullets(self, title: str, items: list[str], total: int = 0) -> None:
        if total > len(items):
            items = [*items, f"… and {total - len(items):,} more"]
        if items:
            self._blocks.append("\n".join([self.bold(title), *(f"- {item}" for item in items)]))

    def fence(self, lines: Iterable[str]) -> None:
        text = "\n".join(one_line(line, _LONGEST_CODE) for line in lines)
        ticks = "`" * max(3, 1 + _longest_backticks(text))
        self._blocks.append(f"{ticks}text\n{text}\n{ticks}" if self._markdown else text)

    def rule(self) -> None:
        if self._markdown:
            self._blocks.append("---")

    def text(self) -> str:
        return "\n\n".join(self._blocks)


def one_line(text: str, longest: int) -> str:
    """Return a text cut to a length, with its unprintable characters escaped."""
    if len(text) > longest:
        text = text[: longest - 1] + "…"
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def _longest_backticks(text: str) -> int:
    return max(map(len, _BACKTICKS.findall(text)), default=0)
