"""What the webhook exports. No label takes its values from a request."""

from collections.abc import Iterable
from enum import StrEnum

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from berth_scheduler.reviews.receiving import BadCall


class Result(StrEnum):
    CLEAN = "clean"
    WARNED = "warned"
    DENIED = "denied"


class WebhookMetrics:
    def __init__(self, checks: Iterable[str]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counters(name: str, text: str, label: str, values: Iterable[str]) -> dict[str, Counter]:
            # Every series exists from the start, so that `rate()` sees the first increment.
            family = Counter(f"berth_webhook_{name}", text, [label], registry=registry)
            return {value: family.labels(value) for value in values}

        checks = list(checks)
        self.reviews = counters(
            "reviews", "Admission reviews, by result.", "result", [*Result, *BadCall]
        )
        self.findings = counters("findings", "Warnings and refusals, by check.", "check", checks)
        self.errors = counters("check_errors", "Checks that failed to run.", "check", checks)
        self.reloads = counters(
            "certificate_reloads",
            "Changes of the certificate files, by result.",
            "result",
            ["loaded", "failed"],
        )
        self.duration = Histogram(
            "berth_webhook_review_duration_seconds",
            "Time from a review's last byte to its answer.",
            buckets=[0.0001 * 2**step for step in range(15)],
            registry=registry,
        )
        self.expiry = Gauge(
            "berth_webhook_certificate_expiry_timestamp_seconds",
            "When the certificate being served expires.",
            registry=registry,
        )
        self.synced = Gauge(
            "berth_webhook_state_synced",
            "1 while cluster state is current, 0 while only the checks that need none run.",
            registry=registry,
        )
