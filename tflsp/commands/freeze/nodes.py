"""Freezing what some top-level nodes need. Calls and names stay as they are."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.commands.freeze.values import RestoredModel
from tflsp.edit.body import BodyEditor
from tflsp.edit.commit import commit
from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.editor import GraphEditor
from tflsp.edit.library import remove_unused_functions
from tflsp.edit.name_resolver import named_tensor, require_port
from tflsp.edit.pruning import prune
from tflsp.edit.writer.binary import graph_def_of
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.graph.model import Model, model_from_message
from tflsp.graph.op_kinds import VARIABLE_OPS, is_table_op
from tflsp.graph.reading import MAX_FILE_SIZE
from tflsp.graph.references import COLOCATION_ATTR, colocations, source_name, without_colocations
from tflsp.graph.tensors import byte_count
from tflsp.graph.values import fill_tensor
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.option_names import option_name
from tflsp.support.wording import counted_names, listed
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto
from tflsp.transforms.freezing.assignments import lost_updates
from tflsp.transforms.freezing.flattening import without_calls
from tflsp.transforms.freezing.freezer import Freezer
from tflsp.transforms.freezing.outputs import require_results
from tflsp.transforms.freezing.tables import freeze_tables
from tflsp.variables.restores import variable_type


@dataclass
class FreezeJob:
    """One run of freeze, which records the names of the `frozen` variables and its `notes`.

    Only the variables in `only` are frozen, if it has any, and never those in `excluded`.
    """

    restored: RestoredModel
    only: Collection[str]
    excluded: Collection[str]
    clear_devices: bool
    frozen: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def freeze_nodes(self, outputs: Sequence[str]) -> Model:
        """Return a `GraphDef` of what `outputs` need, with constants in place of its variables."""
        graph = self.restored.graph
        if not outputs:
            raise TflspError(
                f"name the nodes to keep with {option_name('outputs')};"
                " `tflsp summarize` lists the likely outputs"
            )
        if not any(op in VARIABLE_OPS or is_table_op(op) for op in graph.body.op_names):
            raise TflspError("the graph has no variables; it may be frozen already")
        finder = GraphEditor(graph, ops=installed_ops(self.restored.engine))
        tensors = [named_tensor(finder, name) for name in outputs]
        require_results(finder, tensors, bool(self.excluded or self.only))
        bare = replace(graph, meta=None)
        return self.freeze_part(EditedGraph(bare, bare, outputs=[t.name for t in tensors]))[0]

    def freeze_part(self, part: EditedGraph) -> tuple[Model, list[str]]:
        """Freeze what the outputs of `part`, an edit of the graph, need.

        Also return those outputs, followed by the node that fills the tables if there is one.
        """
        ops = installed_ops(self.restored.engine)
        # Without an engine, the editor leaves the recorded shapes, which freezing does not change.
        editor = GraphEditor(part.graph, outputs=part.outputs, ops=ops)
        kept = [editor.top_level.require(name) for name in part.outputs]
        for name in part.outputs:
            require_port(editor.top_level.tensor(name), f"output {quoted(name)}")
        prune(editor, kept)
        _require_inputs(editor.top_level)
        remove_unused_functions(editor)
        pruned = commit(editor)
        chosen = self._chosen_variables(part)
        freezer = Freezer(editor, set(map(editor.top_level.operation, chosen)))
        freezer.freeze(editor.top_level)
        if freezer.dropped:
            self._require_same_results(pruned, {node.name for node in chosen})
            dropped = counted_names(freezer.dropped, "assignment")
            self.notes.append(f"dropped {dropped} that no result depends on")
        # What only fed the dropped assignments is no longer needed.
        prune(editor, kept)
        remove_unused_functions(editor)
        names = {origin: n.name for n, origin in chosen.items() if editor.top_level.get(n.name)}
        _require_room(names)
        sources = (node.source for node in editor.top_level.nodes if node.source)
        self.restored.require_no_asset(filter(None, map(part.origin_of, sources)))
        init = freeze_tables(editor, part, self.restored.graph, self.restored.table_contents)
        graph_def = _graph_def(editor, self.clear_devices)
        constants = {node.name: node for node in graph_def.node}
        for node, value in self.restored.variable_values(list(names)):
            tensor = constants[names[node]].attr["value"].tensor
            fill_tensor(tensor, value, variable_type(node).dtype)
        self.frozen += names.values()
        if left := [node.name for node in editor.top_level.with_op(VARIABLE_OPS)]:
            self.notes.append(f"left {counted_names(left, 'variable')} unfrozen and uninitialized")
        return model_from_message(graph_def), [*part.outputs, *([init.name] if init else [])]

    def _chosen_variables(self, part: EditedGraph) -> dict[Node, Node]:
        """Return the variables of `part` to freeze, each with its node in the whole graph."""
        body = self.restored.graph.body
        known = [node.name for node in body.nodes if node.op in VARIABLE_OPS]
        only, excluded = ({*map(source_name, names)} for names in (self.only, self.excluded))
        if name := min((only | excluded) - body.by_name.keys(), default=None):
            raise TflspError(f"{quoted(name)} names no variable{did_you_mean(name, known)}")
        chosen = {}
        for node in (node for node in part.graph.body.nodes if node.op in VARIABLE_OPS):
            origin = part.origin_of(node)
            if origin is None:
                raise TflspError(f"a function creates the variable {quoted(node.name)} as it runs")
            if (not only or origin.name in only) and origin.name not in excluded:
                chosen[node] = origin
        return chosen

    def _require_same_results(self, part: EditedGraph, names: set[str]) -> None:
        flat = without_calls(part, installed_ops(self.restored.engine)).graph
        running = graph_behind(self.restored.snapshot(flat), flat, part.outputs)
        frozen = {node for node in flat.body.nodes if node.name in names}
        if lost := lost_updates(running, frozen, self.restored.engine):
            variables = counted_names([update.variable.name for update in lost], "variable")
            raise TflspError(
                f"freezing would change the results, which depend on what is assigned to"
                f" {variables}, as by {quoted(lost[0].assignment.label)}. Leave those out with"
                f" {option_name('variable_names_denylist')}, or serve the model as a SavedModel,"
                " which `tflsp export` makes of a graph"
            )


def _require_room(variables: Collection[Node]) -> None:
    sizes = {node.name: byte_count(variable_type(node)) for node in variables}
    if sum(sizes.values()) >= MAX_FILE_SIZE:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]
        shown = listed([f"{quoted(name)} ({sizes[name] >> 20:,} MiB)" for name in largest])
        raise TflspError(
            f"the variables exceed 2 GiB, the most that a graph can hold; the largest are {shown}."
            f" Leave some out with {option_name('variable_names_denylist')}, or keep the model as"
            " a SavedModel"
        )


def _require_inputs(body: BodyEditor) -> None:
    for node in body.nodes:
        if missing := next((source.name for source in node.producers if not source.is_node), None):
            hint = did_you_mean(missing, body.source.by_name)
            raise TflspError(
                f"{quoted(missing)}, an input of {quoted(node.name)}, names no node{hint}"
            )


def _graph_def(editor: GraphEditor, clear_devices: bool) -> Proto:
    """Return the edited graph, without what only training or debugging needs."""
    editor.other_fields.ClearField("debug_info")
    editor.other_fields.library.ClearField("registered_gradients")
    for node in editor.nodes() if clear_devices else ():
        node.update(device="")
    names = editor.source.body.by_name
    for node in filter(colocations, editor.top_level.nodes):
        node.update(attrs={COLOCATION_ATTR: without_colocations(node, lambda n: n not in names)})
    graph = commit(editor).graph
    callees_first = graph.calls.reachable([graph.body], with_gradients=True)[:-1]
    return graph_def_of(replace(graph, library=callees_first))
