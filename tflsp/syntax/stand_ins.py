"""Stand-ins: the words that take the place of large values in abridged text.

    tensor_content: abridged-float32-3x3x64x128-288KiB-5f0c2e9a41d7b3c86e12

A stand-in is not a valid value of any field, so every other protobuf parser rejects it. It ends in
a hash of the values, which finds them again wherever the word is moved, and a checksum of the word.
"""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from tflsp.syntax.scalars import LONGEST_ESCAPE, TEXT_TYPES
from tflsp.syntax.schema import Descriptor, protos
from tflsp.syntax.tensor_data import (
    LARGE_TENSOR_LENGTH,
    content_chunks,
    content_prefix,
    run_length,
    run_values,
)
from tflsp.syntax.tree import STAND_IN_PREFIX, UNKNOWN_FIELDS, Fault, Field
from tflsp.syntax.wire import encode

STAND_IN = re.compile(rf"{STAND_IN_PREFIX}[\w-]*-(?P<key>[0-9a-f]{{16}})(?P<sum>[0-9a-f]{{4}})")
_KEY_LENGTH = 16
_CHUNK_LENGTH = 1 << 16
_NO_NUMBERS = ("string_val", UNKNOWN_FIELDS)
_DAMAGED = "this stand-in is damaged; undo the change to it, or replace it with values"
_LOST = (
    "the values of this stand-in are neither in the file nor in another open one;"
    " if the file has changed, read it again"
)


class Spelling(NamedTuple):
    """Values as a text file writes them: a span of `source`, inside `[ ]` or not."""

    source: str
    start: int
    end: int
    is_listed: bool

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    def chunks(self) -> Iterator[bytes]:
        """Yield the text as UTF-8, without a copy of all of it."""
        for start in range(self.start, self.end, _CHUNK_LENGTH):
            yield self.source[start : min(start + _CHUNK_LENGTH, self.end)].encode()


class Values:
    """What a stand-in stands for: the field `name` of a `message` type, serialized as `wire`."""

    def __init__(self, message: str, name: str, wire: bytes, spelling: Spelling | None = None):
        self.message = message
        self.name = name
        self._spelling = spelling
        self._wire = wire

    @property
    def spelling(self) -> Spelling | None:
        """The values as their text file writes them; None if they are from no text."""
        return self._spelling

    @cached_property
    def key(self) -> str:
        """A hash of the field's name and its values."""
        digest = hashlib.sha256(f"{self.message}.{self.name} ".encode())
        for chunk in self._hashed():
            digest.update(chunk)
        return digest.hexdigest()[:_KEY_LENGTH]

    def _hashed(self) -> Iterable[bytes | memoryview]:
        return [self._wire] if self.spelling is None else self.spelling.chunks()

    @property
    def is_large_tensor(self) -> bool:
        """Whether these are numbers that the parser would leave unread in the whole file too."""
        is_numbers = self.message == "TensorProto" and self.name not in _NO_NUMBERS
        return is_numbers and self.spelling is None and len(self._wire) >= LARGE_TENSOR_LENGTH

    def wire(self) -> bytes:
        return self._wire

    def decoded(self) -> Any:
        """Return the field's value: bytes, a number, or a list of them."""
        return getattr(getattr(protos, self.message).FromString(self.wire()), self.name)

    @cached_property
    def length(self) -> int:
        """The number of values, or of bytes in a `tensor_content`."""
        return len(self.decoded())

    def first(self, count: int) -> Any:
        """Return about the first `count` values, or bytes of a `tensor_content`."""
        return self.decoded()[:count]


