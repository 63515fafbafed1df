"""The status that the disruption controller would give a budget."""

from collections import Counter
from collections.abc import Mapping
from math import ceil

import msgspec
from msgspec.structs import replace

from berth_scheduler.errors import BerthError
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.kinds import Kind
from berth_scheduler.state.cluster import Cluster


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
