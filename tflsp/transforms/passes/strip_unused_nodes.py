"""`strip_unused_nodes`: keeps what lies between the inputs and the outputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tflsp.edit.following import captured_constants, replace_tensors
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.node_building import claim_name, new_node
from tflsp.graph.order import dependency_order
from tflsp.graph.references import Reference, parse_reference, source_name
from tflsp.graph.tensors import TensorType, base_dtype, dtype_number, shape_to_proto
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.arguments import Argument, dtype, shape
from tflsp.transforms.definition import Example, Job, Transform


def _strip_unused(job: Job) -> None:
    body = job.draft.body
    index = body.indexed()
    inputs = dict.fromkeys(index.by_name[source_name(spelling)] for spelling in job.inputs)
    outputs = [index.by_name[source_name(spelling)] for spelling in job.outputs]

    def sources(node: Node) -> Iterator[Node]:
        return filter(None, map(index.producer, () if node in inputs else node.inputs))

    needed = set(dependency_order(outputs, sources)[0])
    if idle := [node.name for node in inputs if node not in needed]:
        job.note(f"the outputs do not need {counted_names(idle, 'input')}")
    needed.update(inputs, filter(None, map(index.by_name.get, captured_constants(job.draft.meta))))
    consumed = [spelling for node in needed.difference(inputs) for spelling in node.inputs]
    cut = [node for node in inputs if node.op != "Placeholder"]
    stand_ins, moves = _placeholders(job, cut, [*consumed, *job.inputs, *job.outputs])
    unused = [node.name for node in body.nodes if node not in needed]
    body.nodes = [new for n in body.nodes if n in needed for new in stand_ins.get(n, [n])]
    if moves:
        replace_tensors(job.draft, body, moves)
        job.given_inputs = [moves.get(parse_reference(name), name) for name in job.given_inputs]
        job.given_outputs = [moves.get(parse_reference(name), name) for name in job.given_outputs]
    if unused:
        job.changed(f"removed {counted_names(unused)}")
    elif not cut:
        job.note("the outputs need every node")
    fed = [n.name for n in index.nodes if n in needed and n not in inputs and n.op == "Placeholder"]
    if fed and inputs:
        job.note(f"the outputs also need {counted_names(fed, 'placeholder')}")


def _placeholders(
    job: Job, cut: Sequence[Node], uses: Sequence[str]
) -> tuple[dict[Node, list[Node]], dict[Reference, str]]:
    """A placeholder for each used output of the nodes, and the tensors whose name that changes."""
    names = [node.name for node in cut]
    dtypes, shapes = _chosen(job, "type", names), _chosen(job, "shape", names)
    job.keeps_shapes = not dtypes and not shapes
    is_stated = all(name in dtypes and name in shapes for name in names)
    snapshot = None if is_stated else job.snapshot()
    ports = defaultdict(set)
    for reference in map(parse_reference, uses if cut else ()):
        if not reference.is_control:
            ports[reference.node].add(reference.port)
    taken = set(job.draft.body.indexed().by_name)
    stand_ins: dict[Node, list[Node]] = {node: [] for node in cut}
    moves = {}
    for node, made in stand_ins.items():
        known = (snapshot and snapshot.outputs(snapshot.model.graphs[0], node)) or ()
        for port in sorted(ports[node.name] or [0]):
            name = claim_name(f"{node.name}_{port}", taken) if made else node.name
            inferred = known[port] if port < len(known) else TensorType()
            kind = dtypes.get(node.name, base_dtype(inferred.dtype))
            if not kind:
                job.note(f"the dtype of {quoted(name)} is not known, so it is float; type= sets it")
            tensor = TensorType(
                kind or dtype_number("DT_FLOAT"), shapes.get(node.name, inferred.shape)
            )
            attrs = {
                "dtype": protos.AttrValue(type=tensor.dtype),
                "shape": protos.AttrValue(shape=shape_to_proto(tensor.shape)),
            }
            made.append(new_node(name, "Placeholder", attrs=attrs))
            origin = f" for {quoted(f'{node.name}:{port}')}" if port else ""
            job.changed(f"made {quoted(name)} a {tensor} input{origin}")
            if port:
                moves[Reference(node.name, port)] = name
    return stand_ins, moves


def _chosen(job: Job, aspect: str, cut: Sequence[str]) -> dict[str, Any]:
    """The `type` or the `shape` that the arguments give each new input."""
    names, values = (
        list(map(source_name, job.arguments["name"])),
        job.arguments[f"{aspect}_for_name"],
    )
    if values and len(values) != len(names):
        raise TflspError(f"give one {aspect}_for_name for each name, or none at all")
    given = list(map(source_name, job.inputs))
    for name in names if values else ():
        if name not in given:
            job.note(f"name {quoted(name)} is none of the inputs{did_you_mean(name, given)}")
    everywhere = job.arguments[aspect]
    chosen = {} if everywhere is None else dict.fromkeys(given, everywhere)
    chosen.update(zip(names, values, strict=False))
    if kept := [name for name in given if name in chosen and name not in cut]:
        remedy = "; set_input_shape changes it" if aspect == "shape" else ""
        job.note(f"kept the {aspect} of {counted_names(kept, 'existing placeholder')}{remedy}")
    if aspect == "shape":
        chosen = {name: stated.sizes for name, stated in chosen.items()}
    return {name: chosen[name] for name in cut if name in chosen}


STRIP_UNUSED_NODES = Transform(
    "strip_unused_nodes",
    "Keep only what the outputs need, and make each input a placeholder.",
    _strip_unused,
    Example(
        "strip_unused_nodes",
        examples.placeholder("raw", -1, 3)
        + examples.node("image", "Abs", "raw", T=examples.FLOAT)
        + examples.node("y", "Relu", "image", T=examples.FLOAT)
        + examples.node("loss", "L2Loss", "y", T=examples.FLOAT),
        ("image",),
        ("y",),
    ),
    (
        Argument("type", "the dtype of every new input, such as `float` or `int32`", dtype),
        Argument("shape", 'the shape of every new input, such as `"-1,224,224,3"`', shape),
        Argument("name", "an input that the next two describe", repeated=True),
        Argument("type_for_name", "its dtype", dtype, repeated=True),
        Argument("shape_for_name", "its shape", shape, repeated=True),
    ),
    details="A new input has the inferred dtype and shape unless arguments give them. If several"
    " outputs of an input are used, the first takes its name and the others `name_1`, `name_2` and"
    " so on. The function library stays, and so do the constants that a SavedModel's objects"
    " hold.",
    needs_outputs=True,
)
