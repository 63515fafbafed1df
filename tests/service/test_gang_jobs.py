"""Gangs made by the real Job controller, on simulated kubelets.

Each test has a namespace and nodes of its own. The Job controller waits ten seconds before a
retry, so all the scenes are set first, and then each is followed to its end.
"""

import pytest

from berth.builders import pod_group
from berth.sandbox.kubelet import RUN_SECONDS, STOP_SECONDS
from berth.sandbox.sandbox import start_nodes
from berth_scheduler.model.pod import GANG_LABEL
from tests.chaos.workload import condition_of, name_of, node_of
from tests.service.test_gangs import install_crd
from tests.support import builders, eventually
from tests.support.cluster import Cluster
from tests.support.scheduler import Scheduler

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        install_crd(running)
        start_nodes(running, 1, zones=1)
        running.api.create(builders.priority_class("high", 1000))
        running.berth_run = Scheduler(running.processes, running.kubeconfig).synced()
        yield running


class Pool:
    """A namespace, and nodes of 8 GPUs that only its pods select."""

    def __init__(self, cluster, name, nodes):
        self.api, self.name = cluster.api, name
        self.api.create(builders.namespace(name))
        for i in range(nodes):
            self.api.create(builders.node(f"{name}-{i}", resources={GPU: 8}, labels={"pool": name}))
        eventually(lambda: self.api.find("ServiceAccount", "default", name))
        pool = f"pool={name}"
        eventually(
            lambda: not any(n["spec"].get("taints") for n in self.api.list("nodes", labels=pool))
        )

    def manifest(self, name, gpus=8, **options):
        return builders.pod(
            name,
            namespace=self.name,
            resources={GPU: gpus},
            node_selector={"pool": self.name},
            restart_policy="Never",
            **options,
        )

    def pod(self, name, **options):
        self.api.create(self.manifest(name, **options))

    def gang(self, name, size, completions=None, timeout=None, **options):
        made = self.manifest(name, labels={GANG_LABEL: name}, **options)
        spec = {
            "completionMode": "Indexed",
            "parallelism": size,
            "completions": completions or size,
        }
        spec["template"] = {"metadata": made["metadata"], "spec": made["spec"]}
        self.api.create(
            pod_group(name, size, namespace=self.name, schedule_timeout_seconds=timeout)
        )
        metadata = {"name": name, "namespace": self.name}
        self.api.create({"kind": "Job", "metadata": metadata, "spec": spec})

    def pods(self, prefix, phase):
        pods = self.api.list("pods", self.name, fields=f"status.phase={phase}")
        return [each for each in pods if name_of(each).startswith(prefix)]

    def running(self, prefix, count):
        eventually(lambda: len(self.pods(prefix, "Running")) == count)
        return self.pods(prefix, "Running")

    def end(self, pod, phase):
        self.api.patch("pods", f"{name_of(pod)}/status", {"status": {"phase": phase}}, self.name)

    def says(self, prefix, text):
        def said():
            pending = self.pods(prefix, "Pending")
            return any(text in condition_of(each).get("message", "") for each in pending)

        eventually(said)

    def reasons(self, kind):
        events = self.api.list("events", self.name)
        return {each["reason"] for each in events if each["involvedObject"]["kind"] == kind}


def the_last_member_is_retried_after_the_others_succeeded(pool):
    pool.gang("job", 3)
    *done, last = pool.running("job", 3)
    for each in done:
        pool.end(each, "Succeeded")
    pool.end(last, "Failed")
    yield
    pool.running("job", 1)


def a_job_runs_in_waves(pool):
    pool.gang("job", 3, completions=5, annotations={RUN_SECONDS: "2"})
    yield
    eventually(lambda: len(pool.pods("job", "Succeeded")) == 5)


def a_failed_members_room_goes_to_its_replacement(pool):
    pool.gang("job", 3)
    first, *_ = pool.running("job", 3)
    pool.pod("notebook", gpus=1)
    pool.says("notebook", f"Insufficient {GPU}")
    pool.end(first, "Failed")
    pool.says("notebook", 'reserved for PodGroup "job"')
    yield
    pool.running("job", 3)
    assert not node_of(*pool.pods("notebook", "Pending"))
    eventually(lambda: pool.reasons("PodGroup") >= {"Scheduled", "Reserved"})


def of_two_broken_halves_one_ends_up_whole(pool):
    pool.api.create(builders.node("extra", resources={GPU: 8}, labels={"pool": pool.name}))
    for name in "ab":
        pool.gang(name, 2, timeout=2)
    lost = [pool.running(name, 2)[0] for name in "ab"]
    for each in lost:
        pool.api.delete("nodes", node_of(each))
    for each in lost:
        pool.end(each, "Failed")
    yield
    eventually(lambda: sorted(len(pool.pods(name, "Running")) for name in "ab") == [0, 2])
    eventually(lambda: pool.reasons("PodGroup") >= {"FailedScheduling", "Stalled", "Evicted"})
    eventually(lambda: "Evicted" in pool.reasons("Pod"))


def a_gang_runs_though_its_victims_outlast_its_timeout(pool):
    for i in range(3):
        pool.pod(f"low-{i}", annotations={STOP_SECONDS: str(4 + 2 * i)})
    pool.running("low", 3)
    pool.pod("next", gpus=1)
    pool.gang("job", 3, timeout=2, priority_class_name="high")
    yield
    pool.running("job", 3)
    assert not node_of(*pool.pods("next", "Pending"))
    notes = [each["message"] for each in pool.api.list("events", pool.name)]
    assert any("scheduleTimeoutSeconds of 2: room is being made" in note for note in notes)


def a_large_gang_starts_once_the_pods_already_there_have_ended(pool):
    pool.pod("early", gpus=1)
    (early,) = pool.running("early", 1)
    pool.gang("job", 3)
    pool.says("job", "2 of 3 fit")
    # Choosing reservations has a time budget, which the other scenes may have spent.
    eventually(lambda: "Reserved" in pool.reasons("PodGroup"))
    pool.pod("later", gpus=1)
    pool.says("later", '3 node(s) were reserved for PodGroup "job"')
    yield
    assert not any(each["status"].get("nominatedNodeName") for each in pool.pods("", "Pending"))
    pool.end(early, "Succeeded")
    pool.running("job", 3)


SCENES = [
    the_last_member_is_retried_after_the_others_succeeded,
    a_failed_members_room_goes_to_its_replacement,
    of_two_broken_halves_one_ends_up_whole,
    a_gang_runs_though_its_victims_outlast_its_timeout,
    a_job_runs_in_waves,
    a_large_gang_starts_once_the_pods_already_there_have_ended,
]


@pytest.fixture(scope="module")
def begun(cluster):
    scenes = {scene: scene(Pool(cluster, f"pool{i}", 3)) for i, scene in enumerate(SCENES)}
    for steps in scenes.values():
        next(steps)
    return scenes


@pytest.mark.parametrize("scene", SCENES)
def test_scene(begun, scene):
    assert next(begun[scene], "ended") == "ended"


def test_the_metrics_count_gangs(cluster):
    pool, scheduler = Pool(cluster, "counted", 1), cluster.berth_run
    before = scheduler.metric("berth_gang_wait_seconds_count")
    pool.gang("first", 1)
    pool.running("first", 1)
    pool.gang("second", 1)
    pool.says("second", "0 of 1 fit")
    assert scheduler.metric("berth_gang_wait_seconds_count") > before
    assert all(scheduler.metric("berth_gangs", state=each) for each in ("running", "waiting"))
    eventually(lambda: scheduler.metric("berth_reserved_nodes"))
