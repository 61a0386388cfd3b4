"""Refreshes the `output_shapes` that branches and loops declare.

TensorFlow trusts them, and does not look into the functions, so they are worked out here.
"""

from collections.abc import Callable, Iterable, Sequence

from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation, Tensor
from tflsp.edit.shapes.inferred_shapes import InferredShapes, shape_list
from tflsp.graph.op_kinds import CONTROL_FLOW_OPS, WHILE_OPS
from tflsp.graph.tensors import Shape, common_shape, shape_from_proto

DECLARED_SHAPES_ATTR = "output_shapes"
# A round infers the graph once, and takes the shapes one branch or loop further.
_MOST_ROUNDS = 24

ShapeOf = Callable[[Tensor], Shape]


def refresh_declared_shapes(
    editor: GraphEditor, nodes: Iterable[Operation], infer: Callable[[], InferredShapes]
) -> None:
    """Declare what the branches and loops among `nodes` give now. `infer` infers the graph.

    A branch gives what its functions have in common. A loop is first taken to keep the shapes that
    enter it, and then each size that its body changes becomes unknown.
    """
    unsized = {
        node: [shape and (-1,) * len(shape) for shape in _declared(node)]
        for node in nodes
        if node.op in CONTROL_FLOW_OPS and _declared(node)
    }
    if not unsized:
        return
    for node, shapes in unsized.items():
        _declare(node, shapes)
    loops = [node for node in unsized if node.op in WHILE_OPS]
    entering: dict[Operation, list[Shape]] = {}
    for _ in range(_MOST_ROUNDS):
        inferred = infer()
        shape_of, is_changed = inferred.of, False
        for node, fallback in unsized.items():
            if node.op not in WHILE_OPS:
                results = _results(editor, node.called_functions, shape_of)
                is_changed |= _declare(node, _common(results, fallback))
            elif (shapes := list(map(shape_of, node.inputs))) != entering.get(node):
                entering[node] = shapes
                is_changed |= _declare(node, _common([shapes], fallback))
        # Only now do the bodies' results follow from what the loops declare.
        for node in () if is_changed else loops:
            # Unknown sizes would hide that the loop cannot take the shapes that enter it.
            functions = editor.functions_named(node.called_functions)
            if not any(inferred.is_refused(inner) for body in functions for inner in body.nodes):
                results = _results(editor, [node.attr("body").func.name], shape_of)
                is_changed |= _declare(node, _common([_declared(node), *results], unsized[node]))
        if not is_changed:
            return
    # A loop's shapes are a guess until its body has confirmed them.
    for node in unsized if loops else ():
        _declare(node, unsized[node])


def _declared(node: Operation) -> list[Shape]:
    return list(map(shape_from_proto, node.attr(DECLARED_SHAPES_ATTR).list.shape))


def _declare(node: Operation, shapes: list[Shape]) -> bool:
    if shapes == _declared(node):
        return False
    return node.update(attrs={DECLARED_SHAPES_ATTR: shape_list(shapes)})


def _results(editor: GraphEditor, names: Sequence[str], shape_of: ShapeOf) -> list[list[Shape]]:
    functions = editor.functions_named(names)
    return [[shape_of(tensor) if tensor else None for tensor in body.results] for body in functions]


def _common(rows: list[list[Shape]], fallback: list[Shape]) -> list[Shape]:
    """Return for each output the shape that fits all rows, or its fallback if one is not known."""
    if not rows or any(len(row) != len(fallback) for row in rows):
        return fallback
    return [
        otherwise if None in shapes else common_shape(shapes)
        for otherwise, *shapes in zip(fallback, *rows, strict=True)
    ]
