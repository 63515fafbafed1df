"""Finds the node where evictions hurt least, trying all nodes at once. A policy says who may go."""

from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import numpy as np

from berth_scheduler.engine.filtering import Filters, nominated_ahead, unavailable
from berth_scheduler.engine.preemption.allowances import disruption_allowances, ranks
from berth_scheduler.engine.preemption.gang_costs import GangCosts, rest_of_whole_gangs
from berth_scheduler.engine.scoring import any_of
from berth_scheduler.framework.contract import Plugin
from berth_scheduler.framework.victim_policy import VictimPolicy, VictimSets
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.ranking import Ranking
from berth_scheduler.state.view import PodDelta, View

_NO_VICTIMS = "No preemption victims found for incoming pod"
_NOT_HELPFUL = "Preemption is not helpful for scheduling"


class Candidate(NamedTuple):
    node_name: str
    victims: list[Pod]
    """Most important first."""
    runners_up: Iterator[tuple[str, list[Pod]]]
    """The other nodes, with their victims, that lost only on start time or by chance."""


class NoCandidate(NamedTuple):
    message: str
    plugins: frozenset[Plugin] = frozenset()
    """Those that objected even with all lower-priority pods gone."""
    keeps_nomination: bool = False


class _Evictable:
    """The eligible pods on some nodes, as flat arrays: by node, most important first."""

    def __init__(self, ranking: Ranking, rows: Rows, lower: Mask) -> None:
        self._ranking = ranking
        self.rows = rows
        self.positions, self._columns = np.nonzero(lower)
        self._cells = rows[self.positions] * lower.shape[1] + self._columns
        self.ids = ranking.template_ids.take(self._cells)

    def pod(self, place: int) -> Pod:
        return self._ranking.pods[int(self.rows[self.positions[place]])][int(self._columns[place])]

    def place_of(self, pod: Pod, row: int | None) -> int | None:
        position = np.flatnonzero(self.rows == row)
        places = range(*np.searchsorted(self.positions, [*position, *position + 1] or [0, 0]))
        return next((place for place in places if self.pod(place).key == pod.key), None)

    def delta(self, step: int, places: Rows) -> PodDelta:
        return PodDelta(
            step, self.positions[places], self.ids[places], lambda i: self.pod(places[i])
        )

    def priorities(self, places: Rows) -> Numbers:
        priorities: Numbers = self._ranking.priorities.take(self._cells[places])
        return priorities

    def gang_costs(self, cluster: Cluster) -> GangCosts | None:
        """None if no pod here is in a gang."""
        if cluster.gangs and (gangs := self._ranking.gangs.take(self._cells)).any():
            return GangCosts(self.positions, gangs, self.pod, cluster)
        return None

    def start_times(self, places: Rows) -> Numbers:
        times: Numbers = self._ranking.start_times.take(self._cells[places])
        return times


def awaits_victims(pod: Pod, cluster: Cluster) -> bool:
    """Whether room is already being made for the pod on its nominated node."""
    return cluster.node(pod.nominated) is not None and any(
        _makes_way(other, pod) for other in cluster.pods_on(pod.nominated)
    )


def _makes_way(other: Pod, pod: Pod) -> bool:
    if other.preempted and other.priority < pod.priority:
        return True
    # A stalled gang is evicted for equal priority too. After a restart, its pods are known only as
    # terminating, since the Eviction API does not say who asked.
    evicted = other.preempted or (other.terminating and not pod.nomination_decided)
    return evicted and other.gang not in ("", pod.gang) and other.priority <= pod.priority


