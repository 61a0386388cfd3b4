"""Groups renamed nodes into few changes: one for each scope that moved."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tflsp.compare.changes import Change
from tflsp.graph.body import Body
from tflsp.graph.places import name_of
from tflsp.support.names import quoted, shared_scopes
from tflsp.syntax.nodes import Node


class Move(NamedTuple):
    """An old name scope and the new one that its nodes moved to; "" is the top level."""

    old: str
    new: str


def move_between(old_name: str, new_name: str) -> Move:
    """Return the names without the trailing parts that they share."""
    old, new = old_name.split("/"), new_name.split("/")
    while old and new and old[-1] == new[-1]:
        del old[-1], new[-1]
    return Move("/".join(old), "/".join(new))


def enclosing_scopes(name: str) -> Iterator[tuple[str, str]]:
    """Yield each scope around a name, the innermost first, with the rest of the name."""
    end = len(name)
    while end > 0:
        yield name[:end], name[end + 1 :]
        end = name.rfind("/", 0, end)
    yield "", name


def rename_changes(old: Body, new: Body, renamed: list[tuple[Node, Node]]) -> Iterator[Change]:
    """Yield one change for each renamed node, or for each group that moved together."""
    groups: dict[Move, list[tuple[Node, Node]]] = defaultdict(list)
    for pair in renamed:
        groups[move_between(pair[0].name, pair[1].name)].append(pair)
    kept: Counter[str] = Counter()
    if len(groups) < len(renamed):
        unmoved = old.by_name.keys() & new.by_name.keys()
        kept.update(scope for name in unmoved for scope, _ in enclosing_scopes(name))
    for move, pairs in groups.items():
        names = tuple((one.name, other.name) for one, other in pairs)
        if len(pairs) == 1:
            move = Move(*names[0])
            message = f"renamed {quoted(move.old)} to {quoted(move.new)}"
        else:
            move = _narrowed(move, names) if kept[move.old] else move
            message = _scope_message(move, len(pairs), is_whole=not kept[move.old])
        places = name_of(pairs[0][0]), name_of(pairs[0][1])
        yield Change("renamed", move.new, new.name, message, *places, *move, renames=names)


def _narrowed(move: Move, names: tuple[tuple[str, str], ...]) -> Move:
    """Return the innermost scopes that hold all of `names`: `a/x` to `b/x`, not `a` to `b`."""
    depth = len(move.old.split("/")) if move.old else 0
    shared = shared_scopes(old.split("/")[depth:] for old, _ in names)
    return Move(*("/".join(filter(None, (scope, *shared))) for scope in move))


def _scope_message(move: Move, count: int, is_whole: bool) -> str:
    if is_whole and move.old and move.new:
        return f"renamed scope {quoted(move.old)} to {quoted(move.new)} ({count:,} nodes)"
    old, new = (f"scope {quoted(scope)}" if scope else "the top level" for scope in move)
    return f"moved {count:,} nodes from {old} to {new}"
