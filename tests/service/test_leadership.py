import signal

from berth_scheduler.kube.lease import POLICY_HASH, SCHEDULER_NAMES
from tests.support import eventually, stays
from tests.support.builders import node, pod
from tests.support.proxy import BINDS, LEASES
from tests.support.scheduler import SHORT_LEASE


def lease(api):
    (found,) = (each for each in api.list("leases") if "berth" in each["metadata"]["name"])
    return found


def test_sigterm_finishes_binds_and_then_releases_the_lease(cluster, api, proxy, start):
    api.create_all([node("n1"), pod("p")])
    held = proxy.hold(BINDS)
    leader = start("--scheduler-name", "berth", "--scheduler-name", "ray", through=proxy.kubeconfig)
    eventually(lambda: held.hits)
    annotations = lease(api)["metadata"]["annotations"]
    assert (annotations[SCHEDULER_NAMES], bool(annotations[POLICY_HASH])) == ("berth,ray", True)

    leader.process.send_signal(signal.SIGTERM)
    api.create(pod("too-late"))
    stays(lambda: lease(api)["spec"]["holderIdentity"])
    held.end()
    assert leader.process.wait(60) == 0
    assert cluster.node_of("p") == "n1"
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
    api.status("nodes", "n1", {"allocatable": {"cpu": "2"}})
    leader.stop()
    eventually(lambda: standby.metric("scheduler_schedule_attempts_total"))
    stays(lambda: not proxy.seen(BINDS))


def test_a_leader_cut_off_from_its_lease_pauses_and_resumes(cluster, api, proxy, start):
    api.create(node("n1", cpu=1))
    leader = start(through=proxy.kubeconfig, config=SHORT_LEASE)
    failing = proxy.refuse(BINDS, 500)
    api.create(pod("p", cpu=1))
    eventually(lambda: failing.hits)
    outage = proxy.refuse(LEASES, 500)
    eventually(lambda: not leader.leading())
    failing.end()
    stays(lambda: not cluster.node_of("p"), 3.5)
    outage.end()
    eventually(lambda: cluster.node_of("p"))
