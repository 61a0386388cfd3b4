"""The node that a dangling name may have meant, found at typing speed among many thousands."""

from collections import defaultdict
from collections.abc import Collection

from tflsp.graph.body import Body
from tflsp.support.names import nearest

_MOST_SLIPS = 4
# Missing names times nodes, of which even a few cost as much as 5,000.
# Past this, so much is missing that it is no matter of typing slips.
_MOST_COMPARISONS = 5_000_000


class NearNames:
    """Follows one body through its edits, and remembers its answers."""

    def __init__(self) -> None:
        self._names: Collection[str] = ()
        self._by_length: dict[int, dict[str, str]] = {}
        self._answers: dict[str, list[str]] = {}
        self._is_swamped = False

    def follow(self, body: Body, touched: Collection[str] | None) -> Collection[str]:
        """Returns the missing names whose answer may change. `touched` is None for all names."""
        earlier, self._names = self._names, body.by_name
        was_swamped = self._is_swamped
        self._is_swamped = len(body.unresolved) * max(len(body.nodes), 5000) > _MOST_COMPARISONS
        if touched is None or len(touched) > 64 or was_swamped != self._is_swamped:
            self._by_length, self._answers = {}, {}
            return body.unresolved
        answers = {name: near for name, near in self._answers.items() if name in body.unresolved}
        outdated: set[str] = set()
        for name in touched:
            if (name in earlier) == (name in body.by_name):
                continue
            outdated.update(_within(name, {key: key.lower() for key in answers}, _MOST_SLIPS))
            if self._by_length and name in earlier:
                del self._by_length[len(name)][name]
            elif self._by_length:
                self._by_length[len(name)][name] = name.lower()
        self._answers = {name: near for name, near in answers.items() if name not in outdated}
        return outdated

    def to(self, name: str) -> list[str]:
        """The closest first."""
        if self._is_swamped:
            return []
        if name not in self._answers:
            self._answers[name] = self._search(name, 1) or self._search(name, _MOST_SLIPS)
        return self._answers[name]

    def _search(self, name: str, slips: int) -> list[str]:
        if not self._by_length:
            self._by_length = defaultdict(dict)
            for known in self._names:
                self._by_length[len(known)][known] = known.lower()
        lengths = range(len(name) - slips, len(name) + slips + 1)
        close = [found for n in lengths for found in _within(name, self._by_length[n], slips)]
        return nearest(name, close)


def _within(name: str, lowered: dict[str, str], slips: int) -> list[str]:
    if not lowered:
        return []
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    found = process.extract(
        name.lower(), lowered, scorer=OSA.distance, score_cutoff=slips, limit=None
    )
    return [key for _, _, key in found]
