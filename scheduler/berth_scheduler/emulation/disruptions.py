"""What the Eviction API would answer, as pods go and their replacements come up.

Preemption reads budgets by other rules, which are in `engine.preemption.allowances`.
"""

from collections import Counter
from collections.abc import Mapping
from math import ceil

import msgspec
from msgspec.structs import replace

from berth_scheduler.errors import BerthError
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.groups import Budget
from berth_scheduler.model.kinds import Kind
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


def fill_in_status(budgets: Mapping[str, bytes], cluster: Cluster) -> None:
    """Give budgets with a missing or all-zero status the one that their controller would."""
    objects = cluster.objects
    unseen = {
        key: obj.get("spec", {})
        for key, raw in budgets.items()
        if not any((obj := msgspec.json.decode(raw)).get("status", {}).values())
    }
    expected, healthy = Counter[str](), Counter[str]()
    for pod in cluster.pods.values() if unseen else ():
        for budget in objects.selecting(objects.budgets, pod.namespace, pod.labels):
            expected[budget.key] += not pod.terminating
            healthy[budget.key] += pod.ready and not pod.terminating
    for key, spec in unseen.items():
        if "maxUnavailable" in spec:
            desired = max(0, expected[key] - _amount(spec, "maxUnavailable", expected[key], key))
        else:
            desired = _amount(spec, "minAvailable", expected[key], key)
        allowed = max(0, healthy[key] - desired)
        budget = replace(
            objects.budgets.all[key], allowed=allowed, healthy=healthy[key], desired_healthy=desired
        )
        cluster.put_record(Kind.BUDGET, budget)


def _amount(spec: Object, field: str, total: int, key: str) -> int:
    text = str(spec.get(field, 0))
    digits = text.removesuffix("%")
    if not digits.isdecimal() or len(digits) > 10:
        raise BerthError(f"PodDisruptionBudget {key}: {field} must be a number or a percentage")
    return int(digits) if digits == text else ceil(int(digits) * total / 100)
