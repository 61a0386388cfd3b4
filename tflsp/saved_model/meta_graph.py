"""A meta graph's two descriptions of its model.

A `Session`, as in TensorFlow Serving, reads the top-level nodes, the signatures, the saver, the
assets and the init op. `tf.saved_model.load` reads the object graph instead, if there is one. Both
use the function library.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from google.protobuf.message import DecodeError

from tflsp.errors import TflspError
from tflsp.graph.model import Graph, Model
from tflsp.graph.tensors import Shape, TensorType, tensor_type
from tflsp.saved_model.object_graph import ObjectGraph
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.support.wording import listed_names
from tflsp.syntax.kind import Kind
from tflsp.syntax.schema import Proto, protos

DEFAULT_SIGNATURE = "serving_default"
SERVING_TAG = "serve"
INIT_OP_SIGNATURE = "__saved_model_init_op"
# Where the loaders look for the init op if no signature names it, in this order.
_INIT_OP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_ASSETS_COLLECTION = "saved_model_assets"


class MissingSignatureError(TflspError):
    """A meta graph lacks the signature `key`, or if that is None, has no signature at all."""

    def __init__(self, key: str | None, present: str) -> None:
        wanted = "" if key is None else f" {quoted(key)}"
        super().__init__(f"there is no signature{wanted}; the graph has {present or 'none'}")
        self.key = key


class SignatureTensor(NamedTuple):
    """An input or output of a signature, with the type that the signature states.

    A sparse or composite tensor has no `name` of its own, only the `components` that make it up.
    """

    name: str
    type: TensorType
    components: tuple[str, ...]
    has_shape: bool = True

    @property
    def stated_shape(self) -> Shape:
        """Its shape; None if the signature leaves it out, which `type` reads as a scalar."""
        return self.type.shape if self.has_shape else None

    def to_json(self) -> dict[str, object]:
        return {"tensor": self.name or None, **self.type.to_json()}


class Signature(NamedTuple):
    """A `SignatureDef`. Its inputs and outputs are in the order of their keys."""

    key: str
    inputs: dict[str, SignatureTensor]
    outputs: dict[str, SignatureTensor]
    method: str = ""

    def to_json(self) -> dict[str, dict[str, dict[str, object]]]:
        return {
            side: {key: tensor.to_json() for key, tensor in tensors.items()}
            for side, tensors in (("inputs", self.inputs), ("outputs", self.outputs))
        }


class Asset(NamedTuple):
    """A file of the model, and the tensor that a loader feeds with its path."""

    filename: str
    tensor: str


class Saver(NamedTuple):
    """How a `Session` restores the variables: it feeds `filename_tensor` and runs `restore_op`."""

    restore_op: str
    filename_tensor: str


class MetaGraph:
    """What a `MetaGraphDef` says around its graph. For a plain GraphDef, all of it is empty."""

    def __init__(self, message: Proto | None) -> None:
        self._message = protos.MetaGraphDef() if message is None else message

    @property
    def tensorflow_version(self) -> str | None:
        """The release that wrote it."""
        return str(self._message.meta_info_def.tensorflow_version) or None

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """The signatures by their sorted keys, without TensorFlow's own `__saved_model_*`."""
        return {
            key: Signature(
                key, _tensors(signature.inputs), _tensors(signature.outputs), signature.method_name
            )
            for key, signature in sorted(self._message.signature_def.items())
            if not key.startswith("__saved_model_")
        }

    @property
    def served_outputs(self) -> list[str]:
        """The names of the signatures' output tensors."""
        signatures = self.signatures.values()
        return [t.name for signature in signatures for t in signature.outputs.values() if t.name]

    def candidate_signatures(self, key: str | None = None) -> list[Signature]:
        """Return the signatures that a user may mean: the named one, else the default, else all."""
        is_chosen = key is not None or DEFAULT_SIGNATURE in self.signatures
        return [self.signature(key)] if is_chosen else list(self.signatures.values())

    def main_signature_key(self, key: str | None = None) -> str | None:
        """Return the key of the first of `candidate_signatures`; None if there is no signature."""
        return next((signature.key for signature in self.candidate_signatures(key)), None)

    def signature(self, key: str | None = None) -> Signature:
        """Return the signature of that key: by default `serving_default`, else the only one."""
        signatures = self.signatures
        if key is None and len(signatures) == 1:
            return next(iter(signatures.values()))
        if found := signatures.get(DEFAULT_SIGNATURE if key is None else key):
            return found
        keys = listed_names(signatures, most=20)
        if key is None and signatures:
            raise TflspError(
                f"the model has the signatures {keys}; choose one with {option_name('signature')}"
            )
        raise MissingSignatureError(key, keys)

    @cached_property
    def assets(self) -> list[Asset]:
        """The assets, in the order by which the object graph numbers them."""
        files = list(self._message.asset_file_def)
        if not files and (collection := self._message.collection_def.get(_ASSETS_COLLECTION)):
            for packed in collection.any_list.value:
                with suppress(DecodeError):
                    files.append(protos.AssetFileDef.FromString(packed.value))
        return [Asset(file.filename, file.tensor_info.name) for file in files]

    @property
    def saver(self) -> Saver | None:
        saver = self._message.saver_def
        has_saver = self._message.HasField("saver_def")
        return Saver(saver.restore_op_name, saver.filename_tensor_name) if has_saver else None

    @property
    def has_init_signature(self) -> bool:
        """Whether a signature names the init op, and not a collection as in TensorFlow 1."""
        signature = self._message.signature_def.get(INIT_OP_SIGNATURE)
        return signature is not None and INIT_OP_SIGNATURE in signature.outputs

    @property
    def init_op(self) -> str | None:
        """The node that a `Session` runs after restoring, which fills the tables."""
        if self.has_init_signature:
            signature = self._message.signature_def[INIT_OP_SIGNATURE]
            return str(signature.outputs[INIT_OP_SIGNATURE].name)
        for key in _INIT_OP_COLLECTIONS:
            collection = self._message.collection_def.get(key)
            if collection is not None and collection.node_list.value:
                return str(collection.node_list.value[0])
        return None

    @property
    def init_op_problem(self) -> tuple[str, str, str] | None:
        """Why a `Session` cannot tell the init op, with the field and the key that are at fault."""
        if INIT_OP_SIGNATURE in self._message.signature_def:
            if self.has_init_signature:
                return None
            problem = f"signature {quoted(INIT_OP_SIGNATURE)} has no output of that same key"
            return problem, "signature_def", INIT_OP_SIGNATURE
        collections = self._message.collection_def
        key = next((key for key in _INIT_OP_COLLECTIONS if key in collections), None)
        if key is None or (count := len(collections[key].node_list.value)) == 1:
            return None
        return f"collection {quoted(key)} has {count} nodes", "collection_def", key

    @cached_property
    def object_graph(self) -> ObjectGraph | None:
        """The description that `tf.saved_model.load` reads; None in a TensorFlow 1 model."""
        has_objects = self._message.HasField("object_graph_def")
        return ObjectGraph(self._message.object_graph_def) if has_objects else None