def preempt(
    filters: Filters, evictable: Mask, policy: VictimPolicy, cluster: Cluster, rng: Random
) -> Candidate | NoCandidate:
    """`evictable` has the nodes that were rejected for a reason that evictions could cure."""
    pod = filters.pod
    if not pod.spec.may_preempt:
        return NoCandidate("not eligible due to preemptionPolicy=Never.", keeps_nomination=True)
    nominated_row = cluster.nodes.row_of(pod.nominated)
    if nominated_row is not None and evictable[nominated_row] and awaits_victims(pod, cluster):
        message = "not eligible due to a terminating pod on the nominated node."
        return NoCandidate(message, keeps_nomination=True)

    rows = np.flatnonzero(evictable)
    reasons = Counter({_NOT_HELPFUL: len(evictable) - len(rows), _NO_VICTIMS: len(rows)})
    if not len(rows) or not policy.any_eligible(pod, cluster):
        return NoCandidate(unavailable(len(evictable), reasons))
    ranking = cluster.ranking()
    lower = policy.eligible(pod, rows, cluster)
    for gang in _untouchable_gangs(pod, policy, cluster):
        lower &= ranking.gangs[rows] != hash(gang)
    some = lower.any(axis=1)
    reasons[_NO_VICTIMS] -= int(np.count_nonzero(some))
    if not some.any():
        return NoCandidate(unavailable(len(evictable), reasons))

    lower_pods = _Evictable(ranking, rows[some], lower[some])
    emptied = View(
        cluster.subset(lower_pods.rows), lower_pods.delta(-1, np.arange(len(lower_pods.ids)))
    )
    nominated = nominated_ahead(pod, cluster, lower_pods.rows)
    verdict = filters.judge_view(emptied, nominated)
    if verdict.feasible_count:
        places = np.flatnonzero(verdict.feasible[lower_pods.positions])
        over_budget, gangs = _over_budget(lower_pods, cluster), lower_pods.gang_costs(cluster)
        places = _in_order_of_return(lower_pods, places, over_budget, gangs)
        victims = _victims(lower_pods, places, filters, emptied, nominated)
        if len(victims):
            sets = VictimSets(
                np.flatnonzero(np.diff(lower_pods.positions[victims], prepend=-1)),
                lower_pods.priorities(victims),
                over_budget[victims],
                gangs.pods_stopped(victims) if gangs else np.ones(len(victims)),
            )
            return _choose(lower_pods, victims, sets, policy, cluster, rng)
    report = verdict.report()
    message = unavailable(len(evictable), reasons + report.reasons)
    return NoCandidate(message, frozenset(report.plugins))


def _untouchable_gangs(pod: Pod, policy: VictimPolicy, cluster: Cluster) -> Iterator[str]:
    """Its own, and those that may only be evicted whole and have a member that may not be."""
    if pod.gang:
        yield pod.gang
    for gang in cluster.objects.of(Kind.UPSTREAM_POD_GROUP).all:
        members = cluster.gangs.get(gang)
        whole = members and cluster.objects.pod_groups.all[gang].disrupted_whole
        if (
            members
            and whole
            and not all(policy.allows(pod, m.template) for m in members.bound.values())
        ):
            yield gang


def _over_budget(lower_pods: _Evictable, cluster: Cluster) -> Mask:
    budgets, counted = disruption_allowances(cluster)
    exempt = [
        (place, number)
        for pod, number in counted
        if (place := lower_pods.place_of(pod, cluster.nodes.row_of(pod.node_name))) is not None
    ]
    return budgets.exceeded(lower_pods.positions, lower_pods.ids, exempt)


def _in_order_of_return(
    lower_pods: _Evictable, places: Rows, over_budget: Mask, gangs: GangCosts | None
) -> Rows:
    """By node, with the pods whose loss would cost most first: they get first chance to stay."""
    if not (gangs or over_budget.any()):
        return places
    keys = [-lower_pods.priorities(places), ~over_budget[places], lower_pods.positions[places]]
    return places[np.lexsort([-gangs.each_alone()[places], *keys] if gangs else keys)]


def _victims(
    lower_pods: _Evictable,
    places: Rows,
    filters: Filters,
    view: Nodes,
    nominated: PodDelta | None,
) -> Rows:
    """Put pods back, the k-th of every node at once. Those that leave no room are the victims."""
    turns = ranks(lower_pods.positions[places]).astype(
        np.uint16
    )  # Small integers sort in linear time.
    rounds = np.split(places[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1])
    victim = np.zeros(len(lower_pods.ids), np.bool_)
    for returning in rounds:
        trial = View(view, lower_pods.delta(1, returning))
        rejected = filters.judge_view(trial, nominated).rejected
        lost = None if rejected is None else rejected[lower_pods.positions[returning]]
        if lost is None or not lost.any():
            view = trial
        else:
            victim[returning[lost]] = True
            view = View(view, lower_pods.delta(1, returning[~lost]))
    return np.flatnonzero(victim)


def _choose(
    lower_pods: _Evictable,
    victims: Rows,
    sets: VictimSets,
    policy: VictimPolicy,
    cluster: Cluster,
    rng: Random,
) -> Candidate:
    positions, firsts = lower_pods.positions[victims], sets.firsts
    best = np.arange(len(firsts))
    for cost in policy.costs(sets):
        best = best[cost[best] == cost[best].min()]
    started = lower_pods.start_times(victims[firsts[best]])
    latest = best[started == started.max()]
    chosen = any_of(latest, rng)
    ends = np.append(firsts[1:], len(victims))

    def on(candidate: int) -> tuple[str, list[Pod]]:
        name = cluster.nodes[lower_pods.rows[positions[firsts[candidate]]]].name
        pods = [lower_pods.pod(place) for place in victims[firsts[candidate] : ends[candidate]]]
        return name, pods + rest_of_whole_gangs(pods, cluster)

    def runners_up() -> Iterator[tuple[str, list[Pod]]]:
        yield from (on(i) for i in best[np.argsort(-started, kind="stable")] if i != chosen)

    return Candidate(*on(chosen), runners_up())
