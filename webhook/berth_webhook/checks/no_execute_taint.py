"""A pin to a node whose NoExecute taint throws the pods out."""

from berth_scheduler.model.constraints import Taint, Toleration
from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "no-execute-taint"

_LOOP = "its pods will be evicted and recreated in an endless loop"
# These may well finish within their tolerationSeconds.
_FINITE = {
    "Pod": "it will be evicted",
    "Job": "its pods will be evicted until the Job fails",
    "CronJob": "its pods will be evicted and every run will fail",
}


def check(context: CheckContext) -> Finding | None:
    kind, pinned = context.subject.kind, context.pinned
    taints = (
        [taint for taint in pinned.node.taints if taint.effect == "NoExecute"] if pinned else []
    )
    if not (pinned and taints):
        return None
    tolerations = context.pod.spec.tolerations
    if found := pinned.no_execute_taints:
        outcome = wording.NO_DAEMON if kind == "DaemonSet" else _FINITE.get(kind, _LOOP)
    elif kind not in _FINITE and (found := [t for t in taints if _expires(t, tolerations)]):
        outcome = _LOOP
    else:
        return None
    return Finding(
        f"the node has a NoExecute taint; {outcome}",
        context.subject.pin,
        f"{wording.UNPIN}, or tolerate the taint with no tolerationSeconds.",
        lambda: f"not tolerated for good: {wording.taints(found)}",
    )


def _expires(taint: Taint, tolerations: tuple[Toleration, ...]) -> bool:
    """The eviction controller goes by the first toleration that matches."""
    first = next(toleration for toleration in tolerations if toleration.tolerates(taint))
    return first.toleration_seconds is not None
