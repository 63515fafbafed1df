"""A bounded cache whose hits cost one dict look-up."""

from collections.abc import Collection, Hashable
from typing import TypeVar, cast

V = TypeVar("V")


class BoundedCache(dict[Hashable, V | None]):
    """Indexing gives None for what it lacks. It keeps about `limit` entries, in two generations."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._generation = limit // 2
        self._older: dict[Hashable, V] = {}

    def __missing__(self, key: Hashable) -> V | None:
        value = self._older.pop(key, None)
        if value is not None:
            self[key] = value
        return value

    def keep(self, key: Hashable, value: V) -> Collection[V]:
        """Store an entry, and return those that had to go."""
        dropped: Collection[V] = ()
        if len(self) >= self._generation and key not in self:
            dropped = self._older.values()
            self._older = cast(dict[Hashable, V], dict(self))
            self.clear()
        self[key] = value
        return dropped

    def discard(self, value: object) -> None:
        for entries in self, self._older:
            for key in [key for key, kept in entries.items() if kept is value]:
                del entries[key]

    def kept(self) -> list[V]:
        return [value for value in (*self.values(), *self._older.values()) if value is not None]
