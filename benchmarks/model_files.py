"""One SavedModel in each form that a command takes."""

import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

import tflsp

SMALL_MODEL = Path(__file__).parents[1] / "examples" / "flowers"
_EXPORT = "import keras, sys; keras.applications.InceptionV3(weights=None).export(sys.argv[1])"


class ModelFiles(NamedTuple):
    """`changed` has a Sigmoid for the last Softmax. `input` and `output` are nodes of `frozen`."""

    model: Path
    changed: Path
    text: Path
    frozen: Path
    input: str
    output: str
    edits: int = 10

    def out(self, suffix: str = "") -> Path:
        """Return a path that nothing has written yet."""
        return self.model.with_name(uuid.uuid4().hex + suffix)


def default_models(folder: Path) -> list[Path]:
    """Return a model of two layers, and InceptionV3, which is exported into the folder."""
    large = folder / "InceptionV3"
    subprocess.run([sys.executable, "-c", _EXPORT, large], check=True, capture_output=True)
    return [SMALL_MODEL, large]


def prepare(source: Path, folder: Path) -> ModelFiles:
    """Write the forms of a model that has one input and ends in a Softmax."""
    model, changed, text = (folder / name for name in ("model", "changed", "text"))
    graph = tflsp.load(source)
    graph.save(model, as_text=False)
    graph.save(text, as_text=True)
    shutil.copytree(model, changed)
    message = changed / "saved_model.pb"
    # A node's op is its second field, and both names have seven letters.
    message.write_bytes(message.read_bytes().replace(b"\x12\x07Softmax", b"\x12\x07Sigmoid"))
    frozen = tflsp.freeze(graph)
    frozen.save(folder / "frozen.pb")
    ends = (frozen.nodes(op)[-1].name for op in ("Placeholder", "Softmax"))
    return ModelFiles(model, changed, text / "saved_model.pbtxt", folder / "frozen.pb", *ends)
