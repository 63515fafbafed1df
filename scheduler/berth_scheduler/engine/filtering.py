"""Which nodes a pod may use, and why not the others."""

from collections import Counter
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import (
    Check,
    Plugin,
    PluginError,
    Rejection,
    Unschedulable,
    unsatisfied,
)
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask, Rows
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.view import PodDelta, View


class Objection(NamedTuple):
    plugin: Plugin
    rejection: Rejection
    with_nominated: bool


class RejectionSummary(NamedTuple):
    """Each rejected node under the first plugin that rejected it, as upstream counts."""

    reasons: Counter[str]
    plugins: set[Plugin]
    evictable: Mask
    """The rejected nodes where evicting pods could help."""


class Verdict:
    """What the filters made of some nodes."""

    def __init__(self, size: int, objections: list[Objection]) -> None:
        self.size = size
        self.objections = objections
        """Every rejection of every plugin, whether or not an earlier one had ruled a node out."""
        self.rejected: Mask | None = None
        """None if no node was."""
        for objection in objections:
            mask = objection.rejection.mask
            self.rejected = mask if self.rejected is None else self.rejected | mask

    @cached_property
    def feasible(self) -> Mask:
        return np.ones(self.size, np.bool_) if self.rejected is None else ~self.rejected

    @cached_property
    def feasible_count(self) -> int:
        return self.size - (0 if self.rejected is None else int(np.count_nonzero(self.rejected)))

    def report(self, nominated_row: int | None = None) -> RejectionSummary:
        report = RejectionSummary(Counter(), set(), ~self.feasible)
        unclaimed = np.ones(self.size, np.bool_)
        ordered = [
            self._except_nominated(nominated_row, objection) for objection in self.objections
        ]
        ordered.sort(key=lambda objection: not objection.rejection.overriding)
        for (plugin, _), objections in groupby(ordered, lambda o: (o.plugin, o.with_nominated)):
            before = unclaimed
            for objection in objections:
                mask, reason, evictable = objection.rejection[:3]
                mask = mask & (before if plugin.reports_all else unclaimed)
                if count := int(np.count_nonzero(mask)):
                    report.reasons[reason] += count
                    report.plugins.add(plugin)
                    if evictable is not True:
                        hopeless = mask if evictable is False else mask & ~evictable
                        report.evictable[hopeless] = False
                    unclaimed = unclaimed & ~mask
        return report

    def _except_nominated(self, row: int | None, objection: Objection) -> Objection:
        """Take the nominated node out of an overriding rejection, if it has another.

        kube-scheduler filters the nominated node first, and only then narrows the search to the
        nodes that the pod names. So that node keeps its own reason, and the plugin that gave it is
        listed in the reason of all the others.
        """
        plugin, rejection, _ = objection
        if row is None or not rejection.overriding:
            return objection
        own = [o for o in self.objections if o.rejection.mask[row] and not o.rejection.overriding]
        if not own:
            return objection
        reason = rejection.reason
        if rejection.code == Code.NODE_NOT_NAMED:
            reason = unsatisfied(plugin.name, own[0].plugin.name)
        mask = rejection.mask & (np.arange(self.size) != row)
        return objection._replace(rejection=rejection._replace(mask=mask, reason=reason))


class Filters:
    """A profile's filters, prepared for one pod. Valid until the cluster next changes."""

    def __init__(self, profile: Profile, pod: Pod, cluster: Cluster) -> None:
        self.pod = pod
        self.refusal: tuple[Plugin, str] | None = None
        """Set if a plugin refused the pod without looking at any node."""
        self._cluster = cluster
        self._checks: list[tuple[Plugin, Check]] = []
        nodes = cluster.nodes
        for plugin in profile.all_filters:
            try:
                if check := plugin.prepare(pod, nodes):
                    self._checks.append((plugin, check))
            except Unschedulable as refusal:
                self.refusal = plugin, str(refusal)
                return
            except PluginError:
                raise
            except Exception as error:
                raise PluginError("PreFilter", plugin.name, error) from error

    def judge(self, rows: Rows | None = None) -> Verdict:
        """Filter all nodes, or only these rows, as they are now."""
        view = self._cluster.nodes if rows is None else self._cluster.subset(rows)
        return self.judge_view(view, nominated_ahead(self.pod, self._cluster, rows))

    def judge_view(self, view: Nodes, nominated: PodDelta | None) -> Verdict:
        """A node must suit the pod both with its nominated pods and without them."""
        size = len(view)
        if self.refusal:
            plugin, message = self.refusal
            return Verdict(
                size,
                [
                    Objection(
                        plugin, Rejection(np.ones(size, bool), message, code=Code.REFUSED), False
                    )
                ],
            )
        objections = self._run(View(view, nominated), True) if nominated else []
        return Verdict(size, objections + self._run(view, False))

    def _run(self, view: Nodes, with_nominated: bool) -> list[Objection]:
        objections = []
        for plugin, check in self._checks:
            try:
                for rejection in check(view):
                    if np.count_nonzero(rejection.mask):
                        objections.append(Objection(plugin, rejection, with_nominated))
            except PluginError:
                raise
            except Exception as error:
                raise PluginError("Filter", plugin.name, error) from error
        return objections


def nominated_ahead(pod: Pod, cluster: Cluster, rows: Rows | None = None) -> PodDelta | None:
    """The pods that this one must leave room for, on these rows or on all."""
    nominations = cluster.nominations
    if not nominations.pods:
        return None
    slots, positions, ids = nominations.ahead_of(pod)
    if rows is not None:
        position_of = np.full(len(cluster.nodes), -1)
        position_of[rows] = np.arange(len(rows))
        positions = position_of[positions]
        shown = positions >= 0
        slots, positions, ids = slots[shown], positions[shown], ids[shown]
    if not len(slots):
        return None
    return PodDelta(1, positions, ids, lambda i: nominations.pods[slots[i]])


def unavailable(total: int, reasons: Counter[str] | str) -> str:
    """Upstream's sentence. It sorts the entries as text, count included."""
    if not isinstance(reasons, str):
        reasons = ", ".join(sorted(f"{count} {why}" for why, count in reasons.items() if count))
    return f"0/{total} nodes are available: {reasons}."
