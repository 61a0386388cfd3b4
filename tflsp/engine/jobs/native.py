"""The one file that touches the private modules of tflsp's own TensorFlow.

Importing it loads the native code alone, in a tenth of the time of `import tensorflow`.
"""

import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from tflsp.engine.protocol import Array, Feeds
from tflsp.engine.session_config import unoptimized_config
from tflsp.graph.tensors import Shape, TensorType
from tflsp.syntax.schema import Proto, protos

# All that is used of each private module. A test names whatever a new release has moved.
PRIVATE_NAMES = {
    "_pywrap_mlir": "ExperimentalRunPassPipeline",
    "client.pywrap_tf_session": (
        "GRAPH_DEF_VERSION GetHandleShapeAndType PyGraph PyOperation PyTensor"
        " SetHandleShapeAndType TF_AddInput TF_AddInputList TF_DeleteBuffer"
        " TF_DeleteImportGraphDefOptions TF_DeleteImportGraphDefResults TF_FinishOperation"
        " TF_GetAllOpList TF_GetBuffer TF_GraphImportGraphDefWithResults TF_NewBufferFromString"
        " TF_NewImportGraphDefOptions TF_NewOperation TF_SetAttrValueProto"
        " TF_GetAllRegisteredKernels TF_TryEvaluateConstant_wrapper"
        " ExtendSession TF_CloseSession TF_DeleteSession TF_DeleteSessionOptions TF_NewSession"
        " TF_NewSessionOptions TF_SessionMakeCallable TF_SessionReleaseCallable"
        " TF_SessionRunCallable"
    ),
    "framework.cpp_shape_inference_pb2": "CppShapeInferenceResult",
    "framework.errors_impl": "OpError",
    "pywrap_tfe": "",
    "util._pywrap_checkpoint_reader": "CheckpointReader",
    "util._pywrap_transform_graph": "TransformGraphWithStringInputs",
}
# A traced run takes turns between two: the outputs, and what the probes recorded.
_MOST_CALLABLES = 2
_MLIR_BYTECODE = b"ML\xefR"


def _register_package() -> None:
    """Make `tensorflow.*` importable without running the package's `__init__`."""
    spec = importlib.util.find_spec("tensorflow")
    if spec is None:
        raise ImportError("it is not installed")
    sys.modules["tensorflow"] = importlib.util.module_from_spec(spec)


@cache
def public_api() -> Any:
    """Return the `tensorflow` package as `import tensorflow` gives it, which takes seconds.

    Only for the worker of an `Engine` with `uses_public_api`.
    """
    package = sys.modules["tensorflow"]
    assert package.__spec__ is not None and package.__spec__.loader is not None
    package.__spec__.loader.exec_module(package)
    return package


def private(module: str) -> Any:
    """Import a module of `PRIVATE_NAMES`, and check that it has those names."""
    loaded = importlib.import_module(f"tensorflow.python.{module}")
    for name in PRIVATE_NAMES[module].split():
        if not hasattr(loaded, name):
            raise ImportError(f"this release lacks tensorflow.python.{module}.{name}")
    return loaded


def missing_names() -> list[str]:
    """Return a message for each private module that lacks a name which is used."""
    missing = []
    for module in PRIVATE_NAMES:
        try:
            private(module)
        except ImportError as error:
            missing.append(str(error))
    return missing


_register_package()
_c = private("client.pywrap_tf_session")
# Without this import, the first error that native code raises aborts the process.
OpError: type[Exception] = private("framework.errors_impl").OpError
HandleData = private("framework.cpp_shape_inference_pb2").CppShapeInferenceResult.HandleData


def message_of(error: Exception) -> str:
    """Return an error's message. For an `OpError`, `str` would add a node and a stack."""
    return str(getattr(error, "message", None) or error)


def graph_version() -> int:
    """Return the newest `GraphDef` version that this TensorFlow knows."""
    return int(_c.GRAPH_DEF_VERSION)


def registered_ops() -> bytes:
    """Return the serialized `OpList` of all ops that this TensorFlow has."""
    return _take_bytes(_c.TF_GetAllOpList())


def ops_without_cpu_kernel() -> list[str]:
    """Return the registered ops that only another device runs, or none."""
    kernels = protos.KernelList.FromString(_take_bytes(_c.TF_GetAllRegisteredKernels())).kernel
    on_cpu = {kernel.op for kernel in kernels if kernel.device_type in ("CPU", "DEFAULT")}
    # A session rewrites this op to others before it looks for kernels.
    on_cpu.add("AccumulateNV2")
    ops = protos.OpList.FromString(registered_ops()).op
    return sorted(op.name for op in ops if op.name not in on_cpu)


