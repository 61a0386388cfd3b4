"""The editor's rename: a node or a function, with every reference to it."""

from collections.abc import Mapping

from tflsp.edit.draft import Draft
from tflsp.edit.following import rename_nodes
from tflsp.edit.writer.text import draft_edits
from tflsp.graph.body import Body
from tflsp.graph.model import Graph, Model
from tflsp.graph.node_building import changed
from tflsp.graph.references import named_functions
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto
from tflsp.text.edits import TextEdit

# Attrs that name a function by a string.
_GRADIENT_PAIR = ("forward_function_name", "backward_function_name")


def rename_edits(
    model: Model, graph: Graph, body: Body, names: Mapping[str, str]
) -> list[TextEdit]:
    """`names` are those of nodes, or of a function's arguments."""
    draft = Draft(graph)
    rename_nodes(draft, next(found for found in draft.bodies if found.source is body), names)
    return draft_edits(model, [draft])


def rename_function_edits(model: Model, graph: Graph, old: str, new: str) -> list[TextEdit]:
    draft = Draft(graph)
    for body in draft.bodies:
        body.rewrite(lambda node: _with_function_renamed(node, old, new))
        if body.function is not None:
            _rename_field(body.function.signature, "name", old, new)
            for key in body.function.attr:
                _rename_in_attr(key, body.function.attr[key], old, new)
    for gradient in draft.other_fields.library.gradient:
        _rename_field(gradient, "function_name", old, new)
    for gradient in (
        *draft.other_fields.library.gradient,
        *draft.other_fields.library.registered_gradients,
    ):
        _rename_field(gradient, "gradient_func", old, new)
    if draft.meta is not None:
        _rename_in_meta_graph(draft.meta, old, new)
    return draft_edits(model, [draft])


def _with_function_renamed(node: Node, old: str, new: str) -> Node:
    keys = {key for key, _ in named_functions(node)} | (node.attrs.keys() & _GRADIENT_PAIR)
    values = {key: node.attrs[key].value for key in keys}
    for key, value in values.items():
        _rename_in_attr(key, value, old, new)
    return changed(node, op=new if node.op == old else None, attrs=values)


def _rename_in_attr(key: str, value: Proto, old: str, new: str) -> None:
    if key in _GRADIENT_PAIR and value.s == old.encode():
        value.s = new.encode()
    for function in (value.func, *value.list.func):
        _rename_field(function, "name", old, new)
        for inner in function.attr:
            _rename_in_attr(inner, function.attr[inner], old, new)


def _rename_in_meta_graph(meta: Proto, old: str, new: str) -> None:
    aliases, objects = meta.meta_info_def.function_aliases, meta.object_graph_def
    if old in aliases:
        aliases[new] = aliases.pop(old)
    if old in objects.concrete_functions:
        objects.concrete_functions[new].CopyFrom(objects.concrete_functions[old])
        del objects.concrete_functions[old]
    for saved in objects.nodes:
        _rename_field(saved.bare_concrete_function, "concrete_function_name", old, new)
        _rename_field(saved.captured_tensor, "concrete_function", old, new)
        if old in (names := saved.function.concrete_functions):
            names[:] = [new if name == old else name for name in names]


def _rename_field(message: Proto, name: str, old: str, new: str) -> None:
    if getattr(message, name) == old:
        setattr(message, name, new)
