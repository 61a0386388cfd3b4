"""Has the worker infer each body that changed, and survives its crashes."""

from collections import defaultdict
from dataclasses import replace
from weakref import WeakKeyDictionary

from tflsp.analysis.function_arguments import CallSites
from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.worker_state import BodyMirror, LibraryMirror
from tflsp.engine.client import Engine, WorkerDiedError
from tflsp.engine.inference_request import Setting
from tflsp.graph.body import Body
from tflsp.graph.facts import NodeFacts
from tflsp.graph.model import Graph
from tflsp.graph.ops import Ops
from tflsp.graph.tensors import TensorType
from tflsp.syntax.nodes import Node

_MOST_SKIPPED = 5
_NODES_PER_DEADLINE = 20_000

# The numbers of mirrors that the worker may forget; it hears of them with the next request.
_closed: WeakKeyDictionary[Engine, list[int]] = WeakKeyDictionary()

_Wanted = tuple[BodyMirror, Body, Setting]


class Inference:
    """One for each open file."""

    def __init__(self, engine: Engine, use_recorded: bool = True) -> None:
        """Without `use_recorded`, `_output_shapes` is ignored."""
        self._engine = engine
        self._use_recorded = use_recorded
        self._mirrors: dict[tuple[int, str | None], BodyMirror] = defaultdict(BodyMirror)
        self._libraries: dict[int, LibraryMirror] = defaultdict(LibraryMirror)
        self._calls: dict[int, CallSites] = {}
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
            library = self._libraries[number]
            library.want(graph.functions)
            signatures = _custom_signatures(snapshot, graph, installed)
            calls = self._calls[number] = CallSites(snapshot, graph, self._calls.get(number))
            for wave in calls.waves():
                wanted = []
                for body in wave:
                    named = None
                    if body.in_function:
                        types = arguments[body] = calls.arguments_of(body)
                        named = tuple([(name, types[i]) for name, i in body.arguments.items()])
                    version = library.version if calls.made_in[body] else 0
                    setting = Setting(
                        graph.producer, signatures, version, named, self._use_recorded
                    )
                    wanted.append((self._mirrors[number, body.name], body, setting))
                self._update(library, wanted)
                for body in wave:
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

    def _forget(self, mirror: BodyMirror) -> None:
        mirror.forget(self._facts)
        _closed.setdefault(self._engine, []).append(mirror.number)

    def _update(self, library: LibraryMirror, wanted: list[_Wanted]) -> None:
        suspects: list[str | None] = []
        while outdated := self._outdated(wanted):
            try:
                self._send(library, outdated)
            except BaseException as error:
                for mirror, _, _ in outdated:
                    self._forget(mirror)
                if not isinstance(error, WorkerDiedError):
                    raise
                if error.culprit not in suspects and len(suspects) <= _MOST_SKIPPED:
                    suspects.append(error.culprit)
                elif error.culprit and len(self._skipped) < _MOST_SKIPPED:
                    self._skipped |= {error.culprit}
                    suspects.clear()
                else:
                    raise

    def _outdated(self, wanted: list[_Wanted]) -> list[_Wanted]:
        if self._skipped:
            wanted = [(m, body, s._replace(skipped=self._skipped)) for m, body, s in wanted]
        return [(m, body, s) for m, body, s in wanted if m.body is not body or m.setting != s]

    def _send(self, library: LibraryMirror, outdated: list[_Wanted]) -> None:
        changes = [mirror.change_to(body, setting) for mirror, body, setting in outdated]
        request = (_closed.pop(self._engine, []), library.change(), changes)
        weight = 1 + sum(len(body.nodes) for _, body, _ in outdated) / _NODES_PER_DEADLINE
        # Until the worker has answered, it may be a new one that knows nothing.
        library.sent = None
        answers = self._engine.call_once("inference.infer", *request, weight=weight)
        if answers is None:
            return
        library.sent = library.wanted
        for (mirror, body, setting), changed in zip(outdated, answers, strict=True):
            if changed is None:
                self._forget(mirror)
            else:
                mirror.confirm(body, setting, changed, self._facts)


def _custom_signatures(snapshot: Snapshot, graph: Graph, installed: Ops) -> tuple[bytes, ...]:
    if snapshot.ops is None or snapshot.ops is installed:
        return ()
    used = sorted({op for body in graph.bodies for op in body.op_names if not installed.get(op)})
    return tuple(op_def.SerializeToString() for op_def in map(snapshot.ops.get, used) if op_def)
