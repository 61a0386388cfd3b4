"""A node's op: `unknown-op` and `removed-op`."""

import json
import re
from collections.abc import Collection, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix
from tflsp.checks.edits import set_string
from tflsp.checks.scope import Scope, bare
from tflsp.graph.model import Graph
from tflsp.graph.ops import Ops
from tflsp.graph.places import op_of
from tflsp.support.names import nearest, quoted
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto


def unknown_op(scope: Scope, node: Node) -> Diagnostic:
    if not node.op:
        return Diagnostic("unknown-op", "error", f"{scope.name(node)} has no op", op_of(node))
    runtime = scope.snapshot.runtime
    way_out, candidates = _explain(scope, node.op)
    return Diagnostic(
        "unknown-op",
        "error" if runtime.is_target else "warning",
        f"op {quoted(node.op)} of {scope.name(node)} is unknown to {runtime.name}; {way_out}",
        op_of(node),
        fixes=partial(change_op, node, candidates),
    )


def _explain(scope: Scope, op: str) -> tuple[str, tuple[str, ...]]:
    """Tells a newer op, a contrib op, a typing slip and a custom op apart."""
    snapshot, graph = scope.snapshot, scope.graph
    name_it = "name its library or op list with --op-library (tflsp.opLibraries in an editor)"
    installed = snapshot.runtime.installed
    if installed is not None and installed.get(op):
        stem = re.sub(r"V\d+$", "", op)
        versions = [*(f"{stem}V{number}" for number in range(9, 1, -1)), stem]
        older = tuple(name for name in versions if snapshot.ops_in(graph).get(name))
        return "the installed TensorFlow has it" + (
            f", and the target has {older[0]}" if older else ""
        ), older
    if module := _contrib_modules().get(op):
        return (
            f"it is from tf.contrib.{module}, which TensorFlow 1 registers only when that module"
            " is imported, and TensorFlow 2 lacks",
            (),
        )
    if graph.meta is None or not recorded_op(graph, op):
        near = _nearest_ops(snapshot.ops_in(graph) if graph.library else snapshot.ops, op)
        if near:
            return f"did you mean {quoted(near[0])}?", near
    return f"if it is a custom op, {name_it}", ()


def recorded_op(graph: Graph, op: str) -> Proto | None:
    """The definition that the op had where the meta graph was written."""
    op_defs = () if graph.meta is None else graph.meta.meta_info_def.stripped_op_list.op
    return next((op_def for op_def in op_defs if op_def.name == op), None)


@lru_cache(maxsize=64)
def _nearest_ops(ops: Ops, op: str) -> tuple[str, ...]:
    # "_Foo" is an internal op of its own, and no way to spell "Foo".
    return misspelled_ops(op, _op_names(ops, op.startswith("_")))


@lru_cache(maxsize=4)
def _op_names(ops: Ops, internal: bool) -> list[str]:
    return [name for name in ops.names() if name.startswith("_") == internal]


def misspelled_ops(op: str, known: Collection[str]) -> tuple[str, ...]:
    """Stricter than for node names, as custom ops are named much like TensorFlow's own."""
    from rapidfuzz.distance import OSA

    slips = 1 if len(op) < 8 else 2
    near = nearest(op, known)
    return tuple(name for name in near if OSA.distance(name.lower(), op.lower()) <= slips)


@cache
def _contrib_modules() -> dict[str, str]:
    """The ops of TensorFlow 1.15's `tf.contrib`, which no later release can be asked for."""
    modules = json.loads(Path(__file__).with_name("contrib_ops.json").read_bytes())
    return {op: module for module, ops in modules.items() for op in ops.split()}


def removed_op(scope: Scope, node: Node, op_def: Proto) -> Iterator[Diagnostic]:
    version, producer = op_def.deprecation.version, scope.graph.producer
    if not 0 < version <= producer:
        return
    advice = " ".join(op_def.deprecation.explanation.split())
    ops = scope.snapshot.ops_in(scope.graph)
    named = tuple(word for word in re.findall(r"\w+", advice) if word != node.op and ops.get(word))
    yield Diagnostic(
        "removed-op",
        "warning" if scope.body.in_function else "error",
        f"op {bare(node.op)} of {scope.name(node)} was removed at graph version {version}, and"
        f" this graph's producer is {producer}" + (f": {advice}" if advice else ""),
        op_of(node),
        fixes=partial(change_op, node, named),
    )


def change_op(node: Node, ops: tuple[str, ...], snapshot: Snapshot) -> list[Fix]:
    return [
        Fix(f"Change the op to {bare(op)}", set_string(snapshot, op_of(node), op)) for op in ops
    ]
