"""Runs the TFLite converter, for its verdict alone."""

from typing import Any

from tflsp.engine.jobs import native
from tflsp.engine.protocol import ConverterRefusal, FrozenGraphFile


def convert_saved_model(folder: str, tags: list[str]) -> list[ConverterRefusal]:
    """Return why the converter refuses a SavedModel; nothing if it converts."""
    lite = native.public_api().lite
    try:
        lite.TFLiteConverter.from_saved_model(folder, tags=tags).convert()
    except Exception as error:
        return _refusals(error)
    return []


def convert_frozen_graph(graph: FrozenGraphFile) -> list[ConverterRefusal]:
    """Return why the converter refuses a frozen graph; nothing if it converts."""
    lite = native.public_api().compat.v1.lite
    try:
        lite.TFLiteConverter.from_frozen_graph(
            graph.path, list(graph.inputs), graph.outputs, graph.inputs
        ).convert()
    except Exception as error:
        return _refusals(error)
    return []


def _refusals(error: Exception) -> list[ConverterRefusal]:
    if isinstance(error, MemoryError):
        raise error
    # Only a `ConverterError` has details. Loading the model may raise anything.
    details = getattr(error, "errors", ())
    return list(map(_refusal, details)) or [ConverterRefusal(str(error) or type(error).__name__)]


def _refusal(detail: Any) -> ConverterRefusal:
    return ConverterRefusal(
        detail.error_message,
        detail.ErrorCode.Name(detail.error_code),
        detail.operator.name.removeprefix("tf."),
        tuple(call.name for call in detail.location.call),
    )
