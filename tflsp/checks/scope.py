"""What a check is given, and how its messages speak of nodes."""

from dataclasses import dataclass, field

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.near_names import NearNames
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node


@dataclass(frozen=True, eq=False, slots=True)
class Scope:
    """One body in one pass. Diagnostics outlive it, so their fixes must not hold on to it.

    `sound_forms` describes the nodes found faultless so far: most nodes repeat a few forms.
    """

    snapshot: Snapshot
    graph: Graph
    body: Body
    is_opencv: bool
    near: NearNames
    sound_forms: set[object] = field(default_factory=set)

    def name(self, node: Node) -> str:
        """A binary file has no line that would show which function a node is in."""
        if self.body.in_function and self.snapshot.model.document is None:
            return f"{quoted(node.name)} in function {quoted(self.body.name or '')}"
        return quoted(node.name)

    def name_and_op(self, node: Node) -> str:
        return f"{self.name(node)} ({bare(node.op)})"


def bare(name: str) -> str:
    """An op or an attr, in quotes only if it is odd."""
    return name if name.isidentifier() and len(name) < 100 else quoted(name)
