"""Recognizes files that are not graphs, so that an error can say what they are instead."""

import re
from pathlib import Path
from typing import NamedTuple

from tflsp.graph.model import Model
from tflsp.syntax.header import read_header
from tflsp.syntax.kind import Kind

TEXT_SUFFIXES = (".pbtxt", ".txtpb", ".textproto", ".textpb", ".pbtext")
# Every table file ends with this: a V1 checkpoint, and the index of a V2 one.
TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")

_CHECKPOINT_DATA = re.compile(r"\.data-\d{5}-of-\d{5}$")
_HEAD_LENGTH = 4096
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)\b", re.IGNORECASE)
_COMMENT_LINE = re.compile(r"\s*(#|//|/?\*|$)")
_JSON = re.compile(r'''\s*(\[\s*)?\{\s*"''')
# A field, the end of a block or a list, or a further line of a string or a list.
_PROTOBUF_LINE = re.compile(r"""\s*([\w./\[\]]+\s*[:{<\[]|[{}\]>"']|.*[{}]|-?[\d.e-]+,)""")
_XML = re.compile(r"\s*<\?xml")
# The editors tell a `.config` file by the same three patterns.
_BLOCK = re.compile(r"^\s*\w+\s*:?\s*(\[\s*)?\{", re.MULTILINE)
_SCALAR = re.compile(r"(^|\{)\s*\w+\s*:\s*[^\s{]", re.MULTILINE)
# An assignment, a line of JSON or XML, or an entry of YAML.
_FOREIGN_LINE = re.compile(r"""^[ \t]*([\w.]+\s*=|"\w+"\s*:|<[\w?]|- |\w+:\s+\w+:)""", re.MULTILINE)


class OtherFormat(NamedTuple):
    """A file format that holds no TensorFlow graph, and what to do with such a file."""

    name: str
    advice: str


def other_format(head: bytes, path: Path | None, tail: bytes = b"") -> OtherFormat | None:
    """Return the format of a file that starts with `head` and ends with `tail`, if it is known."""
    name = path.name.lower() if path else ""
    export = "`model.export(FOLDER)` makes a SavedModel"
    load = f"load it with `keras.models.load_model`, and {export}"
    weights = "`tflsp checkpoint` lists its tensors"
    if tail == TABLE_MAGIC or _CHECKPOINT_DATA.search(name):
        return OtherFormat("a checkpoint", weights)
    if head.startswith(b"PK\x03\x04") and name.endswith(".npz"):
        return OtherFormat("a NumPy archive", weights)
    if head[8:9] == b"{" and name.endswith(".safetensors"):
        return OtherFormat("a safetensors file", weights)
    if head.startswith(b"PK\x03\x04") and name.endswith(".keras"):
        return OtherFormat("a Keras model", load)
    if head.startswith(b"\x89HDF\r\n\x1a\n"):
        if name.endswith(".weights.h5"):
            advice = f"build the model, call `model.load_weights`, and {export}"
            return OtherFormat("a file of Keras weights", advice)
        return OtherFormat("an HDF5 file", f"if it holds a whole Keras model, {load}")
    if head[4:8] == b"TFL3" and b"\0" in head[:4]:
        advice = (
            "name the SavedModel that it was converted from; `tflsp run --against` compares the two"
        )
        return OtherFormat("a TensorFlow Lite model", advice)
    # ONNX has no magic number, but its first field is `ir_version`.
    if head.startswith(b"\x08") and name.endswith(".onnx"):
        return OtherFormat("an ONNX model", "a converter such as onnx2tf makes a SavedModel")
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")) or head[257:263] in (b"ustar\0", b"ustar "):
        return OtherFormat("an archive", "unpack it first")
    return None


def what_text_is(model: Model) -> str | None:
    """Return what a text file is, such as "a web page"; None if it is or may become a graph."""
    if (what := non_protobuf_text(model)) or model.kind is not Kind.OTHER:
        return what
    assert model.document is not None
    if model.document.buffer.slice(0, 32).startswith("model_checkpoint_path"):
        return "a checkpoint's state file"
    return "protobuf text of another kind"


def is_protobuf_config(path: Path) -> bool:
    """Return whether a `.config` file is protobuf text, even damaged. Many formats use the name."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            head = file.read(2 * _HEAD_LENGTH)
    except OSError:
        return False
    has_fields = _BLOCK.search(head) and _SCALAR.search(head) and not _FOREIGN_LINE.search(head)
    return bool(has_fields or read_header(head))


def is_empty_file(model: Model) -> bool:
    """Return whether a model's file has nothing but white space."""
    document = model.document
    return document is not None and not any(piece.text.strip() for piece in document.pieces)


def non_protobuf_text(model: Model) -> str | None:
    """Return what a text is if it is not protobuf text at all, as opposed to text with faults."""
    document = model.document
    if document is None or not document.faults:
        return None
    head = document.buffer.slice(0, _HEAD_LENGTH)
    if _WEB_PAGE.match(head):
        return "a web page"
    if _JSON.match(head):
        return "JSON"
    if _XML.match(head):
        return "XML"
    lines = [line for line in head.splitlines() if not _COMMENT_LINE.match(line)]
    fitting = sum(_PROTOBUF_LINE.match(line) is not None for line in lines)
    # A first word may be a field that is being typed.
    is_prose = 2 * fitting < len(lines) and len(" ".join(lines).split()) > 1
    return "plain text" if is_prose else None
