"""Stops keeping room for another scheduler's nominee when that scheduler does not come for it."""

from collections.abc import Container

from berth_scheduler.state.cluster import Cluster

UNCLAIMED_SECONDS = 60.0
"""kube-scheduler's longest backoff is a sixth of this."""

_SWEEP_SECONDS = 5.0


class ForeignNominations:
    def __init__(self, cluster: Cluster, served: Container[str]) -> None:
        self._cluster = cluster
        self._served = served
        self._free_since: dict[tuple[str, str], float] = {}
        """By uid and node, since when no pod has been ending there."""
        self._next_sweep = 0.0

    def sweep(self, now: float) -> None:
        if now < self._next_sweep:
            return
        cluster, before = self._cluster, self._free_since
        self._next_sweep, self._free_since = now + _SWEEP_SECONDS, {}
        for pod in list(cluster.nominations.pods):
            if pod.spec.scheduler_name in self._served or not cluster.current(pod):
                continue
            if not any(other.terminating for other in cluster.pods_on(pod.nominated)):
                since = before.get((pod.uid, pod.nominated), now)
                self._free_since[pod.uid, pod.nominated] = since
                if now - since >= UNCLAIMED_SECONDS:
                    cluster.overlook_nomination(pod)
