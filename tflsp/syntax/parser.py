"""Parses one field with all that it holds. It never fails: what is wrong becomes a fault."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from tflsp.support.names import quoted
from tflsp.syntax.foreign_text import (
    FOREIGN_VALUE_STARTS,
    WINDOWS_PATH,
    curly_ending,
    foreign_comment,
    foreign_value,
    placeholder,
)
from tflsp.syntax.named_types import bracketed_field, unknown_name_fault
from tflsp.syntax.parser_differences import (
    ParserDifference,
    disputed_word,
    string_differences,
    type_url_differences,
)
from tflsp.syntax.scalars import TEXT_TYPES, has_unusual_escape, string_value, unescape, word_value
from tflsp.syntax.schema import Descriptor, FieldDescriptor, is_repeated
from tflsp.syntax.tensor_data import LARGE_TENSOR_LENGTH, run_pattern
from tflsp.syntax.tokens import (
    NEXT,
    NEXT_OR_ODD_SPACE,
    QUOTES,
    TRIVIA,
    WORD,
    here_document_end,
    string_end,
)
from tflsp.syntax.tree import STAND_IN_PREFIX, UNKNOWN_FIELDS, Fault, Field

# Protobuf's readers stop at 100 levels, and a node lies up to five levels down.
MAX_DEPTH = 94
CLOSERS = {"{": "}", "<": ">"}

_BRACKETED_NAME = re.compile(rf"(?:{TRIVIA}[\w.~!$&()*+,;=%/-]++)++(?:{TRIVIA}(\]))?")
# A token at a time, as a piece may look only a few tokens past its end.
_STRAY_WORDS = re.compile(
    rf"""(?:[ \t]*+(?:(?:{WORD})(?![ \t]*+[:{{<])|[^\s#{{}}<>\[\]:"'a-zA-Z0-9_+-]))*+"""
)
_NUMBER_START = re.compile(r"\.?[0-9]|(?i:inf|infinity|nan)$")
_FIELD_MARKS = (":", "{", "<")
_ESCAPED_STAND_IN = (
    "this is a stand-in from an editor's abridged text, not the values themselves;"
    " save from that editor, or copy the values from the output of `tflsp convert`"
)


@cache
def fields_of(message: Descriptor | None) -> dict[str, FieldDescriptor]:
    """Return a message type's fields by name; none for an unknown type."""
    fields = dict(message.fields_by_name) if message else {}
    # A proto2 group is also written with the name of its type.
    return fields | {f.message_type.name: f for f in fields.values() if f.type == f.TYPE_GROUP}


class TooDeepError(Exception):
    """Blocks are nested deeper than `MAX_DEPTH`."""


class Parser:
    """A recursive-descent parser of protobuf text format that recovers from faults.

    `token` is the lookahead, "" at the end of the text; `start` is its offset. Spans are offsets in
    `text` plus `base`. Meeting one of `anchors`, the message fields of the containers around, ends
    whatever was left open. With `lazy`, a large tensor's values are skipped. `differences` are the
    spellings that only one of protobuf's own parsers accepts.
    """

    def __init__(self, text: str, start: int, base: int, anchors: Collection[str], lazy: bool):
        self.text = text
        self.base = base
        self.anchors = anchors
        self.lazy = lazy
        self.faults: list[Fault] = []
        self.differences: list[ParserDifference] = []
        self._open: list[Descriptor | None] = []
        self._last_syntax_fault = -1
        self._runless_until = 0
        self.seek(start)

    def seek(self, offset: int) -> None:
        """Go on after a token that ends at `offset`."""
        match: Any = NEXT_OR_ODD_SPACE.match(self.text, offset)
        while (group := match.lastindex) == 3:
            subject, spaces = f"the white space U+{ord(match[3][0]):04X}", " " * len(match[3])
            self._differ([ParserDifference("C++", subject, spaces, *match.span(3))])
            match = NEXT_OR_ODD_SPACE.match(self.text, match.end())
        self.consumed = offset
        self.is_word = group == 1
        self.token: str = match[group] if group else ""
        self.end: int = match.end()
        self.start = self.end - len(self.token)

    def advance(self) -> None:
        self.seek(self.end)

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.seek(self.end)
        return True

    def peek(self) -> str:
        match: Any = NEXT.match(self.text, self.end)
        return match[1] or match[2] or ""

    def skip_separator(self) -> None:
        if self.token == "," or self.token == ";":
            self.advance()

    def syntax_fault(
        self, message: str, start: int, end: int, fix: tuple[str, str] | None = None
    ) -> None:
        """Record a syntax fault, but only the first on a line: the others follow from it."""
        last = self._last_syntax_fault
        if last < 0 or self.text.find("\n", last, min(start, last + 4096)) >= 0:
            self.faults.append(Fault("syntax", message, start + self.base, end + self.base, fix))
        self._last_syntax_fault = start

    def trailing_comma(self, at: int) -> None:
        self.syntax_fault('a list cannot end in ","', at, at + 1, ("Remove the comma", ""))

    def _skip_foreign(self, read: Callable[[str, int], Fault | None]) -> bool:
        """Step over what is written as in another language, if that comes next."""
        found = read(self.text, self.start)
        if found is not None:
            # Its end is known, so it causes no other fault and hides none on its line.
            self.faults.append(found.shifted(self.base))
            self.seek(found.end)
        return found is not None

    def _skip_comments(self) -> None:
        while self.token == "/" and self._skip_foreign(foreign_comment):
            pass

    def _differ(self, differences: Iterable[ParserDifference]) -> None:
        self.differences += (difference.shifted(self.base) for difference in differences)

    def stray(self) -> None:
        """Step over a token that starts no field."""
        start, token = self.start, self.token
        if self._skip_foreign(foreign_comment) or self._skip_foreign(placeholder):
            return
        if token in QUOTES:
            end, _ = string_end(self.text, start)
            message = "expected a field name before this string"
        elif token in ("}", ">", "]"):
            end, message = self.end, f'this "{token}" closes nothing'
        else:
            # All that was read in search of a "]" is stepped over, to keep lookahead short.
            unclosed = _BRACKETED_NAME.match(self.text, self.end) if token == "[" else None
            words: Any = unclosed or _STRAY_WORDS.match(self.text, self.end)
            end, message = words.end(), f"expected `name: value` or `name {{`, not {quoted(token)}"
        self.syntax_fault(message, start, end)
        self.seek(end)

    def field(self, owner: Descriptor | None, into: list[Field]) -> None:
        """Parse the field that starts here, which yields several if it is a list."""
        start = self.start
        name = self._name(owner)
        if name is None:
            self.stray()
            return
        descriptor = fields_of(owner).get(name)
        field = Field(name, descriptor, start + self.base, self.consumed + self.base)
        if descriptor is not None:
            field.message_type = descriptor.message_type
        elif name == UNKNOWN_FIELDS and owner is not None and self._accept_stand_in(field):
            into.append(field)
            return
        elif owner is not None:
            self._unknown(owner, field)
        if has_colon := self.token in (":", "="):
            if self.token == "=":
                fix = ("Change to a colon", ":")
                self.syntax_fault(f'write ":" after {name}, not "="', self.start, self.end, fix)
            self.seek(self.end)
        descriptor = field.descriptor
        scalar_expected = descriptor is not None and field.message_type is None
        if self.token == "[":
            if scalar_expected and not has_colon:
                self.syntax_fault(f'expected ":" after {name}', start, self.consumed)
            self._list(field, into)
        else:
            into.append(field)
            if not has_colon and scalar_expected and self.token not in CLOSERS:
                self.syntax_fault(f'expected ":" after {name}', start, self.consumed)
            self.value(field)
        if self.token in (",", ";"):
            if descriptor is None and field.message_type is not None:
                subject = f'the "{self.token}" after an expanded Any'
                self._differ([ParserDifference("Python", subject, "", self.start, self.end)])
            self.advance()

    def _name(self, owner: Descriptor | None) -> str | None:
        token = self.token
        if self.is_word:
            if token not in fields_of(owner) and self.peek() not in (*_FIELD_MARKS, "[", "="):
                return None
            self.seek(self.end)
            return token
        match = _BRACKETED_NAME.match(self.text, self.end) if token == "[" else None
        if match is None or not match[1]:
            return None
        self.seek(match.end())
        return "[" + re.sub(r"\s|#.*", "", match[0])

    def _accept_stand_in(self, field: Field) -> bool:
        """Parse a colon and a stand-in, if they come next."""
        if self.token != ":" or not self.peek().startswith(STAND_IN_PREFIX):
            return False
        self.advance()
        self._stand_in(field)
        self.skip_separator()
        return True

    def _stand_in(self, field: Field) -> None:
        """Parse a stand-in. It is a fault, unless the text is abridged and has its values."""
        field.stand_in = self.token
        field.value_start, field.end = self.start + self.base, self.end + self.base
        self.faults.append(Fault("stand-in", _ESCAPED_STAND_IN, field.value_start, field.end))
        self.advance()

    def _unknown(self, owner: Descriptor, field: Field) -> None:
        """Resolve the name of an extension or of an expanded `Any`, or record a fault."""
        field.descriptor, field.message_type = bracketed_field(owner, field.name)
        if field.descriptor is None and field.message_type is None:
            self.faults.append(unknown_name_fault(owner, field))
        elif field.descriptor is None:
            start, end = self._name_of(field)
            prefix = field.name[1:].rpartition("/")[0]
            self._differ(type_url_differences(prefix, start, self.text[start:end]))

    def _list(self, head: Field, into: list[Field]) -> None:
        opening = self.start
        if head.descriptor is not None and not is_repeated(head.descriptor):
            self._name_fault(f"{head.name} takes one value, not a list", head)
        self.advance()
        self._skip_comments()
        elements = []
        more = self.token != "]"
        while more:
            element = Field(head.name, head.descriptor, head.start, head.name_end)
            element.message_type = head.message_type
            element.list_end = element.value_start = element.end = self.start + self.base
            elements.append(element)
            self.value(element)
            self._skip_comments()
            comma, more = self.start, self.accept(",")
            self._skip_comments()
            if more and self.token == "]":
                self.trailing_comma(comma)
                break
            if not more and self._continues_list():
                self.syntax_fault('expected "," between values', self.start, self.end)
                more = True
        if not self.accept("]"):
            self.syntax_fault('this "[" is never closed', opening, opening + 1)
        for element in elements:
            element.list_end = self.consumed + self.base
        into += elements

    def _continues_list(self) -> bool:
        if self.is_word:
            return self.peek() not in _FIELD_MARKS
        return self.token in CLOSERS or self.token in QUOTES

    def value(self, field: Field) -> None:
        token, start = self.token, self.start
        if (
            token == "<"
            and field.descriptor is None
            and (end := here_document_end(self.text, start))
        ):
            field.value_start, field.end = start + self.base, end + self.base
            marker = self.text[start + 2 : self.text.index("\n", start)].rstrip()
            if not self.text.endswith(f"\n{marker}", start, end):
                message = f"this string lacks its closing {marker}"
                self.syntax_fault(message, start, start + 2 + len(marker))
            self.seek(end)
            return
        is_foreign = token in FOREIGN_VALUE_STARTS or (
            token == "{" and self.text.startswith("{{", start)
        )
        if is_foreign and self._skip_foreign(foreign_value):
            field.value_start, field.end = start + self.base, self.consumed + self.base
            field.message_type = None
            return
        if token in CLOSERS:
            if field.descriptor is not None and field.message_type is None:
                self._name_fault(f"{field.name} takes a value, not a block", field)
            self.advance()
            self.block(field, start, CLOSERS[token])
            return
        if (
            field.message_type
            and token in fields_of(field.message_type)
            and self.peek() in _FIELD_MARKS
        ):
            self.syntax_fault(f'expected "{{" after {field.name}', *self._name_of(field))
            self.block(field, start, "}")
            return
        if token in QUOTES:
            self._string(field)
        elif self.is_word and self.peek() not in _FIELD_MARKS:
            self._word(field)
        else:
            self.syntax_fault(f"{field.name} lacks its value", *self._name_of(field))
            field.message_type = None
            return
        field.value_start, field.end = start + self.base, self.consumed + self.base
        if field.message_type is not None:
            field.message_type = None
            self._value_fault(field, "takes a block in braces")

    def _name_of(self, field: Field) -> tuple[int, int]:
        return field.start - self.base, field.name_end - self.base

    def block(self, field: Field, start: int, closer: str) -> None:
        """Parse the fields of a message whose opening brace has been read."""
        if len(self._open) >= MAX_DEPTH:
            raise TooDeepError
        owner = field.message_type
        known = fields_of(owner)
        children = field.children = field.children or []
        field.value_start = start + self.base
        self._open.append(owner)
        while (token := self.token) != closer:
            if token in ("}", ">"):
                self.syntax_fault(f'expected "{closer}", not "{token}"', self.start, self.end)
                self.advance()
                break
            if token not in known and (not token or self._belongs_outside(token)):
                # After another fault, such as an open quote, the brace is usually not to blame.
                if self._last_syntax_fault < 0:
                    message = f'this {field.name} lacks its closing "{closer}"'
                    self.syntax_fault(message, *self._name_of(field))
                break
            self.field(owner, children)
        else:
            self.seek(self.end)
        self._open.pop()
        field.end = self.consumed + self.base

    def _belongs_outside(self, token: str) -> bool:
        outer = (fields_of(owner).get(token) for owner in self._open)
        is_block = token in self.anchors or (
            self._open[-1] is not None and any(field and field.message_type for field in outer)
        )
        return bool(is_block) and self.peek() in _FIELD_MARKS

    def _word(self, field: Field) -> None:
        descriptor = field.descriptor
        if descriptor is not None and field.message_type is None:
            if self.token.startswith(STAND_IN_PREFIX):
                self._stand_in(field)
                return
            if self.lazy and self.start >= self._runless_until and self._run(field, descriptor):
                return
            try:
                field.value = word_value(self.token, descriptor)
            except ValueError as error:
                self._unusual_word(field, descriptor, str(error))
        elif self.token == "-" and _NUMBER_START.match(self.peek()):
            self.advance()
        self.advance()

    def _unusual_word(self, field: Field, descriptor: FieldDescriptor, problem: str) -> None:
        """Read a word that at most one of protobuf's parsers accepts, or record the `problem`."""
        start = self.start
        if self.token == "-" and _NUMBER_START.match(self.peek()):
            with suppress(ValueError):
                field.value = word_value(f"-{self.peek()}", descriptor)
                self.advance()
                subject, joined = "a space after a minus sign", f"-{self.token}"
                self._differ([ParserDifference("Python", subject, joined, start, self.end)])
                return
        if found := disputed_word(self.token, descriptor, start):
            field.value = found[0]
            self._differ(found[1:])
        else:
            field.value_start, field.end = start + self.base, self.end + self.base
            self._value_fault(field, problem)

    def _run(self, field: Field, descriptor: FieldDescriptor) -> bool:
        if not field.name.endswith("_val"):
            return False
        pattern = run_pattern(field.name, descriptor.type, field.list_end is not None)
        match = pattern.match(self.text, self.start) if pattern else None
        if match is None:
            return False
        self._runless_until = match.end()
        if match.end() - self.start < LARGE_TENSOR_LENGTH:
            return False
        field.is_deferred = True
        self.seek(match.end())
        return True

    def _string(self, field: Field) -> None:
        first = self.start
        bodies = []
        closed = True
        while closed and self.token in QUOTES:
            end, closed = string_end(self.text, self.start)
            if not closed and (curly := curly_ending(self.text, self.start, end)):
                self.faults.append(curly.shifted(self.base))
                self.seek(curly.end)
                return
            if not closed:
                self.syntax_fault("this string lacks its closing quote", self.start, end)
            bodies.append((self.start + 1, end - closed))
            self.seek(end)
        descriptor = field.descriptor
        if descriptor is None or field.message_type is not None:
            self._check_escapes(first, bodies)
            return
        field.value_start, field.end = first + self.base, self.consumed + self.base
        if descriptor.type not in TEXT_TYPES:
            self._value_fault(field, "takes no string; remove the quotes")
        elif (
            self.lazy
            and field.name == "tensor_content"
            and self.consumed - first >= LARGE_TENSOR_LENGTH
        ):
            field.is_deferred = closed
        else:
            texts = [self.text[a:b] for a, b in bodies]
            try:
                field.value = string_value(texts, descriptor)
                for index, body in enumerate(texts):
                    if "\\" in body or "\0" in body:
                        self._differ(string_differences(body, bodies[index][0]))
            except UnicodeDecodeError:
                self._value_fault(field, "must be valid UTF-8")
            except ValueError as error:
                self._escape_fault(error, first)

    def _check_escapes(self, first: int, bodies: list[tuple[int, int]]) -> None:
        """Check the strings of a field whose type is unknown."""
        for start, end in bodies:
            if has_unusual_escape(body := self.text[start:end]):
                try:
                    unescape(body)
                    self._differ(string_differences(body, start))
                except ValueError as error:
                    self._escape_fault(error, first)

    def _escape_fault(self, error: ValueError, start: int) -> None:
        written = self.text[start : self.consumed]
        if not WINDOWS_PATH.match(written):
            self.syntax_fault(str(error), start, self.consumed)
            return
        message = f"{error}; in a Windows path, write / or \\\\ for each backslash"
        fix = ("Use forward slashes", re.sub(r"\\+", "/", written))
        self.syntax_fault(message, start, self.consumed, fix)

    def _value_fault(self, field: Field, problem: str) -> None:
        message = f"{field.name} {problem}"
        self.faults.append(Fault("field-value", message, field.value_start, field.end))

    def _name_fault(self, message: str, field: Field) -> None:
        self.faults.append(Fault("field-value", message, field.start, field.name_end))
