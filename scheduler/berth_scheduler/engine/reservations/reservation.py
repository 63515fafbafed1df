"""A reservation, and the filter that keeps other pods out of it.

It is in no table of the cluster. The engine adds the filter to the profiles of the jobs that are
bound by it, so nothing else that reads the cluster can take it for a nomination.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from berth_scheduler.engine.filtering import Verdict, nominated_ahead
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection
from berth_scheduler.framework.profile import Profile
from berth_scheduler.framework.retries import Retry
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit, fit_of
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.view import View


class Reservation:
    """Resources on some nodes. They never change: a new choice of nodes is a new reservation."""

    def __init__(self, job: Job, owner: Pod | PodGroup, places: Iterable[tuple[Pod, str]]) -> None:
        self.job = job
        self.owner = owner
        self.places = list(places)
        self.amounts: dict[str, Counter[str]] = {}
        """By node."""
        for pod, node_name in self.places:
            self.amounts.setdefault(node_name, Counter()).update({"pods": 1, **pod.requests})
        self._token = object()  # For memos, which would otherwise keep the job's pods alive.
        self.for_replacement = False
        """It is a lost member's room, which binds earlier jobs too."""
        self.earliest_start: Callable[[], float] = lambda: -inf
        """In seconds from now. A pod whose deadline is no longer than that may use the room."""
        self.awaited_gangs: set[str] = set()
        """Those with a pod in the way. It may not end until the rest of its gang has run."""

    def covers(self, other: "Reservation") -> bool:
        mine = self.amounts
        return all(name in mine and mine[name] >= each for name, each in other.amounts.items())

    def column(self, resource: str, nodes: Nodes) -> Numbers:
        """Over all nodes."""

        def build(every: Nodes) -> Numbers:
            column = np.zeros(len(every))
            for name, amounts in self.amounts.items():
                if (row := every.row_of(name)) is not None:
                    column[row] = float(amounts[resource])
            return column

        return nodes.memo(("berth/reserved", self._token, resource), build)

    def holder_for(self, namespace: str) -> str:
        """Tenants read this, so it names nothing of another namespace. Operators use the uid."""
        owner = self.owner
        kind = "PodGroup" if isinstance(owner, PodGroup) else "pod"
        if owner.namespace == namespace:
            return f'{kind} "{owner.name}"'
        # An object from a manifest has no uid, or its key for one.
        uid = f" (uid {owner.uid})" if owner.uid not in ("", owner.key) else ""
        return f"a {kind} of another namespace{uid}"


class Reserved(Plugin):
    repeatable = True

    def __init__(self, reservations: Sequence[Reservation], fit: NodeResourcesFit) -> None:
        self._reservations = reservations
        self._fit = fit

    def amounts(self, pod: Pod, resource: str, nodes: Nodes) -> Numbers:
        """What the pod must leave of a resource, over all nodes."""
        columns = [each.column(resource, nodes) for each in self._binding(pod)]
        return sum(columns, np.zeros(len(nodes)))

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        needs = {name: float(amount) for name, amount in self._fit.needs(pod).items()}
        binding = self._binding(pod)
        # Victims were evicted to make this pod's room on its nominated node.
        bound = np.ones(len(nodes), np.bool_)
        if (row := nodes.row_of(pod.nominated)) is not None:
            bound[row] = False

        def check(view: Nodes) -> Iterable[Rejection]:
            left = {name: view.free(name) for name in needs}
            # A node that lacks the room anyway is not held against the reservation.
            fits = np.logical_and.reduce([left[name] >= n for name, n in needs.items()])
            for each in binding:
                short = np.zeros(len(view), np.bool_)
                for name, amount in needs.items():
                    reserved = view.pick(each.column(name, nodes))
                    left[name] -= reserved
                    short |= (left[name] < amount) & (reserved > 0)
                reason = f"node(s) were reserved for {each.holder_for(pod.namespace)}"
                yield Rejection(short & fits & view.pick(bound), reason, True, code=Code.RESERVED)

        return check if binding else None

    def bars_evictions(
        self, pod: Pod, verdict: Verdict, within: Mask | None, cluster: Cluster
    ) -> Mask:
        """The nodes where some of the pod's victims would go only because room is reserved."""
        nodes, nominated = cluster.nodes, nominated_ahead(pod, cluster)
        view = View(nodes, nominated) if nominated else nodes
        barred = np.zeros(len(nodes), np.bool_)
        for name, amount in self._fit.needs(pod).items():
            reserved = self.amounts(pod, name, nodes)
            barred |= (view.free(name) - reserved < float(amount)) & (reserved > 0)
        others = Verdict(len(nodes), [o for o in verdict.objections if o.plugin is not self])
        if (others.feasible if within is None else others.feasible & within).any():
            barred[:] = True  # Without reservations it would need no victim at all.
        if (row := nodes.row_of(pod.nominated)) is not None:
            barred[row] = False
        return barred

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        """The engine itself wakes the pod when a reservation moves or ends."""
        return self._fit.retry_on(pod, nodes)

    def _binding(self, pod: Pod) -> Sequence[Reservation]:
        if (deadline := pod.spec.active_deadline) is None:
            return self._reservations
        return [each for each in self._reservations if deadline > each.earliest_start()]


def reserved_of(profile: Profile) -> Reserved | None:
    return next((each for each in profile.filters[-1:] if isinstance(each, Reserved)), None)


class BoundProfiles(Mapping[str, Profile]):
    """The profiles, each with the filter for some reservations. They are made on first use."""

    def __init__(self, profiles: Mapping[str, Profile], binding: Sequence[Reservation]) -> None:
        self._profiles = profiles
        self._binding = binding
        self._made: dict[str, Profile] = {}

    def __getitem__(self, name: str) -> Profile:
        if (profile := self._made.get(name)) is None:
            profile = self._profiles[name]
            # Another scheduler knows nothing of reservations.
            if not profile.stand_in and (fit := fit_of(profile)):
                profile = replace(profile, filters=[*profile.filters, Reserved(self._binding, fit)])
            self._made[name] = profile
        return profile

    def __iter__(self) -> Iterator[str]:
        return iter(self._profiles)

    def __len__(self) -> int:
        return len(self._profiles)
