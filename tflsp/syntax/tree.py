"""The syntax tree of one piece of a document."""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Protocol

from tflsp.syntax.scalars import Scalar
from tflsp.syntax.schema import Descriptor, FieldDescriptor
from tflsp.text.edits import Span

STAND_IN_PREFIX = "abridged-"
# The name before the stand-in of a message's unknown fields.
UNKNOWN_FIELDS = "unknown_fields"


class Fault(NamedTuple):
    """An error that the parser found, with its diagnostic code and offsets.

    `fix` is the title of a quick fix, and the text to put in the fault's place. A fault that is
    not `is_certain` may be accepted by the program that reads the file.
    """

    code: Literal["syntax", "unknown-field", "field-value", "stand-in"]
    message: str
    start: int
    end: int
    fix: tuple[str, str] | None = None
    is_certain: bool = True

    def shifted(self, by: int) -> "Fault":
        return self._replace(start=self.start + by, end=self.end + by)


class ResolvedValues(Protocol):
    """What the parser needs of the values behind a stand-in. `stand_ins.Values` implements it."""

    @property
    def length(self) -> int: ...

    def first(self, count: int) -> Any: ...

    def wire(self) -> bytes: ...


class Field:
    """A parsed `name: value` or `name { children }`. Each element of `name: [a, b]` is one.

    `descriptor` is None for an unknown field, and `value` is None for a faulty one. A long
    `tensor_content`, or a long run of numbers, is one field that `is_deferred`: read on demand.
    A field with a `stand_in` for its value has `values` once the stand-in has been resolved.
    """

    __slots__ = (
        "_by_name",
        "children",
        "descriptor",
        "end",
        "is_deferred",
        "list_end",
        "message_type",
        "name",
        "name_end",
        "stand_in",
        "start",
        "value",
        "value_start",
        "values",
    )

    def __init__(self, name: str, descriptor: FieldDescriptor | None, start: int, name_end: int):
        self.name = name
        self.descriptor = descriptor
        self.start = start
        self.name_end = name_end
        self.value_start = name_end
        self.end = name_end
        self.value: Scalar | None = None
        self.children: list[Field] | None = None
        self.message_type: Descriptor | None = None
        self.list_end: int | None = None
        self.is_deferred = False
        self.stand_in = ""
        self.values: ResolvedValues | None = None
        self._by_name: dict[str, list[Field]] | None = None

    @property
    def name_span(self) -> Span:
        return Span(self.start, self.name_end)

    @property
    def value_span(self) -> Span:
        """The value's span, with the quotes of a string or the braces of a message."""
        return Span(self.value_start, self.end)

    @property
    def span(self) -> Span:
        """The name and the value; for an element of a list, the value alone."""
        return Span(self.start if self.list_end is None else self.value_start, self.end)

    @property
    def shown_span(self) -> Span:
        """What a diagnostic underlines: a scalar's value, or a block's name or opening brace."""
        if self.children is None and self.value_start < self.end:
            return self.value_span
        if self.start < self.name_end and self.list_end is None:
            return self.name_span
        return Span(self.value_start, min(self.value_start + 1, self.end))

    def all(self, name: str) -> list["Field"]:
        return list(self._named(name))

    def nth(self, name: str, index: int) -> "Field | None":
        named = self._named(name)
        return named[index] if index < len(named) else None

    def _named(self, name: str) -> list["Field"]:
        # Indexed, because each of a node's 50,000 inputs may be asked for in turn.
        if self._by_name is None:
            by_name: dict[str, list[Field]] = {}
            for child in self.children or ():
                by_name.setdefault(child.name, []).append(child)
            self._by_name = by_name
        return self._by_name.get(name, [])

    def first(self, name: str) -> "Field | None":
        return next((child for child in self.children or () if child.name == name), None)

    @property
    def key(self) -> Scalar | None:
        """The key of a map entry, such as an `attr`."""
        key = self.first("key")
        return None if key is None else key.value

    def entry(self, name: str, key: Scalar) -> "Field | None":
        """Return the map entry that counts: the last one with this key."""
        return next((entry for entry in reversed(self._named(name)) if entry.key == key), None)

    def walk(self) -> Iterator["Field"]:
        yield self
        for child in self.children or ():
            yield from child.walk()

    def __repr__(self) -> str:
        content = self.value if self.children is None else self.children
        return f"{self.name}@{self.start}..{self.end}={content!r}"


def inside_quotes(text: str, field: Field) -> Span:
    """Return the span of a string field's value without its quotes."""
    start = field.value_start + 1
    is_closed = field.end > start and text[field.end - 1] in "\"'"
    return Span(start, field.end - is_closed)


def path_at(siblings: list[Field], offset: int) -> list[Field]:
    """Return the fields around an offset, from one of `siblings` down to the innermost."""
    # The elements of a list share its name, which belongs to the first of them.
    index = bisect_left(siblings, offset, key=attrgetter("end"))
    if index == len(siblings) or siblings[index].start > offset:
        return []
    return [siblings[index], *path_at(siblings[index].children or [], offset)]
