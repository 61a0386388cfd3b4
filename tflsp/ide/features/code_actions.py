"""The transforms that are offered where the cursor is. None is run in order to offer it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.model import Graph
from tflsp.graph.references import is_control_input
from tflsp.ide.trees import TreeScope, document_of, scope_of, tree_at
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node


class Question(NamedTuple):
    """An argument that the user must be asked for."""

    name: str
    prompt: str
    default: str


@dataclass(frozen=True)
class Action:
    """A transform to offer. With `keeps_outputs`, its outputs are the `unconsumed_nodes`."""

    title: str
    transform: str
    arguments: Mapping[str, str] = field(default_factory=dict)
    question: Question | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    keeps_outputs: bool = False


def actions_at(snapshot: Snapshot, offset: int) -> list[Action]:
    """Return the transforms that fit the cursor; none in a text with a syntax fault."""
    document = document_of(snapshot.model)
    tree = tree_at(document, offset)
    node = tree.piece.node
    if node is None or not node.name or document.faults:
        return []
    scope, path = scope_of(snapshot.model, tree.piece), tree.path_at(offset)
    if scope is None or not path:
        return []
    only = {"node_name": node.name}
    if scope.body.name is not None:
        only["function"] = scope.body.name
    part = path[1].name if len(path) > 1 else ""
    if part == "attr":
        return list(_on_attr(node, str(path[1].key or ""), only))
    if part == "device":
        return list(_on_device(node, only))
    on_op = _on_op(node, only) if part == "op" else ()
    return [*on_op, *_on_node(snapshot, scope, node, only), *_on_device(node, only, here_only=True)]


def unconsumed_nodes(graph: Graph) -> list[str]:
    """Return the nodes that nothing takes an input from."""
    used = {graph.body.producer_name(text) for node in graph.body.nodes for text in node.inputs}
    return [name for name in graph.body.by_name if name not in used]


def _on_attr(node: Node, key: str, only: dict[str, str]) -> Iterator[Action]:
    extents = {
        "this node": only,
        f"every {quoted(node.op)} node": {"op_name": node.op},
        "all nodes": {},
    }
    question = Question("new_attribute_name", f"New name for attr {quoted(key)}", key)
    for extent, narrowed in extents.items():
        arguments = {"old_attribute_name": key, **narrowed}
        yield Action(
            f"Rename attr {quoted(key)} on {extent}…", "rename_attribute", arguments, question
        )
    for extent, narrowed in extents.items():
        arguments = {"attribute_name": key, **narrowed}
        yield Action(f"Remove attr {quoted(key)} from {extent}", "remove_attribute", arguments)


def _on_op(node: Node, only: dict[str, str]) -> Iterator[Action]:
    question = Question("new_op_name", f"Op to use instead of {quoted(node.op)}", node.op)
    for extent, narrowed in (("this node", only), (f"every {quoted(node.op)} node", {})):
        arguments = {"old_op_name": node.op, **narrowed}
        yield Action(f"Change the op of {extent}…", "rename_op", arguments, question)


def _on_device(node: Node, only: dict[str, str], here_only: bool = False) -> Iterator[Action]:
    question = Question("device", "Device", node.device or "/device:CPU:0")
    extents = {"this node": only} if here_only else {"this node": only, "all nodes": {}}
    for extent, narrowed in extents.items():
        yield Action(f"Set the device of {extent}…", "set_device", narrowed, question)
        if node.device:
            yield Action(f"Clear the device of {extent}", "remove_device", narrowed)


def _on_node(
    snapshot: Snapshot, scope: TreeScope, node: Node, only: dict[str, str]
) -> Iterator[Action]:
    name, graph, body = quoted(node.name), scope.graph, scope.body
    data = [text for text in node.inputs[:2] if not is_control_input(text)]
    if len(data) == 1:
        yield Action(f"Bypass {name}", "remove_nodes", {"op": node.op, **only})
    # Inputs and outputs are names at the top level, and would have to fit every meta graph.
    if body is not graph.body or len(snapshot.model.graphs) > 1:
        return
    yield Action(f"Keep only what {name} needs", "strip_unused_nodes", outputs=(node.name,))
    is_used = any(user is not node for user in body.users.get(node.name, ())[:2])
    if node.op != "Placeholder" and is_used and snapshot.outputs(graph, node) != ():
        title = f"Make {name} an input"
        yield Action(title, "strip_unused_nodes", inputs=(node.name,), keeps_outputs=True)
    producers = [body.producer(text) for text in data]
    if any(other is not None and other.op == "Const" for other in (node, *producers)):
        keep_shapes = {"clear_output_shapes": "false"}
        yield Action(
            "Fold the graph's constants", "fold_constants", keep_shapes, keeps_outputs=True
        )
