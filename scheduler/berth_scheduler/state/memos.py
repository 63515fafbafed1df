"""Results that stay valid until an object of certain kinds changes."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

from berth_scheduler.model.kinds import Kind
from berth_scheduler.state.bounded_cache import BoundedCache

MAX_MEMOS = 1024


class Memo(NamedTuple):
    stamp: int
    kinds: Sequence[Kind]
    value: Any


class Memos:
    """Each change gets a number that is never used again, not even after a trial is undone.

    So the number of the last change to some kinds, their stamp, names one state of those kinds.
    """

    def __init__(self) -> None:
        self.version = 0
        """The number of the last change that any filter could see."""
        self._numbers = count(1)
        self._changed_at = dict.fromkeys(Kind, 0)
        self._memos: BoundedCache[Memo] = BoundedCache(MAX_MEMOS)
        self._replaced: dict[Hashable, Memo] | None = None

    def changed(self, kind: Kind | None = None) -> None:
        """Without `kind`, the change is one that memos are not allowed to depend on."""
        self.version = next(self._numbers)
        if kind:
            self._changed_at[kind] = self.version

    def get(self, key: Hashable, kinds: Sequence[Kind]) -> Memo | None:
        memo = self._memos[key]
        if memo is None:
            return None
        # Nearly every memo has one kind, and each attempt asks for several memos.
        stamp = self._changed_at[kinds[0]] if len(kinds) == 1 else self._stamp(kinds)
        return memo if memo[0] == stamp else None

    def keep(self, key: Hashable, kinds: Sequence[Kind], value: Any) -> None:
        if self._replaced is not None and (old := self._memos[key]):
            self._replaced.setdefault(key, old)
        self._memos.keep(key, Memo(self._stamp(kinds), kinds, value))

    @contextmanager
    def trial(self) -> Iterator[None]:
        """The caller undoes its changes before the end. The memos from before then hold again."""
        before = self.version, self._changed_at.copy(), self._replaced
        replaced = self._replaced = {}
        try:
            yield
        finally:
            self.version, self._changed_at, self._replaced = before
            for key, memo in replaced.items():
                if memo.stamp == self._stamp(memo.kinds):
                    self._memos.keep(key, memo)
                elif self._replaced is not None:  # It may hold again after the outer trial.
                    self._replaced.setdefault(key, memo)

    def _stamp(self, kinds: Sequence[Kind]) -> int:
        return max([self._changed_at[kind] for kind in kinds], default=0)
