"""Which nodes serve saving, training or logging rather than the model's result."""

import re
from typing import Literal

from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.order import prerequisites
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
    return next((role for role, ops in _OP_SIGNS.items() if ops.fullmatch(node.op)), None)


def node_roles(graph: Graph, order: list[Node]) -> dict[Node, Role]:
    """Return the nodes that have a role: their own, or that of a node they are computed from.

    `order` is the execution order. A role does not spread to variables or from their initializers.
    """
    saver = None if graph.meta is None else graph.meta.saver_def
    saving = {source_name(saver.filename_tensor_name)} if saver else set()
    roles: dict[Node, Role] = {}
    for node in order:
        role = "saver" if node.name in saving else own_role(node)
        if role is None and node.op not in VARIABLE_OPS:
            sources = prerequisites(graph.body, node)
            role = next((roles[n] for n in sources if n in roles and _spreads(n, roles[n])), None)
        if role is not None:
            roles[node] = role
    return roles


def _spreads(node: Node, role: Role) -> bool:
    if node.op == "EmptyTensorList":
        # A gradient hands the forward loop such lists, to be filled with what it will need.
        return False
    return role != "initializer" or "report_uninitialized" in node.name
