"""Jobs that write V2 checkpoints, with TensorFlow's own ops."""

from collections.abc import Sequence

from tflsp.engine.jobs.checkpoint_ops import add_constant, add_names, run_node
from tflsp.engine.protocol import CheckpointRequest, SavedTensor
from tflsp.syntax.schema import protos


def write_shard(
    prefix: bytes, source: CheckpointRequest | None, tensors: Sequence[SavedTensor]
) -> None:
    """Write tensors as a checkpoint. Those of `source` never pass through NumPy."""
    graph = protos.GraphDef()
    copied = [tensor for tensor in tensors if isinstance(tensor.value, str)]
    ports = {tensor.key: port for port, tensor in enumerate(copied)}
    if source is not None and copied:
        inputs = add_names(graph, source.pattern, [tensor.value for tensor in copied])
        restore = graph.node.add(name="restore", op="RestoreV2", input=inputs)
        restore.attr["dtypes"].list.type.extend(tensor.dtype for tensor in copied)
    inputs, feeds = add_names(graph, prefix, [tensor.key for tensor in tensors]), {}
    for number, (key, value, dtype) in enumerate(tensors):
        if isinstance(value, str):
            name = f"restore:{ports[key]}"
        else:
            graph.node.add(name=f"fed_{number}", op="Placeholder").attr["dtype"].type = dtype
            name = f"fed_{number}:0"
            feeds[name] = value
        inputs.append(name)
    save = graph.node.add(name="save", op="SaveV2", input=inputs)
    save.attr["dtypes"].list.type.extend(tensor.dtype for tensor in tensors)
    run_node(graph, feeds, save.name)


def merge_shards(shards: Sequence[bytes], prefix: bytes) -> None:
    """Make one checkpoint of several. Their data files are renamed, not copied."""
    graph = protos.GraphDef()
    inputs = [add_constant(graph, list(shards)), add_constant(graph, prefix)]
    merge = graph.node.add(name="merge", op="MergeV2Checkpoints", input=inputs)
    merge.attr["delete_old_dirs"].b = False
    run_node(graph, {}, merge.name)
