"""How a summary writes types and tables."""

from collections.abc import Iterator, Sequence

from tflsp.graph.tensors import TensorType
from tflsp.support.columns import aligned
from tflsp.support.names import printable

_WIDEST_COLUMN = 60


def columns(rows: Sequence[Sequence[str]], right_aligned: range | None = None) -> Iterator[str]:
    """Return the rows as indented lines whose cells line up."""
    return aligned([list(map(printable, row)) for row in rows], right_aligned, _WIDEST_COLUMN)


def type_json(kind: TensorType | None) -> dict[str, object]:
    """Return the `dtype` and `shape` of an entry, with None for what is unknown."""
    kind = kind or TensorType()
    return kind.to_json() | ({} if kind.dtype else {"dtype": None})
