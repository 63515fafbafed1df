import codecs
import json
import logging

import pytest
import yaml

from berth_scheduler.config import load_policy, policy_of
from berth_scheduler.errors import BerthError
from tests.support.builders import node, pod
from tests.support.policies import (
    ROOT,
    entries,
    save_listings,
    weights,
    with_args,
    with_plugins,
    world_of,
    write_config,
)
from tests.support.world import REQUIRED

HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
SPREAD = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}


def decided(config, *objects):
    world = world_of(policy_of(config), *objects)
    world.run()
    return world


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"profile": []}, "profile: unknown field; did you mean profiles?"),
        ({"extenders": [{"urlPrefix": "x"}]}, "extenders: not supported"),
        ({"parallelism": 0}, "parallelism: expected `int` >= 1"),
        ({"podInitialBackoffSeconds": 20}, "podMaxBackoffSeconds: must be at least"),
        ({"leaderElection": {"leaseDuration": "15"}}, "leaseDuration: expected a duration"),
        ({"leaderElection": {"leaseDuration": "5s"}}, "must be longer than renewDeadline"),
        ({"leaderElection": {"resourceLock": "endpoints"}}, "resourceLock: expected one of leases"),
        ({"leaderElection": {"resourceName": "../pods"}}, "leaderElection.resourceName"),
        ({"profiles": [{}, {}]}, "profiles[0].schedulerName: required"),
        ({"profiles": [{"schedulerName": "a"}] * 2}, "two profiles are named a"),
        ({"profiles": [{"schedulerName": "My Berth"}]}, "no pod can have this schedulerName"),
        (with_plugins(scores={}), "plugins.scores: unknown field; did you mean score?"),
        (with_plugins(score={"enabled": entries("Nope")}), "name: unknown plugin Nope"),
        (with_plugins(score={"disabled": entries("imagelocality")}), "did you mean ImageLocality"),
        (with_plugins(score={"enabled": entries("NodePorts")}), "does not extend score"),
        (with_plugins(score={"enabled": entries(ImageLocality=-1)}), "enabled[0].weight"),
        (with_plugins(filter={"enabled": entries("EBSLimits")}), "no longer exists"),
        (with_plugins(multiPoint={"disabled": entries("*")}), "PrioritySort must be enabled"),
        (with_plugins(preFilter={"disabled": entries("NodePorts")}), "must run here too"),
        (with_plugins(preBind={"disabled": entries("*")}), "both reserve and preBind"),
        (with_args("NodeResourcesFit", scoringStrategy={}), "missing required field `type`"),
        (
            with_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated", "resource": 1}),
            "args.scoringStrategy.resource: unknown field; did you mean resources?",
        ),
        (
            with_args("NodeResourcesFit", scoringStrategy={"type": "RequestedToCapacityRatio"}),
            "requestedToCapacityRatio: required",
        ),
        (with_args("NodeResourcesFit", kind="NodeAffinityArgs"), "expected NodeResourcesFitArgs"),
        (with_args("PodTopologySpread", defaultConstraints=[SPREAD]), "needs defaultingType"),
        (with_args("InterPodAffinity", hardPodAffinityWeight=101), "hardPodAffinityWeight"),
        (with_args("VolumeBinding", shape=[{"score": 1}]), "shape: scoring by storage"),
        (with_args("ImageLocality", size=1), "args.size: unknown field"),
        (with_args("PackAccelerators", resources="gpu"), "resources: expected a list, found text"),
        (with_args("Coscheduling"), "pluginConfig[0].name: unknown plugin Coscheduling"),
    ],
)
def test_a_fault_names_its_field(tmp_path, fields, message):
    with pytest.raises(BerthError, match=r"config\.yaml:\d+: ") as caught:
        load_policy(write_config(tmp_path, **fields))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEAD.replace("/v1", "/v1beta3"), ":1: apiVersion is kubescheduler.config.k8s.io/v1beta3"),
        ("apiVersion: v1\nkind: ConfigMap\n", ":2: kind is ConfigMap"),
        (f"{HEAD}---\n{HEAD}", ":4: a second object"),
        (
            f"{HEAD}profiles:\n- plugins:\n    score: {{}}\n    score: {{}}\n",
            ":6: score: given twice",
        ),
        (f"{HEAD}#{' ' * 2**20}", "larger than the limit"),
    ],
    ids=["empty", "old version", "other kind", "two objects", "repeated key", "huge"],
)
def test_a_file_that_is_no_configuration(tmp_path, text, message):
    (path := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(BerthError, match=message):
        load_policy(path)


def test_the_documented_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = "profiles:\n- plugins:\n    score:\n      enabled: [{name: NodeAffinity, wieght: 1}]\n"
    (tmp_path / "config.yaml").write_text(HEAD + body)
    with pytest.raises(BerthError) as caught:
        load_policy((tmp_path / "config.yaml").relative_to(tmp_path))
    assert f"berth: {caught.value}\n" in (ROOT / "docs/configuration.md").read_text()


def test_the_documented_file_however_it_is_saved(tmp_path):
    save_listings("configuration.md", tmp_path)
    path = tmp_path / "two-profiles.yaml"
    policy, text = load_policy(path), path.read_text()
    plain, batch = policy.profiles
    assert (plain.preempts, batch.preempts) == (True, False)
    assert weights(batch) == weights(plain) | {"NodeResourcesFit": 5, "PackAccelerators": 5}
    for data in (
        codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        text.encode("utf-16"),
        f"---\n{text}extenders:\n---\n".encode(),
        json.dumps(yaml.safe_load(text), indent="\t").encode(),
    ):
        path.write_bytes(data)
        assert load_policy(path).hash == policy.hash


def test_tuning_gets_one_log_line(caplog):
    with caplog.at_level(logging.INFO):
        policy_of({})
        policy_of({"parallelism": 4, "profiles": [{"percentageOfNodesToScore": 0}]})
    assert [message.split(": ")[1] for message in caplog.messages] == [
        "parallelism, percentageOfNodesToScore"
    ]


def test_settings_outside_the_profiles():
    election = {"leaseDuration": "1m30s", "retryPeriod": "500ms", "resourceNamespace": "x"}
    policy = policy_of(
        {"leaderElection": election, "clientConnection": {"qps": 5}, "podMaxBackoffSeconds": 60}
    )
    assert (policy.election.duration, policy.election.retry_period) == (90, 0.5)
    assert (policy.election.namespace, policy.connection.qps, policy.backoff) == ("x", 5, (1, 60))


@pytest.mark.parametrize(
    ("profiles", "flags", "names", "lease"),
    [
        ([], [], ("berth",), "berth"),
        ([], ["a", "b", "a"], ("a", "b"), "berth-a"),
        (["default-scheduler"], ["gpu"], ("gpu",), "berth-gpu"),
        (["a", "berth"], [], ("a", "berth"), "berth"),
        (["a", "b"], ["b"], ("b",), "berth-b"),
        ([], ["kube-scheduler"], ("kube-scheduler",), "berth-kube-scheduler"),
    ],
)
def test_names_and_their_lease(profiles, flags, names, lease):
    policy = policy_of({"profiles": [{"schedulerName": n} for n in profiles]}, None, flags)
    assert (policy.names, policy.election.name) == (names, lease)
    policy.refuse_takeover()


@pytest.mark.parametrize(
    "config",
    [
        {"profiles": [{"schedulerName": "default-scheduler"}]},
        {"leaderElection": {"resourceName": "kube-scheduler"}},
    ],
)
def test_a_borrowed_file_does_not_take_over(config):
    with pytest.raises(BerthError, match="--replace-kube-scheduler"):
        policy_of(config).refuse_takeover()


def test_the_hash_follows_placement_alone():
    alike = [
        {"parallelism": 2, "profiles": [{"schedulerName": "other"}]},
        with_args("NodeResourcesFit", scoringStrategy={"type": "LeastAllocated"}),
        with_plugins(score={"enabled": entries(NodeAffinity=2)}),
    ]
    assert {policy_of(config).hash for config in alike} == {policy_of({}).hash}
    distinct = [
        {},
        with_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"}),
        with_args("PodTopologySpread", defaultingType="List"),
        with_plugins(score={"enabled": entries(NodeAffinity=3)}),
        with_plugins(postFilter={"disabled": entries("*")}),
        with_plugins(filter={"disabled": entries("NodeAffinity")}),
        with_plugins(**{p: {"disabled": entries("NodeAffinity")} for p in ("preFilter", "filter")}),
        with_plugins(multiPoint={"enabled": entries("PackAccelerators")}),
    ]
    assert len({policy_of(config).hash for config in distinct}) == len(distinct)


def test_args_reach_the_plugins():
    objects = node("busy"), node("idle"), pod("old", cpu=1, memory="4Gi", node="busy"), pod("new")
    assert decided({}, *objects).node_of("new") == "idle"
    packing = with_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"})
    assert decided(packing, *objects).node_of("new") == "busy"
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["busy"]}]}
    added = with_args("NodeAffinity", addedAffinity={REQUIRED: {"nodeSelectorTerms": [term]}})
    assert decided(added, *objects).node_of("new") == "busy"


def test_a_disabled_filter_still_has_its_pre_filter():
    config = with_plugins(filter={"disabled": entries("*")})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}]
    world = decided(config, node("a"), pod("huge", cpu=99), pod("stateful", volumes=volumes))
    assert world.node_of("huge") == "a"
    assert '"missing" not found' in world.last["stateful"].message
