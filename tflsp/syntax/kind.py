"""What a text holds, told by its header or its first fields."""

import re
from collections.abc import Iterator
from enum import Enum

from tflsp.errors import TensorFlowUnavailableError
from tflsp.support.names import nearest
from tflsp.syntax.header import Header, read_header
from tflsp.syntax.parser import fields_of
from tflsp.syntax.schema import Descriptor, protos
from tflsp.syntax.tokens import tokenize

# No more of a file than this is read to tell its kind.
HEAD_LENGTH = 1 << 18
_MOST_FIELDS = 400


class Kind(Enum):
    """The message type that a file holds."""

    GRAPH_DEF = "GraphDef"
    META_GRAPH = "MetaGraphDef"
    SAVED_MODEL = "SavedModel"
    OTHER = "other"

    @property
    def descriptor(self) -> Descriptor | None:
        return None if self is Kind.OTHER else getattr(protos, self.value).DESCRIPTOR


# Fields that other formats are not known to have, with their parent.
_DISTINCTIVE_FIELDS = {
    ("", "meta_graphs"): Kind.SAVED_MODEL,
    ("", "saved_model_schema_version"): Kind.SAVED_MODEL,
    ("", "meta_info_def"): Kind.META_GRAPH,
    ("", "graph_def"): Kind.META_GRAPH,
    ("", "saver_def"): Kind.META_GRAPH,
    ("", "collection_def"): Kind.META_GRAPH,
    ("", "signature_def"): Kind.META_GRAPH,
    ("node", "op"): Kind.GRAPH_DEF,
    ("library", "function"): Kind.GRAPH_DEF,
    ("versions", "producer"): Kind.GRAPH_DEF,
}
_DISTINCTIVE_WORD = re.compile(rf"\b({'|'.join(name for _, name in _DISTINCTIVE_FIELDS)})\b")


def detect_kind(head: str) -> Kind:
    """Return the kind of a text from its start; always `OTHER` without TensorFlow's schema."""
    try:
        graph_fields = fields_of(protos.GraphDef.DESCRIPTOR)
    except TensorFlowUnavailableError:
        return Kind.OTHER
    if header := read_header(head):
        return _kind_named(header)
    foreign, is_searched = False, False
    for count, (parent, name) in enumerate(shallow_fields(head)):
        if (parent, name) in _DISTINCTIVE_FIELDS:
            return _DISTINCTIVE_FIELDS[parent, name]
        if count > _MOST_FIELDS:
            break
        if not parent:
            foreign |= name not in graph_fields or name == "version"
        elif parent in graph_fields and not (parent == "node" and _is_misspelled_op(name)):
            foreign |= name not in fields_of(graph_fields[parent].message_type)
        if foreign and not is_searched:
            # Most configs are told here, without reading their other fields.
            if not _DISTINCTIVE_WORD.search(head):
                break
            is_searched = True
    return Kind.OTHER if foreign else Kind.GRAPH_DEF


def _kind_named(header: Header) -> Kind:
    for kind in Kind:
        if (descriptor := kind.descriptor) is not None:
            file_name = descriptor.file.name.rpartition("/")[2]
            is_its_file = header.file.rpartition("/")[2] in ("", file_name)
            if header.message in (descriptor.full_name, is_its_file and descriptor.name):
                return kind
    return Kind.OTHER


def _is_misspelled_op(name: str) -> bool:
    """Return whether a field's name is a typo of `op`, the field that marks a GraphDef."""
    return len(name) <= len("op") + 1 and bool(nearest(name, ["op"]))


def shallow_fields(text: str) -> Iterator[tuple[str, str]]:
    """Yield the fields of the top two levels, each with its parent's name."""
    depth = 0
    parent = word = ""
    for token in tokenize(text):
        if token.kind == "comment":
            continue
        mark = text[token.start] if token.kind == "mark" else None
        if word and mark in (":", "{", "<", "[") and depth < 2:
            yield (parent if depth else ""), word
            parent = parent if depth else word
        if mark in ("{", "<"):
            depth += 1
        elif mark in ("}", ">"):
            depth = max(depth - 1, 0)
        word = text[token.start : token.end] if token.kind == "word" else ""
        # A brace that is missing in the first node must not hide the others.
        if (
            word == "node"
            and (token.start == 0 or text[token.start - 1] == "\n")
            and parent in ("node", "versions", "library")
        ):
            depth = 0
