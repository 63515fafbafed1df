"""Which racks, blocks or the like could hold a gang, and in what order to try them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from berth_scheduler.engine.filtering import Filters
from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.constraints import HOSTNAME, PodTerm
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.node_resources_fit import fit_of
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tallies import InGang

MAX_DOMAINS = 32
"""The most domains of one level to try."""


def needs_of(profile: Profile, pod: Pod) -> dict[str, float]:
    """What must be free on its node. A request can be too large for numpy's integers."""
    fit = fit_of(profile)
    return {name: float(n) for name, n in fit.needs(pod).items() if n} if fit else {}


def copies(needs: Mapping[str, float], room: Callable[[str], Numbers]) -> Numbers:
    """How many pods with these needs each node has the resources for, as a fraction."""
    shares = [room(name) / float(n) for name, n in {"pods": 1, **needs}.items() if n]
    return np.maximum(np.minimum.reduce(shares), 0)  # type: ignore[no-any-return]


def one_to_a_node(pod: Pod) -> bool:
    """Whether no two such pods can share a node."""
    terms = pod.spec.pod_rules.anti_affinity
    repels = any(term.topology_key == HOSTNAME and term.selects(pod.labels) for term in terms)
    return repels or bool(pod.spec.host_ports)


def levels(group: PodGroup) -> list[tuple[str, ...]]:
    """For each level, narrowest first, the labels that its domains agree on.

    The wider labels are included, because two blocks may each have a rack of the same name. The
    last level has only the required labels, and with none it is the whole cluster.
    """
    preferred = group.preferred_topology
    return [(*preferred[i:], *group.required_topology) for i in range(len(preferred) + 1)]


def _domain_codes(labels: Sequence[str], nodes: Nodes) -> Rows:
    """A number for each node's domain. It is 0 for a node without the first label."""
    own: Rows = nodes.domains(labels[0]).codes.astype(np.intp)
    codes = own
    for label in labels[1:]:
        wider = nodes.domains(label)
        codes = np.unique(codes * len(wider.values) + wider.codes, return_inverse=True)[1] + 1
    return np.where(own == 0, 0, codes)


def occupied(gang: str, labels: Sequence[str], nodes: Nodes) -> Mask:
    """The nodes of the domains in which members are placed."""
    codes = _domain_codes(labels, nodes)
    mask: Mask = (np.bincount(codes, nodes.tally(InGang(gang))) > 0)[codes] & (codes != 0)
    return mask


def closest(pod: Pod, feasible: Mask | None, cluster: Cluster) -> Mask | None:
    """Of a member's feasible nodes, those that its group's preferred topology likes best.

    From the widest level down, it joins the other members. Where it cannot, it takes the tightest
    domain that holds all those still pending, or else the roomiest.
    """
    group, nodes = cluster.objects.pod_groups.get(pod.gang), cluster.nodes
    if not (group and group.preferred_topology):
        return feasible
    chosen = np.ones(len(nodes), np.bool_) if feasible is None else feasible
    placed, members = nodes.tally(InGang(pod.gang)), cluster.gangs.get(pod.gang)
    for label in reversed(group.preferred_topology):
        codes = nodes.domains(label).codes
        if not (labelled := chosen & (codes != 0)).any():
            continue
        crowds = np.bincount(codes, placed) * (np.bincount(codes, labelled) > 0)
        if crowds.any():
            code = crowds.argmax()
        else:
            each = np.maximum(np.floor(copies(pod.requests, nodes.free)), 1)
            room = np.bincount(codes, each * labelled)
            holds = room >= max(len(members.pending) if members else 0, 1)
            code = np.where(holds, room, np.inf).argmin() if holds.any() else room.argmax()
        chosen, placed = labelled & (codes == code), placed * (codes == code)
    return chosen


class MutualAffinity(NamedTuple):
    """Members that require affinity to each other. All follow the first into its domain."""

    label: str
    members: list[Pod]


def mutual_affinity(members: Sequence[Pod], nodes: Nodes) -> MutualAffinity | None:
    """That of the narrowest topology key."""
    mutual = _terms_among(members)
    if not mutual:
        return None
    keys = sorted(term.topology_key for term in mutual)
    label = max(keys, key=lambda key: len(nodes.domains(key).values))
    mutual = [term for term in mutual if term.topology_key == label]
    return MutualAffinity(
        label,
        [
            pod
            for pod in members
            if any(t.selects(pod.labels) or t in pod.spec.pod_rules.affinity for t in mutual)
        ],
    )


def _terms_among(members: Sequence[Pod]) -> list[PodTerm]:
    terms = {term for pod in members for term in pod.spec.pod_rules.affinity}
    return [term for term in terms if any(term.selects(pod.labels) for pod in members)]


class _Alike(NamedTuple):
    size: int
    needs: Mapping[str, float]
    copies: Numbers
    """How many of them each node could take."""
    idle: Numbers
    """The same without evictions."""


