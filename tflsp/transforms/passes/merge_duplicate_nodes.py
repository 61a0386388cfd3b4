"""`merge_duplicate_nodes`: of nodes that compute the same, one is enough."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cache

from tflsp.edit.draft import DraftBody
from tflsp.edit.following import redirect_nodes
from tflsp.graph import examples
from tflsp.graph.ops import Ops
from tflsp.graph.order import execution_order
from tflsp.graph.references import parse_reference
from tflsp.graph.tensors import is_ref
from tflsp.support.wording import counted_names
from tflsp.syntax.equality import canonical
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import label


def _merge_duplicates(job: Job) -> None:
    ops = job.ops()
    removed = []
    for body in job.draft.bodies:
        survivors = _survivors(body, ops, set() if body.in_function else job.pinned_names())
        removed += [label(body, node) for node in body.nodes if node.name in survivors]
        if survivors:
            body.nodes = [node for node in body.nodes if node.name not in survivors]
            redirect_nodes(job.draft, body, survivors)
    job.keeps_shapes = True
    if removed:
        job.changed(f"merged {counted_names(removed)} into their equals")
    else:
        job.note("no two nodes without state have the same op, inputs, device and attrs")


def _survivors(body: DraftBody, ops: Ops, pinned: set[str]) -> dict[str, str]:
    """For each duplicate's name, that of the first in the file that equals it."""
    index = body.indexed()
    normal = cache(lambda wire: canonical(protos.NodeDef.FromString(wire)))
    # A large constant is read only if another has its dtype and shape.
    rivals = Counter(normal(node.attrs.wire) for node in body.nodes)
    names = Counter(node.name for node in body.nodes)
    leaders: dict[str, str] = {}
    groups: dict[Hashable, list[Node]] = defaultdict(list)
    for node in execution_order(index)[0]:
        attrs = normal(node.attrs.wire)
        if node.name in pinned or names[node.name] > 1 or rivals[attrs] < 2:
            continue
        if _is_pure(node, ops):
            references = (parse_reference(spelling, body.in_function) for spelling in node.inputs)
            inputs = tuple((leaders.get(name, name), *rest) for name, *rest in references)
            group = groups[node.op, inputs, node.device, attrs, _bulk_digests(node)]
            group.append(node)
            leaders[node.name] = group[0].name
    survivors = {}
    for group in groups.values():
        first = min(group, key=index.positions.__getitem__)
        survivors.update({node.name: first.name for node in group if node is not first})
    return survivors


def _is_pure(node: Node, ops: Ops) -> bool:
    """Two placeholders are fed apart, and two updates of a variable both count."""
    binding = ops.bind(node.op, node.attrs)
    return (
        binding is not None
        and not binding.op_def.is_stateful
        and not node.op.startswith("Placeholder")
        and not any(is_ref(port.dtype) for port in binding.inputs or ())
    )


def _bulk_digests(node: Node) -> frozenset[tuple[str, bytes]]:
    large = (attr for attr in node.attrs.values() if attr.has_large_tensor)
    return frozenset((attr.key, hashlib.sha256(attr.full_wire()).digest()) for attr in large)


MERGE_DUPLICATE_NODES = Transform(
    "merge_duplicate_nodes",
    "Keep one of each set of nodes that compute the same.",
    _merge_duplicates,
    Example(
        "merge_duplicate_nodes",
        examples.placeholder("x")
        + examples.node("left", "Square", "x", T=examples.FLOAT)
        + examples.node("right", "Square", "x", T=examples.FLOAT)
        + examples.node("y", "Mul", "left", "right", T=examples.FLOAT),
    ),
    details="Inputs, outputs, placeholders, nodes with state, updates of variables, unknown ops,"
    " and nodes that a signature, saver or collection names are never merged.",
)
