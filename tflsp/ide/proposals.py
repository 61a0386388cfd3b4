"""What completion proposes, and the proposals for a reference to a node or a tensor."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.tensors import UNKNOWN_DTYPE, TensorType, accepts, base_dtype
from tflsp.graph.value_text import type_text
from tflsp.ide.name_search import matching
from tflsp.ide.node_pages import input_port
from tflsp.ide.sites import Site
from tflsp.ide.trees import LARGE_PIECE, Scope, document_of
from tflsp.syntax.nodes import Node

MOST_PROPOSALS = 50
_MOST_CANDIDATES = 150
_OUTPUTS_UNASKED = 4

ProposalKind = Literal["field", "value", "op", "skeleton", "attr", "node", "argument", "function"]


@dataclass(frozen=True)
class Proposal:
    """`template` is inserted if there is one, else the label. `documentation` is for a `Page`."""

    label: str
    kind: ProposalKind
    detail: str = ""
    documentation: str = ""
    template: str | None = None


def node_proposals(
    snapshot: Snapshot, scope: Scope, site: Site, prefix: str = ""
) -> list[Proposal]:
    """Nodes, each after a `prefix` such as `^`."""
    nodes = _candidates(snapshot, scope, site, site.typed[len(prefix) :])
    return [Proposal(prefix + node.name, "node", node.op) for node in islice(nodes, MOST_PROPOSALS)]


def tensor_proposals(snapshot: Snapshot, scope: Scope, site: Site) -> list[Proposal]:
    """Those of a fitting dtype first, and among them the nearest."""
    name, colon, _ = site.typed.partition(":")
    expected = _expected_dtype(snapshot, scope, site)
    arguments = [
        (argument, snapshot.input_type(scope.graph, scope.body, argument), None)
        for argument in matching(name, scope.body.arguments, MOST_PROPOSALS)
    ]
    most = MOST_PROPOSALS if colon else _OUTPUTS_UNASKED
    outputs = (
        (spelling, tensor, node)
        for node in _candidates(snapshot, scope, site, name)
        for spelling, tensor in _outputs(snapshot, scope, site, node, most)
    )
    fitting: list[tuple[str, TensorType | None, Node | None]] = []
    others: list[tuple[str, TensorType | None, Node | None]] = []
    for found in chain(arguments, outputs):
        tensor = found[1]
        fits = not expected or (tensor and tensor.dtype and accepts(expected, tensor.dtype))
        (fitting if fits else others).append(found)
        if len(fitting) == MOST_PROPOSALS:
            break
    return [
        Proposal(
            spelling,
            "node" if node else "argument",
            " · ".join(filter(None, (tensor and type_text(tensor), node.op if node else ""))),
        )
        for spelling, tensor, node in (fitting + others)[:MOST_PROPOSALS]
    ]


def _candidates(snapshot: Snapshot, scope: Scope, site: Site, typed: str) -> Iterator[Node]:
    """The one with that very name, the nodes just above, those just below, then any other."""
    document, by_name = document_of(snapshot.model), scope.body.by_name
    index, folded = document.buffer.chunk_at(site.tree.base), typed.lower()
    above = document.nodes[max(index - _MOST_CANDIDATES, 0) : index]
    below = document.nodes[index : index + _MOST_CANDIDATES // 3]
    near = [node for node in (*reversed(above), *below) if node and folded in node.name.lower()]
    near.sort(key=lambda node: not node.name.lower().startswith(folded))
    seen = {site.tree.piece.node}
    for node in (by_name.get(typed), *near):
        if node and node.name and node not in seen and by_name.get(node.name) is node:
            seen.add(node)
            yield node
    for name in matching(typed, by_name, _MOST_CANDIDATES):
        if name and by_name[name] not in seen:
            yield by_name[name]


def _outputs(
    snapshot: Snapshot, scope: Scope, site: Site, node: Node, most: int
) -> Iterator[tuple[str, TensorType | None]]:
    outputs = snapshot.outputs(scope.graph, node)
    binding = snapshot.binding(scope.graph, node)
    ports = (binding and binding.outputs) or ()
    # A meta graph takes a bare name for the node, not for its first output.
    may_be_bare = site.tree.piece.node is not None and ":" not in site.typed
    for index, output in enumerate((None,) if outputs is None else outputs[:most]):
        if text := scope.body.output_text(node.name, index, ports):
            is_bare = may_be_bare and scope.body.is_same_input(node.name, text)
            yield (node.name if is_bare else text), output


def _expected_dtype(snapshot: Snapshot, scope: Scope, site: Site) -> int:
    node, tree = site.tree.piece.node, site.tree
    if node is None or len(tree.piece.text) >= LARGE_PIECE:
        return UNKNOWN_DTYPE
    inputs = [field for field in tree.fields[0].all("input") if field.value is not None]
    index = sum(tree.base + field.end < site.span.start for field in inputs)
    port = input_port(snapshot, scope.graph, node, index)
    if port is None or port.dtype or not port.type_attr:
        return port.dtype if port else UNKNOWN_DTYPE
    # The attr that sets the dtype is not written yet, but another input may share it.
    for other, spelling in enumerate(node.inputs):
        sibling = input_port(snapshot, scope.graph, node, other)
        tensor = snapshot.input_type(scope.graph, scope.body, spelling)
        if other != index and sibling and tensor and sibling.type_attr == port.type_attr:
            return base_dtype(tensor.dtype)
    return UNKNOWN_DTYPE
