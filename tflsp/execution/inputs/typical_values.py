"""Finds values that a model's inputs are made for, and that plain synthetic ones would miss."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from tflsp.analysis.signatures.signature_graph import (
    InlinedNode,
    InlinedTensor,
    SignatureGraph,
    origin,
)
from tflsp.engine.protocol import Array, TensorFlowError
from tflsp.execution.loaded_model import LoadedModel
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import dtype_name
from tflsp.syntax.nodes import Node

_VALUE_KEEPING_OPS = frozenset({"Cast", "Reshape", "ExpandDims", "Squeeze"})
_GATHERING_OPS = frozenset({"Gather", "GatherV2", "ResourceGather"})
_DECODING = ("Parse", "Decode")
_TEXT_OP = re.compile(r"String(Split|Lower|Upper|Strip).*|(Static)?Regex.*|Unicode.*|Substr")
_SENTENCES = ("The quick brown fox jumps over a lazy dog.", " Crème brûlée, 3 for €12! ", "yes")
_MOST_IDS = 1 << 16


def typical_values(model: LoadedModel, variables: Mapping[Node, Array]) -> dict[str, Array]:
    """Return, in a seeded order, values for each input that is looked up or processed as text.

    They are a lookup table's keys, the ids of an embedding's rows, or sentences.
    """
    graph, random = model.graph, np.random.default_rng(0)
    input_keys = {tensor: key for key, tensor in graph.inputs.items()}
    found: dict[InlinedTensor | None, list[Array]] = defaultdict(list)
    for source, keys in _table_keys(model, variables):
        found[source].append(keys)
    for source, rows in _embedding_rows(graph).items():
        found[source].append(random.choice(rows, min(rows, _MOST_IDS), replace=False))
    for source in _text_inputs(graph):
        found[source].append(np.array([text.encode() for text in _SENTENCES], object))
    return {
        input_keys[source]: random.permutation(np.concatenate(parts))
        for source, parts in found.items()
        if source in input_keys
    }


def _table_keys(
    model: LoadedModel, variables: Mapping[Node, Array]
) -> Iterator[tuple[InlinedTensor | None, Array]]:
    """Yield each input that is looked up in a table, with the table's keys."""
    graph, top_level = model.graph, model.runner.bodies[0]
    inputs = set(graph.inputs.values())
    readers: dict[Node, list[InlinedTensor | None]] = defaultdict(list)
    for lookup in graph.nodes:
        table = origin(lookup.inputs[0]) if lookup.op.startswith("LookupTableFind") else None
        if table and top_level.by_name.get(table.node.node.name) is table.node.node:
            source = _source_of_values(graph, lookup.inputs[1])
            if source in inputs and table.node.node.attr("key_dtype"):
                readers[table.node.node].append(source)
    try:
        exported = model.runner.read_state(list(readers), variables)
    except TensorFlowError:
        # The run itself reports a model that does not load.
        return
    for keys, sources in zip(exported, readers.values(), strict=True):
        # A dense table exports its empty buckets too, all under one key.
        distinct, counts = np.unique(keys, return_counts=True)
        if (counts == 1).any():
            yield from ((source, distinct[counts == 1]) for source in sources)


def _embedding_rows(graph: SignatureGraph) -> dict[InlinedTensor | None, int]:
    """Return each tensor that picks rows, with their number in the smallest embedding."""
    rows: dict[InlinedTensor | None, int] = {}
    for gather in (node for node in graph.nodes if node.op in _GATHERING_OPS):
        embedding, ids, *_ = *gather.inputs, None, None
        given = embedding and graph.type_of(embedding)
        shape = given and (given.handle[0] if given.handle else given).shape
        if shape and shape[0] > 0:
            source = _source_of_values(graph, ids)
            rows[source] = min(shape[0], rows.get(source, shape[0]))
    return rows


def _text_inputs(graph: SignatureGraph) -> list[InlinedTensor]:
    """Return the string inputs that reach a text op without being parsed or decoded."""

    def sources(node: InlinedNode) -> list[InlinedNode]:
        return [] if node.op.startswith(_DECODING) else node.producers

    readers = (node for node in graph.nodes if _TEXT_OP.fullmatch(node.op))
    read = set(dependency_order(readers, sources)[0])
    return [t for t in graph.inputs.values() if t and t.node in read and _is_text(graph, t)]


def _is_text(graph: SignatureGraph, tensor: InlinedTensor) -> bool:
    return dtype_name(graph.type_of(tensor).dtype) == "string"


def _source_of_values(graph: SignatureGraph, keys: InlinedTensor | None) -> InlinedTensor | None:
    """Follow keys or ids back through text processing, and through ops that keep numbers."""

    def earlier(tensor: InlinedTensor) -> list[InlinedTensor]:
        node = tensor.node
        # Keras 3 selects between an id and, if that is negative, one counted from the end.
        is_choice = node.op == "SelectV2"
        source = origin(node.inputs[-1 if is_choice else 0]) if node.inputs else None
        if source is None or node.op.startswith(_DECODING):
            return []
        is_text_op = _is_text(graph, tensor) and _is_text(graph, source)
        return [source] if is_choice or is_text_op or node.op in _VALUE_KEEPING_OPS else []

    start = origin(keys)
    return start and dependency_order([start], earlier)[0][0]
