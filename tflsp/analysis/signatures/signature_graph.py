"""The signature graph: what one signature computes, as one graph.

Calls are expanded in place, so an input leads straight to its producer, and a resource to its
variable or table. Branches and loops stay nested, as regions. It is a view: each node is still a
node of the file, and one that is in a function appears once for each call of that function.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.body import Body
from tflsp.graph.identities import look_through
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import IDENTITY_OPS, VARIABLE_OPS, WHILE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import TensorType
from tflsp.support.names import node_label, quoted
from tflsp.support.wording import inside_function
from tflsp.syntax.nodes import Node

ARGUMENT_OP = "_Arg"

_UNCHANGING_OPS = IDENTITY_OPS | {"Print"}
_PASSING_OPS = _UNCHANGING_OPS | WHILE_OPS | {ARGUMENT_OP}


class InlinedTensor(NamedTuple):
    """An output of a node of the signature graph."""

    node: InlinedNode
    port: int = 0

    @property
    def same_input(self) -> InlinedTensor | None:
        """Its node's input with the same index: what an op such as `Identity` passes on."""
        inputs = self.node.inputs
        return inputs[self.port] if self.port < len(inputs) else None


@dataclass(eq=False, repr=False)
class InlinedCall:
    """An expanded call, inside the expanded `call`, if any. Its nodes wait for `control_inputs`."""

    call: InlinedCall | None
    control_inputs: list[InlinedNode] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class InlinedNode:
    """A node of `body`, reached through the `calls` from the top level down, in one `region`.

    An input is None if it is dangling. `regions` are the functions that a branch, a loop or a
    dataset op runs. A region's argument is a node too, with the op `_Arg`: its `node` is not in the
    file, and its input is what the outer node passes to it. `call` is the innermost expanded call
    within its region.
    """

    node: Node
    body: Body
    calls: tuple[Node, ...]
    region: Region
    inputs: list[InlinedTensor | None] = field(default_factory=list)
    control_inputs: list[InlinedNode] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    call: InlinedCall | None = None
    op: str = field(init=False)

    def __post_init__(self) -> None:
        self.op = self.node.op

    def __repr__(self) -> str:
        return f"InlinedNode({self.label!r}, {self.op!r})"

    @property
    def is_argument(self) -> bool:
        """Whether it is a region's argument. A file may have `_Arg` nodes at its top level."""
        return self.op == ARGUMENT_OP and self.region.owner is not None

    @property
    def label(self) -> str:
        """`name`, or `name@function`."""
        return node_label(self.node.name, self.body.name)

    @property
    def description(self) -> str:
        """`"name"`, or `"name" in function "f"`, for a message."""
        return quoted(self.node.name) + inside_function(self.body.name)

    @property
    def qualified_name(self) -> str:
        """Its name after the name scopes of its direct calls.

        `MatMul`, called by `dense/PartitionedCall`, is `dense/MatMul`. The nodes of a branch or a
        loop already have the outer node's scope in their names.
        """
        if not self.calls:
            return self.node.name
        scopes = (call.name.rpartition("/")[0] for call in self.calls if "Call" in call.op)
        return "/".join((*filter(None, scopes), self.node.name))

    @property
    def producers(self) -> list[InlinedNode]:
        """The node of each data input."""
        return [tensor.node for tensor in self.inputs if tensor is not None]

    @property
    def region_results(self) -> list[InlinedTensor | None]:
        """The results of all its regions, such as those of both branches."""
        return [tensor for region in self.regions for tensor in region.results]

    @property
    def outermost(self) -> InlinedNode:
        """The outermost branch or loop that it is in, or else the node itself."""
        owner = self.region.owner
        return self if owner is None else owner.outermost

    @property
    def top_level_node(self) -> Node:
        """The file's top-level node that runs it: its first call, or else the node itself."""
        return self.calls[0] if self.calls else self.node

    def to_json(self) -> dict[str, object]:
        return {"node": self.node.name, "function": self.body.name, "op": self.op}


@dataclass(eq=False, repr=False)
class Region:
    """The top level, or one function that `owner` names in its attr `attr`, such as `body`.

    `nodes` are all that run, each after its inputs; those of inner regions are not among them.
    """

    owner: InlinedNode | None = None
    attr: str | None = None
    function: Body | None = None
    arguments: list[InlinedNode] = field(default_factory=list)
    results: list[InlinedTensor | None] = field(default_factory=list)
    nodes: list[InlinedNode] = field(default_factory=list)

    @property
    def is_in_loop(self) -> bool:
        """Whether it is the condition or the body of a `While`, or lies inside one."""
        owner = self.owner
        return owner is not None and (owner.op in WHILE_OPS or owner.region.is_in_loop)

    def walk(self) -> Iterator[InlinedNode]:
        """Yield every node, with those of an inner region just before their owner."""
        for node in self.nodes:
            for region in node.regions:
                yield from region.walk()
            yield node


