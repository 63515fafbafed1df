"""Fails closed on what Berth could not read. No profile can turn it off."""

from collections.abc import Iterable

import numpy as np

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection, Unschedulable
from berth_scheduler.framework.retries import PodEvent, Retry, node_became
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tallies import Opaque


def _unreadable(nodes: Nodes) -> Mask:
    return nodes.column("berth/unreadable", lambda node: bool(node.problem), np.bool_)


def _any_unreadable(nodes: Nodes) -> bool:
    return bool(_unreadable(nodes).any())


def _check(nodes: Nodes) -> Iterable[Rejection]:
    yield Rejection(
        _unreadable(nodes), "node(s) could not be read by Berth", code=Code.UNREADABLE_NODE
    )
    yield Rejection(
        nodes.tally(Opaque()) > 0,
        "node(s) hold a pod that Berth could not read",
        code=Code.UNREADABLE_POD,
    )


class Readable(Plugin):
    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if pod.spec.problem and not pod.spec.unsupported_gang:
            raise Unschedulable(pod.spec.problem)
        if nodes.any_unreadable_pod() or nodes.memo("berth/any unreadable", _any_unreadable):
            return _check
        return None

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        if not pod.spec.problem:
            yield node_became(lambda node: not node.problem)
            yield Retry(PodEvent.REMOVED, lambda change: change.old.spec.opaque)
