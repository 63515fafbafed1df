"""`berth simulate` over files."""

import json
import os
import pty
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from berth.cli import app
from berth.sandbox.processes import BERTH
from berth_scheduler.errors import BerthError
from tests.support import run_berth
from tests.support.builders import deployment, node, pod, priority_class, taint

EXAMPLES = Path(__file__).parents[3] / "examples"
NODES = EXAMPLES / "simulate" / "nodes.yaml"


def invoke(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def saved(tmp_path):
    def save(*objects):
        (tmp_path / "in.yaml").write_text(yaml.dump_all(objects))
        return tmp_path / "in.yaml"

    return save


@pytest.fixture
def simulate(saved):
    def run(*objects, flags=()):
        done = invoke("-f", saved(*objects), "-o", "json", *flags)
        report = json.loads(done.stdout)
        assert done.exit_code == (0 if report["fits"] else 1)
        return report

    return run


def hosts(report):
    return Counter(host for each in report["workloads"] for host in each["placements"].values())


def reasons(report):
    return [(it["count"], it["reason"]) for each in report["workloads"] for it in each["leftovers"]]


def as_kind(kind, workload, **spec):
    return workload | {"kind": kind, "spec": workload["spec"] | spec}


def stored(obj):
    obj["metadata"]["uid"] = obj["metadata"]["name"]
    return obj


def test_placements_leftovers_and_usage(simulate):
    resident = stored(pod("resident", cpu=1, node="a"))
    report = simulate(node("a"), node("b"), resident, deployment("web", replicas=5, cpu=2))
    assert hosts(report) == {"a": 1, "b": 2}
    ((count, reason),) = reasons(report)
    assert count == 2
    assert reason.startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert report["usage"]["cpu"] == {"allocatable": 8000, "before": 1000, "after": 7000}


def test_exit_codes_and_standard_input():
    web = (EXAMPLES / "web.yaml").read_text()
    assert run_berth("simulate", "-f", NODES, "-f", "-", input=web).returncode == 0
    assert run_berth("simulate", "-f", NODES, EXAMPLES / "too-big.yaml").returncode == 1
    done = run_berth("simulate", "-f", "-", input="a:\n\tb: c\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "berth: <stdin>:2: indented with a tab; YAML allows only spaces\n"


def test_a_terminal_that_knows_only_ascii(saved):
    file = saved(node("a"), pod("p", scheduling_gates=[{"name": "é"}]))
    done = run_berth("simulate", "-f", file, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "[\\xe9]" in done.stdout


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [*BERTH, "simulate", "-f", NODES, EXAMPLES / "web.yaml"]
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, env=environment, check=True)
    shown = os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert b"Placing pods" in shown


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([deployment("web")], "the files hold no Node"),
        ([node("a"), deployment("web", replicas=2_000_000_000)], "more than the limit"),
        ([node("a"), deployment("web", replicas=-1)], "spec.replicas: expected a whole number"),
        ([node("a", cpu="lots")], "Node a: status.allocatable.cpu: 'lots' is not a quantity"),
        ([node("a") | {"status": {}}], "it needs `pods`"),
        ([node("a"), deployment("web") | {"spec": {}}], "spec.template: missing"),
        ([node("a", zone="east ")], "'east ' is not a label"),
        ([node("a"), deployment("Web")], "'Web' may hold only small letters"),
        ([node("a"), deployment("w") | {"kind": "deployment"}], "did you mean Deployment"),
        ([node("a"), deployment("w") | {"apiVersion": "extensions/v1beta1"}], "does not serve"),
        ([node("a"), pod("p") | {"spec": None}], "Pod p: spec: missing"),
        ([node("a"), pod("p", annotations={"port": 80})], "annotations.port: expected text"),
    ],
)
def test_unreadable_input(simulate, objects, message):
    with pytest.raises(BerthError, match=message):
        simulate(*objects)


