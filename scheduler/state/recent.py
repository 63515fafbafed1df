"""A bounded cache."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import TypeVar

V = TypeVar("V")


class Recent(OrderedDict[Hashable, V]):
    """Keeps the `limit` entries used last."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def use(self, key: Hashable) -> V | None:
        value = self.get(key)
        if value is not None:
            self.move_to_end(key)
        return value

    def keep(self, key: Hashable, value: V) -> V | None:
        """Store an entry, and return the one that had to go."""
        self[key] = value
        return self.popitem(last=False)[1] if len(self) > self._limit else None
