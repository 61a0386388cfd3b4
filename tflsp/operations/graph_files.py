"""Finding the graph files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.reading import SAVED_MODEL_NAMES, read_model
from tflsp.syntax.schema import find_message

TEXT_SUFFIXES = (".pbtxt", ".txtpb", ".textproto", ".pbtext")
# Other tools use these for files that are no protobuf text.
_SHARED_SUFFIXES = (".pb", ".meta", ".graphdef")
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


def files_in(folder: Path) -> Iterator[Path]:
    """Yield the files with a graph's suffix, outside hidden folders, packages and assets."""

    def refuse(error: OSError) -> None:
        raise TflspError(f"cannot read {error.filename}: {error.strerror or error}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SKIPPED_FOLDERS)
        if any(name in SAVED_MODEL_NAMES for name in names):
            folders[:] = [f for f in folders if f not in ("assets", "assets.extra")]
        for name in sorted(names):
            path = Path(parent, name)
            has_suffix = name.lower().endswith(TEXT_SUFFIXES + _SHARED_SUFFIXES)
            if has_suffix and name[0] != "." and path.is_file():
                yield path


def read_found(path: Path) -> Model | None:
    """Read a file found in a folder; None if it is plainly no graph. A damaged one raises."""
    if path.suffix.lower() in TEXT_SUFFIXES:
        return read_model(path)
    # Without TensorFlow's schema, this raises: no graph could be told from another file.
    find_message("tensorflow.GraphDef")
    try:
        model = read_model(path)
    except TflspError:
        if path.name != "saved_model.pb" and _is_some_message(path):
            return None
        raise
    return model if model.graphs or path.name in SAVED_MODEL_NAMES else None


def _is_some_message(path: Path) -> bool:
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError

    try:
        Empty.FromString(path.read_bytes())
    except (DecodeError, OSError):
        return False
    return True
