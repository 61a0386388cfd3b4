"""The compact layout: an attr on a line, repeated values as a list, a short message on one line.

    node { name: "conv" op: "Conv2D"
      input: ["image", "kernel"]
      attr { key: "strides" value { list { i: [1, 2, 2, 1] } } }
    }

It needs no schema, and changes no name, value or comment, nor their order.
"""

import re
from collections.abc import Sequence

from tflsp.syntax.layout import INDENT
from tflsp.syntax.scalars import LONGEST_ESCAPE
from tflsp.syntax.tokens import QUOTES, tokenize

# Only the closing brackets of a line, and a single long value, go past this column.
WIDTH = 120

# A string this long is data, not a name, and is cut into adjacent literals.
_LONGEST_PLAIN, _LONGEST_ESCAPED = 900, WIDTH
# Nobody reads weights, and fewer lines parse faster.
_LONGEST_READABLE = 1 << 13
_SURROGATE_PAIR = re.compile(r"\\u[dD][89abAB]\w\w\\u")

# These say which block it is, so they stay on its first line, which a fold leaves in sight.
_TITLE_FIELDS = ("key", "name", "op")
_NODES = ("node", "node_def")
# The parser splits these into pieces, so their braces have lines of their own.
_CONTAINERS = ("meta_graphs", "graph_def", "library", "function")

# A field's name and value. Adjacent string literals are one value, with a line break between them.
Item = tuple[str, "str | Block"]
# These take the place of a name. A comment above a field without any text is a blank line.
_COMMENTS = _COMMENT_ABOVE, _COMMENT_BESIDE = "#", " #"
_EMPTY_LIST = "[]"


class Block:
    """The fields of a message. `one_line` is their text in braces; None if that cannot fit."""

    __slots__ = ("items", "one_line")

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self.one_line = _one_line(items)


def compact_lines(items: Sequence[Item], indent: str, in_container: bool = True) -> list[str]:
    """Return fields as lines. With `in_container`, they may be nodes or hold nodes."""
    lines: list[str] = []
    for name, value in _with_lists(items):
        if isinstance(value, Block):
            if in_container and name in _CONTAINERS:
                inside = compact_lines(value.items, indent + INDENT)
                lines += (f"{indent}{name} {{", *inside, f"{indent}}}")
            else:
                lines += _block_lines(name, value, indent, in_container and name in _NODES)
        elif name == _COMMENT_BESIDE and lines:
            lines[-1] += f"  {value[0]}"
        elif name in _COMMENTS:
            lines += (f"{indent}{comment}" if comment else "" for comment in value)
        else:
            lines += _value_lines(f"{indent}{name}: ", value)
    return lines


def _with_lists(items: Sequence[Item]) -> list[tuple[str, Block | list[str]]]:
    """Return the fields, with neighbouring values of one name in a list, and so a shape's dims."""
    fields: list[tuple[str, Block | list[str]]] = []
    listed_name, listed = "", list[str]()
    lists_dims = len(items) > 1 and items[0][0] == items[1][0] == "dim"
    for name, value in items:
        if isinstance(value, Block):
            if not (lists_dims and name == "dim" and value.one_line):
                fields.append((name, value))
                listed_name = ""
                continue
            value = f"{{{value.one_line[1:-1].strip()}}}"
        if name == listed_name and _EMPTY_LIST not in (value, listed[0]):
            listed.append(value)
        else:
            listed_name, listed = name, [value]
            fields.append((name, listed))
    return fields


def _one_line(items: Sequence[Item]) -> str | None:
    if len(items) > WIDTH:
        return None
    text = "{ "
    for name, value in _with_lists(items):
        if isinstance(value, list) and name not in _COMMENTS:
            text += f"{name}: {value[0]} " if len(value) == 1 else f"{name}: [{', '.join(value)}] "
        elif isinstance(value, Block) and value.one_line and len(text) <= WIDTH:
            text += f"{name} {value.one_line} "
        else:
            return None
    return text + "}" if _fits(text) and "\n" not in text else None


def _fits(line: str) -> bool:
    return len(line.rstrip(" }]")) <= WIDTH


def _block_lines(name: str, block: Block, indent: str, is_node: bool) -> list[str]:
    """Return a block's lines. A block that only wraps another shares its first and last line."""
    first, items = f"{indent}{name} ", block.items
    is_short = block.one_line and _fits(line := first + block.one_line)
    if is_short and not (is_node and any(field == "attr" for field, _ in items)):
        return [line]
    last = f"{indent}}}"
    while True:
        first, items = _with_title(first + "{", items)
        if is_node or len(items) != 1 or not isinstance(inner := items[0][1], Block):
            break
        if not _fits(longer := f"{first} {items[0][0]} "):
            break
        first, last, items = longer, f"{last} }}", inner.items
    if items and items[0][0] == _COMMENT_BESIDE:
        first, items = f"{first}  {items[0][1]}", items[1:]
    return [first, *compact_lines(items, indent + INDENT, in_container=False), last]


def _with_title(line: str, items: Sequence[Item]) -> tuple[str, Sequence[Item]]:
    """Return a block's first line with the fields that name it, and the other fields."""
    count = 0
    for name, value in items[: len(_TITLE_FIELDS)]:
        if name not in _TITLE_FIELDS or not isinstance(value, str):
            break
        if "\n" in value or not _fits(longer := f"{line} {name}: {value}"):
            break
        line, count = longer, count + 1
    return line, items[count:]


