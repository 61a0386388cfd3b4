"""The object graph of a TF2 SavedModel, which `tf.saved_model.load` rebuilds the model from.

Objects name each other by their index in `SavedObjectGraph.nodes`. Nothing here assumes that those
indexes, or the names of functions, are valid.
"""

from collections import deque
from functools import cached_property
from typing import NamedTuple

from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.tensors import TensorType, shape_from_proto
from tflsp.saved_model.specs import flat_specs
from tflsp.support.names import quoted
from tflsp.syntax.schema import Proto

# The root object's attribute that holds the signatures.
SIGNATURES_ATTRIBUTE = "signatures"


class SavedVariable(NamedTuple):
    """A variable of the object graph."""

    node_id: int
    name: str
    type: TensorType
    trainable: bool


class SignatureFunction(NamedTuple):
    """The function behind one of `loaded.signatures`.

    Its arguments are the `input_keys`, then the objects in `bound_inputs`. Its results are the
    `output_keys`. The loader binds those in sorted order, whatever their order in the file.
    """

    node_id: int
    function: str
    input_keys: tuple[str, ...]
    output_keys: tuple[str, ...]
    bound_inputs: tuple[int, ...]


class ObjectGraph:
    """A `SavedObjectGraph`. Its `message` must not be changed."""

    def __init__(self, message: Proto) -> None:
        self.message = message

    def get(self, node_id: int) -> Proto | None:
        """Return the `SavedObject` with that index, if there is one."""
        nodes = self.message.nodes
        return nodes[node_id] if 0 <= node_id < len(nodes) else None

    def kind(self, node_id: int) -> str | None:
        """Return the field that says what an object is, such as `variable` or `resource`."""
        found = self.get(node_id)
        return None if found is None else found.WhichOneof("kind")

    def label(self, node_id: int) -> str:
        """Return an object as messages name it: `object 7 ("dense.kernel")`."""
        path = ".".join(self.paths.get(node_id, ()))
        return f"object {node_id} ({quoted(path)})" if path else f"object {node_id}"

    def children(self, node_id: int) -> dict[str, int]:
        """Return the index of each attribute of an object."""
        found = self.get(node_id)
        return {} if found is None else {c.local_name: c.node_id for c in found.children}

    @cached_property
    def paths(self) -> dict[int, tuple[str, ...]]:
        """The shortest chain of attributes from the root to each object that it reaches."""
        paths: dict[int, tuple[str, ...]] = {0: ()}
        pending = deque([0])
        while pending:
            parent = pending.popleft()
            for name, child in self.children(parent).items():
                if child not in paths:
                    paths[child] = (*paths[parent], name)
                    pending.append(child)
        return paths

    @cached_property
    def variables(self) -> dict[int, SavedVariable]:
        """The variables, by their index."""
        return {
            node_id: SavedVariable(
                node_id,
                saved.variable.name,
                TensorType(saved.variable.dtype, shape_from_proto(saved.variable.shape)),
                saved.variable.trainable,
            )
            for node_id, saved in enumerate(self.message.nodes)
            if saved.HasField("variable")
        }

    def checkpoint_key(self, node_id: int) -> str:
        """Return the key under which TensorFlow saves a variable: its escaped path."""
        names = (name.replace(".", "..").replace("/", ".S") for name in self.paths.get(node_id, ()))
        return "/".join((*names, ".ATTRIBUTES", "VARIABLE_VALUE"))

    def functions_of(self, node_id: int) -> list[str]:
        """Return the names of the concrete functions that an object runs."""
        saved = self.get(node_id)
        if saved is None:
            return []
        if saved.HasField("bare_concrete_function"):
            return [saved.bare_concrete_function.concrete_function_name]
        return list(saved.function.concrete_functions)

    def method_bodies(self, graph: Graph, node_id: int, method: str) -> list[Body]:
        """Return all functions that an object's method runs, such as a table's `_initialize`."""
        names = self.functions_of(self.children(node_id).get(method, -1))
        return graph.calls.reachable(filter(None, map(graph.functions.get, names)))

    def bound_inputs(self, function: str) -> tuple[int, ...]:
        """Return the objects that the loader passes as a function's last arguments."""
        concrete = self.message.concrete_functions.get(function)
        return () if concrete is None else tuple(concrete.bound_inputs)

    def result_specs(self, function: str) -> list[Proto | None] | None:
        """Return the `flat_specs` of a concrete function's results; None if it is missing."""
        concrete = self.message.concrete_functions.get(function)
        return None if concrete is None else list(flat_specs(concrete.output_signature))

    def parameter_keys(self, function: str) -> list[str]:
        """Return the keyword arguments that a concrete function was traced with."""
        concrete = self.message.concrete_functions.get(function)
        if concrete is None:
            return []
        parts = concrete.canonicalized_input_signature.tuple_value.values
        return sorted(parts[1].dict_value.fields) if len(parts) == 2 else []

    @cached_property
    def is_keras_2(self) -> bool:
        """Whether it holds the layers of Keras 2. An export of Keras 3 has only their variables."""
        return any(n.user_object.identifier.startswith("_tf_keras_") for n in self.message.nodes)

    @cached_property
    def slot_variables(self) -> set[int]:
        """The optimizers' variables, which the loader makes after the variable they belong to."""
        nodes = self.message.nodes
        return {slot.slot_variable_node_id for saved in nodes for slot in saved.slot_variables}

    @cached_property
    def signatures(self) -> dict[str, SignatureFunction]:
        """The signatures, by their key."""
        found = {}
        for key, node_id in self.children(self.children(0).get(SIGNATURES_ATTRIBUTE, -1)).items():
            saved = self.get(node_id)
            if saved is not None and saved.HasField("bare_concrete_function"):
                found[key] = self._signature(node_id, saved.bare_concrete_function)
        return found

    def _signature(self, node_id: int, bare: Proto) -> SignatureFunction:
        name = bare.concrete_function_name
        concrete = self.message.concrete_functions.get(name)
        outputs = () if concrete is None else sorted(concrete.output_signature.dict_value.fields)
        inputs = tuple(bare.argument_keywords)
        return SignatureFunction(node_id, name, inputs, tuple(outputs), self.bound_inputs(name))
