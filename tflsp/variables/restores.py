"""What a graph's savers read from a checkpoint, and into which variables.

A key is not always its variable's name. The truth is each restore op's `tensor_names` and
`shape_and_slices`, followed from the op's outputs to the assignments.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tflsp.graph.body import Body
from tflsp.graph.call_graph import callee_name
from tflsp.graph.identities import look_through
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import ASSIGN_OPS, RESTORE_OPS, VARIABLE_OPS
from tflsp.graph.tensors import TensorType, base_dtype, shape_from_proto, value_count
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos

_OPS_BEFORE_ASSIGNMENT = ("Identity", "Cast", "Reshape")
_WARM_START = re.compile(r"(^|/)checkpoint_initializer(_\d+)?$")
_SLICE = re.compile(r"((?:\d{1,18} +)+)((?:-|\d{1,18},\d{1,18})(?::(?:-|\d{1,18},\d{1,18}))*)")


class Slice(NamedTuple):
    """A partition of a saved tensor. `extents` has a start and a length for each dimension."""

    whole: tuple[int, ...]
    extents: tuple[tuple[int, int], ...]

    @property
    def selection(self) -> tuple[slice, ...]:
        """The index that picks this part out of the whole array."""
        return tuple(slice(start, start + length) for start, length in self.extents)


class Restore(NamedTuple):
    """One key that is read. `variable` is None if it goes elsewhere, such as into a table.

    It is the `position`-th string of the constant `names`. `steps` are the ops between the restore
    op and the assignment, which may itself reject another shape (`validates`).
    """

    key: str
    slice: Slice | None
    dtype: int
    names: Node | None = None
    position: int = 0
    variable: Node | None = None
    steps: frozenset[str] = frozenset()
    validates: bool = False


class _Assignment(NamedTuple):
    """The last three fields of a `Restore`."""

    variable: Node | None = None
    steps: frozenset[str] = frozenset()
    validates: bool = False


class RestoreGroup(NamedTuple):
    """The restore ops that take their path from the node `filename`."""

    filename: str
    restores: list[Restore]


def is_warm_start(restore: Node) -> bool:
    """Return whether a restore op fills a variable from another checkpoint as training begins."""
    return _WARM_START.search(restore.name) is not None


def restored_dtypes(restore: Node) -> list[int]:
    """Return the dtype of each output of a restore op; none if it lacks the attr."""
    types = restore.attr("dtypes" if restore.op == "RestoreV2" else "dt")
    return [] if types is None else list(types.list.type) or [types.type]


def variable_type(node: Node) -> TensorType:
    """Return the dtype and shape of the value that a variable holds."""
    return _declared_type(node.attrs.wire)


@lru_cache(maxsize=1 << 14)
def _declared_type(wire: bytes) -> TensorType:
    attrs = protos.NodeDef.FromString(wire).attr
    shape = shape_from_proto(attrs["shape"].shape) if attrs["shape"].HasField("shape") else None
    return TensorType(base_dtype(attrs["dtype"].type), shape)


def constant_strings(node: Node | None) -> tuple[str, ...] | None:
    """Return the values of a string `Const`; None for any other node, or a malformed one."""
    if node is None or node.op != "Const" or node.damaged or "value" not in node.attrs:
        return None
    return _strings(node.attrs["value"].wire)


@lru_cache(maxsize=64)
def _strings(wire: bytes) -> tuple[str, ...] | None:
    # `graph.values` would load NumPy, and so slow down checking every graph that has a saver.
    tensor = protos.AttrValue.FromString(wire).tensor
    count = value_count(tensor)
    if count is None or count > 1 << 24 or tensor.tensor_content or count < len(tensor.string_val):
        return None
    strings = [value.decode(errors="replace") for value in tensor.string_val]
    # A constant with too few values repeats the last.
    return (*strings, *(strings[-1:] or [""]) * (count - len(strings)))


def parse_slice(spec: str) -> Slice | None:
    """Parse a `shape_and_slices` entry: `4 3 0,2:-` is the first two rows of a 4x3 tensor."""
    match = _SLICE.fullmatch(spec)
    if match is None:
        return None
    whole, parts = tuple(map(int, match[1].split())), match[2].split(":")
    if len(whole) != len(parts):
        return None
    extents = []
    for size, part in zip(whole, parts, strict=True):
        start, _, length = part.partition(",")
        extents.append((int(start), int(length)) if length else (0, size))
    return Slice(whole, tuple(extents))


def restored_tables(graph: Graph) -> dict[str, list[str]]:
    """Return the top-level lookup tables that a saver fills, each with its two checkpoint keys."""
    body, tables = graph.body, {}
    for node in (node for node in body.nodes if node.op == "LookupTableImportV2"):
        keys: list[str] = []
        for text in node.inputs[1:3]:
            restore = body.producer(text)
            if restore is not None and restore.op == "RestoreV2" and len(restore.inputs) > 1:
                port = body.parse_input(text).port
                keys += (constant_strings(body.producer(restore.inputs[1])) or ())[port : port + 1]
        if len(keys) == 2:
            tables[body.producer_name(node.inputs[0])] = keys
    return tables


class Restores:
    """A graph's variables and savers. `is_whole` is false if some restore op's keys are unknown."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        # What the result depends on, so that `carry_over` can tell the edits that do not matter.
        self._looked_up: set[str] = set()
        self._followed: set[str] = set()
        self._called: set[str] = set()
        self.variables = [node for node in graph.body.nodes if node.op in VARIABLE_OPS]
        self.is_whole = True
        self.savers = self._read_savers()

    def carry_over(self, graph: Graph) -> bool:
        """Move on to an edited graph if the edit changes none of this, and return whether so."""
        old, new = self._graph.bodies, graph.bodies
        if len(old) != len(new):
            return False
        for before, after in zip(old, new, strict=True):
            if before is not after:
                *_, removed, added = after.change_since(before)
                if before.function is not after.function or any(
                    self._matters(after, node) for node in (*removed, *added)
                ):
                    return False
        self._graph = graph
        return True

    def _matters(self, body: Body, node: Node) -> bool:
        return (
            node.op in VARIABLE_OPS
            or node.op in RESTORE_OPS
            or node.name in self._looked_up
            or callee_name(node) in self._called
            or any(body.producer_name(text) in self._followed for text in node.inputs)
        )

    def _read_savers(self) -> list[RestoreGroup]:
        shared: dict[str, list[Restore]] = defaultdict(list)
        private: dict[str, list[Restore]] = defaultdict(list)
        for body in self._graph.bodies:
            for node in [node for node in body.nodes if node.op in RESTORE_OPS]:
                if is_warm_start(node):
                    continue
                source = node.inputs[0] if node.inputs else ""
                origin = self._origin(body, source)
                filename = body.producer_name(source) if origin is None else origin.name
                # A path that belongs to one restore op names another checkpoint than the saver's.
                is_private = filename in (f"{node.name}/prefix", f"{node.name}/file_pattern")
                restores = () if self._is_pruned(body, node) else self._restores_of(body, node)
                (private if is_private else shared)[filename] += restores
        return [
            RestoreGroup(filename, restores) for filename, restores in (shared or private).items()
        ]

    def _is_pruned(self, body: Body, restore: Node) -> bool:
        """Return whether nothing in its function needs a restore op, so that it never runs."""
        if body.function is None or body.users.get(restore.name):
            return False
        self._followed.add(restore.name)
        results = (*body.function.ret.values(), *body.function.control_ret.values())
        return restore.name not in map(body.producer_name, results)

    def _restores_of(self, body: Body, node: Node) -> Iterator[Restore]:
        names, slices = (self._producer(body, node, index) for index in (1, 2))
        keys = constant_strings(names)
        specs = ("",) if node.op == "Restore" else constant_strings(slices)
        if keys is None or specs is None or len(keys) != len(specs) or node.damaged:
            self.is_whole = False
            return
        dtypes = restored_dtypes(node)
        if len(dtypes) != len(keys):
            dtypes = [0] * len(keys)
        assigned = self._assignments(body, node)
        for index, (key, spec, dtype) in enumerate(zip(keys, specs, dtypes, strict=True)):
            part = parse_slice(spec) if spec else None
            for target in assigned.get(index) or [_Assignment()]:
                yield Restore(key, part, dtype, names, index, *target)

    def _assignments(self, body: Body, restore: Node) -> dict[int, list[_Assignment]]:
        """Return for each output of a restore op the variables that it is assigned to."""
        found: dict[int, list[_Assignment]] = defaultdict(list)
        pending: list[tuple[Node, int | None, frozenset[str]]] = [(restore, None, frozenset())]
        seen = {restore}
        while pending:
            source, known_port, steps = pending.pop()
            self._followed.add(source.name)
            for user in body.users.get(source.name, ()):
                at = 1 if user.op in ASSIGN_OPS else 0
                if len(user.inputs) <= at or user in seen:
                    continue
                given = body.parse_input(user.inputs[at])
                if given.node != source.name or given.is_control:
                    continue
                seen.add(user)
                port = given.port if known_port is None else known_port
                if user.op in _OPS_BEFORE_ASSIGNMENT:
                    pending.append((user, port, steps | {user.op}))
                elif at and (target := self._variable_behind(body, user.inputs[0])):
                    validates = user.op == "Assign" and user.flag("validate_shape", default=True)
                    found[port].append(_Assignment(target, steps, validates))
        for targets in found.values():
            # `users` has no fixed order.
            targets.sort(
                key=lambda target: (target.variable and target.variable.name, target.validates)
            )
        return found

    def _producer(self, body: Body, node: Node, index: int) -> Node | None:
        if index >= len(node.inputs):
            return None
        self._looked_up.add(body.producer_name(node.inputs[index]))
        return body.producer(node.inputs[index])

    def _variable_behind(self, body: Body, text: str) -> Node | None:
        origin = self._origin(body, text)
        return origin if origin is not None and origin.op in VARIABLE_OPS else None

    def _origin(self, body: Body, text: str) -> Node | None:
        """Return the node behind a tensor, through `Identity` nodes and functions' arguments."""
        body, text = look_through((body, text), self._passed_on)
        return None if text in body.arguments else body.producer(text)

    def _passed_on(self, tensor: tuple[Body, str]) -> tuple[Body, str] | None:
        body, text = tensor
        if text in body.arguments:
            self._called.add(body.name or "")
            index = body.arguments[text]
            call = next((c for c in self._graph.calls.made_to(body) if c.is_direct), None)
            is_passed = call is not None and index < len(call.node.inputs)
            return (call.caller, call.node.inputs[index]) if call and is_passed else None
        self._looked_up.add(body.producer_name(text))
        node = body.producer(text)
        is_identity = node is not None and node.op in ("Identity", "RefIdentity")
        return (body, node.inputs[0]) if node and is_identity and node.inputs else None
