"""The editor of one list of nodes: a graph's top level, or a function.

The names in inputs are parsed here on the way in, and printed here on commit.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from functools import cached_property
from itertools import count
from operator import attrgetter
from typing import Any

from tflsp.analysis.signatures.signature_graph import ARGUMENT_OP
from tflsp.edit.operation import MISSING_OP, ExternalUse, Operation, Tensor
from tflsp.edit.source_graph import SourceGraph
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.ops import Ops
from tflsp.graph.order import dependency_order, is_loop_edge
from tflsp.graph.references import COLOCATION_ATTR, Reference, colocations, rewritten_colocations
from tflsp.support.names import did_you_mean, quoted
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos

# Sorts the nodes: a node's index in the source, then -1 or 1 for before or after it, then a count.
_Position = tuple[int, int, int]


class BodyEditor:
    """The operations of `source`, each made when it is first asked for.

    Look nodes up here; add, rename and remove them through the `GraphEditor`. With `is_copy` it
    is a new function that started as `source`. `references` gives the (usage, name) pairs by which
    the meta graph and the caller use its nodes.
    """

    def __init__(
        self,
        opened: SourceGraph,
        source: Body,
        references: Callable[[], list[tuple[Any, str]]] = list,
        is_copy: bool = False,
    ) -> None:
        self.opened = opened
        self._references = references
        self.source = source
        self.is_copy = is_copy
        self.is_function = source.in_function
        # Each changed operation, with whether its inputs must be printed again.
        self.changed: dict[Operation, bool] = {}
        # Where each chain of `Identity` nodes ends, and where it next has a control input.
        self.chain_ends: dict[Tensor, Tensor] = {}
        self.control_chain_ends: dict[Tensor, Tensor] = {}
        self._function: Proto | None = None
        self._operations: dict[Node, Operation] = {}
        self._missing: dict[str, Operation] = {}
        self._added: dict[str, Operation] = {}
        self._new_names: dict[str, Operation | None] = {}
        self._positions: dict[Operation, _Position] = {}
        self._external: list[ExternalUse] = []
        # For each stem of a new name, the numbers that have not been tried.
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))

    @property
    def name(self) -> str | None:
        """The function's name; None for the top level."""
        return self.source.name if self._function is None else str(self._function.signature.name)

    @property
    def function(self) -> Proto:
        """The `FunctionDef` without its nodes, which may be changed. Commit sets its results."""
        if self._function is None:
            self._function = deepcopy(self.source.function)
        return self._function

    @property
    def ops(self) -> Ops:
        return self.opened.ops

    @property
    def nodes(self) -> list[Operation]:
        """The present nodes, in file order."""
        return self._present(self.source.nodes, self._positions)

    def with_op(self, ops: Collection[str]) -> Iterator[Operation]:
        """Yield the nodes with one of `ops` in file order, if they still have it at their turn."""
        sources = [node for node in self.source.nodes if node.op in ops]
        for node in self._present(sources, [node for node in self.changed if node.op in ops]):
            if node.op in ops and not node.is_removed:
                yield node

    def get(self, name: str) -> Operation | None:
        """Return the node that has this name now."""
        if name in self._new_names:
            found = self._new_names[name]
            return found if found and found.is_node else None
        source = self.source.by_name.get(name)
        return None if source is None else self.operation(source)

    def find(self, name: str) -> Operation | None:
        """Return the node that a user means by `name` or `name:1`."""
        return self.get(self.source.producer_name(name))

    def require(self, name: str) -> Operation:
        """Return what `find` does, or raise `TflspError` with a similar name."""
        node = self.find(name)
        if node is None:
            name = self.source.producer_name(name)
            raise TflspError(
                f"{quoted(name)} names no node{did_you_mean(name, self.source.by_name)}"
            )
        return node

    def tensor(self, name: str) -> Tensor:
        """Return the output that `name` or `name:1` means, or raise as `require` does."""
        return self.require(name).output(self.source.parse_input(name).port)

    def operation(self, source: Node) -> Operation:
        """Return the operation that stands for a node of the source."""
        found = self._operations.get(source)
        if found is None:
            found = self._operations[source] = Operation(self, source, source)
            if self.source.by_name[source.name] is source:
                found.source_name = source.name
        return found

    @cached_property
    def arguments(self) -> list[Operation]:
        """A function's arguments; none for the top level."""
        declared = self.source.function.signature.input_arg if self.source.function else ()
        return [
            self._stand_in(argument.name, ARGUMENT_OP, {"T": protos.AttrValue(type=argument.type)})
            for argument in declared
        ]

    @property
    def results(self) -> list[Tensor | None]:
        """What a function returns, in order; None for a result without a `ret` entry."""
        function: Proto = self.source.function
        tensors = self.external_tensors("result")
        return [tensors.get(function.ret.get(a.name, "")) for a in function.signature.output_arg]

    def external_uses_of(self, usage: str) -> list[ExternalUse]:
        """Return the external uses of one kind, such as "control result"."""
        return [use for use in self._all_external_uses() if use.usage == usage]

    def external_tensors(self, *usages: str) -> dict[str, Tensor]:
        """Return the tensor that each external name of these kinds means now."""
        return {use.text: use.tensor for use in self._all_external_uses() if use.usage in usages}

    @cached_property
    def external_uses(self) -> dict[Operation, list[ExternalUse]]:
        """The uses from outside the nodes, by the operation that they name."""
        function, names = self.source.function, self._references()
        if function is not None:
            names += [("result", text) for _, text in sorted(function.ret.items())]
            names += [("control result", text) for _, text in sorted(function.control_ret.items())]
        uses: dict[Operation, list[ExternalUse]] = {}
        for usage, text in dict.fromkeys(names):
            tensor = self._resolve(text, self.source.parse_input(text))
            names_node = usage != "result" and not tensor.suffix
            self._external.append(ExternalUse(usage, text, tensor, tensor, names_node))
            uses.setdefault(tensor.node, []).append(self._external[-1])
        return uses

    @property
    def moved_external_uses(self) -> list[ExternalUse]:
        """The external uses that name another tensor than they did."""
        return [use for use in self._external if use.tensor != use.source]

    def execution_order(self) -> tuple[list[Operation], list[Operation]]:
        """Return the nodes, each after its producers; and those that close a cycle."""

        def needs(node: Operation) -> list[Operation]:
            return [p for p in node.producers if p.is_node and not is_loop_edge(p, node)]

        return dependency_order(self.nodes, needs)

    def unused_name(self, stem: str) -> str:
        """Return `stem`, numbered if a node, an argument or a dangling input has that name."""
        name = stem
        while name in self or name in self.source.unresolved:
            name = f"{stem}_{next(self._numbers[stem])}"
        return name

    def __contains__(self, name: object) -> bool:
        if name in self._new_names:
            return self._new_names[str(name)] is not None
        return name in self.source.by_name or name in self.source.arguments

    def require_unique_names(self) -> None:
        """Raise `TflspError` if two nodes have one name."""
        source = self.source
        if source.has_duplicate_names:
            twin = next(node for node in source.nodes if source.by_name[node.name] is not node)
            description = self.operation(twin).description
            raise TflspError(f"two nodes are named {description}; rename one first")

    def reorder(self, nodes: Sequence[Operation]) -> None:
        """Put all the nodes in this order."""
        self._positions = {node: (index, 0, 0) for index, node in enumerate(nodes)}

    # Internal methods, used by `Operation` and `GraphEditor`.

    def resolve_inputs(self, source: Node) -> tuple[list[Tensor], list[Operation]]:
        """Return the data inputs and the control inputs of a node of the source."""
        tensors, controls = [], []
        for text in source.inputs:
            reference = self.source.parse_input(text)
            if reference.is_control:
                controls.append(self.named(reference.node))
            else:
                tensors.append(self._resolve(text, reference))
        return tensors, controls

    def named(self, name: str) -> Operation:
        """Return what a name meant in the source."""
        if (source := self.source.by_name.get(name)) is not None:
            return self.operation(source)
        if name in self.source.arguments:
            return self.arguments[self.source.arguments[name]]
        if name not in self._missing:
            self._missing[name] = self._stand_in(name, MISSING_OP, {})
        return self._missing[name]

    def source_users(self, node: Operation) -> list[Operation]:
        """Return the nodes that name an operation in the source, by an input or by `loc:@`."""
        users = () if node.source_name is None else self.source.users.get(node.source_name, ())
        return list(map(self.operation, users))

    def mark_changed(self, node: Operation, is_rewired: bool = False) -> None:
        self.changed[node] = is_rewired or self.changed.get(node, False)
        self.forget_chains(node)

    def forget_chains(self, node: Operation) -> None:
        """Forget where the chains of `Identity` nodes through a changed node end."""
        for ends in (self.chain_ends, self.control_chain_ends):
            if ends and node.output() in ends:
                del ends[node.output()]
                if node.consumer_count:
                    ends.clear()

    def mark_uses_changed(self, node: Operation) -> None:
        """Have commit print again every reference to an operation."""
        for consumer in node.consumers:
            self.mark_changed(consumer, is_rewired=True)
        for user in self.source_users(node):
            self.mark_changed(user)
        # Commit prints only those external uses that have been resolved.
        self._all_external_uses()

    def insert(self, node: Operation, beside: Operation | None, side: int) -> None:
        """Add a new node before (-1) or after (1) another, or without one at the end."""
        index, own_side = (
            (len(self.source.nodes), 0) if beside is None else self.position(beside)[:2]
        )
        self._positions[node] = index, own_side or side, len(self._positions)
        self._new_names[node.name] = self._added[node.name] = node
        self.mark_changed(node, is_rewired=True)

    def position(self, node: Operation) -> _Position:
        """Return the key that sorts a node into file order."""
        if node in self._positions:
            return self._positions[node]
        return -1 if node.source is None else self.source.positions[node.source], 0, 0

    def set_names(self, names: Mapping[Operation, str | None]) -> None:
        """Rename operations all at once. None marks one as removed."""
        for node in names:
            self.mark_uses_changed(node)
            self.mark_changed(node)
            if self.get(node.name) is node or not node.is_node:
                self._new_names[node.name] = None
        for node, name in names.items():
            if name is None:
                node.is_removed = True
            else:
                node.name, self._new_names[name] = name, node

    def external_names(self) -> dict[tuple[str, str], str | None]:
        """Return the new text of each external use that changed; None if its node is gone."""
        names = {(use.usage, use.text): self._external_name(use) for use in self._external}
        return {key: name for key, name in names.items() if name != key[1]}

    def build(self) -> tuple[Body, dict[Operation, Node]]:
        """Return the present state, and the node of each operation that is new or changed."""
        present = (node for node in self.changed if node.is_node and not node.is_removed)
        built = {node: new for node in present if (new := self._built(node)) is not node.source}
        nodes = self.source.nodes
        if self.is_copy:
            # Analysis knows a node by its identity, so two functions must not share one.
            nodes = [built.get(node) or copy(self._built(node)) for node in self.nodes]
        elif self._positions:
            nodes = [built.get(node) or node.source or self._built(node) for node in self.nodes]
        elif self.changed:
            changes = {node.source: new for node, new in built.items()}
            gone = {node.source for node in self.changed if node.is_removed}
            nodes = [changes.get(node, node) for node in nodes if node not in gone]
        function = self._built_function()
        if nodes == self.source.nodes and function == self.source.function and not self.is_copy:
            return self.source, {}
        return Body(nodes, function, earlier=self.source), built

    def input_name(self, tensor: Tensor) -> str:
        """Return a tensor as an input names it."""
        node, suffix = tensor.node, tensor.suffix
        if self.is_function and node.is_node and tensor.output_name is None:
            is_current = suffix is not None and node.source and node.source.op == node.op
            if not is_current and tensor.port < len(ports := node.output_ports):
                suffix = f":{ports[tensor.port].name_in_function}"
            elif suffix is None:
                suffix = f":output:{tensor.port}"
        return tensor.name if suffix is None else node.name + suffix

    def _present(self, sources: list[Node], others: Iterable[Operation]) -> list[Operation]:
        nodes = list(map(self.operation, sources))
        if others:
            nodes = sorted({*nodes, *others}, key=self.position)
        return [node for node in nodes if not node.is_removed]

    def _all_external_uses(self) -> list[ExternalUse]:
        return self._external if self.external_uses else []

    def _stand_in(self, name: str, op: str, attrs: Mapping[str, Proto]) -> Operation:
        """Return an operation for a name that is not a node's: an argument's, or a dangling one."""
        node = Operation(self, new_node(name, op, attrs=attrs))
        node.source_name = name
        return node

    def _resolve(self, text: str, reference: Reference) -> Tensor:
        node = self.named(reference.node)
        suffix = text[len(reference.node) + reference.is_control :]
        if reference.output is None:
            return Tensor(node, reference.port, suffix=suffix)
        binding = node.source and self.ops.bind(node.source.op, node.source.attrs)
        port = binding.output_index(reference) if binding else None
        if port is None:
            return Tensor(node, reference.port, reference.output, suffix)
        return Tensor(node, port, suffix=suffix)

    def _present_name(self, node: Operation) -> str | None:
        """Return a node's name, or that of the one it was merged into; None if it is gone.

        The name of a removed node stays good if another node has taken it.
        """
        while node.merged_into is not None:
            node = node.merged_into
        return node.name if not node.is_removed or node.name in self else None

    def _external_name(self, use: ExternalUse) -> str | None:
        name, port = self._present_name(use.tensor.node), use.tensor.port
        if name is None:
            return None
        if use.usage == "result":
            return self.input_name(use.tensor)
        if use.tensor == use.source:
            return use.text.replace(use.source.node.source_name or "", name, 1)
        # A meta graph takes a bare name for the node, not for its first output.
        return name if use.names_node and (self.is_function or not port) else f"{name}:{port}"

    def _built(self, node: Operation) -> Node:
        source, inputs = node.source, node.source.inputs if node.source else ()
        if self.changed.get(node):
            controls = (f"^{control.name}" for control in node.control_inputs)
            inputs = (*map(self.input_name, node.inputs), *controls)
        fields = node.name, node.op, inputs, node.device, node.attrs, node.other_fields
        result = Node(*fields)
        if colocations(result):
            value = rewritten_colocations(result, self._colocation_name)
            result = changed(result, attrs={COLOCATION_ATTR: value})
        return source if source and _is_same(source, result) else result

    def _colocation_name(self, name: str) -> str | None:
        if name in self.source.by_name or name in self.source.arguments:
            return self._present_name(self.named(name))
        return self._present_name(self._added[name]) if name in self._added else name

    def _built_function(self) -> Proto | None:
        names = self.external_names() if self.is_function else {}
        has_renamed_arguments = any(node in self.changed for node in self.arguments)
        if not names and not has_renamed_arguments and self._function is None:
            return self.source.function
        function = deepcopy(self.function)
        for argument, node in zip(function.signature.input_arg, self.arguments, strict=False):
            if node in self.changed:
                argument.name = node.name
        for usage, entries in (("result", function.ret), ("control result", function.control_ret)):
            entries.update({key: names.get((usage, text)) or text for key, text in entries.items()})
        return function


def owner_of(node: Operation) -> BodyEditor:
    """Return the editor of the body that holds a node."""
    assert isinstance(node.body, BodyEditor)
    return node.body


def _is_same(one: Node, other: Node) -> bool:
    """Return whether two nodes say the same. Unchanged attrs are the same objects."""
    fields = attrgetter("name", "op", "inputs", "device", "other_fields", "attrs")
    return bool(fields(one) == fields(other))
