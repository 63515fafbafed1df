"""Phrases that several checks share."""

from collections.abc import Iterable

from berth_scheduler.emulation.kubelet import PinnedNode
from berth_scheduler.model.constraints import Taint
from berth_scheduler.model.quantity import as_quantity

UNPIN = "Remove nodeName, so that the scheduler chooses a node"
NO_DAEMON = "the DaemonSet will make no pod"

_AFTERMATH = {
    "Pod": "the kubelet will reject it",
    "Job": "the kubelet will reject its pods until the Job fails",
    "CronJob": "the kubelet will reject its pods and every run will fail",
    "StatefulSet": "the kubelet will reject its pods, over and over",
    "DaemonSet": "the kubelet will reject its pod, over and over",
}


def rejected(kind: str) -> str:
    """Only the controllers of replicas leave their failed pods behind without end."""
    return _AFTERMATH.get(kind, "the kubelet will reject its pods and failed pods pile up")


def shortage(pinned: PinnedNode, replicas: int) -> str:
    return "; ".join(
        f"{name}: {as_quantity(name, need * replicas)} needed, "
        f"{as_quantity(name, max(0, pinned.free[name]))} free "
        f"of {as_quantity(name, pinned.node.allocatable.get(name, 0))}"
        for name, need in pinned.needs.items()
        if need * replicas > pinned.free[name]
    )


def taints(found: Iterable[Taint]) -> str:
    return ", ".join(map(str, found))
