"""What a PodGroup's status should say, given its members. No I/O."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
_ENDED = ("Succeeded", "Failed")


class _Owner(msgspec.Struct):
    name: str
    controller: bool = False


class _Metadata(msgspec.Struct, rename="camel"):
    namespace: str
    labels: dict[str, str]
    creation_timestamp: str
    deletion_timestamp: str | None = None
    owner_references: tuple[_Owner, ...] = ()


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Status(msgspec.Struct):
    phase: str = "Pending"


class Member(msgspec.Struct):
    """The part of a pod that its group's status depends on."""

    metadata: _Metadata
    spec: _Spec
    status: _Status


def group_status(group: Mapping[str, Any], members: Sequence[Member]) -> dict[str, Any]:
    before: dict[str, Any] = group.get("status", {})
    minimum = max(group.get("spec", {}).get("minMember", 1), 1)
    ended = Counter(pod.status.phase for pod in members if pod.status.phase in _ENDED)
    live = [
        pod
        for pod in members
        if pod.status.phase not in _ENDED and not pod.metadata.deletion_timestamp
    ]
    # The outcome outlasts the pods, which are garbage-collected one by one.
    collected = ended.total() < before.get("succeeded", 0) + before.get("failed", 0)
    if not live and collected and before.get("phase") in ("Finished", "Failed"):
        return before

    running = sum(pod.status.phase == "Running" for pod in live)
    bound = sum(bool(pod.spec.node_name) for pod in live)
    missing = minimum - ended["Succeeded"]
    if not live:
        phase = "Finished" if missing <= 0 else "Failed" if ended["Failed"] else "Pending"
    else:
        phase = "Running" if running >= missing else "Scheduling" if bound >= missing else "Pending"

    origin: dict[str, Any] = {}
    if members:
        first = min((pod.metadata for pod in members), key=lambda each: each.creation_timestamp)
        origin["scheduleStartTime"] = first.creation_timestamp
        for owner in first.owner_references:
            if owner.controller:
                origin["occupiedBy"] = f"{first.namespace}/{owner.name}"
    counts = {"running": running, "succeeded": ended["Succeeded"], "failed": ended["Failed"]}
    return origin | before | counts | {"phase": phase}
