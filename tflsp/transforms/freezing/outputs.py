"""Rejects outputs that would compute nothing in a frozen graph."""

from collections.abc import Sequence

from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation, Tensor
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.op_kinds import (
    IDENTITY_OPS,
    INPUT_OPS,
    RESTORE_OPS,
    SAVE_OPS,
    TABLE_INITIALIZER_PREFIXES,
)
from tflsp.graph.order import dependency_order
from tflsp.support.names import quoted

_SAVER_OPS = RESTORE_OPS | SAVE_OPS | {"MergeV2Checkpoints"}
_ADVICE = "name the tensors that a request gets; `tflsp summarize` lists the likely outputs"


def require_results(editor: GraphEditor, outputs: Sequence[Tensor], keeps_variables: bool) -> None:
    """Raise `TflspError` for a saver's node or a training step, or if no output has a result.

    A node without a result may accompany the others if it fills a table, or if it may change a
    variable that stays one.
    """
    nodes = [tensor.node for tensor in outputs]
    effects = [node for node in nodes if node.binding and not node.outputs]
    if _ops_behind(editor, nodes) & _SAVER_OPS:
        raise TflspError(f"the outputs would save or restore a checkpoint; {_ADVICE}")
    for node in () if keeps_variables else effects:
        if not any(op.startswith(TABLE_INITIALIZER_PREFIXES) for op in _ops_behind(editor, [node])):
            raise TflspError(f"{quoted(node.name)} ({node.op}) computes no result; {_ADVICE}")
    computing = _ops_behind(editor, [node for node in nodes if node not in effects])
    if computing <= INPUT_OPS | IDENTITY_OPS or all(node.op in INPUT_OPS for node in nodes):
        raise TflspError(f"the outputs compute nothing; {_ADVICE}")


def _ops_behind(editor: GraphEditor, nodes: Sequence[Operation]) -> set[str]:
    """Return the ops that run with some nodes, in the functions that they call too."""
    needed = dependency_order(nodes, lambda node: node.producers)[0]
    body = Body([node.source for node in needed if node.source])
    return {op for each in editor.source.calls.reachable([body]) for op in each.op_names}
