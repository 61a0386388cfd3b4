"""Immutable nodes and attrs, the same for a text and for a binary file."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property, lru_cache
from itertools import islice
from sys import intern

from tflsp.errors import TflspError
from tflsp.support.names import quoted
from tflsp.syntax.scalars import TEXT_TYPES
from tflsp.syntax.schema import Proto, is_repeated, protos
from tflsp.syntax.tensor_data import (
    LARGE_TENSOR_LENGTH,
    content_chunks,
    content_prefix,
    run_length,
    run_values,
)
from tflsp.syntax.tree import STAND_IN_PREFIX, Field
from tflsp.syntax.wire import delimited, encode

_ATTR_FIELD = 5
# The bytes of a complex128.
_WIDEST_ELEMENT = 16


class Attr:
    """One `attr` entry. `wire` is its serialized `AttrValue`, less a large constant's values."""

    __slots__ = ("entry", "key", "wire")
    has_large_tensor = False

    def __init__(self, key: str, wire: bytes) -> None:
        self.key = key
        self.wire = wire
        self.entry = _entry(key, wire)

    def with_key(self, key: str) -> "Attr":
        """Return the same value with another key."""
        if key == self.key:
            return self
        moved = copy(self)
        moved.key, moved.entry = key, _entry(key, self.wire)
        return moved

    @property
    def without_tensor_data(self) -> Proto:
        """A fresh `AttrValue` without a large tensor's values: cheap at any size."""
        return protos.AttrValue.FromString(self.wire)

    @property
    def value(self) -> Proto:
        """A fresh and whole `AttrValue`."""
        return protos.AttrValue.FromString(self.full_wire())

    def full_wire(self) -> bytes:
        return self.wire

    def has_same_source(self, other: "Attr") -> bool:
        """Return whether two attrs are written alike. If not, their values may still be equal."""
        return type(self) is type(other) and self.full_wire() == other.full_wire()

    def first_values(self, count: int) -> Proto:
        """Return a new `AttrValue`, which may lack a large tensor's values after `count`."""
        return self.value

    @property
    def tensor_data_sizes(self) -> dict[str, int]:
        """The lengths of the fields that `without_tensor_data` lacks. May raise `ValueError`."""
        return {}


class _LargeTextAttr(Attr):
    """A large tensor in a text file, whose values stay text, or a stand-in, until needed."""

    has_large_tensor = True

    def __init__(self, key: str, value: Field, text: str) -> None:
        super().__init__(key, encode(value.children or ()))
        self._value = value
        self._text = text

    def full_wire(self) -> bytes:
        try:
            return encode(self._value.children or (), self._text)
        except ValueError as error:
            raise TflspError(f"a constant in attr {quoted(self.key)} is damaged: {error}") from None

    def has_same_source(self, other: Attr) -> bool:
        return isinstance(other, _LargeTextAttr) and other._text.startswith(
            self._text[self._value.start : self._value.end], other._value.start
        )

    def first_values(self, count: int) -> Proto:
        """Read only the start of the text. Raises `ValueError` for a bad escape."""
        value = self.without_tensor_data
        tensor = self._value.first("tensor")
        runs: dict[str, list[int | float]] = {}
        for field in (tensor and tensor.children) or ():
            if field.values is not None and field.name == "tensor_content":
                value.tensor.tensor_content = field.values.first(count * _WIDEST_ELEMENT)
            elif field.values is not None and field.name.endswith("_val"):
                runs.setdefault(field.name, []).extend(field.values.first(count))
            elif field.name == "tensor_content" and field.is_deferred:
                value.tensor.tensor_content = content_prefix(
                    field, self._text, count * _WIDEST_ELEMENT
                )
            elif field.is_deferred:
                runs.setdefault(field.name, []).extend(islice(run_values(field, self._text), count))
            elif field.name.endswith("_val") and isinstance(field.value, int | float):
                runs.setdefault(field.name, []).append(field.value)
        for name, values in runs.items():
            getattr(value.tensor, name)[:] = values[:count]
        return value

    @cached_property
    def tensor_data_sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for field in self._value.walk():
            if field.is_deferred and field.descriptor is not None:
                if field.values is not None:
                    size = field.values.length
                elif field.descriptor.type in TEXT_TYPES:
                    size = sum(map(len, content_chunks(field, self._text)))
                else:
                    size = run_length(field, self._text)
                sizes[field.name] = sizes.get(field.name, 0) + size
        return sizes


class _LargeBinaryAttr(Attr):
    """A large tensor in a binary file, whose values stay in the file's message."""

    has_large_tensor = True

    def __init__(self, key: str, value: Proto) -> None:
        header = protos.AttrValue()
        header.tensor.dtype = value.tensor.dtype
        header.tensor.tensor_shape.CopyFrom(value.tensor.tensor_shape)
        super().__init__(key, header.SerializeToString())
        self._value = value

    def full_wire(self) -> bytes:
        return bytes(self._value.SerializeToString())

    @cached_property
    def tensor_data_sizes(self) -> dict[str, int]:
        fields = self._value.tensor.ListFields()
        return {f.name: len(data) for f, data in fields if is_repeated(f) or f.type in TEXT_TYPES}


class Attrs(dict[str, Attr]):
    """A node's attrs by key, shared by nodes that write them alike.

    `wire` is a serialized `NodeDef` with only these attrs, less large tensors' values: a cache key.
    """

    __slots__ = ("wire",)

    def __init__(self, attrs: Iterable[Attr]) -> None:
        super().__init__([(attr.key, attr) for attr in attrs])
        self.wire = b"".join([attr.entry for attr in self.values()])


