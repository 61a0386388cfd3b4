"""Inlay hints: a node's outputs and their values after its op, and what each input is."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.reference_fields import referent_of
from tflsp.graph.references import is_control_input
from tflsp.graph.tensors import TensorType, value_count
from tflsp.graph.value_text import VALUES_SHOWN, constant_text, type_text
from tflsp.ide.markup import one_line
from tflsp.ide.node_markup import input_port
from tflsp.ide.occurrences import occurrence_of, scalars_in
from tflsp.ide.run_values import RunValues
from tflsp.ide.trees import Tree, TreeScope, scoped_trees
from tflsp.support.wording import with_ellipsis
from tflsp.syntax.nodes import Node
from tflsp.text.edits import Span

MOST_HINTS = 3000
_MOST_OUTPUTS = 3
_LONGEST_LABEL = 100


@dataclass(frozen=True)
class Hint:
    """An inlay hint."""

    offset: int
    label: str


def hints(snapshot: Snapshot, span: Span, run: RunValues | None = None) -> list[Hint]:
    """Return the inlay hints in a span; none until shapes have been inferred."""
    if not snapshot.is_complete:
        # Every shape would read as an unknown rank.
        return []
    found = (
        Hint(offset, one_line(label, _LONGEST_LABEL))
        for tree, scope in scoped_trees(snapshot.model, span)
        for offset, label in _labels(snapshot, scope, tree, span, run)
        if label and span.start <= offset <= span.end
    )
    return list(islice(found, MOST_HINTS))


def _labels(
    snapshot: Snapshot, scope: TreeScope, tree: Tree, span: Span, run: RunValues | None
) -> Iterator[tuple[int, str]]:
    node = tree.piece.node
    if node is not None:
        yield from _node_labels(snapshot, scope, tree, node, span, run)
    elif tree.piece.field in ("signature", "ret", "signature_def", "collection_def"):
        for path in scalars_in(tree, span):
            occurrence = occurrence_of(tree, scope, path)
            is_argument = occurrence is not None and occurrence.symbol.kind == "argument"
            if occurrence and (is_argument or referent_of(path[-1].descriptor) == "tensor"):
                tensor = snapshot.input_type(scope.graph, scope.body, occurrence.text)
                yield tree.base + path[-1].end, _known(tensor)


def _node_labels(
    snapshot: Snapshot, scope: TreeScope, tree: Tree, node: Node, span: Span, run: RunValues | None
) -> Iterator[tuple[int, str]]:
    root = tree.fields[0]
    inputs = root.all("input")
    index = bisect_left(inputs, span.start - tree.base, key=attrgetter("end"))
    for field in tree.touching(root.children or [], span):
        label = ""
        if field.name == "op":
            outputs = snapshot.outputs(scope.graph, node) or ()
            shown = [type_text(tensor) for tensor in outputs[:_MOST_OUTPUTS]]
            for number in range(len(shown)):
                if values := (run and run.range_of(node, number)) or _packed_numbers(node):
                    shown[number] += f" = {values}"
            if any(tensor.dtype for tensor in outputs[:_MOST_OUTPUTS]):
                label = f"→ {with_ellipsis(shown, len(outputs))}"
            if run is not None and (time := run.time_of(node)):
                label = f"{time} {label}".rstrip()
        elif field.name == "input":
            input_name = str(field.value or "")
            if not is_control_input(input_name):
                port = input_port(snapshot, scope.graph, node, index)
                tensor = _known(snapshot.input_type(scope.graph, scope.body, input_name))
                label = ": ".join(filter(None, (port and port.label, tensor)))
            index += 1
        yield tree.base + field.end, label


def _packed_numbers(node: Node) -> str | None:
    """Return the values of a small constant that the text spells as bytes."""
    attr = node.attrs.get("value") if node.op == "Const" else None
    if attr is None or attr.has_large_tensor:
        return None
    tensor = attr.without_tensor_data.tensor
    count = value_count(tensor)
    is_shown = tensor.tensor_content and count is not None and count <= VALUES_SHOWN
    return constant_text(attr) if is_shown else None


def _known(tensor: TensorType | None) -> str:
    return type_text(tensor) if tensor and tensor.dtype else ""