@dataclass(eq=False, repr=False)
class SignatureGraph:
    """What runs to compute the `outputs` from the `inputs`, both by their key or name.

    `signature` is the signature's key; None for the graph behind outputs that were given by name.
    An input or an output is None if it names no tensor.
    """

    snapshot: Snapshot
    graph: Graph
    signature: str | None
    top_level: Region
    inputs: Mapping[str, InlinedTensor | None]
    outputs: Mapping[str, InlinedTensor | None]

    @cached_property
    def nodes(self) -> list[InlinedNode]:
        """All that runs, at any depth and in execution order."""
        return list(self.top_level.walk())

    @cached_property
    def input_nodes(self) -> set[InlinedNode]:
        """The nodes that are fed."""
        return set(_nodes_of(self.inputs.values()))

    @cached_property
    def position(self) -> dict[InlinedNode, int]:
        """The index of each node in `nodes`."""
        return {node: index for index, node in enumerate(self.nodes)}

    @cached_property
    def data_nodes(self) -> list[InlinedNode]:
        """Those of `nodes` whose values reach an output, and not only run for their effects."""
        needed = set(dependency_order(_nodes_of(self.outputs.values()), _data_sources)[0])
        return [node for node in self.nodes if node in needed]

    @cached_property
    def consumers(self) -> dict[InlinedNode, list[InlinedNode]]:
        """The nodes that have a data input from each node."""
        found: dict[InlinedNode, list[InlinedNode]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for producer in dict.fromkeys(node.producers):
                found[producer].append(node)
        return found

    def type_of(self, tensor: InlinedTensor) -> TensorType:
        """Return a tensor's inferred type. In a function, that holds for all calls of it."""
        node = tensor.node
        if node.is_argument:
            return self.snapshot.input_type(self.graph, node.body, node.node.name) or TensorType()
        outputs = self.snapshot.outputs(self.graph, node.node) or ()
        return outputs[tensor.port] if tensor.port < len(outputs) else TensorType()

    def variable_of(self, tensor: InlinedTensor | None) -> InlinedNode | None:
        """Return the variable that a tensor is the handle, the reference or the plain value of."""
        found = origin(tensor)
        if found is not None and found.node.op == "ReadVariableOp" and found.node.inputs:
            found = origin(found.node.inputs[0])
        return found.node if found is not None and found.node.op in VARIABLE_OPS else None


def origin(tensor: InlinedTensor | None) -> InlinedTensor | None:
    """Return where a value comes from, through all that passes it on unchanged.

    That is `Identity`, `Print`, the arguments of branches, and loop variables that never change.
    """
    if tensor is None or tensor.node.op not in _PASSING_OPS:
        return tensor
    return look_through(tensor, _passed_into_region)


def _passed_into_region(tensor: InlinedTensor) -> InlinedTensor | None:
    node = tensor.node
    if not node.is_argument:
        return _passed_on(tensor)
    owner, index = node.region.owner, node.region.arguments.index(node)
    is_unchanged = owner is None or owner.op not in WHILE_OPS or _is_invariant(owner, index)
    return tensor.same_input if is_unchanged else None


def _passed_on(tensor: InlinedTensor) -> InlinedTensor | None:
    """Return the input with the same index, if the output is that input unchanged."""
    node, port = tensor
    is_unchanged = node.op in _UNCHANGING_OPS or (
        node.op in WHILE_OPS and _is_invariant(node, port)
    )
    return tensor.same_input if is_unchanged else None


def _is_invariant(loop: InlinedNode, index: int) -> bool:
    """Return whether a loop's body gives one of its arguments back as it is."""
    body = next((region for region in loop.regions if region.attr == "body"), None)
    if body is None or index >= min(len(body.results), len(body.arguments)):
        return False
    result = body.results[index]
    return result is not None and look_through(result, _passed_on).node is body.arguments[index]


def _nodes_of(tensors: Iterable[InlinedTensor | None]) -> list[InlinedNode]:
    return [tensor.node for tensor in tensors if tensor is not None]


def _data_sources(node: InlinedNode) -> list[InlinedNode]:
    return node.producers + _nodes_of(node.region_results)
