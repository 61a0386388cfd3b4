"""The differences between two SavedModels' assets, and the other files beside their graphs."""

import os
from collections.abc import Iterator
from pathlib import Path

from tflsp.compare.changes import Change
from tflsp.graph.model import Graph
from tflsp.graph.places import Place
from tflsp.saved_model.fields import OnDiff
from tflsp.saved_model.folder import SavedModelFolder, lies_outside_assets
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.parts import PARTS, WARMUP_FILE, treatment_of_file
from tflsp.saved_model.places import place_in
from tflsp.saved_model.warmup import has_same_requests
from tflsp.support.files import is_same_content
from tflsp.support.names import quoted
from tflsp.support.wording import counted

Folders = tuple[SavedModelFolder, SavedModelFolder]


def file_changes(
    old: Graph, new: Graph, folders: Folders | None, needs_assets: bool
) -> tuple[list[Change], list[str]]:
    """Return the changes in all files but the weights, and why any asset was not compared.

    Without `folders`, only the names of the assets are compared. Without `needs_assets`, an absent
    asset is compared like any other absent file.
    """
    before, after = (dict.fromkeys(a.filename for a in meta_graph_of(g).assets) for g in (old, new))
    changes: list[Change] = []
    gaps: list[str] = []
    for name in before | after:
        text = "removed" if name not in after else "added" if name not in before else None
        # An absolute path is the same file for both models, and may be on another machine.
        if text is None and folders is not None and not os.path.isabs(name):
            files = [folder.asset(name) for folder in folders]
            absent = [file for file in files if not file.exists()]
            if needs_assets:
                gaps += (f"the asset {file} is absent" for file in absent)
            elif len(absent) == 1:
                text = f"is absent from the {'old' if absent[0] is files[0] else 'new'} folder"
            if all(map(Path.is_file, files)):
                text = _content_change(*files)
        if text is not None:
            places = _place(old, name, name in before), _place(new, name, name in after)
            changes.append(Change("asset", name, None, f"asset {quoted(name)} {text}", *places))
    if folders is not None and not folders[0].path.samefile(folders[1].path):
        listed = {f"assets/{name}" for name in before | after if not lies_outside_assets(name)}
        changes += _other_changes(folders[0].path, folders[1].path, listed)
    return changes, gaps


def _other_changes(old: Path, new: Path, listed: set[str]) -> Iterator[Change]:
    """Yield the changes in the files that the graph does not list as assets."""
    before, after = set(_compared_files(old)), set(_compared_files(new))
    for name in sorted((before | after) - listed):
        text = "removed" if name not in after else "added" if name not in before else None
        text = text or _content_change(old / name, new / name)
        if text is not None and not (
            name == WARMUP_FILE and has_same_requests(old / name, new / name)
        ):
            title = "warm-up file" if name == WARMUP_FILE else "file"
            places = Place(None) if name in before else None, Place(None) if name in after else None
            yield Change("asset", name, None, f"{title} {quoted(name)} {text}", *places)


def _compared_files(folder: Path) -> Iterator[str]:
    """Yield the relative paths of the files that are compared as bytes.

    Hidden files belong to other programs, such as git. Of linked folders, only parts are entered.
    """
    linked = [folder / name for name in PARTS if (folder / name).is_symlink()]
    for root in (folder, *linked):
        for parent, subfolders, names in os.walk(root):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            for file in (Path(parent, name) for name in names if not name.startswith(".")):
                path = file.relative_to(folder).as_posix()
                treatment = treatment_of_file(path)
                is_bytes = treatment is None or treatment.on_diff is OnDiff.BYTES
                # An op may read the whole of `assets/`, as those of decision forests do.
                if (is_bytes or path.startswith("assets/")) and file.is_file():
                    yield path


def _content_change(old: Path, new: Path) -> str | None:
    before, after = old.stat().st_size, new.stat().st_size
    if before != after:
        return f"changed from {before:,} to {counted(after, 'byte')}"
    if is_same_content(old, new):
        return None
    return f"changed: its {counted(after, 'byte')} are not the same"


def _place(graph: Graph, name: str, is_there: bool) -> Place | None:
    return place_in(graph, "asset_file_def", name) if is_there else None
