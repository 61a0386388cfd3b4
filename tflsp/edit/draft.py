"""A graph while transforms rewrite it.

Nodes stay immutable: a transform puts a new one in an old one's place. So a node that is still
the same object is untouched, and its text, however large, is never read again.
"""

from collections.abc import Callable
from copy import copy, deepcopy

from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto
from tflsp.transforms.expected_changes import ExpectedChanges


class DraftBody:
    """The top level or a function. Assign to `nodes`; the list itself must not be changed.

    `function` is the `FunctionDef` without its nodes, and may be changed. `former_names` gives
    the name in `source` of each renamed node.
    """

    def __init__(self, source: Body) -> None:
        self.source = source
        self.nodes = source.nodes
        self.function = deepcopy(source.function)
        self.former_names: dict[str, str] = {}
        self._indexed = source

    @property
    def name(self) -> str | None:
        return None if self.function is None else str(self.function.signature.name)

    @property
    def in_function(self) -> bool:
        return self.function is not None

    def indexed(self) -> Body:
        """Its present state, with `by_name`, `users` and so on. Costs a pass after each change."""
        known = self._indexed
        has_same_nodes = known.nodes is self.nodes or known.nodes == self.nodes
        if has_same_nodes and known.function == self.function:
            self.nodes = known.nodes
        else:
            self._indexed = Body(self.nodes, deepcopy(self.function), earlier=known)
        return self._indexed

    def rewrite(self, change: Callable[[Node], Node]) -> list[Node]:
        """Put `change(node)` in each node's place, and return those that are new."""
        old, self.nodes = self.nodes, list(map(change, self.nodes))
        return [node for node, was in zip(self.nodes, old, strict=True) if node is not was]

    def origins(self) -> list[Node | None]:
        """For each node, the one in `source` that it stands for; None for a new one."""
        present = set(self.nodes)
        taken = set(self.former_names.values()).difference(self.former_names)
        waiting: dict[str, list[Node]] = {}
        for old in reversed(self.source.nodes):
            if old not in present:
                waiting.setdefault(old.name, []).append(old)
        unchanged = present.intersection(self.source.nodes)

        def origin(node: Node) -> Node | None:
            if node in unchanged:
                unchanged.remove(node)
                return node
            if node.name in taken:
                return None
            candidates = waiting.get(self.former_names.get(node.name, node.name))
            return candidates.pop() if candidates else None

        return list(map(origin, self.nodes))

    def function_def(self) -> Proto:
        """A fresh and whole `FunctionDef`."""
        function: Proto = deepcopy(self.function)
        for node in self.nodes:
            function.node_def.add().MergeFromString(node.wire())
        return function


class Draft:
    """`rest` (the `GraphDef` without nodes and functions) and `meta` may be changed."""

    def __init__(self, source: Graph) -> None:
        self.source = source
        self.body = DraftBody(source.body)
        self.library = [DraftBody(function) for function in source.library]
        self.other_fields = deepcopy(source.other_fields)
        self.meta = deepcopy(source.meta)
        self.intent = ExpectedChanges()

    @property
    def bodies(self) -> list[DraftBody]:
        return [self.body, *self.library]

    def copy(self) -> "Draft":
        """One whose changes leave this one as it is."""
        twin = copy(self)
        twin.other_fields, twin.meta = deepcopy(self.other_fields), deepcopy(self.meta)
        twin.body, *twin.library = map(copy, self.bodies)
        for body in twin.bodies:
            body.function, body.former_names = deepcopy(body.function), body.former_names.copy()
        return twin

    def graph(self) -> Graph:
        """Its present state, for reading."""
        library = [function.indexed() for function in self.library]
        return Graph(self.body.indexed(), library, deepcopy(self.other_fields), deepcopy(self.meta))

    def graph_def(self) -> Proto:
        """A fresh and whole `GraphDef`. This reads every constant."""
        graph_def = deepcopy(self.other_fields)
        for node in self.body.nodes:
            graph_def.node.add().MergeFromString(node.wire())
        graph_def.library.function.extend(body.function_def() for body in self.library)
        return graph_def
