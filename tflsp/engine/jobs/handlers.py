"""The function that does each job. Importing this loads TensorFlow."""

from collections.abc import Callable

from tflsp.engine import protocol
from tflsp.engine.jobs import (
    body_inference,
    checkpoints,
    converted,
    graphs,
    native,
    node_inference,
    onnx_conversion,
    tflite,
)
from tflsp.engine.protocol import Arguments, Job, Result

HANDLERS: dict[str, Callable[..., object]] = {}
# What the first jobs would otherwise have to set up. The worker does these while it has no job.
WARM_UP_STEPS: tuple[Callable[[], object], ...] = (
    lambda: native.NativeGraph(0),
    node_inference.registered_ops,
    native.connect_numpy,
)


def _handle(job: Job[Result, *Arguments], function: Callable[[*Arguments], Result]) -> None:
    HANDLERS[job.name] = function


_handle(protocol.GRAPH_VERSION, native.graph_version)
_handle(protocol.REGISTERED_OPS, native.registered_ops)
_handle(protocol.OPS_WITHOUT_CPU_KERNEL, native.ops_without_cpu_kernel)
_handle(protocol.MISSING_NAMES, native.missing_names)
_handle(protocol.INFER_SHAPES, body_inference.infer_shapes)
_handle(protocol.LIST_TENSORS, checkpoints.list_tensors)
_handle(protocol.READ_TENSORS, checkpoints.read_tensors)
_handle(protocol.WRITE_SHARD, checkpoints.write_shard)
_handle(protocol.MERGE_SHARDS, checkpoints.merge_shards)
_handle(protocol.CONVERT_TO_TFLITE, tflite.convert_to_tflite)
_handle(protocol.CONVERT_TO_ONNX, onnx_conversion.convert_to_onnx)
_handle(protocol.DESCRIBE_CONVERTED, converted.describe_converted)
_handle(protocol.RUN_CONVERTED, converted.run_converted)
_handle(protocol.TRACE_CONVERTED, converted.trace_converted)
_handle(protocol.TRANSFORM_GRAPH, graphs.transform_graph)
_handle(protocol.PRINT_STABLEHLO, native.print_stablehlo)
_handle(protocol.STRIP_STABLEHLO, native.strip_stablehlo)
_handle(protocol.RUN_GRAPH, graphs.run_graph)
_handle(protocol.TIME_GRAPH, graphs.time_graph)
