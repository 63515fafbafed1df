"""Which pods are where, by template, and the tallies over them."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import TypeVar

import numpy as np

from berth_scheduler.model.constraints import PodTerm
from berth_scheduler.model.pod import Template
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.state.arrays import Numbers, keep_scratch_memory, read_only, widened
from berth_scheduler.state.bounded_cache import BoundedCache
from berth_scheduler.state.key_index import KeyIndex
from berth_scheduler.state.tallies import Tally

K = TypeVar("K")

MAX_TALLIES = 512
# Doubles add integers exactly below 2**53, which 1,024 pods under this weight cannot reach.
_EXACT_WEIGHT = 2**43


class TemplateEntry:
    """The pods of one template."""

    __slots__ = ("holders", "id", "rows", "template", "weights")

    def __init__(self, template: Template, id: int) -> None:
        self.template = template
        self.id = id
        self.holders = 0
        self.rows: dict[int, int] = {}
        self.weights: dict[_Column, float] = {}


class _Column:
    """One tally's sums, by node row."""

    __slots__ = ("by_id", "members", "shown", "sums", "tally")

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.members: set[TemplateEntry] = set()
        self.by_id: Numbers | None = None

    def store(self, sums: Numbers) -> None:
        self.sums = sums
        self.shown = read_only(sums)


def _release(counter: Counter[K], key: K) -> None:
    counter[key] -= 1
    if not counter[key]:
        del counter[key]


class PodIndex:
    """A template is held while a pod of it is placed or nominated, and has a small id meanwhile."""

    def __init__(self) -> None:
        self.terms = {repels: KeyIndex[PodTerm]() for repels in (True, False)}
        self.priorities: Counter[int] = Counter()
        self.namespaces: Counter[str] = Counter()
        self.opaque = 0
        self.id_limit = 0
        self.admitted = 0
        """Rises whenever an id gets a new meaning."""
        self._kins: dict[Template, TemplateEntry] = {}
        self._free_ids: list[int] = []
        self._by_trait: dict[Hashable, set[TemplateEntry]] = {}
        self._columns: BoundedCache[_Column] = BoundedCache(MAX_TALLIES)
        self._interested: KeyIndex[_Column] = KeyIndex()
        self._capacity = 0

    def id_of(self, template: Template) -> int:
        return self._kins[template].id

    def hold(self, template: Template) -> None:
        (self._kins.get(template) or self._admit(template)).holders += 1

    def release(self, template: Template) -> None:
        kin = self._kins[template]
        kin.holders -= 1
        if not kin.holders:
            self._dismiss(kin)

    def count(self, template: Template, row: int, step: int) -> None:
        """Add one pod of a held template to a row, or with a `step` of -1 take one away."""
        kin = self._kins[template]
        if total := kin.rows.get(row, 0) + step:
            kin.rows[row] = total
        else:
            del kin.rows[row]
        for column, weight in kin.weights.items():
            if step < 0 and weight > _EXACT_WEIGHT:  # Its rounding error must not stay behind.
                column.sums[row] = sum(
                    other.rows.get(row, 0) * other.weights[column] for other in column.members
                )
            else:
                column.sums[row] += step * weight

    def reserve(self, rows: int) -> None:
        if rows > self._capacity:
            self._capacity = max(rows, 2 * self._capacity)
            keep_scratch_memory(self._capacity)
            for column in self._columns.kept():
                column.store(widened(column.sums, self._capacity))

    def sums(self, tally: Tally) -> Numbers:
        """By node row, and longer than there are nodes."""
        return (self._columns[tally] or self._start(tally)).shown

    def weights(self, tally: Tally) -> Numbers:
        """By template id."""
        column = self._columns[tally] or self._start(tally)
        if column.by_id is None:
            column.by_id = np.zeros(2 * self.id_limit)
            for kin in column.members:
                column.by_id[kin.id] = kin.weights[column]
        return column.by_id

    def ids(self, tally: Tally) -> list[int]:
        """The templates with any weight, without keeping a column for them."""
        kins = self._having(self._rarest(tally.index_keys()))
        return [kin.id for kin in kins if tally.weight(kin.template)]

    def _rarest(self, index_keys: list[IndexKeys]) -> IndexKeys | None:
        return min(
            index_keys,
            key=lambda clue: sum([len(self._by_trait.get(trait, ())) for trait in clue]),
            default=None,
        )

    def _having(self, clue: IndexKeys | None) -> Collection[TemplateEntry]:
        if clue is None:
            return self._kins.values()
        return set[TemplateEntry]().union(*[self._by_trait.get(trait, ()) for trait in clue])

    def _start(self, tally: Tally) -> _Column:
        column = _Column(tally)
        clue = self._rarest(tally.index_keys())
        rows: list[int] = []
        amounts: list[float] = []
        for kin in self._having(clue):
            if weight := self._enrol(kin, column):
                rows += kin.rows
                amounts += [weight * count for count in kin.rows.values()]
        sums = np.bincount(rows, amounts, self._capacity) if rows else np.zeros(self._capacity)
        column.store(sums.astype(np.float64, copy=False))
        self._interested.add(column, [] if clue is None else [clue])
        for dropped in self._columns.keep(tally, column):
            self._interested.discard(dropped)
            for kin in dropped.members:
                del kin.weights[dropped]
        return column

    def _enrol(self, kin: TemplateEntry, column: _Column) -> float:
        weight = float(column.tally.weight(kin.template))
        if weight:
            kin.weights[column] = weight
            column.members.add(kin)
            if column.by_id is not None:
                column.by_id[kin.id] = weight
        return weight

    def _new_id(self) -> int:
        if self._free_ids:
            return self._free_ids.pop()
        self.id_limit += 1
        if self.id_limit & (self.id_limit - 1) == 0:  # Tables of twice the limit last till here.
            for column in self._columns.kept():
                column.by_id = None
        return self.id_limit - 1

    def _admit(self, template: Template) -> TemplateEntry:
        kin = self._kins[template] = TemplateEntry(template, self._new_id())
        self.admitted += 1
        traits = template.traits()
        for trait in traits:
            if (kins := self._by_trait.get(trait)) is not None:
                kins.add(kin)
                continue
            self._by_trait[trait] = {kin}
            if isinstance(trait, PodTerm):
                self.terms[trait.repels].add(trait, trait.index_keys())
        for column in self._interested.candidates(traits):
            self._enrol(kin, column)
        self.priorities[template.spec.priority] += 1
        self.namespaces[template.namespace] += 1
        self.opaque += template.spec.opaque
        return kin

    def _dismiss(self, kin: TemplateEntry) -> None:
        template = kin.template
        del self._kins[template]
        self._free_ids.append(kin.id)
        self._unfile(kin, template.traits())
        for column in kin.weights:
            column.members.remove(kin)
            if column.by_id is not None:
                column.by_id[kin.id] = 0
        _release(self.priorities, template.spec.priority)
        _release(self.namespaces, template.namespace)
        self.opaque -= template.spec.opaque

    def _unfile(self, kin: TemplateEntry, traits: Iterable[Hashable]) -> None:
        for trait in traits:
            kins = self._by_trait[trait]
            kins.remove(kin)
            if not kins:
                del self._by_trait[trait]
                if isinstance(trait, PodTerm):
                    self.terms[trait.repels].discard(trait)
