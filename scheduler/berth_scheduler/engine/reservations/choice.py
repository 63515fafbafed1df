"""Which room to reserve for a job: that which is nearest to free, and will come free."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from math import inf
from random import Random

import numpy as np
from msgspec import Struct

from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.gangs.stalled import survivors_for
from berth_scheduler.engine.gangs.topology import copies, needs_of, one_to_a_node
from berth_scheduler.engine.gangs.victims import Assignment, still_fit
from berth_scheduler.engine.preemption.allowances import ranks
from berth_scheduler.engine.reservations.reservation import Reservation
from berth_scheduler.engine.room import available, held_by, may_preempt
from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.tallies import Requested

_MOST_PODS_TAKEN_OUT = 2000
"""If the nearest nodes will not do, the trial empties further ones until it has taken this many."""


def will_end(pod: Template) -> bool:
    spec = pod.spec
    ends = pod.terminating or spec.restart_policy != "Always" or spec.active_deadline is not None
    return ends and not pod.mirror


class _Ending(Struct, frozen=True):
    requested: Requested

    def weight(self, pod: Template) -> float:
        return self.requested.weight(pod) if will_end(pod) else 0

    def index_keys(self) -> list[IndexKeys]:
        return self.requested.index_keys()


def _covering(short: dict[str, float], pods: list[Pod]) -> Iterator[Pod]:
    """The first of these pods that together hold what is `short`, which is counted down."""
    for pod in pods:
        if any(amount > 0 and held_by(pod, name) for name, amount in short.items()):
            for name in short:
                short[name] -= held_by(pod, name)
            yield pod


class RoomChoice:
    """Good until the cluster changes. Sums pick the nodes, and a trial with every rule has the say.

    A node's distance is the largest share of one of its resources that has yet to come free.
    """

    def __init__(
        self,
        demand: Demand,
        profiles: Mapping[str, Profile],
        stalled: Collection[str],
        cluster: Cluster,
    ) -> None:
        self._demand, self._profiles, self._cluster = demand, profiles, cluster
        # The members of a stalled gang do no work, so they end only if they are evicted.
        evictable = {pods[0].gang for pods in survivors_for(demand, stalled, cluster)}
        self._staying = {gang for gang in stalled if gang not in evictable}
        if demand.group:
            self._staying.add(demand.group.key)
        self._now: dict[str, Numbers] = {}
        for pod, _ in demand.shapes:
            self._now |= available(self._profile(pod), pod, cluster)
        self._later = {name: self._at_most(name) for name in self._now}
        self._usable = [self._usable_by(pod) for pod, _ in demand.shapes]
        self._wanted = {name: np.zeros(len(cluster.nodes)) for name in self._now}
        self.candidates = np.zeros(len(cluster.nodes), np.bool_)
        """The nodes that could take one of its most numerous pods, once pods have ended."""
        self.least_distance = self._pick() if self._now and len(cluster.nodes) else inf
        """No reservation is nearer than this. It is `inf` if too little will come free."""

    def distance(self, reservation: Reservation) -> float:
        """It is `inf` if some of that room can no longer be had."""
        nodes = self._cluster.nodes
        usable = np.logical_or.reduce(self._usable)
        rows = [nodes.row_of(name) for name in reservation.amounts]
        wanted = {name: reservation.column(name, nodes) for name in self._now}
        if any(row is None or not usable[row] for row in rows) or any(
            ((wanted[name] > self._later[name]) & (wanted[name] > 0)).any() for name in wanted
        ):
            return inf
        return float(self._distances(wanted, np.array(rows, np.intp)).sum())

    def places(self, rng: Random, promised: Collection[str]) -> list[tuple[Pod, str]]:
        """Where its pods would go once enough others have ended. Empty if none is found."""
        cluster = self._cluster
        with cluster.trial():
            for _ in self._take_pods_out():
                found = self._demand.place(
                    cluster, self._profiles, rng, may_preempt=False, promised=promised
                )
                if found.enough:
                    return [(pod, node.name) for pod, node, _ in found.assignments[: found.needed]]
        return []

    def still_serves(self, reservation: Reservation) -> bool:
        """Whether every rule would let its pods take their places once enough others have ended."""
        cluster, assignments = self._cluster, []
        with cluster.trial():
            for pod, name in reservation.places:
                if (row := cluster.nodes.row_of(name)) is None:
                    return False
                assignments.append(Assignment(cluster.pods[pod.key], cluster.nodes[row], []))
                for other in self._leaving(row):
                    cluster.delete(Kind.POD, other.key)
            return any(
                still_fit(assignments, self._profiles, cluster) for _ in self._take_pods_out()
            )

    def starts_now(self, rng: Random, promised: Collection[str]) -> bool:
        cluster, profiles = self._cluster, self._profiles
        return self._demand.place(
            cluster, profiles, rng, may_preempt=True, promised=promised
        ).enough

    def _profile(self, pod: Pod) -> Profile:
        return self._profiles[pod.spec.scheduler_name]

    def _needs(self, pod: Pod) -> Mapping[str, float]:
        return needs_of(self._profile(pod), pod)

    def _at_most(self, resource: str) -> Numbers:
        """What each node will have once all have ended that can be expected to."""
        cluster, nodes = self._cluster, self._cluster.nodes
        ending = nodes.tally(_Ending(Requested(resource))).copy()
        for pod in (p for gang in self._staying for p in cluster.gangs[gang].bound.values()):
            if will_end(pod.template) and (row := nodes.row_of(pod.node_name)) is not None:
                ending[row] -= held_by(pod, resource)
        return np.minimum(self._now[resource] + ending, nodes.allocatable(resource))

    def _usable_by(self, pod: Pod) -> Mask:
        usable = np.ones(len(self._cluster.nodes), np.bool_)
        try:
            verdict = Filters(self._profile(pod), pod, self._cluster).judge()
        except PluginError:
            return ~usable
        for _, rejection, _ in verdict.objections:
            # The pod that a member must be near may be another member.
            if not (self._demand.group and rejection.code == Code.POD_AFFINITY):
                usable &= ~rejection.mask | rejection.evictable
        return usable

    def _distances(self, wanted: Mapping[str, Numbers], rows: Rows) -> Numbers:
        return self._distances_at({name: column[rows] for name, column in wanted.items()}, rows)

    def _distances_at(self, wanted: Mapping[str, Numbers], rows: Rows) -> Numbers:
        distances, nodes = np.zeros(len(rows)), self._cluster.nodes
        for name, amounts in wanted.items():
            short = (amounts - self._now[name][rows]) * (amounts > 0)
            distances = np.maximum(distances, short / np.maximum(nodes.allocatable(name)[rows], 1))
        return distances

    def _pick(self) -> float:
        """Fill `_wanted`. The most numerous pods go first, since they decide the domain."""
        demand, counts, left = self._demand, [], self._demand.needed
        for _, count in demand.shapes:
            counts.append(min(count, left))
            left -= counts[-1]
        within: Mask | None = None
        for (pod, _), count, usable in reversed(
            [*zip(demand.shapes, counts, self._usable, strict=True)]
        ):
            if not (count and (needs := self._needs(pod))):
                continue
            most = 1 if one_to_a_node(pod) else count
            rows, costs = self._slots(needs, most * (usable if within is None else usable & within))
            if within is None:
                self.candidates[rows] = True
                within = self._nearest_domain(rows, costs, count)
                rows = rows[within[rows]]
            if len(rows) < count:
                return inf
            for name, amount in needs.items():
                np.add.at(self._wanted[name], rows[:count], amount)
        return float(self._distances(self._wanted, np.arange(len(self.candidates))).sum())

    def _slots(self, needs: Mapping[str, float], most: Rows) -> tuple[Rows, Numbers]:
        """A row for each such pod that its node could take, and what it adds to the distance.

        The nearest is first.
        """
        room = copies(needs, lambda name: self._later[name] - self._wanted[name])
        rows = np.repeat(np.arange(len(room)), np.minimum(room, most).astype(np.intp))
        earlier = ranks(rows)

        def with_pods(number: Rows) -> Numbers:
            wanted = {n: self._wanted[n][rows] + number * needs.get(n, 0) for n in self._wanted}
            return self._distances_at(wanted, rows)

        costs = with_pods(earlier + 1) - with_pods(earlier)
        order = np.argsort(costs.round(9), kind="stable")
        return rows[order], costs[order]

    def _nearest_domain(self, rows: Rows, costs: Numbers, count: int) -> Mask:
        group, nodes = self._demand.group, self._cluster.nodes
        if not (group and group.required_topology and len(rows)):
            return np.ones(len(nodes), np.bool_)
        codes = nodes.domains(group.required_topology[0]).codes
        order = np.argsort(codes[rows], kind="stable")
        taken = order[ranks(codes[rows][order]) < count]
        totals = np.bincount(codes[rows[taken]], costs[taken])
        mask: Mask = (
            codes == np.where(np.bincount(codes[rows[taken]]) < count, inf, totals).argmin()
        )
        return mask

    def _take_pods_out(self) -> Iterator[None]:
        """First just enough for the picked room, then all on ever more of the nearest nodes."""
        cluster, nodes = self._cluster, self._cluster.nodes
        picked = np.flatnonzero(self._wanted["pods"])
        free = {name: nodes.free(name) for name in self._wanted}
        for row in picked.tolist():
            short = {n: c[row] - free[n][row] for n, c in self._wanted.items() if c[row]}
            for pod in _covering(short, self._leaving(row)):
                cluster.delete(Kind.POD, pod.key)
        yield
        rows = np.flatnonzero(np.logical_or.reduce(self._usable))
        needs = self._needs(self._demand.shapes[-1][0])
        distances = self._distances_at({n: np.full(len(rows), a) for n, a in needs.items()}, rows)
        nearest = rows[np.lexsort((distances, self._wanted["pods"][rows] == 0))].tolist()
        taken, size = 0, len(picked)
        while nearest and taken < _MOST_PODS_TAKEN_OUT:
            pods = [pod for row in nearest[:size] for pod in self._leaving(row)]
            for pod in pods:
                cluster.delete(Kind.POD, pod.key)
            if pods:
                yield
            nearest, taken, size = nearest[size:], taken + len(pods), 2 * size

    def _leaving(self, row: int) -> list[Pod]:
        """The node's pods that the job could preempt, and then those that will end."""
        example = self._demand.shapes[-1][0]
        profile = self._profile(example)
        preempts = may_preempt(profile, example, self._cluster)
        pods = self._cluster.nodes[row].pods
        victims = [
            pod
            for pod in pods
            if preempts and not pod.template.mirror and (not pod.gang or pod.gang != example.gang)
            if profile.victim_policy.allows(example, pod.template)
        ]
        ending = [pod for pod in pods if will_end(pod.template) and pod.gang not in self._staying]
        return list({pod.key: pod for pod in victims + ending}.values())


