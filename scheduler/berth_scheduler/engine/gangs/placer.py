"""The search for a gang's nodes: a few strategies, each played in a trial."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.gangs.min_resources import shortfall, uncovered
from berth_scheduler.engine.gangs.roles import Roles
from berth_scheduler.engine.gangs.topology import (
    DomainRoom,
    copies,
    levels,
    mutual_affinity,
    occupied,
)
from berth_scheduler.engine.gangs.victims import (
    Assignment,
    fits,
    spare_victims,
    still_fit,
    victims_cost,
)
from berth_scheduler.engine.placing import Placement, place
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod, Spec
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.cluster import Cluster

MAX_RETRY_ATTEMPTS = 3000
"""After this many attempts at one level, only its last resorts are tried."""
MAX_COMPARING_ATTEMPTS = 256
"""After this many, a level that has given a placement is not searched for cheaper victims."""


def too_few(group: PodGroup) -> str:
    return f"fewer than its minMember of {group.min_member} pods are ready to schedule"


class GangPlacement(NamedTuple):
    needed: int
    """How many members must get a node at once."""
    assignments: list[Assignment]
    failures: dict[str, Failure | PluginError]
    """By pod key, for each member that got no node."""
    objection: str = ""
    """Why the gang cannot start, whatever the number of members that have a node."""

    @property
    def enough(self) -> bool:
        return len(self.assignments) >= self.needed and not self.objection

    @property
    def victims(self) -> list[Pod]:
        return [victim for assignment in self.assignments for victim in assignment.victims]

    def why_not(self, group: PodGroup) -> str:
        """For a placement that is not enough."""
        if self.objection or not self.failures:
            return self.objection or too_few(group)
        fit = group.min_member - self.needed + len(self.assignments)
        failure = next(iter(self.failures.values()))
        cause = failure.message if isinstance(failure, Failure) else str(failure)
        return f"{fit} of {group.min_member} fit. For the next, {cause}"

    def with_victims(self, more: Sequence[Pod]) -> "GangPlacement":
        if not more:
            return self
        first, *rest = self.assignments
        return self._replace(assignments=[first._replace(victims=[*first.victims, *more]), *rest])


class _Strategy(NamedTuple):
    preempts: bool
    best_fit: bool
    """Take the node with the least room to spare, whatever the scores."""
    domain: Mask | None = None
    """The nodes that members may use."""
    confined: frozenset[str] = frozenset()
    """The keys of the members that have affinity to each other, and may use only `inner`."""
    inner: Mask | None = None
    last_resort: bool = False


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
        self._group = group = cluster.objects.pod_groups.all[gang]
        self._bound = list(cluster.gangs[gang].bound.values())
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
        members = sorted(members, key=lambda pod: rank.get(pod.spec, ()))
        self._roles = Roles(group, members, self._bound, needed)
        self._unfilled = self._roles.unfilled()
        """In the present trial."""
        if len(members) > needed and (essential := self._roles.essential(members)):
            members.sort(key=lambda pod: pod.key not in essential)
        self._members = members
        self._nearest: tuple[GangPlacement, _Strategy] | None = None

    def search(self, may_preempt: bool) -> GangPlacement:
        """A placement that is enough or, if none is, the largest one without victims."""
        if objection := self._group.problem or self._roles.lacking:
            return GangPlacement(self._needed, [], {}, objection)
        for preempts in (False, True) if may_preempt and self._may_evict() else (False,):
            # Of equal costs the first is taken, which is in the narrowest and tightest domain.
            options = []
            for found in self._placements_found(preempts):
                if not found.victims:
                    return found
                options.append(found)
            if len(options) == 1:
                return options[0]
            if options:
                policy = self._profile(self._members[0]).victim_policy
                return min(options, key=lambda o: victims_cost(o.victims, policy, self._cluster))
        assert self._nearest
        return self._explained(*self._nearest)

    def _placements_found(self, preempts: bool) -> Iterator[GangPlacement]:
        for strategies in self._levels(preempts):
            self._attempts, succeeded = 0, False
            for strategy in strategies:
                if succeeded and self._attempts > MAX_COMPARING_ATTEMPTS:
                    break
                if self._attempts > MAX_RETRY_ATTEMPTS and not strategy.last_resort:
                    continue
                if (found := self._try(strategy)).enough:
                    succeeded = True
                    yield found
                else:
                    self._note_failure(found, strategy)

    def _note_failure(self, found: GangPlacement, strategy: _Strategy) -> None:
        def merit(found: GangPlacement, strategy: _Strategy) -> tuple[int, float]:
            # A failure has no reason for the nodes that its trial left out, so the widest is best.
            nodes = strategy.domain if strategy.inner is None else strategy.inner
            return len(found.assignments), np.inf if nodes is None else float(nodes.sum())

        if self._nearest and strategy.preempts:
            failures = self._nearest[0].failures
            failures.update(
                (key, _with_plugins_of(failures[key], failure))
                for key, failure in found.failures.items()
                if key in failures
            )
        elif not self._nearest or merit(found, strategy) > merit(*self._nearest):
            self._nearest = found, strategy

    def _explained(self, found: GangPlacement, strategy: _Strategy) -> GangPlacement:
        """Say that the counts are those of one domain, if they are."""
        required = self._group.required_topology
        if not required or strategy.domain is None or not found.assignments:
            return found
        labels = found.assignments[0].node.labels
        nearest = ", ".join(f"{label}={labels[label]}" for label in required)
        note = f"No domain of its required topology holds it; the nearest is {nearest}"
        if found.objection:
            return found._replace(objection=f"{found.objection.removesuffix('.')}. {note}")
        failures = {
            key: each._replace(message=f"{each.message} {note}.")
            if isinstance(each, Failure)
            else each
            for key, each in found.failures.items()
        }
        return found._replace(failures=failures)

    def _profile(self, pod: Pod) -> Profile:
        return self._profiles[pod.spec.scheduler_name]

    def _may_evict(self) -> bool:
        return any(
            pod.spec.may_preempt
            and self._profile(pod).victim_policy.any_eligible(pod, self._cluster)
            for pod in {pod.spec: pod for pod in self._members}.values()
        )

    def _feasible(self, pod: Pod) -> Mask:
        try:
            return Filters(self._profile(pod), pod, self._cluster).judge().feasible
        except PluginError:  # The member's own attempt reports the error.
            return np.zeros(len(self._cluster.nodes), np.bool_)

    def _places(self, pod: Pod) -> tuple[float, ...]:
        """How many such pods the feasible nodes can take. The second number breaks ties."""
        room = copies(pod.requests, self._cluster.nodes.free)
        return float(np.floor(room)[self._feasible(pod)].sum()), float(room.sum())

    def _levels(self, preempts: bool) -> Iterator[Iterator[_Strategy]]:
        """The strategies for each level of the topology, from the narrowest to the widest."""
        group, cluster = self._group, self._cluster
        room = DomainRoom(
            self._members,
            self._needed,
            uncovered(group, ()),
            self._profiles,
            cluster,
            preempts=preempts,
        )
        *preferred, required = levels(group)
        for labels in preferred:
            if not self._bound:
                yield self._strategies(room.domains(labels, None, insist=False), preempts)
            elif (home := occupied(group.key, labels, cluster.nodes)).any():
                yield self._strategies([home], preempts)
        # Once a member is bound, the filters keep the rest in its required domain.
        domains = room.domains(required, None, insist=True) if required and not self._bound else []
        yield self._strategies(domains or [None], preempts)

    def _strategies(self, domains: Sequence[Mask | None], preempts: bool) -> Iterator[_Strategy]:
        fittings = (False, True) if self._varied and not preempts else (False,)
        mutual = None if self._bound else mutual_affinity(self._members, self._cluster.nodes)
        confined, room = frozenset[str](), None
        if mutual and domains:
            confined = frozenset(pod.key for pod in mutual.members)
            needed = max(1, self._needed - (len(self._members) - len(confined)))
            room = DomainRoom(
                mutual.members, needed, {}, self._profiles, self._cluster, preempts=preempts
            )
        for domain in domains:
            inners = room.domains([mutual.label], domain, insist=True) if mutual and room else []
            for number, inner in enumerate([*inners, None], start=1):
                last = domain is domains[-1] and number >= len(inners)
                for best_fit in fittings:
                    yield _Strategy(
                        preempts, best_fit, domain, confined, inner, last and not best_fit
                    )

    def _try(self, strategy: _Strategy) -> GangPlacement:
        profiles, cluster = self._profiles, self._cluster
        with cluster.trial():
            found = self._assign_all(strategy)
            if not found.enough:
                return found
            if objection := self._unfilled_role(found):
                return found._replace(objection=objection)
            fewer = found.assignments
            if sum(bool(assignment.victims) for assignment in fewer) > 1:
                fewer = spare_victims(fewer, self._placements, profiles, cluster, self._rng)
            if objection := shortfall(self._gang, self._promised, cluster, strategy.domain):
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

    def _unfilled_role(self, found: GangPlacement) -> str:
        for pod in self._members:
            if self._unfilled[role := self._roles.of(pod)] > 0 and pod.key in found.failures:
                failure = found.failures[pod.key]
                cause = failure.message if isinstance(failure, Failure) else failure
                return f"it cannot start without {role}, for which {cause}"
        return ""

    def _assign_all(self, strategy: _Strategy) -> GangPlacement:
        found = GangPlacement(self._needed, [], {})
        self._runners_up = None
        self._placements.clear()
        self._unfilled = self._roles.unfilled()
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
            role = self._roles.of(pod)
            # Nobody is evicted for a member that the gang can start without.
            spoken_for = len(found.assignments) + (+self._unfilled).total()
            wanted = self._unfilled[role] > 0 or spoken_for < self._needed
            result = result or self._assign(pod, strategy, wanted)
            if isinstance(result, Assignment):
                self._unfilled[role] -= 1
                found.assignments.append(result)
                known.clear()
                continue
            found.failures[pod.key] = result
            if isinstance(result, Failure):
                known[pod.template] = known[_likeness(pod)] = result

    def _assign(
        self, pod: Pod, strategy: _Strategy, wanted: bool
    ) -> Assignment | Failure | PluginError:
        profile, cluster = self._profile(pod), self._cluster
        inner = strategy.inner if pod.key in strategy.confined else None
        within = strategy.domain if inner is None else inner
        self._attempts += 1
        victims: list[Pod] = []
        try:
            if strategy.best_fit:
                within = self._tightest(pod, within)
            result = attempt(profile, pod, cluster, self._rng, within=within, may_preempt=False)
            if isinstance(result, Failure) and strategy.preempts and wanted:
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
        room = copies(pod.requests, self._cluster.nodes.free)
        mask: Mask = feasible & (room == room[feasible].min())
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
