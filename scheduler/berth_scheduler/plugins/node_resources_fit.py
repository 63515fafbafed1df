from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection, Scores
from berth_scheduler.framework.profile import Profile
from berth_scheduler.framework.retries import Change, PodEvent, Retry, node_became
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.quantity import Amounts, is_extended
from berth_scheduler.plugins.shared.resource_columns import scored, supply
from berth_scheduler.plugins.shared.scaling import percent
from berth_scheduler.state.arrays import Numbers
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tallies import Requested

Strategy = Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]


def _curve(shape: Sequence[tuple[int, int]]) -> Numbers:
    """The score for each whole utilisation from 0 to 100."""
    scores = np.full(101, 10.0 * shape[-1][1])
    scores[: shape[0][0] + 1] = 10 * shape[0][1]
    for (start, low), (end, high) in pairwise(shape):
        for use in range(start + 1, end + 1):
            scores[use] = 10 * low + int(10 * (high - low) * (use - start) / (end - start))
    return scores


def shortage_reason(resource: str) -> str:
    return "Too many pods" if resource == "pods" else f"Insufficient {resource}"


class NodeResourcesFit(Plugin):
    normalized = True
    reports_all = True
    repeatable = True

    def __init__(
        self,
        strategy: Strategy = "LeastAllocated",
        resources: Mapping[str, int] | None = None,
        shape: Sequence[tuple[int, int]] = ((0, 0), (100, 10)),
        ignored_resources: Collection[str] = (),
        ignored_resource_groups: Collection[str] = (),
    ) -> None:
        """`resources` maps names to weights. `shape` has points of (utilisation, score 0 to 10)."""
        self._strategy = strategy
        self._weights = dict(resources or {"cpu": 1, "memory": 1})
        self._curve = _curve(shape)
        self._ignored = frozenset(ignored_resources)
        self._ignored_groups = frozenset(ignored_resource_groups)

    def needs(self, pod: Pod) -> Amounts:
        """What must be free on a node, the pod's own slot included."""
        needs = {"pods": 1, **pod.spec.requests.asked}
        if self._ignored or self._ignored_groups:
            return {
                name: amount
                for name, amount in needs.items()
                if not is_extended(name)
                or (name not in self._ignored and name.split("/")[0] not in self._ignored_groups)
            }
        return needs

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        needs = self.needs(pod)

        def check(view: Nodes) -> Iterable[Rejection]:
            for name, amount in needs.items():
                short = view.free(name) < float(amount)
                if not np.count_nonzero(short):
                    continue
                if name == "pods":
                    yield Rejection(short, shortage_reason(name), True, code=Code.TOO_MANY_PODS)
                else:
                    big_enough = view.allocatable(name) >= float(amount)
                    code = Code.INSUFFICIENT_RESOURCE
                    yield Rejection(short, shortage_reason(name), big_enough, code=code)

        return check

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        needs = tuple(self.needs(pod).items())[::-1]  # GPUs, which run out first, are listed last.
        priority = pod.priority if pod.spec.may_preempt else None

        def has_room(change: Change) -> bool:
            room = change.room(priority)
            for name, amount in needs:  # noqa: SIM110 - twice as fast, for every waiting pod
                if room.get(name, 0) < amount:
                    return False
            return True

        def resized(change: Change) -> bool:
            grew = change.new and (
                not change.old or change.old.allocatable != change.new.allocatable
            )
            return bool(grew) and has_room(change)

        def big_enough(node: Node) -> bool:
            return all(node.allocatable.get(name, 0) >= amount for name, amount in needs)

        if np.logical_and.reduce([nodes.allocatable(n) >= float(a) for n, a in needs]).any():
            yield Retry(Kind.NODE, resized)
            yield Retry(PodEvent.REMOVED, has_room)
        else:
            # No node could ever hold the pod, so removals cannot help. A node that is big enough
            # wakes it even if that node is full, since from then on removals can.
            yield node_became(big_enough)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        asked = pod.spec.requests.asked_for_score
        names = scored(self._weights, asked)
        if not names:
            return 0.0
        stock = supply(nodes, names)
        by_curve = self._strategy == "RequestedToCapacityRatio"
        total: Numbers | None = None
        weights: Numbers | float = 0.0
        for i, name in enumerate(names):
            used = nodes.tally(Requested(name, for_score=True)) + float(asked.get(name, 0))
            np.minimum(used, stock.allocatable[i], out=used)
            if self._strategy == "LeastAllocated":
                np.subtract(stock.allocatable[i], used, out=used)
            scores = percent(used, stock.divisors[i])
            weight = self._weights[name]
            if by_curve:
                scores = self._curve.take(scores.astype(np.intp)) * stock.present[i]
                weights = weights + weight * (scores > 0)
            else:
                weights = weights + (weight if stock.complete else weight * stock.present[i])
            if weight != 1:
                scores *= weight
            total = scores if total is None else np.add(total, scores, out=total)
        assert total is not None
        total /= weights if isinstance(weights, float) else np.maximum(weights, 1)
        if by_curve:
            total += 0.5
        return np.floor(total, out=total)


def fit_of(profile: Profile) -> NodeResourcesFit | None:
    return next((each for each in profile.filters if isinstance(each, NodeResourcesFit)), None)
