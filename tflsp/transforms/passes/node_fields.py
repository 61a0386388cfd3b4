"""Transforms of a node's op, device and control inputs."""

from tflsp.graph import examples
from tflsp.graph.node_building import changed
from tflsp.graph.references import data_inputs
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.transforms.arguments import Argument, boolean, non_empty
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import NARROWING, note_absent_ops, rewrite_chosen

_BRANCHING = ("Switch", "RefSwitch")


def _rename_op(job: Job) -> None:
    old, new = job.arguments["old_op_name"], job.arguments["new_op_name"]
    if labels := rewrite_chosen(
        job, lambda node: changed(node, op=new) if node.op == old else node
    ):
        job.changed(f"changed op {quoted(old)} to {quoted(new)} on {counted_names(labels)}")
    elif old == new:
        job.note("the old and the new op are the same")
    elif not note_absent_ops(job, [old]):
        job.note(f"no chosen node has the op {quoted(old)}")


def _set_device(job: Job) -> None:
    device, if_default = job.arguments["device"], job.arguments["if_default"]

    def place(node: Node) -> Node:
        return node if if_default and node.device else changed(node, device=device)

    job.keeps_shapes = True
    if labels := rewrite_chosen(job, place):
        job.changed(f"set the device of {counted_names(labels)} to {quoted(device)}")
    else:
        job.note(f"every node has {'a' if if_default else 'that'} device already")


def _remove_device(job: Job) -> None:
    job.keeps_shapes = True
    if labels := rewrite_chosen(job, lambda node: changed(node, device="")):
        job.changed(f"removed the device of {counted_names(labels)}")
    else:
        job.note("no node has a device")


def _remove_control_dependencies(job: Job) -> None:
    def strip(node: Node) -> Node:
        return changed(node, inputs=data_inputs(node))

    job.keeps_shapes = True
    if labels := rewrite_chosen(job, strip):
        job.changed(f"removed the control inputs of {counted_names(labels)}")
        if any(node.op in _BRANCHING for body in job.draft.bodies for node in body.nodes):
            job.note("loops and conditionals rely on control inputs, and may no longer run")
    else:
        job.note("no node has a control input")


_X = examples.placeholder("x")

RENAME_OP = Transform(
    "rename_op",
    "Change the op of nodes, and keep their inputs and attrs.",
    _rename_op,
    Example(
        "rename_op(old_op_name=Relu6, new_op_name=Relu)",
        _X + examples.node("y", "Relu6", "x", T=examples.FLOAT),
    ),
    (
        Argument("old_op_name", "the present op", required=True),
        Argument("new_op_name", "the new op", non_empty, required=True),
        *NARROWING,
    ),
)
SET_DEVICE = Transform(
    "set_device",
    "Place nodes on a device.",
    _set_device,
    Example(
        'set_device(device="/device:CPU:0", if_default=true)',
        _X + examples.node("y", "Relu", "x", device="/device:GPU:0", T=examples.FLOAT),
    ),
    (
        Argument("device", 'such as `"/device:CPU:0"`, in double quotes', required=True),
        Argument("if_default", "only nodes that have no device yet", boolean, "false"),
        *NARROWING,
    ),
)
REMOVE_DEVICE = Transform(
    "remove_device",
    "Let TensorFlow choose the device of nodes.",
    _remove_device,
    Example(
        "remove_device",
        _X + examples.node("y", "Relu", "x", device="/device:GPU:0", T=examples.FLOAT),
    ),
    NARROWING,
)
REMOVE_CONTROL_DEPENDENCIES = Transform(
    "remove_control_dependencies",
    "Delete every control input.",
    _remove_control_dependencies,
    Example(
        "remove_control_dependencies",
        _X
        + examples.node("checks", "NoOp")
        + examples.node("y", "Relu", "x", "^checks", T=examples.FLOAT),
    ),
    details="Updates, assertions, and the constants of `cond` and `while_loop` rely on control"
    " inputs, so this is for plain inference graphs.",
)
