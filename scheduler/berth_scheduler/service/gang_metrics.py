"""The scheduler's metrics of gangs and reservations."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric

from berth_scheduler.engine.decisions import GangNotice
from berth_scheduler.engine.engine import Engine
from berth_scheduler.engine.gangs.states import GangState


class GangMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.engine: Engine | None = None
        """That of the present term of leadership."""
        self._waits = Histogram(
            "berth_gang_wait_seconds",
            "From a gang's first pending member until its minimum is placed.",
            buckets=[0.25 * 4**step for step in range(10)],
            registry=registry,
        )
        self.evicted_pods = Counter(
            "berth_gang_evicted_pods",
            "Members of stalled gangs that were evicted.",
            registry=registry,
        )
        registry.register(self)

    def notice(self, notice: GangNotice) -> None:
        if notice.reason == "Scheduled":
            self._waits.observe(notice.waited)

    def collect(self) -> Iterator[Metric]:
        """Runs on the health thread, so it copies each table in one step before reading it."""
        engine = self.engine
        gangs = GaugeMetricFamily("berth_gangs", "Gangs that have members.", labels=["state"])
        for state in GangState:
            gangs.add_metric([state.value], engine.gangs.counts[state] if engine else 0)
        yield gangs
        held = list(engine.reservations.held.values()) if engine else []
        nodes = {name for each in held for name in each.amounts}
        yield GaugeMetricFamily("berth_reserved_nodes", "Nodes with a reservation.", len(nodes))