class DomainRoom:
    """An estimate, from above, of how many members each domain holds. It saves most trials."""

    def __init__(
        self,
        members: Sequence[Pod],
        needed: int,
        min_resources: Mapping[str, int],
        profiles: Mapping[str, Profile],
        cluster: Cluster,
        *,
        preempts: bool,
    ) -> None:
        self._members, self._needed, self._min_resources = members, needed, min_resources
        self._profiles, self._cluster, self._preempts = profiles, cluster, preempts

    def domains(self, labels: Sequence[str], within: Mask | None, *, insist: bool) -> list[Mask]:
        """Those that may hold the gang, best first and the roomiest last if there are too many.

        With `insist`, the one that comes nearest if none may: its trial tells the user why.
        """
        nodes = self._cluster.nodes
        codes = _domain_codes(labels, nodes) * (1 if within is None else within)
        if not codes.any():
            return []
        holds, room = self._holds(codes), self._room(codes)
        exists = np.bincount(codes) > 0
        exists[0] = False
        able = np.flatnonzero(exists & (holds >= self._needed) & self._has_min_resources(codes))
        if not len(able):
            return [codes == np.lexsort((room, holds, exists))[-1]] if insist else []
        keys = [*self._preferences(labels, codes, holds, room)]
        order = able[np.lexsort([key[able] for key in reversed(keys)])]
        if len(order) > MAX_DOMAINS:
            rest = order[MAX_DOMAINS - 1 :]
            order = np.append(order[: MAX_DOMAINS - 1], rest[room[rest].argmax()])
        return [codes == code for code in order]

    def _preferences(
        self, labels: Sequence[str], codes: Rows, holds: Numbers, room: Numbers
    ) -> Iterator[Numbers]:
        """By domain. The least of the first is best, and each later one breaks ties."""
        cluster, nodes = self._cluster, self._cluster.nodes
        # Victims have gone, or are going, from the domain in which members are nominated.
        rows = [row for pod in self._members if (row := nodes.row_of(pod.nominated)) is not None]
        yield -np.bincount(codes[rows], minlength=len(room)).astype(np.float64)
        if self._preempts:
            lowest = np.full(len(room), np.inf)
            by_node = cluster.ranking().priorities[: len(nodes)].min(axis=1, initial=np.inf)
            np.minimum.at(lowest, codes, by_node)
            yield lowest
            yield -np.add.reduce([np.minimum(_sums(codes, e.idle), e.size) for e in self._alike])
        yield -holds  # A gang may have more members than its minimum.
        yield room
        if len(labels) > 1:
            wider, around = _domain_codes(labels[1:], nodes), np.zeros(len(room))
            around[codes] = self._room(wider)[wider]
            yield around

    def _holds(self, codes: Rows) -> Numbers:
        alike = self._alike
        holds: Numbers = np.add.reduce(
            [np.minimum(_sums(codes, each.copies), each.size) for each in alike]
        )
        if len(alike) == 1:
            return holds
        # Unlike members may all be counting on the same room.
        for name in {name for each in alike for name in each.needs}:
            amounts = np.repeat(
                [each.needs.get(name, 0) for each in alike], [e.size for e in alike]
            )
            usable = np.logical_or.reduce([e.copies > 0 for e in alike if name in e.needs])
            supply = _sums(codes, self._available(name) * usable)
            totals = np.sort(amounts).cumsum(dtype=np.float64)
            holds = np.minimum(holds, np.searchsorted(totals, supply, side="right"))
        return holds

    def _room(self, codes: Rows) -> Numbers:
        """How many such gangs each domain holds, going by the members that are hardest to place."""
        shares = [_sums(codes, each.copies) / each.size for each in self._alike]
        return np.minimum.reduce(shares)  # type: ignore[no-any-return]

    def _has_min_resources(self, codes: Rows) -> Mask:
        enough = np.ones(codes.max() + 1, np.bool_)
        for name, amount in self._min_resources.items():
            enough &= _sums(codes, self._available(name)) >= float(amount)
        return enough

    def _available(self, resource: str) -> Numbers:
        free = self._cluster.nodes.free(resource)
        if self._preempts:
            pod = max(self._members, key=lambda pod: pod.priority)
            policy = self._profiles[pod.spec.scheduler_name].victim_policy
            free = free + policy.evictable(pod, resource, self._cluster)
        return np.maximum(free, 0)

    @cached_property
    def _alike(self) -> list[_Alike]:
        def likeness(pod: Pod) -> Hashable:
            return pod.spec, pod.template.claims

        sizes, mutual = Counter(map(likeness, self._members)), set(_terms_among(self._members))
        examples = {likeness(pod): pod for pod in self._members}
        return [self._estimate(pod, sizes[key], mutual) for key, pod in examples.items()]

    def _estimate(self, pod: Pod, size: int, mutual: set[PodTerm]) -> _Alike:
        profile = self._profiles[pod.spec.scheduler_name]
        needs = needs_of(profile, pod)
        most = self._usable(pod, profile, mutual).astype(np.float64)
        if not one_to_a_node(pod):
            most[most > 0] = np.inf
        possible = np.minimum(np.floor(copies(needs, self._available)), most)
        idle = np.minimum(np.floor(copies(needs, self._cluster.nodes.free)), most)
        return _Alike(size, needs, possible, idle)

    def _usable(self, pod: Pod, profile: Profile, mutual: set[PodTerm]) -> Mask:
        """The nodes that pass the rules whose verdict neither members nor evictions can change."""
        usable = np.ones(len(self._cluster.nodes), np.bool_)
        curable = {Code.SPREAD_SKEW}
        if mutual.intersection(pod.spec.pod_rules.affinity):
            curable.add(Code.POD_AFFINITY)
        try:
            # Nominated pods are left out, since the members themselves may be among them.
            verdict = Filters(profile, pod, self._cluster).judge_view(self._cluster.nodes, None)
        except PluginError:  # The member's own attempt reports the error.
            return ~usable
        for _, rejection, _ in verdict.objections:
            if rejection.code not in curable:
                evictable = rejection.evictable if self._preempts else False
                usable &= ~rejection.mask | evictable
        return usable


def _sums(codes: Rows, values: Numbers) -> Numbers:
    return np.bincount(codes, values).astype(np.float64)
