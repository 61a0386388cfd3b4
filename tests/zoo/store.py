"""Where the zoo's models are kept. Each is built when it is first asked for."""

import os
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from tests.zoo.building import build
from tests.zoo.catalog import ZOO
from tests.zoo.producers import NotInstalledError, run_with


class Exports(NamedTuple):
    """A model's folder, a second export of it, and a slightly different model."""

    model: Path
    again: Path | None = None
    twin: Path | None = None


class Zoo:
    """`zoo["counter"].model` is a folder that all tests share, so change only a copy."""

    def __init__(self, root):
        self._root = Path(os.environ.get("TFLSP_ZOO") or root).resolve()
        self._root.mkdir(parents=True, exist_ok=True)

    def __getitem__(self, name):
        """Return the exports of a name in `ZOO`, or the one of `public/FOLDER`."""
        if name.startswith("public/"):
            if not (public := os.environ.get("TFLSP_MODELS")):
                raise NotInstalledError("TFLSP_MODELS names no folder")
            return Exports(Path(public, name.removeprefix("public/")).resolve())
        if not (self._root / name).exists():
            self._build(name)
        return Exports(*(self._root / name / export for export in Exports._fields))

    def _build(self, name):
        producer = ZOO[name].producer
        # Another process may be building the same models.
        with FileLock(self._root / f"{producer or name}.lock"):
            if (self._root / name).exists():
                return
            if producer is None:
                build(self._root, name)
            else:
                # Starting a producer costs more than a model does, so it builds all of its own.
                names = [other for other, entry in ZOO.items() if entry.producer == producer]
                missing = [other for other in names if not (self._root / other).exists()]
                run_with(producer, "-m", "tests.zoo.building", self._root, *missing)
