"""What the Eviction API would answer, as pods go and their replacements come up.

Preemption reads budgets by other rules, which are in `allowances`.
"""

from collections import Counter

from berth_scheduler.model.groups import Budget
from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.state.cluster import Cluster


class Disruptions:
    def __init__(self, cluster: Cluster) -> None:
        self._objects = cluster.objects
        self._covering: dict[Template, list[Budget]] = {}
        self._missing: Counter[str] = Counter()

    def refusal(self, pod: Pod) -> str:
        """Why the eviction of this running pod would be refused now, if it would."""
        budgets = self._budgets(pod)
        if not budgets:
            return ""
        if len(budgets) > 1:
            names = " and ".join(sorted(budget.name for budget in budgets))
            return f"budgets {names} overlap, and the API server evicts no pod that several cover"
        (budget,) = budgets
        missing = self._missing[budget.key]
        healthy, desired = budget.healthy - missing, budget.desired_healthy
        if not pod.ready and (budget.always_evicts_unready or healthy >= desired > 0):
            return ""
        if budget.allowed > missing:
            return ""
        need = f": it needs {desired} Ready and has {healthy}" if desired else ""
        return f"budget {budget.key} allows no disruption{need}"

    def went(self, pod: Pod) -> None:
        for budget in self._budgets(pod):
            self._missing[budget.key] += pod.ready

    def came_back(self, pod: Pod) -> None:
        """Its replacement is placed, and is taken to become as healthy as it was."""
        for budget in self._budgets(pod):
            self._missing[budget.key] -= pod.ready

    def _budgets(self, pod: Pod) -> list[Budget]:
        budgets = self._covering.get(pod.template)
        if budgets is None:
            budgets = self._objects.selecting(self._objects.budgets, pod.namespace, pod.labels)
            self._covering[pod.template] = budgets
        return budgets
