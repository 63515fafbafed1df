"""What explains a pod apart from the filters: who placed it, or why nobody is trying to."""

import difflib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol

from berth_scheduler.commands.explain.result import Cause, SuggestedChange
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster

Blocker = tuple[Cause, SuggestedChange | None]


class Served(Protocol):
    """What a scheduler's Lease says."""

    @property
    def names(self) -> Sequence[str]: ...
    @property
    def lease(self) -> str: ...
    @property
    def policy_hash(self) -> str | None: ...
    @property
    def renewed(self) -> datetime | None: ...
    @property
    def alive(self) -> bool: ...


def placed_by(raw: dict[str, Any], pod: Pod) -> Literal["scheduler", "nodeName", "static"]:
    if pod.template.mirror:
        return "static"
    # A bind leaves nodeName without a manager. The condition tells less: a kubelet sets it too.
    if managed := raw["metadata"].get("managedFields"):
        pinned = any("f:nodeName" in each.get("fieldsV1", {}).get("f:spec", {}) for each in managed)
    else:
        conditions = raw.get("status", {}).get("conditions", ())
        pinned = not any(condition["type"] == "PodScheduled" for condition in conditions)
    return "nodeName" if pinned else "scheduler"


def honours_gangs(name: str, schedulers: Sequence[Served] | None) -> bool:
    """kube-scheduler does not, unless Berth has taken its name."""
    return name != "default-scheduler" or any(
        each.policy_hash and name in each.names for each in schedulers or ()
    )


def missing_node(pod: Pod, cluster: Cluster) -> Cause:
    close = difflib.get_close_matches(pod.node_name, [node.name for node in cluster.nodes], n=1)
    hint = f" (did you mean {close[0]}?)" if close else ""
    text = f"There is no node {pod.node_name}{hint}. The pod will never start, and will be deleted."
    return Cause("no-such-node", text)


def gates(pod: Pod, profile: Profile) -> Iterator[Blocker]:
    if pod.spec.gates:
        names = ", ".join(pod.spec.gates)
        text = (
            f"No scheduler tries it until whoever added its scheduling gates lifts them: {names}."
        )
        patch = [{"op": "remove", "path": "/spec/schedulingGates"}]
        yield Cause("gated", text), SuggestedChange(f"lift {names}", "patch", "Pod", pod.key, patch)
    for plugin in profile.gates:
        if plugin.name != "SchedulingGates" and (reason := plugin.pre_enqueue(pod)):
            yield Cause("gated", f"The plugin {plugin.name} holds it back: {reason}"), None


def absent_scheduler(
    pod: Pod, cluster: Cluster, schedulers: Sequence[Served] | None
) -> Iterator[Blocker]:
    """`schedulers` is None if the user may not read Leases."""
    name = pod.spec.scheduler_name
    if serving := [each for each in schedulers or () if name in each.names]:
        if not any(each.alive for each in serving):
            lease, renewed = serving[0].lease, serving[0].renewed
            since = (
                f"was last renewed at {renewed:%Y-%m-%d %H:%M:%S} UTC" if renewed else "is empty"
            )
            text = f"The scheduler {name} is down: nobody holds its Lease {lease}, which {since}."
            yield Cause("scheduler-down", text), None
        return
    if pod.condition and pod.condition.reason != "SchedulingGated":
        return  # Some scheduler has answered, so it runs with no Lease that we know.
    alive = sorted({served for each in schedulers or () if each.alive for served in each.names})
    working = {p.spec.scheduler_name for p in cluster.pods.values() if p.node_name} - {name}
    known = {_stem(each): each for each in ("default-scheduler", *sorted(working), *alive)}
    if name == "default-scheduler" and pod.spec.gates:
        return
    if schedulers is None:
        text = f"No scheduler has looked at it. You may not read Leases, so {name} may be down."
    else:
        text = f"No scheduler has looked at it, and no Lease shows one that serves {name}."
        text += f" Running: {', '.join(alive)}." if alive else ""
    close = difflib.get_close_matches(_stem(name), known, n=1, cutoff=0.7)
    meant = known[close[0]] if close else name
    if meant == name:
        yield Cause("no-such-scheduler", text), None
        return
    patch = [{"op": "replace", "path": "/spec/schedulerName", "value": meant}]
    change = SuggestedChange(f"set schedulerName to {meant}", "patch", "Pod", pod.key, patch)
    yield Cause("no-such-scheduler", f"{text} Did you mean {meant}?"), change


def _stem(scheduler_name: str) -> str:
    """What tells one name from another. People write kube-scheduler for the default one."""
    stem = scheduler_name.lower().removesuffix("scheduler").rstrip("-_")
    return "default" if stem == "kube" else stem
