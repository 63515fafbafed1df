"""Stands between the engine and a user's plugin, so that its faults fail one pod at most."""

import logging
import reprlib
from collections.abc import Callable, Iterable
from copy import copy
from math import isfinite
from numbers import Real
from typing import Any

import msgspec
import numpy as np

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import (
    Check,
    Plugin,
    PluginError,
    PreBind,
    Rejection,
    Scores,
    Stale,
    Unschedulable,
    Write,
)
from berth_scheduler.framework.faults import describe
from berth_scheduler.framework.retries import Change, NodeEvent, PodEvent, Retry
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod, check_pod_keys
from berth_scheduler.model.storage import Claim, Volume
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.text import fitted

log = logging.getLogger(__name__)

# Scaling subtracts one score from another, which must not overflow.
_HUGE = 1e300


class Guarded(Plugin):
    def __init__(self, plugin: Plugin, name: str) -> None:
        self.name = name
        self.weight = plugin.weight
        self.normalized = plugin.normalized
        self.reports_all = plugin.reports_all
        self._refreshes = plugin.implements("refresh")
        # Outside data can change a verdict at any time, whatever the plugin declares.
        self.repeatable = plugin.repeatable and not self._refreshes
        self.plugin = plugin

    def implements(self, step: str) -> bool:
        return self.plugin.implements(step) and not (step == "retry_on" and self._refreshes)

    def pre_enqueue(self, pod: Pod) -> str | None:
        try:
            reason = self._call("PreEnqueue", self.plugin.pre_enqueue, pod)
        except Unschedulable as refusal:
            return str(refusal)
        if reason is None or isinstance(reason, str):
            return reason and fitted(reason)
        raise self._nonsense("PreEnqueue", reason, "a reason or None")

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        check = self._call("PreFilter", self.plugin.prepare, pod, nodes)
        if check is None:
            return None
        if not callable(check):
            raise self._nonsense("PreFilter", check, "a function or None")

        def guarded(view: Nodes) -> list[Rejection]:
            try:
                return self._call("Filter", self._rejections, check, view)  # type: ignore[no-any-return]
            except Unschedulable as refusal:
                return [Rejection(np.ones(len(view), np.bool_), str(refusal), code=Code.REFUSED)]

        return guarded

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry] | None:
        """A fault here costs only speed: the pod is then retried on any change."""
        if not self.implements("retry_on"):
            return None
        try:
            return self._call("RetryOn", self._retries, pod, nodes)  # type: ignore[no-any-return]
        except (PluginError, Unschedulable) as error:
            log.warning("%s", error)
            return None

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        try:
            result = self._call("Score", self.plugin.score, pod, nodes)
        except Stale:
            return None
        except Unschedulable:
            raise PluginError("Score", self.name, "only a filter can refuse a pod") from None
        if result is None:
            return None
        if isinstance(result, Real):
            result = np.full(len(nodes), float(result))
        if not _is_column(result, "biuf", nodes):
            raise self._nonsense("Score", result, f"an array of {len(nodes)} numbers, or None")
        scores = np.asarray(result, np.float64)
        low, high = (0.0, 100.0) if self.normalized else (-_HUGE, _HUGE)
        if not (low <= scores.min(initial=low) and scores.max(initial=high) <= high):
            scores = self._within_range(scores, nodes)
        return np.floor(scores) if self.normalized else scores

    def pre_bind(self, pod: Pod, node: Node, nodes: Nodes) -> PreBind | None:
        result = self._call("PreBind", self.plugin.pre_bind, pod, node, nodes)
        if result is None:
            return None
        if not _is_pre_bind(result):
            raise self._nonsense("PreBind", result, "a PreBind or None")

        def ready(nodes: Nodes) -> bool:
            try:
                return bool(self._call("PreBind", lambda: bool(result.ready(nodes))))
            except Unschedulable:
                return False

        # A patch that JSON cannot hold must fail this pod, and not the task that sends all writes.
        self._call("PreBind", msgspec.json.encode, [write.patch for write in result.writes])
        # The cluster tells assumptions apart by identity, and a plugin may return a stored record.
        writes = [write._replace(result=copy(write.result)) for write in result.writes]
        return PreBind(writes, ready, result.timeout)

    def reserve(self, pod: Pod, node: Node) -> None:
        self._call("Reserve", self.plugin.reserve, pod, node)

    def unreserve(self, pod: Pod, node: Node) -> None:
        self._call("Unreserve", self.plugin.unreserve, pod, node)

    def _call(self, stage: str, step: Callable[..., Any], *args: object) -> Any:
        try:
            return step(*args)
        except Unschedulable as refusal:
            refusal.args = (fitted(str(refusal)),)
            raise
        except (KeyboardInterrupt, PluginError):
            raise
        except BaseException as error:  # sys.exit() too
            raise PluginError(stage, self.name, describe(error)) from error

    def _nonsense(self, stage: str, result: object, wanted: str) -> PluginError:
        shown = reprlib.repr(result)
        if isinstance(result, np.ndarray):
            shown = f"an array of {result.dtype} with shape {result.shape}"
        return PluginError(stage, self.name, f"returned {shown}; expected {wanted}")

    def _rejections(self, check: Callable[[Nodes], Any], view: Nodes) -> list[Rejection]:
        result = check(view)
        if result is None:
            return []
        if isinstance(result, Rejection | np.ndarray | str) or not isinstance(result, Iterable):
            result = [result]
        rejections = []
        for each in result:
            if not isinstance(each, Rejection):
                raise self._nonsense("Filter", each, "berth.Rejection(mask, reason)")
            if not (isinstance(each.reason, str) and each.reason):
                raise self._nonsense("Filter", each.reason, "text as the reason")
            if not isinstance(each.code, str):
                raise self._nonsense("Filter", each.code, "text as the code")
            plain = isinstance(each.evictable, bool | np.bool_)
            evictable = bool(each.evictable) if plain else self._mask(each.evictable, view)
            mask = self._mask(each.mask, view)
            reason, code = fitted(each.reason), fitted(each.code)
            rejections.append(Rejection(mask, reason, evictable, bool(each.overriding), code))
        return rejections

    def _mask(self, mask: Any, view: Nodes) -> Mask:
        """A copy: the engine keeps it, and the plugin may reuse its buffer."""
        if not _is_column(mask, "b", view):
            raise self._nonsense("Filter", mask, f"a mask of {len(view)} booleans")
        return np.array(mask)

    def _within_range(self, scores: Numbers, nodes: Nodes) -> Numbers:
        """Only the feasible nodes' scores have to make sense."""
        feasible = nodes.feasible
        sound = (scores >= 0) & (scores <= 100) if self.normalized else np.isfinite(scores)
        if len(faulty := np.flatnonzero(feasible & ~sound)):
            value = scores[faulty[0]]
            wanted = "0 to 100" if isfinite(value) else "a finite number"
            cause = f"returned {value} for node {nodes[int(faulty[0])].name}; expected {wanted}"
            raise PluginError("Score", self.name, cause)
        scores = np.where(feasible, scores, scores[feasible.argmax()])
        return scores if self.normalized else scores / 4

    def _retries(self, pod: Pod, nodes: Nodes) -> list[Retry] | None:
        result = self.plugin.retry_on(pod, nodes)
        if result is None:
            return None
        return [retry for each in result for retry in _by_event(self._retry(each))]

    def _retry(self, retry: Any) -> Retry:
        if not (isinstance(retry, Retry) and isinstance(retry.on, Kind | PodEvent)):
            raise self._nonsense("RetryOn", retry, "a berth.Retry")
        keys = retry.index_keys
        if not (isinstance(keys, list | tuple) and all(isinstance(each, tuple) for each in keys)):
            raise self._nonsense("RetryOn", keys, "a list of tuples as index_keys")
        keys = tuple(keys)
        hash(keys)  # A key that cannot be hashed must fail here, and not in the queue.
        if retry.on is Kind.POD or isinstance(retry.on, PodEvent):
            check_pod_keys(keys)
        if (when := retry.when) is None:
            return Retry(retry.on, None, keys)

        def could_help(change: Change) -> bool:
            try:
                return bool(self._call("RetryOn", lambda: bool(when(change))))
            except (PluginError, Unschedulable):
                return True

        return Retry(retry.on, could_help, keys)


def _by_event(retry: Retry) -> list[Retry]:
    """Pods and nodes each have two events in the queue, and a user's kind stands for both."""
    if retry.on is Kind.POD:
        return [retry._replace(on=event) for event in PodEvent]
    if retry.on is Kind.NODE:
        return [retry, retry._replace(on=NodeEvent.OTHER_UPDATE)]
    return [retry]


def _is_pre_bind(value: Any) -> bool:
    return (
        isinstance(value, PreBind)
        and isinstance(value.timeout, int | float)
        and isinstance(value.writes, list | tuple)
        and all(map(_is_write, value.writes))
    )


def _is_write(value: Any) -> bool:
    records = {Kind.CLAIM: Claim, Kind.VOLUME: Volume}
    return (
        isinstance(value, Write)
        and isinstance(value.kind, Kind)
        and isinstance(value.result, records.get(value.kind, ()))
        and isinstance(value.patch, dict)
    )


def _is_column(value: object, kinds: str, nodes: Nodes) -> bool:
    return (
        isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.shape == (len(nodes),)
    )
