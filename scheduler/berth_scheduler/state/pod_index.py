"""Which pods are where, by template, and the tallies over them."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import TypeVar

import numpy as np

from berth_scheduler.model.constraints import PodTerm
from berth_scheduler.model.pod import Template, check_pod_keys
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.state.arrays import Numbers, read_only, widened
from berth_scheduler.state.bounded_cache import BoundedCache
from berth_scheduler.state.key_index import KeyIndex
from berth_scheduler.state.tallies import Tally

K = TypeVar("K")

MAX_TALLIES = 512
# Doubles add integers exactly below 2**53. A node's sum stays there with 1,024 pods of this weight.
_EXACT_WEIGHT = 2**43


class TemplateEntry:
    """The pods of one template."""

    __slots__ = ("holders", "id", "rows", "template", "weights")

    def __init__(self, template: Template, id: int) -> None:
        self.template = template
        self.id = id
        self.holders = 0
        self.rows: dict[int, int] = {}
        self.weights: dict[_TallyColumn, float] = {}


class _TallyColumn:
    """One tally's sums, by node row."""

    __slots__ = ("by_id", "members", "shown", "sums", "tally")

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.members: set[TemplateEntry] = set()
        self.by_id: Numbers | None = None

    def store(self, sums: Numbers) -> None:
        self.sums = sums
        self.shown = read_only(sums)


def _weight(tally: Tally, template: Template) -> float:
    weight = float(tally.weight(template))
    # Adding a fraction and taking it away again would leave a rounding error in the sum.
    if weight and not weight.is_integer():
        raise ValueError(f"a tally's weight must be a whole number, not {weight}")
    return weight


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
        self.templates_added = 0
        """Rises whenever an id is given to a template, so tables by id know that they are old."""
        self._entries: dict[Template, TemplateEntry] = {}
        self._free_ids: list[int] = []
        self._by_key: dict[Hashable, set[TemplateEntry]] = {}
        self._columns: BoundedCache[_TallyColumn] = BoundedCache(MAX_TALLIES)
        self._interested: KeyIndex[_TallyColumn] = KeyIndex()
        self._capacity = 0

    def id_of(self, template: Template) -> int:
        return self._entries[template].id

    def hold(self, template: Template) -> None:
        (self._entries.get(template) or self._add_template(template)).holders += 1

    def release(self, template: Template) -> None:
        entry = self._entries[template]
        entry.holders -= 1
        if not entry.holders:
            self._drop_template(entry)

    def count(self, template: Template, row: int, step: int) -> None:
        """Add one pod of a held template to a row, or with a `step` of -1 take one away."""
        entry = self._entries[template]
        if total := entry.rows.get(row, 0) + step:
            entry.rows[row] = total
        else:
            del entry.rows[row]
        for column, weight in entry.weights.items():
            if step < 0 and not -_EXACT_WEIGHT <= weight <= _EXACT_WEIGHT:
                # Adding so large a weight rounded the sum, so subtracting it would not undo that.
                column.sums[row] = sum(
                    other.rows.get(row, 0) * other.weights[column] for other in column.members
                )
            else:
                column.sums[row] += step * weight

    def reserve(self, rows: int) -> None:
        if rows > self._capacity:
            self._capacity = max(rows, 2 * self._capacity)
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
            for entry in column.members:
                column.by_id[entry.id] = entry.weights[column]
        return column.by_id

    def ids(self, tally: Tally) -> list[int]:
        """The templates with any weight, without keeping a column for them."""
        entries = self._having(self._rarest(tally.index_keys()))
        return [entry.id for entry in entries if tally.weight(entry.template)]

    def _rarest(self, index_keys: list[IndexKeys]) -> IndexKeys | None:
        return min(
            index_keys,
            key=lambda keys: sum([len(self._by_key.get(key, ())) for key in keys]),
            default=None,
        )

    def _having(self, keys: IndexKeys | None) -> Collection[TemplateEntry]:
        if keys is None:
            return self._entries.values()
        return set[TemplateEntry]().union(*[self._by_key.get(key, ()) for key in keys])

    def _start(self, tally: Tally) -> _TallyColumn:
        column = _TallyColumn(tally)
        check_pod_keys(index_keys := tally.index_keys())
        keys = self._rarest(index_keys)
        # A plugin's tally may raise, so nothing is changed until every weight is known.
        weights = [(entry, _weight(tally, entry.template)) for entry in self._having(keys)]
        rows: list[int] = []
        amounts: list[float] = []
        for entry, weight in weights:
            if weight:
                self._set_weight(entry, column, weight)
                rows += entry.rows
                amounts += [weight * count for count in entry.rows.values()]
        sums = np.bincount(rows, amounts, self._capacity) if rows else np.zeros(self._capacity)
        column.store(sums.astype(np.float64, copy=False))
        self._interested.add(column, [] if keys is None else [keys])
        for dropped in self._columns.keep(tally, column):
            self._stop(dropped)
        return column

    def _stop(self, column: _TallyColumn) -> None:
        self._interested.discard(column)
        for entry in column.members:
            del entry.weights[column]

    def _set_weight(self, entry: TemplateEntry, column: _TallyColumn, weight: float) -> None:
        entry.weights[column] = weight
        column.members.add(entry)
        if column.by_id is not None:
            column.by_id[entry.id] = weight

    def _new_id(self) -> int:
        if self._free_ids:
            return self._free_ids.pop()
        self.id_limit += 1
        # `by_id` is made with room for twice the ids, so it is made again each time they double.
        if self.id_limit & (self.id_limit - 1) == 0:
            for column in self._columns.kept():
                column.by_id = None
        return self.id_limit - 1

    def _add_template(self, template: Template) -> TemplateEntry:
        entry = self._entries[template] = TemplateEntry(template, self._new_id())
        self.templates_added += 1
        keys = template.keys()
        for key in keys:
            if (entries := self._by_key.get(key)) is not None:
                entries.add(entry)
                continue
            self._by_key[key] = {entry}
            if isinstance(key, PodTerm):
                self.terms[key.repels].add(key, key.index_keys())
        for column in self._interested.candidates(keys):
            try:
                if weight := _weight(column.tally, template):
                    self._set_weight(entry, column, weight)
            except (Exception, SystemExit):
                # A plugin's fault must not stop the watch. The column is built again on its next
                # use, and then the fault is raised in that plugin.
                self._columns.discard(column)
                self._stop(column)
        self.priorities[template.spec.priority] += 1
        self.namespaces[template.namespace] += 1
        self.opaque += template.spec.opaque
        return entry

    def _drop_template(self, entry: TemplateEntry) -> None:
        template = entry.template
        del self._entries[template]
        self._free_ids.append(entry.id)
        self._remove_from_index(entry, template.keys())
        for column in entry.weights:
            column.members.remove(entry)
            if column.by_id is not None:
                column.by_id[entry.id] = 0
        _release(self.priorities, template.spec.priority)
        _release(self.namespaces, template.namespace)
        self.opaque -= template.spec.opaque

    def _remove_from_index(self, entry: TemplateEntry, keys: Iterable[Hashable]) -> None:
        for key in keys:
            entries = self._by_key[key]
            entries.remove(entry)
            if not entries:
                del self._by_key[key]
                if isinstance(key, PodTerm):
                    self.terms[key.repels].discard(key)
