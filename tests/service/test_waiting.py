"""A waiting pod is retried by the change that frees it, not by a timer."""

import pytest

from tests.support import eventually
from tests.support.builders import node, pod
from tests.support.scheduler import configuration
from tests.support.waiting import SCENES

# A pod that waited for its backoff would outlast the test.
NO_TIMERS = configuration("podInitialBackoffSeconds: 3600\npodMaxBackoffSeconds: 3600")


def wait_for_message(cluster, name, text):
    eventually(lambda: text in cluster.scheduled_condition(name).get("message", ""))


def assert_woken_by(cluster, scheduler, event):
    eventually(lambda: cluster.node_of("waiter"))
    arrivals = "scheduler_queue_incoming_pods_total"
    assert scheduler.metric(arrivals, event=event)
    for timer in "BackoffComplete", "UnschedulableTimeout":
        assert scheduler.metric(arrivals, event=timer) == 0
    assert "Traceback" not in scheduler.process.output()


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_the_freeing_change_binds_the_pod(cluster, start, scene):
    steps = scene(cluster.api)
    options, reason = next(steps)
    # Watches of different kinds are not ordered, but a new scheduler lists the whole scene first.
    scheduler = start("--no-leader-elect", config=NO_TIMERS)
    cluster.api.create(pod("waiter", **options))
    wait_for_message(cluster, "waiter", reason)
    assert cluster.node_of("waiter") is None
    next(steps, None)
    assert_woken_by(cluster, scheduler, SCENES[scene])


def test_another_pods_failed_bind_frees_its_room(cluster, proxy, start):
    cluster.api.create(node("n1", cpu=1))
    scheduler = start("--no-leader-elect", through=proxy.kubeconfig, config=NO_TIMERS)
    busy = proxy.refuse("/first/binding", 429, retry_after=1)
    cluster.api.create(pod("first", cpu=1))
    eventually(lambda: busy.hits)
    cluster.api.create(pod("waiter", cpu=1))
    wait_for_message(cluster, "waiter", "Insufficient cpu")
    refusal = proxy.refuse("/first/binding", 403)
    busy.end()
    eventually(lambda: refusal.hits)
    assert_woken_by(cluster, scheduler, "AssignedPodDelete")
    assert cluster.node_of("first") is None
