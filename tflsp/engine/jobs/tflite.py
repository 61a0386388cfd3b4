"""Runs the TFLite converter, only to learn whether it succeeds."""

from typing import Any

from tflsp.engine.jobs import native
from tflsp.engine.protocol import ConverterRefusal, FrozenGraphFile, SavedModelToConvert


def convert_to_tflite(source: SavedModelToConvert | FrozenGraphFile) -> list[ConverterRefusal]:
    """Return why the converter rejects a model; nothing if it converts."""
    tf = native.public_api()
    try:
        if isinstance(source, SavedModelToConvert):
            converter = tf.lite.TFLiteConverter.from_saved_model(source.path, tags=source.tags)
        else:
            converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
                source.path, list(source.inputs), source.outputs, source.inputs
            )
        converter.convert()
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
