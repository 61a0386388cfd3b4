"""The one writer: where a path means to write, and what may be replaced there.

A failure leaves what was there whole.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tflsp.checkpoint.finding import find_checkpoints
from tflsp.checkpoint.paths import STATE_FILE, look_up
from tflsp.edit.saved_model.edited_folder import edited_folder
from tflsp.errors import TflspError
from tflsp.files.encoding import encoded_text, serialized
from tflsp.files.links import real
from tflsp.files.open import OpenedModel, served_file
from tflsp.files.saved_model_folder import PART_NAMES, write_saved_model
from tflsp.graph.file_kinds import TEXT_SUFFIXES
from tflsp.graph.model import Model
from tflsp.graph.reading import SAVED_MODEL_NAMES
from tflsp.saved_model.folder import folder_of
from tflsp.support.files import (
    explaining_failure,
    is_same_file,
    is_stream,
    output_path,
    write_atomically,
)
from tflsp.syntax.kind import Kind

TEXT_NAME_SUFFIXES = (*TEXT_SUFFIXES, ".prototxt", ".txt")


class Destination(NamedTuple):
    """The file to write. `is_folder_named` says that the user named a SavedModel's folder."""

    file: Path
    is_text: bool
    is_folder_named: bool = False


class Saved(NamedTuple):
    """The file that was written, and what else the user should know."""

    file: Path
    notes: list[str]


def save_model(
    model: Model,
    path: str | Path,
    as_text: bool | None = None,
    *,
    source: OpenedModel | None = None,
    copy_links: bool = False,
    content: bytes | None = None,
) -> Saved:
    """Write a model to the `destination` that a path means: a file, or a SavedModel's folder.

    `source` is the model that it was made from, if that is not at its own `path`. `content` is
    the file's bytes, if the caller has them.
    """
    file, is_text, is_folder_named = destination(model, path, as_text)
    _require_unused(file, source or OpenedModel(model), model.kind)
    if content is None:
        content = encoded_text(model) if is_text else serialized(model)
    if model.kind is not Kind.SAVED_MODEL or is_stream(file):
        _write_file(file, content)
        return Saved(file, [])
    if file.name not in SAVED_MODEL_NAMES:
        _write_file(file, content)
        alone = f"{file} holds the graph alone; for a SavedModel that loads, name a folder"
        return Saved(file, [alone] if folder_of(model) else [])
    if is_text != (file.suffix == ".pbtxt") and not is_same_file(file, model.path):
        form, other = ("text", ".pbtxt") if is_text else ("binary", ".pb")
        raise TflspError(f"no loader reads {form} from {file}; name {file.with_suffix(other)}")
    with explaining_failure(file):
        options = {"is_folder_named": is_folder_named, "copy_links": copy_links}
        return Saved(file, write_saved_model(model, file, content, **options))


def write_output(path: str | Path, content: bytes, *sources: OpenedModel) -> Path:
    """Write a file that is not a model, such as a page, unless it is a file of the `sources`."""
    file = output_path(path)
    require_free(file, *sources)
    _write_file(file, content)
    return file


def require_free(file: Path, *sources: OpenedModel) -> None:
    """Raise `TflspError` if `write_output` would. A long job can ask before it starts."""
    for source in sources:
        _require_unused(file, source, None)


def _require_unused(file: Path, source: OpenedModel, kind: Kind | None) -> None:
    """Raise `TflspError` if a file is one of a model's, unless a graph of `kind` belongs there."""
    model = source.model
    with explaining_failure(file):
        if not file.is_file() or is_stream(file):
            return
        own = list(_files_besides(source, kind))
        is_in_part = (
            model.path is not None
            and model.kind is Kind.SAVED_MODEL
            and any(
                real(file.parent).joinpath(file.name).is_relative_to(real(model.path.parent) / part)
                for part in PART_NAMES
            )
        )
    if is_in_part or any(is_same_file(file, each) for each in own):
        raise TflspError(f"{file} belongs to the model {model.label}; name another file")


