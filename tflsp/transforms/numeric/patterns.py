"""Finds the nodes that a transform can rewrite, and says why others are skipped."""

from collections.abc import Callable, Collection, Iterator, Sequence
from weakref import WeakKeyDictionary

from tflsp.edit.body import BodyEditor, owner_of
from tflsp.edit.operation import Operation
from tflsp.graph.op_kinds import ENTER_OPS, EXIT_OPS
from tflsp.support.wording import counted_names, inside_function
from tflsp.transforms.definition import Context

# How each op changes the depth of the loops around a tensor.
_FRAME_STEPS = dict.fromkeys(ENTER_OPS, 1) | dict.fromkeys(EXIT_OPS, -1)


class UnsuitableError(Exception):
    """A match must be left as it is. The message completes "skipped ...: "."""


def require(condition: object, reason: str) -> None:
    """Skip the match for this reason unless the condition holds."""
    if not condition:
        raise UnsuitableError(reason)


def bodies_with(context: Context, ops: Collection[str]) -> Iterator[BodyEditor]:
    """Yield each body that has one of `ops`."""
    for body in context.editor.bodies:
        if not body.source.op_names.isdisjoint(ops):
            body.require_unique_names()
            yield body


def report_matches(
    context: Context,
    body: BodyEditor,
    what: str,
    done: Sequence[str],
    skipped: Sequence[tuple[str, str]],
    noun: str = "node",
) -> None:
    """Report the nodes that were rewritten, for `{}` in `what`, and each (node, reason) skipped."""
    where = inside_function(body.name)
    if done:
        context.changed(what.format(counted_names(done, noun) + where))
    context.note_reasons("skipped", skipped, where)


def rewrite_each(
    context: Context,
    ops: Collection[str],
    rewrite: Callable[[Context, Operation], bool],
    what: str,
    if_none: str,
) -> bool:
    """Call `rewrite` on each node with one of `ops`, report, and return whether any was changed.

    `rewrite` returns whether the node matched, or raises `UnsuitableError` before any change.
    """
    has_matched = has_changed = False
    for body in bodies_with(context, ops):
        done, skipped = [], []
        for node in body.with_op(ops):
            try:
                if rewrite(context, node):
                    done.append(node.name)
            except UnsuitableError as reason:
                skipped.append((node.name, str(reason)))
        report_matches(context, body, what, done, skipped)
        has_matched |= bool(done or skipped)
        has_changed |= bool(done)
    if not has_matched:
        context.note(if_none)
    return has_changed


def producer(node: Operation | None, position: int, *ops: str) -> Operation | None:
    """Return the node whose first output is that input. With `ops`, it must have one of them."""
    tensor = node.input(position) if node else None
    if tensor is None or tensor.port or not tensor.node.is_node:
        return None
    return tensor.node if not ops or tensor.node.op in ops else None


def require_private(*nodes: Operation) -> None:
    for node in nodes:
        require(node.is_private, f"the {node.op} before it is also used elsewhere")


def require_whole(*nodes: Operation) -> None:
    """Skip a match with a node that lacks an input or an attr."""
    for node in nodes:
        binding = node.binding
        is_whole = (
            binding is not None
            and len(binding.inputs or ()) == len(node.inputs)
            and node.has_ordered_inputs
            and all(
                a.HasField("default_value") or a.name in node.attrs for a in binding.op_def.attr
            )
        )
        require(is_whole, f"the {node.op} has wrong inputs or lacks an attr; see `tflsp check`")


def has_channels_first(node: Operation) -> bool:
    return bool(node.attr("data_format").s.startswith(b"NC"))


def require_plain_layout(node: Operation, successor: str) -> None:
    """Skip a node with attrs that were added to its op after the fused or 8-bit op was made."""
    unsupported = {
        "NCHW data": has_channels_first(node),
        "dilations": any(rate != 1 for rate in node.attr("dilations").list.i),
        "explicit padding": node.attr("padding").s == b"EXPLICIT",
        "half_pixel_centers": node.attr("half_pixel_centers").b,
    }
    for feature, is_used in unsupported.items():
        require(not is_used, f"{successor} does not support {feature}")


def require_plain_convolution(conv: Operation, successor: str) -> None:
    """Skip a `Conv2D` that the fused and the 8-bit op, which share their code, would get wrong."""
    image, kernel = (tensor.type.shape or () for tensor in conv.inputs)
    _, *sizes, channels = image if len(image) == 4 else (-1,) * 4
    *windows, depth, _ = kernel if len(kernel) == 4 else (-1,) * 4
    require(channels == depth or -1 in (channels, depth), f"{successor} does not support groups")
    for size, window, stride in zip(sizes, windows, conv.attr("strides").list.i[1:], strict=False):
        # They split the rows after the last window between both edges, as if those were padding.
        if conv.attr("padding").s == b"VALID":
            left_over = stride - 1 if -1 in (size, window) else (size - window) % max(stride, 1)
            shift = (left_over - 1) // 2
        else:
            last_step = stride if size == -1 else (size - 1) % max(stride, 1) + 1
            shift = (last_step - max(window, 1)) // 2
        require(shift <= 0, f"{successor} may shift the image at a stride of {stride}")


_loop_nodes: WeakKeyDictionary[BodyEditor, set[str]] = WeakKeyDictionary()


def is_in_loop(node: Operation) -> bool:
    """Return whether a node lies between an `Enter` and an `Exit`."""
    body = owner_of(node)
    if body not in _loop_nodes:
        depths: dict[Operation, int] = {}
        if not body.source.op_names.isdisjoint(_FRAME_STEPS):
            for each in body.execution_order()[0]:
                outer = max((depths.get(source, 0) for source in each.producers), default=0)
                depths[each] = outer + _FRAME_STEPS.get(each.op, 0)
        _loop_nodes[body] = {each.name for each, depth in depths.items() if depth > 0}
    return node.name in _loop_nodes[body]


def loop_controls(node: Operation) -> list[Operation]:
    """Return the control inputs that a new constant needs in order to run where `node` does."""
    return node.producers[:1] if is_in_loop(node) else []


def note_cpu_only(context: Context, nodes: Collection[Operation], kind: str) -> None:
    """Warn if ops that only a CPU runs were placed on a GPU."""
    if any("gpu" in node.device.lower() for node in nodes):
        context.note(
            f"{kind} ops run only on a CPU, but keep their GPU device; remove_device clears it"
        )
