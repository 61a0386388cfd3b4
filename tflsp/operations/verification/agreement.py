"""Compares an output's values before and after a transform, within a tolerance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tflsp.graph.tensors import format_shape

# Shares of the largest magnitude in the original's output.
_ROUNDING = 1e-4
_ROUNDING_IN_16_BITS = 2e-2
_QUANTISING = 0.1
# For outputs that cancel to nearly nothing.
_LEAST_TOLERANCE = 1e-6


class Agreement(NamedTuple):
    """The verdict on one output. `finding` gives the evidence, in words for the user."""

    agrees: bool
    finding: str
    largest_difference: float | None = None


def compare(
    before: Sequence[NDArray[Any]],
    after: Sequence[NDArray[Any]],
    is_lossy: bool,
    tolerance: float | None,
) -> Agreement:
    """Return the verdict on one output, given its value in each trial. NaN equals NaN."""
    for old, new in zip(before, after, strict=True):
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            return Agreement(False, f"was {_type_of(old)} and is {_type_of(new)}")
    old, new = (np.concatenate([value.reshape(-1) for value in side]) for side in (before, after))
    if not old.size:
        return Agreement(True, "is empty in both, which shows little")
    if old.dtype.kind in "biuO":
        return _compare_labels(old, new, is_lossy)
    return _compare_numbers(old, new, is_lossy, tolerance)


def _type_of(values: NDArray[Any]) -> str:
    return ("string" if values.dtype == object else values.dtype.name) + format_shape(values.shape)


def _compare_labels(old: NDArray[Any], new: NDArray[Any], is_lossy: bool) -> Agreement:
    """Count unequal indices or strings. Quantising may flip a few that were close calls."""
    unequal = old != new
    differing, allowed = int(unequal.sum()), int(old.size * _QUANTISING) if is_lossy else 0
    finding = f"{differing:,} of {old.size:,} values differ ({allowed:,} may)"
    if old.dtype == object:
        return Agreement(differing <= allowed, finding)
    largest = float(
        np.abs(old[unequal].astype(object) - new[unequal].astype(object)).max(initial=0)
    )
    return Agreement(differing <= allowed, f"largest difference {largest:g}; {finding}", largest)


def _compare_numbers(
    old: NDArray[Any], new: NDArray[Any], is_lossy: bool, tolerance: float | None
) -> Agreement:
    share = _QUANTISING if is_lossy else _ROUNDING_IN_16_BITS if old.itemsize == 2 else _ROUNDING
    old, new = (side.astype(complex if side.dtype.kind == "c" else float) for side in (old, new))
    finite = np.isfinite(old)
    if not np.array_equal(old[~finite], new[~finite], True) or not np.isfinite(new[finite]).all():
        return Agreement(False, "has NaN or infinity in other places than before", float("inf"))
    if not finite.any():
        return Agreement(True, "is all NaN or infinity in both, which shows little")
    if tolerance is None:
        tolerance = max(share * float(np.abs(old[finite]).max()), _LEAST_TOLERANCE)
    largest = float(np.abs(old[finite] - new[finite]).max())
    finding = f"largest difference {largest:.3g} (tolerance {tolerance:.3g})"
    return Agreement(largest <= tolerance, finding, largest)
