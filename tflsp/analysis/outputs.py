"""Which nodes a graph is likely run for. A GraphDef does not say, so this is a ranked guess."""

import re
from itertools import accumulate
from typing import NamedTuple

from tflsp.analysis.roles import Role, TopLevel
from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import INPUT_OPS, SHAPE_OPS, VARIABLE_OPS
from tflsp.saved_model.meta_graph import default_first, meta_graph_of
from tflsp.syntax.nodes import Node

# Ops through which a training graph reads its data, instead of being fed.
PIPELINE_OP = re.compile(r"IteratorGetNext\w*|QueueDequeue\w*")
# Ops that change or report a variable's or a queue's state, and so compute no result.
STATE_OP = re.compile(r"Assign\w*|(Resource)?Scatter(Nd)?(Update|Add|Sub)|QueueSize\w*|CountUpTo")

_DATASET_OP = re.compile(r"\w+Dataset(V\d)?")
_NEVER_OUTPUTS = frozenset({"Const", "Assign", "NoOp", "Placeholder", "PlaceholderV2"})
# TensorFlow's Python builds many of these that nothing then uses.
_LEFTOVER_OPS = frozenset({"Shape", "Rank", "Size", "Switch", "IteratorToStringHandle"})
_FINAL_OPS = frozenset({"Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "TopKV2"})
_FINAL_NAME = re.compile(
    r"(?:^|[/_])(?:(?<!with_)logits?|pred(?:ict|ictions?)?|prob(?:s|abilit(?:y|ies))"
    r"|scores|outputs?)$",
    re.I,
)
_LOSS_SCOPE = re.compile(
    r"(?:^|[/_])(?:loss(?:es)?|cost|cross_entropy|squared_error|absolute_difference)(?:_\d+)?/",
    re.I,
)
_MEASURE_NAME = re.compile(r"(?:^|[/_])(?:loss|cost|accuracy)(?:_\d+)?$", re.I)


class LikelyOutput(NamedTuple):
    """A likely output; or, with a `role`, an unconsumed node that is not an output."""

    node: Node
    role: Role | None


class _Reach(NamedTuple):
    """Whether a node depends on an input and on a variable, and its longest path from a source."""

    has_input: bool
    has_variable: bool
    depth: int


def likely_outputs(snapshot: Snapshot, graph: Graph) -> list[Node]:
    """Return the nodes that a graph is likely run for, the likeliest first."""
    return [node for node, role in ranked_outputs(snapshot, graph) if role is None]


def ranked_outputs(
    snapshot: Snapshot, graph: Graph, top_level: TopLevel | None = None
) -> list[LikelyOutput]:
    """Return the outputs, the likeliest first and those with a role last."""
    body, top_level = graph.body, top_level or TopLevel(graph)
    roles, reach, producers = dict(top_level.roles), _reaches(top_level), top_level.producers
    served = _signature_outputs(graph)
    for node in served:
        roles.pop(node, None)
    is_training = "gradient" in roles.values()
    consumed = {source.name for sources in producers.values() for source in sources}
    in_use = {source.name for node in producers if node not in roles for source in producers[node]}
    predictions = _logits(body, roles)

    likely, aside = [], []
    for node in body.nodes:
        if node in served or node in predictions:
            likely.append(node)
        elif node.op in _NEVER_OUTPUTS:
            continue
        elif node.name not in consumed:
            if role := roles.get(node) or _sink_role(snapshot, graph, node, reach[node]):
                aside.append(LikelyOutput(node, role))
            else:
                likely.append(node)
        elif node not in roles and reach[node].has_variable and node.op not in VARIABLE_OPS:
            # In a training graph the loss consumes the prediction, and the gradients the loss.
            is_last = node.name not in in_use
            if (is_last and (node.op in _FINAL_OPS or _MEASURE_NAME.search(node.name))) or (
                (is_last or is_training) and _FINAL_NAME.search(node.name) and reach[node].depth > 2
            ):
                likely.append(node)

    if is_training and not served and not any(_is_final(n) or n in predictions for n in likely):
        predictions = _loss_inputs(snapshot, graph, top_level, reach)
        likely += [node for node in body.nodes if node in predictions and node not in likely]

    def rank(node: Node) -> tuple[int, ...]:
        signs = (
            _is_final(node) or node in predictions,
            *reach[node][:2],
            node.name not in in_use,
            reach[node].depth,
        )
        return served.get(node, len(served)), *(-sign for sign in signs)

    return [LikelyOutput(node, None) for node in sorted(likely, key=rank)] + aside


def _is_final(node: Node) -> bool:
    return node.op in _FINAL_OPS or bool(_FINAL_NAME.search(node.name))


def _loss_inputs(
    snapshot: Snapshot, graph: Graph, top_level: TopLevel, reach: dict[Node, _Reach]
) -> set[Node]:
    """Return the model's results that a loss scope reads, which are its predictions."""
    read = {
        source
        for node, sources in top_level.producers.items()
        if node not in top_level.roles
        and node.op not in SHAPE_OPS
        and _LOSS_SCOPE.search(node.name)
        for source in sources
    }
    return {
        node
        for node in read
        if reach[node].has_input
        and reach[node].has_variable
        and not _LOSS_SCOPE.search(node.name)
        # A scalar is a term of the loss.
        and all(output.shape != () for output in snapshot.outputs(graph, node) or ())
    }


def _sink_role(snapshot: Snapshot, graph: Graph, node: Node, reach: _Reach) -> Role | None:
    """Return why a node that nothing consumes is not an output; None if it may be one."""
    body = graph.body
    source = body.producer(node.inputs[0]) if node.inputs else None
    passed_on = source.op if source and node.op in ("Identity", "ReadVariableOp") else ""
    owners = (body.by_name.get(scope) for scope in accumulate(node.name.split("/"), "{}/{}".format))
    if (
        passed_on in (*VARIABLE_OPS, "ReadVariableOp")
        or STATE_OP.fullmatch(node.op)
        or snapshot.outputs(graph, node) == ()
        or (not reach.has_input and any(owner and owner.op in VARIABLE_OPS for owner in owners))
    ):
        return "state"
    # A one-shot iterator runs a copy of its dataset in a function, and leaves the original unused.
    if "/Regularizer/" in node.name or (
        _DATASET_OP.fullmatch(node.op) and "OneShotIterator" in body.op_names
    ):
        return "leftover"
    # What a user asks for usually has a name of their own, outside the scopes of helpers.
    is_helper = "/" in node.name or node.name.startswith("Iterator")
    return "leftover" if is_helper and (node.op in _LEFTOVER_OPS or passed_on == "Switch") else None


def _reaches(top_level: TopLevel) -> dict[Node, _Reach]:
    reach: dict[Node, _Reach] = {}
    for node in top_level.order:
        has_input = node.op in INPUT_OPS or PIPELINE_OP.fullmatch(node.op) is not None
        has_variable, depth = node.op in VARIABLE_OPS, 0
        for source in filter(None, map(reach.get, top_level.prerequisites[node])):
            has_input |= source.has_input
            has_variable |= source.has_variable
            depth = max(depth, source.depth)
        reach[node] = _Reach(has_input, has_variable, depth + 1)
    return reach


def _signature_outputs(graph: Graph) -> dict[Node, int]:
    """Return the rank of each node that a signature serves, the default signature's first."""
    signatures = meta_graph_of(graph).signatures
    served: dict[Node, int] = {}
    for key in default_first(signatures):
        names = (tensor.name for tensor in signatures[key].outputs.values())
        for node in filter(None, map(graph.body.producer, names)):
            served.setdefault(node, len(served))
    return served


def _logits(body: Body, roles: dict[Node, Role]) -> set[Node]:
    """Return the inputs of the cross-entropy losses, before the reshaping that those add."""
    found = set()
    for loss in body.nodes:
        if loss.op.endswith("CrossEntropyWithLogits") and loss.inputs and loss not in roles:
            node = body.producer(loss.inputs[0])
            if node is not None and node.op == "Reshape" and node.inputs:
                node = body.producer(node.inputs[0])
            if node is not None:
                found.add(node)
    return found
