"""The rows of the gang table in which the API server has a part."""

import random
import signal
from collections import defaultdict

import pytest

from tests.chaos.run import CRD
from tests.chaos.workload import GROUP, condition_of, gang_of, node_of, pod_group
from tests.service.test_pre_binds import PLUGINS
from tests.support import eventually
from tests.support.builders import node, pod, priority_class
from tests.support.proxy import BINDS
from tests.support.scheduler import SHORT_LEASE, configuration
from tests.support.workloads import READY, budget


def install_crd(cluster):
    cluster.kubectl("apply", "-f", CRD)
    cluster.kubectl("wait", "--for=condition=Established", "-f", CRD)


@pytest.fixture
def crd(cluster):
    install_crd(cluster)
    yield
    cluster.api.delete("podgroups")


def members(name, size, **options):
    return [pod(f"{name}-{i}", labels={GROUP: name}, **{"cpu": 1, **options}) for i in range(size)]


def add_gang(api, name, size, **options):
    api.create_all([pod_group(name, size), *members(name, size, **options)])


def bound(api, name):
    return sum(bool(node_of(each)) for each in api.list("pods", labels=f"{GROUP}={name}"))


def all_say(api, name, text):
    conditions = map(condition_of, api.list("pods", labels=f"{GROUP}={name}"))
    return all(c.get("reason") == "Unschedulable" and text in c["message"] for c in conditions)


def test_the_crd_may_arrive_after_the_scheduler(cluster, api, start):
    cluster.kubectl("delete", "--ignore-not-found", "-f", CRD)
    api.create_all([node("n1"), *members("early", 2)])
    start()
    eventually(lambda: all_say(api, "early", "does not exist yet"))
    install_crd(cluster)
    api.create(pod_group("early", 3))
    eventually(lambda: all_say(api, "early", "minMember of 3"))
    api.create(members("early", 3)[2])
    eventually(lambda: bound(api, "early") == 3)


def test_a_stuck_gang_holds_nothing_and_starts_when_it_fits(cluster, api, crd, start):
    api.create(node("n1", cpu=9))
    start()
    add_gang(api, "big", 10)
    eventually(lambda: all_say(api, "big", "9 of 10 fit"))
    api.create(pod("single", cpu=9))
    eventually(lambda: cluster.node_of("single"))
    assert bound(api, "big") == 0
    api.create(node("n2", cpu=10))
    eventually(lambda: bound(api, "big") == 10)


def test_victims_go_only_when_the_whole_gang_can_be_seated(cluster, api, crd, proxy, start):
    api.create_all([priority_class("high", 10), node("n1", cpu=1)])
    api.create_all(pod(f"victim-{i}", cpu=1, node=f"n{i}") for i in (1, 2))
    start(through=proxy.kubeconfig)
    add_gang(api, "job", 2, priority_class_name="high")
    eventually(lambda: all_say(api, "job", "of 2 fit"))
    assert not proxy.seen("^DELETE")

    api.create(node("n2", cpu=1))
    eventually(lambda: len(proxy.seen("^DELETE")) == 2)
    api.delete("pods", "victim-1")
    api.create(pod("opportunist", cpu=1))
    eventually(lambda: cluster.scheduled_condition("opportunist"))
    assert (cluster.node_of("opportunist"), bound(api, "job")) == (None, 0)
    api.delete("pods", "victim-2")
    eventually(lambda: bound(api, "job") == 2)


def test_a_failed_bind_keeps_the_members_room(cluster, api, crd, proxy, start):
    api.create(node("n1", cpu=3))
    refusal = proxy.refuse("/job-2/binding", 403)
    start(through=proxy.kubeconfig, config=configuration("podMaxBackoffSeconds: 1"))
    add_gang(api, "job", 3)
    eventually(lambda: bound(api, "job") == 2 and cluster.scheduled_condition("job-2"))
    api.create(pod("opportunist", cpu=1))
    eventually(lambda: cluster.scheduled_condition("opportunist"))
    # The member is bound again after a failure only if it still has its room.
    before = refusal.hits
    eventually(lambda: refusal.hits >= before + 2)
    assert cluster.node_of("opportunist") is None
    refusal.end()
    eventually(lambda: bound(api, "job") == 3)


def test_a_new_leader_completes_a_gang_before_older_pods(cluster, api, crd, proxy, start):
    api.create(node("n1", cpu=3))
    proxy.lose_requests("/job-2/binding")
    leader = start(through=proxy.kubeconfig, config=SHORT_LEASE)
    add_gang(api, "job", 3)
    eventually(lambda: bound(api, "job") == 2)
    leader.stop(signal.SIGKILL)
    api.create(pod("a-first-in-the-list", cpu=1))
    start(config=SHORT_LEASE)
    eventually(lambda: bound(api, "job") == 3)
    assert cluster.node_of("a-first-in-the-list") is None

    api.delete("pods", "a-first-in-the-list")
    api.delete("pods", "job-0")
    api.create(members("job", 1)[0])
    eventually(lambda: bound(api, "job") == 3)


def test_no_member_is_bound_until_every_pre_bind_step_is_ready(cluster, api, crd, start, tmp_path):
    (tmp_path / "steps.py").write_text(PLUGINS)
    api.create(node("n1"))
    scheduler = start("--plugin", tmp_path / "steps.py")
    first, slow, extra = members("job", 3)
    slow["metadata"]["labels"]["licence"] = "600"
    api.create_all([pod_group("job", 2), first, slow])
    scheduler.wait_for("scheduler_cache_size", 2, type="assumed_pods")
    api.create(extra)
    api.create(pod("marker"))
    eventually(lambda: cluster.node_of("marker"))
    scheduler.wait_for("berth_writes_pending", 0, kind="bind")
    assert bound(api, "job") == 0
    (tmp_path / "job-1.licence").touch()
    eventually(lambda: bound(api, "job") == 3)