class DeferredValues(Values):
    """The values of a deferred field, which stay text. Reading them may raise `ValueError`."""

    is_large_tensor = True

    def __init__(self, field: Field, text: str) -> None:
        spelling = Spelling(text, *field.value_span, field.list_end is not None)
        super().__init__("TensorProto", field.name, b"", spelling)
        self._field, self._text = field, text
        self._is_content = field.descriptor is not None and field.descriptor.type in TEXT_TYPES

    def wire(self) -> bytes:
        return encode([self._field], self._text)

    @cached_property
    def length(self) -> int:
        if self._is_content:
            return sum(map(len, content_chunks(self._field, self._text)))
        return run_length(self._field, self._text)

    def first(self, count: int) -> Any:
        if self._is_content:
            return content_prefix(self._field, self._text, count)
        return list(islice(run_values(self._field, self._text), count))


class UndecodedContent(Values):
    """A large `tensor_content` that stays in its file's bytes, as one ASCII string in quotes."""

    is_large_tensor = True

    def __init__(self, literal: memoryview) -> None:
        super().__init__("TensorProto", "tensor_content", b"")
        self._literal = literal

    @property
    def spelling(self) -> Spelling | None:
        return self._deferred().spelling

    def _hashed(self) -> Iterable[bytes | memoryview]:
        return [self._literal]

    def wire(self) -> bytes:
        return self._deferred().wire()

    @cached_property
    def length(self) -> int:
        return self._deferred().length

    def first(self, count: int) -> Any:
        return self._deferred(1 + count * LONGEST_ESCAPE).first(count)

    def _deferred(self, limit: int | None = None) -> DeferredValues:
        """Decode the string, or its start. The text is not kept, as it would double the memory."""
        text = str(self._literal[:limit], "ascii")
        field = Field(self.name, protos.TensorProto.DESCRIPTOR.fields_by_name[self.name], 0, 0)
        field.end, field.is_deferred = len(text), True
        return DeferredValues(field, text)


class StandIns:
    """The values behind the stand-ins of an abridged text, by their keys.

    `is_binary` says that the file which the text abridges is binary.
    """

    def __init__(self, is_binary: bool = False) -> None:
        self.is_binary = is_binary
        self.by_key: dict[str, Values] = {}

    def add(self, values: Values, description: Iterable[str]) -> str:
        """Keep values, and return their stand-in, which shows the words of `description`."""
        self.keep(values.key, values)
        word = f"{STAND_IN_PREFIX}{'-'.join(description)}-{values.key}"
        return word + _checksum(word)

    def keep(self, key: str, values: Values) -> None:
        self.by_key.setdefault(key, values)

    def find(self, key: str) -> Values | None:
        return self.by_key.get(key)

    def values_of(self, word: str) -> Values | None:
        """Return the values of a stand-in; None if it is damaged or they are not known."""
        key = _key_of(word)
        return None if key is None else self.find(key)

    def resolve(self, fields: Iterable[Field], owner: Descriptor, in_attr: bool) -> list[Fault]:
        """Give each stand-in among the fields of an `owner` its values; return those that fail.

        A large tensor stays unread if it lies in a node's attr, as `in_attr` says of these fields.
        """
        faults = []
        for field in fields:
            if field.children and field.message_type is not None:
                is_attr = in_attr or (owner.name, field.name) == ("NodeDef", "attr")
                faults += self.resolve(field.children, field.message_type, is_attr)
            if not field.stand_in:
                continue
            values = self.values_of(field.stand_in)
            if values is None:
                problem = _LOST if _key_of(field.stand_in) else _DAMAGED
            elif (values.message, values.name) != (owner.name, field.name):
                problem = f"this stand-in belongs after {values.name} in a {values.message}"
            else:
                field.values, field.is_deferred = values, in_attr and values.is_large_tensor
                continue
            faults.append(Fault("stand-in", problem, field.value_start, field.end))
        return faults


def _key_of(word: str) -> str | None:
    """Return the key in a stand-in; None if any character of it has been changed."""
    match = STAND_IN.fullmatch(word)
    return match["key"] if match and match["sum"] == _checksum(word[: match.end("key")]) else None


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()) & 0xFFFF:04x}"
