"""`text_format` as the judge of the parser."""

import re
import warnings

from google.protobuf import message_factory, text_format

from tflsp.syntax.document import parse
from tflsp.syntax.kind import Kind
from tflsp.syntax.line_ends import OVERRUNNING_COMMENT
from tflsp.syntax.schema import AnyResolver, find_message, is_repeated, protos

# `text_format` unescapes twice, and so misreads these. Protobuf's C++ parser does not.
MISREAD = re.compile(r"\\[^\x00-\xff]|\\(u|U0000)005[cC]")


def deterministic_bytes(message):
    """Bytes that are equal for equal messages, even with NaN or inside an `Any`."""
    pending = [message]
    while pending:
        current = pending.pop()
        is_any = current.DESCRIPTOR.full_name == "google.protobuf.Any"
        if is_any and (descriptor := find_message(current.type_url.rpartition("/")[2])):
            packed = message_factory.GetMessageClass(descriptor).FromString(current.value)
            current.value = deterministic_bytes(packed)
        for field, value in current.ListFields():
            if field.message_type and field.message_type.GetOptions().map_entry:
                pending += [item for item in value.values() if hasattr(item, "ListFields")]
            elif field.message_type:
                pending += list(value) if is_repeated(field) else [value]
    return message.SerializeToString(deterministic=True)


def by_text_format(text, kind):
    """None if it refuses the text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            message = getattr(protos, kind.value)()
            return text_format.Parse(text, message, descriptor_pool=AnyResolver())
    except (text_format.ParseError, ValueError):
        return None


def assert_agrees(text, kind=Kind.GRAPH_DEF):
    """Whether the text is valid."""
    expected, document = by_text_format(text, kind), parse(text, kind)
    assert document.buffer.text() == text
    faults = [fault for _, fault in document.faults]
    # Valid to `text_format`, but surely not what was meant.
    faults = [fault for fault in faults if fault.message != OVERRUNNING_COMMENT]
    assert all(0 <= fault.start <= fault.end <= len(text) for fault in faults)
    ours = getattr(protos, kind.value).FromString(document.wire())
    if MISREAD.search(text):
        pass
    elif expected is None:
        assert faults
    else:
        assert faults == []
        assert deterministic_bytes(ours) == deterministic_bytes(expected)
    return expected is not None


def described(document):
    """All that a document says, for comparing two of them."""
    pieces = [
        (p.text, p.context, p.role, p.field, p.wire, p.node and (p.node.wire(), p.node.damaged))
        for p in document.pieces
    ]
    faults = [fault for _, fault in document.faults]
    return document.kind, pieces, faults, document.structure, document.buffer.starts
