"""Keeps the inputs of a conditional distinct, as `tf.cond` does."""

from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Tensor
from tflsp.graph.op_kinds import CASE_OPS, IF_OPS
from tflsp.graph.references import data_inputs
from tflsp.graph.tensors import is_handle


def separate_branch_inputs(editor: GraphEditor) -> list[str]:
    """Add an `Identity` where an edit gave a conditional one tensor twice. Return the changes.

    If a branch adds two such inputs, TensorFlow's optimizer makes the sum wait for another branch,
    and a request fails with "Retval[0] does not have value".
    """
    changes = []
    for node in editor.nodes(IF_OPS | CASE_OPS):
        former = data_inputs(node.source)[1:] if node.source else ()
        if len(set(former)) < len(former):
            continue
        seen: set[Tensor] = set()
        for position, tensor in list(enumerate(node.inputs))[1:]:
            if tensor in seen and tensor.dtype and not is_handle(tensor.dtype):
                copy = editor.add("Identity", [tensor], f"{node.name}/input", before=node)
                node.set_input(position, copy.output())
                changes.append(f"added {copy.description}, so that no branch gets a tensor twice")
            seen.add(tensor)
    return changes