@pytest.mark.parametrize("trouble", ["timeout", "deletion"])
def test_if_one_member_cannot_be_bound_none_is(cluster, api, crd, start, tmp_path, trouble):
    (tmp_path / "steps.py").write_text(PLUGINS)
    api.create(node("n1", cpu=3))
    scheduler = start("--plugin", tmp_path / "steps.py")
    pods = members("job", 3)
    pods[1]["metadata"]["labels"]["licence"] = "0.1" if trouble == "timeout" else "600"
    api.create_all([pod_group("job", 3), *pods])
    if trouble == "deletion":
        scheduler.wait_for("scheduler_cache_size", 3, type="assumed_pods")
        api.delete("pods", "job-2")
        (tmp_path / "job-1.licence").touch()
        eventually(lambda: all_say(api, "job", "minMember of 3"))
    else:
        cause = 'member "job-1" could not be bound: running PreBind plugin "Licence"'
        eventually(lambda: cause in cluster.scheduled_condition("job-0").get("message", ""))
    api.create(pod("other", cpu=3))
    eventually(lambda: cluster.node_of("other"))
    assert bound(api, "job") == 0


def test_gangs_keep_their_order_through_a_restart(cluster, api, crd, start):
    api.create_all([node("n1", cpu=2), pod("blocker", cpu=2, node="n1")])

    def second(name):
        return api.get("pods", f"{name}-1")["metadata"]["creationTimestamp"]

    # A list is in the order of names, and creation times have only whole seconds.
    for name, earlier in [("c", None), ("a", "c"), ("b", "a")]:
        while earlier:
            probe = api.create(pod("clock", scheduler="nobody"))
            api.delete("pods", "clock")
            if probe["metadata"]["creationTimestamp"] > second(earlier):
                break
        add_gang(api, name, 2)
    start()
    ending = ["blocker"]
    for name in "cab":
        for each in ending:
            api.delete("pods", each)
        eventually(lambda: sum(bound(api, each) for each in "abc") == 2)
        assert bound(api, name) == 2
        ending = [f"{name}-0", f"{name}-1"]


def test_a_refused_eviction_leaves_the_survivors(cluster, api, crd, proxy, start):
    api.create_all([node("n1", cpu=1), *members("job", 1, node="n1"), members("job", 2)[1]])
    group = pod_group("job", 2)
    group["spec"]["scheduleTimeoutSeconds"] = 1
    api.create_all([group, pod("next", cpu=1)])
    refusal = proxy.refuse("/job-0/eviction", 403)
    scheduler = start(through=proxy.kubeconfig)
    eventually(lambda: refusal.hits >= 2)
    assert "deletionTimestamp" not in api.get("pods", "job-0")["metadata"]
    refusal.end()
    scheduler.wait_for("berth_gang_evicted_pods_total", 1)
    assert not proxy.seen("^DELETE")


def test_a_budget_that_berth_has_not_seen_yet_still_holds(cluster, api, crd, proxy, start):
    api.create_all([node("n1", cpu=1), *members("job", 1, node="n1"), members("job", 2)[1]])
    api.status("pods", "job-0", READY)
    api.create(pod_group("job", 2) | {"spec": {"minMember": 2, "scheduleTimeoutSeconds": 1}})
    scheduler = start(through=proxy.kubeconfig)
    proxy.stall_watches("/poddisruptionbudgets")
    api.create(budget("job", minAvailable=1, selector={}))
    api.create(pod("next", cpu=1))
    eventually(lambda: 429 in [each.status for each in proxy.seen("/job-0/eviction")])
    eventually(lambda: "cannot" in scheduler.process.output())
    assert "deletionTimestamp" not in api.get("pods", "job-0")["metadata"]
    assert scheduler.metric("berth_gang_evicted_pods_total") == 0


@pytest.mark.long
def test_200_random_gangs_all_complete(api, crd, proxy, start):
    rng = random.Random(8)
    sizes = {f"g{i}": rng.randint(2, 6) for i in range(200)}
    api.create_all(node(f"n{i}", cpu=8) for i in range(8))
    start(through=proxy.kubeconfig)
    arriving, finished = list(sizes), []

    def whole_gangs():
        """Binds in flight may show a gang in part, but it must not stay so."""
        seen = defaultdict(int)
        for each in api.list("pods", fields="spec.nodeName!="):
            seen[gang_of(each)] += 1
        return all(sizes[name] == count for name, count in seen.items()) and sorted(seen)

    while len(finished) < len(sizes):
        while arriving and len(sizes) - len(arriving) - len(finished) < 15:
            name = arriving.pop()
            add_gang(api, name, sizes[name], cpu=rng.choice([1, 2, 4]))
        running = eventually(whole_gangs, interval=0.02)
        for name in rng.sample(running, (len(running) + 1) // 2):
            selector = f"?labelSelector={GROUP}%3D{name}"
            api.request("DELETE", api.path("pods") + selector, {"gracePeriodSeconds": 0})
            finished.append(name)
    assert sum(request.status == 201 for request in proxy.seen(BINDS)) == sum(sizes.values())
