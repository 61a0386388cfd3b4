"""Where a path means to write a checkpoint or an archive, and what may be replaced there."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tflsp.checkpoint.archives import ARCHIVE_DTYPES
from tflsp.checkpoint.files import is_table, prefix_of
from tflsp.errors import TflspError
from tflsp.files.links import paths_on_the_way
from tflsp.graph.reading import saved_model_file
from tflsp.saved_model.folder import SavedModelFolder
from tflsp.support.files import (
    explaining_failure,
    folder_draft,
    is_same_file,
    is_stream,
    output_path,
)

_OTHER_FORMATS = ".h5 .hdf5 .keras .npy .onnx .pb .pbtxt .pt .pth .tflite".split()
_ADVICE = "name a prefix such as model.ckpt"


def checkpoint_destination(out: str, inputs: Iterable[Path]) -> Path:
    """Return the prefix or the archive to write. Raises if that would replace one of `inputs`."""
    path = output_path(out)
    if "://" in out:
        raise TflspError(f"{out} is not a local path")
    if is_stream(path):
        raise TflspError(f"a checkpoint cannot go to {path}; {_ADVICE}")
    if not path.name or out.endswith(("/", os.sep)) or path.is_dir():
        raise TflspError(f"{out} is a folder; name a prefix in it, such as {path / 'model.ckpt'}")
    path = path.with_name(prefix_of(path.name) or path.name)
    if path.suffix not in ARCHIVE_DTYPES:
        if path.suffix.lower() in (*_OTHER_FORMATS, *ARCHIVE_DTYPES):
            raise TflspError(
                f"cannot write a {path.suffix} file; {_ADVICE}, or a file that ends in .npz or"
                " .safetensors"
            )
        if path.is_file() and not is_table(path):
            raise TflspError(f"{path} is a file, but not a checkpoint; {_ADVICE}")
    existing = path.parent.iterdir() if path.parent.is_dir() else ()
    replaced = [file for file in existing if prefix_of(file.name) == path.name]
    if _has_linked_variables(path):
        replaced = [path.parent]
    needed = {step for file in inputs for step in paths_on_the_way(file)}
    if any(_is_same_entry(file, step) for file in replaced for step in needed):
        raise TflspError(f"{out} is the input, which is never overwritten; name another path")
    return path


@contextmanager
def placing_checkpoint(destination: Path, notes: list[str]) -> Iterator[Path]:
    """Yield the path to write for a destination, and keep a SavedModel around it consistent.

    A `variables` folder that is a link is replaced, as other models may share what it leads to.
    """
    if _has_linked_variables(destination):
        with folder_draft(destination.parent.parent) as draft:
            yield SavedModelFolder(draft).variables
    else:
        yield destination
    graph_file = _graph_restoring(destination)
    if graph_file and (fingerprint := SavedModelFolder(graph_file.parent).fingerprint).is_file():
        with explaining_failure(fingerprint):
            fingerprint.unlink()
        notes.append(f"removed {fingerprint}: it identifies the old model")


def _graph_restoring(prefix: Path) -> Path | None:
    """Return the graph file of the SavedModel whose checkpoint has this prefix, if any."""
    folder = prefix.parent.parent
    return saved_model_file(folder) if SavedModelFolder(folder).variables == prefix else None


def _has_linked_variables(prefix: Path) -> bool:
    return prefix.parent.is_symlink() and _graph_restoring(prefix) is not None


def _is_same_entry(one: Path, other: Path) -> bool:
    """Return whether two paths name one entry of a folder. A link to a file is another entry."""
    is_namesake = one.name.casefold() == other.name.casefold()
    return is_namesake and is_same_file(one.parent, other.parent) and is_same_file(one, other)
