"""Models in other formats are named as such."""

from pathlib import Path

import pytest

from tflsp.checkpoint.reader import CheckpointReader
from tflsp.errors import TflspError
from tflsp.graph.reading import model_from_bytes


@pytest.mark.parametrize(
    ("name", "head", "said"),
    [
        ("m.keras", b"PK\x03\x04\x14\0", "is a Keras model.*model.export"),
        ("m.h5", b"\x89HDF\r\n\x1a\n\0", "is an HDF5 file.*model.export"),
        ("m.weights.h5", b"\x89HDF\r\n\x1a\n\0", "Keras weights.*load_weights"),
        ("m.tflite", b"\x1c\0\0\0TFL3", "is a TensorFlow Lite model"),
        ("m.onnx", b"\x08\x07\x12\x07tf2onnx", "is an ONNX model"),
    ],
)
def test_a_model_in_another_format_is_named(tmp_path, name, head, said):
    with pytest.raises(TflspError, match=said):
        model_from_bytes(head, Path(name))
    (tmp_path / name).write_bytes(head)
    with pytest.raises(TflspError, match=said):
        CheckpointReader(tmp_path / name)
