"""Writes a SavedModel's graph file into a folder, with the other parts of the model."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from tflsp.checkpoint.paths import saved_model_variables
from tflsp.edit.saved_model.edited_folder import EditedFolder, edited_folder
from tflsp.errors import TflspError
from tflsp.files.links import paths_on_the_way, real, require_own_files
from tflsp.graph.model import Model
from tflsp.graph.reading import SAVED_MODEL_NAMES, saved_model_file
from tflsp.saved_model.folder import SavedModelFolder, folder_of
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.parts import FINGERPRINT, PARTS
from tflsp.support.files import folder_draft, is_same_content, is_same_file, write_atomically
from tflsp.support.wording import counted, listed
from tflsp.variables.restores import Restores
from tflsp.variables.tracker import loads_checkpoint

# What each path inside a folder is to hold: a copy of a file, these bytes, or None for a folder.
_Contents = dict[PurePosixPath, Path | bytes | None]

_VARIABLES = "variables"
# The entries of a model's folder that are the model's, beside the graph. Others are the user's.
PART_NAMES = sorted({PurePosixPath(name).parts[0] for name in PARTS} - {*SAVED_MODEL_NAMES})


def write_saved_model(
    model: Model, file: Path, content: bytes, *, is_folder_named: bool, copy_links: bool
) -> list[str]:
    """Write `content`, the bytes of a model, as the graph file `file`. Return notes.

    The folder then holds the whole model and nothing of an older one. If the user named only the
    file, other weights that lie beside it are not replaced, but an error.
    """
    folder, own_file = file.parent, _own_graph_file(model)
    # A lone graph file has no parts, and takes those of the folder that it is put into.
    model = replace(model, path=own_file or saved_model_file(folder) or file)
    assert model.path is not None
    source = model.path.parent
    is_in_place = own_file is None or is_same_file(source, folder)
    if not is_in_place or not (model.path.is_file() or (own_file is None and not is_folder_named)):
        _require_weights(model, source)
    if is_in_place:
        return _write_in_place(model, file, content, is_folder_named, copy_links)
    return _write_copy(model, file, content, is_folder_named, copy_links)


def _own_graph_file(model: Model) -> Path | None:
    """Return the graph file of the folder whose parts a model uses. A dump may lie beside it."""
    if model.path is None or folder_of(model) is not None:
        return model.path
    folder = model.path.parent
    has_weights = saved_model_variables(folder) is not None
    return saved_model_file(folder) or (folder / SAVED_MODEL_NAMES[0] if has_weights else None)


def _require_weights(model: Model, source: Path) -> None:
    """Raise `TflspError` if the model's folder is gone, or lacks a checkpoint that it needs."""
    if saved_model_variables(source) is not None:
        return
    if loads_checkpoint(model, [Restores(graph) for graph in model.graphs]):
        raise TflspError(
            f"the model's weights are not in {source / _VARIABLES}, so a folder written from it"
            " would not load; put them back, or name a file to write the graph alone"
        )
    assets = (meta_graph_of(graph).assets for graph in model.graphs)
    if any(assets) and not source.is_dir():
        raise TflspError(f"{source} is gone, and with it the model's assets; put it back")


def _write_in_place(
    model: Model, file: Path, content: bytes, is_folder_named: bool, copy_links: bool
) -> list[str]:
    folder, binary = file.parent, file.with_suffix(".pb")
    is_shadowed = file != binary and binary.exists()
    if is_shadowed and not is_folder_named:
        write_atomically(file, content, follow_link=False)
        return [f"TensorFlow loads {binary} instead, as long as that is there"]
    is_changed = not file.is_file() or file.read_bytes() != content
    parts = edited_folder(model, in_place=True) if is_changed else EditedFolder()
    dropped = {*parts.dropped, *([FINGERPRINT] if is_changed else [])}
    dropped = {name for name in dropped if os.path.lexists(folder / name)}
    touched = {PurePosixPath(name).parts[0] for name in (*dropped, *parts.written)}
    folder.mkdir(parents=True, exist_ok=True)
    if not touched and not is_shadowed:
        write_atomically(file, content, follow_link=False)
        return []
    # A part is replaced whole, as it may be a link to another model's.
    contents = _contents(folder, touched - dropped, dropped, parts.written)
    if not copy_links:
        require_own_files(model.path or file, _copied_files(contents))
    with folder_draft(folder, removed=[*touched, *([binary.name] if is_shadowed else [])]) as draft:
        _fill(draft, contents)
        write_atomically(file, content, follow_link=False)
    return list(parts.notes)


