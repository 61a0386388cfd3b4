"""The inputs and outputs of a SavedModel, a GraphDef or an ONNX file, as Triton sees them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from tflsp.dialects.packages import PackageSchema
from tflsp.dialects.triton.tensors import UNSUPPORTED, Side, TritonType
from tflsp.errors import TflspError
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.op_kinds import ASSIGN_OPS, INPUT_OPS, VALUE_OPS
from tflsp.graph.partial_reading import read_small_fields
from tflsp.graph.reading import lfs_pointer_problem, read_model
from tflsp.graph.references import source_name
from tflsp.graph.tensors import dtype_name, shape_from_proto
from tflsp.saved_model.meta_graph import (
    DEFAULT_SIGNATURE,
    SERVING_TAG,
    MetaGraph,
    SignatureTensor,
)
from tflsp.support.extras import install_advice
from tflsp.support.names import quoted
from tflsp.support.severity import Severity
from tflsp.support.wording import listed_names
from tflsp.syntax.schema import Descriptor, Proto, protos

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DATA_TYPES = {name: f"TYPE_{name.upper()}" for name in (*_INTEGERS, "bool", "string")} | {
    "float16": "TYPE_FP16",
    "float32": "TYPE_FP32",
    "float64": "TYPE_FP64",
}
_ONNX_DATA_TYPES = _DATA_TYPES | {
    "float": "TYPE_FP32",
    "double": "TYPE_FP64",
    "bfloat16": "TYPE_BF16",
}
_ONNX_SCHEMA = PackageSchema("onnx", "onnx.onnx_ml_pb2")

# Op definitions would need TensorFlow, so only these usual last ops of a graph have a known dtype.
_DTYPE_ATTRS = {
    **dict.fromkeys((*INPUT_OPS, "Const"), "dtype"),
    **dict.fromkeys(("ArgMax", "ArgMin"), "output_type"),
    "Cast": "DstT",
    "GatherV2": "Tparams",
    **dict.fromkeys(
        """Add AddN AddV2 AvgPool BiasAdd ConcatV2 Conv2D ExpandDims Identity LogSoftmax MatMul Max
        MaxPool Maximum Mean Minimum Mul Pack RealDiv Relu Relu6 Reshape Select SelectV2 Sigmoid
        Slice Softmax Squeeze StridedSlice Sub Sum Tanh TopKV2 Transpose""".split(),
        "T",
    ),
}
_NO_RESULT_OPS = {*INPUT_OPS, *VALUE_OPS, *ASSIGN_OPS, "NoOp", "Assert", "SaveV2"}


class NotCompared(NamedTuple):
    """Why a model's inputs and outputs are unknown, as a clause that follows the file's name."""

    severity: Severity
    reason: str


@dataclass(frozen=True, eq=False)
class ModelInterface:
    """The tensors that a config may name, with their whole shapes.

    `usual` are those that a config is expected to list. `aliases` are other names for them, which
    Triton does not accept. `sources` has the inputs of each node of a GraphDef.
    """

    tensors: Mapping[Side, Mapping[str, TritonType]]
    usual: Mapping[Side, Collection[str]]
    aliases: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, list[str]] = field(default_factory=dict)

    def without_batch_axis(self) -> list[tuple[Side, str]]:
        """Return the usual tensors whose first axis has a fixed size."""
        return [
            (side, name)
            for side, names in self.usual.items()
            for name in names
            if (self.tensors[side][name].dims or (-1,))[0] != -1
        ]


def read_saved_model(path: Path, tag: str, key: str) -> ModelInterface | NotCompared:
    """Return the signature that Triton serves. `tag` and `key` are "" unless the config chooses."""
    message = _read(path, protos.SavedModel.DESCRIPTOR, ("graph_def", "object_graph_def"))
    if isinstance(message, NotCompared):
        return message
    tag, metas = tag or SERVING_TAG, message.meta_graphs
    meta = next((meta for meta in metas if set(meta.meta_info_def.tags) == {tag}), None)
    if meta is None:
        found = listed_names(",".join(meta.meta_info_def.tags) for meta in metas) or "none"
        reason = f"has no graph with just the tag {quoted(tag)}; its tags are {found}"
        return NotCompared("error", f"{reason}, and the parameter TF_GRAPH_TAG chooses one")
    signatures = MetaGraph(meta).signatures
    key = key or DEFAULT_SIGNATURE
    if not signatures:
        return NotCompared("error", "has no signature; export the model with one")
    if key not in signatures and len(signatures) > 1:
        reason = f"has no signature {quoted(key)}, so Triton takes any one of"
        advice = "choose with the parameter TF_SIGNATURE_DEF"
        return NotCompared("warning", f"{reason} {listed_names(signatures)}; {advice}")
    _, inputs, outputs, _ = signatures.get(key) or next(iter(signatures.values()))
    tensors: dict[Side, dict[str, TritonType]] = {
        "input": {name: _signature_type(tensor) for name, tensor in inputs.items()},
        "output": {name: _signature_type(tensor) for name, tensor in outputs.items()},
    }
    aliases = {
        alias: name
        for name, tensor in (*inputs.items(), *outputs.items())
        for alias in (tensor.name, source_name(tensor.name))
    }
    return ModelInterface(tensors, tensors, aliases)


def _signature_type(tensor: SignatureTensor) -> TritonType:
    data_type = _data_type(tensor.type.dtype) if tensor.name else UNSUPPORTED
    return TritonType(data_type, tensor.stated_shape)


def _data_type(dtype: int) -> str:
    return _DATA_TYPES.get(dtype_name(dtype), UNSUPPORTED) if dtype else ""


def read_graph_def(path: Path) -> ModelInterface | NotCompared:
    """Return a graph's placeholders as its inputs. Any other node may be an output."""
    message = _read(path, protos.GraphDef.DESCRIPTOR, ("library",))
    if isinstance(message, NotCompared):
        return message
    tensors: dict[Side, dict[str, TritonType]] = {"input": {}, "output": {}}
    for node in message.node:
        tensors["input" if node.op == "Placeholder" else "output"][node.name] = _node_type(node)
    sources = {node.name: [source_name(text) for text in node.input] for node in message.node}
    used = {name for names in sources.values() for name in names}
    ends = [n.name for n in message.node if n.name not in used and n.op not in _NO_RESULT_OPS]
    # A saver's last node is as unused as a model's outputs are.
    ends = [name for name in ends if not name.endswith("/control_dependency")]
    return ModelInterface(tensors, {"input": tensors["input"], "output": ends}, sources=sources)