def _files_besides(source: OpenedModel, kind: Kind | None) -> Iterator[Path]:
    """Yield the files of a model and its checkpoints that a graph of `kind` must not replace."""
    model = source.model
    if model.path is not None and kind is None:
        yield model.path
    if (folder := folder_of(model)) is not None:
        yield from (file for part in PART_NAMES for file in (folder.path / part).glob("**/*"))
        if kind is not Kind.SAVED_MODEL:
            yield from (folder.path / name for name in SAVED_MODEL_NAMES)
    for candidate in find_checkpoints(model, source.checkpoints, has_variables=True):
        if (files := candidate.lookup.files) is not None:
            yield from files.paths
            yield files.folder / STATE_FILE
            if kind is not Kind.META_GRAPH:
                yield Path(f"{files.path}.meta")


def _write_file(file: Path, content: bytes) -> None:
    """Write one file. In a model's folder a link is replaced: other models may share it."""
    with explaining_failure(file):
        is_shared = file.is_symlink() and (
            file.name in SAVED_MODEL_NAMES or look_up(str(file.parent)).files is not None
        )
    write_atomically(file, content, follow_link=not is_shared)


def has_text_name(path: str | Path) -> bool:
    """Return whether a file of that name is written as text."""
    return Path(path).suffix.lower() in TEXT_NAME_SUFFIXES


def is_written_as_text(source: Model, path: str | Path) -> bool:
    """Return whether a model, or what is made of it, goes to a file as text unless a user says.

    Its own file and standard output (`-`) get the format that it has. Any other's name decides.
    """
    keeps_format = path == "-" or is_same_file(Path(path), source.path)
    return not source.is_binary_file if keeps_format else has_text_name(path)


def destination(model: Model, path: str | Path, as_text: bool | None) -> Destination:
    """Return where a path means to write a model, and whether as text unless `as_text` says.

    A new folder gets the format that the model has.
    """
    file = output_path(path)
    is_saved_model = model.kind is Kind.SAVED_MODEL
    with explaining_failure(file):
        is_folder = file.is_dir() or str(path).endswith(("/", os.sep))
        # The end of a name such as "export.v2" is not a file's suffix.
        looks_like_folder = not (file.suffix[1:].isalpha() or file.exists() or is_stream(file))
        if is_saved_model and (is_folder or looks_like_folder):
            if file.is_dir() and (served := served_file(file)) and served.parent != file:
                raise TflspError(
                    f"{file} is a server's folder, and no server would load a model written there;"
                    f" name {served.parent} to replace that one, or a new version's folder"
                )
            binary, text = (file / name for name in SAVED_MODEL_NAMES)
            if as_text is None and file.exists():
                as_text = text.exists() and not binary.exists()
            is_text = not model.is_binary_file if as_text is None else as_text
            return Destination(text if is_text else binary, is_text, is_folder_named=True)
        if file.is_dir():
            raise TflspError(f"{file} is a folder; name the file to write")
        if is_folder:
            raise TflspError(f"there is no folder {file}; name the file to write")
    is_text = is_written_as_text(model, path) if as_text is None else as_text
    return Destination(file, is_text)


def replaces_source(source: Model, target: Destination) -> bool:
    """Return whether writing to a destination replaces the file that a model was read from."""
    if source.path is None:
        return False
    is_in_own_folder = folder_of(source) and is_same_file(target.file.parent, source.path.parent)
    is_own_graph = bool(is_in_own_folder) and target.file.name in SAVED_MODEL_NAMES
    return is_own_graph or is_same_file(target.file, source.path)


def remove_stale_parts(model: Model, saved: Model) -> list[str]:
    """Remove what still describes `saved`, after `model` was written over it. Return notes."""
    file = model.path
    if file is None or (file.suffix == ".pbtxt" and file.with_suffix(".pb").exists()):
        return []
    try:
        parts = edited_folder(model, in_place=True, saved=saved)
        for name, content in parts.written.items():
            write_atomically(file.parent / name, content, follow_link=False)
        for name in parts.dropped:
            (file.parent / name).unlink()
    except (OSError, TflspError) as error:
        return [f"files in {file.parent} describe the model as it was, and must stay: {error}"]
    return [f"{file.parent}: {'; '.join(parts.notes)}"] if parts.notes else []
