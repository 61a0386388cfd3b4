"""Jobs that write V2 checkpoints, with TensorFlow's own ops."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from tflsp.engine.jobs import native
from tflsp.engine.protocol import CheckpointRequest, Feeds, SavedTensor, TensorFlowError
from tflsp.syntax.schema import Proto, protos


def write_shard(
    prefix: bytes, source: CheckpointRequest | None, tensors: Sequence[SavedTensor]
) -> None:
    """Write tensors as a checkpoint. Those of `source` never pass through NumPy."""
    graph = protos.GraphDef()
    copied = [tensor for tensor in tensors if isinstance(tensor.value, str)]
    ports = {tensor.key: port for port, tensor in enumerate(copied)}
    if source is not None and copied:
        inputs = _add_names(graph, source.pattern, [tensor.value for tensor in copied])
        restore = graph.node.add(name="restore", op="RestoreV2", input=inputs)
        restore.attr["dtypes"].list.type.extend(tensor.dtype for tensor in copied)
    inputs, feeds = _add_names(graph, prefix, [tensor.key for tensor in tensors]), {}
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
    _run(graph, feeds, save.name)


def merge_shards(shards: Sequence[bytes], prefix: bytes) -> None:
    """Make one checkpoint of several. Their data files are renamed, not copied."""
    graph = protos.GraphDef()
    inputs = [_add_constant(graph, list(shards)), _add_constant(graph, prefix)]
    merge = graph.node.add(name="merge", op="MergeV2Checkpoints", input=inputs)
    merge.attr["delete_old_dirs"].b = False
    _run(graph, {}, merge.name)


def _add_names(graph: Proto, prefix: bytes, keys: list[Any]) -> list[str]:
    """Add the first three inputs of `SaveV2` and `RestoreV2`."""
    return [_add_constant(graph, value) for value in (prefix, keys, [""] * len(keys))]


def _add_constant(graph: Proto, value: object) -> str:
    # This loads NumPy, which shape inference seldom needs.
    from tflsp.graph.values import make_tensor

    constant = graph.node.add(name=f"constant_{len(graph.node)}", op="Const")
    constant.attr["value"].tensor.CopyFrom(make_tensor(value))
    constant.attr["dtype"].type = constant.attr["value"].tensor.dtype
    return str(constant.name)


def _run(graph: Proto, feeds: Feeds, target: str) -> None:
    try:
        with closing(native.NativeSession(graph.SerializeToString())) as session:
            session.run(feeds, targets=[target])
    except native.OpError as error:
        raise TensorFlowError(str(getattr(error, "message", error)).partition("\n")[0]) from None
