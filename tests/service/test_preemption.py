import pytest

from tests.support import eventually
from tests.support.builders import node, pod, priority_class
from tests.support.proxy import STATUS_PATCHES

DELETES = "^DELETE "


@pytest.fixture(autouse=True)
def _two_full_nodes(api):
    api.create_all([priority_class("high", 10), priority_class("low", 1)])
    api.create_all([node("n1", cpu=2), node("n2", cpu=2)])
    api.create(pod("victim", cpu=2, node="n1"))
    api.create(pod("spared", cpu=2, node="n2", priority_class_name="low"))


def terminating(api):
    return {p["metadata"]["name"] for p in api.list("pods") if "deletionTimestamp" in p["metadata"]}


def nomination(api, name):
    return api.get("pods", name)["status"].get("nominatedNodeName")


def test_one_need_evicts_once_and_keeps_the_room_across_a_restart(cluster, api, proxy, start):
    scheduler = start(through=proxy.kubeconfig)
    api.create(pod("urgent", cpu=2, priority_class_name="high"))
    eventually(lambda: terminating(api) == {"victim"} and nomination(api, "urgent") == "n1")
    (mark,) = api.get("pods", "victim")["status"]["conditions"]
    assert (mark["type"], mark["reason"]) == ("DisruptionTarget", "PreemptionByScheduler")
    eventually(lambda: "Preempted" in {event["reason"] for event in api.list("events")})
    assert scheduler.metric("scheduler_preemption_victims_sum") == 1

    scheduler.stop()
    api.create(pod("opportunist", cpu=2))
    start(through=proxy.kubeconfig)
    eventually(lambda: cluster.scheduled_condition("opportunist"))
    api.delete("pods", "victim")
    assert eventually(lambda: cluster.node_of("urgent")) == "n1"
    assert cluster.node_of("opportunist") is None
    assert len(proxy.seen(DELETES)) == 1


def test_a_slow_eviction_is_not_started_again(cluster, api, proxy, start):
    scheduler = start(through=proxy.kubeconfig)
    held = proxy.hold("/victim/status")
    api.create(pod("urgent", cpu=2, priority_class_name="high"))
    eventually(lambda: held.hits)
    api.create(node("useless", cpu=2, pods=0))
    api.patch("pods", "urgent", {"metadata": {"labels": {"changed": "yes"}}})
    scheduler.wait_for("scheduler_cache_size", 3, type="nodes")
    api.create(pod("marker", cpu=3))
    eventually(lambda: cluster.scheduled_condition("marker"))
    # Both changes have been seen. Now wait until the attempts that they caused are over.
    scheduler.wait_for("scheduler_pending_pods", 2, queue="unschedulable")
    assert scheduler.metric("berth_writes_pending", kind="eviction") == 1
    assert (held.hits, terminating(api)) == (1, set())
    held.end()
    eventually(lambda: terminating(api) == {"victim"})


def test_a_refused_eviction_is_tried_again(api, proxy, start):
    proxy.refuse(DELETES, 403, times=1)
    start(through=proxy.kubeconfig)
    api.create(pod("urgent", cpu=2, priority_class_name="high"))
    eventually(lambda: terminating(api) == {"victim"})


def test_nobody_is_evicted_for_a_pod_that_has_gone(api, proxy, start):
    scheduler = start(through=proxy.kubeconfig)
    failing = proxy.refuse(STATUS_PATCHES, 500)
    api.create(pod("urgent", cpu=2, priority_class_name="high"))
    eventually(lambda: proxy.seen("/victim/status"))
    api.delete("pods", "urgent")
    scheduler.wait_for("scheduler_pending_pods", 0)
    # The server still fails, so the eviction can leave the queue only by being given up.
    scheduler.wait_for("berth_writes_pending", 0, kind="eviction")
    failing.end()
    scheduler.wait_for("berth_writes_pending", 0)
    assert (proxy.seen(DELETES), terminating(api)) == ([], set())
