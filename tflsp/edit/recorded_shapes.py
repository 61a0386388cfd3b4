"""Refreshes the shapes that a graph records, where an edit has made them stale.

The records are `_output_shapes`, a function's argument shapes, the `output_shapes` of an `If` or a
`While`, and the shapes in signatures. They may say more than inference can, as after `set_shape`,
so only those after a tensor whose inferred shape has changed are rewritten.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

from tflsp.analysis.analyzer import analyze
from tflsp.analysis.signature_graph import ARGUMENT_OP
from tflsp.edit.declared_shapes import DECLARED_SHAPES_ATTR, ShapeOf, refresh_declared_shapes
from tflsp.edit.operation import Operation, Tensor
from tflsp.edit.shape_edits import ShapeEdits, find_shape_edits
from tflsp.edit.signature_functions import is_rebuilt
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR, NodeFacts
from tflsp.graph.model import Graph, Model
from tflsp.graph.node_building import changed
from tflsp.graph.op_kinds import CONTROL_FLOW_OPS, INPUT_OPS
from tflsp.graph.tensors import (
    Shape,
    TensorType,
    dtype_name,
    element_count,
    merge_shapes,
    shape_from_proto,
    shape_to_proto,
    shapes_agree,
)
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos

if TYPE_CHECKING:
    from tflsp.edit.body import BodyEditor
    from tflsp.edit.editor import GraphEditor

_INPUT_SHAPES_ATTR = "_input_shapes"


def refresh_recorded_shapes(editor: GraphEditor, edits: ShapeEdits) -> list[str]:
    """Rewrite the stale records, and return a line on each kind that was."""
    edited, moved = [node for node in edits.nodes if node.source], edits.moved
    for node in edited:
        _drop_records_of_lost_outputs(node)
    if editor.engine is None:
        return []
    calls = _Calls(editor)
    suspects = _after_edits(edits, calls)
    if not _has_signatures(editor) and not any(map(_has_record, suspects)):
        return []
    reshaped = [node for node in edited if _is_reshaped_input(node)]
    moved_to = set()
    if moved or len(reshaped) < len(edited):
        # A record that the edit itself removed must not make the shapes seem to differ.
        ignored = suspects.union(*(filter(_has_lost_record, b.changed) for b in editor.bodies))
        before, after = _Shapes(editor, ignored, of_source=True), _Shapes(editor, ignored)
        # A node that the edit broke hides the shapes after it, but does not change them.
        hidden = calls.after(n for n in suspects if after.fails(n) and not before.fails(n))
        reshaped += [n for n in suspects - hidden if _is_reshaped(n, before, after, calls)]
        for use in moved:
            if use.tensor.node not in hidden and _differs(
                before.of(use.source), after.of(use.tensor)
            ):
                reshaped += calls.to(use.tensor.node.body)
                moved_to.add(use.tensor)
    return _refresh(editor, calls.after(reshaped), moved_to) if reshaped or moved_to else []


def misfit_reshapes(editor: GraphEditor, edits: ShapeEdits) -> list[Operation]:
    """Return each `Reshape` whose -1 stood for the batch size, and no longer does.

    It takes any number of elements, so it may split one example into several without a fault.
    """
    # Other edits of a plain graph, such as folding, are spared the inference.
    if editor.engine is None or not (
        _has_signatures(editor) or any(map(_is_reshaped_input, edits.nodes))
    ):
        return []
    targets = {}
    for node in editor.nodes({"Reshape"}):
        tensor = node.input(1)
        sizes = tensor.constant() if tensor and node.source_inputs else None
        if sizes is not None and sizes.ndim == 1 and len(sizes) > 1 and sizes[0] == -1:
            targets[node] = (-1, *map(int, sizes[1:]))
    suspects = _after_edits(edits, _Calls(editor)) if targets else set()
    if suspects.isdisjoint(targets):
        return []
    before, after = _Shapes(editor, (), of_source=True), _Shapes(editor, suspects)
    return [
        node
        for node, target in targets.items()
        if node in suspects
        and _size_of_example(before.of(node.source_inputs[0])) == _size_of_example(target)
        and _size_of_example(after.of(node.inputs[0])) not in (None, _size_of_example(target))
    ]


def _size_of_example(shape: Shape) -> int | None:
    return element_count(shape[1:]) if shape else None


def present_shapes(editor: GraphEditor) -> ShapeOf:
    """Infer the graph as it is now, and return a function that gives a tensor's shape.

    The records after an edit are ignored, as they are not refreshed before the commit.
    """
    return _Shapes(editor, _after_edits(find_shape_edits(editor), _Calls(editor))).of


def shapes_through_loops(editor: GraphEditor) -> ShapeOf:
    """Like `present_shapes`, after refreshing what the branches and loops after an edit declare."""
    suspects = _after_edits(find_shape_edits(editor), _Calls(editor))
    refresh_declared_shapes(suspects, lambda: _Shapes(editor, suspects))
    return _Shapes(editor, suspects).of


def _after_edits(edits: ShapeEdits, calls: _Calls) -> set[Operation]:
    """Return the nodes whose shapes the edits may have changed."""
    edited = [node for node in edits.nodes if node.source]
    returning = {use.tensor.node.body for use in edits.moved if use.usage == "result"}
    return calls.after([*edited, *(call for body in returning for call in calls.to(body))])


def _drop_records_of_lost_outputs(node: Operation) -> None:
    if RECORDED_SHAPES_ATTR in node.attrs and node.source and node.source.op != node.op:
        recorded, count = node.attr(RECORDED_SHAPES_ATTR), len(node.output_ports)
        if count:
            del recorded.list.shape[count:]
            node.update(attrs={RECORDED_SHAPES_ATTR: recorded})


def _has_signatures(editor: GraphEditor) -> bool:
    return editor.source.meta is not None and bool(editor.source.meta.signature_def)


def _has_record(node: Operation) -> bool:
    return (
        RECORDED_SHAPES_ATTR in node.attrs or node.op in CONTROL_FLOW_OPS or node.op == ARGUMENT_OP
    )


def _has_lost_record(node: Operation) -> bool:
    had_record = node.source is not None and RECORDED_SHAPES_ATTR in node.source.attrs
    return had_record and RECORDED_SHAPES_ATTR not in node.attrs


def _is_reshaped_input(node: Operation) -> bool:
    source = node.source
    if source is None or source.op != node.op or node.op not in INPUT_OPS:
        return False
    return bool(source.attr("shape") != node.attr("shape"))


def _is_reshaped(node: Operation, before: _Shapes, after: _Shapes, calls: _Calls) -> bool:
    if node.source is None:
        return False
    pairs = [(tensor, tensor) for tensor in node.outputs]
    if calls.made_by(node) and len(inputs := node.inputs) == len(node.source_inputs):
        pairs += zip(node.source_inputs, inputs, strict=True)
    if any(_differs(before.of(old), after.of(new)) for old, new in pairs):
        return True
    recorded = map(shape_from_proto, node.attr(RECORDED_SHAPES_ATTR).list.shape)
    return any(
        shapes_agree(shape, before.of(tensor)) and not shapes_agree(shape, after.of(tensor))
        for shape, tensor in zip(recorded, node.outputs, strict=False)
    )


def _differs(before: Shape, after: Shape) -> bool:
    """Return False if `after` is the same, or only knows more."""
    return not shapes_agree(before, after) or merge_shapes(before, after) != after


def _refresh(editor: GraphEditor, stale: set[Operation], moved_to: set[Tensor]) -> list[str]:
    nodes = [node for node in editor.nodes() if node in stale]
    lines = []
    refresh_declared_shapes(nodes, lambda: _Shapes(editor, stale))
    if declaring := [node.label for node in nodes if _declares_other_shapes(node)]:
        lines.append(f"refreshed {DECLARED_SHAPES_ATTR} of {counted_names(declaring)}")
    shapes = _Shapes(editor, stale)
    for body in editor.library:
        if not stale.isdisjoint(body.arguments):
            _record_arguments(body.function, [shapes.of(node.output()) for node in body.arguments])
    uses = editor.top_level.external_uses_of("fed") + editor.top_level.external_uses_of("needed")
    tensors = {u.text: u.tensor for u in uses if u.tensor.node in stale or u.tensor in moved_to}
    for key, signature in sorted(editor.meta.signature_def.items() if editor.meta else ()):
        before = deepcopy(signature)
        for info in (*signature.inputs.values(), *signature.outputs.values()):
            if info.name in tensors:
                info.tensor_shape.CopyFrom(shape_to_proto(shapes.of(tensors[info.name])))
        if signature != before:
            lines.append(f"refreshed the shapes of signature {quoted(key)}")
    refreshed = []
    for node in nodes:
        if RECORDED_SHAPES_ATTR in node.attrs:
            outputs = shapes.outputs(node)
            record = None if outputs is None else _shape_list([t.shape for t in outputs])
            refreshed += [node.label] * node.update(attrs={RECORDED_SHAPES_ATTR: record})
    if refreshed:
        lines.append(f"refreshed {RECORDED_SHAPES_ATTR} of {counted_names(refreshed)}")
    return lines


def _declares_other_shapes(node: Operation) -> bool:
    if node.op not in CONTROL_FLOW_OPS or node.source is None:
        return False
    before = node.source.attr(DECLARED_SHAPES_ATTR)
    return before is not None and before != node.attr(DECLARED_SHAPES_ATTR)


def _record_arguments(function: Proto, shapes: Sequence[Shape]) -> None:
    """Write the shapes of a function's arguments where it records them, resources aside."""
    listed = function.attr.get(_INPUT_SHAPES_ATTR)
    for index, shape in enumerate(shapes):
        if dtype_name(function.signature.input_arg[index].type) == "resource":
            continue
        if listed is not None and index < len(listed.list.shape):
            listed.list.shape[index].CopyFrom(shape_to_proto(shape))
        if index in function.arg_attr and RECORDED_SHAPES_ATTR in function.arg_attr[index].attr:
            function.arg_attr[index].attr[RECORDED_SHAPES_ATTR].CopyFrom(_shape_list([shape]))


