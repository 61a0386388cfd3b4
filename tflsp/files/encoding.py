"""A model as the bytes of a text or a binary file, without loss."""

import io
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from google.protobuf import text_format
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import EncodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tflsp.edit.writer.messages import changed_fields
from tflsp.errors import TflspError
from tflsp.files.open import require_undamaged
from tflsp.graph.abridging import quoted_stand_in, whole_text_parts
from tflsp.graph.model import Model
from tflsp.graph.reading import MAX_FILE_SIZE
from tflsp.support.names import quoted
from tflsp.syntax.document import parse, wire_of
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.kind import Kind
from tflsp.syntax.printer import print_message
from tflsp.syntax.schema import Proto, protos
from tflsp.syntax.wire import delimited

_NODE_FIELD = 1
_TOO_LARGE = "the graph is larger than 2 GiB, the most that protobuf can hold"


def encoded(text: str, with_bom: bool = False) -> bytes:
    """Return a text as UTF-8."""
    return text.encode("utf-8-sig" if with_bom else "utf-8")


def encoded_text(model: Model) -> bytes:
    """Return a model's text as UTF-8. A part at a time, so that its weights are copied once."""
    if model.document is None:
        return encoded(text_of(model), model.has_bom)
    _require_writable(model)
    content = io.BytesIO()
    content.write(encoded("", model.has_bom))
    content.writelines(part.encode() for part in whole_text_parts(model.document))
    return content.getvalue()


def serialized(model: Model) -> bytes:
    """Return a model in binary format. Raises `TflspError` if it is damaged or too large."""
    if model.document is None:
        return serialized_message(model.binary)
    if _require_writable(model).kind is not Kind.GRAPH_DEF:
        return serialized_message(model.message())
    # Node by node, protobuf never holds all the weights. Nodes come first in a `GraphDef`.
    parts, others = [], []
    for piece in model.document.pieces:
        if piece.node is not None and not piece.context.path:
            parts.append(delimited(_NODE_FIELD, serialized_message(piece.node.message())))
        else:
            others.append(piece)
    parts.append(serialized_message(protos.GraphDef.FromString(wire_of(others))))
    if sum(map(len, parts)) >= MAX_FILE_SIZE:
        raise TflspError(_TOO_LARGE)
    return b"".join(parts)


def serialized_message(message: Proto) -> bytes:
    """Return a message in binary format. Raises `TflspError` if it is too large."""
    try:
        content = deterministic_bytes(message)
    except EncodeError:
        raise TflspError(_TOO_LARGE) from None
    if len(content) >= MAX_FILE_SIZE:
        raise TflspError(_TOO_LARGE)
    return content


def text_of(model: Model) -> str:
    """Return a model in text format. Raises `TflspError` if that would lose unknown fields."""
    if model.document is not None:
        _require_writable(model)
        return "".join(whole_text_parts(model.document))
    assert model.binary is not None
    known = deepcopy(model.binary)
    known.DiscardUnknownFields()
    if known.ByteSize() != model.binary.ByteSize():
        raise _loss(model, known)
    return print_message(known)


def _require_writable(model: Model) -> Model:
    """Return the model, or raise `TflspError` if its text is damaged or quotes a stand-in."""
    document = require_undamaged(model).document
    if document is not None and (offset := quoted_stand_in(document)) is not None:
        raise TflspError(
            f"{model.location(offset)}: a stand-in inside quotes would be written"
            " in place of its values; remove the quotes"
        )
    return model


def exact_text_of(model: Model) -> str:
    """Return a model as text, after checking that it reads back to the same bytes."""
    text = text_of(model)
    if model.binary is None:
        return text
    wire = deterministic_bytes(model.binary)
    if deterministic_bytes(_read_back(model, text)) != wire:
        # An expanded `Any` may be serialized in another order. Its bare bytes cannot.
        no_types: Any = DescriptorPool()
        text = text_format.MessageToString(model.binary, descriptor_pool=no_types)
        if deterministic_bytes(read_back := _read_back(model, text)) != wire:
            raise _loss(model, read_back)
    return text


def _read_back(model: Model, text: str) -> Proto:
    return getattr(protos, model.kind.value).FromString(parse(text, model.kind).wire())


def _loss(model: Model, kept: Proto) -> TflspError:
    steps = list(_way_to_difference(model.binary, kept))
    return TflspError(
        f"{model.label} cannot be written as text without loss: {' > '.join(steps[:-1]) or 'it'}"
        f" has {steps[-1]}. Keep it binary, or use `tflsp convert --force` to accept the loss"
    )


def _way_to_difference(whole: Proto, kept: Proto) -> Iterator[str]:
    """Yield the fields that lead to the first loss, and then what it is."""
    while not len(unknown := UnknownFieldSet(whole)):
        name = next(iter(changed_fields(whole, kept)), None)
        if name is None or whole.DESCRIPTOR.fields_by_name[name].message_type is None:
            yield "a value that text cannot spell bit for bit, such as a NaN with a sign or payload"
            return
        whole, kept = getattr(whole, name), getattr(kept, name)
        if not hasattr(whole, "ListFields"):
            keys = sorted(whole) if hasattr(whole, "keys") else range(len(whole))
            key = next(
                key
                for key in keys
                if deterministic_bytes(whole[key]) != deterministic_bytes(kept[key])
            )
            whole, kept = whole[key], kept[key]
            key = getattr(whole, "name", "") or key
            name += f" {quoted(key) if isinstance(key, str) else key}"
        yield name
    yield f"a field numbered {unknown[0].field_number} that the installed TensorFlow does not know"
