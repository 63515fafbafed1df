"""The harness, at a size too small to measure anything."""

import pytest

from benchmarks import stores
from benchmarks.race import race
from benchmarks.workloads import BERTH, WORKLOADS


@pytest.mark.cluster
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "mixed" else pytest.mark.long) for name in WORKLOADS],
)
def test_berth_runs_the_workload_validly(name, tmp_path):
    workload = WORKLOADS[name].scaled(0.01)
    run = race(workload, BERTH, stores.filled(workload.layers(), tmp_path))
    assert run["problems"] == []
    assert run["measures"]["decision_ms"] > 0
