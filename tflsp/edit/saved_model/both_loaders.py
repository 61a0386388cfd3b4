"""Keeps a SavedModel's two descriptions in step after an edit.

An edit changes nodes, functions and `SignatureDef`s, which is all that a `Session` reads. This
carries it over to the object graph, which `tf.saved_model.load` reads.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.editor import GraphEditor
from tflsp.edit.saved_model.signature_functions import (
    captured_objects,
    forget_function,
    is_call_of,
    make_generic,
    rebuild_function,
)
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.facts import RECORDED_SHAPES_ATTR
from tflsp.graph.node_building import changed
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.order import dependency_order
from tflsp.graph.tensors import shape_from_proto, shapes_agree
from tflsp.saved_model.fields import OnEdit, clear_fields
from tflsp.saved_model.meta_graph import Signature, meta_graph_of, tensor_names
from tflsp.saved_model.object_graph import SIGNATURES_ATTRIBUTE, SignatureFunction
from tflsp.saved_model.specs import flat_specs
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.repeated_fields import keep_only
from tflsp.syntax.schema import Proto, protos
from tflsp.variables.key_pairing import shared_name


def keep_in_step(editor: GraphEditor, edited: EditedGraph) -> tuple[list[str], list[str]]:
    """Update the meta graph of an edit's result, which `editor` has open. Return changes, notes."""
    changes = _follow_variable_names(editor, edited) + _drop_unfit_defaults(editor, edited)
    notes = _keep_variables_apart(editor, edited)
    if meta_graph_of(edited.graph).object_graph is not None:
        notes += _keep_object_constants(editor, edited)
        changes += _refresh_specs(editor, edited) + _drop_layer_configs(editor, edited)
        _follow_signatures(editor, edited, changes, notes)
    return changes, notes


def _drop_unfit_defaults(editor: GraphEditor, edited: EditedGraph) -> list[str]:
    """Remove the default of each optional input that is gone, or now has another type."""
    assert editor.meta is not None
    changes = []
    for name, signature in meta_graph_of(edited.graph).signatures.items():
        defaults = editor.meta.signature_def[name].defaults
        for key, value in sorted(defaults.items()):
            tensor, shape = signature.inputs.get(key), shape_from_proto(value.tensor_shape)
            if not (
                tensor
                and tensor.type.dtype == value.dtype
                and shapes_agree(tensor.stated_shape, shape)
            ):
                del defaults[key]
                changes.append(f"removed the default of {quoted(key)} in signature {quoted(name)}")
    return changes


def _drop_layer_configs(editor: GraphEditor, edited: EditedGraph) -> list[str]:
    """Remove the metadata from which Keras before 2.5 would rebuild the layers as they were."""
    assert editor.meta is not None
    has_new_nodes = edited.graph.bodies != edited.source.bodies
    objects = [saved.user_object for saved in editor.meta.object_graph_def.nodes if has_new_nodes]
    if sum(clear_fields(saved, OnEdit.DROPPED) for saved in objects):
        return ["removed the Keras metadata, from which tf_keras would rebuild the old layers"]
    return []


def _follow_variable_names(editor: GraphEditor, edited: EditedGraph) -> list[str]:
    """Give each renamed variable its new name as `shared_name`, and return the changes.

    The TFLite converter fetches a variable from the node that its `shared_name` names.
    """
    former_names = edited.former_names
    if not former_names:
        return []
    variables = editor.nodes(VARIABLE_OPS)
    shared = {node: node.attr("shared_name").s.decode(errors="replace") for node in variables}
    names = {
        old: node.name
        for node, old in shared.items()
        if not node.body.is_function and former_names.get(node.name) == old
    }
    # Two variables with one `shared_name` would be one variable.
    if not names or set(names.values()) & (set(shared.values()) - names.keys()):
        return []
    for node, old in shared.items():
        if old in names:
            node.update(attrs={"shared_name": names[old]})
    for saved in editor.meta.object_graph_def.nodes if editor.meta else ():
        if saved.variable.name in names:
            saved.variable.name = names[saved.variable.name]
    return [f"gave {counted_names(list(names.values()), 'variable')} the new name as shared_name"]


def _keep_variables_apart(editor: GraphEditor, edited: EditedGraph) -> list[str]:
    """Undo each change of a `shared_name` that would merge two variables, and return notes.

    In a `Session`, handles with the same `shared_name` are one variable, also if it is empty.
    """
    handles = [node for node in edited.graph.body.nodes if node.op == "VarHandleOp"]
    counts, kept = Counter(map(shared_name, handles)), []
    for node in handles:
        origin = edited.origin_of(node)
        if origin and counts[shared_name(node)] > 1 and shared_name(origin) != shared_name(node):
            editor.top_level.operation(node).update(attrs={"shared_name": shared_name(origin)})
            kept.append(node.name)
    reason = "a Session would take variables with the same one for one variable"
    return [f"kept the shared_name of {counted_names(kept, 'variable')}: {reason}"] if kept else []


