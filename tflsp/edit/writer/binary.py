"""Drafts as a message again, with whatever fields the original has that the schema lacks."""

from collections.abc import Sequence
from copy import deepcopy

from google.protobuf.unknown_fields import UnknownFieldSet

from tflsp.edit.draft import Draft, DraftBody
from tflsp.graph.model import graph_defs
from tflsp.syntax.schema import Proto


def rebuilt(original: Proto, drafts: Sequence[Draft]) -> Proto:
    message = type(original)()
    if original.DESCRIPTOR.name == "SavedModel":
        _copy_unknown(original, message)
        message.saved_model_schema_version = original.saved_model_schema_version
        for _ in drafts:
            message.meta_graphs.add()
    pairs = zip(drafts, graph_defs(original), graph_defs(message), strict=True)
    for draft, (old_graph, old_meta), (graph_def, meta) in pairs:
        if meta is not None:
            meta.MergeFrom(draft.meta)
            _copy_unknown(old_meta, meta)
        _fill_graph(draft, old_graph, graph_def)
    return message


def _fill_graph(draft: Draft, original: Proto, graph_def: Proto) -> None:
    graph_def.MergeFrom(draft.other_fields)
    _copy_unknown(original, graph_def)
    _copy_unknown(original.library, graph_def.library)
    _fill_nodes(draft.body, original.node, graph_def.node)
    functions = dict(zip(draft.source.library, original.library.function, strict=True))
    for body in draft.library:
        if body.source in functions:
            function = graph_def.library.function.add()
            function.MergeFrom(body.function)
            _copy_unknown(functions[body.source], function)
            _fill_nodes(body, functions[body.source].node_def, function.node_def)
        else:
            graph_def.library.function.append(body.function_def())
    if not original.HasField("library") and not graph_def.library.ListFields():
        graph_def.ClearField("library")


def _fill_nodes(body: DraftBody, originals: Sequence[Proto], node_defs: Proto) -> None:
    positions = body.source.positions
    for origin, node in zip(body.origins(), body.nodes, strict=True):
        if node is origin:
            node_defs.append(originals[positions[node]])
            continue
        node_def = node_defs.add()
        node_def.MergeFromString(node.wire())
        if origin is not None:
            _copy_unknown(originals[positions[origin]], node_def)


def _copy_unknown(source: Proto, target: Proto) -> None:
    if len(UnknownFieldSet(source)):
        unknown = deepcopy(source)
        for field, _ in source.ListFields():
            unknown.ClearField(field.name)
        target.MergeFrom(unknown)
