"""The `node_name` and `function` arguments, which narrow a transform to some nodes."""

from collections.abc import Callable, Iterator, Sequence

from tflsp.edit.draft import DraftBody
from tflsp.errors import TflspError
from tflsp.support.names import did_you_mean, quoted
from tflsp.syntax.nodes import Node
from tflsp.transforms.arguments import Argument
from tflsp.transforms.definition import Job

FUNCTION = Argument("function", "only inside this function")
NARROWING = (
    Argument("node_name", "only this node, of the top level or of `function`", repeated=True),
    FUNCTION,
)


def chosen_bodies(job: Job) -> list[DraftBody]:
    name = job.arguments.get("function")
    if not name:
        return [job.draft.body] if job.arguments.get("node_name") else job.draft.bodies
    found = [body for body in job.draft.library if body.name == name]
    if not found:
        names = [body.name or "" for body in job.draft.library]
        raise TflspError(f"there is no function {quoted(name)}{did_you_mean(name, names)}")
    return found


def chosen_nodes(job: Job, body: DraftBody) -> list[Node]:
    names = dict.fromkeys(job.arguments.get("node_name") or ())
    if not names:
        return body.nodes
    present = body.indexed().by_name
    for name in names:
        if name not in present:
            job.note(f"no node is named {quoted(name)}{did_you_mean(name, present)}")
    return [node for node in body.nodes if node.name in names]


def every_node(job: Job) -> Iterator[Node]:
    return (node for body in job.draft.bodies for node in body.nodes)


def rewrite_chosen(job: Job, change: Callable[[Node], Node]) -> list[str]:
    """Apply `change` to the chosen nodes, and return the labels of those that it changed."""
    labels = []
    for body in chosen_bodies(job):
        results = {node: change(node) for node in chosen_nodes(job, body)}
        labels += [label(body, new) for old, new in results.items() if new is not old]
        body.nodes = [results.get(node, node) for node in body.nodes]
    return labels


def label(body: DraftBody, node: Node) -> str:
    """A node's name in reports. TensorFlow, too, writes `node@function`."""
    return node.name if body.name is None else f"{node.name}@{body.name}"


def note_absent_ops(job: Job, ops: Sequence[str]) -> bool:
    """Say which of these ops no node has, and whether none has any."""
    present = {node.op for node in every_node(job)}
    absent = [op for op in ops if op != "*" and op not in present]
    for op in absent:
        job.note(f"no node has the op {quoted(op)}{did_you_mean(op, present)}")
    return bool(ops) and len(absent) == len(ops)
