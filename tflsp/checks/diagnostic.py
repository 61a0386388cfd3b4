"""A finding. It holds no offsets, so it stays valid while the text around it is edited."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.places import Place
from tflsp.text.edits import TextEdit

Severity = Literal["error", "warning", "information", "hint"]


class DeferredEdits(Sequence[TextEdit]):
    """The edits of a fix that touches the whole graph, worked out only once they are read."""

    def __init__(self, compute: Callable[[], list[TextEdit]]) -> None:
        self._edits = cache(compute)

    def __len__(self) -> int:
        return len(self._edits())

    def __getitem__(self, index: Any) -> Any:
        return self._edits()[index]


class Fix(NamedTuple):
    """`is_safe` if it cannot change what the graph computes, so `--fix` may apply it."""

    title: str
    edits: Sequence[TextEdit]
    is_safe: bool = False


class Related(NamedTuple):
    place: Place
    message: str


def _no_fixes(snapshot: Snapshot) -> Sequence[Fix]:
    return ()


@dataclass(frozen=True)
class Diagnostic:
    """`fixes` is called only when they are wanted, with the newest snapshot of a text file."""

    code: str
    severity: Severity
    message: str
    place: Place
    related: tuple[Related, ...] = ()
    fixes: Callable[[Snapshot], Iterable[Fix]] = field(default=_no_fixes, compare=False)
