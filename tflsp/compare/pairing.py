"""Which old node each new node is: the one of its name, or else one that was renamed.

A wrong pair costs only readability: paired nodes are still compared in full, and a renaming is
itself a change.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from tflsp.compare.attrs import Meanings
from tflsp.compare.scopes import Move, move_between, splits
from tflsp.graph.body import Body
from tflsp.graph.order import dependency_order, is_loop_edge
from tflsp.graph.references import is_control_input
from tflsp.syntax.nodes import Node

T = TypeVar("T")

_MOVES_TRIED_PER_SCOPE = 4


def pair_nodes(old: Body, new: Body, meanings: tuple[Meanings, Meanings]) -> dict[Node, Node]:
    """The new node of each old node that has one."""
    pairs = dict(matches(old.nodes, new.nodes, lambda node: node.name))
    if len(pairs) < min(len(old.nodes), len(new.nodes)):
        _Renames(_Side(old, meanings[0]), _Side(new, meanings[1]), pairs).find()
    return pairs


def matches(
    old: Iterable[T], new: Iterable[T], key: Callable[[T], Hashable], only_unique: bool = False
) -> Iterator[tuple[T, T]]:
    """Items of equal key, the first with the first, the second with the second."""
    groups: dict[Hashable, tuple[list[T], list[T]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((old, new)):
        for item in items:
            groups[key(item)][side].append(item)
    for olds, news in groups.values():
        if not only_unique or len(olds) == len(news) == 1:
            yield from zip(olds, news, strict=False)


class _Side:
    """`identity` numbers the paired nodes alike on both sides; `free` holds the others."""

    def __init__(self, body: Body, meanings: Meanings) -> None:
        self.body = body
        self.meanings = meanings
        self.identity: dict[Node, int] = {}
        self.free: dict[Node, None] = dict.fromkeys(body.nodes)
        self._contents: dict[Hashable, int] = {}

    def content(self, node: Node) -> int:
        """A hash of what a node is, apart from its name and inputs."""
        key = node.op, id(node.attrs)
        if key not in self._contents:
            self._contents[key] = hash((self.meanings.op(node), self.meanings.attrs(node)))
        return self._contents[key]

    def free_inputs(self, node: Node) -> list[Node]:
        producers = (self.body.producer(spelling) for spelling in node.inputs)
        return [p for p in producers if p and p in self.free and not is_loop_edge(p, node)]

    def fingerprints(self) -> dict[Node, int]:
        """For each free node, producers first, a hash of all that it computes from paired ones."""
        prints: dict[Node, int] = {}
        for node in dependency_order(self.free, self.free_inputs)[0]:
            data, controls = [], set()
            for spelling in node.inputs:
                reference = self.body.parse_input(spelling)
                producer = self.body.by_name.get(reference.node)
                source: Hashable = reference.node
                if producer is not None:
                    known = None if is_loop_edge(producer, node) else prints.get(producer)
                    source = self.identity.get(producer, known)
                if reference.is_control:
                    controls.add(source)
                else:
                    data.append((source, reference.output, reference.port))
            prints[node] = hash((self.content(node), *data, frozenset(controls)))
        return prints

    def needs_a_witness(self, node: Node) -> bool:
        """Unrelated constants are often equal, so only their consumers or scope can pair them."""
        return node.op == "Const" and node.name in self.body.users


class _Renames:
    """Each step is linear, and surer steps come first."""

    def __init__(self, old: _Side, new: _Side, pairs: dict[Node, Node]) -> None:
        self.old, self.new, self.pairs = old, new, pairs
        self.moves: Counter[Move] = Counter()
        for number, pair in enumerate(pairs.items()):
            for side, node in zip((old, new), pair, strict=True):
                side.identity[node] = number
                del side.free[node]

    def find(self) -> None:
        self._pair_inputs(list(self.pairs.items()))
        self._pair_alike(only_unique=True)
        self._count_look_alikes()
        self._pair_moved()
        self._pair_alike(only_unique=False)

    def _take(self, old: Node, new: Node) -> bool:
        if old not in self.old.free or new not in self.new.free:
            return False
        del self.old.free[old], self.new.free[new]
        self.old.identity[old] = self.new.identity[new] = len(self.pairs)
        self.pairs[old] = new
        self.moves[move_between(old.name, new.name)] += 1
        return True

    def _pair_inputs(self, pending: list[tuple[Node, Node]]) -> None:
        """Like nodes that feed the same input of a pair are a pair too."""
        while pending and self.old.free and self.new.free:
            consumer, counterpart = pending.pop()
            for spellings in zip(consumer.inputs, counterpart.inputs, strict=False):
                if any(map(is_control_input, spellings)):
                    break
                old, new = (
                    self.old.body.producer(spellings[0]),
                    self.new.body.producer(spellings[1]),
                )
                if old and new and self._are_alike(old, new) and self._take(old, new):
                    pending.append((old, new))

    def _are_alike(self, old: Node, new: Node) -> bool:
        if old not in self.old.free or new not in self.new.free or not self._same_op(old, new):
            return False
        return _leaf(old) == _leaf(new) or self.old.content(old) == self.new.content(new)

    def _same_op(self, old: Node, new: Node) -> bool:
        return self.old.meanings.op(old) == self.new.meanings.op(new)

    def _pair_alike(self, only_unique: bool) -> None:
        """Nodes that compute the same. Consumers go first, as they tell their inputs apart."""
        if not self.old.free or not self.new.free:
            return
        prints = self.old.fingerprints() | self.new.fingerprints()
        rank = {node: index for index, node in enumerate(prints)}
        for key in (lambda node: (prints[node], _leaf(node)), prints.__getitem__):
            olds, news = (
                [node for node in side.free if not side.needs_a_witness(node)]
                for side in (self.old, self.new)
            )
            found = matches(olds, news, key, only_unique)
            for old, new in sorted(found, key=lambda pair: -rank[pair[0]]):
                if self._take(old, new):
                    self._pair_inputs([(old, new)])

    def _count_look_alikes(self) -> None:
        """A changed input hides a moved scope from the fingerprints, but not from the names."""
        if not self.old.free or not self.new.free:
            return
        keys = {n: (_leaf(n), side.content(n)) for side in (self.old, self.new) for n in side.free}
        alike = matches(self.old.free, self.new.free, keys.__getitem__, only_unique=True)
        votes = Counter(move_between(old.name, new.name) for old, new in alike)
        self.moves.update({move: count for move, count in votes.items() if count > 1})

    def _pair_moved(self) -> None:
        """What is left in a scope goes where its other nodes went."""
        targets: dict[str, list[str]] = defaultdict(list)
        for move, _ in self.moves.most_common():
            if len(targets[move.old]) < _MOVES_TRIED_PER_SCOPE:
                targets[move.old].append(move.new)
        found = []
        for old in list(self.old.free):
            for scope, rest in splits(old.name):
                for target in targets.get(scope, ()):
                    new = self.new.body.by_name.get("/".join(filter(None, (target, rest))))
                    if new and self._same_op(old, new) and self._take(old, new):
                        found.append((old, new))
        self._pair_inputs(found)


def _leaf(node: Node) -> str:
    return node.name.rpartition("/")[2]
