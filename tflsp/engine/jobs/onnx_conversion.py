"""Runs tf2onnx, and has onnxruntime load the result, only to learn whether they succeed."""

import logging
import re
import sys
import tempfile
from pathlib import Path

from tflsp.engine.jobs import native
from tflsp.engine.jobs.onnx_model import OnnxModel
from tflsp.engine.protocol import (
    NOT_LOADED,
    UNSUPPORTED_OP,
    ConverterRefusal,
    FrozenGraphFile,
    SavedModelToConvert,
)
from tflsp.graph.references import with_port

_UNSUPPORTED = re.compile(r"Tensorflow op \[(.+): (\w+)\] is not supported")
_FAILED = re.compile(r"Failed to convert node '(.+?)'")
_REJECTED_NODE = re.compile(r"""In Node, \("(.+?)"|[Nn]ode (?:with name |:)?[('](.+?)[)']""")


class _Rejections(logging.Handler):
    """Collects what tf2onnx only logs: it keeps an unsupported op in its result, and succeeds."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.found: list[ConverterRefusal] = []

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if named := _UNSUPPORTED.match(text):
            self.found.append(ConverterRefusal(text, UNSUPPORTED_OP, named[2], (named[1],)))
        elif (named := _FAILED.match(text)) and record.exc_info:
            self.found.append(ConverterRefusal(str(record.exc_info[1]), location=(named[1],)))


def convert_to_onnx(source: SavedModelToConvert | FrozenGraphFile) -> list[ConverterRefusal]:
    """Return why a model does not convert or load; nothing if it does both."""
    native.public_api()
    if isinstance(source, FrozenGraphFile):
        inputs, outputs = (
            ",".join(map(with_port, names)) for names in (source.inputs, source.outputs)
        )
        return _refusals(f"--graphdef={source.path}", f"--inputs={inputs}", f"--outputs={outputs}")
    model = f"--saved-model={source.path}", f"--tag={','.join(source.tags)}"
    return [
        refusal._replace(signature=key or None)
        for key in source.signatures or [""]
        for refusal in _refusals(*model, *([f"--signature_def={key}"] if key else []))
    ]


def _refusals(*arguments: str) -> list[ConverterRefusal]:
    """Convert as `python -m tf2onnx.convert` does: its functions take no SavedModel."""
    from tf2onnx import convert

    rejections, logger = _Rejections(), logging.getLogger("tf2onnx")
    with tempfile.TemporaryDirectory(prefix="tflsp-") as scratch:
        result, code = Path(scratch, "model.onnx"), ""
        sys.argv = ["tf2onnx", *arguments, f"--output={result}"]
        logger.addHandler(rejections)
        try:
            convert.main()
            code = NOT_LOADED
            if not rejections.found:
                OnnxModel(result)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            message = str(error) or type(error).__name__
            named = _REJECTED_NODE.search(message)
            location = (named[1] or named[2],) if named else ()
            return rejections.found or [ConverterRefusal(message, code, location=location)]
        finally:
            logger.removeHandler(rejections)
    return rejections.found
