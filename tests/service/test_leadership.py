import signal

from berth_scheduler.kube.lease import POLICY_HASH, SCHEDULER_NAMES
from tests.support import eventually
from tests.support.builders import node, pod
from tests.support.proxy import BINDS, LEASES
from tests.support.scheduler import SHORT_LEASE, configuration


def lease(api):
    (found,) = (each for each in api.list("leases") if "berth" in each["metadata"]["name"])
    return found


def wait_for_requests(proxy, pattern, count):
    """The scheduler paces them, so they are a clock that stops when the scheduler does."""
    before = len(proxy.seen(pattern))
    eventually(lambda: len(proxy.seen(pattern)) >= before + count)


def test_sigterm_finishes_binds_and_then_releases_the_lease(cluster, api, proxy, start):
    api.create_all([node("n1"), pod("p")])
    held = proxy.hold(BINDS)
    names = "--scheduler-name", "berth", "--scheduler-name", "ray"
    often = configuration("leaderElection: {retryPeriod: 250ms}")
    leader = start(*names, through=proxy.kubeconfig, config=often)
    eventually(lambda: held.hits)
    annotations = lease(api)["metadata"]["annotations"]
    assert (annotations[SCHEDULER_NAMES], bool(annotations[POLICY_HASH])) == ("berth,ray", True)

    leader.process.send_signal(signal.SIGTERM)
    wait_for_requests(proxy, f"^PUT .*{LEASES}", 2)
    api.create(pod("too-late"))
    wait_for_requests(proxy, f"^PUT .*{LEASES}", 3)
    assert lease(api)["spec"]["holderIdentity"]
    held.end()
    assert leader.process.wait(60) == 0
    assert (cluster.node_of("p"), cluster.node_of("too-late")) == ("n1", None)
    assert not lease(api)["spec"]["holderIdentity"]


def test_a_new_leader_catches_up_before_it_decides(cluster, api, proxy, start):
    api.create(node("n1", cpu=1))
    leader = start()
    eventually(leader.leading)
    api.create(pod("big", cpu=2))
    standby = start("--watch-timeout", 300, through=proxy.kubeconfig)
    assert not standby.leading()

    # The standby sees the node grow, but not the pod that takes the new room.
    proxy.stall_watches("/pods")
    api.create(pod("unseen", cpu=1, node="n1"))
    leader.wait_for("scheduler_cache_size", 1, type="pods")
    api.status("nodes", "n1", {"allocatable": {"cpu": "2"}})
    api.create(node("marker", cpu=0))
    standby.wait_for("scheduler_cache_size", 2, type="nodes")
    leader.stop()
    attempts = "scheduler_schedule_attempts_total"
    eventually(lambda: standby.metric(attempts))
    assert standby.metric(attempts, result="unschedulable")
    assert standby.metric("scheduler_cache_size", type="assumed_pods") == 0
    assert not proxy.seen(BINDS)


def test_a_leader_cut_off_from_its_lease_pauses_and_resumes(cluster, api, proxy, start):
    api.create(node("n1", cpu=1))
    leader = start(through=proxy.kubeconfig, config=SHORT_LEASE)
    failing = proxy.refuse(BINDS, 500)
    api.create(pod("p", cpu=1))
    eventually(lambda: failing.hits)
    outage = proxy.refuse(LEASES, 500)
    eventually(lambda: not leader.leading())
    wait_for_requests(proxy, LEASES, 1)  # A bind that was already on its way has arrived by now.
    failing.end()
    # Eight tries at the Lease outlast the longest pause before a failed bind is sent again.
    wait_for_requests(proxy, LEASES, 8)
    assert cluster.node_of("p") is None
    outage.end()
    eventually(lambda: cluster.node_of("p"))