def _keep_object_constants(editor: GraphEditor, edited: EditedGraph) -> list[str]:
    """Add back each `Const` that the loader reads an object's value from, and return notes."""
    assert editor.meta is not None and edited.source.meta is not None
    notes = []
    pairs = zip(
        edited.source.meta.object_graph_def.nodes, editor.meta.object_graph_def.nodes, strict=False
    )
    for before, saved in pairs:
        old = edited.source.body.by_name.get(before.constant.operation)
        new = editor.top_level.find(saved.constant.operation)
        if old is not None and old.op == "Const" and (new is None or new.op != "Const"):
            saved.constant.operation = editor.add("Const", name=old.name, attrs=old.attrs).name
            notes.append(
                f"the loaded object's own methods keep the old value of {quoted(old.name)},"
                " as they can capture only a Const"
            )
    return notes


def _refresh_specs(editor: GraphEditor, edited: EditedGraph) -> list[str]:
    """Give the specs of each changed function the shapes that it records now."""
    assert editor.meta is not None
    objects, refreshed = editor.meta.object_graph_def, []
    for body in edited.graph.library:
        old, name = edited.origin_of_body(body), body.name or ""
        if old is None or old is body or name not in objects.concrete_functions:
            continue
        concrete = objects.concrete_functions[name]
        structures = [concrete.canonicalized_input_signature]
        for saved in objects.nodes:
            if saved.bare_concrete_function.concrete_function_name == name:
                structures.append(saved.bare_concrete_function.function_spec.input_signature)
            elif name in saved.function.concrete_functions:
                structures.append(saved.function.function_spec.input_signature)
        arguments = _argument_shapes(old), _argument_shapes(body)
        are_new = [_set_shapes(structure, *arguments) for structure in structures]
        results = _result_shapes(editor, old), _result_shapes(editor, body)
        if _set_shapes(concrete.output_signature, *results) or any(are_new):
            refreshed.append(name)
    return [f"refreshed the specs of {counted_names(refreshed, 'function')}"] if refreshed else []


def _argument_shapes(body: Body) -> list[Proto | None]:
    function: Proto = body.function
    entries = map(function.arg_attr.get, range(len(function.signature.input_arg)))
    return [_shape(entry and entry.attr.get(RECORDED_SHAPES_ATTR), 0) for entry in entries]


def _result_shapes(editor: GraphEditor, body: Body) -> list[Proto | None]:
    function: Proto = body.function
    shapes = []
    for result in function.signature.output_arg:
        reference = body.parse_input(function.ret.get(result.name, ""))
        node = body.by_name.get(reference.node)
        binding = editor.ops.bind(node.op, node.attrs) if node else None
        port = binding.output_index(reference) if binding else None
        recorded = node.attr(RECORDED_SHAPES_ATTR) if node else None
        shapes.append(None if port is None else _shape(recorded, port))
    return shapes


def _shape(recorded: Proto | None, port: int) -> Proto | None:
    shapes = () if recorded is None else recorded.list.shape
    return shapes[port] if port < len(shapes) else None


def _set_shapes(structure: Proto, old: Sequence[Proto | None], new: Sequence[Proto | None]) -> bool:
    is_changed = False
    for spec, before, after in zip(flat_specs(structure), old, new, strict=False):
        if spec is None:
            break
        if after is not None and after != before and after != spec.shape:
            spec.shape.CopyFrom(after)
            is_changed = True
    return is_changed


