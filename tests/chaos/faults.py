"""The faults. Each one changes the workload while it lasts."""

import signal
import time

from tests.chaos.workload import gang_of, name_of
from tests.support import eventually
from tests.support.proxy import BINDS, EVENTS, LEASES, STATUS_PATCHES, WATCHES

WRITES = f"{BINDS}|{STATUS_PATCHES}|{EVENTS}|^DELETE "


def _mid_bind(run, leader):
    """Leave the leader with decisions of which the server has heard only some."""
    refusal = leader.proxy.refuse(BINDS, 429, times=run.random.randint(1, 4), retry_after=1)
    run.workload.churn()
    return refusal


def no_fault(run, leader):
    run.workload.churn()


def leader_killed(run, leader):
    refusal = _mid_bind(run, leader)
    leader.scheduler.stop(signal.SIGKILL)
    refusal.end()
    leader.start()
    run.workload.churn()


def leader_stopped(run, leader):
    _mid_bind(run, leader)
    assert leader.scheduler.stop() == 0
    leader.start()
    run.workload.churn()


def leader_frozen(run, leader):
    refusal = _mid_bind(run, leader)
    leader.scheduler.process.send_signal(signal.SIGSTOP)
    leader.set_ready(False)
    refusal.end()
    (rival,) = (replica for replica in run.replicas if replica is not leader)
    eventually(rival.scheduler.leading)
    replaced_at = time.monotonic()
    run.workload.churn()
    run.settle()
    asked = len(leader.proxy.seen(LEASES))
    leader.scheduler.process.send_signal(signal.SIGCONT)
    leader.set_ready(True)
    # Its writes fell due while it was frozen, so they go before its third look at the Lease.
    eventually(lambda: len(leader.proxy.seen(LEASES)) >= asked + 3)
    if rival.scheduler.leading():
        late = [each for each in leader.proxy.seen(WRITES) if each.time > replaced_at]
        # Only a write frozen between its last check and the socket can escape.
        assert len(late) <= 1, late
        run.in_flight |= {each.line.split("/")[6] for each in late if "/binding" in each.line}


def api_server_restarted(run, leader):
    run.workload.churn()
    run.cluster.restart_api_server()
    run.workload.churn()


def watches_cut(run, leader):
    for _ in range(3):
        leader.proxy.cut_watches()
        run.workload.churn()


def watches_stalled(run, leader):
    leader.proxy.stall_watches(run.random.choice([WATCHES, "/pods", "/nodes", "/podgroups"]))
    run.workload.churn()


def watches_expired(run, leader):
    listing = leader.proxy.hold(r"^GET /api/v1/pods\?.*limit")
    leader.proxy.expire_watches("pods")
    run.workload.churn()
    eventually(lambda: listing.hits)
    run.workload.churn()
    listing.end()


def bind_answers_lost(run, leader):
    leader.proxy.lose_answers(BINDS, times=5)
    leader.proxy.lose_requests(BINDS, times=2)
    run.workload.churn()


def bind_delayed(run, leader):
    held = leader.proxy.hold(run.random.choice([BINDS, STATUS_PATCHES]))
    run.workload.churn()
    time.sleep(0.5)
    run.workload.churn()
    held.end()


def _burst(run, leader, status, retry_after=None):
    burst = leader.proxy.refuse(run.random.choice([WRITES, ""]), status, retry_after=retry_after)
    run.workload.churn()
    time.sleep(1)
    burst.end()


def burst_of_429(run, leader):
    _burst(run, leader, 429, retry_after=1)


def burst_of_500(run, leader):
    _burst(run, leader, 500)


def pod_recreated(run, leader):
    """The old pod's bind is on its way, and only a relist shows that the pod is another one."""
    held = leader.proxy.hold(BINDS)
    run.workload.churn()
    time.sleep(0.3)
    leader.proxy.stall_watches("/pods")
    pods = run.workload.reap()
    for pod in sorted((p for p in pods if not gang_of(p)), key=lambda p: "nodeName" in p["spec"])[
        :8
    ]:
        run.workload.remove([pod], pods)
        run.workload.add_pod(name_of(pod))
    held.end()
    leader.proxy.expire_watches("pods")


def node_deleted_unseen(run, leader):
    leader.proxy.stall_watches("/nodes")
    run.workload.look()
    nodes = run.workload.nodes
    run.cluster.api.delete("nodes", nodes.pop(run.random.randrange(len(nodes))))
    run.workload.add_node()
    run.workload.churn()
    leader.proxy.expire_watches("nodes")


def pods_bound_by_another(run, leader):
    held = leader.proxy.hold(BINDS)
    run.workload.churn()
    api = run.cluster.api
    for pod in api.list("pods", fields="spec.nodeName=")[:3]:
        binding = {"metadata": {"name": name_of(pod)}, "target": {"name": run.workload.nodes[0]}}
        api.send("POST", api.path("pods", f"{name_of(pod)}/binding"), binding)
    held.end()


# A synced leader answers all through these, so no overcommit is excused.
KEEP_THE_LEADER = [no_fault, bind_answers_lost, bind_delayed, pods_bound_by_another]

ALONE = [
    leader_killed,
    leader_stopped,
    leader_frozen,
    api_server_restarted,
    watches_cut,
    watches_stalled,
    watches_expired,
    bind_answers_lost,
    bind_delayed,
    burst_of_429,
    burst_of_500,
    pod_recreated,
    node_deleted_unseen,
]
