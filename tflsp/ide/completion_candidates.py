"""Completion candidates, and those for a reference to a node or a tensor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.tensors import UNKNOWN_DTYPE, TensorType, accepts, base_dtype
from tflsp.graph.value_text import type_text
from tflsp.ide.completion_context import CompletionContext
from tflsp.ide.name_search import matching
from tflsp.ide.node_markup import input_port
from tflsp.ide.trees import LARGE_PIECE, TreeScope, document_of
from tflsp.syntax.nodes import Node

MOST_CANDIDATES = 50
_MOST_NODES = 150
_OUTPUTS_BEFORE_COLON = 4

CandidateKind = Literal["field", "value", "op", "skeleton", "attr", "node", "argument", "function"]


@dataclass(frozen=True)
class CompletionCandidate:
    """Something that completion can insert: its `template` if it has one, or else its label.

    The editor shows it if what was typed matches `typed_as`, which is by default its label.
    """

    label: str
    kind: CandidateKind
    detail: str = ""
    documentation: str = ""
    template: str | None = None
    typed_as: str = ""


def node_candidates(
    snapshot: Snapshot, scope: TreeScope, context: CompletionContext, prefix: str = ""
) -> list[CompletionCandidate]:
    """Return the nodes that fit what was typed, each after a `prefix` such as `^`."""
    nodes = _matching_nodes(snapshot, scope, context, context.typed[len(prefix) :])
    return [
        CompletionCandidate(prefix + node.name, "node", node.op)
        for node in islice(nodes, MOST_CANDIDATES)
    ]


def tensor_candidates(
    snapshot: Snapshot, scope: TreeScope, context: CompletionContext
) -> list[CompletionCandidate]:
    """Return the tensors that fit what was typed: the right dtype first, then the nearest."""
    typed = context.typed
    found = _tensors_matching(snapshot, scope, context, typed)
    index = _input_index(context)
    node = context.tree.piece.node
    port = None if node is None or index is None else input_port(snapshot, scope.graph, node, index)
    if port is None or typed != port.argument or scope.body.producer(typed) is not None:
        return found
    # A completed op has its arguments' names as inputs, and any tensor may take their place.
    starting = [candidate for candidate in found if candidate.label.startswith(typed)]
    offered = dict.fromkeys(starting + _tensors_matching(snapshot, scope, context, ""))
    return [replace(candidate, typed_as=typed) for candidate in offered][:MOST_CANDIDATES]


def _tensors_matching(
    snapshot: Snapshot, scope: TreeScope, context: CompletionContext, typed: str
) -> list[CompletionCandidate]:
    name, colon, _ = typed.partition(":")
    expected = _expected_dtype(snapshot, scope, context)
    arguments = [
        (argument, snapshot.input_type(scope.graph, scope.body, argument), None)
        for argument in matching(name, scope.body.arguments, MOST_CANDIDATES)
    ]
    most = MOST_CANDIDATES if colon else _OUTPUTS_BEFORE_COLON
    outputs = (
        (text, tensor, node)
        for node in _matching_nodes(snapshot, scope, context, name)
        for text, tensor in _outputs(snapshot, scope, context, node, most)
    )
    fitting: list[tuple[str, TensorType | None, Node | None]] = []
    others: list[tuple[str, TensorType | None, Node | None]] = []
    for found in chain(arguments, outputs):
        tensor = found[1]
        fits = not expected or (tensor and tensor.dtype and accepts(expected, tensor.dtype))
        (fitting if fits else others).append(found)
        if len(fitting) == MOST_CANDIDATES:
            break
    return [
        CompletionCandidate(
            text,
            "node" if node else "argument",
            " · ".join(filter(None, (tensor and type_text(tensor), node.op if node else ""))),
        )
        for text, tensor, node in (fitting + others)[:MOST_CANDIDATES]
    ]


def _matching_nodes(
    snapshot: Snapshot, scope: TreeScope, context: CompletionContext, typed: str
) -> Iterator[Node]:
    """Yield the node of that very name, those just above, those just below, then any other."""
    document, by_name = document_of(snapshot.model), scope.body.by_name
    index, folded = document.buffer.chunk_at(context.tree.base), typed.lower()
    above = document.nodes[max(index - _MOST_NODES, 0) : index]
    below = document.nodes[index : index + _MOST_NODES // 3]
    near = [node for node in (*reversed(above), *below) if node and folded in node.name.lower()]
    near.sort(key=lambda node: not node.name.lower().startswith(folded))
    seen = {context.tree.piece.node}
    for node in (by_name.get(typed), *near):
        if node and node.name and node not in seen and by_name.get(node.name) is node:
            seen.add(node)
            yield node
    for name in matching(typed, by_name, _MOST_NODES):
        if name and by_name[name] not in seen:
            yield by_name[name]


def _outputs(
    snapshot: Snapshot, scope: TreeScope, context: CompletionContext, node: Node, most: int
) -> Iterator[tuple[str, TensorType | None]]:
    outputs = snapshot.outputs(scope.graph, node)
    ports = snapshot.output_ports(scope.graph, node)
    # A meta graph takes a bare name for the node, not for its first output.
    may_be_bare = context.tree.piece.node is not None and ":" not in context.typed
    for index, output in enumerate((None,) if outputs is None else outputs[:most]):
        if text := scope.body.output_text(node.name, index, ports):
            is_bare = may_be_bare and scope.body.is_same_input(node.name, text)
            yield (node.name if is_bare else text), output


def _input_index(context: CompletionContext) -> int | None:
    """Return which of a node's inputs is being typed; None outside a node, or in a large one."""
    tree = context.tree
    if tree.piece.node is None or len(tree.piece.text) >= LARGE_PIECE:
        return None
    inputs = [field for field in tree.fields[0].all("input") if field.value is not None]
    return sum(tree.base + field.end < context.span.start for field in inputs)


def _expected_dtype(snapshot: Snapshot, scope: TreeScope, context: CompletionContext) -> int:
    node, index = context.tree.piece.node, _input_index(context)
    if node is None or index is None:
        return UNKNOWN_DTYPE
    port = input_port(snapshot, scope.graph, node, index)
    if port is None or port.dtype or not port.type_attr:
        return port.dtype if port else UNKNOWN_DTYPE
    # The attr that sets the dtype is not written yet, but another input may share it.
    for other, text in enumerate(node.inputs):
        sibling = input_port(snapshot, scope.graph, node, other)
        tensor = snapshot.input_type(scope.graph, scope.body, text)
        if other != index and sibling and tensor and sibling.type_attr == port.type_attr:
            return base_dtype(tensor.dtype)
    return UNKNOWN_DTYPE
