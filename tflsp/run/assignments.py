"""Nodes that give a variable a fed value, for a graph that is about to be run."""

from tflsp.graph.references import source_name
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto
from tflsp.variables.restores import variable_type


def add_placeholder(graph_def: Proto, tensor: str, dtype: int) -> None:
    node_def = graph_def.node.add(name=source_name(tensor), op="Placeholder")
    node_def.attr["dtype"].type = dtype


def add_assignment(graph_def: Proto, name: str, variable: Node, fed: str) -> None:
    """Running `name` assigns whatever is fed as the new tensor `fed`."""
    dtype = variable_type(variable).dtype
    add_placeholder(graph_def, fed, dtype)
    assign = graph_def.node.add(name=name, input=[variable.name, fed])
    if variable.op == "VarHandleOp":
        assign.op, assign.attr["dtype"].type = "AssignVariableOp", dtype
    else:
        assign.op, assign.attr["T"].type, assign.attr["validate_shape"].b = "Assign", dtype, False
