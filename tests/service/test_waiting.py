"""A waiting pod is retried by the change that frees it, not by a timer."""

import time

import pytest

from berth.sandbox.processes import Processes
from tests.service.waiting import SCENES
from tests.support import eventually
from tests.support.builders import node, pod
from tests.support.proxy import BINDS, Proxy
from tests.support.scheduler import Scheduler


@pytest.fixture(scope="module")
def proxy(bare_cluster):
    with Proxy(bare_cluster) as running, Processes() as processes:
        scheduler = Scheduler(processes, running.kubeconfig, "--no-leader-elect").synced()
        yield running
        assert "Traceback" not in scheduler.process.output()


def wait_for_message(cluster, name, text):
    eventually(lambda: text in cluster.scheduled_condition(name).get("message", ""))


def assert_bound_within_a_second(cluster, proxy, changed_at):
    eventually(lambda: cluster.node_of("waiter"))
    assert proxy.seen(f"{BINDS.removesuffix('binding')}waiter/binding")[-1].time - changed_at < 1


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_the_freeing_change_binds_the_pod(cluster, proxy, scene):
    steps = scene(cluster.api)
    options, reason = next(steps)
    time.sleep(0.2)  # Watches of different kinds are not ordered.
    cluster.api.create(pod("waiter", **options))
    wait_for_message(cluster, "waiter", reason)
    assert cluster.node_of("waiter") is None
    next(steps, None)
    assert_bound_within_a_second(cluster, proxy, time.monotonic())


def test_another_pods_failed_bind_frees_its_room(cluster, proxy):
    cluster.api.create(node("n1", cpu=1))
    busy = proxy.refuse("/first/binding", 429, retry_after=1)
    cluster.api.create(pod("first", cpu=1))
    eventually(lambda: busy.hits)
    cluster.api.create(pod("waiter", cpu=1))
    wait_for_message(cluster, "waiter", "Insufficient cpu")
    refusal = proxy.refuse("/first/binding", 403)
    busy.end()
    eventually(lambda: refusal.hits)
    assert_bound_within_a_second(cluster, proxy, proxy.seen("/first/binding")[-1].time)
    assert cluster.node_of("first") is None