def _shape_list(shapes: Iterable[Shape]) -> Proto:
    return protos.AttrValue(list={"shape": list(map(shape_to_proto, shapes))})


class _Calls:
    """The edited graph's call graph, in terms of its operations."""

    def __init__(self, editor: GraphEditor) -> None:
        self._callees: dict[Operation, list[BodyEditor]] = {}
        self._callers: dict[BodyEditor, list[Operation]] = {}
        graph = editor.build()[0] if editor.library else editor.source
        editors = dict(zip(graph.bodies, editor.bodies, strict=False))
        for body, caller in editors.items():
            for call in graph.calls.made_in(body):
                if (node := caller.get(call.node.name)) and call.callee in editors:
                    self._callees.setdefault(node, []).append(editors[call.callee])
                    self._callers.setdefault(editors[call.callee], []).append(node)

    def made_by(self, node: Operation) -> list[BodyEditor]:
        return self._callees.get(node, [])

    def to(self, function: BodyEditor) -> list[Operation]:
        return self._callers.get(function, [])

    def after(self, nodes: Iterable[Operation]) -> set[Operation]:
        """Return the nodes and all whose shapes can depend on theirs, also across calls."""
        found: set[Operation] = set()
        entered: set[BodyEditor] = set()
        # Each node comes with whether its inputs may differ, and not only a function's results.
        pending = [(node, True) for node in nodes]
        while pending:
            node, has_new_inputs = pending.pop()
            for callee in self.made_by(node) if has_new_inputs else ():
                if callee not in entered:
                    entered.add(callee)
                    pending += [(inner, True) for inner in (*callee.arguments, *callee.nodes)]
            if node not in found:
                found.add(node)
                pending += [(use.node, True) for use in node.uses]
                if node.body.is_function and node.body not in entered and node.external_uses:
                    pending += [(call, False) for call in self.to(node.body)]
        return found


