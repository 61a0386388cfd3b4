"""`set_input_shape`: gives an input another shape, and refreshes the shapes recorded after it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tflsp.analysis.function_arguments import calls_in
from tflsp.edit.draft import Draft, DraftBody
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed
from tflsp.graph.op_kinds import CASE_OPS, IF_OPS, INPUT_OPS, WHILE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.references import source_name
from tflsp.graph.tensors import Shape, TensorType, dtype_number, format_shape, shape_to_proto
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.equality import canonical
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos
from tflsp.transforms.arguments import Argument, shape
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import label

_CONTROL_FLOW = IF_OPS | CASE_OPS | WHILE_OPS
_INPUT_SHAPES_ATTR = "_input_shapes"
_DECLARED_SHAPES_ATTR = "output_shapes"


def _set_input_shape(job: Job) -> None:
    body = job.draft.body
    shapes = _wanted_shapes(job)
    for node in body.rewrite(lambda node: _reshaped(node, shapes)):
        job.changed(f"set the shape of {quoted(node.name)} to {format_shape(shapes[node.name])}")
    if not job.report.changes:
        job.note("the input has that shape already")
    if () in shapes.values() and job.draft.source.producer <= 21:
        job.note("under a versions.producer of 21 or less, an empty shape means an unknown one")
    affected = _affected(job.draft, shapes)
    loosened = []
    for part, names in zip(job.draft.bodies, affected, strict=True):
        nodes = {node: _loosened(node) for node in part.nodes if node.name in names}
        loosened += [label(part, new) for old, new in nodes.items() if new is not old]
        part.nodes = [nodes.get(node, node) for node in part.nodes]
    if loosened:
        job.changed(
            f"made the sizes in {_DECLARED_SHAPES_ATTR} of {counted_names(loosened)} unknown"
        )
    if job.report.changes and job.draft.meta and job.draft.meta.object_graph_def.concrete_functions:
        job.note(
            "the signatures take the new shape, but the loaded object's own methods may now refuse"
            " every input; export the model again if you call those"
        )
    if refreshed := _refresh(job, affected):
        job.changed(f"refreshed {RECORDED_SHAPES_ATTR} of {counted_names(refreshed)}")


def _wanted_shapes(job: Job) -> dict[str, Shape]:
    nodes = job.draft.body.indexed().by_name
    placeholders = [name for name, node in nodes.items() if node.op == "Placeholder"]
    names = list(map(source_name, job.arguments["name"] or job.inputs)) or placeholders
    shapes = [stated.sizes for stated in job.arguments["shape"]]
    if len(names) != len(shapes):
        present = counted_names(placeholders, "placeholder")
        raise TflspError(f"give a name for each shape; the graph has {present}")
    for name in names:
        if name not in nodes:
            raise TflspError(f"no node is named {quoted(name)}{did_you_mean(name, nodes)}")
        if nodes[name].op not in INPUT_OPS:
            raise TflspError(
                f"{quoted(name)} has the op {quoted(nodes[name].op)} and is no placeholder;"
                " strip_unused_nodes makes it one"
            )
    return dict(zip(names, shapes, strict=True))


def _reshaped(node: Node, shapes: dict[str, Shape]) -> Node:
    if node.name not in shapes:
        return node
    return changed(node, attrs={"shape": protos.AttrValue(shape=shape_to_proto(shapes[node.name]))})


def _refresh(job: Job, affected: list[set[str]]) -> list[str]:
    """Infer on a copy without the records that may be stale, and write the outcome into them."""
    draft, trial = job.draft, job.draft.copy()
    for body, names in zip(trial.bodies, affected, strict=True):
        _record(body, dict.fromkeys(names))
        if names and body.function is not None:
            _record_arguments(
                body.function, [TensorType()] * len(body.function.signature.input_arg)
            )
    snapshot = replace(job, draft=trial).snapshot()
    if not snapshot.facts:
        raise TflspError(f"shapes cannot be inferred: {'; '.join(snapshot.problems)}")
    graph = snapshot.model.graphs[0]
    refreshed = []
    for body, inferred, names in zip(draft.bodies, graph.bodies, affected, strict=True):
        records = {
            node.name: snapshot.outputs(graph, inferred.by_name[node.name])
            for node in body.nodes
            if node.name in names and RECORDED_SHAPES_ATTR in node.attrs
        }
        refreshed += [label(body, node) for node in _record(body, records)]
        if names and inferred in snapshot.arguments:
            _record_arguments(body.function, snapshot.arguments[inferred])
    signatures = {} if draft.meta is None else draft.meta.signature_def
    for key in sorted(signatures):
        signature = signatures[key]
        before = canonical(signature)
        for info in (*signature.inputs.values(), *signature.outputs.values()):
            if source_name(info.name) in affected[0]:
                tensor = snapshot.input_type(graph, graph.body, info.name) or TensorType()
                info.tensor_shape.CopyFrom(shape_to_proto(tensor.shape))
        if canonical(signature) != before:
            job.changed(f"refreshed the shapes of signature {quoted(key)}")
    return refreshed


def _affected(draft: Draft, inputs: Iterable[str]) -> list[set[str]]:
    """For each body, the nodes after the inputs; in a function that those call, every node."""
    graph = draft.graph()
    top = graph.body
    after = dependency_order((top.by_name[name] for name in inputs), lambda n: _readers(top, n))[0]
    reached = set(after)
    called = [callee for node, callee in calls_in(graph, top) if node in reached]
    functions = set(dependency_order(called, lambda f: (c for _, c in calls_in(graph, f)))[0])
    inside = [set(body.by_name) if body in functions else set() for body in graph.library]
    return [{node.name for node in after}, *inside]


def _readers(body: Body, node: Node) -> list[Node]:
    return body.users.get(node.name, [])


def _loosened(node: Node) -> Node:
    """TensorFlow trusts the sizes that a branch or a loop declares, and cannot infer them."""
    declared = node.attr(_DECLARED_SHAPES_ATTR) if node.op in _CONTROL_FLOW else None
    if declared is None:
        return node
    for dimension in (dim for stated in declared.list.shape for dim in stated.dim):
        dimension.size = -1
    return changed(node, attrs={_DECLARED_SHAPES_ATTR: declared})


def _record(body: DraftBody, outputs: Mapping[str, Sequence[TensorType] | None]) -> list[Node]:
    """None removes the record."""

    def record(node: Node) -> Node:
        if node.name not in outputs:
            return node
        tensors = outputs[node.name]
        value = None if tensors is None else _shape_list(tensors)
        return changed(node, attrs={RECORDED_SHAPES_ATTR: value})

    return body.rewrite(record) if outputs else []


def _record_arguments(function: Proto, tensors: Sequence[TensorType]) -> None:
    """Only where a record exists. A resource's is not about the inputs."""
    records = (
        function.attr[_INPUT_SHAPES_ATTR].list.shape if _INPUT_SHAPES_ATTR in function.attr else []
    )
    for index, tensor in enumerate(tensors):
        if function.signature.input_arg[index].type == dtype_number("DT_RESOURCE"):
            continue
        if index < len(records):
            records[index].CopyFrom(shape_to_proto(tensor.shape))
        if index in function.arg_attr and RECORDED_SHAPES_ATTR in function.arg_attr[index].attr:
            function.arg_attr[index].attr[RECORDED_SHAPES_ATTR].CopyFrom(_shape_list([tensor]))


def _shape_list(tensors: Sequence[TensorType]) -> Proto:
    return protos.AttrValue(list={"shape": [shape_to_proto(tensor.shape) for tensor in tensors]})


SET_INPUT_SHAPE = Transform(
    "set_input_shape",
    "Give a placeholder another shape, and refresh the shapes that are recorded after it.",
    _set_input_shape,
    Example(
        'set_input_shape(name=x, shape="-1,3")',
        examples.placeholder("x", 32, 3)
        + examples.node(
            "y", "Relu", "x", T=examples.FLOAT, _output_shapes=f"list {{ {examples.shape(32, 3)} }}"
        ),
    ),
    (
        Argument(
            "name", "the placeholder; by default the given inputs, or the only one", repeated=True
        ),
        Argument(
            "shape",
            'one for each name, such as `"-1,224,224,3"`; `""` is a scalar, `"*"` any rank',
            shape,
            required=True,
            repeated=True,
        ),
    ),
    details="`_output_shapes` and the shapes in signatures follow, also inside called functions."
    " The sizes that an `If` or a `While` declares become unknown."
    " A size that a constant fixes, as in a `Reshape`, stays; a conflict is a new error.",
)