def _seconds_left(pod: Pod, now: float) -> float:
    if pod.terminating or pod.spec.active_deadline is None:
        return 0.0
    return min(pod.start_time - now, 0) + pod.spec.active_deadline


def pods_in_the_way(reservation: Reservation, cluster: Cluster, now: float) -> Iterator[Pod]:
    """Enough pods to free the room, of those that may end soonest."""
    nodes = cluster.nodes
    free = {name: nodes.free(name) for name in set().union(*reservation.amounts.values())}
    for node_name, amounts in reservation.amounts.items():
        if (row := nodes.row_of(node_name)) is not None:
            short = {name: amount - free[name][row] for name, amount in amounts.items()}
            ending = [
                p for p in nodes[row].pods if will_end(p.template) and p.gang != reservation.job.key
            ]
            yield from _covering(short, sorted(ending, key=lambda pod: _seconds_left(pod, now)))


def seconds_until_free(
    in_the_way: Iterable[Pod], clock: Callable[[], float]
) -> Callable[[], float]:
    """The soonest that their room can be expected, if pods that have a deadline run until then.

    `clock` is the API server's. A pod without a deadline may end at any moment.
    """
    now = clock()
    # A deadline runs down only once its pod has started, so the longest of each kind is kept.
    ordered = sorted(in_the_way, key=lambda pod: _seconds_left(pod, now))
    longest = {pod.start_time <= now: pod for pod in ordered}.values()
    return lambda: max((_seconds_left(pod, clock()) for pod in longest), default=0.0)
