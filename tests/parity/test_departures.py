"""Each departure in docs/compatibility.md, set beside the real kube-scheduler where it can be."""

import re
from pathlib import Path

import pytest

from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.plugins.image_locality import ImageLocality
from tests.parity.generator import Scenario
from tests.parity.generator.dice import api_object, requirement
from tests.parity.generator.volumes import BOUND
from tests.parity.replay import mismatches
from tests.support.builders import HOSTNAME, namespace, node, pod, priority_class
from tests.support.world import PREFERRED, REQUIRED, World, apart, term

IMPORTANT = priority_class("important", 1000)


@pytest.fixture
def both(oracle):
    """kube-scheduler's verdict on the one waiting pod, and Berth's decision."""

    def ask(*objects):
        recording = oracle.ask(Scenario(list(objects), [{"schedulerName": "berth"}]))
        stored = [
            item | {"kind": kind}
            for kind in {item["kind"] for item in objects} - {"PriorityClass"}
            for item in recording.objects[kind]
        ]
        (upstream,), (berth,) = recording.verdicts, World(*stored).run()
        return upstream, berth

    return ask


def with_port(item, port):
    item["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]
    return item


def mounting(*claims):
    return [
        {"name": f"v{number}", "persistentVolumeClaim": {"claimName": claim}}
        for number, claim in enumerate(claims)
    ]


def local_storage(reach):
    """A class of local volumes, one volume and one waiting claim."""
    shared = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    volume = {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/mnt/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [reach]}},
    }
    claim = {"resources": {"requests": {"storage": "1Gi"}}}
    return [
        api_object(
            "StorageClass",
            "local",
            provisioner="kubernetes.io/no-provisioner",
            volumeBindingMode="WaitForFirstConsumer",
        ),
        api_object("PersistentVolume", "disk", spec=shared | volume, status={"phase": "Available"}),
        api_object("PersistentVolumeClaim", "data", spec=shared | claim),
    ]


def test_messages_have_no_leftovers_of_dynamic_resources(both):
    upstream, berth = both(node("a", cpu=1), pod("p", cpu=2))
    start = "0/1 nodes are available: 1 Insufficient cpu."
    end = "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
    assert upstream.message == f"{start} no new claims to deallocate, {end}"
    assert berth.message == f"{start} {end}"

    upstream, berth = both(node("a"), pod("p", volumes=mounting("data")))
    assert berth.message == '0/1 nodes are available: persistentvolumeclaim "data" not found.'
    assert upstream.message == f"{berth.message} not found"


@pytest.mark.parametrize(
    "selector", [requirement("team", "NotIn", "web"), requirement("team", "DoesNotExist")]
)
def test_a_negative_namespace_selector_means_what_it_says(both, selector):
    rule = term({"app": "db"}, HOSTNAME, namespaceSelector={"matchExpressions": [selector]})
    cluster = [
        namespace("storefront", labels={"team": "web"}),
        node("a"),
        pod("db", namespace="storefront", labels={"app": "db"}, node="a"),
    ]
    upstream, berth = both(*cluster, pod("p", affinity={"podAffinity": {REQUIRED: [rule]}}))
    assert upstream.node == "a"
    assert "didn't match pod affinity rules" in berth.message

    upstream, berth = both(*cluster, pod("p", affinity={"podAntiAffinity": {REQUIRED: [rule]}}))
    assert "didn't match pod anti-affinity rules" in upstream.message
    assert berth.node_name == "a"


def test_a_volume_that_names_its_node_by_field_stays_on_it(both):
    storage = local_storage({"matchFields": [requirement("metadata.name", "In", "small")]})
    machines = node("small", cpu=2, memory="8Gi"), node("large", cpu=32, memory="128Gi")
    upstream, berth = both(*machines, *storage, pod("p", cpu=1, volumes=mounting("data")))
    assert (upstream.node, berth.node_name) == ("large", "small")


def test_a_claim_mounted_twice_needs_one_volume(both):
    storage = local_storage({"matchExpressions": [requirement(HOSTNAME, "In", "a")]})
    upstream, berth = both(node("a"), *storage, pod("p", volumes=mounting("data", "data")))
    assert "didn't find available persistent volumes to bind" in upstream.message
    assert berth.node_name == "a"


def test_a_mirror_pod_is_never_a_victim(both):
    static = pod("static", cpu=4, node="a", annotations={"kubernetes.io/config.mirror": "hash"})
    upstream, berth = both(
        IMPORTANT, node("a"), static, pod("p", cpu=1, priority_class_name="important")
    )
    assert upstream.victims == ["default/static"]
    assert not berth.victims
    assert "1 No preemption victims found" in berth.message


def test_a_port_is_free_only_once_all_its_holders_are_gone(both):
    upstream, berth = both(
        IMPORTANT,
        node("a"),
        with_port(pod("equal", node="a", priority_class_name="important"), 80),
        with_port(pod("lesser", node="a"), 80),
        with_port(pod("p", priority_class_name="important"), 80),
    )
    assert upstream.victims == ["default/lesser"]
    assert not berth.victims


