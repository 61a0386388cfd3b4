"""Reads a model from a file's bytes. The content decides whether it is text or binary."""

import codecs
import re
from pathlib import Path

from google.protobuf.message import DecodeError

from tflsp.errors import TflspError
from tflsp.graph.file_kinds import TABLE_MAGIC, other_format
from tflsp.graph.model import Model, graph_defs, model_from_message, model_from_text
from tflsp.support.files import reading_error
from tflsp.syntax.kind import Kind
from tflsp.syntax.schema import Descriptor, Proto, protos
from tflsp.syntax.stand_ins import StandIns

# Protobuf cannot hold a larger message.
MAX_FILE_SIZE = 1 << 31

_HEAD_LENGTH = 4096
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_BARE_UTF16 = re.compile(rb"\0?(?:[\t-~]\0){4}")
_LFS_POINTER = "version https://git-lfs."
SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")


def read_model(path: Path, schema: Descriptor | None = None) -> Model:
    """Read a graph file, or the one in a SavedModel folder. Commands use `open_model`."""
    if path.is_dir():
        if (file := saved_model_file(path)) is None:
            raise TflspError(f"{path} is a folder without a saved_model.pb; name a graph file")
        path = file
    return model_from_bytes(read_content(path), path, schema=schema)


def saved_model_file(folder: Path) -> Path | None:
    """Return the graph file that TensorFlow would load from a folder; None if it has none."""
    return next((folder / name for name in SAVED_MODEL_NAMES if (folder / name).is_file()), None)


def read_content(path: Path) -> bytes:
    """Return the bytes of a file that is small enough to be a graph."""
    try:
        if path.stat().st_size > MAX_FILE_SIZE:
            raise TflspError(f"{path} is larger than 2 GiB, the most that protobuf can hold")
        return path.read_bytes()
    except OSError as error:
        raise reading_error(path, error) from error


def model_from_bytes(
    content: bytes,
    path: Path | None = None,
    stand_ins: StandIns | None = None,
    schema: Descriptor | None = None,
) -> Model:
    """Return the model of a file's content, text or binary. Abridged text needs `stand_ins`."""
    label = path or "the content"
    head = content[:_HEAD_LENGTH]
    if problem := utf16_problem(head) or lfs_pointer_problem(head.decode("latin-1")):
        raise TflspError(f"{label} {problem}")
    if other := other_format(head, path, content[-len(TABLE_MAGIC) :]):
        raise TflspError(f"{label} is {other.name}, not a TensorFlow graph; {other.advice}")
    looks_binary = may_be_binary(head)
    if looks_binary and (message := _binary_message(content)) is not None:
        return model_from_message(message, path)
    not_a_graph = f"{label} is damaged, or is not a GraphDef, MetaGraphDef or SavedModel"
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if looks_binary:
            raise TflspError(not_a_graph) from None
        line = content.count(b"\n", 0, error.start) + 1
        raise TflspError(f"{label}: line {line} is not UTF-8; save the file as UTF-8") from None
    del content
    # A control character may also stand in a string or a comment of a text file.
    if looks_binary and not re.match(r"\s*(#|\w+\s*[:{<\[])", text):
        raise TflspError(not_a_graph)
    return model_from_text(text, path, head.startswith(codecs.BOM_UTF8), stand_ins, schema)


def may_be_binary(content: bytes) -> bool:
    """Return whether a file starts with a control character, as every binary graph does."""
    return _CONTROL_BYTE.search(content, 0, _HEAD_LENGTH) is not None


def lfs_pointer_problem(head: str) -> str | None:
    """Return the end of an error message if a file starts like a Git LFS pointer."""
    if head.startswith(_LFS_POINTER):
        return "is a Git LFS pointer, not the file itself; run `git lfs pull`"
    return None


def utf16_problem(head: bytes) -> str | None:
    """Return the end of an error message if a file starts like UTF-16 text."""
    has_mark = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if has_mark or _BARE_UTF16.match(head):
        return "is UTF-16, which protobuf's parsers cannot read; save it as UTF-8"
    return None


def _binary_message(content: bytes) -> Proto | None:
    # The three kinds share field numbers, so a wrong one may parse, but not into real names.
    for kind in (Kind.GRAPH_DEF, Kind.SAVED_MODEL, Kind.META_GRAPH):
        try:
            message = getattr(protos, kind.value).FromString(content)
        except DecodeError:
            continue
        if any(_is_plausible(graph_def) for graph_def, _ in graph_defs(message)):
            return message
    return None


def _is_plausible(graph_def: Proto) -> bool:
    names = [node.op for node in graph_def.node[:100]]
    names = names or [function.signature.name for function in graph_def.library.function[:100]]
    if names:
        return any(names) and all(name.isprintable() for name in names)
    return bool(graph_def.HasField("versions") and graph_def.ByteSize() < 32)
