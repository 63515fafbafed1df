"""Dashboards made for kube-scheduler depend on these names, labels and buckets."""

import pytest

from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.service.metrics import Metrics
from berth_scheduler.state.cluster import Cluster


@pytest.fixture
def metrics():
    return Metrics(Mirror(None, Cluster()), ["a", "b"], "lease")


def samples(metrics):
    return [sample for family in metrics.registry.collect() for sample in family.samples]


@pytest.mark.parametrize(
    ("name", "labels", "series", "first", "last"),
    [
        ("scheduling_algorithm_duration_seconds", "", 1, 0.00003125, 16.384),
        ("preemption_victims", "", 1, 1, 64),
        ("pod_scheduling_attempts", "", 1, 1, 16),
        ("pod_scheduling_sli_duration_seconds", "attempts", 15, 0.01, 5242.88),
        ("scheduling_attempt_duration_seconds", "result profile", 6, 0.001, 16.384),
        (
            "framework_extension_point_duration_seconds",
            "extension_point status profile",
            8,
            0.0001,
            0.2048,
        ),
    ],
)
def test_every_series_exists_from_the_start(metrics, name, labels, series, first, last):
    buckets = [each for each in samples(metrics) if each.name == f"scheduler_{name}_bucket"]
    assert {frozenset(each.labels) for each in buckets} == {frozenset(["le", *labels.split()])}
    *bounds, infinity = sorted({float(each.labels["le"]) for each in buckets})
    assert (bounds[0], bounds[-1], infinity) == (first, last, float("inf"))
    assert bounds[1:] == [2 * bound for bound in bounds[:-1]]
    assert len(buckets) == series * (len(bounds) + 1)


def test_attempts_are_counted_by_result_and_profile(metrics):
    for seconds in (0.002, 1000):
        metrics.attempt("error", "b", seconds)
    counted = [
        each for each in samples(metrics) if each.name == "scheduler_schedule_attempts_total"
    ]
    assert len(counted) == 6
    assert [(each.labels, each.value) for each in counted if each.value] == [
        ({"result": "error", "profile": "b"}, 2)
    ]


def test_no_created_series_is_exported(metrics):
    assert [each.name for each in samples(metrics) if each.name.endswith("_created")] == []
