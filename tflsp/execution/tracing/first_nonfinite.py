"""Finds where the NaN or infinity in an output began, by following it back through a trace."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from tflsp.analysis.signatures.signature_graph import InlinedNode, InlinedTensor, SignatureGraph
from tflsp.execution.tracing.trace import Trace, TracedTensor, assigned_values
from tflsp.execution.tracing.walking_back import first_causes, round_clause, sources_of
from tflsp.graph.op_kinds import ENTER_OPS, MERGE_OPS, NEXT_ITERATION_OPS, VALUE_OPS
from tflsp.graph.statistics import Statistics
from tflsp.graph.tensors import dtype_name
from tflsp.saved_model.debug_info import Frame, python_frames

_PASSING_OP = re.compile(r"(Ref)?(Identity|Enter|Exit|Switch|Merge|NextIteration)|IdentityN|_Arg")
# Their float output only orders the ops of a TensorArray.
_TENSOR_ARRAY_FLOW = re.compile(r"TensorArray(Write|Scatter|Split|Unpack)?(V\d)?")
_VARIABLE_READERS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd")
_TAKES_EXTREME = re.compile("Max|Min")
_ROOT_OF_LARGEST = {"float16": 2.0**8, "bfloat16": 2.0**64, "float32": 2.0**64, "float64": 2.0**512}
_DIVISIONS = ("Div", "RealDiv", "FloorDiv", "FloorMod", "Mod", "Xdivy", "Reciprocal", "Inv")


@dataclass(frozen=True)
class FirstNonfinite:
    """The node that made a NaN or infinity from finite inputs, or that holds one.

    `result` and `inputs` are as they were at that moment: in a loop, in the `round` that is
    counted from 0. `source` is the Python line that made the node, if the model says.
    """

    node: InlinedNode
    kind: Literal["op", "weight", "input"]
    result: TracedTensor
    is_nan: bool
    inputs: list[TracedTensor]
    round: int | None
    cause: str | None
    source: Frame | None = None

    @property
    def title(self) -> str:
        return "first NaN" if self.is_nan else "first infinity"

    @property
    def message(self) -> str:
        node, what = self.node, "NaN" if self.is_nan else "infinity"
        name = node.description
        if self.kind != "op":
            return f"the {self.kind} {name} holds {what}"
        when = round_clause(self.round)
        cause = f": likely {self.cause}" if self.cause else ""
        return f"{node.op} {name} makes {what} from finite inputs{when}{cause}"

    def to_json(self) -> dict[str, object]:
        return {
            **self.node.to_json(),
            "kind": self.kind,
            "round": self.round,
            "cause": self.cause,
            "source": self.source and self.source._asdict(),
            "message": self.message,
            "inputs": [tensor.to_json() for tensor in self.inputs],
        }


def first_nonfinite(graph: SignatureGraph, trace: Trace) -> FirstNonfinite | None:
    """Return the earliest source of the outputs' NaN or infinity; None if they have none."""
    assigned = assigned_values(graph)

    def causes_of(record: int) -> list[int]:
        sources = list(_source_records(graph, trace, record))
        if variable := _variable_read_by(graph, trace.tensor_of(record).node):
            sources += (r for t in assigned.get(variable, ()) for r in _latest(trace, t, record))
        sources = [r for r in sources if not trace.is_finite(r)]
        # A NaN that was there before explains it, and a mask's infinity beside it does not.
        return list(filter(trace.has_nan, sources)) or sources or _hidden_nans(graph, trace, record)

    outputs = filter(None, graph.outputs.values())
    faults = (r for tensor in outputs for r in trace.records_of(tensor) if not trace.is_finite(r))
    beginnings = first_causes(faults, causes_of)
    if not beginnings:
        return None
    # Independent nodes run in any order, so the graph's order chooses among them.
    order = graph.position
    first = min(beginnings, key=lambda r: (_round(trace, r), order[trace.tensor_of(r).node]))
    found = _finding(graph, trace, first)
    frames = python_frames(graph.snapshot.model, graph.graph, found.node.body, found.node.node)
    return replace(found, source=next(iter(frames), None))


def _hidden_nans(graph: SignatureGraph, trace: Trace, record: int) -> list[int]:
    """Return the records of NaN that became the huge finite values on which a record overflowed.

    `MaxPool` ignores NaN, so a window of nothing else gives the lowest value of its dtype.
    """
    found: list[int] = []
    pending, seen = [record], {record}
    while pending:
        current = pending.pop()
        sources = set(_source_records(graph, trace, current)) - seen
        seen |= sources
        if _TAKES_EXTREME.search(trace.tensor_of(current).node.op):
            found += filter(trace.has_nan, sources)
        pending += (r for r in sources if trace.is_finite(r) and _is_huge(trace.at(r)))
    return found


