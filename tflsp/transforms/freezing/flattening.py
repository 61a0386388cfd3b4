"""Extracts one signature's subgraph, inlines its calls, and removes what they leave behind."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tflsp.edit.body import BodyEditor, owner_of
from tflsp.edit.commit import commit
from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.editor import GraphEditor, constant_attrs
from tflsp.edit.library import remove_unused_functions
from tflsp.edit.operation import Operation, Tensor
from tflsp.edit.pruning import prune
from tflsp.errors import TflspError
from tflsp.graph.model import Graph
from tflsp.graph.ops import Ops
from tflsp.graph.references import VALID_NAME
from tflsp.graph.tensors import (
    base_dtype,
    dtype_name,
    shape_to_proto,
    value_count,
)
from tflsp.saved_model.meta_graph import Signature, SignatureTensor, tensor_names
from tflsp.support.names import quoted
from tflsp.syntax.schema import protos
from tflsp.transforms.dependencies import effects_of, split_identity_n
from tflsp.transforms.passes.inline_partitionedcall import has_branches, inline_every_call

_MOST_SPELLED_OUT = 1 << 16


class SignaturePart(NamedTuple):
    """A graph whose `inputs` and `outputs` are nodes named by the keys, and lines for the user."""

    edited: EditedGraph
    notes: list[str]


def signature_part(graph: Graph, signature: Signature, ops: Ops) -> SignaturePart:
    """Return what a signature needs, with a `Placeholder` or an `Identity` for each of its keys."""
    editor = GraphEditor(replace(graph, meta=None), ops=ops)
    inputs = {
        key: _placeholder(editor, _tensor(editor, key, name), stated)
        for key, name, stated in _parts(signature.inputs)
    }
    given = {name: inputs[key].output() for key, name, _ in _parts(signature.inputs)}
    for key, name, _ in _parts(signature.inputs):
        editor.replace_all_uses(_tensor(editor, key, name), given[name])
    outputs = {
        key: editor.add("Identity", [given.get(name) or _tensor(editor, key, name)])
        for key, name, _ in _parts(signature.outputs)
    }
    prune(editor, [*inputs.values(), *outputs.values()])
    remove_unused_functions(editor)
    notes = []
    named: set[Operation] = set()
    for role, nodes in (("input", inputs), ("output", outputs)):
        for key, node in nodes.items():
            _name_by_key(editor, node, key, named)
            named.add(node)
            if node.name != key:
                notes.append(f"the {role} {quoted(key)} is named {quoted(node.name)}")
    names = [[node.name for node in nodes.values()] for nodes in (inputs, outputs)]
    return SignaturePart(replace(commit(editor), inputs=names[0], outputs=names[1]), notes)


def without_calls(edited: EditedGraph, ops: Ops) -> EditedGraph:
    """Return the graph with every call inlined, and without the functions that this frees."""
    editor = GraphEditor(edited.graph, edited.inputs, edited.outputs, ops=ops)
    inline_every_call(editor)
    remove_unused_functions(editor)
    return edited.followed_by(commit(editor))


def drop_needless_dependencies(editor: GraphEditor, body: BodyEditor) -> None:
    """Split each `IdentityN`, and drop the control inputs that wait for nothing with an effect.

    TensorFlow 2 makes every result wait for every read of a variable, which is now a constant.
    """
    is_branching = has_branches(body.nodes)
    for node in body.with_op({"IdentityN"}):
        split_identity_n(editor, node, is_branching)
    matters: set[Operation] = set()
    for node in body.execution_order()[0]:
        former = node.control_inputs
        node.update(control_inputs=[c for c in former if c in matters or not c.is_node])
        if effects_of(node) or has_branches([node]) or not matters.isdisjoint(node.producers):
            matters.add(node)
        editor.remove_unused(former if body.is_function else ())


def spell_out_weights(body: BodyEditor) -> None:
    """Write every element of a small float constant that has one value for all, as a new bias has.

    OpenCV cannot read the short form.
    """
    for node in body.with_op({"Const"}):
        tensor = node.attr("value").tensor
        size = value_count(tensor) or 0
        is_short = dtype_name(tensor.dtype) == "float32" and not tensor.tensor_content
        values = node.output().constant() if is_short and 1 < size <= _MOST_SPELLED_OUT else None
        if values is not None:
            node.update(attrs=constant_attrs(values))


def _parts(tensors: Mapping[str, SignatureTensor]) -> list[tuple[str, str, SignatureTensor | None]]:
    """Return each key with its tensor's name, and what the signature states of a plain one."""
    return [(key, name, tensors.get(key)) for key, name in tensor_names(tensors).items()]


def _tensor(editor: GraphEditor, key: str, name: str) -> Tensor:
    if editor.top_level.find(name) is None:
        raise TflspError(f"the key {quoted(key)} means {quoted(name)}, which names no node")
    return editor.top_level.tensor(name)


def _placeholder(editor: GraphEditor, tensor: Tensor, stated: SignatureTensor | None) -> Operation:
    """Add the node that is fed in place of a tensor."""
    node = tensor.node
    if node.op.startswith("Placeholder"):
        attrs = {key: node.attrs.get(key) for key in ("dtype", "shape")}
        return editor.add(node.op, node.inputs, attrs=attrs, before=node)
    shape = protos.AttrValue(shape=shape_to_proto(stated and stated.type.shape))
    dtype = base_dtype(tensor.dtype) or (stated and stated.type.dtype)
    return editor.add("Placeholder", attrs={"dtype": dtype, "shape": shape}, before=node)


def _name_by_key(editor: GraphEditor, node: Operation, key: str, named: set[Operation]) -> None:
    """Name a node after a key, made valid. A node without a key that has that name is renamed."""
    body = owner_of(node)
    name = key if VALID_NAME.fullmatch(key) else re.sub(r"[^\w.]", "_", key, flags=re.A).lstrip("_")
    name = name or "unnamed"
    holder = body.get(name)
    if holder in named:
        editor.rename({node: body.unused_name(name)})
    elif holder is not node:
        editor.rename({node: name} | ({holder: body.unused_name(name)} if holder else {}))
