"""What to say of the thing under the cursor."""

from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.attr_definitions import attr_definition
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.reference_fields import referent_of
from tflsp.graph.references import COLOCATION_ATTR
from tflsp.graph.tensors import tensor_type
from tflsp.graph.value_text import type_text
from tflsp.ide.features.document_links import checkpoint_links, describe_link
from tflsp.ide.node_pages import (
    describe_argument,
    describe_constant,
    describe_function,
    describe_node,
    input_port,
)
from tflsp.ide.op_pages import describe_attr, describe_op
from tflsp.ide.page import Page
from tflsp.ide.references import Mention, Symbol, mention_of, packed_names
from tflsp.ide.trees import Scope, Tree, document_of, scope_of, tree_at
from tflsp.syntax.nodes import Node
from tflsp.syntax.tree import Field
from tflsp.text.edits import Span

_MOST_PACKED = 16
_INTERNAL_ATTRS = {
    COLOCATION_ATTR: "The nodes whose device this one must share, each as loc:@name.",
    RECORDED_SHAPES_ATTR: "The output shapes when the graph was saved. Import checks them.",
}


@dataclass(frozen=True)
class Hover:
    span: Span
    text: str


def hover(snapshot: Snapshot, offset: int, markdown: bool = True) -> Hover | None:
    tree, page = tree_at(document_of(snapshot.model), offset), Page(markdown)
    for link in () if tree.base else checkpoint_links(snapshot):
        if link.span.start <= offset <= link.span.end:
            describe_link(page, snapshot, link)
            return Hover(link.span, page.text())
    scope = scope_of(snapshot.model, tree.piece)
    path = tree.path_at(offset) if scope else []
    if scope is None or not path:
        return None
    node = tree.piece.node
    span = _underlined(tree, path[-1], offset)
    if mention := mention_of(tree, scope, path):
        _use(page, snapshot, node, path, mention)
        _symbol(page, snapshot, mention.symbol)
    elif node is not None:
        _in_node(page, snapshot, scope, node, path)
    elif packed := packed_names(path):
        _packed(page, snapshot, scope, packed)
    elif (
        len(path) == 1
        and path[0].name in ("function", "signature")
        and tree.piece in scope.body.pieces
    ):
        describe_function(page, snapshot, scope.graph, scope.body)
    return Hover(span, page.text()) if page.text() else None


def _underlined(tree: Tree, field: Field, offset: int) -> Span:
    if offset <= tree.base + field.name_end:
        return tree.span(*field.name_span)
    if field.children is None and not field.bulk:
        return tree.span(*field.value_span)
    return Span(offset, offset)


def _symbol(page: Page, snapshot: Snapshot, symbol: Symbol) -> None:
    if symbol.node is not None:
        describe_node(page, snapshot, symbol.scope, symbol.node)
    elif symbol.function is not None:
        describe_function(page, snapshot, symbol.scope.graph, symbol.function)
    elif symbol.kind == "argument":
        describe_argument(page, snapshot, symbol.scope, symbol.name)


def _use(
    page: Page, snapshot: Snapshot, user: Node | None, path: list[Field], mention: Mention
) -> None:
    """Above the node that a reference names: which tensor it is, and what it serves as."""
    scope = mention.symbol.scope
    if referent_of(path[-1].descriptor) != "tensor":
        return
    tensor = snapshot.input_type(scope.graph, scope.body, mention.spelling)
    if tensor is None:
        return
    role = ""
    if user is not None:
        index = bisect_left(path[0].all("input"), path[-1].end, key=attrgetter("end"))
        if port := input_port(snapshot, scope.graph, user, index):
            role = f", input {page.code(port.label)} of {page.code(user.op)}"
    page.paragraph(f"{page.code(mention.spelling)}: {page.code(type_text(tensor))}{role}")
    page.rule()


def _in_node(page: Page, snapshot: Snapshot, scope: Scope, node: Node, path: list[Field]) -> None:
    op_def = snapshot.ops_in(scope.graph).get(node.op)
    part = path[1].name if len(path) > 1 else ""
    key = str(path[1].key or "") if part == "attr" else ""
    if part == "op" and op_def is not None:
        describe_op(page, op_def, snapshot.outputs(scope.graph, node) or ())
    elif key in node.attrs:
        attr = node.attrs[key]
        if definition := attr_definition(op_def, key):
            describe_attr(page, op_def, definition)
        elif key.startswith("_"):
            page.paragraph(f"{page.bold(page.code(key))} · a note for TensorFlow's runtime")
            page.paragraph(_INTERNAL_ATTRS.get(key, ""))
        elif op_def is not None:
            page.paragraph(f"{page.code(node.op)} has no attr {page.code(key)}.")
        if (value := attr.without_tensor_data).HasField("tensor"):
            page.fact("Tensor", page.code(tensor_type(value.tensor)))
            describe_constant(page, attr)
    elif part != "input":
        describe_node(page, snapshot, scope, node)


def _packed(page: Page, snapshot: Snapshot, scope: Scope, spellings: list[str]) -> None:
    lines = []
    for spelling in spellings[:_MOST_PACKED]:
        tensor = ":" in spelling and snapshot.input_type(scope.graph, scope.body, spelling)
        typed = f": {page.code(type_text(tensor))}" if tensor else ""
        lines.append(page.code(spelling) + typed)
    page.bullets("This entry names", lines, len(spellings))
