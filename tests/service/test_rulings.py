"""What the leader makes of a Binding. The test is the other scheduler."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth.sandbox.registrations import ServingFiles
from berth_scheduler.service.binding_judge import INSISTING_SECONDS
from tests.support import builders, eventually
from tests.support.admission import REVIEWS, Admission, bind
from tests.support.in_process import call_berth
from tests.support.proxy import BINDS, WATCHES
from tests.support.scheduler import SHORT_LEASE

HELD = {"type": "assumed_pods"}
REFUSED = 403


@pytest.fixture
def admission(cluster, processes):
    cluster.api.create(builders.node("n", cpu=2))
    with Admission(cluster, processes) as running:
        yield running


@pytest.fixture
def leader(admission, proxy):
    return admission.wait_for_rulings(
        admission.start("--no-leader-elect", through=proxy.kubeconfig)
    )


def other(api, name, cpu=2, **options):
    return api.create(builders.pod(name, cpu=cpu, scheduler="other", **options))


def review_of(pod, node):
    metadata = {"name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
    request = {"uid": "1", "namespace": "default"}
    request["object"] = {"metadata": metadata, "target": {"name": node}}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def test_a_binding_counts_at_once_and_lapses_if_it_never_lands(cluster, api, admission, leader):
    pod = other(api, "never")
    assert bind(api, "never", "n", dry_run=True).status == 201
    assert leader.metric("scheduler_cache_size", **HELD) == 0
    # A stale resourceVersion passes admission, and then fails in storage.
    binding = {"metadata": {"name": "never", "resourceVersion": "1"}, "target": {"name": "n"}}
    assert api.send("POST", api.path("pods", "never/binding"), binding).status == 409
    assert leader.metric("scheduler_cache_size", **HELD) == 1
    api.create(builders.pod("ours", cpu=2))
    assert eventually(lambda: cluster.scheduled_condition("ours"))["reason"] == "Unschedulable"
    assert eventually(lambda: cluster.node_of("ours")) == "n"
    assert api.get("pods", "never") == pod


def test_a_silent_watch_causes_neither_an_overbooking_nor_a_refusal(api, leader, proxy):
    other(api, "ended", node="n")
    leader.wait_for("scheduler_cache_size", 1, type="pods")
    proxy.stall_watches("/pods")
    api.delete("pods", "ended")
    for name in ("first", "second"):
        other(api, name)
    assert bind(api, "first", "n").status == 201
    assert bind(api, "second", "n").status == REFUSED
    # The hold outlives its time, because the server says that the Binding has landed.
    reads = len(proxy.seen("^GET .*/pods/first$"))
    eventually(lambda: any(read.status for read in proxy.seen("^GET .*/pods/first$")[reads:]))
    assert bind(api, "second", "n").status == REFUSED


def test_an_unsynced_leader_refuses_nothing(api, leader, proxy):
    other(api, "there", node="n")
    other(api, "late")
    leader.wait_for("scheduler_cache_size", 1, type="pods")
    assert bind(api, "late", "n").status == REFUSED
    proxy.refuse(WATCHES, 503)
    proxy.cut_watches()
    leader.wait_for("berth_state_synced", 0)
    before = leader.metric(REVIEWS, result="unjudged")
    assert bind(api, "late", "n").status == 201
    assert leader.metric(REVIEWS, result="unjudged") == before + 1


def test_the_older_bindings_resource_is_ruled_on_too(api, leader):
    other(api, "there", node="n")
    other(api, "late")
    leader.wait_for("scheduler_cache_size", 1, type="pods")
    binding = {"metadata": {"name": "late"}, "target": {"name": "n"}}
    assert api.send("POST", api.path("bindings"), binding).status == REFUSED


def test_berth_bind_is_refused_room_that_is_promised_unless_it_is_forced(
    cluster, api, leader, proxy
):
    held = proxy.hold(BINDS)
    api.create(builders.pod("ours", cpu=2))
    eventually(lambda: held.hits)
    api.create(builders.node("m"))
    assert b"already being bound to n" in bind(api, "ours", "m").data
    other(api, "by-hand")
    done = cluster.call_berth("bind", "by-hand", "n")
    assert (done.returncode, "has gone to another pod" in done.stderr) == (2, True)
    assert cluster.call_berth("bind", "by-hand", "n", "--force").returncode == 0
    leader.wait_for("berth_unreviewed_binds_total", 1)
    leader.wait_for("berth_overcommit_races_total", 1)
    held.end()


@pytest.mark.long
def test_a_scheduler_that_counts_room_differently_gets_its_way_in_the_end(api, leader):
    other(api, "there", node="n")
    other(api, "insists")
    leader.wait_for("scheduler_cache_size", 1, type="pods")
    assert bind(api, "insists", "n").status == REFUSED
    eventually(lambda: bind(api, "insists", "n").status == 201, 3 * INSISTING_SECONDS, interval=1)


def test_a_call_without_the_token_learns_nothing_and_holds_nothing(api, admission, leader):
    fits, too_big = other(api, "fits"), other(api, "too-big", cpu=3)
    token = admission.files.token
    paths = [
        "/",
        "/validate",
        "/validate/",
        f"/validate/{token[:-1]}",
        "/mutate/%C3%A9",
        f"/{token}/",
    ]
    answers = [admission.post(p, review_of(pod, "n")) for p in paths for pod in (fits, too_big)]
    assert len({(each.status, each.data) for each in answers}) == 1
    assert answers[0].status == 401
    assert leader.metric("scheduler_cache_size", **HELD) == 0
    assert leader.metric("berth_admission_bad_calls_total", result="unauthorized") == len(answers)

    assert admission.post(f"/validate/{token}", review_of(fits, "n")).json()["response"]["allowed"]
    assert leader.metric("scheduler_cache_size", **HELD) == 1
    for body in ([], review_of(fits, 7), review_of(fits, "n") | {"request": {"uid": "1"}}):
        assert admission.post(f"/validate/{token}", body).status == 400
    assert token not in leader.process.output()
    assert "Traceback" not in leader.process.output()


def test_a_standby_passes_calls_to_the_leader_and_rules_once_it_leads(api, admission, tmp_path):
    (tmp_path / "config.yaml").write_text(SHORT_LEASE)
    first = admission.wait_for_rulings(admission.start("--config", tmp_path / "config.yaml"))
    second = admission.start("--config", tmp_path / "config.yaml")
    other(api, "there", node="n")
    late = other(api, "late")
    for each in (first, second):
        each.wait_for("scheduler_cache_size", 1, type="pods")

    admission.ready.discard(first.admission_port)
    answer = admission.post(f"/validate/{admission.files.token}", review_of(late, "n"))
    assert (answer.json()["response"]["allowed"], answer.headers["connection"]) == (False, "close")
    assert [each.metric(REVIEWS, result="refused") for each in (first, second)] == [1, 0]

    first.stop(signal.SIGKILL)
    assert bind(api, "late", "n", dry_run=True).status == 201
    admission.wait_for_rulings(second)
    assert bind(api, "late", "n").status == REFUSED
    assert second.stop() == 0


def test_a_new_leader_is_asked_although_connections_to_a_frozen_one_were_open(
    api, admission, tmp_path
):
    (tmp_path / "config.yaml").write_text(SHORT_LEASE)
    first = admission.wait_for_rulings(admission.start("--config", tmp_path / "config.yaml"))
    other(api, "too-big", cpu=3)
    with ThreadPoolExecutor(8) as pool:  # A ruling on an unknown pod is slow, so these overlap.
        pool.map(lambda _: bind(api, "unknown", "n", dry_run=True), range(8))
    second = admission.start("--config", tmp_path / "config.yaml")
    first.process.send_signal(signal.SIGSTOP)
    admission.ready.discard(first.admission_port)
    eventually(second.leading)
    assert [bind(api, "too-big", "n", dry_run=True).status for _ in range(8)] == [REFUSED] * 8
    first.stop(signal.SIGKILL)


def test_berth_s_own_pods_are_never_refused(api, leader):
    api.create(builders.namespace("berth-system"))
    for namespace, status in (("default", REFUSED), ("berth-system", 201)):
        other(api, "too-big", cpu=3, namespace=namespace)
        assert bind(api, "too-big", "n", namespace).status == status


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--admission-listen=127.0.0.1:0"], "go together"),
        (["ALL", "--admission-listen=:0"], "this replica's own address"),
        (["ALL", "--shadow"], "--shadow rules on nothing"),
        (["ALL", f"--token-file={__file__}"], "32 to 253 lowercase letters and digits"),
        (["ALL", f"--tls-ca={__file__}"], "has no PEM certificate"),
    ],
)
def test_flags_that_cannot_work_are_one_line(flags, cause, tmp_path):
    if flags[0] == "ALL":
        flags = [*ServingFiles.create(tmp_path / "tls").scheduler_flags(0), *flags[1:]]
    done = call_berth("run", *flags)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True)