def test_an_exclusive_claim_is_free_only_once_all_its_holders_are_gone(both):
    shared = {"accessModes": ["ReadWriteOncePod"], "storageClassName": ""}
    source = {"capacity": {"storage": "1Gi"}, "csi": {"driver": "example.com", "volumeHandle": "1"}}
    claim = {"volumeName": "disk", "resources": {"requests": {"storage": "1Gi"}}}
    upstream, berth = both(
        IMPORTANT,
        node("a"),
        api_object("PersistentVolume", "disk", spec=shared | source),
        api_object("PersistentVolumeClaim", "data", {"annotations": BOUND}, spec=shared | claim),
        pod("equal", node="a", volumes=mounting("data"), priority_class_name="important"),
        pod("lesser", node="a", volumes=mounting("data")),
        pod("p", volumes=mounting("data"), priority_class_name="important"),
    )
    assert upstream.victims == ["default/lesser"]
    assert not berth.victims


def test_a_foreign_ephemeral_claim_troubles_only_its_own_pod(both):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
    delayed = {"provisioner": "block.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    driver = {"name": "block.example.com", "nodeID": "a", "allocatable": {"count": 8}}
    objects = [
        node("a"),
        api_object("CSINode", "a", spec={"drivers": [driver]}),
        api_object("StorageClass", "block", **delayed),
        api_object("PersistentVolumeClaim", "other-scratch", spec=claim),
        api_object("PersistentVolumeClaim", "data", spec=claim | {"storageClassName": "block"}),
        pod("other", node="a", volumes=[scratch]),
        pod("p", volumes=mounting("data")),
    ]
    upstream, berth = both(*objects)
    assert upstream.reason == "SchedulerError"
    assert "default/other-scratch was not created for pod default/other" in upstream.message
    assert berth.node_name == "a"


def test_a_preference_that_cannot_be_parsed_is_an_error_in_other_words(both):
    preference = {"matchExpressions": [requirement("generation", "Gt", "1.5")]}
    affinity = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": preference}]}}
    upstream, berth = both(node("a"), node("b"), pod("p", affinity=affinity))
    start = 'running PreScore plugin "NodeAffinity": '
    assert upstream.reason == berth.reason == "SchedulerError"
    assert upstream.message.startswith(start)
    assert berth.message == f"{start}Gt on generation needs one integer"


def test_a_pod_blocked_by_anothers_anti_affinity_is_retried_when_a_node_comes():
    loner = pod("loner", node="a", affinity=apart({"app": "noisy"}, HOSTNAME))
    world = World(node("a"), loner, pod("p", labels={"app": "noisy"}))
    world.run()
    world.apply(node("b"))
    world.run()
    assert world.node_of("p") == "b"


def test_freed_room_goes_to_the_more_important_pod_despite_its_backoff():
    first = pod("first", cpu=4, priority=10, preemption_policy="Never")
    world = World(node("a"), pod("tenant", cpu=4, node="a"), first)
    world.run()
    world.apply(pod("lesser", cpu=4))
    world.delete("tenant")
    world.run()
    assert (world.node_of("first"), world.node_of("lesser")) == ("a", "")


def test_every_node_is_scored_and_tried_for_preemption():
    machines = [node(f"n{number}", cpu=4) for number in range(600)]
    world = World(*machines, node("roomy", cpu=64, memory="256Gi"), pod("p", cpu=1, memory="4Gi"))
    world.run()
    assert world.node_of("p") == "roomy"

    tenants = [pod(f"t{n}", cpu=4, node=f"n{n}", priority=1 + abs(n - 345)) for n in range(600)]
    world = World(*machines, *tenants, pod("p", cpu=1, priority=1000))
    world.run()
    assert world.victims() == ["t345"]


def test_image_scores_follow_the_cluster_as_it_is_now():
    def holder(name):
        machine = node(name)
        machine["status"]["images"] = [{"names": ["example.com/big:1"], "sizeBytes": 2**29}]
        return machine

    def image_scores(world):
        probe = pod("probe")
        probe["spec"]["containers"][0]["image"] = "example.com/big:1"
        return ImageLocality().score(read_pod(probe), world.cluster.nodes).tolist()

    world = World(holder("a"), node("b"))
    alone, _ = image_scores(world)
    world.apply(holder("c"))
    first, _, second = image_scores(world)
    assert first == second > alone


def test_a_volume_promised_by_one_profile_is_taken_for_all(oracle):
    storage = local_storage({"matchExpressions": [requirement(HOSTNAME, "In", "a")]})
    rival = storage[-1] | {"metadata": {"name": "rival"}}
    pods = [pod(name, scheduler=name, volumes=mounting(name)) for name in ["data", "rival"]]
    profiles = [{"schedulerName": name} for name in ["data", "rival"]]
    recording = oracle.ask(Scenario([node("a"), *storage, rival, *pods], profiles))
    assert [verdict.volumes for verdict in recording.verdicts] == [["disk"], ["disk"]]
    refusal = mismatches(recording)[0]
    assert refusal.pod == recording.verdicts[1].pod
    assert "didn't find available persistent volumes to bind" in refusal.berth


def test_every_departure_is_documented_with_a_test_that_exists():
    root = Path(__file__).parents[2]
    cited = set(re.findall(r"`(test_\w+)`", (root / "docs/compatibility.md").read_text()))

    def defined(*paths):
        return {name for path in paths for name in re.findall(r"def (test_\w+)", path.read_text())}

    own = defined(Path(__file__))
    assert own - cited == {"test_every_departure_is_documented_with_a_test_that_exists"}
    folders = ("tests/engine", "tests/service")
    assert cited - own <= defined(*(p for each in folders for p in (root / each).rglob("*.py")))
