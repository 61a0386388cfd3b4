"""Which of a graph's savers restore its checkpoints, and what their restore ops read."""

from collections.abc import Sequence
from typing import NamedTuple

from tflsp.analysis.signatures.signature_graph import InlinedNode, origin
from tflsp.analysis.snapshot import Snapshot
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.execution.subgraph import called_functions
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import RESTORE_OPS
from tflsp.graph.order import dependency_order
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.syntax.nodes import Node
from tflsp.variables.restores import constant_strings, restored_dtypes
from tflsp.variables.tracker import declared_saver


class RestoreRun(NamedTuple):
    """One saver's restore: the `targets` run with a checkpoint's path in the node `filename`."""

    filename: str
    targets: Sequence[str]
    readers: Sequence[CheckpointReader]

    def reader_of(self, key: str | None) -> CheckpointReader | None:
        """Return the first checkpoint that holds a key; for None, the first of all."""
        return next((r for r in self.readers if key is None or key in r.tensors), None)


class StoredTensor(NamedTuple):
    """What one output of a restore op reads. `slice` is as in `shape_and_slices`."""

    key: str
    slice: str
    dtype: int


def restore_runs(snapshot: Snapshot, graph: Graph) -> list[RestoreRun]:
    """Return the runs of the savers that fit the snapshot's checkpoints best."""
    checkpoints, number = snapshot.checkpoints, snapshot.model.graphs.index(graph)
    readers = [c.reader for c in checkpoints.found if c.reader and not c.problem]
    saver, declared = meta_graph_of(graph).saver, declared_saver(graph)
    filenames = []
    if checkpoints.restores:
        fitting = {p.restore for p in checkpoints.pairings[number] if p.role != "other"}
        savers = checkpoints.restores[number].savers
        filenames = [name for name, restores in savers if not fitting.isdisjoint(restores)]
    runs = []
    for filename in filenames or filter(None, [declared]):
        if saver and filename == declared and graph.body.producer(saver.restore_op):
            runs.append(RestoreRun(filename, [saver.restore_op], readers))
        elif filename in graph.body.by_name:
            runs.append(RestoreRun(filename, _restoring_nodes(graph, filename), readers))
    return runs


def _restoring_nodes(graph: Graph, filename: str) -> list[str]:
    """Return what follows from a saver's restore ops, where no `SaverDef` names its last node."""
    body = graph.body

    def descendants(nodes: list[Node]) -> list[Node]:
        return dependency_order(nodes, lambda node: body.consumers(node.name))[0]

    def restores(node: Node) -> bool:
        called = called_functions(graph, Body([node])) if graph.library else ()
        return node.op in RESTORE_OPS or any(RESTORE_OPS & set(f.op_names) for f in called)

    readers = list(filter(restores, descendants([body.by_name[filename]])))
    return [node.name for node in descendants(readers)]


def stored_tensors(restore: InlinedNode) -> list[StoredTensor] | None:
    """Return what each output of a restore op reads; None if the keys are not constants."""
    sources = map(origin, restore.inputs[1:3])
    keys, slices, *_ = [*(s and constant_strings(s.node.node) for s in sources), ("",), None]
    dtypes = restored_dtypes(restore.node)
    if keys is None or slices is None or not len(keys) == len(slices) == len(dtypes):
        return None
    return list(map(StoredTensor, keys, slices, dtypes))
