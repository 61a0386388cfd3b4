"""Gathers a client's changes into batches that can be applied at once.

Each change's range refers to the text that the one before it left. A transform or its undo comes
back as thousands of them, up or down the file, and one by one they would take minutes.
"""

from collections import deque

from lsprotocol import types

from tflsp.lsp.positions import Positions
from tflsp.text.buffer import count_line_ends
from tflsp.text.edits import TextEdit


class ChangeBatch:
    """Content changes as sorted `edits`, with offsets in the text of `positions`."""

    def __init__(self, positions: Positions) -> None:
        self.edits: deque[TextEdit] = deque()
        self._positions = positions
        self._top = types.Position(0, 0)
        self._last_line = self._added_lines = 0

    def add(self, where: types.Range, text: str) -> bool:
        """Add a change, or return False if it lies among the earlier ones and needs a new batch."""
        buffer, is_first = self._positions.buffer, not self.edits
        is_above = is_first or max(where.start, where.end) <= self._top
        if not is_above:
            lines = (where.start.line, where.end.line)
            if min(lines) - self._added_lines <= self._last_line:
                return False
            where = types.Range(*map(self._before_the_batch, (where.start, where.end)))
        start, end = self._positions.span(where)
        # Text between two edits keeps a carriage return from joining a line feed unseen.
        if not is_first and self.edits[0].start <= end and start <= self.edits[-1].end:
            return False
        around = buffer.slice(start - 1, start), buffer.slice(end, end + 1)
        old = count_line_ends(buffer.slice(start, end).join(around))
        self._added_lines += count_line_ends(text.join(around)) - old
        if is_above:
            self.edits.appendleft(TextEdit(start, end, text))
            self._top = self._positions.position(start)
        else:
            self.edits.append(TextEdit(start, end, text))
        self._last_line = max(self._last_line, buffer.line_of(end))
        return True

    def _before_the_batch(self, position: types.Position) -> types.Position:
        return types.Position(position.line - self._added_lines, position.character)
