"""The steps that turn an editor's changes into a consistent graph."""

from dataclasses import replace

from tflsp.edit.branch_inputs import separate_branch_inputs
from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.editor import GraphEditor
from tflsp.edit.saved_model.both_loaders import keep_in_step
from tflsp.edit.saved_model.new_inputs import adopt_new_inputs
from tflsp.edit.saved_model.signatures import separate_fed_outputs
from tflsp.edit.shapes.recorded_shapes import refresh_recorded_shapes
from tflsp.edit.shapes.shape_edits import find_shape_edits


def commit(editor: GraphEditor) -> EditedGraph:
    """Return the edited graph, with stale shapes refreshed and its object graph updated."""
    adopted = adopt_new_inputs(editor)
    copies = separate_branch_inputs(editor)
    edited = _with_refreshed_shapes(editor)
    edited = replace(edited, changes=[*copies, *edited.changes])
    meta = edited.graph.meta
    is_saved_model = meta is not None and (meta.signature_def or meta.object_graph_def.nodes)
    if not is_saved_model or not edited.is_changed:
        return edited
    ops = editor.opened.known_ops
    separator = GraphEditor(edited.graph, edited.inputs, edited.outputs, ops=ops)
    separate_fed_outputs(separator)
    if separator.top_level.changed:
        separated = edited.followed_by(separator.result())
        edited = replace(separated, changes=edited.changes, notes=edited.notes)
    updater = GraphEditor(edited.graph, edited.inputs, edited.outputs, ops=ops)
    changes, notes = keep_in_step(updater, edited)
    return replace(
        edited.followed_by(_with_refreshed_shapes(updater)),
        changes=[*adopted, *edited.changes, *changes],
        notes=[*edited.notes, *notes],
    )


def _with_refreshed_shapes(editor: GraphEditor) -> EditedGraph:
    edits = find_shape_edits(editor)
    reshapes = bool(edits.nodes or edits.moved) or any(body.is_copy for body in editor.library)
    changes = refresh_recorded_shapes(editor, edits) if reshapes else []
    edited = editor.result()
    return replace(
        edited,
        may_change_shapes=reshapes,
        changes=[*changes, *edited.changes],
        notes=[*editor.opened.problems, *edited.notes],
    )
