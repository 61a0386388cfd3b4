"""Edits of a graph's function library: copying, renaming and removing whole functions."""

from collections.abc import Collection, Container
from copy import deepcopy

from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation
from tflsp.graph.body import Body
from tflsp.graph.facts import INPUT_SHAPES_ATTR
from tflsp.graph.reference_fields import FUNCTION_NAME_ATTRS, rewrite_function_references
from tflsp.graph.references import named_functions
from tflsp.syntax.repeated_fields import keep_only
from tflsp.syntax.schema import protos


def copy_function(editor: GraphEditor, source: Body, name: str) -> BodyEditor:
    """Add a copy of a function under another name, and return it."""
    body = BodyEditor(editor.opened, source, is_copy=True)
    body.function.signature.name = name
    editor.library.append(body)
    return body


def rename_function(editor: GraphEditor, old: str, new: str) -> None:
    """Rename a function, with every call and every other reference to it."""

    def renamed(name: str) -> str:
        return new if name == old else name

    for node in editor.nodes():
        keys = {key.partition(".")[0] for key, name in named_functions(node) if name == old}
        keys = node.attrs.keys() & {*keys, *FUNCTION_NAME_ATTRS}
        if keys or node.op == old:
            holder = protos.NodeDef(attr={key: node.attrs[key].value for key in keys})
            rewrite_function_references(holder, renamed)
            node.update(op=renamed(node.op), attrs=dict(holder.attr))
    for body in editor.library:
        body.function.signature.name = renamed(body.function.signature.name)
        rewrite_function_references(body.function, renamed)
    for message in (editor.other_fields, editor.meta):
        if message is not None:
            rewrite_function_references(message, renamed)


def remove_arguments(body: BodyEditor, indexes: Container[int]) -> None:
    """Remove arguments that nothing uses from a function. The caller must update its calls."""
    function = body.function
    old = deepcopy(function)
    left = [index for index in range(len(old.signature.input_arg)) if index not in indexes]
    del function.signature.input_arg[:]
    function.signature.input_arg.extend(old.signature.input_arg[index] for index in left)
    function.arg_attr.clear()
    function.resource_arg_unique_id.clear()
    function.attr.pop(INPUT_SHAPES_ATTR, None)
    for new, index in enumerate(left):
        if index in old.arg_attr:
            function.arg_attr[new].CopyFrom(old.arg_attr[index])
        if index in old.resource_arg_unique_id:
            function.resource_arg_unique_id[new] = old.resource_arg_unique_id[index]


def remove_control_results(body: BodyEditor, nodes: Collection[Operation]) -> None:
    """Stop a function from running these nodes for their effects."""
    uses = [use for use in body.external_uses_of("control result") if use.tensor.node in nodes]
    for use in uses:
        use.tensor.node.external_uses.remove(use)
    if names := {use.text for use in uses}:
        results, declared = body.function.control_ret, body.function.signature.control_output
        for key in [key for key in results if results[key] in names]:
            del results[key]
        declared[:] = [key for key in declared if key in results]


def remove_unused_functions(editor: GraphEditor) -> list[str]:
    """Remove the functions that no node or meta graph reaches, and return their names."""
    graph = editor.build()[0]
    roots = [graph.body]

    def add_root(name: str) -> str:
        if name in graph.functions:
            roots.append(graph.functions[name])
        return name

    if graph.meta is not None:
        rewrite_function_references(deepcopy(graph.meta), add_root)
    used = {body.name for body in graph.calls.reachable(roots, with_gradients=True)}
    removed = [body.name or "" for body in editor.library if body.name not in used]
    editor.library = [body for body in editor.library if body.name in used]
    library = editor.other_fields.library
    keep_only(library.gradient, lambda entry: entry.function_name in used)
    keep_only(library.registered_gradients, lambda entry: entry.gradient_func in used)
    return removed
