"""The Python API. `tflsp` exports these names."""

from tflsp.api.checkpoint_reader import CheckpointReader
from tflsp.api.editor import GraphEditor
from tflsp.api.functions import (
    check,
    diff,
    export,
    freeze,
    load,
    rewrite_checkpoint,
    run,
    summarize,
    transform,
)
from tflsp.api.graph import Graph
from tflsp.api.nodes import Node, Tensor
from tflsp.api.requests import execute
from tflsp.commands.check.findings import Finding

__all__ = [
    "CheckpointReader",
    "Finding",
    "Graph",
    "GraphEditor",
    "Node",
    "Tensor",
    "check",
    "diff",
    "execute",
    "export",
    "freeze",
    "load",
    "rewrite_checkpoint",
    "run",
    "summarize",
    "transform",
]
