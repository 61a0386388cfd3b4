"""What a check is given, and how its messages speak of nodes."""

from dataclasses import dataclass, field

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.near_names import NearNames
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.ops import Binding
from tflsp.graph.tensors import TensorType
from tflsp.saved_model.meta_graph import SERVING_TAG
from tflsp.support.names import quoted
from tflsp.support.wording import inside_function
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node


@dataclass(frozen=True, eq=False, slots=True)
class Scope:
    """The body that is being checked. Diagnostics outlive it, so fixes must not hold on to it."""

    snapshot: Snapshot
    graph: Graph
    body: Body
    is_opencv: bool
    near: NearNames
    # For a cached `GraphCheck` to fill.
    functions_read: set[Body] = field(default_factory=set)

    @property
    def has_damaged_meta_graph(self) -> bool:
        """Whether the text around the nodes has a syntax error, so that fields may be missing."""
        return any(piece.faults for piece in self.graph.pieces)

    @property
    def is_saved_model(self) -> bool:
        return self.snapshot.model.kind is Kind.SAVED_MODEL

    @property
    def is_served(self) -> bool:
        """Whether the graph is a SavedModel's, and is tagged for serving."""
        return self.is_saved_model and SERVING_TAG in self.graph.tags

    def binding(self, node: Node) -> Binding | None:
        """Return the node's op with its inputs and outputs; None if the op is not known."""
        return None if self.snapshot.ops is None else self.snapshot.binding(self.graph, node)

    def input_type(self, input_name: str) -> TensorType | None:
        """Return the type of the tensor that a data input names, if it is known."""
        return self.snapshot.input_type(self.graph, self.body, input_name)

    def name(self, node: Node) -> str:
        """Return the quoted name; in a binary file, which has no lines, with its function's."""
        if self.snapshot.model.document is None:
            return quoted(node.name) + inside_function(self.body.name)
        return quoted(node.name)

    def name_and_op(self, node: Node) -> str:
        return f"{self.name(node)} ({bare(node.op)})"


def bare(name: str) -> str:
    """Return the name of an op or an attr, in quotes only if it is not an identifier."""
    return name if name.isidentifier() and len(name) < 100 else quoted(name)
