"""Transforms that replace ops by their predecessors."""

from tflsp.edit.draft import DraftBody
from tflsp.edit.following import replace_tensors
from tflsp.graph import examples
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed, claim_name, new_node
from tflsp.graph.references import Reference, control_inputs, data_inputs
from tflsp.graph.tensors import dtype_number
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import every_node, label, rewrite_chosen

# V3 ops with a second output that V2 lacks, and that output's name.
_FLOWS = {"TensorArrayV3": "flow", "TensorArrayGradV3": "flow_out"}
_USES = ("Write", "Read", "Gather", "Scatter", "Concat", "Split", "Size", "Close")
_ARRAY_OPS = {*_FLOWS, *(f"TensorArray{use}V3" for use in _USES)}


def _backport_concat(job: Job) -> None:
    skipped = []

    def backport(node: Node) -> Node:
        data = data_inputs(node)
        if node.op != "ConcatV2" or not data:
            return node
        axis_type = node.attr("Tidx")
        if axis_type is not None and axis_type.type != dtype_number("DT_INT32"):
            skipped.append(node.name)
            return node
        controls = control_inputs(node)
        inputs = [data[-1], *data[:-1], *controls]
        return changed(node, op="Concat", inputs=inputs, attrs={"Tidx": None})

    job.keeps_shapes = True
    if labels := rewrite_chosen(job, backport):
        job.changed(f"turned {counted_names(labels)} into Concat")
    if skipped:
        job.note(f"kept {counted_names(skipped)}: Concat takes only an int32 axis")
    elif not labels:
        job.note("no node has the op ConcatV2")


def _backport_arrays(job: Job) -> None:
    labels = []
    for body in job.draft.bodies:
        if found := [label(body, node) for node in body.nodes if node.op in _ARRAY_OPS]:
            _backport_arrays_in(job, body)
            labels += found
    if not labels:
        job.note("no node has a TensorArray op of version 3")
        return
    job.changed(f"turned {counted_names(labels)} into version 2")
    arrays = [node for node in every_node(job) if node.op == "TensorArrayV2"]
    if any("identical_element_shapes" in node.attrs for node in arrays):
        job.note(
            "TensorArrayV2 has no attr identical_element_shapes; for a TensorFlow that refuses it,"
            " add remove_attribute(attribute_name=identical_element_shapes)"
        )


def _backport_arrays_in(job: Job, body: DraftBody) -> None:
    taken = set(body.indexed().by_name)
    one = protos.AttrValue(tensor={"dtype": "DT_FLOAT", "tensor_shape": {}, "float_val": [1]})
    nodes = []
    flows = {}
    for node in body.nodes:
        nodes.append(changed(node, op=f"{node.op[:-1]}2") if node.op in _ARRAY_OPS else node)
        if node.op not in _FLOWS:
            continue
        if (recorded := node.attr(RECORDED_SHAPES_ATTR)) is not None:
            del recorded.list.shape[1:]
            nodes[-1] = changed(nodes[-1], attrs={RECORDED_SHAPES_ATTR: recorded})
        # A flow only orders the uses of an array, so any value will do.
        name = claim_name(f"{node.name}/replacement_flow_node", taken)
        attrs = {"dtype": protos.AttrValue(type="DT_FLOAT"), "value": one}
        nodes.append(new_node(name, "Const", attrs=attrs))
        if body.in_function:
            flows[Reference(node.name, output=_FLOWS[node.op])] = f"{name}:output:0"
        else:
            flows[Reference(node.name, 1)] = name
    body.nodes = nodes
    replace_tensors(job.draft, body, flows)


BACKPORT_CONCATV2 = Transform(
    "backport_concatv2",
    "Replace ConcatV2 by Concat, which takes the axis first.",
    _backport_concat,
    Example(
        "backport_concatv2",
        examples.placeholder("x")
        + examples.constant("axis", "0", dtype="DT_INT32")
        + examples.node(
            "y", "ConcatV2", "x", "x", "axis", N="i: 2", T=examples.FLOAT, Tidx="type: DT_INT32"
        ),
    ),
)
BACKPORT_TENSOR_ARRAY_V3 = Transform(
    "backport_tensor_array_v3",
    "Replace the TensorArray ops of version 3 by those of version 2.",
    _backport_arrays,
    Example(
        "backport_tensor_array_v3",
        examples.constant("size", "4", dtype="DT_INT32")
        + examples.node("array", "TensorArrayV3", "size", dtype=examples.FLOAT)
        + examples.node("length", "TensorArraySizeV3", "array", "array:1"),
    ),
    details="A constant stands in for the `flow` output, which version 2 lacks. TensorFlow refuses"
    " version 2 in a graph whose `versions.producer` is 26 or more; lower it for the old runtime.",
)
