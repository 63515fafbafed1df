"""Which would-be victims exceed a disruption budget."""

from collections.abc import Iterable

import numpy as np

from berth_scheduler.model.groups import Budget
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.model.records import Record
from berth_scheduler.state.arrays import Mask, Rows
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.derived import DerivedState
from berth_scheduler.state.tallies import Matching


class _Covered(Matching, frozen=True):
    def weight(self, pod: Template) -> float:
        # kube-scheduler takes a pod without labels to be in no budget, whatever the selector.
        return bool(pod.labels) and Matching.weight(self, pod)


class Allowances:
    """Sets of pods, by template id, each of which may lose so many."""

    def __init__(self, id_limit: int, sets: Iterable[tuple[list[int], int]]) -> None:
        # A template can be in several sets; layer n has the n-th set of each.
        self._layers: list[Rows] = []
        depths = np.zeros(id_limit, np.intp)
        allowed = []
        for number, (ids, allowance) in enumerate(sets):
            allowed.append(allowance)
            members = np.array(ids, np.intp)
            for depth in set(depths[members].tolist()):
                if depth == len(self._layers):
                    self._layers.append(np.full(id_limit, -1))
                self._layers[depth][members[depths[members] == depth]] = number
            depths[members] += 1
        self._allowed = np.array(allowed, np.intp)

    def exceeded(self, positions: Rows, ids: Rows, exempt: Iterable[tuple[int, int]] = ()) -> Mask:
        """Walk each node's pods in order, with fresh allowances, and flag those that go over.

        `exempt` has pairs of a pod's place in the arrays and a set that does not count it.
        """
        over = np.zeros(len(ids), np.bool_)
        if not self._layers:
            return over
        sets = np.stack([layer[ids] for layer in self._layers], axis=1)
        for place, number in exempt:
            sets[place, sets[place] == number] = -1
        places, depths = np.nonzero(sets >= 0)
        numbers = sets[places, depths]
        walks = positions[places] * len(self._allowed) + numbers
        order = np.argsort(walks, kind="stable")
        over[places[order][ranks(walks[order]) >= self._allowed[numbers[order]]]] = True
        return over


def ranks(groups: Rows) -> Rows:
    """For values in which equal ones stand together, each one's place within its run."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.arange(len(groups)) - np.repeat(starts, np.diff(starts, append=len(groups)))


def guards(budget: Budget) -> bool:
    """Upstream's preemption reads an empty selector as matching nothing."""
    return budget.selector is not None and bool(budget.selector.requirements)


class _Budgets(DerivedState):
    """Keeps the budgets' allowances until a budget changes, or a new template gets an id."""

    def __init__(self) -> None:
        self._built: tuple[int, list[Budget], Allowances] | None = None

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        if kind is Kind.BUDGET:
            self._built = None

    def current(self, cluster: Cluster) -> tuple[list[Budget], Allowances]:
        index = cluster.pod_index

        def members(budget: Budget) -> list[int]:
            assert budget.selector
            return index.ids(_Covered(budget.selector, frozenset((budget.namespace,))))

        if self._built is None or self._built[0] != index.templates_added:
            budgets = [budget for budget in cluster.objects.budgets.all.values() if guards(budget)]
            sets = ((members(budget), budget.allowed) for budget in budgets)
            self._built = index.templates_added, budgets, Allowances(index.id_limit, sets)
        return self._built[1:]


def disruption_allowances(cluster: Cluster) -> tuple[Allowances, list[tuple[Pod, int]]]:
    """The budgets, and the pods that one of them, by its number, has already counted."""
    budgets, allowances = cluster.nodes.derived(_Budgets).current(cluster)
    counted = [
        (pod, number)
        for number, budget in enumerate(budgets)
        for name in budget.disrupted
        if (pod := cluster.pods.get(f"{budget.namespace}/{name}"))
    ]
    return allowances, counted
