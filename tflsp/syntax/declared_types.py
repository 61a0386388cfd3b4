"""Message types from a table in our own source, for schemas that no installed package has."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool


def declared_types(
    package: str,
    messages: Mapping[str, Sequence[tuple[str, int, str]]],
    enums: Mapping[str, Sequence[str]] | None = None,
    *,
    file_name: str = "declared.proto",
    syntax: str = "proto2",
) -> Any:
    """Return a new descriptor pool with these types. An enum's values are numbered from 0.

    A field is its name, its number, and its type as a `.proto` file writes it: `repeated int32`.
    """
    file: Any = FileDescriptorProto(name=file_name, package=package, syntax=syntax)
    for enum, names in (enums or {}).items():
        values = [{"name": name, "number": number} for number, name in enumerate(names)]
        file.enum_type.add(name=enum, value=values)
    for message, fields in messages.items():
        declared = file.message_type.add(name=message).field
        for name, number, written in fields:
            label, _, kind = written.rpartition(" ")
            label = f"LABEL_{label or 'optional'}".upper()
            field = declared.add(name=name, number=number, label=label)
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type = field.TYPE_MESSAGE if kind in messages else field.TYPE_ENUM
                field.type_name = f".{package}.{kind}"
    pool: Any = DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool
