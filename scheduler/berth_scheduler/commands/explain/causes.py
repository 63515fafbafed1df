"""What keeps a pod from running, apart from the filters: its scheduler, its gates or its node."""

from collections.abc import Iterator, Sequence

from berth_scheduler.commands.explain.result import Cause, SuggestedChange
from berth_scheduler.framework.profile import Profile
from berth_scheduler.kube.schedulers import RunningScheduler
from berth_scheduler.model.pod import DEFAULT_SCHEDULER, Pod
from berth_scheduler.plugins.scheduling_gates import SchedulingGates
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import closest

Blocker = tuple[Cause, SuggestedChange | None]


def missing_node(pod: Pod, cluster: Cluster) -> Cause:
    close = closest(pod.node_name, (node.name for node in cluster.nodes))
    hint = f" (did you mean {close}?)" if close else ""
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
        if not isinstance(plugin, SchedulingGates) and (reason := plugin.pre_enqueue(pod)):
            yield Cause("gated", f"The plugin {plugin.name} holds it back: {reason}"), None


def absent_scheduler(
    pod: Pod, cluster: Cluster, schedulers: Sequence[RunningScheduler] | None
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
    known = {_stem(each): each for each in (DEFAULT_SCHEDULER, *sorted(working), *alive)}
    if name == DEFAULT_SCHEDULER and pod.spec.gates:
        return
    if schedulers is None:
        text = f"No scheduler has looked at it. You may not read Leases, so {name} may be down."
    else:
        text = f"No scheduler has looked at it, and no Lease shows one that serves {name}."
        text += f" Running: {', '.join(alive)}." if alive else ""
    close = closest(_stem(name), known, cutoff=0.7)
    meant = known[close] if close else name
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
