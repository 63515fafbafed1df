"""The rows of the gang table in which the API server has a part."""

import random
import signal
from collections import defaultdict

import pytest

from tests.chaos.run import CRD
from tests.chaos.workload import GROUP, condition_of, gang_of, node_of, pod_group
from tests.support import eventually
from tests.support.builders import node, pod, priority_class
from tests.support.proxy import BINDS
from tests.support.scheduler import SHORT_LEASE, configuration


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
