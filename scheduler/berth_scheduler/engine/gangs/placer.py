"""Tries to seat a whole gang in a trial. It changes nothing."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.gangs.victims import Assignment, Reprieve, fits, still_fit
from berth_scheduler.engine.placing import place
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod, Spec
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.cluster import Cluster

MAX_DOMAINS = 32
"""The most racks, zones or the like to try for members that must stay together."""
MAX_RETRY_ATTEMPTS = 3000
"""No further arrangement is begun after this many placements were tried."""


class GangPlacement(NamedTuple):
    seats: list[Assignment]
    failures: dict[str, Failure | PluginError]
    """By pod key, for each member without a seat."""
    objection: str = ""
    """Why these seats will not do, although there are enough."""


class _Arrangement(NamedTuple):
    evicting: bool
    tight: bool
    """Take the node with the least room to spare, whatever the scores."""
    confined: frozenset[str] = frozenset()
    domain: Mask | None = None


class GangPlacer:
    """`objection` is asked inside the trial, once enough members are seated."""

    def __init__(
        self,
        profiles: Mapping[str, Profile],
        members: list[Pod],
        needed: int,
        cluster: Cluster,
        rng: Random,
        objection: Callable[[], str] = lambda: "",
    ) -> None:
        self._profiles = profiles
        self._needed = needed
        self._cluster = cluster
        self._rng = rng
        self._objection = objection
        self._attempts = 0
        self._shortlist: tuple[Spec, Iterator[tuple[str, list[Pod]]]] | None = None
        specs = {pod.spec: pod for pod in members}
        self._varied = len(specs) > 1
        rank = {spec: self._difficulty(pod) for spec, pod in specs.items()} if self._varied else {}
        self._members = sorted(members, key=lambda pod: rank.get(pod.spec, ()))

    def seat(self, may_preempt: bool) -> GangPlacement:
        """The first arrangement that will do or, if none will, the best one without evictions."""
        best: GangPlacement | None = None
        for evicting in (False, True) if may_preempt and self._outranks_some() else (False,):
            self._attempts = 0
            for arrangement in self._arrangements(evicting):
                seating = self._try(arrangement)
                if self.suffices(seating):
                    return seating
                if best is None or (not evicting and len(seating.seats) > len(best.seats)):
                    best = seating
                elif evicting:
                    best.failures.update(
                        (key, _joined(best.failures[key], failure))
                        for key, failure in seating.failures.items()
                        if key in best.failures
                    )
                if self._attempts > MAX_RETRY_ATTEMPTS:
                    break
        assert best
        return best

    def suffices(self, seating: GangPlacement) -> bool:
        return len(seating.seats) >= self._needed and not seating.objection

    def _profile(self, pod: Pod) -> Profile:
        return self._profiles[pod.spec.scheduler_name]

    def _outranks_some(self) -> bool:
        lowest = min(self._cluster.pod_index.priorities, default=2**31)
        return any(pod.priority > lowest and pod.spec.may_preempt for pod in self._members)

    def _feasible(self, pod: Pod) -> Mask:
        try:
            return Filters(self._profile(pod), pod, self._cluster).judge().feasible
        except PluginError:  # Its own attempt will report it.
            return np.zeros(len(self._cluster.nodes), np.bool_)

    def _copies(self, pod: Pod, room: Callable[[str], Numbers]) -> Numbers:
        """How many such pods each node has the resources for, as a fraction."""
        shares = [room(name) / amount for name, amount in {"pods": 1, **pod.requests}.items()]
        return np.maximum(np.minimum.reduce(shares), 0)  # type: ignore[no-any-return]

    def _difficulty(self, pod: Pod) -> tuple[float, ...]:
        """Those with the fewest places go first, lest a small member take a large one's room."""
        copies = self._copies(pod, self._cluster.nodes.free)
        return float(np.floor(copies)[self._feasible(pod)].sum()), float(copies.sum())

    def _arrangements(self, evicting: bool) -> Iterator[_Arrangement]:
        manners = (False, True) if self._varied and not evicting else (False,)
        yield from (_Arrangement(evicting, tight) for tight in manners)

        nodes = self._cluster.nodes
        terms = {term for pod in self._members for term in pod.spec.pod_rules.affinity}
        mutual = [term for term in terms if any(term.selects(p.labels) for p in self._members)]
        if not mutual or not len(nodes):
            return
        # The first member's node settles the domain for all, so try the roomiest ones in turn.
        key = max(
            sorted(t.topology_key for t in mutual), key=lambda k: len(nodes.domains(k).values)
        )
        mutual = [term for term in mutual if term.topology_key == key]
        confined = [
            pod
            for pod in self._members
            if any(t.selects(pod.labels) or t in pod.spec.pod_rules.affinity for t in mutual)
        ]
        copies = np.floor(self._copies(confined[0], nodes.allocatable if evicting else nodes.free))
        if not evicting and (feasible := self._feasible(confined[0])).any():
            copies *= feasible
        codes = nodes.domains(key).codes.copy()
        room = np.bincount(codes, copies * (codes != 0))
        keys = frozenset(pod.key for pod in confined)
        for code in np.argsort(-room, kind="stable")[: min(MAX_DOMAINS, np.count_nonzero(room))]:
            yield from (_Arrangement(evicting, tight, keys, codes == code) for tight in manners)

    def _try(self, arrangement: _Arrangement) -> GangPlacement:
        seats: list[Assignment] = []
        failures: dict[str, Failure | PluginError] = {}
        waiting = self._members
        self._shortlist = None
        with self._cluster.trial():
            while waiting:  # A member may need another beside it, so go round while that helps.
                failures.clear()
                known: dict[Hashable, Failure] = {}
                seated = len(seats)
                for pod in waiting:
                    # Once the gang is lost only the count matters, and its sort tells enough.
                    lost = len(failures) > len(self._members) - self._needed
                    shares = self._profile(pod).repeatable and not pod.nominated
                    result: Assignment | Failure | PluginError | None = (
                        known.get(_sort_of(pod) if lost else pod.template) if shares else None
                    )
                    result = result or self._seat_one(pod, arrangement, len(seats) < self._needed)
                    if isinstance(result, Assignment):
                        seats.append(result)
                        known.clear()
                        continue
                    failures[pod.key] = result
                    if isinstance(result, Failure):
                        known[pod.template] = known[_sort_of(pod)] = result
                waiting = [pod for pod in waiting if pod.key in failures] * (len(seats) > seated)
            if len(seats) < self._needed:
                return GangPlacement(seats, failures)
            lean = seats
            if sum(bool(seat.victims) for seat in seats) > 1:
                lean = Reprieve(self._profiles, self._cluster, self._rng).of(seats)
            objection = self._objection()
        if objection or not any(seat.victims for seat in seats):
            return GangPlacement(seats, failures, objection)
        if lean != seats and still_fit(lean, self._profiles, self._cluster):
            return GangPlacement(lean, failures)
        # Only these rules can be met by a pod's presence, and so be broken by its eviction.
        reliant = any(pod.spec.pod_rules.affinity or pod.spec.spread for pod in self._members)
        if reliant and not still_fit(seats, self._profiles, self._cluster):
            objection = "a member depends on a pod that another would evict"
        return GangPlacement(seats, failures, objection)

    def _seat_one(
        self, pod: Pod, arrangement: _Arrangement, essential: bool
    ) -> Assignment | Failure | PluginError:
        profile, cluster = self._profile(pod), self._cluster
        within = arrangement.domain if pod.key in arrangement.confined else None
        self._attempts += 1
        victims: list[Pod] = []
        try:
            if arrangement.tight:
                within = self._tightest(pod, within)
            result = attempt(profile, pod, cluster, self._rng, within=within, may_preempt=False)
            if isinstance(result, Failure) and arrangement.evicting and essential:
                result, victims = self._make_room(pod, within)
            if isinstance(result, Failure):
                return result
            place(profile, pod, result, cluster)
        except PluginError as error:
            for victim in victims:  # Or the next member would take room that nobody frees.
                cluster.put_pod(victim)
            return error
        return Assignment(pod, result, victims)

    def _tightest(self, pod: Pod, within: Mask | None) -> Mask | None:
        feasible = self._feasible(pod) if within is None else self._feasible(pod) & within
        if not feasible.any():
            return within
        copies = self._copies(pod, self._cluster.nodes.free)
        mask: Mask = feasible & (copies == copies[feasible].min())
        return mask

    def _make_room(self, pod: Pod, within: Mask | None) -> tuple[Node | Failure, list[Pod]]:
        cluster = self._cluster
        if not (choice := self._shortlisted(pod)):
            result = attempt(self._profile(pod), pod, cluster, self._rng, within=within)
            if not (isinstance(result, Failure) and (eviction := result.eviction)):
                return result, []
            choice = eviction.node_name, eviction.victims
            self._shortlist = pod.spec, eviction.equals
        node_name, victims = choice
        for victim in victims:
            self._evict(victim)
        node = cluster.node(node_name)
        assert node
        return node, victims

    def _shortlisted(self, pod: Pod) -> tuple[str, list[Pod]] | None:
        """A node that was as cheap for the last member: a search for each would take seconds."""
        cluster = self._cluster
        spec, choices = self._shortlist or (None, iter(()))
        if spec is pod.spec and (choice := next(choices, None)):
            with cluster.trial():
                for victim in choice[1]:
                    cluster.delete(Kind.POD, victim.key)
                if fits(self._profile(pod), pod, choice[0], cluster):
                    return choice
        self._shortlist = None
        return None

    def _evict(self, victim: Pod) -> None:
        cluster, objects = self._cluster, self._cluster.objects
        cluster.delete(Kind.POD, victim.key)
        for budget in objects.selecting(objects.budgets, victim.namespace, victim.labels):
            cluster.put_record(Kind.BUDGET, replace(budget, allowed=budget.allowed - 1))
            if budget.allowed == 1:  # What was as cheap may now breach it.
                self._shortlist = None
        if victim.gang:
            self._shortlist = None


def _sort_of(pod: Pod) -> Hashable:
    """A pod that its own affinity selects may go first, where others of its spec may not."""
    terms = pod.spec.pod_rules.affinity
    return (pod.spec, all(term.selects(pod.labels) for term in terms)) if terms else pod.spec


def _joined(one: Failure | PluginError, other: Failure | PluginError) -> Failure | PluginError:
    """Curing what stopped preemption is a reason to try again too."""
    if isinstance(one, Failure) and isinstance(other, Failure):
        return one._replace(plugins=one.plugins | other.plugins)
    return one
