"""Finding the graph files and the checkpoints in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tflsp.checkpoint.files import CheckpointFiles, Folder
from tflsp.errors import TflspError
from tflsp.graph.file_kinds import TEXT_SUFFIXES, is_protobuf_config
from tflsp.graph.model import Model
from tflsp.graph.reading import SAVED_MODEL_NAMES, read_model
from tflsp.saved_model.parts import FINGERPRINT, KERAS_METADATA
from tflsp.support.files import SKIPPED_FOLDERS, reading_error
from tflsp.syntax.schema import find_message

# Other tools use these for files that are not protobuf text.
_SHARED_SUFFIXES = (".pb", ".meta", ".graphdef")
GRAPH_SUFFIXES = TEXT_SUFFIXES + _SHARED_SUFFIXES
_CONFIG_SUFFIX = ".config"
# The loaders do without these, even if they are damaged.
SAVED_MODEL_METADATA = (FINGERPRINT, KERAS_METADATA)
_SAVERS_SCRATCH = re.compile(r"_temp(_[0-9a-f]{32})?$")


def files_in(folder: Path) -> Iterator[Path]:
    """Yield the graphs and the configs, outside hidden folders, packages and assets."""
    for parent, names in _walk(folder):
        is_saved_model = any(name in SAVED_MODEL_NAMES for name in names)
        for name in sorted(names):
            has_suffix = name.lower().endswith((*GRAPH_SUFFIXES, _CONFIG_SUFFIX))
            is_metadata = is_saved_model and name in SAVED_MODEL_METADATA
            # A saver that is given a folder as its prefix writes `.meta`.
            is_hidden = name[0] == "." and name != ".meta"
            if has_suffix and not (is_metadata or is_hidden) and _is_wanted(parent / name):
                yield parent / name


def is_found_as_text(path: Path) -> bool:
    """Return whether a file that `files_in` gave is protobuf text by its suffix."""
    return path.suffix.lower() in (*TEXT_SUFFIXES, _CONFIG_SUFFIX)


def _is_wanted(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() != _CONFIG_SUFFIX or is_protobuf_config(path))


def checkpoints_in(folder: Path) -> Iterator[CheckpointFiles]:
    """Yield the checkpoints in the folders that `files_in` searches."""
    for parent, _ in _walk(folder):
        # A saver writes its shards into such a folder first.
        if not _SAVERS_SCRATCH.search(parent.name):
            yield from Folder(parent).checkpoints(without_index=True)


def _walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder to search, with the names of its files."""

    def refuse(error: OSError) -> None:
        raise reading_error(error.filename, error)

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in SKIPPED_FOLDERS)
        if any(name in SAVED_MODEL_NAMES for name in names):
            folders[:] = [f for f in folders if f not in ("assets", "assets.extra", "debug")]
        yield Path(parent), names


def read_found(path: Path) -> Model | None:
    """Read a file found in a folder; None if it is clearly not a graph. A damaged one raises."""
    if is_found_as_text(path):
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