class _Shapes:
    """The shapes of the edited graph or of its source, inferred without some records."""

    def __init__(
        self, editor: GraphEditor, ignored: Collection[Operation], of_source: bool = False
    ) -> None:
        graph, self._nodes = (editor.source, {}) if of_source else editor.build()[:2]
        sources = {body.source: body for body in editor.bodies if not body.is_copy}
        editors = [sources.get(body) for body in graph.bodies] if of_source else editor.bodies
        self._plain = {
            node: changed(node, attrs={RECORDED_SHAPES_ATTR: None})
            for node in map(self._node, ignored)
            if node is not None
        }
        bodies = [
            self._without_records(
                body, own is not None and any(a in ignored for a in own.arguments)
            )
            for body, own in zip(graph.bodies, editors, strict=True)
        ]
        self._bodies = dict(zip(editors, bodies, strict=True))
        self._graph: Graph = replace(graph, body=bodies[0], library=bodies[1:])
        self._snapshot = analyze(Model(Kind.GRAPH_DEF, [self._graph]), engine=editor.engine)
        if not self._snapshot.facts and self._snapshot.problems:
            raise TflspError(f"shapes cannot be inferred: {'; '.join(self._snapshot.problems)}")

    def outputs(self, node: Operation) -> tuple[TensorType, ...] | None:
        found = self._node(node)
        if found is None:
            return None
        return self._snapshot.outputs(self._graph, self._plain.get(found, found))

    def fails(self, node: Operation) -> bool:
        """Return whether TensorFlow refuses the node, or does not know its op."""
        facts = self._facts(node)
        return facts is not None and (facts.refusal is not None or facts.outputs is None)

    def is_refused(self, node: Operation) -> bool:
        facts = self._facts(node)
        return facts is not None and facts.refusal is not None

    def _facts(self, node: Operation) -> NodeFacts | None:
        found = self._node(node)
        return self._snapshot.facts.get(self._plain.get(found, found)) if found else None

    def of(self, tensor: Tensor) -> Shape:
        node = tensor.node
        if node.op == ARGUMENT_OP and node.body in self._bodies:
            arguments = self._snapshot.arguments.get(self._bodies[node.body])
            index = node.body.source.arguments[node.source_name or ""]
            return arguments[index].shape if arguments else None
        outputs = self.outputs(node) or ()
        return outputs[tensor.port].shape if tensor.port < len(outputs) else None

    def _node(self, node: Operation) -> Node | None:
        return self._nodes.get(node, node.source)

    def _without_records(self, body: Body, of_arguments: bool) -> Body:
        function = body.function
        if is_rebuilt(body):
            # Until the commit builds it again, it would pass the old shapes to what it calls.
            return Body([], function)
        if of_arguments:
            function = deepcopy(function)
            _record_arguments(function, [None] * len(body.arguments))
        nodes = [self._plain.get(node, node) for node in body.nodes]
        return body if nodes == body.nodes and not of_arguments else Body(nodes, function)