def test_a_seed_repeats_a_run(simulate):
    objects = [*(node(f"n{n}") for n in range(30)), deployment("web", replicas=5)]
    runs = [hosts(simulate(*objects, flags=["--seed", seed])) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_a_daemon_set_wants_eligible_nodes_and_goes_first(simulate):
    nodes = [node("a"), node("cordoned", unschedulable=True), node("small", cpu="100m")]
    nodes += [node("tainted", taints=[taint("k")]), node("other", labels={"agent": "no"})]
    term = {"matchExpressions": [{"key": "agent", "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    agent = as_kind("DaemonSet", deployment("agent", cpu=1, affinity={"nodeAffinity": required}))
    del agent["spec"]["replicas"]
    web, agent = simulate(*nodes, deployment("web", replicas=2, cpu=4), agent)["workloads"]
    assert set(agent["placements"].values()) == {"a", "cordoned"}
    assert [leftover["pods"] for leftover in agent["leftovers"]] == [["agent-small"]]
    assert list(web["placements"].values()) == ["other"]


def test_a_higher_priority_preempts(simulate):
    urgent = deployment("urgent", cpu=3, priority_class_name="high")
    report = simulate(
        urgent, node("a"), stored(pod("low", cpu=3, node="a")), priority_class("high", 10)
    )
    assert hosts(report) == {"a": 1}
    assert [(each["pod"], each["node"]) for each in report["evictions"]] == [("default/low", "a")]


def test_a_dumped_pod_tells_the_value_of_its_priority_class(simulate):
    urgent = deployment("urgent", priority_class_name="high")
    assert "no PriorityClass is named high" in reasons(simulate(node("a"), urgent))[0][1]
    teacher = stored(pod("old", node="a", priority_class_name="high", priority=10))
    assert simulate(node("a"), teacher, urgent)["fits"]


def test_pinned_pods_meet_only_the_kubelet(simulate):
    report = simulate(
        node("a", unschedulable=True),
        node("b", taints=[taint("k", effect="NoExecute")]),
        deployment("web", replicas=2, cpu=3, node="a"),
        pod("lost", node="nowhere"),
        pod("thrown-out", node="b"),
    )
    assert hosts(report) == {"a": 1}
    assert [reason for _, reason in reasons(report)] == [
        "nodeName a: the kubelet rejects it: Insufficient cpu",
        "nodeName nowhere: there is no such node",
        "nodeName b: the kubelet rejects it: NoExecute taint k",
    ]


def test_pods_that_wait_say_why(simulate):
    report = simulate(
        node("a"),
        pod("gated", scheduling_gates=[{"name": "quota"}]),
        pod("orphan", labels={"scheduling.x-k8s.io/pod-group": "absent"}),
        stored(pod("dumped", cpu=9)),
    )
    gated, orphan, dumped = (reason for _, reason in reasons(report))
    assert gated == "waiting for scheduling gates: [quota]"
    assert "does not exist" in orphan
    assert "Insufficient cpu" in dumped


def test_a_pod_waits_for_the_one_that_it_needs(simulate):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    report = simulate(node("a"), node("b"), pod("1", affinity=near), pod("2", labels={"a": "b"}))
    assert list(hosts(report).values()) == [2]


def test_a_bare_node_gets_the_labels_of_a_kubelet(simulate):
    bare = node("a") | {"metadata": {"name": "a"}}
    assert hosts(simulate(bare, yaml.safe_load((EXAMPLES / "cache.yaml").read_text()))) == {"a": 1}


def test_a_gang_is_placed_whole_or_not_at_all(simulate):
    nodes, (group, job) = (
        yaml.safe_load(NODES.read_text()),
        yaml.safe_load_all((EXAMPLES / "simulate" / "training.yaml").read_text()),
    )
    ((count, reason),) = reasons(simulate(nodes, group, job))
    assert count == 3
    assert "2 of 3 fit" in reason
    extra = node("node-7", cpu=8, memory="32Gi", resources={"nvidia.com/gpu": 4})
    assert hosts(simulate(nodes, extra, group, job)) == {"node-5": 1, "node-6": 1, "node-7": 1}


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer", None])
def test_the_claims_of_a_stateful_set(simulate, mode):
    spec = {"storageClassName": "disk", "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": spec}]
    database = as_kind("StatefulSet", deployment("db", replicas=2), volumeClaimTemplates=claims)
    only_east = [{"matchLabelExpressions": [{"key": "side", "values": ["east"]}]}]
    disk = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"}}
    disk |= {"provisioner": "p", "volumeBindingMode": mode, "allowedTopologies": only_east}
    report = simulate(node("a", labels={"side": "east"}), node("b"), database, mode and disk)
    assert hosts(report) == ({"a": 2} if mode else {"a": 1, "b": 1})
    assert bool(report["notes"]) == (mode != "WaitForFirstConsumer")


def test_a_kind_that_makes_pods_is_not_dropped_in_silence(simulate):
    job = deployment("train") | {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
    assert "Job train is not expanded" in simulate(node("a"), job)["notes"][0]


def test_two_policies_side_by_side():
    flags = ["-f", NODES, EXAMPLES / "cache.yaml", EXAMPLES / "web.yaml"]
    flags += ["--compare", EXAMPLES / "simulate" / "pack.yaml"]
    spread, packed = json.loads(invoke(*flags, "-o", "json").stdout)
    assert (len(hosts(spread)), packed["placed"]) == (6, 9)
    assert hosts(spread) != hosts(packed)
    assert "Nodes in use" in invoke(*flags).stdout


def test_names_stay_text(saved, tmp_path):
    name = "</script><b>\x1b[31m[red]"
    gated = deployment("gated", scheduling_gates=[{"name": name}])
    # What a cluster has stored is not validated again.
    file = saved(stored(node(name, zone=name)), gated, deployment("web", replicas=2, cpu=3))
    text = invoke("-f", file, "--html", tmp_path / "page.html").stdout
    assert text.count("\\x1b[31m[red]") == 2
    assert "\x1b" not in text
    page = (tmp_path / "page.html").read_text()
    assert page.count("</script>") == 1
    assert "</script><b>" not in page
    assert "Insufficient cpu" in page
    with pytest.raises(BerthError, match="would overwrite an input"):
        invoke("-f", file, "--html", file)


@pytest.mark.parametrize("seed", range(10))
def test_every_pod_is_accounted_for_and_no_node_is_overfull(simulate, seed):
    rng = random.Random(seed)
    objects = [node(f"n{n}", cpu=rng.randint(1, 8), pods=rng.randint(2, 9)) for n in range(5)]
    objects.append(priority_class("high", 10))
    wanted = [rng.randint(0, 6) for _ in range(6)]
    for number, replicas in enumerate(wanted):
        options = rng.choice([{}, {"priority_class_name": "high"}, {"node": "n0"}])
        objects.append(
            deployment(f"w{number}", replicas=replicas, cpu=rng.randint(1, 3), **options)
        )
    report = simulate(*objects)
    assert report["placed"] + report["left"] == sum(wanted)
    for each in report["nodes"]:
        assert each["usage"]["pods"]["after"] == hosts(report)[each["name"]]
        assert all(usage["after"] <= usage["allocatable"] for usage in each["usage"].values())


def test_the_example_in_the_docs():
    page = (EXAMPLES.parent / "docs" / "simulate.md").read_text()
    command, _, shown = page.split("```")[1].removeprefix("console\n$ berth ").partition("\n")
    assert run_berth(*command.split(), cwd=EXAMPLES.parent).stdout == shown
