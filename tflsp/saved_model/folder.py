"""The files of a SavedModel's folder."""

import os
from pathlib import Path
from typing import NamedTuple

from tflsp.graph.model import Model
from tflsp.graph.reading import SAVED_MODEL_NAMES
from tflsp.saved_model.parts import FINGERPRINT
from tflsp.syntax.kind import Kind


class SavedModelFolder(NamedTuple):
    """Where TensorFlow's loaders look for each part of a SavedModel. None of it need exist."""

    path: Path

    @property
    def variables(self) -> Path:
        """The prefix of the checkpoint."""
        return self.path / "variables" / "variables"

    @property
    def assets(self) -> Path:
        return self.path / "assets"

    @property
    def fingerprint(self) -> Path:
        """The optional file that identifies the model, and so is stale after any edit."""
        return self.path / FINGERPRINT

    def asset(self, filename: str) -> Path:
        """Return the file that the loaders read for an asset. An absolute name stands as it is."""
        return self.assets / filename

    def holds(self, file: Path) -> bool:
        """Return whether a file lies inside the folder, once links and `..` are resolved."""
        return file.resolve().is_relative_to(self.path.resolve())


def lies_outside_assets(filename: str) -> bool:
    """Return whether an asset's file name leads out of `assets/`.

    Opening a model must not look at such a file: it may be on a Windows share, where even a look
    sends the user's credentials to the host.
    """
    return os.path.isabs(filename) or ".." in Path(filename).parts


def folder_of(model: Model) -> SavedModelFolder | None:
    """Return the folder of a SavedModel; None for another kind, or a dump under another name."""
    path = model.path
    if model.kind is not Kind.SAVED_MODEL or path is None or path.name not in SAVED_MODEL_NAMES:
        return None
    return SavedModelFolder(path.parent)


def folders_of(old: Model, new: Model) -> tuple[SavedModelFolder, SavedModelFolder] | None:
    """Return the folders of two SavedModels; None unless both have one."""
    before, after = folder_of(old), folder_of(new)
    return (before, after) if before and after else None
