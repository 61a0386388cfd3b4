"""Which nodes serve saving, training or logging rather than the model's result."""

import re
from functools import lru_cache
from typing import Literal

from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.order import dependency_order, prerequisites
from tflsp.graph.references import source_name
from tflsp.syntax.nodes import Node

Role = Literal["saver", "gradient", "initializer", "summary", "state", "leftover"]

# For each role, the ops that have it, and the name scopes in which TensorFlow builds such nodes.
_SIGNS: dict[Role, tuple[str, str]] = {
    "saver": (
        r"Save(V2|Slices)?|Restore(V2|Slice)?|Sharded(Filename|Filespec)|MergeV2Checkpoints",
        r"save|saver_filename|checkpoint_initializer",
    ),
    "gradient": (
        r"(Resource)?(Sparse)?Apply[A-Z]\w*|SymbolicGradient",
        r"gradients|gradient_tape|GradientDescent|Momentum|SGD|Adam|AdamW|Adamax|Nadam|Ftrl"
        r"|RMS[Pp]rop|Adadelta|(?:Proximal)?Adagrad",
    ),
    "initializer": (
        r"IsVariableInitialized|VarIsInitializedOp|InitializeTable\w*|LookupTableImport\w*",
        r"Initializer|report_uninitialized_(variables|resources)",
    ),
    "summary": (r"\w*Summary(V2)?|\w*Summary\w*Writer|SummaryWriter", r"summaries|zero_fraction"),
}
_OP_SIGNS = {role: re.compile(ops) for role, (ops, _) in _SIGNS.items()}
_SCOPE_SIGN = re.compile(
    "(?:^|/)(?:"
    + "|".join(f"(?P<{role}>{scopes})" for role, (_, scopes) in _SIGNS.items())
    + r")(?:_\d+)?(?:/|(?<=_filename)$)"
)


def own_role(node: Node) -> Role | None:
    """Return the role that a node's own op or name shows, if any."""
    scope = _SCOPE_SIGN.search(node.name)
    if scope is not None:
        return next(role for role in _SIGNS if scope[role])
    return _role_of_op(node.op)


@lru_cache(maxsize=1 << 12)
def _role_of_op(op: str) -> Role | None:
    return next((role for role, ops in _OP_SIGNS.items() if ops.fullmatch(op)), None)


class TopLevel:
    """A graph's top-level nodes in execution `order`, with their `producers` and their `roles`.

    A node has its own role, or that of a node that it is computed from. A role does not spread to
    variables or from their initializers.
    """

    def __init__(self, graph: Graph) -> None:
        body = graph.body
        self.producers = {n: list(filter(None, map(body.producer, n.inputs))) for n in body.nodes}
        # As `producers`, but without the edges that close a loop.
        self.prerequisites = self.producers | {
            node: prerequisites(body, node) for node in body.nodes if "Merge" in node.op
        }
        self.order, _ = dependency_order(body.nodes, self.prerequisites.__getitem__)
        saver = None if graph.meta is None else graph.meta.saver_def
        saving = {source_name(saver.filename_tensor_name)} if saver else set()
        self.roles: dict[Node, Role] = {}
        for node in self.order:
            role = "saver" if node.name in saving else own_role(node) or self._spread_to(node)
            if role is not None:
                self.roles[node] = role

    def _spread_to(self, node: Node) -> Role | None:
        for source in () if node.op in VARIABLE_OPS else self.prerequisites[node]:
            if source in self.roles and _spreads(source, self.roles[source]):
                return self.roles[source]
        return None


def _spreads(node: Node, role: Role) -> bool:
    if node.op == "EmptyTensorList":
        # A gradient hands the forward loop such lists, to be filled with what it will need.
        return False
    return role != "initializer" or "report_uninitialized" in node.name
