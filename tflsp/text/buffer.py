"""Text kept in chunks. This is the one module that knows lines and columns."""

import re
from array import array
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple, TypeVar

Encoding = Literal["utf-8", "utf-16", "utf-32"]
T = TypeVar("T")

_LINE_END = re.compile(r"\r\n?|\n")
_INDEXED_CHUNKS = 64
_MANY_LINES = 1 << 15


class Position(NamedTuple):
    """A line and a column, both counted from 0."""

    line: int
    column: int


class _Measures(NamedTuple):
    """Each chunk's first offset and line, then the totals; and some chunks' line starts."""

    offsets: "array[int]"
    lines: "array[int]"
    line_starts: "dict[int, array[int]]"


class Buffer:
    """An immutable text in chunks. No chunk may end between a CR and its LF."""

    def __init__(self, chunks: list[str], measures: _Measures | None = None):
        self.chunks = chunks
        self.starts, self._first_lines, self._line_starts = measures or _measure(chunks)
        self._unit_starts: dict[Encoding, list[int]] = {}

    def __len__(self) -> int:
        return self.starts[-1]

    def text(self) -> str:
        """Return a copy of the whole text: not for the keystroke path."""
        return "".join(self.chunks)

    def replace_chunks(self, first: int, stop: int, chunks: list[str]) -> "Buffer":
        offsets, lines, found = _measure(chunks)
        line_starts = {first + index: starts for index, starts in found.items()}
        # Finding the million lines of an untouched constant again would stall the next request.
        grown = len(chunks) - (stop - first)
        for index, starts in self._line_starts.copy().items():
            if not first <= index < stop:
                line_starts[index if index < first else index + grown] = starts
        measures = _Measures(
            _respaced(self.starts, first, stop, offsets),
            _respaced(self._first_lines, first, stop, lines),
            line_starts,
        )
        return Buffer(spliced(self.chunks, first, stop, chunks), measures)

    def chunk_at(self, offset: int) -> int:
        return max(0, min(bisect_right(self.starts, offset), len(self.chunks)) - 1)

    def slice(self, start: int, end: int) -> str:
        start = max(start, 0)
        if end <= start:
            return ""
        first, last = self.chunk_at(start), self.chunk_at(end - 1)
        if first == last:
            return self.chunks[first][start - self.starts[first] : end - self.starts[first]]
        parts = self.chunks[first : last + 1]
        parts[0] = parts[0][start - self.starts[first] :]
        parts[-1] = parts[-1][: end - self.starts[last]]
        return "".join(parts)

    @property
    def line_count(self) -> int:
        return self._first_lines[-1] + 1

    @cached_property
    def newline(self) -> str:
        """The line end of the first line, for text that is added."""
        second = self.line_start(1)
        return "\r\n" if self.slice(second - 2, second) == "\r\n" else "\n"

    def line_of(self, offset: int) -> int:
        index = self.chunk_at(offset)
        within = bisect_right(self._lines_in(index), offset - self.starts[index])
        return self._first_lines[index] + within

    def line_start(self, line: int) -> int:
        if line <= 0:
            return 0
        if line >= self.line_count:
            return len(self)
        index = bisect_left(self._first_lines, line) - 1
        return self.starts[index] + self._lines_in(index)[line - self._first_lines[index] - 1]

    def line_end(self, line: int) -> int:
        """Return the offset of the line's terminator."""
        if line + 1 >= self.line_count:
            return len(self)
        following = self.line_start(line + 1)
        return following - (2 if self.slice(following - 2, following) == "\r\n" else 1)

    def position(self, offset: int, encoding: Encoding = "utf-32") -> Position:
        offset = max(0, min(offset, len(self)))
        line = self.line_of(offset)
        return Position(line, self._width(self.line_start(line), offset, encoding))

    def offset(self, line: int, column: int, encoding: Encoding = "utf-32") -> int:
        """Return the offset of a position, or of the nearest one inside the text."""
        start = self.line_start(line)
        end = min(self.line_end(max(line, 0)), start + max(column, 0))
        if self._width(start, end, encoding) <= column:
            return end
        candidates = range(start, end + 1)
        fitting = bisect_right(candidates, column, key=lambda at: self._width(start, at, encoding))
        return candidates[max(fitting - 1, 0)]

    def _width(self, start: int, end: int, encoding: Encoding) -> int:
        if encoding == "utf-32":
            return end - start
        if end - start < 4096:
            return _units(self.slice(start, end), encoding)
        return self._units_before(end, encoding) - self._units_before(start, encoding)

    def _units_before(self, offset: int, encoding: Encoding) -> int:
        if encoding not in self._unit_starts:
            sizes = (_units(chunk, encoding) for chunk in self.chunks)
            self._unit_starts[encoding] = list(accumulate(sizes, initial=0))
        index = self.chunk_at(offset)
        chunk, within = self.chunks[index], offset - self.starts[index]
        units = within if chunk.isascii() else _units(chunk[:within], encoding)
        return self._unit_starts[encoding][index] + units

    def _lines_in(self, index: int) -> "array[int]":
        """Return where the lines after each of a chunk's line ends start."""
        starts = self._line_starts.get(index)
        if starts is None:
            if len(self._line_starts) >= _INDEXED_CHUNKS:
                known = self._line_starts.copy().items()
                self._line_starts = {at: lines for at, lines in known if len(lines) > _MANY_LINES}
            starts = self._line_starts[index] = _line_starts(self.chunks[index])
        return starts


def spliced(items: list[T], first: int, stop: int, new: list[T]) -> list[T]:
    """Return a copy of a list with `new` in place of `items[first:stop]`."""
    result = items.copy()
    result[first:stop] = new
    return result


def _measure(chunks: list[str]) -> _Measures:
    breaks, line_starts = [], {}
    for index, chunk in enumerate(chunks):
        if len(chunk) > 1 << 16:
            starts = _line_starts(chunk)
            breaks.append(len(starts))
            if len(starts) > _MANY_LINES:
                line_starts[index] = starts
        else:
            breaks.append(count_line_ends(chunk))
    offsets = array("q", accumulate(map(len, chunks), initial=0))
    return _Measures(offsets, array("q", accumulate(breaks, initial=0)), line_starts)


def _respaced(totals: "array[int]", first: int, stop: int, new: "array[int]") -> "array[int]":
    """Return running totals in which `new`, counted from 0, replaces `first` up to `stop`."""
    result = totals[:first]
    result.extend([totals[first] + total for total in new])
    shift, rest = result[-1] - totals[stop], totals[stop + 1 :]
    return result + (array("q", [total + shift for total in rest]) if shift else rest)


def count_line_ends(text: str) -> int:
    """Return the number of LF, CRLF and lone CR line ends."""
    if "\r" in text:
        return text.count("\n") + text.count("\r") - text.count("\r\n")
    return text.count("\n")


def _line_starts(text: str) -> "array[int]":
    if "\r" in text:
        return array("q", (match.end() for match in _LINE_END.finditer(text)))
    # `find` crosses the long line of a constant far faster than a pattern or `count`.
    starts = array("q")
    start = 0
    while start := text.find("\n", start) + 1:
        starts.append(start)
    return starts


def _units(text: str, encoding: Encoding) -> int:
    if text.isascii():
        return len(text)
    if encoding == "utf-8":
        return len(text.encode("utf-8", "surrogatepass"))
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