def _take_bytes(buffer: Any) -> bytes:
    try:
        return bytes(_c.TF_GetBuffer(buffer))
    finally:
        _c.TF_DeleteBuffer(buffer)


class _Graph(_c.PyGraph):  # type: ignore[misc, name-defined]
    pass


class _Operation(_c.PyOperation):  # type: ignore[misc, name-defined]
    pass


class _Tensor(_c.PyTensor):  # type: ignore[misc, name-defined]
    pass


def _new_tensor(operation: Any, index: int, dtype: int) -> Any:
    return _Tensor(operation, index, dtype, 0)


class NativeGraph:
    """A TensorFlow graph that runs each node's shape function as it is added. It only grows."""

    def __init__(self, producer: int) -> None:
        self._graph = _Graph()
        self.size = 0
        # Importing an empty graph is the only way to give shape functions its producer version.
        version = max(min(producer, _c.GRAPH_DEF_VERSION), 0)
        self.import_graph(protos.GraphDef(versions={"producer": version}).SerializeToString())

    def import_graph(self, graph_def: bytes) -> None:
        buffer, options = _c.TF_NewBufferFromString(graph_def), _c.TF_NewImportGraphDefOptions()
        try:
            results = _c.TF_GraphImportGraphDefWithResults(self._graph, buffer, options)
            _c.TF_DeleteImportGraphDefResults(results)
        finally:
            _c.TF_DeleteImportGraphDefOptions(options)
            _c.TF_DeleteBuffer(buffer)

    def add(self, op: str, attrs: Iterable[tuple[str, bytes]], inputs: Iterable[Any]) -> list[Any]:
        """Add a node and return its outputs. An input is a tensor, or a list of them."""
        self.size += 1
        description = _c.TF_NewOperation(self._graph, op, f"n{self.size}")
        for given in inputs:
            if isinstance(given, list):
                _c.TF_AddInputList(description, [tensor._as_tf_output() for tensor in given])
            else:
                _c.TF_AddInput(description, given._as_tf_output())
        for key, value in attrs:
            _c.TF_SetAttrValueProto(description, key, value)
        operation = _Operation(_c.TF_FinishOperation(description), _new_tensor)
        operation.graph = self._graph
        operation._init_outputs()
        return list(operation.outputs)

    @staticmethod
    def shape(tensor: Any) -> Shape:
        sizes, unknown_rank = tensor._shape
        return None if unknown_rank else tuple([-1 if size is None else size for size in sizes])

    @staticmethod
    def set_shape(tensor: Any, shape: Sequence[int] | None) -> None:
        if shape is not None:
            tensor._set_shape(list(shape), False)

    def value(self, tensor: Any) -> Any:
        """Return a tensor's value by running its ancestors; None if they are not constant."""
        connect_numpy()
        try:
            value = _c.TF_TryEvaluateConstant_wrapper(self._graph, tensor._as_tf_output())
        except OpError:
            return None
        return None if value is None else _as_array(value)

    def handle_data(self, tensor: Any) -> bytes:
        return bytes(_c.GetHandleShapeAndType(self._graph, tensor._as_tf_output()))

    def set_handle_data(self, tensor: Any, data: bytes) -> None:
        _c.SetHandleShapeAndType(self._graph, tensor._as_tf_output(), data)


