"""The search for a gang's nodes: a few strategies, each played in a trial."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.gangs.min_resources import shortfall
from berth_scheduler.engine.gangs.victims import Assignment, fits, spare_victims, still_fit
from berth_scheduler.engine.placing import Placement, place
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
"""No further strategy is begun after this many attempts."""


class GangPlacement(NamedTuple):
    needed: int
    """How many members must get a node at once."""
    assignments: list[Assignment]
    failures: dict[str, Failure | PluginError]
    """By pod key, for each member that got no node."""
    objection: str = ""
    """Why the gang cannot start, although enough members have a node."""

    @property
    def enough(self) -> bool:
        return len(self.assignments) >= self.needed and not self.objection

    @property
    def victims(self) -> list[Pod]:
        return [victim for assignment in self.assignments for victim in assignment.victims]


class _Strategy(NamedTuple):
    preempts: bool
    best_fit: bool
    """Take the node with the least room to spare, whatever the scores."""
    confined: frozenset[str] = frozenset()
    """The keys of the members that may use only the nodes of `domain`."""
    domain: Mask | None = None


class GangPlacer:
    """Good for one search. Use it through `place_gang`."""

    def __init__(
        self,
        gang: str,
        members: Sequence[Pod],
        needed: int,
        promised: Collection[str],
        profiles: Mapping[str, Profile],
        cluster: Cluster,
        rng: Random,
    ) -> None:
        self._gang = gang
        self._needed = needed
        self._promised = promised
        self._profiles = profiles
        self._cluster = cluster
        self._rng = rng
        self._attempts = 0
        self._placements: dict[str, Placement] = {}
        """By pod key, those of the present trial."""
        self._runners_up: tuple[Spec, Iterator[tuple[str, list[Pod]]]] | None = None
        """The nodes, with their victims, that cost as little as the last preempting member's."""
        specs = {pod.spec: pod for pod in members}
        self._varied = len(specs) > 1
        rank = {spec: self._places(pod) for spec, pod in specs.items()} if self._varied else {}
        # The members with the fewest places go first, or a small one could take a large one's room.
        self._members = sorted(members, key=lambda pod: rank.get(pod.spec, ()))

    def search(self, may_preempt: bool) -> GangPlacement:
        """The first placement that is enough or, if none is, the largest one without victims."""
        best: GangPlacement | None = None
        for preempts in (False, True) if may_preempt and self._outranks_some() else (False,):
            self._attempts = 0
            for strategy in self._strategies(preempts):
                found = self._try(strategy)
                if found.enough:
                    return found
                if best is None or (
                    not preempts and len(found.assignments) > len(best.assignments)
                ):
                    best = found
                elif preempts:
                    best.failures.update(
                        (key, _with_plugins_of(best.failures[key], failure))
                        for key, failure in found.failures.items()
                        if key in best.failures
                    )
                if self._attempts > MAX_RETRY_ATTEMPTS:
                    break
        assert best
        return best

    def _profile(self, pod: Pod) -> Profile:
        return self._profiles[pod.spec.scheduler_name]

    def _outranks_some(self) -> bool:
        lowest = min(self._cluster.pod_index.priorities, default=2**31)
        return any(pod.priority > lowest and pod.spec.may_preempt for pod in self._members)

    def _feasible(self, pod: Pod) -> Mask:
        try:
            return Filters(self._profile(pod), pod, self._cluster).judge().feasible
        except PluginError:  # The member's own attempt reports the error.
            return np.zeros(len(self._cluster.nodes), np.bool_)

    def _copies(self, pod: Pod, room: Callable[[str], Numbers]) -> Numbers:
        """How many such pods each node has the resources for, as a fraction."""
        shares = [room(name) / amount for name, amount in {"pods": 1, **pod.requests}.items()]
        return np.maximum(np.minimum.reduce(shares), 0)  # type: ignore[no-any-return]

    def _places(self, pod: Pod) -> tuple[float, ...]:
        """How many such pods the feasible nodes can take. The second number breaks ties."""
        copies = self._copies(pod, self._cluster.nodes.free)
        return float(np.floor(copies)[self._feasible(pod)].sum()), float(copies.sum())

    def _strategies(self, preempts: bool) -> Iterator[_Strategy]:
        fittings = (False, True) if self._varied and not preempts else (False,)
        yield from (_Strategy(preempts, best_fit) for best_fit in fittings)
        nodes = self._cluster.nodes
        terms = {term for pod in self._members for term in pod.spec.pod_rules.affinity}
        mutual = [term for term in terms if any(term.selects(p.labels) for p in self._members)]
        if not mutual or not len(nodes):
            return
        # With affinity to each other, all members follow the first into its rack or zone, which
        # may be too small. So try each domain of the narrowest key, the roomiest first.
        key = max(
            sorted(t.topology_key for t in mutual), key=lambda k: len(nodes.domains(k).values)
        )
        mutual = [term for term in mutual if term.topology_key == key]
        confined = [
            pod
            for pod in self._members
            if any(t.selects(pod.labels) or t in pod.spec.pod_rules.affinity for t in mutual)
        ]
        copies = np.floor(self._copies(confined[0], nodes.allocatable if preempts else nodes.free))
        if not preempts and (feasible := self._feasible(confined[0])).any():
            copies *= feasible
        codes = nodes.domains(key).codes.copy()
        room = np.bincount(codes, copies * (codes != 0))
        keys = frozenset(pod.key for pod in confined)
        for code in np.argsort(-room, kind="stable")[: min(MAX_DOMAINS, np.count_nonzero(room))]:
            yield from (_Strategy(preempts, best_fit, keys, codes == code) for best_fit in fittings)

    def _try(self, strategy: _Strategy) -> GangPlacement:
        profiles, cluster = self._profiles, self._cluster
        with cluster.trial():
            found = self._assign_all(strategy)
            if not found.enough:
                return found
            fewer = found.assignments
            if sum(bool(assignment.victims) for assignment in fewer) > 1:
                fewer = spare_victims(fewer, self._placements, profiles, cluster, self._rng)
            if objection := shortfall(self._gang, self._members, self._promised, cluster):
                return found._replace(objection=objection)
        if not found.victims:
            return found
        if fewer != found.assignments and still_fit(fewer, profiles, cluster):
            return found._replace(assignments=fewer)
        # Affinity and spread are the only rules that an eviction can break, since only they can
        # be met by another pod's presence.
        reliant = any(pod.spec.pod_rules.affinity or pod.spec.spread for pod in self._members)
        if reliant and not still_fit(found.assignments, profiles, cluster):
            return found._replace(objection="a member depends on a pod that another would evict")
        return found

    def _assign_all(self, strategy: _Strategy) -> GangPlacement:
        found = GangPlacement(self._needed, [], {})
        self._runners_up = None
        self._placements.clear()
        waiting = self._members
        # A member may need another member beside it. So those that fail get another round, for as
        # long as each round places someone.
        while waiting:
            placed = len(found.assignments)
            self._assign_each(waiting, strategy, found)
            if len(found.assignments) == placed:
                break
            waiting = [pod for pod in waiting if pod.key in found.failures]
        return found

    def _assign_each(self, pods: list[Pod], strategy: _Strategy, found: GangPlacement) -> None:
        found.failures.clear()
        known: dict[Hashable, Failure] = {}  # The failures since the last member was placed.
        for pod in pods:
            # Once too many have failed, the gang cannot start and only the count of those that fit
            # is wanted. Members that differ only in labels may then share a failure.
            hopeless = len(found.failures) > len(self._members) - self._needed
            shares = self._profile(pod).repeatable and not pod.nominated
            result: Assignment | Failure | PluginError | None = (
                known.get(_likeness(pod) if hopeless else pod.template) if shares else None
            )
            result = result or self._assign(pod, strategy, len(found.assignments) < self._needed)
            if isinstance(result, Assignment):
                found.assignments.append(result)
                known.clear()
                continue
            found.failures[pod.key] = result
            if isinstance(result, Failure):
                known[pod.template] = known[_likeness(pod)] = result

    def _assign(
        self, pod: Pod, strategy: _Strategy, below_minimum: bool
    ) -> Assignment | Failure | PluginError:
        profile, cluster = self._profile(pod), self._cluster
        within = strategy.domain if pod.key in strategy.confined else None
        self._attempts += 1
        victims: list[Pod] = []
        try:
            if strategy.best_fit:
                within = self._tightest(pod, within)
            result = attempt(profile, pod, cluster, self._rng, within=within, may_preempt=False)
            if isinstance(result, Failure) and strategy.preempts and below_minimum:
                result, victims = self._preempt(pod, within)
            if isinstance(result, Failure):
                return result
            self._placements[pod.key] = place(profile, pod, result, cluster)
        except PluginError as error:
            # These victims will not be evicted after all, so later members must not get their room.
            for victim in victims:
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

    def _preempt(self, pod: Pod, within: Mask | None) -> tuple[Node | Failure, list[Pod]]:
        cluster = self._cluster
        if not (choice := self._next_runner_up(pod)):
            result = attempt(self._profile(pod), pod, cluster, self._rng, within=within)
            if not (isinstance(result, Failure) and (eviction := result.eviction)):
                return result, []
            choice = eviction.node_name, eviction.victims
            self._runners_up = pod.spec, eviction.runners_up
        node_name, victims = choice
        for victim in victims:
            self._evict(victim)
        node = cluster.node(node_name)
        assert node
        return node, victims

    def _next_runner_up(self, pod: Pod) -> tuple[str, list[Pod]] | None:
        """Reuse the last member's search for victims. One for each member would take seconds."""
        cluster = self._cluster
        spec, choices = self._runners_up or (None, iter(()))
        if spec is pod.spec and (choice := next(choices, None)):
            with cluster.trial():
                for victim in choice[1]:
                    cluster.delete(Kind.POD, victim.key)
                if fits(self._profile(pod), pod, choice[0], cluster):
                    return choice
        self._runners_up = None
        return None

    def _evict(self, victim: Pod) -> None:
        """The runners-up are dropped when this eviction makes their victims cost more."""
        cluster, objects = self._cluster, self._cluster.objects
        cluster.delete(Kind.POD, victim.key)
        for budget in objects.selecting(objects.budgets, victim.namespace, victim.labels):
            cluster.put_record(Kind.BUDGET, replace(budget, allowed=budget.allowed - 1))
            if budget.allowed == 1:
                self._runners_up = None
        if victim.gang:
            self._runners_up = None


def _likeness(pod: Pod) -> Hashable:
    """The spec, and whether the pod matches its own affinity, which lets it start anywhere."""
    terms = pod.spec.pod_rules.affinity
    return (pod.spec, all(term.selects(pod.labels) for term in terms)) if terms else pod.spec


def _with_plugins_of(
    failure: Failure | PluginError, preempting: Failure | PluginError
) -> Failure | PluginError:
    """The gang must also be woken by a change to a plugin that objected only with victims gone."""
    if isinstance(failure, Failure) and isinstance(preempting, Failure):
        return failure._replace(plugins=failure.plugins | preempting.plugins)
    return failure
