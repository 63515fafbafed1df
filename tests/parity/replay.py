"""Putting the recorded questions to Berth's engine, and listing where it answers otherwise."""

import re
from random import Random
from typing import NamedTuple

import numpy as np

from berth_scheduler.config import policy_of
from berth_scheduler.engine.attempt import Failure, attempt, candidates
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.placing import place
from berth_scheduler.engine.scoring import scores
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.model.kinds import Kind
from berth_scheduler.state.cluster import Cluster


class Mismatch(NamedTuple):
    pod: str
    what: str
    upstream: object
    berth: object


def _profiles(profiles):
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return {
        profile.name: profile for profile in policy_of(config | {"profiles": profiles}).profiles
    }


def mismatches(recording, cluster=None):
    """Given a `cluster`, its contents are replaced as in a relist, and its caches stay."""
    profiles = _profiles(recording.profiles)
    cluster = cluster or Cluster()
    for kind in Kind:
        listed = {cluster.apply(kind, item) for item in recording.objects.get(kind, [])}
        for key in cluster.keys(kind) - listed:
            cluster.delete(kind, key)
    found = []
    for verdict in recording.verdicts:
        pod = cluster.pods[verdict.pod]
        profile = profiles[pod.spec.scheduler_name]
        pairs = [
            *_compare(verdict, profile, pod, cluster),
            *_follow(verdict, profile, pod, cluster),
        ]
        found += [Mismatch(pod.key, what, a, b) for what, a, b in pairs if a != b]
    return found


def _compare(verdict, profile, pod, cluster):
    """Yield what is compared, kube-scheduler's answer and Berth's."""
    try:
        result = attempt(profile, pod, cluster, Random(0))
    except PluginError as error:
        yield "error", (verdict.reason, verdict.message), ("SchedulerError", str(error))
        return
    if isinstance(result, Failure):
        yield from _compare_refusal(verdict, result, pod)
    elif verdict.node:
        yield from _compare_choice(verdict, result, profile, pod, cluster)
    else:
        yield "outcome", verdict.message, result.name


def _compare_refusal(verdict, failure, pod):
    if verdict.node:
        yield "outcome", verdict.node, failure.message
        return
    yield "reason", verdict.reason, "Unschedulable"
    yield "message", _without_leftovers(verdict.message), failure.message
    if eviction := failure.eviction:
        # Start times are distinct, so no two nodes tie.
        nominated, victims = eviction.node_name, sorted(victim.key for victim in eviction.victims)
    else:
        nominated, victims = pod.nominated if failure.keeps_nomination else "", []
    yield "preemption", (verdict.nominated, verdict.victims), (nominated, victims)


def _without_leftovers(message):
    """The one departure that random clusters meet: what DynamicResources leaves in messages."""
    return re.sub(r"(?<=\.) (no new claims to deallocate,?|not found$)", "", message)


def _compare_choice(verdict, node, profile, pod, cluster):
    nodes = cluster.nodes

    def by_name(values, rows):
        return {nodes[row].name: np.broadcast_to(values, len(nodes))[row].item() for row in rows}

    judged = Filters(profile, pod, cluster).judge()
    rows = np.flatnonzero(judged.feasible)
    best = {nodes[row].name for row in candidates(profile, pod, cluster, judged)}
    yield "choice is among the best", True, node.name in best
    if not verdict.totals:
        # Nothing was scored: the nominated node fits, or only one node does.
        yield "best nodes", {verdict.node}, best
        if verdict.node != pod.nominated:
            yield "feasible nodes", {verdict.node}, {nodes[row].name for row in rows}
        return

    feasible = {nodes[row].name for row in rows}
    yield "feasible nodes", set(verdict.totals), feasible
    if set(verdict.totals) != feasible:
        return
    top = max(verdict.totals.values())
    yield "best nodes", {name for name, total in verdict.totals.items() if total == top}, best
    # A plugin with nothing to say adds 0, in both schedulers.
    silent = dict.fromkeys(feasible, 0)
    ours = {
        plugin.name: by_name(values, rows)
        for plugin, values in scores(profile, pod, nodes, judged.feasible)
    }
    for name in sorted(ours.keys() | verdict.scores.keys()):
        yield f"{name} scores", verdict.scores.get(name, silent), ours.get(name, silent)


def _follow(verdict, profile, pod, cluster):
    """Do as kube-scheduler did, so that the next attempt starts from the same state."""
    if not verdict.node:
        cluster.nominate(pod, verdict.nominated)
        return
    # kube-scheduler also rewrites a claim that already names the node.
    claims = cluster.objects.claims
    news = [
        key for key in verdict.volumes if not (claims.get(key) and claims.get(key).selected_node)
    ]
    placement = place(profile, pod, cluster.node(verdict.node), cluster)
    written = [write.result.key for step in placement.pre_binds.values() for write in step.writes]
    yield "volumes", news, sorted(written)
