"""A large mapping with a few entries changed, made without copying it."""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from functools import cached_property
from typing import Any, TypeVar

V = TypeVar("V")

# A mapping below this size is simply copied, and so is one with this many changes.
_SMALL = 256


def patched(mapping: Mapping[str, V], changes: Mapping[str, V | None]) -> Mapping[str, V]:
    """Return `mapping` with changes, where None removes a key. `mapping` stays as it is."""
    size = len(mapping) + sum((v is not None) - (k in mapping) for k, v in changes.items())
    if isinstance(mapping, _Patched):
        changes = {**mapping.changes, **changes}
        mapping = mapping.base
    result = _Patched(mapping, changes, size)
    return result if len(changes) < _SMALL < len(mapping) else result.whole


class _Patched(Mapping[str, V]):
    """A read-only view of `base` with `changes` laid over it."""

    def __init__(self, base: Mapping[str, V], changes: Mapping[str, V | None], size: int) -> None:
        self.base = base
        self.changes = changes
        self._size = size

    @cached_property
    def whole(self) -> dict[str, V]:
        whole: dict[str, Any] = {**self.base, **self.changes}
        for key, value in self.changes.items():
            if value is None:
                del whole[key]
        return whole

    def get(self, key: str, default: Any = None) -> Any:
        value = self.changes[key] if key in self.changes else self.base.get(key)
        return default if value is None else value

    def __getitem__(self, key: str) -> V:
        value: V | None = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole)

    def keys(self) -> KeysView[str]:
        return self.whole.keys()

    def values(self) -> ValuesView[V]:
        return self.whole.values()

    def items(self) -> ItemsView[str, V]:
        return self.whole.items()
