"""Why a pod is Pending, or why it is where it is."""

import time
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np

from berth_scheduler.commands.explain import causes
from berth_scheduler.commands.explain.gang import WaitingGang
from berth_scheduler.commands.explain.line import WaitingLine, line_findings
from berth_scheduler.commands.explain.remedies import Remedies
from berth_scheduler.commands.explain.result import (
    Cause,
    Explanation,
    NewNodes,
    Preemption,
    Score,
    Suggestion,
)
from berth_scheduler.commands.shared.misses import Misses
from berth_scheduler.commands.shared.origin import placed_by
from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.gangs.placement import bound_together
from berth_scheduler.engine.preemption.search import awaits_victims
from berth_scheduler.engine.scoring import scores
from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.kube.schedulers import RunningScheduler
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import counted, some

MOST_NEAREST = 5
MOST_SCORED = 5


def explain(
    raw: dict[str, Any],
    cluster: Cluster,
    profile_for: Callable[[str], Profile],
    schedulers: Sequence[RunningScheduler] | None,
) -> Explanation:
    """`raw` is the whole API object. `cluster` is left as it was."""
    pod = read_pod(raw)
    phase = raw.get("status", {}).get("phase", "Pending")
    result = Explanation(pod.key, phase, pod.spec.scheduler_name, pod.node_name)
    result.nodes = len(cluster.nodes)
    with cluster.trial():
        cluster.delete(Kind.POD, pod.key)
        try:
            if pod.node_name:
                _placed(result, raw, pod, profile_for(pod.spec.scheduler_name), cluster)
            else:
                cluster.put_pod(pod)
                _pending(result, pod, profile_for, cluster, schedulers)
        except PluginError as error:
            result.findings.append(Cause("plugin-error", f"Its attempts fail: {error}"))
    return result


def _placed(
    result: Explanation, raw: dict[str, Any], pod: Pod, profile: Profile, cluster: Cluster
) -> None:
    result.placed_by = placed_by(raw, pod)
    status = raw.get("status", {})
    row = cluster.nodes.row_of(pod.node_name)
    if row is None:
        result.findings.append(causes.missing_node(pod, cluster))
    elif result.phase == "Pending":
        waiting = [
            each["state"]["waiting"].get("reason", "")
            for each in status.get("initContainerStatuses", [])
            + status.get("containerStatuses", [])
            if "waiting" in each.get("state", {})
        ]
        cause = f" ({waiting[0]})" if waiting else ""
        text = f"Scheduling is done; it waits for the kubelet of {pod.node_name}{cause}."
        result.findings.append(Cause("not-started", text))
    if result.phase == "Failed" and status.get("reason"):
        text = f"It failed with {status['reason']}: {status.get('message', '')}"
        result.findings.append(Cause("failed", text))

    unbound = read_pod({"metadata": raw["metadata"], "spec": raw["spec"] | {"nodeName": None}})
    misses = Misses(profile, unbound, cluster)
    result.fitting = int(misses.feasible.sum())
    result.scores = _scores(profile, unbound, cluster, misses.feasible, pod.node_name)
    if row is not None and not misses.feasible[row]:
        wants = "; ".join(misses.miss(row).wants)
        result.findings.append(Cause("no-longer-fits", f"Its node would not pass now: {wants}."))


def _pending(
    result: Explanation,
    pod: Pod,
    profile_for: Callable[[str], Profile],
    cluster: Cluster,
    schedulers: Sequence[RunningScheduler] | None,
) -> None:
    result.message = pod.condition.message if pod.condition else ""
    if pod.terminating:
        result.findings.append(Cause("terminating", "It is being deleted, so nobody places it."))
        return
    profile = profile_for(pod.spec.scheduler_name)
    blockers = [*causes.absent_scheduler(pod, cluster, schedulers), *causes.gates(pod, profile)]
    result.findings += [finding for finding, _ in blockers]
    line = WaitingLine(pod, profile_for, cluster, time.time())
    if bound_together(pod, profile, cluster) != 0:
        result.gang = pod.gang
        suggestion = _in_gang(result, pod, line.profile_for, cluster)
    else:
        suggestion = _alone(result, pod, line.profile_for(pod.spec.scheduler_name), cluster)
    if place := line.place():
        result.line = place
        # A node that lacks the room anyway does not hold it back.
        codes = [{rule.code for rule in group.rules} for group in result.groups]
        held_back = not result.fitting and {Code.RESERVED} in codes
        result.findings += line_findings(place, is_gang=bool(result.gang), held_back=held_back)
    changes = [change for _, change in blockers if change]
    if suggestion and (changes or suggestion.changes):
        result.suggestion = Suggestion(changes + suggestion.changes, suggestion.nodes)
    elif result.fitting and not result.findings:
        text = "It fits now, so it should be placed soon. If not, its scheduler has other rules."
        result.findings.append(Cause("fits", text))


