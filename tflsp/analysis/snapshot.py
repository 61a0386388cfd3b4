"""All that is known of a file at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tflsp.analysis.targets.opencv import OpenCvWeights
from tflsp.analysis.targets.runtime import Runtime
from tflsp.analysis.weights import Weights
from tflsp.dialects.config import Config
from tflsp.dialects.recognition import Recognition
from tflsp.engine.protocol import ConverterRefusal
from tflsp.graph.body import Body
from tflsp.graph.facts import NodeFacts
from tflsp.graph.model import Graph, Model
from tflsp.graph.ops import Binding, Ops, Port
from tflsp.graph.tensors import TensorType
from tflsp.syntax.nodes import Node
from tflsp.variables.tracker import Checkpoints


@dataclass(frozen=True)
class Settings:
    """What the user chose, by a flag or in the editor."""

    checkpoints: tuple[str, ...] = ()
    target: str | None = None
    op_libraries: tuple[str, ...] = ()
    proto_paths: tuple[str, ...] = ()


class BatchRefusal(NamedTuple):
    """TensorFlow's reason to reject a node in a batch of 1, and whether no batch size can pass."""

    reason: str
    is_certain: bool


class SignatureRefusal(NamedTuple):
    """A node that rejects the input shapes that a signature states, and whether it surely runs."""

    graph: Graph
    key: str
    node: Node
    reason: str
    is_certain: bool


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model with its op definitions, inferred types and checkpoints. Immutable.

    `ops` is None, and `facts` empty, while TensorFlow has not answered or if it cannot.

    `arguments` holds the types of each function's arguments. `problems` are messages for the
    user about what could not be analysed, such as a TensorFlow that does not load.
    `refused_by_load` has the nodes in functions whose shapes `tf.saved_model.load` rejects,
    `refused_batches` those that fail once a request has given the batch a size, and
    `refused_signatures` those that fail on the shapes that a signature states.
    `weights` is None unless `check --deep` has read them, and only `check` with a converter as
    its target asks for `converter_refusals`. `recognition` says what a text is
    that holds no graph.
    """

    model: Model
    settings: Settings = field(default_factory=Settings)
    ops: Ops | None = None
    facts: Mapping[Node, NodeFacts] = field(default_factory=dict)
    arguments: Mapping[Body, tuple[TensorType, ...]] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    is_complete: bool = False
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    runtime: Runtime = field(default_factory=Runtime)
    opencv_weights: OpenCvWeights | None = None
    refused_by_load: Mapping[Node, NodeFacts] = field(default_factory=dict)
    refused_batches: Mapping[Node, BatchRefusal] = field(default_factory=dict)
    refused_signatures: Sequence[SignatureRefusal] = ()
    weights: Weights | None = None
    converter_refusals: Sequence[ConverterRefusal] = ()
    recognition: Recognition = field(default_factory=Recognition)

    @property
    def config(self) -> Config | None:
        return self.recognition.config

    @cached_property
    def _ops_by_graph(self) -> dict[Graph, Ops]:
        return {}

    def ops_in(self, graph: Graph) -> Ops:
        """Return the ops and the graph's functions, since a node may name either as its op."""
        if graph not in self._ops_by_graph:
            signatures = (body.function.signature for body in graph.library if body.function)
            self._ops_by_graph[graph] = Ops(signatures, self.ops)
        return self._ops_by_graph[graph]

    def binding(self, graph: Graph, node: Node) -> Binding | None:
        """Return a node's inputs and outputs as its op declares them; None for an unknown op."""
        return self.ops_in(graph).bind(node.op, node.attrs)

    def input_ports(self, graph: Graph, node: Node) -> tuple[Port, ...]:
        """Return the inputs that a node's op declares; none if they are not known."""
        binding = self.binding(graph, node)
        return (binding and binding.inputs) or ()

    def output_ports(self, graph: Graph, node: Node) -> tuple[Port, ...]:
        """Return the outputs that a node's op declares; none if they are not known."""
        binding = self.binding(graph, node)
        return (binding and binding.outputs) or ()

    def outputs(self, graph: Graph, node: Node) -> tuple[TensorType, ...] | None:
        """Return a node's inferred output types; before inference, the dtypes that it declares."""
        if node in self.facts:
            return self.facts[node].outputs
        binding = self.binding(graph, node)
        if binding is None or binding.outputs is None:
            return None
        return tuple(TensorType(port.dtype) for port in binding.outputs)

    def input_type(self, graph: Graph, body: Body, text: str) -> TensorType | None:
        """Return the type of the tensor that a data input names; None if there is none."""
        # Most inputs are a bare name, which needs no parsing.
        if body.function is None and ":" not in text and text[:1] != "^":
            named = body.by_name.get(text)
            return outputs[0] if named and (outputs := self.outputs(graph, named)) else None
        reference = body.parse_input(text)
        if reference.is_control:
            return None
        if body.function is not None and reference.output is None:
            argument = body.arguments.get(text)
            if argument is None:
                return None
            if body in self.arguments:
                return self.arguments[body][argument]
            return TensorType(body.function.signature.input_arg[argument].type)
        producer = body.by_name.get(reference.node)
        if producer is None:
            return None
        index: int | None = reference.port
        if reference.output is not None:
            binding = self.binding(graph, producer)
            index = binding.output_index(reference) if binding else None
        outputs = self.outputs(graph, producer) or ()
        return outputs[index] if index is not None and index < len(outputs) else None
