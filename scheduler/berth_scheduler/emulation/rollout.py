"""Starts new pods on a cluster in memory: by their kubelet if they are pinned, or by the engine."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from berth_scheduler.emulation.driver import Driver
from berth_scheduler.emulation.kubelet import PinnedNode, admit
from berth_scheduler.emulation.submit import Submission
from berth_scheduler.engine.decisions import Decision, Wait
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import some

Progress = Callable[[int, int], object]
"""Hears how many pods have had their first attempt, and of how many."""


class Rollout(NamedTuple):
    """The cluster shows where each pod went. This is what it does not show."""

    reasons: dict[str, str]
    """By key, the last word on each pod. It holds for those that are now on no node."""
    evictions: list[tuple[Pod, Pod]]
    """Each victim, with the pod that it made room for."""
    notes: list[str]


def roll_out(
    submissions: Sequence[Submission],
    cluster: Cluster,
    profile_for: Callable[[str], Profile],
    seed: int = 0,
    progress: Progress = lambda done, total: None,
) -> Rollout:
    """All pods arrive together. Pinned pods go first, and DaemonSets before their equals."""
    daemons_first = sorted(submissions, key=lambda each: each.kind != "DaemonSet")
    pods = [pod for submission in daemons_first for pod in submission.pods]
    rollout = Rollout({}, [], [])
    untried = {pod.key for pod in pods if not pod.node_name}

    def decided(decision: Decision) -> None:
        if isinstance(decision, Wait):
            rollout.reasons[decision.pod.key] = decision.message
        untried.discard(decision.pod.key)
        progress(len(pods) - len(untried), len(pods))

    def preempted(victim: Pod, preemptor: Pod) -> None:
        rollout.evictions.append((victim, preemptor))
        rollout.reasons[victim.key] = f"preempted by {preemptor.key}"

    started: list[PinnedNode] = []
    for pod in pods:
        if not pod.node_name:
            cluster.put_pod(pod)
        elif (node := cluster.node(pod.node_name)) is None:
            rollout.reasons[pod.key] = f"nodeName {pod.node_name}: there is no such node"
        elif (pinned := admit(pod, node, cluster)).reasons:
            causes = ", ".join(pinned.reasons)
            rollout.reasons[pod.key] = f"nodeName {node.name}: the kubelet rejects it: {causes}"
        else:
            for victim in pinned.victims:
                cluster.delete(Kind.POD, victim.key)
                preempted(victim, pod)
            cluster.put_pod(pod)
            started.append(pinned)

    # Pods that were already Pending compete for room, unless no scheduler has answered them.
    answered = (pod for pod in cluster.pods.values() if pod.condition)
    names = {pod.spec.scheduler_name for pod in (*pods, *answered)}
    driver = Driver(
        cluster, map(profile_for, names), seed=seed, on_decision=decided, on_preempted=preempted
    )
    driver.settle()
    driver.engine.stop()
    for pod in pods:
        if pod.key in untried:
            rollout.reasons[pod.key] = profile_for(pod.spec.scheduler_name).holds_back(pod)
    rollout.notes.extend(missing_device_notes(started) + ignored_gang_notes(pods, profile_for))
    return rollout


def missing_device_notes(started: Sequence[PinnedNode]) -> list[str]:
    lacking: dict[str, list[str]] = {}
    for pinned in started:
        if pinned.missing:
            lacking.setdefault(", ".join(pinned.missing), []).append(pinned.pod.key)
    return [
        f"the kubelet will start {some(pods)} without {names}, which the node in nodeName lacks"
        for names, pods in lacking.items()
    ]


def ignored_gang_notes(pods: Sequence[Pod], profile_for: Callable[[str], Profile]) -> list[str]:
    gangs = {
        p.gang for p in pods if p.gang and not profile_for(p.spec.scheduler_name).honours_gangs
    }
    text = f"pods of the PodGroup {some(sorted(gangs))} name default-scheduler, which ignores it"
    return [text] if gangs else []
