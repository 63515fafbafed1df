"""One attempt to place one pod. It changes nothing."""

from random import Random
from typing import NamedTuple

import numpy as np

from berth_scheduler.engine.filtering import Filters, Verdict, unavailable
from berth_scheduler.engine.gangs.topology import closest
from berth_scheduler.engine.preemption.search import Candidate, preempt
from berth_scheduler.engine.reservations.reservation import reserved_of
from berth_scheduler.engine.scoring import any_of, best_rows
from berth_scheduler.framework.contract import Plugin
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask, Rows
from berth_scheduler.state.cluster import Cluster


class Failure(NamedTuple):
    message: str
    plugins: frozenset[Plugin] = frozenset()
    """Those that stand in the way. With no node at all, none."""
    eviction: Candidate | None = None
    keeps_nomination: bool = True
    tried_preemption: bool = False


class ExpectedPods(Plugin):
    """It names no changes, so a pod that it stands in the way of is tried again after any."""


_EXPECTED_PODS = ExpectedPods()


def attempt(
    profile: Profile,
    pod: Pod,
    cluster: Cluster,
    rng: Random,
    *,
    within: Mask | None = None,
    may_preempt: bool = True,
) -> Node | Failure:
    """The pod's node, or why there is none. Raises `PluginError`.

    `within` narrows the choice to some of the nodes.
    """
    nodes = cluster.nodes
    if not len(nodes):
        return Failure("no nodes available to schedule pods")
    filters = Filters(profile, pod, cluster)
    if filters.refusal:
        plugin, message = filters.refusal
        return Failure(unavailable(len(nodes), message), frozenset((plugin,)))
    verdict = filters.judge()
    rows = candidates(profile, pod, cluster, verdict, within)
    if rows is not None:
        return nodes[any_of(rows, rng)]

    reasons, plugins, evictable = verdict.report(nodes.row_of(pod.nominated))
    message = unavailable(len(nodes), reasons)
    if not (may_preempt and profile.preempts):
        return Failure(message, frozenset(plugins))
    if within is not None:
        evictable = evictable & within
    if (reserved := reserved_of(profile)) and profile.victim_policy.any_eligible(pod, cluster):
        barred = evictable & reserved.bars_evictions(pod, verdict, within, cluster)
        if barred.any():
            evictable, plugins = evictable & ~barred, {*plugins, reserved}
    outcome = preempt(filters, evictable, profile.victim_policy, cluster, rng)
    if isinstance(outcome, Candidate) and _needs_room_of_uncreated(filters, outcome, cluster):
        waiting = f"{message} preemption: not while room is kept for a DaemonSet's next pod."
        return Failure(waiting, frozenset((*plugins, _EXPECTED_PODS)), tried_preemption=True)
    if isinstance(outcome, Candidate):
        return Failure(message, frozenset(plugins), outcome, tried_preemption=True)
    return Failure(
        f"{message} preemption: {outcome.message}",
        outcome.plugins.union(plugins),
        keeps_nomination=outcome.keeps_nomination,
        tried_preemption=True,
    )


def _needs_room_of_uncreated(filters: Filters, candidate: Candidate, cluster: Cluster) -> bool:
    """Whether the eviction may prove needless: a pod for which room is kept may never come."""
    rows = cluster.nominations.rows_of_uncreated(filters.pod) if cluster.nominations.pods else ()
    if not len(rows):
        return False
    fits_without = filters.judge_view(cluster.subset(np.asarray(rows)), None).feasible_count
    return bool(fits_without) or cluster.nodes.row_of(candidate.node_name) in rows


def candidates(
    profile: Profile, pod: Pod, cluster: Cluster, verdict: Verdict, within: Mask | None = None
) -> Rows | None:
    """The rows that the pod may end up on, whichever way a tie falls. None if it fits nowhere."""
    feasible = None if verdict.rejected is None else verdict.feasible
    if within is not None:
        feasible = verdict.feasible & within
    if feasible is not None and not np.count_nonzero(feasible):
        return None
    row = cluster.nodes.row_of(pod.nominated) if pod.nominated else None
    if row is not None and (feasible is None or feasible[row]):
        return np.array([row])
    if pod.template.gang and profile.honours_gangs:
        feasible = closest(pod, feasible, cluster)
    return best_rows(profile, pod, cluster.nodes, feasible)
