"""The one way from a name that a user gives to a tensor, in every command.

A name is `name`, `name:1`, `name@function`, a key of the signature, a layer, or the name of a node
inside the signature's calls.
"""

import re

from tflsp.analysis.signatures.inlining import TooLargeError, signature_graph
from tflsp.analysis.signatures.layers import layers_of
from tflsp.analysis.signatures.signature_graph import InlinedTensor, SignatureGraph, origin
from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor
from tflsp.edit.operation import Operation, Tensor
from tflsp.errors import TflspError
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.support.names import did_you_mean, no_such_node, node_label, quoted
from tflsp.support.wording import how_many, inside_function, listed_names

# The port may stand before the function or after it.
_NAME = re.compile(r"(?P<node>[^@]*?)(?::(\d{1,9}))?(?:@(?P<function>.+?)(?::(\d{1,9}))?)?", re.S)
_NAMES_SHOWN = 3


def named_tensor(
    editor: GraphEditor, name: str, signature: str | None = None, *, key_first: bool = False
) -> Tensor:
    """Return the tensor that a name means now. Raises `TflspError` if there is none.

    A node stands for its first output, even if it has no outputs. Its name wins over a key, unless
    `key_first`, as for the inputs and outputs of a run.
    """
    tensor = find_tensor(editor, name, signature, key_first=key_first)
    if tensor is None:
        raise unknown_name(editor, name, signature)
    return tensor


def find_tensor(
    editor: GraphEditor, name: str, signature: str | None = None, *, key_first: bool = False
) -> Tensor | None:
    """Like `named_tensor`, but return None for an unknown name. An ambiguous one still raises."""
    # A signature that is not there is an error even if the name is a node's.
    meta_graph_of(editor.source).candidate_signatures(signature)
    finders = (_of_key, _of_node) if key_first else (_of_node, _of_key)
    found = (find(editor, name, signature) for find in (*finders, _of_layer))
    return next((tensor for tensor in found if tensor is not None), None)


def unknown_name(
    editor: GraphEditor, name: str, signature: str | None, role: str = ""
) -> TflspError:
    """Return the error for a name that `find_tensor` does not find. `role` is as in `output`."""
    own_name, function, _ = _parts(name)
    body = _body_named(editor, function)
    if body is None:
        hint = did_you_mean(function or "", editor.source.functions)
        return TflspError(f"there is no function {quoted(function or '')}{hint}")
    subject = f"{role} {quoted(own_name)}".lstrip()
    if elsewhere := [node.label for other in editor.bodies if (node := other.get(own_name))]:
        hint = f"; did you mean {' or '.join(map(quoted, elsewhere[:_NAMES_SHOWN]))}?"
    elif body.is_function:
        hint = did_you_mean(own_name, [node.name for node in (*body.nodes, *body.arguments)])
    else:
        return no_such_node(role, own_name, _known_names(editor, signature))
    return TflspError(f"{subject} names no node{inside_function(function)}{hint}")


def require_port(tensor: Tensor, given: str) -> Tensor:
    """Return a tensor, unless its node is known to have fewer outputs. The first always passes.

    `given` begins the message, as in `output "x:7"`.
    """
    node = tensor.node
    if tensor.port:
        outputs = node.binding and node.binding.outputs if node.is_node else [node.output()]
        if outputs is not None and tensor.port >= len(outputs):
            raise TflspError(
                f"{given} names no tensor: {node.description} has"
                f" {how_many(len(outputs), 'output')}, and the first is numbered 0"
            )
    return tensor


def _parts(name: str) -> tuple[str, str | None, int]:
    """Return the node, the function and the port that a name spells."""
    parts = _NAME.fullmatch(name)
    if parts is None:
        return name, None, 0
    return parts["node"], parts["function"], int(parts[2] or parts[4] or 0)


def _body_named(editor: GraphEditor, function: str | None) -> BodyEditor | None:
    return next((body for body in editor.bodies if body.name == function), None)


def _of_node(editor: GraphEditor, name: str, _: str | None) -> Tensor | None:
    if node := editor.top_level.get(name):
        return node.output()
    own_name, function, port = _parts(name)
    body = _body_named(editor, function)
    node = None if body is None else _node_or_argument(body, own_name)
    return None if node is None else require_port(node.output(port), quoted(name))


def _node_or_argument(body: BodyEditor, name: str) -> Operation | None:
    return body.get(name) or next((node for node in body.arguments if node.name == name), None)


