"""The options that say what to run, which `run` and `view` share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tflsp.commands.option_types import (
    FLAG,
    INPUT_HELP,
    INPUT_VALUES,
    MODEL,
    MODEL_HELP,
    NAMES,
    OUTPUT,
    PATH,
    PATHS,
    TAGS_HELP,
    TEXT,
    TOLERANCE,
)
from tflsp.commands.request import Request, option
from tflsp.files.open import Source


@dataclass(frozen=True, kw_only=True)
class RunOptions(Request):
    """A model, its inputs and outputs, and what to compare it with."""

    graph: Source = option(MODEL, MODEL_HELP, "MODEL", key="uri", required=True)
    inputs: Mapping[str, object] = option(INPUT_VALUES, INPUT_HELP, "--input")
    outputs: tuple[str, ...] = option(
        NAMES, "keys, layers, or tensors as name, name:1 or name@function (default: the model's)"
    )
    signature: str | None = option(
        TEXT, "default: serving_default, else the only one", metavar="KEY"
    )
    trace: bool = option(FLAG, "show each tensor's statistics")
    profile: bool = option(FLAG, "time a warm request, by layer and by node")
    request: str | None = option(
        PATH,
        "take the inputs from the JSON body of a request to TensorFlow Serving, as it would",
        metavar="FILE",
    )
    against: Source | None = option(
        MODEL,
        "run this model too, and find where the two diverge; also a .tflite or .onnx file,"
        " or an .npz of expected outputs",
        metavar="OTHER",
    )
    tolerance: float | None = option(
        TOLERANCE, "the largest difference that --against accepts (default: by dtype)"
    )
    checkpoint: tuple[str, ...] = option(PATHS, "MODEL's variables (default: its own checkpoint)")
    initialize: bool = option(
        FLAG, "take variables that no readable checkpoint holds from their initializers"
    )
    save: str | None = option(OUTPUT, "write the outputs to this file", metavar="OUT.npz")
    tags: tuple[str, ...] = option(NAMES, TAGS_HELP)

    @property
    def deployed_copy(self) -> Path | None:
        """The path of `against`, if that is a converted model or a file of expected outputs."""
        if not isinstance(self.against, str | Path):
            return None
        path = Path(self.against)
        is_copy = path.suffix.lower() in (".tflite", ".onnx", ".npz") and not path.is_dir()
        return path if is_copy else None