def _write_copy(
    model: Model, file: Path, content: bytes, is_folder_named: bool, copy_links: bool
) -> list[str]:
    assert model.path is not None
    source, folder, parts = model.path.parent, file.parent, edited_folder(model, in_place=False)
    contents = _contents(source, parts.kept, [*parts.dropped, FINGERPRINT], parts.written)
    if not copy_links:
        require_own_files(model.path, _copied_files(contents))
    differing = [name for name in PART_NAMES if not _holds(folder, name, contents)]
    if parts.cut_keys:
        differing = sorted({*differing, _VARIABLES})
        contents = {path: c for path, c in contents.items() if path.parts[0] != _VARIABLES}
    contents = {path: each for path, each in contents.items() if path.parts[0] in differing}
    replaced = [name for name in differing if _has_content(folder / name)]
    if replaced and saved_model_file(folder) is None:
        raise TflspError(
            f"{folder} is not a SavedModel, and its {listed(replaced)} would be replaced;"
            " name a new folder"
        )
    _require_source_unharmed(model.path, file, content, differing, contents)
    with folder_draft(folder, SAVED_MODEL_NAMES, differing) as draft:
        _fill(draft, contents)
        if parts.cut_keys:
            _write_cut_checkpoint(source, draft, parts.cut_keys)
        is_weighted = not is_folder_named and _VARIABLES in replaced
        if is_weighted and not _holds(folder, _VARIABLES, _contents(draft, [_VARIABLES])):
            raise TflspError(
                f"{folder} has other weights than {source}; name the folder to replace the whole"
                " model, or another file to write the graph alone"
            )
        write_atomically(draft / file.name, content)
    copied = sorted({path.parts[0] for path in contents})
    notes = [f"copied {listed(copied)} from {source}"] if copied else []
    if parts.cut_keys:
        notes.append(f"left out {counted(len(parts.cut_keys), 'stored tensor')} that were cut off")
    if replaced := [name for name in replaced if name != FINGERPRINT]:
        notes.append(f"replaced the {listed(replaced)} that {folder} had")
    return [*notes, *parts.notes]


def _write_cut_checkpoint(source: Path, folder: Path, cut_keys: Collection[str]) -> None:
    # Most writes need neither, and start sooner without.
    from tflsp.checkpoint.reader import CheckpointReader
    from tflsp.checkpoint.writer import copy_checkpoint

    reader = CheckpointReader(SavedModelFolder(source).variables)
    copy_checkpoint(reader, SavedModelFolder(folder).variables, cut_keys)


def _require_source_unharmed(
    graph_file: Path, file: Path, content: bytes, replaced: Collection[str], contents: _Contents
) -> None:
    """Raise `TflspError` if the source lies in, or links to, something that the write changes."""
    source, folder = graph_file.parent, real(file.parent)
    has_same_graph = file.is_file() and file.read_bytes() == content
    changed = {*replaced, *(n for n in SAVED_MODEL_NAMES if n != file.name or not has_same_graph)}
    for own in (graph_file, *_copied_files(_contents(source, {*PART_NAMES} - {FINGERPRINT}))):
        inside = (step for step in paths_on_the_way(own) if folder in step.parents)
        names = [PurePosixPath(*step.relative_to(folder).parts) for step in inside]
        names = [name for name in names if name.parts[0] in changed]
        name = PurePosixPath(*own.relative_to(source).parts)
        # A link survives if the new folder has a copy of that very file under the same name.
        if names and not (contents.get(name) == own and name.is_relative_to(names[-1])):
            raise TflspError(
                f"writing {file.parent} would change {own}, which lies in it or links to it;"
                " name another folder"
            )


def _contents(
    folder: Path,
    names: Collection[str],
    left_out: Collection[str] = (),
    written: Mapping[str, bytes] | None = None,
) -> _Contents:
    """Return what a copy of some parts of a folder holds. Links are followed."""
    contents: _Contents = {}
    for name in sorted(names):
        for path in _entries(folder / name) if (folder / name).exists() else ():
            inside = PurePosixPath(*path.relative_to(folder).parts)
            if str(inside) not in left_out:
                contents[inside] = None if path.is_dir() else path
    return contents | {PurePosixPath(name): data for name, data in (written or {}).items()}


def _entries(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a path and all that lies below it, parents first."""
    if not path.is_file() and (not path.is_dir() or real(path) in above):
        raise TflspError(f"{path} cannot be copied: it is a broken link, or not a regular file")
    yield path
    for child in sorted(path.iterdir()) if path.is_dir() else ():
        yield from _entries(child, (*above, real(path)))


def _copied_files(contents: _Contents) -> list[Path]:
    return [each for each in contents.values() if isinstance(each, Path)]


def _fill(draft: Path, contents: _Contents) -> None:
    for name, content in contents.items():
        (draft / name if content is None else draft / name.parent).mkdir(
            parents=True, exist_ok=True
        )
        if isinstance(content, bytes):
            (draft / name).write_bytes(content)
        elif content is not None:
            shutil.copyfile(content, draft / name)


def _holds(folder: Path, part: str, contents: _Contents) -> bool:
    """Return whether a part of a folder already is what `contents` say, in files of its own."""
    wanted = {folder / name: each for name, each in contents.items() if name.parts[0] == part}
    top = folder / part
    present = [top, *top.rglob("*")] if os.path.lexists(top) else []
    if any(path.is_symlink() for path in present) or set(present) != set(wanted):
        return False
    return all(_has(path, content) for path, content in wanted.items())


def _has(path: Path, content: Path | bytes | None) -> bool:
    if content is None or not path.is_file():
        return content is None and path.is_dir()
    if isinstance(content, bytes):
        return path.read_bytes() == content
    return is_same_content(path, content)


def _has_content(part: Path) -> bool:
    return any(part.iterdir()) if part.is_dir() else part.exists()