def _of_key(editor: GraphEditor, key: str, signature: str | None) -> Tensor | None:
    signatures = meta_graph_of(editor.source).candidate_signatures(signature)
    sides = (side for found in signatures for side in (found.inputs, found.outputs))
    texts = {side[key].name for side in sides if key in side}
    if not texts:
        return None
    if "" in texts:
        raise TflspError(f"the key {quoted(key)} is sparse or ragged; name one of its tensors")
    if len(texts) > 1:
        raise TflspError(
            f"the key {quoted(key)} may mean {' or '.join(map(quoted, sorted(texts)))};"
            " name the tensor, or choose a signature"
        )
    [text] = texts
    # The signature's use has followed the edits so far.
    tensor = editor.top_level.external_tensors("fed", "needed").get(text)
    if tensor is None or not tensor.node.is_node or tensor.node.is_removed:
        raise TflspError(f"the key {quoted(key)} means {quoted(text)}, which names no node")
    return tensor


def _of_layer(editor: GraphEditor, name: str, signature: str | None) -> Tensor | None:
    """Return the tensor of a node inside the signature's calls, or the output of a layer."""
    graphs = [] if "@" in name else _signature_graphs(editor, signature)
    tensors = dict.fromkeys(
        editor.body_of(found.node.body).operation(found.node.node).output(found.port)
        for computed in graphs
        for found in _tensors_named(computed, name)
        if found.node.body.by_name.get(found.node.node.name) is found.node.node
    )
    # The signature graph is that of the source, so it still has what was removed or renamed.
    present = [tensor for tensor in tensors if not _is_gone(tensor.node, name)]
    if len(present) > 1:
        raise TflspError(
            f"{quoted(name)} may mean {listed_names(map(full_name, present), 'or', 4)}"
        )
    return require_port(present[0], quoted(name)) if present else None


def _is_gone(node: Operation, name: str) -> bool:
    was_renamed = node.source is not None and node.source.name == name != node.name
    return node.is_removed or was_renamed


def full_name(tensor: Tensor) -> str:
    """Return `node:port`, or `node:port@function`."""
    return node_label(f"{tensor.node.name}:{tensor.port}", tensor.node.body.name)


def _signature_graphs(editor: GraphEditor, signature: str | None) -> list[SignatureGraph]:
    """Return the graph of each signature that may be meant; without any, that of the outputs."""
    graph = editor.source
    signatures = meta_graph_of(graph).candidate_signatures(signature)
    keys: list[str | None] = [found.key for found in signatures]
    snapshot = editor.snapshot(use_recorded=True)
    try:
        return [signature_graph(snapshot, graph, key) for key in keys or [None]]
    except TooLargeError:
        return []


def _tensors_named(computed: SignatureGraph, name: str) -> list[InlinedTensor]:
    """Return those of a node, else of a layer at any depth, else of another name scope."""
    reference = computed.graph.body.parse_input(name)
    if nodes := [node for node in computed.nodes if node.node.name == reference.node]:
        return [InlinedTensor(node, reference.port) for node in nodes]
    for depth, open_nested in ((None, False), (1, False), (None, True)):
        layers = layers_of(computed, depth, open_nested=open_nested)
        named = (layer.output for layer in layers if f"/{layer.name}".endswith(f"/{name}"))
        if outputs := list(filter(None, named)):
            return outputs
    computing = (node for layer in layers for node in layer.computing_nodes)
    inside = {node for node in computing if f"/{name}/" in f"/{node.qualified_name}"}
    readers = (node for layer in layers for node in layer.computing_nodes if node not in inside)
    read = [*(tensor for node in readers for tensor in node.inputs), *computed.outputs.values()]
    return [tensor for tensor in map(origin, read) if tensor and tensor.node in inside]


def _known_names(editor: GraphEditor, signature: str | None) -> list[str]:
    """Return the names that may have been meant: of nodes, keys and layers."""
    names = [node.name for node in editor.top_level.nodes]
    for found in meta_graph_of(editor.source).candidate_signatures(signature):
        names += [*found.inputs, *found.outputs]
    for layers in map(layers_of, _signature_graphs(editor, signature)):
        names += [layer.short_name for layer in layers]
        names += [node.node.name for layer in layers for node in layer.computing_nodes]
    return list(dict.fromkeys(names))