def _is_huge(tensor: TracedTensor) -> bool:
    """Return whether the square of a value would overflow."""
    least, greatest, *_ = tensor.statistics
    limit = _ROOT_OF_LARGEST.get(dtype_name(tensor.type.dtype))
    return limit is not None and max(-(least or 0), greatest or 0) > limit


def _variable_read_by(graph: SignatureGraph, node: InlinedNode) -> InlinedNode | None:
    return graph.variable_of(node.inputs[0]) if node.op in _VARIABLE_READERS else None


def _round(trace: Trace, record: int) -> int:
    """Return how often the record's tensor was computed before."""
    return bisect_left(trace.records_of(trace.tensor_of(record)), record)


def _source_records(graph: SignatureGraph, trace: Trace, record: int) -> Iterator[int]:
    """Yield the records of the values that went into a record's tensor."""
    tensor = trace.tensor_of(record)
    node, latest = tensor.node, []
    for source in sources_of(tensor):
        is_list = dtype_name(graph.type_of(source).dtype) == "variant"
        if is_list or node.op.startswith("TensorArray"):
            for item in _items_in(trace, source):
                earlier = (r for r in trace.records_of(item) if r < record)
                yield from [r for r in earlier if not trace.is_finite(r)][:1]
        else:
            latest += _latest(trace, source, record)
    # Of the values that a branch or a loop may hand on, it is the newest.
    takes_one = node.is_argument or node.op in MERGE_OPS or node.regions
    yield from sorted(latest)[-1:] if takes_one else latest


def _latest(trace: Trace, tensor: InlinedTensor, before: int) -> list[int]:
    """Return a tensor's last record before another record, if it has one."""
    while tensor not in trace and tensor.node.op in ENTER_OPS | NEXT_ITERATION_OPS:
        [tensor] = sources_of(tensor)
    records = trace.records_of(tensor)
    count = bisect_left(records, before)
    return records[count - 1 : count] if count else []


def _items_in(trace: Trace, container: InlinedTensor) -> list[InlinedTensor]:
    """Return the traced tensors that went into a tensor list or a TensorArray."""

    def looked_through(tensor: InlinedTensor) -> list[InlinedTensor]:
        op = tensor.node.op
        hands_on = _PASSING_OP.fullmatch(op) or _TENSOR_ARRAY_FLOW.fullmatch(op)
        return sources_of(tensor) if hands_on or tensor not in trace else []

    return [tensor for tensor in first_causes([container], looked_through) if tensor in trace]


def _finding(graph: SignatureGraph, trace: Trace, record: int) -> FirstNonfinite:
    result, is_nan = trace.at(record), trace.has_nan(record)
    node = result.tensor.node
    if node in graph.input_nodes:
        return FirstNonfinite(node, "input", result, is_nan, [], None, None)
    variable = _variable_read_by(graph, node)
    if variable or node.op in VALUE_OPS:
        return FirstNonfinite(variable or node, "weight", result, is_nan, [], None, None)
    inputs = [trace.at(r) for t in node.inputs if t for r in _latest(trace, t, record)]
    is_in_loop = node.region.is_in_loop or len(trace.records_of(result.tensor)) > 1
    cause = _likely_cause(node.op, [tensor.statistics for tensor in inputs], is_nan)
    number = _round(trace, record) if is_in_loop else None
    return FirstNonfinite(node, "op", result, is_nan, inputs, number, cause)


def _likely_cause(op: str, inputs: list[Statistics], is_nan: bool) -> str | None:
    if op in ("Log", "Log1p", "Xlogy", "Xlog1py"):
        return "the log of a negative number" if is_nan else "the log of zero"
    if op in ("Sqrt", "Rsqrt"):
        return "the square root of a negative number" if is_nan else "a division by zero"
    if op in ("Asin", "Acos", "Atanh", "Acosh", "Erfinv", "Ndtri"):
        return "an input outside the function's domain"
    if op == "Pow" and is_nan:
        return "a fractional power of a negative number"
    if op in (*_DIVISIONS, "Pow") and inputs:
        least, greatest, *_ = inputs[0 if op == "Pow" else -1]
        if least is not None and greatest is not None and least <= 0 <= greatest:
            if op == "Pow":
                return "a negative power of zero, or an overflow"
            return "zero divided by zero" if is_nan else "a division by zero"
    if op.startswith("FusedBatchNorm") and inputs and (inputs[-1].min or 0) < 0:
        return "a negative variance"
    if op == "Mean" and inputs and inputs[0].min is None:
        return "the mean of no values"
    if op == "Cast":
        return "a value too large for the new dtype"
    return None if is_nan else "an overflow"