def _node_type(node: Proto) -> TritonType:
    attrs = node.attr
    dtype = attrs.get(_DTYPE_ATTRS.get(node.op, ""))
    shapes = attrs[RECORDED_SHAPES_ATTR].list.shape if RECORDED_SHAPES_ATTR in attrs else []
    if node.op in INPUT_OPS and "shape" in attrs and attrs["shape"].shape.dim:
        shapes = [attrs["shape"].shape]
    data_type = "" if dtype is None else _data_type(dtype.type)
    return TritonType(data_type, shape_from_proto(shapes[0]) if shapes else None)


def read_onnx(path: Path) -> ModelInterface | NotCompared:
    """Return an ONNX graph's inputs and outputs. An input with an initializer is optional."""
    try:
        schema = _ONNX_SCHEMA("onnx.ModelProto")
    except TflspError:
        advice = install_advice("onnx")
        reason = f"was not compared with this config, as that needs the package onnx; {advice}"
        return NotCompared("information", reason)
    message = _read(path, schema, ("node", "value_info", "functions"))
    if isinstance(message, NotCompared):
        return message
    graph = message.graph
    tensors: dict[Side, dict[str, TritonType]] = {
        "input": {value.name: _onnx_type(value.type) for value in graph.input},
        "output": {value.name: _onnx_type(value.type) for value in graph.output},
    }
    weights = {tensor.name for tensor in graph.initializer}
    required = [name for name in tensors["input"] if name not in weights]
    return ModelInterface(tensors, {"input": required, "output": tensors["output"]})


def _onnx_type(value: Proto) -> TritonType:
    if not value.HasField("tensor_type"):
        return TritonType(UNSUPPORTED if value.WhichOneof("value") else "", None)
    tensor = value.tensor_type
    known = _ONNX_SCHEMA("onnx.TensorProto").enum_types_by_name["DataType"].values_by_number
    name = known[tensor.elem_type].name.lower() if tensor.elem_type in known else ""
    dims = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
    data_type = _ONNX_DATA_TYPES.get(name, UNSUPPORTED)
    return TritonType(data_type, dims if tensor.HasField("shape") else None)


def _read(path: Path, schema: Descriptor, without: Collection[str]) -> Proto | NotCompared:
    unread = "was not compared with this config, as it"
    try:
        with path.open("rb") as file:
            head = file.read(64)
        if problem := lfs_pointer_problem(head.decode("latin-1")) or (not head and "is empty"):
            return NotCompared("warning", f"{unread} {problem}")
        if path.suffix == ".pbtxt":
            message = read_model(path).message(tensor_data=False)
            if message.DESCRIPTOR is schema:
                return message
        return read_small_fields(path, schema, without)
    except OSError as error:
        return NotCompared("warning", f"{unread} cannot be read: {error.strerror or error}")
    except (DecodeError, TflspError):
        return NotCompared("error", f"is damaged, or is not a binary {schema.full_name}")
