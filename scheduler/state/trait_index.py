"""Finds the selectors that might match an object, without trying them all."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from scheduler.model.selectors import Clue

T = TypeVar("T", bound=Hashable)

_ANY = object()


class TraitIndex(Generic[T]):
    def __init__(self) -> None:
        # Dicts rather than sets, so that a seeded run repeats.
        self._items: dict[Hashable, dict[T, None]] = {}
        self._filed: dict[T, Clue] = {}

    def __len__(self) -> int:
        return len(self._filed)

    def add(self, item: T, clues: Sequence[Clue]) -> None:
        """File `item` under its least crowded clue. With no clues it is always a candidate."""
        clue = min(clues, key=self._crowd) if len(clues) > 1 else clues[0] if clues else (_ANY,)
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

    def _crowd(self, clue: Clue) -> int:
        return sum([len(self._items.get(trait, ())) for trait in clue])
