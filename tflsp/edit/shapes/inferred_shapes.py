"""Infers the shapes of a graph that is being edited, and finds those that depend on a node."""

from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace

from tflsp.analysis.analyzer import analyze
from tflsp.analysis.signatures.signature_graph import ARGUMENT_OP
from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation, OperationOwner, Tensor
from tflsp.edit.saved_model.signature_functions import is_rebuilt
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.facts import INPUT_SHAPES_ATTR, RECORDED_SHAPES_ATTR, NodeFacts
from tflsp.graph.model import Graph, Model
from tflsp.graph.node_building import changed
from tflsp.graph.tensors import Shape, TensorType, is_resource, shape_to_proto
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos


class EditedCalls:
    """The edited graph's call graph, in terms of its operations."""

    def __init__(self, editor: GraphEditor) -> None:
        self._callees: dict[Operation, list[BodyEditor]] = {}
        self._callers: dict[OperationOwner, list[Operation]] = {}
        graph = editor.build()[0] if editor.library else editor.source
        editors = dict(zip(graph.bodies, editor.bodies, strict=False))
        for body, caller in editors.items():
            for call in graph.calls.made_in(body):
                if (node := caller.get(call.node.name)) and call.callee in editors:
                    self._callees.setdefault(node, []).append(editors[call.callee])
                    self._callers.setdefault(editors[call.callee], []).append(node)

    def made_by(self, node: Operation) -> list[BodyEditor]:
        return self._callees.get(node, [])

    def to(self, function: OperationOwner) -> list[Operation]:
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


class InferredShapes:
    """The shapes of the edited graph or of its source.

    The shapes that the nodes and arguments in `ignored` record are left out of the inference.
    """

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
            record_arguments(function, [None] * len(body.arguments))
        nodes = [self._plain.get(node, node) for node in body.nodes]
        return body if nodes == body.nodes and not of_arguments else Body(nodes, function)


def record_arguments(function: Proto, shapes: Sequence[Shape]) -> None:
    """Write the shapes of a function's arguments where it records them, resources aside."""
    listed = function.attr.get(INPUT_SHAPES_ATTR)
    for index, shape in enumerate(shapes):
        if is_resource(function.signature.input_arg[index].type):
            continue
        if listed is not None and index < len(listed.list.shape):
            listed.list.shape[index].CopyFrom(shape_to_proto(shape))
        if index in function.arg_attr and RECORDED_SHAPES_ATTR in function.arg_attr[index].attr:
            function.arg_attr[index].attr[RECORDED_SHAPES_ATTR].CopyFrom(shape_list([shape]))


def shape_list(shapes: Iterable[Shape]) -> Proto:
    """Return the value of an attr that lists shapes."""
    return protos.AttrValue(list={"shape": list(map(shape_to_proto, shapes))})
