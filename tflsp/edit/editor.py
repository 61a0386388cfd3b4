"""`GraphEditor`: the one way to change a graph."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

from tflsp.analysis.signatures.signature_graph import ARGUMENT_OP
from tflsp.analysis.snapshot import Snapshot
from tflsp.edit.body import BodyEditor, owner_of
from tflsp.edit.edited_graph import EditedGraph
from tflsp.edit.operation import ExternalUse, Operation, OperationOwner, Tensor, Use
from tflsp.edit.source_graph import SourceGraph
from tflsp.engine.client import Engine
from tflsp.errors import TflspError
from tflsp.graph.attr_definitions import attr_from_inputs
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.node_building import new_node
from tflsp.graph.op_kinds import ASSIGN_OPS, INPUT_OPS, VARIABLE_OPS
from tflsp.graph.ops import Ops
from tflsp.graph.order import dependency_order, is_loop_edge
from tflsp.graph.reference_fields import SAVER, captured_tensors, rewrite_node_references
from tflsp.graph.references import COLOCATION_ATTR, colocations, rewritten_colocations
from tflsp.graph.tensors import base_dtype
from tflsp.support.names import no_such_node, quoted, without_scope
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos


class GraphEditor:
    """Collects changes to one graph, which itself stays as it is. `commit(editor)` is the result.

    Every reference follows a node that is renamed, replaced or removed: inputs, `loc:@`, a
    function's results, the meta graph's names, and the caller's `inputs` and `outputs`.

    Without an `engine` it never waits for TensorFlow: it knows only the given `ops`, infers no
    shapes, and leaves the recorded ones as they are.
    """

    def __init__(
        self,
        source: Graph,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        *,
        engine: Engine | None = None,
        ops: Ops | None = None,
    ) -> None:
        self.source = source
        self.engine = engine
        self.opened = SourceGraph(source, engine, ops)
        self.top_level = BodyEditor(self.opened, source.body, self._top_level_references)
        self.library = [
            BodyEditor(self.opened, function, partial(self._captured_in, function.name))
            for function in source.library
        ]
        self._input_names, self._output_names = inputs, outputs
        self.drops_comments = False
        self._meta: Proto | None = None
        self._other_fields: Proto | None = None

    @classmethod
    def of_new_graph(cls) -> "GraphEditor":
        """Return the editor of an empty graph, which knows no ops."""
        return cls(Graph(Body([]), [], protos.GraphDef(), None))

    @property
    def bodies(self) -> list[BodyEditor]:
        return [self.top_level, *self.library]

    def body_of(self, source: Body) -> BodyEditor:
        """Return the editor of one of the source's bodies."""
        return self._bodies_by_source[source]

    def functions_named(self, names: Container[str]) -> list[BodyEditor]:
        """Return the editors of those functions, in the library's order."""
        return [body for body in self.library if body.name in names]

    def counterpart(self, node: Operation) -> Operation:
        """Return this editor's operation for one that another editor read from the same source."""
        body = self.body_of(node.body.source)
        return body.operation(node.source) if node.source else body.named(node.source_name or "")

    @cached_property
    def _bodies_by_source(self) -> dict[Body, BodyEditor]:
        return {body.source: body for body in self.bodies if not body.is_copy}

    def nodes(self, ops: Collection[str] | None = None) -> list[Operation]:
        """Return the nodes of all bodies in file order: all, or those with one of `ops`."""
        if ops is None:
            return [node for body in self.bodies for node in body.nodes]
        return [node for body in self.bodies for node in body.with_op(ops)]

    @property
    def inputs(self) -> list[Tensor]:
        """The caller's inputs. Raises `TflspError` if one names no node."""
        return self._endpoints(self._input_names, "fed", "input")

    @property
    def outputs(self) -> list[Tensor]:
        """The caller's outputs. Raises `TflspError` if one names no node."""
        return self._endpoints(self._output_names, "needed", "output")

    @property
    def meta(self) -> Proto | None:
        """The `MetaGraphDef` without its graph, which may be changed. It has the source's names."""
        if self._meta is None:
            self._meta = deepcopy(self.source.meta)
        return self._meta

    @property
    def other_fields(self) -> Proto:
        """The `GraphDef` without its nodes and functions, which may be changed."""
        if self._other_fields is None:
            self._other_fields = deepcopy(self.source.other_fields)
        return self._other_fields

    @property
    def ops(self) -> Ops:
        """TensorFlow's ops, and the source's functions, which a node may name as its op."""
        return self.opened.ops

    def snapshot(self, use_recorded: bool) -> Snapshot:
        """Return the source with its inferred shapes."""
        return self.opened.snapshot(use_recorded)

    def add(
        self,
        op: str,
        inputs: Sequence[Tensor] = (),
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        *,
        control_inputs: Iterable[Operation] = (),
        device: str = "",
        before: Operation | None = None,
        after: Operation | None = None,
    ) -> Operation:
        """Add a node `before` or `after` another, else after its inputs, else last in the graph.

        Its name is numbered if it is taken. Attrs that the inputs decide, such as `T` and `N`,
        need not be given.
        """
        beside, control_inputs = before or after, list(control_inputs)
        if beside is None:
            producers = [tensor.node for tensor in inputs] or control_inputs
            beside = max(producers, key=lambda node: owner_of(node).position(node), default=None)
        body = self.top_level if beside is None else owner_of(beside)
        if name is None:
            scope = "" if beside is None else beside.name.rpartition("/")[0]
            name = f"{scope}/{op}" if scope else op
        node = Operation(body, new_node(body.unused_name(name), op, device=device))
        node.update(inputs=inputs, control_inputs=control_inputs, attrs=attrs)
        if inputs and (op_def := self.ops.get(op)):
            dtypes = [base_dtype(tensor.dtype) for tensor in inputs]
            absent = [attr.name for attr in op_def.attr if attr.name not in node.attrs]
            node.update(attrs={key: attr_from_inputs(op_def, key, dtypes) for key in absent})
        body.insert(node, beside, -1 if before else 1)
        return node

    def copy_nodes(
        self, nodes: Sequence[Operation], prefix: str, before: Operation
    ) -> dict[Operation, Operation]:
        """Add a copy of each node of another body, with a prefix to its name and no inputs yet.

        A copy is colocated with the copies of those nodes that the original is colocated with.
        """
        copies = {}
        for node in nodes:
            copy = self.add(
                node.op, (), prefix + node.name, node.attrs, device=node.device, before=before
            )
            copy.other_fields, copies[node] = node.other_fields, copy
        names = {node.name: copy.name for node, copy in copies.items()}
        for copy in filter(colocations, copies.values()):
            copy.update(attrs={COLOCATION_ATTR: rewritten_colocations(copy, names.get)})
        return copies

    def constant(
        self,
        values: Any,
        name: str,
        *,
        dtype: int | None = None,
        control_inputs: Iterable[Operation] = (),
        device: str = "",
        before: Operation | None = None,
    ) -> Operation:
        """Add a `Const` with an array's values, as `add` does."""
        attrs = constant_attrs(values, dtype)
        return self.add(
            "Const", (), name, attrs, control_inputs=control_inputs, device=device, before=before
        )

    def set_constant_input(
        self, use: Use, attrs: Mapping[str, Any], control_inputs: Sequence[Operation] = ()
    ) -> Operation:
        """Make an input a `Const` with these attrs and further control inputs, and return that.

        The constant that it reads now is changed in place, unless anything else would notice.
        """
        node, position = use
        old, readers = node.behind_identities(position)
        path = [*readers, old] if old and old.op == "Const" else []
        # A meta graph names a variable's initial value, and that name must mean the new one.
        is_initial_value = node.op in ASSIGN_OPS
        if path and all(n.consumer_count == 1 if is_initial_value else n.is_private for n in path):
            path[-1].update(attrs=attrs)
            path[-1].add_control_inputs(control_inputs)
            return path[-1]
        # The old control inputs keep the constant in its loop or branch.
        controls = [*(node.controls_behind_identities(position) if path else ()), *control_inputs]
        name, device = (without_scope(path[-1].name), path[-1].device) if path else ("Const", "")
        name = f"{node.name}/{name}"
        new = self.add(
            "Const", (), name, attrs, control_inputs=controls, device=device, before=node
        )
        node.set_input(position, new.output())
        return new

    def rename(self, names: Mapping[Operation, str]) -> None:
        """Rename nodes or arguments all at once, so that names may be swapped."""
        freed = {(node.body, node.name) for node in names}
        given: dict[tuple[OperationOwner, str], str] = {}
        for node, name in names.items():
            node.require_in(node.body)
            is_taken = name in owner_of(node) and (node.body, name) not in freed
            if is_taken or given.setdefault((node.body, name), node.name) != node.name:
                raise TflspError(f"cannot rename {node.description}: {quoted(name)} exists already")
        _set_names(names)

    def replace_all_uses(self, old: Tensor, new: Tensor, keep: Container[Operation] = ()) -> None:
        """Make all that reads `old` read `new`, except the nodes in `keep` and `new`'s own.

        If one of those still reads `old`, then what feeds `old` or names it as a variable stays.
        """
        new.node.require_in(old.node.body)
        is_still_read = False
        for node, position in old.uses:
            if node in keep or node is new.node:
                is_still_read = True
            else:
                node.set_input(position, new)
        for use in [use for use in old.node.external_uses if use.tensor == old]:
            gives_value = use.usage == "fed" or old.node.op in VARIABLE_OPS
            # A function's control result runs the node, and does not read it.
            if use.usage != "control result" and not (gives_value and is_still_read):
                self.move_external_use(use, new)

    def replace_later_uses(self, old: Tensor, new: Tensor) -> None:
        """Like `replace_all_uses`, for a `new` that may be computed from `old`.

        The nodes that `new` needs keep reading `old`, as they would form a cycle.
        """
        # Nothing before `old` reads it, so the search stops there.
        earlier = {old.node, *old.node.producers}

        def needs(node: Operation) -> list[Operation]:
            producers = [] if node in earlier else node.producers
            return [producer for producer in producers if not is_loop_edge(producer, node)]

        self.replace_all_uses(old, new, keep=set(dependency_order([new.node], needs)[0]))

    def replace_control_uses(self, old: Operation, new: Sequence[Operation]) -> None:
        """Make all that waits for `old` wait for `new` instead, or for nothing if that is empty.

        What names the node itself from outside, such as a saver's restore op, gets the first.
        """
        for consumer in old.control_consumers:
            consumer.replace_control_input(old, new)
        for use in [use for use in old.external_uses if use.names_node and new]:
            self.move_external_use(use, new[0].output())

    def merge(self, node: Operation, into: Operation) -> None:
        """Remove a node, and give all its uses to an equal one."""

        def moved(tensor: Tensor) -> Tensor:
            return Tensor(into, tensor.port, tensor.output_name, tensor.suffix)

        into.require_in(node.body)
        if into is node:
            return
        for read in list(node.uses):
            read.node.set_input(read.position, moved(read.tensor))
        for use in list(node.external_uses):
            self.move_external_use(use, moved(use.tensor))
        self.replace_control_uses(node, [into])
        node.merged_into = into
        self.remove([node])

    def move_external_use(self, use: ExternalUse, tensor: Tensor) -> None:
        """Make one result, or one name of the meta graph or the caller, mean another tensor."""
        owner_of(tensor.node).forget_chains(tensor.node)
        by_node = tensor.node.body.external_uses
        by_node[use.tensor.node].remove(use)
        by_node.setdefault(tensor.node, []).append(use)
        use.tensor = tensor

    def stop_feeding(self, node: Operation) -> None:
        """Take a node out of the caller's inputs and out of those of every signature."""
        fed = {use.text for use in node.external_uses if use.usage == "fed"}
        self._input_names = [name for name in self._input_names if name not in fed]
        for signature in self.meta.signature_def.values() if self.meta else ():
            for key in [key for key, info in signature.inputs.items() if info.name in fed]:
                del signature.inputs[key]
        node.external_uses[:] = [use for use in node.external_uses if use.usage != "fed"]

    def remove(self, nodes: Iterable[Operation], drop_references: bool = False) -> None:
        """Remove nodes. Raises `TflspError` if anything else uses one of them.

        With `drop_references`, a signature, saver or collection entry that names one is
        removed too. A `loc:@` always is.
        """
        gone = dict.fromkeys(node for node in nodes if not node.is_removed)
        for node in gone:
            if node.op == ARGUMENT_OP and not node.is_node:
                raise TflspError(f"cannot remove {node.description}: it is an argument")
            if consumer := next((other for other in node.consumers if other not in gone), None):
                raise TflspError(
                    f"cannot remove {node.description}: {quoted(consumer.name)} uses it"
                )
            if node.is_needed_externally and (node.body.is_function or not drop_references):
                raise TflspError(f"cannot remove {node.description}: {self._why_needed(node)}")
        for node in gone:
            node.update(inputs=(), control_inputs=())
        _set_names(gone)

    def remove_unused(self, nodes: Iterable[Operation]) -> None:
        """Remove those of these nodes that nothing uses, and all that only they needed.

        Placeholders, ops with state and unknown ops stay.
        """
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if node.is_removed or node.consumer_count or node.is_needed_externally:
                continue
            binding = node.binding if node.is_node else None
            if binding and not binding.op_def.is_stateful and node.op not in INPUT_OPS:
                pending += node.producers
                self.remove([node])

    def result(self) -> EditedGraph:
        """Return the graph with just these edits. `commit` also updates what depends on them."""
        graph, built, dropped = self.build()
        changes, notes = [], []
        if dropped:
            changes.append(f"removed references to deleted nodes: {', '.join(dropped)}")
        if SAVER in dropped and not graph.body.op_names.isdisjoint(VARIABLE_OPS):
            notes.append(self._lost_saver_note())
        names = self.top_level.external_names()
        inputs = (names.get(("fed", name), name) for name in self._input_names)
        return EditedGraph(
            self.source,
            graph,
            {node: operation.source for operation, node in built.items()},
            {
                body: None if editor.is_copy else editor.source
                for editor, body in zip(self.bodies, graph.bodies, strict=True)
            },
            [name for name in inputs if name is not None],
            [names.get(("needed", name)) or name for name in self._output_names],
            changes=changes,
            notes=notes,
            drops_comments=self.drops_comments,
        )

    def build(self) -> tuple[Graph, dict[Operation, Node], list[str]]:
        """Return the present graph, the node of each changed operation, and what was dropped."""
        bodies, built, dropped = [], {}, []
        for editor in self.bodies:
            body, nodes = editor.build()
            bodies.append(body)
            built.update(nodes)
        meta = self.source.meta if self._meta is None else deepcopy(self._meta)
        if meta is not None and (names := self.top_level.external_names()):
            meta = deepcopy(meta)
            dropped = rewrite_node_references(meta, lambda name, use: names.get((use, name), name))
        if meta is not None and self._captured:
            meta = self._with_captured_names(meta)
        return Graph(bodies[0], bodies[1:], deepcopy(self.other_fields), meta), built, dropped

    def _top_level_references(self) -> list[tuple[Any, str]]:
        """Return (usage, name) for each name that the caller or the meta graph uses."""
        found: list[tuple[Any, str]] = [("fed", name) for name in self._input_names]
        found += [("needed", name) for name in self._output_names]

        def note(name: str, usage: str) -> str:
            found.append((usage, name))
            return name

        if self.meta is not None:
            rewrite_node_references(self.meta, note)
        return found

    @cached_property
    def _captured(self) -> dict[str | None, list[str]]:
        """The tensors of each function that an object graph names, for custom gradients."""
        names: dict[str | None, list[str]] = {}
        for captured in captured_tensors(self.source.meta) if self.source.meta else ():
            names.setdefault(captured.concrete_function, []).append(captured.name)
        return names

    def _captured_in(self, function: str | None) -> list[tuple[Any, str]]:
        return [("captured", name) for name in self._captured.get(function, ())]

    def _with_captured_names(self, meta: Proto) -> Proto:
        names = {body.name: body.external_names() for body in self.library}
        meta = deepcopy(meta)
        for captured in captured_tensors(meta):
            if name := names.get(captured.concrete_function, {}).get(("captured", captured.name)):
                captured.name = name
        return meta

    def _endpoints(self, names: Sequence[str], usage: str, role: str) -> list[Tensor]:
        tensors = self.top_level.external_tensors(usage) if names else {}
        for tensor in map(tensors.__getitem__, names):
            if not tensor.node.is_node:
                raise no_such_node(role, tensor.node.name, self.source.body.by_name)
        return [tensors[name] for name in names]

    def _why_needed(self, node: Operation) -> str:
        if node.body.is_function:
            is_captured = any(use.usage == "captured" for use in node.external_uses)
            return "a custom gradient uses it" if is_captured else "the function returns it"
        given = {*self._input_names, *self._output_names}
        if any(use.text in given for use in node.external_uses):
            return "it is given as an input or output"
        return "the meta graph names it"

    def _lost_saver_note(self) -> str:
        assert self.source.meta is not None
        saver = self.source.meta.saver_def
        return (
            "nothing restores the variables that are left; use `tflsp freeze`, or add"
            f" {quoted(saver.restore_op_name)} and {quoted(saver.save_tensor_name)} to the outputs"
        )


def _set_names(names: Mapping[Operation, str | None]) -> None:
    by_body: dict[BodyEditor, dict[Operation, str | None]] = {}
    for node, name in names.items():
        by_body.setdefault(owner_of(node), {})[node] = name
    for body, own in by_body.items():
        body.set_names(own)


def needed_by(nodes: Iterable[Operation], fed: Container[Operation] = ()) -> set[Operation]:
    """Return the nodes with all that they depend on, except through those that are `fed`."""
    return set(dependency_order(nodes, lambda node: () if node in fed else node.producers)[0])


def constant_attrs(values: Any, dtype: int | None = None) -> dict[str, Proto]:
    """Return the attrs of a `Const` with an array's values."""
    from tflsp.graph.values import make_tensor

    tensor = make_tensor(values, dtype)
    return {"dtype": protos.AttrValue(type=tensor.dtype), "value": protos.AttrValue(tensor=tensor)}
