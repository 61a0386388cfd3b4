"""A list of nodes with their own name space: a graph's top level, or a function's body."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress, count
from operator import is_not
from typing import NamedTuple
from weakref import ref

from tflsp.graph.ops import Port
from tflsp.graph.patched_mapping import patched
from tflsp.graph.references import (
    COLOCATION_ATTR,
    Reference,
    colocations,
    named_functions,
    parse_reference,
    source_name,
    with_new_name,
)
from tflsp.syntax.nodes import Node
from tflsp.syntax.pieces import Piece
from tflsp.syntax.schema import Proto


class BodyChange(NamedTuple):
    """How two node lists differ: `new[start:new_stop]` replaces `old[start:old_stop]`."""

    start: int
    old_stop: int
    new_stop: int
    removed: list[Node]
    added: list[Node]


class Body:
    """An immutable list of nodes with its indexes: a graph's top level, or a function's body.

    `by_name` holds the first node of each name. `users` maps a name to the nodes that refer to it
    by an input or a colocation, in no fixed order, and `unresolved` holds those of its names that
    no node has. `function` is the `FunctionDef` without its nodes, `name` its name, and `pieces`
    its other text.
    """

    def __init__(
        self,
        nodes: list[Node],
        function: Proto | None = None,
        pieces: tuple[Piece, ...] = (),
        earlier: "Body | None" = None,
        untouched: tuple[int, int] = (0, 0),
    ) -> None:
        """`untouched` counts nodes at the start and the end that are surely those of `earlier`."""
        self.nodes = nodes
        self.function = function
        self.name = None if function is None else str(function.signature.name)
        self.pieces = pieces
        self.by_name: Mapping[str, Node]
        self.users: Mapping[str, list[Node]]
        self.unresolved: set[str]
        self._last_change: tuple[ref[Body], BodyChange] | None = None
        if earlier is not None:
            self._last_change = ref(earlier), self._compare(earlier, *untouched)
        if earlier is None or not self._follow(earlier):
            self._index()

    @property
    def has_duplicate_names(self) -> bool:
        return len(self.by_name) < len(self.nodes)

    @property
    def in_function(self) -> bool:
        return self.function is not None

    @cached_property
    def arguments(self) -> dict[str, int]:
        """A function's input arguments, which inputs may name besides nodes."""
        arguments = self.function.signature.input_arg if self.function is not None else ()
        return {argument.name: index for index, argument in enumerate(arguments)}

    @cached_property
    def positions(self) -> dict[Node, int]:
        return dict(zip(self.nodes, count()))

    @cached_property
    def op_names(self) -> frozenset[str]:
        return frozenset([node.op for node in self.nodes])

    @cached_property
    def function_attrs(self) -> list[tuple[Node, str, str]]:
        """(node, attr key, function name) for each function that an attr names."""
        return [(node, *named) for node in self.nodes for named in named_functions(node)]

    def parse_input(self, text: str) -> Reference:
        """Return the parts of an input of one of this body's nodes."""
        return parse_reference(text, self.function is not None)

    def producer_name(self, text: str) -> str:
        """Return the name of the node or function argument that an input refers to."""
        return source_name(text, self.function is not None)

    def renamed_input(self, text: str, new_names: Mapping[str, str]) -> str:
        """Return an input with its producer's new name, and its `^` or port as they were."""
        return with_new_name(text, new_names, self.function is not None)

    def is_same_input(self, one: str, other: str) -> bool:
        """Return whether two inputs are equal. Only at the top level does `x` mean `x:0`."""
        return one == other or (
            not self.in_function and (one == f"{other}:0" or f"{one}:0" == other)
        )

    def output_text(self, name: str, index: int, ports: Sequence[Port]) -> str | None:
        """Return the input that refers to a node's output; None if a function cannot name it."""
        if not self.in_function:
            return f"{name}:{index}"
        return f"{name}:{ports[index].name_in_function}" if index < len(ports) else None

    def producer(self, text: str) -> Node | None:
        """Return the node that an input refers to."""
        return self.by_name.get(source_name(text, self.function is not None))

    def consumers(self, name: str, in_file_order: bool = True) -> list[Node]:
        """Return the nodes with a data or control input from `name`."""
        found = [
            user
            for user in self.users.get(name, ())
            if COLOCATION_ATTR not in user.attrs or name in map(self.producer_name, user.inputs)
        ]
        return (
            sorted(found, key=self.positions.__getitem__)
            if in_file_order and len(found) > 1
            else found
        )

    def change_since(self, earlier: "Body") -> BodyChange:
        # After a keystroke, every layer asks about the same earlier body.
        last = self._last_change
        if last is None or last[0]() is not earlier:
            last = self._last_change = ref(earlier), self._compare(earlier)
        return last[1]

    def _compare(self, earlier: "Body", start: int = 0, from_end: int = 0) -> BodyChange:
        old, new = earlier.nodes, self.nodes
        a, b = (
            nodes[start : len(nodes) - from_end] if start or from_end else nodes
            for nodes in (old, new)
        )
        shortest = min(len(a), len(b))
        leading = next(compress(count(), map(is_not, a, b)), shortest)
        trailing = next(compress(count(), map(is_not, reversed(a), reversed(b))), shortest)
        start, from_end = start + leading, from_end + min(trailing, shortest - leading)
        old_run, new_run = old[start : len(old) - from_end], new[start : len(new) - from_end]
        kept = set(old_run).intersection(new_run)
        return BodyChange(
            start,
            len(old) - from_end,
            len(new) - from_end,
            [node for node in old_run if node not in kept],
            [node for node in new_run if node not in kept],
        )

    def names_used_by(self, node: Node) -> set[str]:
        in_function = self.function is not None
        names = set()
        for input_name in node.inputs:
            # Inlined, as this loop is a tenth of the time to open a file.
            is_bare = ":" not in input_name and "^" not in input_name
            names.add(input_name if is_bare else source_name(input_name, in_function))
        if COLOCATION_ATTR in node.attrs:
            for _, name in colocations(node):
                names.add(name)
        return names

    def _index_names(self) -> None:
        by_name = self.by_name = {node.name: node for node in self.nodes}
        if len(by_name) < len(self.nodes):
            by_name.update((node.name, node) for node in reversed(self.nodes))

    def _index(self) -> None:
        self._index_names()
        users = defaultdict(list)
        for node in self.nodes:
            for name in self.names_used_by(node):
                users[name].append(node)
        self.users = dict(users)
        self.unresolved = self.users.keys() - self.by_name.keys()

    def _follow(self, earlier: "Body") -> bool:
        """Bring an earlier version's indexes up to date, if that is less work than new ones."""
        *_, removed, added = self.change_since(earlier)
        if len(removed) + len(added) > 64:
            return False
        named = dict.fromkeys(node.name for node in removed) | {node.name: node for node in added}
        self.by_name = patched(earlier.by_name, named)
        if self.has_duplicate_names:
            self._index_names()

        used = {name for node in (*removed, *added) for name in self.names_used_by(node)}
        gone = set(removed)
        users = {name: [n for n in earlier.users.get(name, ()) if n not in gone] for name in used}
        for node in added:
            for name in self.names_used_by(node):
                users[name].append(node)
        self.users = patched(earlier.users, {name: found or None for name, found in users.items()})
        touched = used.union(named)
        self.unresolved = (earlier.unresolved - touched) | {
            name for name in touched if name in self.users and name not in self.by_name
        }
        return True
