"""Which elements of a sequence can stay where they are when it becomes another."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence


def longest_rising(numbers: Sequence[int]) -> set[int]:
    """Return a longest increasing subsequence of distinct numbers."""
    tails: list[int] = []
    previous: dict[int, int | None] = {}
    for number in numbers:
        length = bisect_left(tails, number)
        previous[number] = tails[length - 1] if length else None
        tails[length : length + 1] = [number]
    chosen = set()
    last = tails[-1] if tails else None
    while last is not None:
        chosen.add(last)
        last = previous[last]
    return chosen


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[int | None]:
    """Return for each new element the index of the old one whose place it takes, or None.

    The indices rise.

    Equal elements pair first. Between those, the others pair in order.
    """
    places = defaultdict(list)
    for index in reversed(range(len(old))):
        places[old[index]].append(index)
    equals = [places[element].pop() if places.get(element) else None for element in new]
    staying = longest_rising([index for index in equals if index is not None])
    paired: list[int | None] = []
    free = 0
    for equal in equals:
        unpaired = free if free < len(old) and free not in staying else None
        place = equal if equal in staying else unpaired
        if place is not None:
            free = place + 1
        paired.append(place)
    return paired
