"""Checks a constant's data against its dtype and shape."""

import re
from collections.abc import Iterator
from functools import partial

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Severity
from tflsp.checks.edits import rewrite
from tflsp.checks.rule import Cache, NodeCheck, Rule, RuleExample
from tflsp.checks.scope import Scope
from tflsp.graph import examples
from tflsp.graph.places import Step, attr_value_of
from tflsp.graph.tensors import (
    NUMBER_STORAGE,
    TensorType,
    dtype_name,
    element_count,
    shape_from_proto,
)
from tflsp.support.wording import how_many
from tflsp.syntax.nodes import Attr, Node
from tflsp.syntax.schema import is_repeated, protos


def check_constant(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    """Report a constant whose data does not fit."""
    attr = node.attrs.get("value") if node.op == "Const" else None
    if attr is None or scope.snapshot.ops is None:
        return
    try:
        problem = _data_problem(attr)
    except ValueError as error:
        place = attr_value_of(node, "value", "tensor", "tensor_content")
        yield Diagnostic("syntax", "error", str(error), place)
        return
    if problem is not None:
        severity, words, step = problem
        place = attr_value_of(node, "value", "tensor", step)
        yield Diagnostic("tensor-value", severity, f"constant {scope.name(node)} {words}", place)
    if dtypes := _differing_dtypes(node):
        declared = dtype_name(dtypes[0])
        held = f"is {dtype_name(dtypes[1])}" if dtypes[1] else "has no dtype"
        # Only running the constant fails, so one that nothing uses does no harm.
        yield Diagnostic(
            "tensor-value",
            "error" if node.name in scope.body.users else "warning",
            f"constant {scope.name(node)} has the dtype attr {declared}, but its tensor {held}",
            attr_value_of(node, "dtype", "type"),
            fixes=partial(_declare, node, dtypes[1]),
        )


def is_faulty_constant(node: Node) -> bool:
    """Return whether a node is a constant with an error, for which no consumer is to blame."""
    if node.op != "Const" or "value" not in node.attrs:
        return False
    attr = node.attrs["value"]
    problem = None if attr.has_large_tensor else _data_problem(attr)
    return bool(_differing_dtypes(node)) or (problem is not None and problem[0] == "error")


def _differing_dtypes(node: Node) -> tuple[int, int] | None:
    declared, value = node.attr("dtype"), node.attr("value")
    if declared is None or value is None or not declared.type or not value.HasField("tensor"):
        return None
    return None if declared.type == value.tensor.dtype else (declared.type, value.tensor.dtype)


def _data_problem(attr: Attr) -> tuple[Severity, str, Step] | None:
    tensor = attr.without_tensor_data.tensor
    sizes = {
        field.name: len(data)
        for field, data in tensor.ListFields()
        if is_repeated(field) or field.name == "tensor_content"
    }
    for name, size in attr.tensor_data_sizes.items():
        sizes[name] = sizes.get(name, 0) + size
    shape = shape_from_proto(tensor.tensor_shape) or ()
    declared, elements = TensorType(tensor.dtype, shape), element_count(shape)
    if elements is None:
        return "error", f"is {declared}, but each of its dimensions must be known", "tensor_shape"
    dtype = dtype_name(tensor.dtype)
    if (dtype != "string" and dtype not in NUMBER_STORAGE) or not elements:
        return None
    if content := sizes.get("tensor_content"):
        bits = re.search(r"\d+", dtype)
        needed = elements * (int(bits[0]) // 8 if bits else 1)
        if content == needed or dtype == "string":
            return None
        words = f"is {declared}, which takes {how_many(needed, 'byte')}, but holds {content}"
        return "error", words, "tensor_content"
    field = "string_val" if dtype == "string" else NUMBER_STORAGE[dtype][0]
    per_element = 2 if dtype.startswith("complex") else 1
    if sizes.get(field, 0) > elements * per_element:
        words = f"is {declared}, which takes {how_many(elements * per_element, 'value')}"
        return "error", f"{words}, but holds {sizes[field]}", "tensor_shape"
    if sizes and field not in sizes:
        other = next(iter(sizes))
        return "warning", f"is {dtype}, so its {other} is read as zeros; use {field}", other
    return None


def _declare(node: Node, dtype: int, snapshot: Snapshot) -> list[Fix]:
    if not dtype:
        return []
    edits = rewrite(snapshot, node, attrs={"dtype": protos.AttrValue(type=dtype)})
    return [Fix(f"Set dtype to {dtype_name(dtype)}", edits)]


TENSOR_VALUE = Rule(
    code="tensor-value",
    severity="error; warning where it does no harm at run time",
    meaning="A constant's data does not fit its shape or its dtype. Fewer values than elements"
    " are fine: the last one repeats.",
    way_out="Correct the shape, the dtype or the data.",
    example=RuleExample(examples.constant("c", "1, 2, 3", 2, dtype="DT_INT32")),
    checks=(NodeCheck(check_constant, Cache.OP_AND_TYPES),),
)
