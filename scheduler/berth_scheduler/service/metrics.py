"""The scheduler's metrics. Those named `scheduler_*` keep kube-scheduler's labels and buckets."""

import collections
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from berth_scheduler.engine.queue.scheduling_queue import Queue
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.writes.lanes import Lane
from berth_scheduler.reviews.receiving import BadCall
from berth_scheduler.service.gang_metrics import GangMetrics

_QUEUES = ("active", "backoff", "unschedulable", "gated")
_WRITES = ("bind", "volume", "eviction", "condition", "event")


class Metrics:
    def __init__(self, mirror: Mirror, profiles: Collection[str], lease_name: str) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self.answers: collections.Counter[tuple[str, int]] = collections.Counter()
        self._mirror = mirror
        self._lease_name = lease_name
        self._queue: Queue | None = None
        self._lanes: Iterable[Lane[Any]] = ()
        self._past_arrivals: collections.Counter[tuple[Any, str]] = collections.Counter()

        def histogram(name: str, text: str, first: float, count: int, *labels: str) -> Histogram:
            buckets = [first * 2**step for step in range(count)]
            return Histogram(f"scheduler_{name}", text, labels, buckets=buckets, registry=registry)

        def counter(name: str, text: str) -> Counter:
            return Counter(name, text, registry=registry)

        self.preemptions = counter("scheduler_preemption_attempts", "Searches for victims.")
        self.events_dropped = counter("berth_events_dropped", "Events that were never stored.")
        self.races = counter("berth_overcommit_races", "Others' binds that overfilled a node.")
        self.unreviewed = counter(
            "berth_unreviewed_binds", "Others' binds that the leader was not asked about."
        )

        def by_result(name: str, text: str, results: Iterable[str]) -> dict[str, Counter]:
            family = Counter(name, text, ["result"], registry=registry)
            return {result: family.labels(result) for result in results}

        self.bindings = by_result(
            "berth_binding_reviews", "Others' Bindings.", ("allowed", "refused", "unjudged")
        )
        self.moves = by_result(
            "berth_pod_reviews", "New pods of namespaces that ask for Berth.", ("moved", "left")
        )
        self.bad_calls = by_result("berth_admission_bad_calls", "Calls turned away.", BadCall)
        self.serves_admission = False
        # Five more buckets than kube-scheduler's, whose first (1 ms) would hold most decisions.
        self.algorithm = histogram(
            "scheduling_algorithm_duration_seconds", "Time to decide.", 0.001 / 32, 20
        )
        self.victims = histogram("preemption_victims", "Victims of a preemption.", 1, 7)
        self._tries = histogram("pod_scheduling_attempts", "Attempts until bound.", 1, 5)
        waits = histogram(
            "pod_scheduling_sli_duration_seconds", "Time until bound.", 0.01, 20, "attempts"
        )
        self._waits = [waits.labels(str(n) if n < 15 else "15+") for n in range(1, 16)]
        self._attempt_seconds = histogram(
            "scheduling_attempt_duration_seconds",
            "Time of an attempt, its bind included.",
            *(0.001, 15),
            *("result", "profile"),
        )
        steps = histogram(
            "framework_extension_point_duration_seconds",
            "Time spent in the PreBind and Bind steps.",
            *(0.0001, 12),
            *("extension_point", "status", "profile"),
        )
        # `labels()` costs more than an observation, so each series is looked up once. That also
        # exports it from the start, so that `rate()` sees its first increment.
        self._attempts = {
            labels: self._attempt_seconds.labels(*labels)
            for labels in product(("scheduled", "unschedulable", "error"), profiles)
        }
        self.steps = {
            labels: steps.labels(*labels)
            for labels in product(("PreBind", "Bind"), ("Success", "Error"), profiles)
        }
        self.gangs = GangMetrics(registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def attempt(self, result: str, profile: str, seconds: float) -> None:
        self._attempts[result, profile].observe(seconds)

    def bound(self, attempts: int, waited: float) -> None:
        self._tries.observe(attempts)
        self._waits[min(max(attempts, 1), 15) - 1].observe(waited)

    def serve_admission(self, expiry: Callable[[], float]) -> None:
        self.serves_admission = True
        name = "berth_admission_certificate_expiry_timestamp_seconds"
        Gauge(name, "Of the certificate being served.", registry=self.registry).set_function(expiry)

    def term_began(self, queue: Queue, lanes: Iterable[Lane[Any]]) -> None:
        self._queue, self._lanes = queue, lanes

    def term_ended(self) -> None:
        if self._queue is not None:
            self._past_arrivals.update(self._queue.arrivals)
        self._queue, self._lanes, self.gangs.engine = None, (), None

    def collect(self) -> Iterator[Metric]:
        """Runs on the health thread, so it copies each table in one step before reading it."""
        mirror, queue, cluster = self._mirror, self._queue, self._mirror.cluster
        watches = mirror.watches.values()
        arrivals = collections.Counter(dict(self._past_arrivals))
        arrivals.update(dict(queue.arrivals) if queue else {})
        lanes = dict.fromkeys(_WRITES, 0) | {lane.kind: len(lane) for lane in self._lanes}
        sizes = {
            "nodes": len(cluster.nodes),
            "pods": cluster.placed_count,
            "assumed_pods": cluster.assumed_count,
        }
        pending = {place: queue.sizes[place] if queue else 0 for place in _QUEUES}  # type: ignore[index]
        # The histogram counts the attempts already, which saves each pod an increment.
        attempts = {
            (sample.labels["result"], sample.labels["profile"]): sample.value
            for family in self._attempt_seconds.collect()
            for sample in family.samples
            if sample.name.endswith("_count")
        }
        yield _family(
            "scheduler_schedule_attempts_total", "Attempts.", ["result", "profile"], attempts
        )
        yield _family("scheduler_pending_pods", "Pods that wait.", ["queue"], pending)
        yield _family(
            "scheduler_queue_incoming_pods_total",
            "Moves into a queue.",
            ["queue", "event"],
            arrivals,
        )
        yield _family("scheduler_cache_size", "Nodes and placed pods in memory.", ["type"], sizes)
        yield _family(
            "leader_election_master_status",
            "1 while this replica schedules.",
            ["name"],
            {self._lease_name: queue is not None},
        )
        yield _family(
            "berth_state_synced",
            "1 while pods and nodes are being watched.",
            [],
            {(): mirror.current},
        )
        yield _family("berth_writes_pending", "Writes not yet answered.", ["kind"], lanes)
        yield _family(
            "berth_api_writes_total",
            "Writes by HTTP status; 0 is no answer.",
            ["kind", "code"],
            dict(self.answers),
        )
        yield _family(
            "berth_watch_failures_total",
            "Failed lists and watches.",
            ["resource"],
            {watch.resource: watch.failures for watch in watches},
        )
        yield _family(
            "berth_watch_lists_total",
            "Whole lists read.",
            ["resource"],
            {watch.resource: watch.lists for watch in watches},
        )
        yield _family(
            "berth_unreadable_objects_total",
            "Objects dropped as not understood.",
            ["kind"],
            dict(mirror.unreadable),
        )


def _family(name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(name, text, labels=labels)
    for key, value in values.items():
        family.add_metric([str(part) for part in (key if isinstance(key, tuple) else [key])], value)
    return family
