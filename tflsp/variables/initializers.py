"""Which node gives a variable its first value."""

import re

from tflsp.graph.body import Body
from tflsp.graph.op_kinds import ASSIGN_OPS
from tflsp.syntax.nodes import Node

_INIT_OP = re.compile(r"(.*/)?init(_\d+)?(/NoOp(_\d+)?)?")


def initializer_of(body: Body, variable: Node) -> Node | None:
    """Return the assignment that `tf.Variable` made, or else one that an `init` op runs."""
    assignments = [
        node
        for node in body.consumers(variable.name)
        if node.op in ASSIGN_OPS
        and len(node.inputs) > 1
        and body.producer(node.inputs[0]) is variable
    ]
    for node in assignments:
        if node.name == f"{variable.name}/Assign":
            return node
    for node in assignments:
        if any(_INIT_OP.fullmatch(user.name) for user in body.users.get(node.name, ())):
            return node
    return None
