"""The values that a graph's checkpoint holds for its variables."""

from functools import cache
from typing import Any

from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.variable_keys import stored_as
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.engine.client import Engine
from tflsp.graph.model import Graph
from tflsp.syntax.nodes import Node


class StoredValues:
    def __init__(self, snapshot: Snapshot, graph: Graph, engine: Engine) -> None:
        self._snapshot = snapshot
        self._graph = graph
        self._reader = cache(lambda path: CheckpointReader(path, engine))

    def get(self, variable: Node) -> Any:
        """A NumPy array, only its own part for a partitioned variable; None if it is not stored."""
        stored = stored_as(self._snapshot, self._graph, variable)
        if stored is None or stored.type is None:
            return None
        reader = self._reader(stored.checkpoint)
        if reader.files.absent:
            return None
        whole = reader.get_tensor(stored.key)
        if stored.slice is None:
            return whole
        return whole[stored.slice.selection]