def _value_lines(head: str, texts: list[str]) -> list[str]:
    """Return the lines of a value or a list, wrapped so that its values start in one column."""
    is_list = len(texts) > 1
    if not is_list and len(texts[0]) <= _LONGEST_ESCAPED and "\n" not in texts[0]:
        return [head + texts[0]]
    line, margin = head + "[" * is_list, " " * (len(head) + is_list)
    lines: list[str] = []
    for index, text in enumerate(texts):
        *whole, rest = _literals(text, WIDTH - len(margin) - 1)
        if index and (whole or len(line) + len(rest) + len(", ,") > WIDTH):
            lines.append(line + ",")
            line = margin
        elif index:
            line += ", "
        for literal in whole:
            lines.append(line + literal)
            line = margin
        line += rest
    return [*lines, line + "]" * is_list]


def _literals(text: str, room: int) -> list[str]:
    """Return a value as one text, or a long string as adjacent literals that fit in `room`."""
    longest = _LONGEST_ESCAPED if "\\" in text else _LONGEST_PLAIN
    if len(text) <= longest or "\n" in text or text[0] not in QUOTES:
        return text.split("\n")
    size = max(room - 2, WIDTH // 2) if len(text) <= _LONGEST_READABLE else _LONGEST_PLAIN
    quote, start, literals = text[0], 1, []
    while start < len(text) - 1:
        end = len(text) - 1 if start + size >= len(text) - 1 else _cut(text, start, start + size)
        literals.append(quote + text[start:end] + quote)
        start = end
    return literals


def _cut(text: str, start: int, limit: int) -> int:
    """Return an offset in a string, at or shortly before `limit`, that is inside no escape."""
    last = text.rfind("\\", limit - LONGEST_ESCAPE, limit + 1)
    if last < 0:
        return limit
    # Backslashes pair up from the left, so every other one of a row starts an escape.
    row = start + len(text[start:last].rstrip("\\"))
    at = last - (last - row) % 2
    high = at - len(r"\ud800")
    splits_pair = high > start + LONGEST_ESCAPE and _SURROGATE_PAIR.match(text, high)
    return _cut(text, start, high) if splits_pair else at


def compact_text(text: str, indent: str, newline: str) -> str:
    """Return whole fields, free of syntax faults, as compact lines."""
    return "".join(line + newline for line in compact_lines(items_of(text), indent))


def items_of(text: str) -> list[Item]:
    """Return the fields and comments of a text that is free of syntax faults."""
    return _ItemReader(text).fields()


class _ItemReader:
    """Reads a text as items. A comment inside a field's name or value moves above the field."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = tokenize(text)
        self._end = 0
        self._token = ""
        # The comments and blank lines between the last token and this one.
        self._trivia: list[Item] = []
        self._advance()

    def _advance(self) -> str:
        """Step to the next token that is not a comment, and return the one before."""
        previous, self._token = self._token, ""
        for kind, start, end in self._tokens:
            # The text starts on a line of its own.
            breaks = self._text.count("\n", self._end, start) + (not self._end)
            token, self._end = self._text[start:end], end
            if breaks > 1:
                self._trivia.append((_COMMENT_ABOVE, ""))
            if kind != "comment":
                self._token = token
                break
            self._trivia.append((_COMMENT_ABOVE if breaks else _COMMENT_BESIDE, token.rstrip()))
        return previous

    def fields(self, is_nested: bool = False) -> list[Item]:
        items: list[Item] = []
        while self._token not in ("", "}", ">"):
            self._take_trivia(items)
            name = self._advance()
            while name[0] == "[" and name[-1] != "]":
                name += self._advance()
            if self._token == ":":
                self._advance()
            if self._token == "[":
                self._list(name, items)
            else:
                self._value(name, items)
            if self._token in (",", ";"):
                self._advance()
        self._take_trivia(items)
        blank = (_COMMENT_ABOVE, "")
        if items[-1:] == [blank]:
            items.pop()
        return items[1:] if is_nested and items[:1] == [blank] else items

    def _list(self, name: str, items: list[Item]) -> None:
        self._advance()
        if self._token == "]":
            items.append((name, _EMPTY_LIST))
        while self._token not in ("", "]"):
            self._take_trivia(items)
            self._value(name, items)
            if self._token == ",":
                self._advance()
        self._advance()

    def _value(self, name: str, items: list[Item]) -> None:
        if self._token in ("{", "<"):
            self._take_trivia(items, is_inside=True)
            self._advance()
            items.append((name, Block(self.fields(is_nested=True))))
            self._advance()
            return
        self._take_trivia(items, is_inside=True)
        parts = [self._advance()]
        while parts == ["-"] or (parts[0][0] in QUOTES and self._token.startswith(QUOTES)):
            self._take_trivia(items, is_inside=True)
            parts.append(self._advance())
        items.append((name, ("" if parts[0] == "-" else "\n").join(parts)))

    def _take_trivia(self, items: list[Item], is_inside: bool = False) -> None:
        """Move the waiting comments and blank lines to `items`. A line takes only one comment."""
        for name, comment in self._trivia:
            follows_comment = bool(items) and items[-1][0] in _COMMENTS
            if comment or not (is_inside or items[-1:] == [(name, comment)]):
                items.append((_COMMENT_ABOVE if is_inside or follows_comment else name, comment))
        self._trivia.clear()
