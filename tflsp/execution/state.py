"""The state that a session keeps between runs, such as variables and lookup tables."""

import re
from collections.abc import Collection

from tflsp.graph.op_kinds import ASSIGN_OPS, CALL_OPS, CONTROL_FLOW_OPS, RESTORE_OPS, VARIABLE_OPS
from tflsp.graph.ops import Ops
from tflsp.syntax.schema import Proto

_UPDATING_OP = re.compile("Assign|Apply|Scatter|CountUpTo|LookupTableInsert")
_ANONYMOUS_TABLE = re.compile("Anonymous(.*HashTable.*)")
_READING_OPS = frozenset(
    "Assert DisableCopyOnRead ReadVariableOp ResourceGather ResourceGatherNd VariableShape".split()
).union(VARIABLE_OPS, CALL_OPS, CONTROL_FLOW_OPS)


def updates_state(op: str) -> bool:
    """Return whether an op may change a variable or a table."""
    return _UPDATING_OP.search(op) is not None


def is_repeatable(ops: Ops, loading: Collection[str], request: Collection[str]) -> bool:
    """Return whether a used session, once loaded again, answers as a new one does.

    That is so if the ops of `loading` only assign variables, and those of `request` only read them.
    """
    others = ({*loading} - ASSIGN_OPS - RESTORE_OPS | {*request}) - _READING_OPS
    return all(
        (op_def := ops.get(op)) is not None and not op_def.is_stateful and not updates_state(op)
        for op in others
    )


def state_ops(ops: Ops, names: frozenset[str] | set[str]) -> set[str]:
    """Return those of the op `names` whose nodes each stand for a piece of state."""

    def has_shared_name(op_def: Proto | None) -> bool:
        return op_def is not None and any(attr.name == "shared_name" for attr in op_def.attr)

    return {op for op in names if is_anonymous_table(op) or has_shared_name(ops.get(op))}


def is_anonymous_table(op: str) -> bool:
    """Return whether an op creates a new, empty table each time that it runs."""
    return _ANONYMOUS_TABLE.fullmatch(op) is not None


def make_shared(node_def: Proto, name: bytes) -> None:
    """Give a node's state a name, so that it outlives one run and copies of the node share it."""
    if anonymous := _ANONYMOUS_TABLE.fullmatch(node_def.op):
        node_def.op = f"{anonymous[1]}V2"
    node_def.attr["shared_name"].s = name
