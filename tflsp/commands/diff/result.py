"""The result of `diff`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tflsp.compare.changes import Change
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.places import span_of
from tflsp.support.wording import counted

if TYPE_CHECKING:
    from tflsp.compare.models.cost_change import CostChange
    from tflsp.compare.models.model_changes import SignatureComparison


FILES_NOT_COMPARED = "the values of variables and the content of assets were not compared"


@dataclass(frozen=True)
class Diff:
    """The changes between two graphs or two models, or between the checkpoints at two paths.

    `notes` say what was chosen and what was left out. With `suggests_model`, the first advises a
    model diff. `by_signature` is for drawing the changes between two models. `cost` is that of
    their main signatures, if they differ.
    """

    changes: list[Change]
    old: Model | Path = field(repr=False)
    new: Model | Path = field(repr=False)
    compared: str = field(repr=False)
    notes: tuple[str, ...] = ()
    suggests_model: bool = field(default=False, repr=False)
    by_signature: Sequence["SignatureComparison"] = field(default=(), repr=False, compare=False)
    cost: "CostChange | None" = field(default=None, repr=False)

    @property
    def equal(self) -> bool:
        return not self.changes

    @property
    def status(self) -> int:
        return 0 if self.equal else 1

    def to_json(self) -> dict[str, object]:
        found = {"equal": self.equal, "changes": list(map(self.change_json, self.changes))}
        return {**found, **({"cost": self.cost.to_json()} if self.cost else {})}

    def change_json(self, change: Change) -> dict[str, object]:
        """Return one of the changes as JSON."""
        keys = "kind", "node", "function", "attr", "old", "new", "message"
        location = zip(("file", "line", "column"), self._location(change), strict=True)
        return {key: getattr(change, key) for key in keys} | dict(location)

    def lines(self) -> Iterator[str]:
        for change in self.changes:
            label, line, column = self._location(change)
            where = label if line is None else f"{label}:{line}:{column}"
            yield change.message if isinstance(self.new, Path) else f"{where}: {change.message}"
        yield from self.cost.lines() if self.cost else ()
        differences = counted(len(self.changes), "difference")
        yield f"{self.compared} are equal." if self.equal else f"{differences}."

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def _location(self, change: Change) -> tuple[str, int | None, int | None]:
        """Return a change's file, line and column: in the old file for a removal, else the new."""
        is_old = change.kind == "removed" or (change.old_place and not change.new_place)
        side, place = (self.old, change.old_place) if is_old else (self.new, change.new_place)
        if isinstance(side, Path):
            return str(side), None, None
        span = None if place is None else span_of(side, place)
        if span is None or side.document is None:
            return side.label, None, None
        line, column = side.document.buffer.position(span.start)
        return side.label, line + 1, column + 1


def notes_on_gaps(gaps: Sequence[str], changes: Sequence[Change]) -> Iterable[str]:
    """Return a note for each part that could not be read. Raise rather than call the rest equal."""
    if gaps and not changes:
        raise TflspError(f"{gaps[0]}; all else is equal, but that cannot be compared")
    return [f"{gap}; that was not compared" for gap in gaps]
