"""What a `Session` runs to load a SavedModel and to serve it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.order import dependency_order
from tflsp.graph.places import Place
from tflsp.saved_model.meta_graph import Signature, default_first, meta_graph_of, tensor_names
from tflsp.saved_model.places import place_in
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node


class SessionRun(NamedTuple):
    """One call of `Session.run`. `key` is a request's signature."""

    step: Literal["restore", "init", "request"]
    fetches: list[str]
    feeds: list[str]
    key: str = ""

    @property
    def title(self) -> str:
        if self.step == "request":
            return f"signature {quoted(self.key)}"
        return "the saver" if self.step == "restore" else "the init op"

    def place(self, graph: Graph) -> Place:
        """Return where the meta graph asks for this run."""
        if self.step == "restore":
            return place_in(graph, "saver_def")
        if self.step == "request":
            return place_in(graph, "signature_def", self.key)
        field = "signature_def" if meta_graph_of(graph).has_init_signature else "collection_def"
        return place_in(graph, field, self.fetches[0])


def session_runs(graph: Graph) -> list[SessionRun]:
    """Return the runs of loading, in their order, and then a request to each signature."""
    meta, runs = meta_graph_of(graph), []
    assets = [asset.tensor for asset in meta.assets]
    if saver := meta.saver:
        runs.append(SessionRun("restore", [saver.restore_op], [saver.filename_tensor, *assets]))
    if meta.init_op is not None:
        runs.append(SessionRun("init", [meta.init_op], assets))
    return [*runs, *map(request_to, meta.signatures.values())]


def request_to(signature: Signature) -> SessionRun:
    """Return the run that answers a request to a signature."""
    outputs, inputs = map(tensor_names, (signature.outputs, signature.inputs))
    return SessionRun("request", list(outputs.values()), list(inputs.values()), signature.key)


def executed_nodes(graph: Graph, run: SessionRun) -> list[Node]:
    """Return the top-level nodes that a run executes: those behind its fetches, up to its feeds."""
    body = graph.body
    fed = set(map(body.producer, run.feeds))

    def unfed(names: tuple[str, ...] | list[str]) -> list[Node]:
        return [node for node in map(body.producer, names) if node and node not in fed]

    return dependency_order(unfed(run.fetches), lambda node: unfed(node.inputs))[0]


def executed_by(graph: Graph, runs: Iterable[SessionRun]) -> tuple[list[Node], list[Body]]:
    """Return the top-level nodes and the functions that any of the runs executes."""
    nodes = dict.fromkeys(node for run in runs for node in executed_nodes(graph, run))
    return list(nodes), executed_functions(graph, set(nodes))


def executed_functions(graph: Graph, nodes: set[Node]) -> list[Body]:
    """Return the functions that top-level nodes call, at any depth."""
    calls = graph.calls
    return calls.reachable(c.callee for c in calls.made_in(graph.body) if c.node in nodes)


def serving_functions(graph: Graph) -> dict[Body, list[str]]:
    """Return the keys of the signatures that run each function.

    The default signature comes first, and its largest function, which does the model's work.
    """
    signatures = meta_graph_of(graph).signatures if graph.library else {}
    served: dict[Body, list[str]] = {}
    for key in default_first(signatures):
        _, functions = executed_by(graph, [request_to(signatures[key])])
        for body in sorted(functions, key=lambda body: -len(body.nodes)):
            served.setdefault(body, []).append(key)
    return served
