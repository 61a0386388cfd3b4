"""Walking from a node to its operands, and saying why a match does not suit."""

from collections import defaultdict
from collections.abc import Callable, Collection

from tflsp.graph.references import control_inputs, data_inputs
from tflsp.support.wording import counted_names, inside_function
from tflsp.syntax.nodes import Node
from tflsp.transforms.definition import Job
from tflsp.transforms.numeric.surgery import Surgery, reference, surgeries


class UnsuitableError(Exception):
    """A match must be left as it is. The message completes "skipped ...: "."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsuitableError(reason)


class Tally:
    """A line for all that was done to one body, and one for each reason to skip."""

    def __init__(self, surgery: Surgery) -> None:
        self._surgery = surgery
        self.done: list[str] = []
        self.skipped: dict[str, list[str]] = defaultdict(list)

    def report(self, what: str, noun: str = "node") -> bool:
        """`what` has `{}` where the nodes go. False if there is nothing to say."""
        job, where = self._surgery.job, inside_function(self._surgery.body.name)
        if self.done:
            job.changed(what.format(counted_names(self.done, noun) + where))
        for reason, names in self.skipped.items():
            job.note(f"skipped {counted_names(names)}{where}: {reason}")
        return bool(self.done or self.skipped)


def rewrite_each(
    job: Job,
    ops: Collection[str],
    rewrite: Callable[[Surgery, Node], bool],
    what: str,
    nothing: str,
) -> None:
    """`rewrite` returns whether the node matched. It raises `UnsuitableError` before any change."""
    has_spoken = False
    for surgery in surgeries(job, ops):
        tally = Tally(surgery)
        for node in surgery.with_op(ops):
            try:
                if rewrite(surgery, node):
                    tally.done.append(node.name)
            except UnsuitableError as reason:
                tally.skipped[str(reason)].append(node.name)
        has_spoken |= tally.report(what)
    if not has_spoken:
        job.note(nothing)


def operand(surgery: Surgery, node: Node | None, index: int, *ops: str) -> Node | None:
    """The node whose first output is that data input, if it has one of `ops`, or none are named."""
    inputs = data_inputs(node) if node else []
    found = surgery.producer(inputs[index]) if index < len(inputs) else None
    if found is None or reference(inputs[index]).port or (ops and found.op not in ops):
        return None
    return found


def is_private(surgery: Surgery, node: Node) -> bool:
    """Whether one input of one node is all that would notice a change to it."""
    users = surgery.users[node.name]
    if len(users) != 1 or node.name in surgery.exposed:
        return False
    inputs = surgery.nodes[next(iter(users))].inputs
    return sum(reference(spelling).node == node.name for spelling in inputs) == 1


def require_private(surgery: Surgery, *nodes: Node) -> None:
    for node in nodes:
        require(is_private(surgery, node), f"the {node.op} before it is also used elsewhere")


def require_whole(surgery: Surgery, *nodes: Node) -> None:
    """TensorFlow's passes abort on a node that lacks an input or an attr."""
    for node in nodes:
        binding = surgery.binding(node)
        is_whole = (
            binding is not None
            and len(binding.inputs or ()) == len(data_inputs(node))
            and has_ordered_inputs(node)
            and all(
                a.HasField("default_value") or a.name in node.attrs for a in binding.op_def.attr
            )
        )
        require(is_whole, f"the {node.op} has wrong inputs or lacks an attr; see `tflsp check`")


def has_ordered_inputs(node: Node) -> bool:
    return node.inputs == (*data_inputs(node), *control_inputs(node))


def has_channels_first(surgery: Surgery, node: Node) -> bool:
    return bool(surgery.attr(node, "data_format").s.startswith(b"NC"))


def require_plain_layout(surgery: Surgery, node: Node, successor: str) -> None:
    """Refuse the attrs that were added to an op after its fused or quantised form was made."""
    unsupported = {
        "NCHW data": has_channels_first(surgery, node),
        "dilations": any(rate != 1 for rate in surgery.attr(node, "dilations").list.i),
        "explicit padding": surgery.attr(node, "padding").s == b"EXPLICIT",
        "half_pixel_centers": surgery.attr(node, "half_pixel_centers").b,
    }
    for feature, is_used in unsupported.items():
        require(not is_used, f"{successor} does not support {feature}")
