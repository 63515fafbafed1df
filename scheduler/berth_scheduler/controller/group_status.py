"""What a PodGroup's status should say, given its members. No I/O."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from berth_scheduler.kube.client import USER_AGENT
from berth_scheduler.model.wire import Metadata, controller_of
from berth_scheduler.state.gang_runs import EndedMember, EndedOfGang, Lifetime, LifetimeStatus

_ENDED = ("Succeeded", "Failed")


class _MemberSpec(msgspec.Struct, rename="camel"):
    node_name: str = ""
    scheduler_name: str = ""


class Member(msgspec.Struct):
    """The part of a pod that its group's status depends on."""

    metadata: Metadata
    spec: _MemberSpec
    status: LifetimeStatus


def keeps_status(
    group: Mapping[str, Any], members: Sequence[Member], served: Collection[str]
) -> bool:
    """Whether Berth schedules the group, and no other program writes its status.

    scheduler-plugins' controller has other rules for the phase. If both wrote, each write would
    wake the other for ever.
    """
    entries = group["metadata"].get("managedFields", ())
    writers = {each.get("manager") for each in entries if each.get("subresource") == "status"}
    if writers - {USER_AGENT}:
        return False
    if members:
        return any(pod.spec.scheduler_name in served for pod in members)
    return bool(writers)  # It was Berth's while it had members.


def _in_tail(members: Sequence[Member], minimum: int) -> bool:
    """The scheduler's own answer to whether a member of the present run has succeeded."""
    ended, bound, pending = EndedOfGang(), list[Lifetime](), list[Lifetime]()
    for number, pod in enumerate(members):
        lifetime = msgspec.convert(msgspec.to_builtins(pod), Lifetime)
        if pod.status.phase in _ENDED:
            ended.add(str(number), EndedMember.of("", lifetime))
        elif not pod.metadata.deletion_timestamp:
            (bound if pod.spec.node_name else pending).append(lifetime)
    return ended.in_tail({pod.owner for pod in bound + pending}, bound, pending, minimum)


def group_status(group: Mapping[str, Any], members: Sequence[Member]) -> dict[str, Any]:
    before: dict[str, Any] = group.get("status", {})
    minimum = max(group.get("spec", {}).get("minMember", 1), 1)
    ended = Counter(pod.status.phase for pod in members if pod.status.phase in _ENDED)
    live = [
        pod
        for pod in members
        if pod.status.phase not in _ENDED and not pod.metadata.deletion_timestamp
    ]
    # A group that has ended keeps its phase and counts while its pods are garbage-collected.
    collected = ended.total() < before.get("succeeded", 0) + before.get("failed", 0)
    if not live and collected and before.get("phase") in ("Finished", "Failed"):
        return before

    running = sum(pod.status.phase == "Running" for pod in live)
    bound = sum(bool(pod.spec.node_name) for pod in live)
    missing = minimum - ended["Succeeded"]
    if not live:
        phase = "Finished" if missing <= 0 else "Failed" if ended["Failed"] else "Pending"
    else:
        missing = min(missing, 1) if ended["Succeeded"] and _in_tail(members, minimum) else minimum
        phase = "Running" if running >= missing else "Scheduling" if bound >= missing else "Pending"

    origin: dict[str, Any] = {}
    if members:
        first = min(
            (pod.metadata for pod in members), key=lambda each: each.creation_timestamp or ""
        )
        origin["scheduleStartTime"] = first.creation_timestamp
        if owner := controller_of(first.owner_references):
            origin["occupiedBy"] = f"{first.namespace}/{owner.name}"
    counts = {"running": running, "succeeded": ended["Succeeded"], "failed": ended["Failed"]}
    return origin | before | counts | {"phase": phase}
