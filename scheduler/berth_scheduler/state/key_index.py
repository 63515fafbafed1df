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
        self._filed: dict[T, IndexKeys] = {}

    def __len__(self) -> int:
        return len(self._filed)

    def add(self, item: T, index_keys: Sequence[IndexKeys]) -> None:
        """File `item` under its least crowded clue. With no index_keys it is always a candidate."""
        clue = (
            min(index_keys, key=self._crowd)
            if len(index_keys) > 1
            else index_keys[0]
            if index_keys
            else (_ANY,)
        )
        self._filed[item] = clue = tuple(dict.fromkeys(clue))
        for trait in clue:
            self._items.setdefault(trait, {})[item] = None

    def discard(self, item: T) -> None:
        for trait in self._filed.pop(item, ()):
            items = self._items[trait]
            del items[item]
            if not items:
                del self._items[trait]

    def under(self, trait: Hashable) -> Collection[T]:
        return self._items.get(trait, ())

    def candidates(self, traits: Iterable[Hashable]) -> Collection[T]:
        found = dict(self._items.get(_ANY, ()))
        for trait in traits:
            if items := self._items.get(trait):
                found.update(items)
        return found

    def _crowd(self, clue: IndexKeys) -> int:
        return sum([len(self._items.get(trait, ())) for trait in clue])