class NativeSession:
    """A session. Unless it `is_optimized`, it runs a graph as it is written."""

    def __init__(self, graph_def: bytes, is_optimized: bool = False) -> None:
        self._graph = NativeGraph(_c.GRAPH_DEF_VERSION)
        self._graph.import_graph(graph_def)
        config = protos.ConfigProto(allow_soft_placement=True)
        options = _c.TF_NewSessionOptions(None, config if is_optimized else unoptimized_config())
        try:
            self._session = _c.TF_NewSession(self._graph._graph, options)
        finally:
            _c.TF_DeleteSessionOptions(options)
        _c.ExtendSession(self._session)
        self._callables: dict[bytes, int] = {}
        self.most_callables = _MOST_CALLABLES

    def run(
        self, feeds: Feeds, fetches: Sequence[str] = (), targets: Sequence[str] = ()
    ) -> list[Array]:
        """Return the values of `fetches`, and run `targets` with them."""
        options = protos.CallableOptions(feed=feeds, fetch=fetches, target=targets)
        handle = self._callable(options.SerializeToString())
        connect_numpy()
        values = _c.TF_SessionRunCallable(self._session, handle, list(feeds.values()), None)
        return list(map(_as_array, values))

    def trace(self, feeds: Feeds, fetches: Sequence[str], targets: Sequence[str]) -> Proto:
        """Run as `run` does, and return the `StepStats`."""
        options = protos.CallableOptions(feed=feeds, fetch=fetches, target=targets)
        options.run_options.trace_level = protos.RunOptions.SOFTWARE_TRACE
        handle, metadata = self._callable(options.SerializeToString()), _c.TF_NewBuffer()
        try:
            _c.TF_SessionRunCallable(self._session, handle, list(feeds.values()), metadata)
            return protos.RunMetadata.FromString(_c.TF_GetBuffer(metadata)).step_stats
        finally:
            _c.TF_DeleteBuffer(metadata)

    def _callable(self, options: bytes) -> int:
        """Return the handle of a prepared run. Each holds a copy of the constants that it needs."""
        if options not in self._callables:
            if len(self._callables) >= self.most_callables:
                oldest = next(iter(self._callables))
                _c.TF_SessionReleaseCallable(self._session, self._callables.pop(oldest))
            buffer = _c.TF_NewBufferFromString(options)
            try:
                self._callables[options] = _c.TF_SessionMakeCallable(self._session, buffer)
            finally:
                _c.TF_DeleteBuffer(buffer)
        return self._callables[options]

    def close(self) -> None:
        _c.TF_CloseSession(self._session)
        _c.TF_DeleteSession(self._session)


def transform_graph(graph_def: bytes, inputs: str, outputs: str, transforms: str) -> bytes:
    """Run the Graph Transform Tool. It raises `ValueError`, or aborts on unexpected input."""
    transform = private("util._pywrap_transform_graph").TransformGraphWithStringInputs
    return bytes(transform(graph_def, inputs.encode(), outputs.encode(), transforms.encode()))


def print_stablehlo(module: bytes) -> str:
    """Return a StableHLO module as text, without source locations. Nothing is compiled or run."""
    if module.startswith(_MLIR_BYTECODE):
        stablehlo = importlib.import_module("tensorflow.compiler.mlir.stablehlo.stablehlo")
        # Older releases have only the second name.
        deserialize = getattr(stablehlo, "deserialize_portable_artifact_str", None)
        module = (deserialize or stablehlo.deserialize_portable_artifact)(module)
    # An empty pipeline only parses and prints.
    return str(private("_pywrap_mlir").ExperimentalRunPassPipeline(module, "", False))


def strip_stablehlo(module: bytes) -> bytes:
    """Return a StableHLO module without its source locations, for the same oldest reader."""
    text = print_stablehlo(module)
    version = re.search(rb"StableHLO_v([\d.]+)", module[:64])
    if version is None:
        return text.encode()
    stablehlo = importlib.import_module("tensorflow.compiler.mlir.stablehlo.stablehlo")
    serialize = getattr(stablehlo, "serialize_portable_artifact_str", None)
    return bytes((serialize or stablehlo.serialize_portable_artifact)(text, version[1].decode()))


class NativeCheckpoint:
    """TensorFlow's checkpoint reader. It raises `RuntimeError` or `OpError`."""

    def __init__(self, pattern: bytes) -> None:
        self._reader = private("util._pywrap_checkpoint_reader").CheckpointReader(pattern)

    def tensor_types(self) -> dict[str, TensorType]:
        dtypes = self._reader._GetVariableToDataTypeMap()
        shapes = self._reader.get_variable_to_shape_map()
        return {key: TensorType(int(dtypes[key]), tuple(shapes[key])) for key in sorted(shapes)}

    def tensor(self, key: str) -> Array:
        connect_numpy()
        return _as_array(self._reader.CheckpointReader_GetTensor(self._reader, key))


@cache
def connect_numpy() -> None:
    """Load the modules that TensorFlow needs for arrays. Without the first, 2.16 crashes."""
    private("pywrap_tfe")
    importlib.import_module("ml_dtypes")


def _as_array(value: Any) -> Array:
    """Return an array even for a scalar, which TensorFlow gives as a number or `bytes`."""
    import numpy

    return numpy.asarray(value, object if isinstance(value, bytes) else None)