def _alone(result: Explanation, pod: Pod, profile: Profile, cluster: Cluster) -> Suggestion | None:
    """Judge the pod by itself. The suggestion has no changes if it fits as it is."""
    misses = _tell_misses(result, pod, profile, cluster)
    if result.fitting:
        result.scores = _scores(profile, pod, cluster, misses.feasible)
        return Suggestion(
            [], sorted(cluster.nodes[r].name for r in np.flatnonzero(misses.feasible).tolist())
        )
    if awaits_victims(pod, cluster):
        text = f"Room is being made for it on {pod.nominated}; preempted pods have yet to stop."
        result.findings.append(Cause("awaits-victims", text))
    elif isinstance(outcome := attempt(profile, pod, cluster, Random(0)), Failure) and (
        eviction := outcome.eviction
    ):
        result.preemption = Preemption([eviction.node_name], [v.key for v in eviction.victims])
    remedies = Remedies(profile, pod, cluster)
    if like := remedies.node_to_copy():
        result.new_nodes = NewNodes(like, 1)
    return remedies.smallest()


def _in_gang(
    result: Explanation, pod: Pod, profile_for: Callable[[str], Profile], cluster: Cluster
) -> Suggestion | None:
    def tell(cause: str, text: str) -> None:
        result.findings.append(Cause(cause, f"Its PodGroup {pod.gang} {text}."))

    _tell_misses(result, pod, profile_for(pod.spec.scheduler_name), cluster)
    if cluster.objects.pod_groups.get(pod.gang) is None:
        tell("no-pod-group", "does not exist, and it waits for that")
        return None
    gang = WaitingGang(pod, profile_for, cluster)
    size, found = gang.group.min_member, gang.place(may_preempt=True)
    if len(gang.members) < found.needed:
        ready = size - found.needed + len(gang.members)
        tell("gang-incomplete", f"needs {size} members, and only {ready} are ready to schedule")
        return None
    if bound := len(cluster.gangs[pod.gang].bound):
        tell("gang-broken", f"is below its minimum, with {counted(bound, 'member')} bound")
    if nominated := sorted({m.nominated for m in gang.members if awaits_victims(m, cluster)}):
        tell("awaits-victims", f"has room made for it on {some(nominated)}; pods have yet to stop")
        return None
    if found.enough:
        if victims := found.victims:
            nodes = sorted({victim.node_name for victim in victims})
            result.preemption = Preemption(nodes, [victim.key for victim in victims])
        tell("gang-fits", "fits as a whole" + (" once pods are preempted" if victims else " now"))
        return None
    if found.objection:
        tell("gang-stuck", f"waits: {found.objection}")
        return None

    member = cluster.pods[pod.key if pod.key in found.failures else next(iter(found.failures))]
    profile = profile_for(member.spec.scheduler_name)
    tell(
        "gang-stuck", f"starts whole or not at all, and {gang.fitting(found)} of {size} members fit"
    )
    with gang.assumed(found):
        _tell_misses(result, member, profile, cluster)
        remedies = Remedies(profile, member, cluster)
        like, for_one = remedies.node_to_copy(), remedies.smallest()
    if count := gang.nodes_to_add(like, found.needed):
        result.new_nodes = NewNodes(like, count)
    return (for_one and gang.for_all_like(member, for_one)) or gang.smaller(found)


def _tell_misses(result: Explanation, pod: Pod, profile: Profile, cluster: Cluster) -> Misses:
    misses = Misses(profile, pod, cluster)
    result.fitting, result.groups = int(misses.feasible.sum()), misses.groups()
    nearest = [] if misses.refused or result.fitting else misses.nearest[:MOST_NEAREST].tolist()
    result.nearest = [misses.miss(row) for row in nearest]
    return misses


def _scores(
    profile: Profile, pod: Pod, cluster: Cluster, feasible: Mask, also: str = ""
) -> list[Score]:
    """The best nodes, and the node `also` wherever it ranks."""
    if not feasible.any():
        return []
    nodes = cluster.nodes
    columns = {
        plugin.name: np.broadcast_to(values, len(nodes))
        for plugin, values in scores(profile, pod, nodes, feasible)
    }
    totals = sum(columns.values(), np.zeros(len(nodes)))
    rows = sorted(
        np.flatnonzero(feasible).tolist(),
        key=lambda row: (-totals[row], nodes[row].name != also, nodes[row].name),
    )
    return [
        Score(
            nodes[row].name,
            float(totals[row]),
            {name: float(column[row]) for name, column in columns.items()},
        )
        for rank, row in enumerate(rows)
        if rank < MOST_SCORED or nodes[row].name == also
    ]
