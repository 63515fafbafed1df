"""Finds the selectors that might match an object, without trying them all."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from berth_scheduler.model.selectors import IndexKeys

T = TypeVar("T", bound=Hashable)

_ANY = object()


class KeyIndex(Generic[T]):
    def __init__(self) -> None:
        # Dicts rather than sets, so that a seeded run repeats.
        self._items: dict[Hashable, dict[T, None]] = {}
        self._keys_of: dict[T, IndexKeys] = {}

    def __len__(self) -> int:
        return len(self._keys_of)

    def add(self, item: T, index_keys: Sequence[IndexKeys]) -> None:
        """File `item` under its least crowded keys. With none it is always a candidate."""
        keys = (
            min(index_keys, key=self._crowd)
            if len(index_keys) > 1
            else index_keys[0]
            if index_keys
            else (_ANY,)
        )
        self._keys_of[item] = keys = tuple(dict.fromkeys(keys))
        for key in keys:
            self._items.setdefault(key, {})[item] = None

    def discard(self, item: T) -> None:
        for key in self._keys_of.pop(item, ()):
            items = self._items[key]
            del items[item]
            if not items:
                del self._items[key]

    def under(self, key: Hashable) -> Collection[T]:
        return self._items.get(key, ())

    def candidates(self, keys: Iterable[Hashable]) -> Collection[T]:
        found = dict(self._items.get(_ANY, ()))
        for key in keys:
            if items := self._items.get(key):
                found.update(items)
        return found

    def _crowd(self, keys: IndexKeys) -> int:
        return sum([len(self._items.get(key, ())) for key in keys])
