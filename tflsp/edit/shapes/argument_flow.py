"""Follows a tensor of an edited graph into the functions that it is passed to."""

from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Tensor, Use
from tflsp.graph.call_graph import CALLING_CONVENTIONS


def receivers(editor: GraphEditor, use: Use) -> list[Tensor]:
    """Return the arguments that get an input of a call, a loop or a branch."""
    node = use.node
    if node.op not in CALLING_CONVENTIONS:
        return []
    index = use.position - CALLING_CONVENTIONS[node.op].own_inputs
    functions = editor.functions_named(node.called_functions)
    return [f.arguments[index].output() for f in functions if 0 <= index < len(f.arguments)]


def arguments_reached(editor: GraphEditor, tensor: Tensor) -> set[Tensor]:
    """Return the arguments that get a tensor as it is, at any depth of calls."""
    found, pending = set[Tensor](), [tensor]
    while pending:
        new = {
            argument for use in pending.pop().uses for argument in receivers(editor, use)
        } - found
        found |= new
        pending += new
    return found