class Node:
    """An immutable `NodeDef`, compared by identity: a node that no edit touched stays one object.

    `other_fields` is a serialized `NodeDef` with the fields not named here. A `damaged` node has a
    fault in its text, so what it lacks may only have been lost in parsing.
    """

    __slots__ = ("attrs", "damaged", "device", "inputs", "name", "op", "other_fields")

    def __init__(
        self,
        name: str,
        op: str,
        inputs: tuple[str, ...],
        device: str,
        attrs: Attrs,
        other_fields: bytes = b"",
        damaged: bool = False,
    ) -> None:
        self.name = intern(name)
        self.op = intern(op)
        self.inputs = inputs
        self.device = intern(device)
        self.attrs = attrs
        self.other_fields = other_fields
        self.damaged = damaged

    def attr(self, key: str) -> Proto | None:
        """Return an attr's `AttrValue` without a large tensor's values, or None."""
        attr = self.attrs.get(key)
        return None if attr is None else attr.without_tensor_data

    def flag(self, key: str, default: bool = False) -> bool:
        """Return the value of a boolean attr, or `default` if the node does not have it."""
        attr = self.attrs.get(key)
        return default if attr is None else _is_true(attr.wire)

    def wire(self, tensor_data: bool = True) -> bytes:
        parts = [delimited(1, self.name.encode()), delimited(2, self.op.encode())]
        parts += [delimited(3, source.encode()) for source in self.inputs]
        parts += (delimited(4, self.device.encode()), self.other_fields)
        for attr in self.attrs.values():
            parts.append(
                _entry(attr.key, attr.full_wire())
                if tensor_data and attr.has_large_tensor
                else attr.entry
            )
        return b"".join(parts)

    def message(self, tensor_data: bool = True) -> Proto:
        """Return a fresh `NodeDef`."""
        return protos.NodeDef.FromString(self.wire(tensor_data))

    def __repr__(self) -> str:
        return f"Node({self.name!r}, {self.op!r}, {self.inputs!r})"


@lru_cache(maxsize=8)
def _is_true(wire: bytes) -> bool:
    return bool(protos.AttrValue.FromString(wire).b)


def _entry(key: str, value: bytes) -> bytes:
    return delimited(_ATTR_FIELD, delimited(1, key.encode()) + delimited(2, value))


def attr_from_field(entry: Field, text: str) -> Attr:
    """Return the attr of a parsed `attr` entry, whose spans are offsets in `text`."""
    key, value = str(entry.key or ""), entry.first("value")
    if value is None:
        return Attr(key, b"")
    may_be_large = value.end - value.start >= LARGE_TENSOR_LENGTH or (
        text.find(STAND_IN_PREFIX, value.start, value.end) >= 0
    )
    if may_be_large and any(field.is_deferred for field in value.walk()):
        return _LargeTextAttr(key, value, text)
    return Attr(key, encode(value.children or ()))


def node_from_field(node: Field, text: str, damaged: bool) -> Node:
    """Return the node of a parsed `node` block, whose spans are offsets in `text`."""
    strings = {"name": "", "op": "", "device": ""}
    inputs, attrs, other_fields = [], [], []
    for field in node.children or ():
        if field.name == "attr":
            attrs.append(attr_from_field(field, text))
        elif field.name == "input":
            # A faulty input keeps its place, so that the later ones keep their numbers.
            inputs.append(str(field.value or ""))
        elif field.name in strings:
            strings[field.name] = strings[field.name] or str(field.value or "")
        else:
            other_fields.append(field)
    name, op, device = strings.values()
    return Node(name, op, tuple(inputs), device, Attrs(attrs), encode(other_fields), damaged)


def attr_from_message(key: str, value: Proto) -> Attr:
    """Return an attr with an `AttrValue`, which must not change afterwards."""
    wire = value.SerializeToString(deterministic=True)
    return _LargeBinaryAttr(key, value) if _is_large_tensor(value, wire) else Attr(key, wire)


def _is_large_tensor(value: Proto, wire: bytes) -> bool:
    return (
        len(wire) >= LARGE_TENSOR_LENGTH
        and value.HasField("tensor")
        and not value.tensor.string_val
    )


def node_reader() -> Callable[[Proto], Node]:
    """Return a function that makes nodes of `NodeDef` messages, which must not change later."""
    known: dict[tuple[str, bytes], Attr] = {}
    shared: dict[tuple[Attr, ...], Attrs] = {}

    def attr(key: str, value: Proto) -> Attr:
        wire = value.SerializeToString(deterministic=True)
        if _is_large_tensor(value, wire):
            return _LargeBinaryAttr(key, value)
        if (key, wire) not in known:
            known[key, wire] = Attr(key, wire)
        return known[key, wire]

    def read(message: Proto) -> Node:
        attrs = tuple([attr(key, message.attr[key]) for key in sorted(message.attr)])
        if attrs not in shared:
            shared[attrs] = Attrs(attrs)
        other_fields = b"".join(
            delimited(field.number, value.SerializeToString())
            for field, value in message.ListFields()
            if field.number > _ATTR_FIELD
        )
        inputs = tuple(message.input)
        return Node(message.name, message.op, inputs, message.device, shared[attrs], other_fields)

    return read
