from collections.abc import Iterable, Sequence
from math import inf, log

import numpy as np
from msgspec.structs import replace

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection, Scores
from berth_scheduler.framework.retries import Change, PodEvent, Retry, node_relabelled
from berth_scheduler.model.constraints import HOSTNAME, ZONE, Spread
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.shared.scaling import percent
from berth_scheduler.plugins.shared.spread_domains import (
    lacking,
    layout,
    own_constraints,
    peers,
    sibling_selector,
)
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tallies import Matching

_REASON = "node(s) didn't match pod topology spread constraints"
_SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, hard=False), Spread(ZONE, 5, hard=False))


class _Skew:
    """One hard constraint, with the counts that it found."""

    def __init__(self, pod: Pod, spread: Spread, keys: Sequence[str], nodes: Nodes) -> None:
        self._layout = domains = layout(pod, spread, keys, nodes)
        self._totals = domains.totals(peers(pod, spread, nodes))
        self._counts = self._totals[domains.occupied]
        self._enough_domains = len(self._counts) >= spread.min_domains
        self._least = self._counts.min() if self._enough_domains else 0.0
        selector = spread.selector
        self._allowed = spread.max_skew - bool(selector and selector.matches(pod.labels))
        # When a pod is added or taken away, kube-scheduler changes the count even if that pod is
        # terminating or the selector is empty, although neither was counted at first.
        self._moving = selector and Matching(selector, frozenset((pod.namespace,)))

    def exceeded(self, view: Nodes) -> Mask:
        domains = self._layout
        codes = view.pick(domains.codes)
        change = view.change(self._moving) if self._moving else None
        if change is None:
            return (self._totals > self._least + self._allowed).take(codes)
        if domains.eligible is not None:
            change = change * view.pick(domains.eligible)
        before = self._totals.take(codes)
        after = before + change
        least: Numbers | float = 0.0
        if self._enough_domains:
            # A node's delta changes only its own domain. The global minimum is then that domain's
            # new count, or the least count among the other domains.
            second = np.partition(self._counts, 1)[1] if len(self._counts) > 1 else inf
            others = np.where(before == self._least, second, self._least)
            least = np.where(change == 0, self._least, np.minimum(after, others))
        return after - least > self._allowed


class PodTopologySpread(Plugin):
    weight = 2
    normalized = True
    repeatable = True

    def __init__(self, default_constraints: Sequence[Spread] | None = None) -> None:
        """None is upstream's `defaultingType: System`."""
        self._system = default_constraints is None
        self._defaults = _SYSTEM_DEFAULTS if default_constraints is None else default_constraints

    def constraints(self, pod: Pod, nodes: Nodes, hard: bool) -> list[Spread]:
        """The pod's own constraints or, if it has none at all, the defaults."""
        if pod.spec.spread:
            return own_constraints(pod, hard)
        defaults = [spread for spread in self._defaults if spread.hard == hard]
        if not defaults or not (selector := sibling_selector(pod, nodes)):
            return []
        return [replace(spread, selector=selector) for spread in defaults]

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        constraints = self.constraints(pod, nodes, hard=True)
        if not constraints:
            return None
        keys = [spread.topology_key for spread in constraints]
        skews = [
            (lacking(nodes, (s.topology_key,)), _Skew(pod, s, keys, nodes)) for s in constraints
        ]

        def check(view: Nodes) -> Iterable[Rejection]:
            for unlabelled, skew in skews:
                exceeded = skew.exceeded(view)
                if unlabelled is not None:
                    yield Rejection(
                        view.pick(unlabelled),
                        f"{_REASON} (missing required label)",
                        code=Code.SPREAD_LABEL,
                    )
                    exceeded &= ~view.pick(unlabelled)
                yield Rejection(exceeded, _REASON, evictable=True, code=Code.SPREAD_SKEW)

        return check

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        def domains_changed(change: Change) -> bool:
            return node_relabelled(change) or change.old.taints != change.new.taints

        yield Retry(Kind.NODE, domains_changed)
        if not pod.spec.spread:  # The selector of a default constraint comes from these.
            kinds = Kind.SERVICE, Kind.REPLICA_SET, Kind.STATEFUL_SET, Kind.REPLICATION_CONTROLLER
            yield from map(Retry, kinds)
        for spread in self.constraints(pod, nodes, hard=True):
            if spread.selector:
                index_keys = Matching(spread.selector, frozenset((pod.namespace,))).index_keys()
                yield from (Retry(event, index_keys=index_keys[:1]) for event in PodEvent)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        constraints = self.constraints(pod, nodes, hard=False)
        if not constraints:
            return None
        lenient = self._system and not pod.spec.spread
        keys = None if lenient else tuple([spread.topology_key for spread in constraints])
        ignored = lacking(nodes, keys) if keys else None
        judged = nodes if ignored is None else nodes.narrowed(nodes.feasible & ~ignored)
        if not judged.feasible_count:
            return 0.0

        raw = self._crowding(pod, constraints[0], keys, judged)
        for spread in constraints[1:]:
            raw += self._crowding(pod, spread, keys, judged)
        raw += 0.5
        np.floor(raw, out=raw)

        candidates = judged.of_feasible(raw)
        least, most = candidates.min(), candidates.max()
        scores = percent(np.subtract(most + least, raw, out=raw), most) if most else 100.0
        return scores if ignored is None else np.where(ignored, 0.0, scores)

    def _crowding(
        self, pod: Pod, spread: Spread, keys: tuple[str, ...] | None, nodes: Nodes
    ) -> Numbers:
        counts = peers(pod, spread, nodes)
        if spread.topology_key == HOSTNAME:
            crowding = counts * log(nodes.feasible_count + 2)
            if spread.max_skew > 1:
                crowding += spread.max_skew - 1
        else:
            domains = layout(pod, spread, keys, nodes)
            if domains.eligible is None and nodes.feasible_count == len(nodes):
                size = len(domains.occupied)
            else:
                size = int(np.count_nonzero(np.bincount(nodes.of_feasible(domains.codes))))
            by_domain = domains.totals(counts) * log(size + 2) + (spread.max_skew - 1)
            crowding = by_domain.take(domains.codes)
        if keys is None and (unlabelled := lacking(nodes, (spread.topology_key,))) is not None:
            crowding *= ~unlabelled
        return crowding
