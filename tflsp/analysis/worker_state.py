"""What the worker has been told of a graph, so that it is told only what changes."""

from dataclasses import dataclass, field
from itertools import count

from tflsp.engine.inference_request import BodyChange, LibraryChange, Setting
from tflsp.graph.body import Body
from tflsp.graph.facts import NodeFacts
from tflsp.graph.references import COLOCATION_ATTR
from tflsp.syntax.nodes import Attrs, Node
from tflsp.syntax.wire import delimited

_NODE_DEF_FIELD = 3
_EMPTY = Body([])
_numbers = count()


@dataclass(eq=False)
class BodyMirror:
    """`body` is None while the worker has none. A node's serial is its `id`."""

    number: int = field(default_factory=lambda: next(_numbers))
    body: Body | None = None
    setting: Setting | None = None
    nodes: dict[int, Node] = field(default_factory=dict)

    def change_to(self, body: Body, setting: Setting) -> BodyChange:
        start, old_stop, new_stop, _, added = body.change_since(self.body or _EMPTY)
        attr_sets: dict[tuple[tuple[str, bytes], ...], int] = {}
        numbers = {
            wire: attr_sets.setdefault(_relevant(attrs), len(attr_sets))
            for wire, attrs in {node.attrs.wire: node.attrs for node in added}.items()
        }
        return BodyChange(
            self.number,
            self.body is None,
            setting,
            start,
            old_stop,
            list(map(id, body.nodes[start:new_stop])),
            [(id(n), n.name, n.op, n.inputs, numbers[n.attrs.wire], n.damaged) for n in added],
            list(attr_sets),
        )

    def confirm(
        self,
        body: Body,
        setting: Setting,
        changed: dict[int, NodeFacts],
        facts: dict[Node, NodeFacts],
    ) -> None:
        """The worker took the change, and answered with `changed`, which goes into `facts`."""
        *_, removed, added = body.change_since(self.body or _EMPTY)
        for node in removed:
            del self.nodes[id(node)]
            facts.pop(node, None)
        self.nodes.update((id(node), node) for node in added)
        facts.update((self.nodes[serial], found) for serial, found in changed.items())
        self.body, self.setting = body, setting

    def forget(self, facts: dict[Node, NodeFacts]) -> None:
        for node in self.nodes.values():
            facts.pop(node, None)
        self.body, self.nodes = None, {}


@dataclass(eq=False)
class LibraryMirror:
    """`wanted` are the graph's functions; `sent` those that the worker has, if it has any."""

    number: int = field(default_factory=lambda: next(_numbers))
    version: int = 0
    wanted: dict[str, Body] = field(default_factory=dict)
    sent: dict[str, Body] | None = None

    def want(self, functions: dict[str, Body]) -> None:
        if functions != self.wanted:
            self.wanted, self.version = functions, self.version + 1

    def change(self) -> LibraryChange:
        changed: dict[str, bytes | None] = {}
        if self.sent is not self.wanted:
            sent = self.sent or {}
            changed.update(dict.fromkeys(sent.keys() - self.wanted.keys()))
            changed.update(
                (name, _light_function(body))
                for name, body in self.wanted.items()
                if sent.get(name) is not body
            )
        return LibraryChange(self.number, self.sent is None, changed)


def _relevant(attrs: Attrs) -> tuple[tuple[str, bytes], ...]:
    """Without its colocations, a node is far more often like another."""
    return tuple([(key, attr.wire) for key, attr in attrs.items() if key != COLOCATION_ATTR])


def _light_function(body: Body) -> bytes:
    assert body.function is not None
    # A damaged node may lack an attr that its text has; without it, its outputs are unknown.
    nodes = (
        delimited(_NODE_DEF_FIELD, n.wire(tensor_data=False)) for n in body.nodes if not n.damaged
    )
    return b"".join((body.function.SerializeToString(), *nodes))