_read: WeakKeyDictionary[Graph, MetaGraph] = WeakKeyDictionary()
# By the `id` of its message, which an edit of nodes leaves as it is.
_shared: WeakValueDictionary[int, MetaGraph] = WeakValueDictionary()


def meta_graph_of(graph: Graph) -> MetaGraph:
    """Return the typed reading of a graph's `MetaGraphDef`."""
    if graph not in _read:
        _read[graph] = _shared.setdefault(id(graph.meta), MetaGraph(graph.meta))
    return _read[graph]


def loaded_objects(model: Model) -> ObjectGraph | None:
    """Return the object graph that `tf.saved_model.load` reads: that of a lone meta graph."""
    if model.kind is not Kind.SAVED_MODEL or len(model.graphs) != 1:
        return None
    return meta_graph_of(model.graphs[0]).object_graph


def default_first(keys: Iterable[str]) -> list[str]:
    """Return the keys of signatures in sorted order, but with the default one first."""
    return sorted(keys, key=lambda key: (key != DEFAULT_SIGNATURE, key))


def tensor_names(tensors: Mapping[str, SignatureTensor]) -> dict[str, str]:
    """Return each tensor's name. The parts of a composite one get the keys `key/0`, `key/1`..."""
    return {
        key if tensor.name else f"{key}/{index}": name
        for key, tensor in tensors.items()
        for index, name in enumerate(tensor.components)
    }


def _tensors(infos: Proto) -> dict[str, SignatureTensor]:
    return {
        key: SignatureTensor(
            info.name, tensor_type(info), tuple(_components(info)), info.HasField("tensor_shape")
        )
        for key, info in sorted(infos.items())
    }


def _components(info: Proto) -> list[str]:
    if info.HasField("coo_sparse"):
        sparse = info.coo_sparse
        return [
            sparse.indices_tensor_name,
            sparse.values_tensor_name,
            sparse.dense_shape_tensor_name,
        ]
    if info.HasField("composite_tensor"):
        return [name for part in info.composite_tensor.components for name in _components(part)]
    return [info.name]
