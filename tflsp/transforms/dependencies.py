"""Removes the dependencies that TensorFlow 2 adds to a function, where no result needs them.

Each result of a call waits for all inputs and all reads of state. So after a cut, the outputs would
still need the inputs and weights that were cut off.
"""

import re
from collections.abc import Collection
from contextlib import suppress

from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation, Tensor
from tflsp.errors import TflspError
from tflsp.graph.op_kinds import CALL_OPS, CONTROL_FLOW_OPS, INPUT_OPS
from tflsp.graph.order import dependency_order
from tflsp.transforms.passes.inline_partitionedcall import has_branches, inline_call

# These have state in TensorFlow's sense, but nothing is lost if they do not run.
_WITHOUT_EFFECT = re.compile(
    r"(Mutable(Dense)?)?HashTable(OfTensors)?(V2)?|LookupTable(Find|Size|Export)(V2)?"
    r"|VarHandleOp|ReadVariableOp|ResourceGather(Nd)?|VariableShape|DisableCopyOnRead"
)
# These change a variable or a table through a reference, and so count as stateless.
_WITH_EFFECT = ("Assign", "Scatter", "LookupTableImport")


def effects_of(node: Operation) -> set[str]:
    """Return the ops by which a node does more than compute, also inside its functions."""
    opened, ops = node.body.opened, {node.op}
    called = filter(None, map(opened.graph.functions.get, node.called_functions))
    ops.update(*(body.op_names for body in opened.graph.calls.reachable(called)))
    return {
        op
        for op in ops - CALL_OPS - CONTROL_FLOW_OPS
        if (op_def := opened.ops.get(op)) is None
        or op.startswith(_WITH_EFFECT)
        or (op_def.is_stateful and not _WITHOUT_EFFECT.fullmatch(op))
    }


def data_sources(tensors: list[Tensor], fed: Collection[Operation]) -> set[Tensor]:
    """Return the tensors, and those that their values are computed from."""

    def sources(tensor: Tensor) -> list[Tensor]:
        node, port = tensor.node, tensor.port
        if node in fed:
            return []
        is_one_of_several = node.op == "IdentityN" and _is_separable(node)
        return node.inputs[port : port + 1] if is_one_of_several else node.inputs

    return set(dependency_order(tensors, sources)[0])


def isolate_outputs(editor: GraphEditor, fed: Collection[Operation]) -> None:
    """Make the caller's outputs depend only on their own data, and on nodes with effects."""
    if has_branches(editor.top_level.nodes):
        # Control inputs decide which nodes run in a branch that is made of `Switch` nodes.
        return
    # An inlined call may leave an `IdentityN` in its place, which is split in turn.
    tried = {(node, node.op) for node in fed}
    while partly_used := [n for n in _partly_used(editor, fed) if (n, n.op) not in tried]:
        for node in partly_used:
            tried.add((node, node.op))
            if node.op == "IdentityN":
                split_identity_n(editor, node, is_branching=False)
            elif node.attr("f").func.name in editor.source.functions:
                with suppress(TflspError):
                    inline_call(editor, node)
    data = {tensor.node for tensor in data_sources(editor.outputs, fed)}
    order = dependency_order((t.node for t in editor.outputs), lambda node: node.producers)[0]
    unneeded = {node for node in order if node.op in INPUT_OPS and node not in data}
    # For each node, those that must still run before whatever waits for it.
    awaited: dict[Operation, list[Operation]] = {}
    for node in order:
        if any(tensor.node in unneeded for tensor in node.inputs):
            unneeded.add(node)
        # An assertion about an input that is cut off goes with it.
        if node in data or effects_of(node) - ({"Assert"} if node in unneeded else set()):
            awaited[node] = [node]
            controls = [each for c in node.control_inputs for each in awaited.get(c, [c])]
            node.update(control_inputs=dict.fromkeys(controls))
        else:
            earlier = (each for source in node.producers for each in awaited.get(source, ()))
            awaited[node] = [n for n in dict.fromkeys(earlier) if n not in data or _uses_state(n)]


def _uses_state(node: Operation) -> bool:
    return bool(node.inputs) and (node.binding is None or node.binding.op_def.is_stateful)


def _is_separable(node: Operation) -> bool:
    """Return whether the results are independent, unlike those of a custom gradient."""
    if node.op in CALL_OPS:
        return not node.attr("_XlaMustCompile").b
    return node.op == "IdentityN" and "_gradient_op_type" not in node.attrs


def _partly_used(editor: GraphEditor, fed: Collection[Operation]) -> list[Operation]:
    """Return the calls and `IdentityN` nodes of which the outputs need only some results."""
    data = data_sources(editor.outputs, fed)
    nodes = {tensor.node for tensor in data}
    candidates = filter(_is_separable, editor.top_level.with_op({*CALL_OPS, "IdentityN"}))
    return [node for node in candidates if node in nodes and not data.issuperset(node.outputs)]


def split_identity_n(editor: GraphEditor, node: Operation, is_branching: bool) -> None:
    """Replace an `IdentityN` with an `Identity` for each input."""
    dtypes, controls = node.attr("T").list.type, node.control_inputs

    def identities(tensors: list[Tensor], controls: list[Operation]) -> list[Operation]:
        return [
            editor.add(
                "Identity",
                [tensor],
                f"{node.name}/Identity",
                {"T": dtype},
                control_inputs=controls,
                before=node,
            )
            for tensor, dtype in zip(tensors, dtypes, strict=False)
        ]

    parts = identities(node.inputs, controls)
    if is_branching:
        # If one input is dead, as in a branch that is not taken, all outputs are.
        gate = editor.add("NoOp", name=f"{node.name}/NoOp", control_inputs=parts, before=node)
        parts = identities([part.output() for part in parts], [gate])
    done = editor.add("NoOp", name=f"{node.name}/NoOp", control_inputs=parts, before=node)
    for output, part in zip(node.outputs, parts, strict=False):
        editor.replace_all_uses(output, part.output())
    editor.replace_control_uses(node, [done])
    editor.remove([node])
    editor.remove_unused([done])
