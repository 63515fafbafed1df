"""`make test-long` runs the long ones. CHAOS_SEED picks another sequence of faults and pods."""

import os

import pytest

from tests.chaos import faults
from tests.chaos.run import started

pytestmark = pytest.mark.cluster

SEED = int(os.environ.get("CHAOS_SEED", "1"))
LONG = [pytest.mark.long, pytest.mark.timeout(3600)]


def report(run):
    print(
        f"{len(run.workload.gangs_started)} gangs started, "
        f"overcommits while no synced leader answered: {dict(run.excused_overcommits)}, "
        f"{len(run.in_flight)} binds in flight from a frozen leader"
    )


@pytest.mark.parametrize("count", [len(faults.ALONE), pytest.param(104, marks=LONG)])
def test_faults(processes, count):
    with started(processes, SEED) as run:
        run.inject(faults.ALONE, count)
        run.assert_state_equals_the_servers()
        report(run)
        assert run.workload.gangs_started


@pytest.mark.parametrize(
    ("kinds", "count"),
    [
        ([faults.pods_bound_by_another, faults.bind_answers_lost], 2),
        pytest.param([faults.pods_bound_by_another, *faults.ALONE], 28, marks=LONG),
    ],
)
def test_faults_beside_another_scheduler(processes, kinds, count):
    with started(processes, SEED, beside_another=True) as run:
        run.inject(kinds, count)
        run.assert_state_equals_the_servers()
        report(run)
