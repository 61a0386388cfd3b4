"""What a rule is: a diagnostic code with its documentation, its example and its checks."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Literal

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.syntax.nodes import Node

Consumer = Literal["tensorflow", "opencv"]
ANY_CONSUMER: tuple[Consumer, ...] = ("tensorflow", "opencv")


class Cache(Enum):
    """What a node check promises to read at most, so that it need not run on every node again.

    `NONE`: anything. It runs on every node after each edit.
    `NAMES`: the node, and which names its body has. It runs on each keystroke, before analysis.
    `NEIGHBORS`: the node, its producers and its consumers, their facts, the ops and the settings.
    `OP_AND_TYPES`: the same. Also, of the nodes that TensorFlow accepts, it passes all or none
    that have the same op, device, input dtypes and attrs, other than those starting with `_`.
    """

    NONE = auto()
    NAMES = auto()
    NEIGHBORS = auto()
    OP_AND_TYPES = auto()


@dataclass(frozen=True)
class NodeCheck:
    """A check of each node. It skips nodes with a syntax error, unless it `sees_damaged`.

    With `Cache.NAMES`, `candidates` may narrow the nodes that it gets when a file is opened.
    """

    run: Callable[[Scope, Node], Iterable[Diagnostic]]
    cache: Cache = Cache.NONE
    _: KW_ONLY
    consumers: tuple[Consumer, ...] = ("tensorflow",)
    sees_damaged: bool = False
    candidates: Callable[[Body], Iterable[Node]] = lambda body: body.nodes


@dataclass(frozen=True)
class BodyCheck:
    """A check of the top level and of each function.

    If it `is_cached`, it runs again only when the body, its facts, the ops or the settings change,
    and with `only_if` only while that holds for a node. `only_if` reads as `Cache.NEIGHBORS` does.
    """

    run: Callable[[Scope], Iterable[Diagnostic]]
    _: KW_ONLY
    consumers: tuple[Consumer, ...] = ("tensorflow",)
    is_cached: bool = False
    only_if: Callable[[Scope, Node], bool] | None = None


@dataclass(frozen=True)
class GraphCheck:
    """A check of each graph of a file, with the scope of its top level.

    If it `is_cached` and has passed, an edit of a function's nodes does not run it again, unless
    it `watches` that function or has added it to `Scope.functions_read`. So it must pass whatever
    the other functions' nodes and their facts are.
    """

    run: Callable[[Scope], Iterable[Diagnostic]]
    _: KW_ONLY
    consumers: tuple[Consumer, ...] = ("tensorflow",)
    is_cached: bool = False
    watches: Callable[[Body], bool] = lambda function: False


@dataclass(frozen=True)
class ModelCheck:
    """A check of the whole file, even if it holds no graph. It is never cached.

    With `at_once` it runs on each keystroke, before analysis.
    """

    run: Callable[[Snapshot], Iterable[Diagnostic]]
    _: KW_ONLY
    consumers: tuple[Consumer, ...] = ("tensorflow",)
    at_once: bool = False


Check = NodeCheck | BodyCheck | GraphCheck | ModelCheck


@dataclass(frozen=True)
class RuleExample:
    """A graph's text that gives a rule's diagnostic. The reference quotes the message.

    `files` lie beside the graph, and with `checkpoint` so does that of `examples/classifier`.
    `arguments` are passed to `tflsp check`. `name` is that of the graph's file.
    """

    graph: str
    checkpoint: bool = False
    files: tuple[tuple[str, str], ...] = ()
    arguments: tuple[str, ...] = ()
    name: str = "graph.pbtxt"


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A diagnostic code. The reference of diagnostics and SARIF's rules are made from it.

    `severity`, `meaning` and `way_out` are documentation. Rules may share a check, which then runs
    once. `--fix` asks for a diagnostic's fixes only if its rule `has_safe_fix`. With
    `once_per_file`, a message that its body checks repeat is shown only at its first place.
    """

    code: str
    severity: str
    meaning: str
    way_out: str
    example: RuleExample
    checks: tuple[Check, ...]
    has_safe_fix: bool = False
    once_per_file: bool = False
