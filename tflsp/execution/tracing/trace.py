"""What a run recorded of the tensors of a signature graph."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflsp.analysis.signatures.signature_graph import (
    InlinedNode,
    InlinedTensor,
    Region,
    SignatureGraph,
)
from tflsp.engine.protocol import Array
from tflsp.execution.state import updates_state
from tflsp.execution.tracing.probe_functions import COMPLEX_PARTS, INTEGER_DTYPES
from tflsp.execution.tracing.probes import Probe, Site
from tflsp.graph.op_kinds import CONTROL_FLOW_OPS, ENTER_OPS, NEXT_ITERATION_OPS
from tflsp.graph.statistics import Statistics
from tflsp.graph.tensors import (
    FLOAT_DTYPES,
    TensorType,
    base_dtype,
    common_shape,
    dtype_name,
    has_values,
)
from tflsp.graph.values import tensor_values
from tflsp.support.names import node_label
from tflsp.syntax.schema import protos

# These carry a tensor into another frame or round, where a probe cannot follow.
_FRAME_OPS = ENTER_OPS | NEXT_ITERATION_OPS


class TracedTensor(NamedTuple):
    """A tensor's statistics over the `runs` times that it was computed: 0 in a branch not taken.

    A size that differs between the rounds of a loop is -1.
    """

    tensor: InlinedTensor
    type: TensorType
    statistics: Statistics
    runs: int

    @property
    def label(self) -> str:
        """`name`, `name:1` or `name@function`, as `--outputs` takes it."""
        node, port = self.tensor
        return node_label(node.node.name + (f":{port}" if port else ""), node.body.name)

    def to_json(self) -> dict[str, object]:
        node, port = self.tensor
        place = node.to_json() | {"port": port}
        return place | self.type.to_json() | self.statistics.to_json() | {"runs": self.runs}

    @property
    def text_with_rounds(self) -> str:
        """Its type and statistics, and in a loop the number of rounds."""
        return f"{self} ({self.runs:,} rounds)" if self.runs > 1 else str(self)

    def __str__(self) -> str:
        return f"{self.type} {self.statistics}".rstrip() if self.runs else "not run"


def needed_tensors(graph: SignatureGraph) -> list[InlinedTensor]:
    """Return the tensors whose values reach an output or a variable, in execution order."""
    assigned = (tensor for tensors in assigned_values(graph).values() for tensor in tensors)
    used = [*graph.outputs.values(), *assigned]
    for node in replace(graph, outputs={str(i): t for i, t in enumerate(used)}).data_nodes:
        used += [*node.inputs, *node.region_results]
    return sorted(set(filter(None, used)), key=lambda t: (graph.position[t.node], t.port))


def assigned_values(graph: SignatureGraph) -> dict[InlinedNode, list[InlinedTensor]]:
    """Return the tensors with which a run updates each variable."""
    found: dict[InlinedNode, list[InlinedTensor]] = defaultdict(list)
    for node in graph.nodes:
        if node.inputs and updates_state(node.op) and (target := graph.variable_of(node.inputs[0])):
            found[target] += filter(None, node.inputs[1:])
    return found


def probes_of(
    graph: SignatureGraph, tensors: Iterable[InlinedTensor], keeps_value: bool = False
) -> dict[InlinedTensor, Probe]:
    """Return a probe for each of the tensors that holds values, unlike a handle or a list."""
    probes = {}
    for tensor in tensors:
        node, port = tensor
        if node.op in _FRAME_OPS or not _is_control_flow(node.region):
            continue
        if node.is_argument:
            dtype = graph.type_of(tensor).dtype
        else:
            ports = graph.snapshot.output_ports(graph.graph, node.node)
            dtype = ports[port].dtype if port < len(ports) else 0
        if has_values(dtype):
            site = Site(tuple(call.name for call in node.calls), node.body.name)
            probes[tensor] = Probe(site, node.node.name, port, base_dtype(dtype), keeps_value)
    return probes


def _is_control_flow(region: Region) -> bool:
    """Return whether only branches and loops lie between a region and the top level."""
    owner = region.owner
    return owner is None or (owner.op in CONTROL_FLOW_OPS and _is_control_flow(owner.region))


def recorded_values(records: Sequence[Array]) -> list[tuple[int, Array]]:
    """Return the index of the probe and the value, for each record of a value, in order."""
    *_, indexes, serialized = records
    values = (tensor_values(protos.TensorProto.FromString(tensor)) for tensor in serialized)
    return [(int(i), value) for i, value in zip(indexes, values, strict=True) if value is not None]


class Trace:
    """The records of statistics, numbered in the order in which they were made."""

    def __init__(self, probes: dict[InlinedTensor, Probe], records: Sequence[Array]) -> None:
        """`probes` must be the first of the run's probes."""
        self._probes = probes
        self._tensors = list(probes)
        self._indexes, self._floats, self._integers = records[:3]
        self._records: dict[InlinedTensor, list[int]] = defaultdict(list)
        for record, index in enumerate(self._indexes.tolist()):
            self._records[self._tensors[index]].append(record)

    def __contains__(self, tensor: InlinedTensor) -> bool:
        return tensor in self._probes

    def records_of(self, tensor: InlinedTensor) -> list[int]:
        return self._records.get(tensor, [])

    def value_count(self, tensor: InlinedTensor) -> int:
        """Return how many values a tensor had, in all the times that it was computed."""
        return sum(map(math.prod, self._shapes(self.records_of(tensor))))

    def tensor_of(self, record: int) -> InlinedTensor:
        return self._tensors[int(self._indexes[record])]

    def has_nan(self, record: int) -> bool:
        return bool(self._floats[record, 3])

    def is_finite(self, record: int) -> bool:
        return not self._floats[record, 3:].any()

    def at(self, record: int) -> TracedTensor:
        """Return what one record says."""
        return self._summary(self.tensor_of(record), [record])

    def tensors(self) -> list[TracedTensor]:
        """Return each traced output of a node of the file, in execution order."""
        in_file = (tensor for tensor in self._tensors if not tensor.node.is_argument)
        return [self._summary(tensor, self.records_of(tensor)) for tensor in in_file]

    def _summary(self, tensor: InlinedTensor, records: list[int]) -> TracedTensor:
        dtype = self._probes[tensor].dtype
        shapes = self._shapes(records)
        shape = common_shape(list(set(shapes)))
        sizes = {r: math.prod(s) for r, s in zip(records, shapes, strict=True) if all(s)}
        statistics = self._statistics(dtype_name(dtype), sizes) if sizes else Statistics()
        return TracedTensor(tensor, TensorType(dtype, shape), statistics, len(records))

    def _shapes(self, records: list[int]) -> list[tuple[int, ...]]:
        return [tuple(row[3 : 3 + row[2]]) for row in self._integers[records].tolist()]

    def _statistics(self, dtype: str, sizes: dict[int, int]) -> Statistics:
        floats, integers = self._floats[list(sizes)], self._integers[list(sizes)]
        nonfinite = int(floats[:, 3:].sum())
        with np.errstate(all="ignore"):
            mean = float(np.average(floats[:, 2], weights=list(sizes.values())))
        if dtype in INTEGER_DTYPES:
            integers = integers.view("uint64") if dtype == "uint64" else integers
            return Statistics(int(integers[:, 0].min()), int(integers[:, 1].max()), mean)
        if dtype not in FLOAT_DTYPES:
            return Statistics(nonfinite=nonfinite if dtype in COMPLEX_PARTS else 0)
        if floats[:, 3].any():
            return Statistics(math.nan, math.nan, math.nan, nonfinite)
        return Statistics(float(floats[:, 0].min()), float(floats[:, 1].max()), mean, nonfinite)