def _follow_signatures(
    editor: GraphEditor, edited: EditedGraph, changes: list[str], notes: list[str]
) -> None:
    """Make `loaded.signatures` have the keys of the `SignatureDef`s, and compute the same."""
    before, after = meta_graph_of(edited.source), meta_graph_of(edited.graph)
    assert editor.meta is not None and after.object_graph is not None
    map_id = after.object_graph.children(0).get(SIGNATURES_ATTRIBUTE, -1)
    if after.object_graph.get(map_id) is None:
        return
    objects = editor.meta.object_graph_def.nodes
    children, functions = objects[map_id].children, after.object_graph.signatures
    captured = _still_captured(edited)
    removed_keys = before.signatures.keys() - after.signatures
    gone = [function for key, function in functions.items() if key in removed_keys]
    keep_only(children, lambda child: child.local_name not in removed_keys)

    for key, signature in after.signatures.items():
        old, is_redefined = functions.get(key), before.signatures.get(key) != signature
        is_touched = is_redefined or _has_edited_nodes(edited, signature)
        if not is_touched and not (old and _is_edited_function(edited, old.function)):
            continue
        candidates = [old] if old else gone
        same = next((f for f in candidates if is_call_of(editor, signature, f, captured)), None)
        if same is not None:
            if old is None:
                children.add(local_name=key, node_id=same.node_id)
            continue
        rebuilt, failure = protos.SavedObject(), None
        try:
            rebuild_function(editor, signature, rebuilt, captured)
        except TflspError as error:
            failure = error
        is_alike = _keys(before.signatures.get(key)) == _keys(signature)
        if failure and is_alike and not edited.may_change_shapes:
            # Only names and the like have changed, so the old function still is right.
            continue
        if old is not None:
            gone.append(old)
            children.remove(next(child for child in children if child.local_name == key))
        if failure:
            # It stays removed: `check` finds a missing signature, but not one that is stale.
            notes.append(f"tf.saved_model.load cannot have signature {quoted(key)}: {failure}")
            continue
        changes.append(f"rebuilt the function of signature {quoted(key)} from the top level")
        if old is not None and not is_touched and _changed_beyond_shapes(edited, old.function):
            notes.append(
                f"{quoted(old.function)} only mirrors the top-level nodes of signature"
                f" {quoted(key)}, so its edits are undone; edit those nodes instead"
            )
        # Objects name each other by index, so a free place is taken before a new one.
        free = _unreferenced(objects, (function.node_id for function in gone))
        node_id = free[0] if free else len(objects)
        (objects[node_id] if free else objects.add()).CopyFrom(rebuilt)
        children.add(local_name=key, node_id=node_id)
    _remove_functions(editor, gone)


def _remove_functions(editor: GraphEditor, gone: Sequence[SignatureFunction]) -> None:
    """Remove the signatures' former functions."""
    assert editor.meta is not None
    objects = editor.meta.object_graph_def.nodes
    for node_id in _unreferenced(objects, (function.node_id for function in gone)):
        objects[node_id].Clear()
        make_generic(objects[node_id])
    for function in gone:
        forget_function(editor, function.function)


def _unreferenced(objects: Sequence[Proto], node_ids: Iterable[int]) -> list[int]:
    referenced = {
        ref.node_id for saved in objects for ref in (*saved.children, *saved.dependencies)
    }
    return [node_id for node_id in node_ids if node_id not in referenced]


def _still_captured(edited: EditedGraph) -> Mapping[str, int]:
    """Return the object of each top-level node that still is what it was in the source."""
    before, captured = captured_objects(edited.source), {}
    for node in edited.graph.body.nodes:
        origin = edited.origin_of(node)
        if origin and origin.name in before and origin.op == node.op and node.op != "Const":
            captured[node.name] = before[origin.name]
    assert edited.graph.meta is not None
    for node_id, saved in enumerate(edited.graph.meta.object_graph_def.nodes):
        held = edited.graph.body.by_name.get(saved.constant.operation)
        if held is not None and held.op == "Const":
            captured.setdefault(held.name, node_id)
    return captured


def _keys(signature: Signature | None) -> tuple[list[str], list[str]] | None:
    return None if signature is None else (list(signature.inputs), list(signature.outputs))


def _is_edited_function(edited: EditedGraph, name: str) -> bool:
    body = edited.graph.functions.get(name)
    return edited.may_change_shapes and body is not None and edited.origin_of_body(body) is not body


def _changed_beyond_shapes(edited: EditedGraph, name: str) -> bool:
    """Return whether more has changed in a function than the shapes that it records."""

    def without_shapes(body: Body | None) -> object:
        plain = (
            changed(n, attrs={RECORDED_SHAPES_ATTR: None}) for n in (body.nodes if body else ())
        )
        return [node.wire() for node in plain], body and body.function and dict(body.function.ret)

    body = edited.graph.functions[name]
    return without_shapes(body) != without_shapes(edited.origin_of_body(body))


def _has_edited_nodes(edited: EditedGraph, signature: Signature) -> bool:
    body = edited.graph.body

    def producers(names: Iterable[str]) -> list[Node]:
        return [node for node in map(body.producer, names) if node is not None]

    outputs = producers(tensor_names(signature.outputs).values())
    needed = dependency_order(outputs, lambda node: producers(node.inputs))[0]
    return any(edited.origin_of(node) is not node for node in needed)
