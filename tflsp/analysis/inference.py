"""Keeps the worker's copy of each body up to date, and collects what it infers."""

from dataclasses import dataclass, field, replace
from itertools import count
from weakref import WeakKeyDictionary

from tflsp.analysis.calls import CallSites, callers_first, calls_in
from tflsp.analysis.snapshot import Snapshot
from tflsp.engine.client import Engine, WorkerDiedError
from tflsp.engine.inference_request import InferenceRequest, LibraryChange, Setting
from tflsp.graph.body import Body
from tflsp.graph.facts import NodeFacts
from tflsp.graph.model import Graph
from tflsp.graph.ops import Ops
from tflsp.graph.references import COLOCATION_ATTR
from tflsp.graph.tensors import TensorType
from tflsp.syntax.nodes import Attrs, Node
from tflsp.syntax.wire import delimited

_NODE_DEF_FIELD = 3
_MOST_SKIPPED = 5
_NODES_PER_DEADLINE = 20_000

_session_numbers = count()
# Sessions that the worker may forget; it hears of them with the next request.
_closed: WeakKeyDictionary[Engine, list[int]] = WeakKeyDictionary()


@dataclass
class _Mirror:
    """What the worker was last told of one body. A node's serial is its `id`."""

    session: int = field(default_factory=lambda: next(_session_numbers))
    body: Body | None = None
    setting: Setting | None = None
    nodes: dict[int, Node] = field(default_factory=dict)


@dataclass
class _LibraryMirror:
    """`wanted` are the graph's functions; `sent` those that the worker has, if it has any."""

    number: int = field(default_factory=lambda: next(_session_numbers))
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


class Inference:
    """One for each open file."""

    def __init__(self, engine: Engine, use_recorded: bool = True) -> None:
        """Without `use_recorded`, `_output_shapes` is ignored."""
        self._engine = engine
        self._use_recorded = use_recorded
        self._mirrors: dict[tuple[int, str | None], _Mirror] = {}
        self._libraries: dict[int, _LibraryMirror] = {}
        self._facts: dict[Node, NodeFacts] = {}
        self._skipped: frozenset[str] = frozenset()

    def infer(self, snapshot: Snapshot, installed: Ops) -> Snapshot:
        """The snapshot with its facts. `installed` are the ops that the worker can build."""
        self._facts = self._facts.copy()
        arguments: dict[Body, tuple[TensorType, ...]] = {}
        snapshot = replace(snapshot, facts=self._facts, arguments=arguments)
        live = {(n, body.name) for n, g in enumerate(snapshot.model.graphs) for body in g.bodies}
        for key in self._mirrors.keys() - live:
            self._forget(self._mirrors.pop(key))
        for number, graph in enumerate(snapshot.model.graphs):
            self._library = self._libraries.setdefault(number, _LibraryMirror())
            self._library.want(graph.functions)
            signatures = _custom_signatures(snapshot, graph, installed)
            calls = CallSites(snapshot, graph)
            for body in callers_first(graph):
                named = None
                if body.function is not None:
                    arguments[body] = calls.arguments_of(body)
                    named = tuple((name, arguments[body][i]) for name, i in body.arguments.items())
                version = self._library.version if any(calls_in(graph, body)) else 0
                setting = Setting(
                    graph.producer, signatures, version, named, self._use_recorded, self._skipped
                )
                mirror = self._mirrors.get((number, body.name)) or _Mirror()
                self._mirrors[number, body.name] = mirror
                self._update(mirror, body, setting)
                calls.note(body)
        skipped = tuple(
            f"TensorFlow fails on the node {name}, so its shapes are not inferred"
            for name in sorted(self._skipped)
        )
        return replace(snapshot, problems=snapshot.problems + skipped)

    def close(self) -> None:
        self._facts = self._facts.copy()
        while self._mirrors:
            self._forget(self._mirrors.popitem()[1])
        _closed.setdefault(self._engine, []).extend(m.number for m in self._libraries.values())

    def _forget(self, mirror: _Mirror) -> None:
        for node in mirror.nodes.values():
            self._facts.pop(node, None)
        mirror.body, mirror.nodes = None, {}
        _closed.setdefault(self._engine, []).append(mirror.session)

    def _update(self, mirror: _Mirror, body: Body, setting: Setting) -> None:
        suspects: list[str | None] = []
        while mirror.body is not body or mirror.setting != setting:
            try:
                self._send(mirror, body, setting)
            except WorkerDiedError as error:
                self._forget(mirror)
                if error.culprit not in suspects and len(suspects) <= _MOST_SKIPPED:
                    suspects.append(error.culprit)
                elif error.culprit and len(self._skipped) < _MOST_SKIPPED:
                    self._skipped |= {error.culprit}
                    setting = setting._replace(skipped=self._skipped)
                    suspects.clear()
                else:
                    raise
            except BaseException:
                self._forget(mirror)
                raise

    def _send(self, mirror: _Mirror, body: Body, setting: Setting) -> None:
        start, old_stop, new_stop, removed, added = body.change_since(mirror.body or Body([]))
        attr_sets: dict[tuple[tuple[str, bytes], ...], int] = {}
        numbers = {
            wire: attr_sets.setdefault(_relevant(attrs), len(attr_sets))
            for wire, attrs in {node.attrs.wire: node.attrs for node in added}.items()
        }
        request = InferenceRequest(
            mirror.session,
            mirror.body is None,
            _closed.pop(self._engine, []),
            setting,
            self._library.change(),
            start,
            old_stop,
            list(map(id, body.nodes[start:new_stop])),
            [(id(n), n.name, n.op, n.inputs, numbers[n.attrs.wire], n.damaged) for n in added],
            list(attr_sets),
        )
        weight = 1 + len(body.nodes) / _NODES_PER_DEADLINE
        # Until the worker has answered, it may be one that knows nothing.
        self._library.sent = None
        changed = self._engine.call_once("inference.infer", request, weight=weight)
        if changed is None:
            self._forget(mirror)
            return
        for node in removed:
            del mirror.nodes[id(node)]
            self._facts.pop(node, None)
        mirror.nodes.update((id(node), node) for node in added)
        self._facts.update((mirror.nodes[serial], facts) for serial, facts in changed.items())
        mirror.body, mirror.setting, self._library.sent = body, setting, self._library.wanted


def _relevant(attrs: Attrs) -> tuple[tuple[str, bytes], ...]:
    """Without its colocations, a node is far more often like another."""
    return tuple([(key, attr.wire) for key, attr in attrs.items() if key != COLOCATION_ATTR])


def _custom_signatures(snapshot: Snapshot, graph: Graph, installed: Ops) -> tuple[bytes, ...]:
    if snapshot.ops is None or snapshot.ops is installed:
        return ()
    used = sorted({op for body in graph.bodies for op in body.op_names if not installed.get(op)})
    return tuple(op_def.SerializeToString() for op_def in map(snapshot.ops.get, used) if op_def)


def _light_function(body: Body) -> bytes:
    assert body.function is not None
    # A damaged node may lack an attr that its text has; without it, its outputs are unknown.
    nodes = (delimited(_NODE_DEF_FIELD, n.wire(bulk=False)) for n in body.nodes if not n.damaged)
    return b"".join((body.function.SerializeToString(), *nodes))
