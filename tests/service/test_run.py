"""`berth run` from the outside: what it writes, and what it says when it cannot start."""

import select
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3
import yaml

from tests.support import eventually, free_port, run_berth
from tests.support.builders import node, pod, priority_class
from tests.support.proxy import BINDS, STATUS_PATCHES
from tests.support.scheduler import Scheduler, configuration


def events_of(api, name):
    found = api.request("GET", "/apis/events.k8s.io/v1/namespaces/default/events")["items"]
    return {(e["reason"], e["note"]) for e in found if e["regarding"]["name"] == name}


def test_pods_are_bound_or_told_why_not(cluster, api, proxy, start):
    api.create_all([node("n1", cpu=2), pod("fits", cpu=1), pod("huge", cpu=3)])
    api.create(pod("foreign", scheduler="default-scheduler"))
    scheduler = start(through=proxy.kubeconfig)

    assigned = {("Scheduled", "Successfully assigned default/fits to n1")}
    eventually(lambda: events_of(api, "fits") == assigned and events_of(api, "huge"))
    condition = eventually(lambda: cluster.scheduled_condition("huge"))
    assert (condition["status"], condition["reason"]) == ("False", "Unschedulable")
    assert condition["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert events_of(api, "huge") == {("FailedScheduling", condition["message"])}
    assert (cluster.node_of("foreign"), cluster.scheduled_condition("foreign")) == (None, {})

    attempts = "scheduler_schedule_attempts_total"
    assert scheduler.metric(attempts, result="scheduled", profile="berth") == 1
    assert scheduler.metric(attempts, result="unschedulable", profile="berth") >= 1
    assert scheduler.metric("scheduler_pending_pods", queue="unschedulable") == 1
    assert scheduler.metric("scheduler_pod_scheduling_attempts_count") == 1
    for path in ("livez", "readyz"):
        assert urllib3.request("GET", f"http://127.0.0.1:{scheduler.port}/{path}").status == 200

    assert scheduler.stop() == 0
    successor = start(through=proxy.kubeconfig)
    eventually(lambda: successor.metric(attempts, result="unschedulable"))
    # A condition is queued before the event that goes with it.
    eventually(lambda: successor.metric("berth_api_writes_total", kind="event"))
    successor.wait_for("berth_writes_pending", 0)
    assert len(proxy.seen(STATUS_PATCHES)) == 1


def test_nothing_is_decided_before_every_list_is_in(cluster, api, proxy, processes):
    api.create_all([node("n1"), pod("p")])
    held = proxy.hold("/storageclasses")
    scheduler = Scheduler(processes, proxy.kubeconfig)
    eventually(lambda: held.hits and proxy.seen("/pods.*watch=true"))
    scheduler.wait_for("scheduler_cache_size", 1, type="nodes")
    api.create_all([node("n2"), pod("marker", node="n2")])
    scheduler.wait_for("scheduler_cache_size", 2, type="nodes")
    eventually(lambda: scheduler.metric("scheduler_cache_size", type="pods"))
    assert not scheduler.leading()
    assert not proxy.seen(BINDS)
    ready = urllib3.request("GET", f"http://127.0.0.1:{scheduler.port}/readyz", retries=False)
    assert (ready.status, b"storageclasses" in ready.data) == (503, True)
    held.end()
    eventually(lambda: cluster.node_of("p"))


def test_priority_decides_who_gets_the_last_seat(cluster, api, start):
    api.create(priority_class("high", 10))
    api.create_all([node("n1", pods=1), pod("a"), pod("z", priority_class_name="high")])
    start()
    eventually(lambda: cluster.scheduled_condition("a"))
    assert (cluster.node_of("a"), eventually(lambda: cluster.node_of("z"))) == (None, "n1")


def test_an_object_that_cannot_be_understood_stops_nothing_else(cluster, api, start):
    api.create_all(
        [node("taken"), node("free", cpu=1), node("vast", cpu="1e40", unschedulable=True)]
    )
    api.create(pod("squatter", node="taken", cpu="1e40"))
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    api.create_all([pod("dra", resource_claims=claims), pod("greedy", memory="1e40")])
    api.create_all([pod("plain", cpu=1), pod("second", cpu=1)])
    start()
    eventually(lambda: all(map(cluster.scheduled_condition, ("dra", "greedy", "plain", "second"))))
    assert {cluster.node_of("plain"), cluster.node_of("second")} == {"free", None}
    assert cluster.node_of("dra") is cluster.node_of("greedy") is None
    assert "resourceClaims" in cluster.scheduled_condition("dra")["message"]


def test_a_lost_race_with_another_scheduler_is_counted(cluster, api, proxy, start):
    api.create(node("n1", cpu=1))
    scheduler, held = start(through=proxy.kubeconfig), proxy.hold(BINDS)
    api.create(pod("ours", cpu=1))
    eventually(lambda: held.hits)
    assert scheduler.metric("berth_overcommit_races_total") == 0
    api.create(pod("theirs", cpu=1, node="n1"))
    held.end()
    eventually(lambda: scheduler.metric("berth_overcommit_races_total") == 1)


def test_a_pod_whose_bind_is_refused_says_so_and_is_retried(cluster, api, proxy, start):
    api.create_all([node("n1"), pod("p")])
    refusal = proxy.refuse(BINDS, 403)
    start(through=proxy.kubeconfig)
    condition = eventually(lambda: cluster.scheduled_condition("p"))
    assert condition["reason"] == "SchedulerError"
    assert condition["message"] == 'running Bind plugin "DefaultBinder": injected fault'
    refusal.end()
    eventually(lambda: cluster.node_of("p"))


def assert_refused(*args, cause):
    done = run_berth("run", "--metrics-listen", "127.0.0.1:0", *args)
    assert done.returncode == 2, done.stderr
    (line,) = done.stderr.splitlines()
    assert cause in line


def test_bad_surroundings_give_one_line(cluster):
    assert_refused(cause="no credentials")
    assert_refused("--kubeconfig", cluster.directory / "none", cause="does not exist")
    nobody_home = f"https://127.0.0.1:{free_port()}"
    dead = cluster.write_kubeconfig("dead", cluster.token, nobody_home)
    assert_refused("--kubeconfig", dead, cause=f"cannot reach the API server at {nobody_home}")
    wrong = cluster.write_kubeconfig("wrong", "not-the-token")
    assert_refused("--kubeconfig", wrong, cause="rejected the credentials")
    good = ("--kubeconfig", cluster.kubeconfig)
    assert_refused(*good, "--metrics-listen", "10251", cause="must be HOST:PORT")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert_refused(*good, "--metrics-listen", address, cause=f"cannot listen on {address}")


@pytest.mark.parametrize(
    ("verb", "cause"),
    [("watch", "cannot watch resource"), ("delete", "delete pods"), ("update", "update leases")],
)
def test_a_missing_verb_is_named(cluster, api, verb, cause):
    name = f"no-{verb}"
    verbs = {"get", "list", "watch", "create", "update", "patch", "delete"} - {verb}
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": sorted(verbs)}]
    api.create({"kind": "ClusterRole", "metadata": {"name": name}, "rules": rules})
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        name,
        f"--clusterrole={name}",
        f"--serviceaccount=default:{name}",
    )
    done = run_berth(
        "run",
        "--metrics-listen",
        "127.0.0.1:0",
        "--kubeconfig",
        cluster.service_account_kubeconfig("default", name),
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert cause in line


def test_a_lease_in_a_missing_namespace_is_named(cluster):
    flags = ("--kubeconfig", cluster.kubeconfig, "--lease-namespace", "nowhere")
    assert_refused(*flags, cause='Lease nowhere/berth: namespaces "nowhere" not found')


def test_a_configured_rate_limit_is_kept(cluster, api, proxy, start):
    api.create_all([node("n1"), *(pod(f"p{i}") for i in range(12))])
    start(through=proxy.kubeconfig, config=configuration("clientConnection: {qps: 5, burst: 2}"))
    eventually(lambda: len(proxy.seen(BINDS)) == 12)
    # No bind can precede the list, so a slow machine only widens the gap.
    listed = proxy.seen("^GET /api/v1/pods")[0]
    assert proxy.seen(BINDS)[-1].time - listed.time >= (12 - 2) / 5


def test_a_plugin_that_hangs_fails_the_liveness_probe(api, start, tmp_path):
    (tmp_path / "hang.py").write_text(
        "import time, berth\n@berth.filter(reason='x')\ndef hang(pod, node): time.sleep(600)\n"
    )
    scheduler = start("--plugin", tmp_path / "hang.py")
    api.create_all([node("n1"), pod("p")])
    url = f"http://127.0.0.1:{scheduler.port}/livez"
    eventually(lambda: b"stuck" in urllib3.request("GET", url, retries=False).data)
    assert urllib3.request("GET", url, retries=False).status == 503


def test_a_kubeconfigs_proxy_url_carries_reads_and_writes(cluster, api, start):
    tunnels = []

    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            tunnels.append(self.path)
            with socket.create_connection(("127.0.0.1", cluster.port)) as server, suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {server: self.connection, self.connection: server}
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    other[source].sendall(data)

    # Nothing listens at the address in the kubeconfig, so only the tunnel can get through.
    address = f"127.0.0.1:{free_port()}"
    path = cluster.write_kubeconfig("tunnelled", cluster.token, f"https://{address}")
    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as tunnel:
        threading.Thread(target=tunnel.serve_forever, daemon=True).start()
        config = yaml.safe_load(path.read_text())
        config["clusters"][0]["cluster"]["proxy-url"] = f"http://127.0.0.1:{tunnel.server_port}"
        path.write_text(yaml.safe_dump(config))
        api.create_all([node("n1"), pod("p")])
        start(through=path)
        eventually(lambda: cluster.node_of("p"))
        tunnel.shutdown()
    assert set(tunnels) == {address}
