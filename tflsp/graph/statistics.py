"""The statistics of a tensor's values."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from tflsp.graph.tensors import plain_numbers
from tflsp.graph.value_text import json_values

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Reducing this many values at a time keeps the temporary arrays small.
_CHUNK = 1 << 20


class Statistics(NamedTuple):
    """A tensor's least, greatest and mean value, and how many values are NaN or infinite.

    As in NumPy, one NaN makes the first three NaN. They are None for strings, complex numbers and
    an empty tensor.
    """

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    nonfinite: int = 0

    def to_json(self) -> dict[str, Any]:
        """Return the four fields, with NaN and infinity as `"nan"`, `"inf"` and `"-inf"`."""
        fields = self._asdict().items()
        return {name: None if value is None else json_values(value) for name, value in fields}

    @property
    def range_text(self) -> str:
        """The least and the greatest value in brief, as `-1.5 … 6`; empty if there are none."""
        if self.min is None or self.max is None:
            return ""
        if math.isnan(self.min):
            return "NaN"
        ends = (str(end) if isinstance(end, int) else f"{end:.3g}" for end in (self.min, self.max))
        return " … ".join(dict.fromkeys(ends))

    def __str__(self) -> str:
        parts = [
            f"{name} {value}" if isinstance(value, int) else f"{name} {value:.6g}"
            for name, value in (("min", self.min), ("max", self.max), ("mean", self.mean))
            if value is not None
        ]
        if self.nonfinite:
            parts.append(f"{self.nonfinite:,} NaN or infinite")
        return ", ".join(parts)


def statistics_of(array: "NDArray[Any]") -> Statistics:
    """Return the statistics of an array of any of TensorFlow's dtypes."""
    # Importing NumPy would slow the start of every command.
    import numpy as np

    array = plain_numbers(array)
    if array.dtype.kind in "OSU" or not array.size:
        return Statistics()
    values = array.reshape(-1)
    if values.dtype.kind == "c":
        return Statistics(nonfinite=values.size - int(np.count_nonzero(np.isfinite(values))))
    if values.dtype.kind in "biu":
        return Statistics(int(values.min()), int(values.max()), float(values.mean(dtype="f8")))
    least, greatest, mean, finite = np.inf, -np.inf, 0.0, 0
    with np.errstate(all="ignore"):
        for start in range(0, values.size, _CHUNK):
            chunk = values[start : start + _CHUNK].astype("f8")
            least, greatest = np.minimum(least, chunk.min()), np.maximum(greatest, chunk.max())
            mean += chunk.sum() / values.size
            finite += int(np.count_nonzero(np.isfinite(chunk)))
    return Statistics(float(least), float(greatest), float(mean), values.size - finite)
