"""The back ends that Triton infers from a platform or from the name of a model's file."""

from typing import NamedTuple


class TritonBackend(NamedTuple):
    """A back end with one of its platforms. It `completes` a tensor that a config only names."""

    name: str
    platform: str = ""
    file_name: str = ""
    completes: bool = False


SAVED_MODEL = TritonBackend(
    "tensorflow", "tensorflow_savedmodel", "model.savedmodel", completes=True
)
GRAPH_DEF = TritonBackend("tensorflow", "tensorflow_graphdef", "model.graphdef")
TENSORRT = TritonBackend("tensorrt", "tensorrt_plan", "model.plan", completes=True)
ONNX = TritonBackend("onnxruntime", "onnxruntime_onnx", "model.onnx")
TORCHSCRIPT = TritonBackend("pytorch", "pytorch_libtorch", "model.pt")
PYTHON = TritonBackend("python", "", "model.py")
ENSEMBLE = TritonBackend("", "ensemble")

# In the order in which Triton looks for their files.
BACKENDS = (
    SAVED_MODEL,
    GRAPH_DEF,
    TENSORRT,
    ONNX,
    TritonBackend("openvino", "", "model.xml", completes=True),
    TORCHSCRIPT,
    TritonBackend("pytorch", "torch_aoti", "model.pt2"),
    PYTHON,
)
BACKEND_NAMES = list(dict.fromkeys(backend.name for backend in BACKENDS))
BY_PLATFORM = {backend.platform: backend for backend in (*BACKENDS, ENSEMBLE) if backend.platform}


def platforms_of(backend_name: str) -> list[str]:
    return [platform for platform, backend in BY_PLATFORM.items() if backend.name == backend_name]
