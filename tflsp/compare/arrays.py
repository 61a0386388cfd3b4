"""Measures the difference of two arrays, for diffs of weights and comparisons of runs."""

import math
from typing import NamedTuple

import numpy as np

from tflsp.engine.protocol import Array
from tflsp.graph.tensors import plain_numbers
from tflsp.graph.value_text import json_values


class Difference(NamedTuple):
    """The largest absolute difference, and its ratio to the first array's largest magnitude.

    Both are infinite if the shapes, any strings, or the positions of NaN and infinity differ.
    """

    largest: float
    relative: float

    def to_json(self) -> dict[str, object]:
        return {"difference": json_values(self.largest), "relative": json_values(self.relative)}


def difference_of(value: Array, other: Array) -> Difference:
    """Return how far two arrays of any of TensorFlow's dtypes are apart. NaN equals NaN."""
    if value.shape != other.shape:
        return Difference(math.inf, math.inf)
    largest = largest_distance(value, other)
    if not largest:
        return Difference(0, 0)
    if math.isinf(largest):
        return Difference(math.inf, math.inf)
    return Difference(largest, largest / (magnitude_of(value) or largest or 1))


def largest_distance(value: Array, other: Array) -> float:
    """Return `Difference.largest` of two arrays of one shape."""
    if value.dtype == other.dtype and value.dtype.char in "fd" and value.ndim and value.size:
        # Finding the position first avoids widening all values, which is several times slower.
        with np.errstate(all="ignore"):
            distances = value - other
        np.abs(distances, out=distances)
        if np.isfinite(distances.flat[at := int(distances.argmax())]):
            return abs(float(value.flat[at]) - float(other.flat[at]))
    unequal = unequal_elements(value, other)
    if not unequal.any():
        return 0
    return _distance_of_unequal(plain_numbers(value)[unequal], plain_numbers(other)[unequal])


def unequal_elements(value: Array, other: Array) -> Array:
    """Return a mask of the elements that differ in two arrays of one shape. NaN equals NaN."""
    value, other = plain_numbers(value), plain_numbers(other)
    return np.asarray((value != other) & ((value == value) | (other == other)))


def magnitude_of(value: Array) -> float:
    """Return the largest finite magnitude in an array; 0 if it has none, or holds strings."""
    if value.dtype == object:
        return 0
    numbers = _widened(plain_numbers(value))
    return float(np.abs(numbers[np.isfinite(numbers)]).max(initial=0))


def _distance_of_unequal(value: Array, other: Array) -> float:
    if object in (value.dtype, other.dtype):
        return math.inf
    if value.dtype == other.dtype and value.dtype.kind in "iu":
        # As floats, large integers such as hashes would lose their last digits.
        high, low = np.maximum(value, other), np.minimum(value, other)
        return float((high.astype("uint64") - low.astype("uint64")).max())
    with np.errstate(all="ignore"):
        largest = float(np.abs(_widened(value) - _widened(other)).max())
    return math.inf if math.isnan(largest) else largest


def _widened(value: Array) -> Array:
    return value.astype(complex if value.dtype.kind == "c" else float)
