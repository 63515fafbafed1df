"""Tries one eviction every way that it can go, and says whether all of them are an improvement."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth_scheduler.commands.rebalance.imbalance import Affected, ConstraintIndex
from berth_scheduler.emulation.owners import Owners
from berth_scheduler.emulation.replacements import replacement
from berth_scheduler.engine.attempt import candidates
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.placing import place
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Rows
from berth_scheduler.state.cluster import Cluster


class _Imbalance(NamedTuple):
    violations: int
    excesses: list[int]

    def beats(self, other: "_Imbalance") -> bool:
        """One constraint's gain never pays for another's loss: their sizes do not compare."""
        if self.violations != other.violations:
            return self.violations < other.violations
        pairs = zip(self.excesses, other.excesses, strict=True)
        return self.excesses != other.excesses and all(ours <= theirs for ours, theirs in pairs)


class MoveTrial:
    def __init__(
        self,
        cluster: Cluster,
        index: ConstraintIndex,
        owners: Owners,
        profile_for: Callable[[str], Profile],
    ) -> None:
        self._cluster, self._index = cluster, index
        self._owners, self._profile_for = owners, profile_for
        pods = cluster.pods.values()
        waiting = {p.template: p for p in pods if not p.node_name and not p.terminating}
        self._waiting = [pod for pod in waiting.values() if not pod.spec.gates]

    def destinations(self, pod: Pod) -> Rows | str:
        """Every node that the replacement may get, if the move is sure to help. Else why not."""
        try:
            return self._try(pod)
        except PluginError as error:
            return f"its replacement could not be placed: {error}"

    def commit(self, pod: Pod, row: int) -> None:
        """Count the move as made, and the replacement as Ready. Call it inside a trial."""
        self._cluster.delete(Kind.POD, pod.key)
        new = replacement(pod, self._owners, self._cluster)
        # As the oldest of its siblings, it is the last to be picked for a further move.
        self._land(replace(new, ready=True, start_time=-inf), row)

    def _try(self, pod: Pod) -> Rows | str:
        cluster, profile = self._cluster, self._profile_for(pod.spec.scheduler_name)
        # A StatefulSet reuses the name, so its new pod is made only once the old one is gone.
        overlaps = pod.owner is not None and pod.owner.kind != "StatefulSet"
        ties = []
        for terminating in (True, False) if overlaps else (False,):
            with self._pending(pod, terminating) as new:
                gated = profile.holds_back(new)
                verdict = Filters(profile, new, cluster).judge()
                if gated or (tied := candidates(profile, new, cluster, verdict)) is None:
                    return "its replacement would be Pending"
                ties.append(tied)
        rows = np.union1d(ties[0], ties[-1])
        affected = self._index.affected_by(pod)
        before = self._imbalance(affected)
        with self._pending(pod) as new:
            cluster.put_pod(new)
            for row in self._index.distinct_rows(rows, new, affected).tolist():
                with cluster.trial():
                    self._land(new, row)
                    if not self._imbalance(affected).beats(before):
                        name = cluster.nodes[row].name
                        return f"its replacement could land on {name}, which would not help"
        if competitor := self._competitor(pod, rows):
            return f"the Pending pod {competitor.key} could take the room of its replacement"
        return rows

    @contextmanager
    def _pending(self, pod: Pod, terminating: bool = False) -> Iterator[Pod]:
        """A trial in which `pod` is gone, or is still stopping. Gives its replacement."""
        cluster = self._cluster
        with cluster.trial():
            if terminating:
                template = replace(pod.template, terminating=True)
                cluster.put_pod(replace(pod, key=f"{pod.key} (old)", template=template))
            cluster.delete(Kind.POD, pod.key)
            yield replacement(pod, self._owners, cluster)

    def _land(self, new: Pod, row: int) -> None:
        profile = self._profile_for(new.spec.scheduler_name)
        place(profile, new, self._cluster.nodes[row], self._cluster)

    def _imbalance(self, affected: Affected) -> _Imbalance:
        return _Imbalance(
            len(self._index.violations(affected.templates)),
            [
                constraint.count(self._cluster.nodes).excess
                for constraint in affected.spread_constraints
            ],
        )

    def _competitor(self, pod: Pod, rows: Rows) -> Pod | None:
        """A Pending pod that the eviction would let onto one of these nodes, before the new pod."""

        def fits(other: Pod) -> bool:
            profile = self._profile_for(other.spec.scheduler_name)
            return bool(Filters(profile, other, self._cluster).judge(rows).feasible_count)

        with self._pending(pod):
            admitted = list(filter(fits, self._waiting))
        return next((other for other in admitted if not fits(other)), None)
