"""The features of an input that a model parses as `tf.train.Example`s."""

from collections.abc import Iterator
from typing import NamedTuple

from tflsp.analysis.signatures.inlining import TooLargeError, signature_graph
from tflsp.analysis.signatures.signature_graph import InlinedTensor, SignatureGraph, origin
from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.body import Body
from tflsp.graph.identities import look_through
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import INPUT_OPS
from tflsp.graph.references import data_inputs, source_name
from tflsp.graph.tensors import TensorType, dtype_name, shape_from_proto, value_count
from tflsp.graph.value_text import constant_text
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos

EXAMPLE_PARSERS = frozenset({"ParseExample", "ParseExampleV2", "ParseSingleExample"})
_RESHAPING_OPS = frozenset({"ExpandDims", "Identity", "Reshape", "Squeeze"})


class Feature(NamedTuple):
    """A feature that a parser reads. `kind` is dense, sparse or ragged.

    `type` is that of one example's values, and `port` the parser's output that has them. `default`
    is the text of what a dense feature has where an example lacks it.
    """

    name: str
    kind: str
    type: TensorType
    port: int
    default: str | None = None

    @property
    def is_required(self) -> bool:
        return self.kind == "dense" and self.default is None and -1 not in (self.type.shape or ())

    @property
    def remark(self) -> str:
        """What the type does not say, such as `required`."""
        if self.default is not None:
            return f"default {self.default}"
        return "required" if self.is_required else self.kind.replace("dense", "any length")

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "kind": self.kind,
            **self.type.to_json(),
            "default": self.default,
            "required": self.is_required,
        }


def features_by_signature(
    snapshot: Snapshot, graph: Graph
) -> dict[str | None, dict[str, list[Feature]]]:
    """Return `features_by_input` for each signature; without any, for the likely outputs."""
    if all(EXAMPLE_PARSERS.isdisjoint(body.op_names) for body in graph.bodies):
        return {}
    keys: list[str | None] = [*meta_graph_of(graph).signatures] or [None]
    try:
        return {key: features_by_input(signature_graph(snapshot, graph, key)) for key in keys}
    except TooLargeError:
        return {}


def features_at(snapshot: Snapshot, graph: Graph, body: Body, node: Node) -> list[Feature]:
    """Return the features of a parser, or of a placeholder whose values go to one."""
    if node.op in EXAMPLE_PARSERS:
        return features_of(body, node)
    dtype = node.attr("dtype") if node.op in INPUT_OPS and body is graph.body else None
    if dtype is None or dtype_name(dtype.type) != "string":
        return []
    signatures = meta_graph_of(graph).signatures
    for signature, by_input in features_by_signature(snapshot, graph).items():
        for key, features in by_input.items():
            stated = signatures[signature].inputs.get(key) if signature else None
            if source_name(stated.name if stated else key) == node.name:
                return features
    return []


def features_by_input(graph: SignatureGraph) -> dict[str, list[Feature]]:
    """Return the features of each input that is parsed as examples, by its key."""
    keys = {tensor: key for key, tensor in graph.inputs.items() if tensor}
    found: dict[str, dict[str, Feature]] = {}
    for node in (node for node in graph.nodes if node.op in EXAMPLE_PARSERS and node.inputs):
        tensor: InlinedTensor | None = origin(node.inputs[0])
        while tensor and tensor not in keys and tensor.node.op in _RESHAPING_OPS:
            tensor = origin(tensor.node.inputs[0]) if tensor.node.inputs else None
        if tensor in keys:
            features = found.setdefault(keys[tensor], {})
            features.update((each.name, each) for each in features_of(node.body, node.node))
    return {key: sorted(features.values()) for key, features in found.items()}


def features_of(body: Body, parser: Node) -> list[Feature]:
    """Return the features of one parser; none if its keys are not constants."""
    sparse, dense, ragged = (
        _listed(parser, key).type for key in ("sparse_types", "Tdense", "ragged_value_types")
    )
    inputs = data_inputs(parser)
    first_default = len(inputs) - len(dense)
    if parser.op == "ParseSingleExample":
        keys = [*_listed(parser, "sparse_keys").s, *_listed(parser, "dense_keys").s]
    else:
        keys = [key for text in inputs[2:first_default] for key in _strings(body, text)]
    shapes = list(map(shape_from_proto, _listed(parser, "dense_shapes").shape))
    if len(keys) != len(sparse) + len(dense) + len(ragged) or len(shapes) != len(dense):
        return []
    names = iter(key.decode(errors="replace") for key in keys)
    features = [
        Feature(next(names), "sparse", TensorType(dtype, (-1,)), len(sparse) + index)
        for index, dtype in enumerate(sparse)
    ]
    port = 3 * len(sparse)
    for dtype, shape, text in zip(dense, shapes, inputs[first_default:], strict=False):
        default = None if -1 in (shape or ()) else _default(body, text)
        features.append(Feature(next(names), "dense", TensorType(dtype, shape), port, default))
        port += 1
    return features + [
        Feature(next(names), "ragged", TensorType(dtype, (-1,)), port + index)
        for index, dtype in enumerate(ragged)
    ]


def _listed(node: Node, key: str) -> Proto:
    return (node.attr(key) or protos.AttrValue()).list


def _constant(body: Body, text: str) -> Node | None:
    def reshaped(node: Node) -> Node | None:
        return body.producer(node.inputs[0]) if node.op in _RESHAPING_OPS and node.inputs else None

    node = body.producer(text)
    node = node and look_through(node, reshaped)
    return node if node is not None and node.op == "Const" and "value" in node.attrs else None


def _strings(body: Body, text: str) -> Iterator[bytes]:
    if (constant := _constant(body, text)) is not None:
        yield from constant.attrs["value"].value.tensor.string_val


def _default(body: Body, text: str) -> str | None:
    """Return a dense feature's default as text. An empty tensor stands for none."""
    constant = _constant(body, text)
    if constant is None:
        return "computed"
    attr = constant.attrs["value"]
    is_empty = value_count(attr.value.tensor) == 0
    return None if is_empty else constant_text(attr)
