"""One difference between two graphs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypeVar

from tflsp.graph.places import Place
from tflsp.support.wording import first_lines

if TYPE_CHECKING:
    from tflsp.analysis.signatures.signature_graph import InlinedNode

T = TypeVar("T")

Kind = Literal[
    "added",
    "removed",
    "renamed",
    "op",
    "inputs",
    "device",
    "attr",
    "function",
    "weights",
    "signature",
    "asset",
    "metadata",
    "error",
]


class SignatureKey(NamedTuple):
    """The key of a signature's `input` or `output`."""

    role: str
    key: str


# The old and the new form of a node or a key; None in the model that lacks it.
Subject: TypeAlias = "tuple[InlinedNode | SignatureKey | None, InlinedNode | SignatureKey | None]"


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between two graphs or two checkpoints.

    `node` and `function` are the names in the new graph, or in the old one for a removal. `node` is
    None for a change of a function itself, and the new scope for a renamed scope. `old` and `new`
    are the two values as text. `renames` holds the old and new name of each node that a `renamed`
    change covers. `near` is where a removed node stood, in the new graph.

    Between two models, `node` names a layer, a signature or an asset, and `subjects` are the nodes
    and keys of the two signature graphs that the change covers.
    """

    kind: Kind
    node: str | None
    function: str | None
    message: str
    old_place: Place | None = None
    new_place: Place | None = None
    old: str | None = None
    new: str | None = None
    attr: str | None = None
    renames: tuple[tuple[str, str], ...] = ()
    near: Place | None = None
    subjects: tuple[Subject, ...] = field(default=(), compare=False, repr=False)

    @property
    def is_removal(self) -> bool:
        """Whether only the old graph has it: a node, a function, an attr or a device."""
        is_gone = self.kind == "removed" or bool(self.old_place and not self.new_place)
        return is_gone or (self.old is not None and self.new is None)


def from_to(old: str | None, new: str | None) -> str:
    """Return `changed from a to b`, `added: b` or `removed: a`."""
    if old is None:
        return f"added: {new}"
    return f"removed: {old}" if new is None else f"changed from {old} to {new}"


def joined(texts: Sequence[str], most: int) -> str:
    """Return the first few parts of one change, and how many more there are."""
    return "; ".join(first_lines(texts, most))


def removed_after(olds: Iterable[T], pairs: Mapping[T, T]) -> dict[T | None, list[T]]:
    """Return the unpaired old items by the new item that they followed, or None at the start."""
    removed: dict[T | None, list[T]] = defaultdict(list)
    anchor = None
    for old in olds:
        if old in pairs:
            anchor = pairs[old]
        else:
            removed[anchor].append(old)
    return removed
