"""`set_input_shape`: gives an input another shape. The editor refreshes the shapes after it."""

from dataclasses import dataclass

from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.op_kinds import (
    INPUT_OPS,
)
from tflsp.graph.tensors import (
    format_shape,
    shape_to_proto,
)
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.transforms.arguments import (
    GivenShape,
    argument,
)
from tflsp.transforms.definition import Context, Example, Transform


@dataclass(frozen=True)
class _Arguments:
    name: list[str] = argument("the placeholder; by default the given inputs, or the only one")
    shape: list[GivenShape] = argument(
        'one for each name, such as `"-1,224,224,3"`; `""` is a scalar, `"*"` any rank',
        required=True,
    )


def _set_input_shape(context: Context, arguments: _Arguments) -> None:
    editor = context.editor
    placeholders = list(editor.top_level.with_op({"Placeholder"}))
    nodes = [editor.top_level.require(name) for name in arguments.name]
    nodes = nodes or [tensor.node for tensor in editor.inputs] or placeholders
    if len(nodes) != len(arguments.shape):
        present = counted_names([node.name for node in placeholders], "placeholder")
        raise TflspError(f"give a name for each shape; the graph has {present}")
    for node, (shape,) in zip(nodes, arguments.shape, strict=True):
        if node.op not in INPUT_OPS:
            raise TflspError(
                f"{quoted(node.name)} has the op {quoted(node.op)} and is no placeholder;"
                " strip_unused_nodes makes it one"
            )
        if node.update(attrs={"shape": shape_to_proto(shape)}):
            context.changed(f"set the shape of {quoted(node.name)} to {format_shape(shape)}")
    meta = editor.source.meta
    if not context.report.changes:
        context.note("the input has that shape already")
    if GivenShape(()) in arguments.shape and editor.source.producer <= 21:
        context.note("under a versions.producer of 21 or less, an empty shape means an unknown one")
    if context.report.changes and meta and meta.object_graph_def.concrete_functions:
        context.note(
            "the signatures take the new shape, but the loaded object's own methods may now refuse"
            " every input; export the model again if you call those"
        )


SET_INPUT_SHAPE = Transform(
    "set_input_shape",
    "Give a placeholder another shape, and refresh the shapes that are recorded after it.",
    _set_input_shape,
    _Arguments,
    Example(
        'set_input_shape(name=x, shape="-1,3")',
        examples.placeholder("x", 32, 3)
        + examples.node(
            "y", "Relu", "x", T=examples.FLOAT, _output_shapes=f"list {{ {examples.shape(32, 3)} }}"
        ),
    ),
    details="`_output_shapes` and the shapes in signatures follow, also inside called functions."
    " The sizes that an `If` or a `While` declares become unknown."
    " A size that a constant fixes, as in a `Reshape`, stays; a conflict is a new error.",
)
