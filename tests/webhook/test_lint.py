"""`berth lint`, with no cluster and against the real API server."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from berth_webhook.checks import ALL_IDS
from tests.support import run_berth
from tests.support.builders import deployment, node, pod, taint
from tests.support.in_process import call_berth
from tests.support.webhook import anti_affinity, as_kind, with_port

ROOT = Path(__file__).parents[2]
PINNED = """\
# Source: shop/templates/web.yaml
apiVersion: v1
kind: Service
metadata: {name: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeName: worker-1
      containers:
        - {name: main, image: nginx}
"""


def lint(*args, **options):
    return call_berth("lint", *args, **options)


def findings(done):
    assert done.stderr == ""
    found = json.loads(done.stdout)["findings"]
    assert done.returncode == bool(found)
    return found


def test_a_finding_has_its_line_and_a_replacement_that_is_clean(tmp_path):
    (tmp_path / "web.yaml").write_text(PINNED)
    done = lint("web.yaml", cwd=tmp_path)
    first, *advice = done.stdout.splitlines()
    assert done.returncode == 1
    assert first.startswith("web.yaml:17: Deployment web: spec.template.spec.nodeName bypasses")

    group, exact = advice[1:3], advice[4:]
    assert "nodeSelector" in group[0]
    assert 'key: metadata.name, operator: In, values: ["worker-1"]' in exact[-1]
    for replacement in (group, exact):
        mended = PINNED.replace("      nodeName: worker-1", "\n".join(replacement))
        done = lint("-", input=mended)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_folders_json_and_lists(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/web.yml").write_text(PINNED)
    (tmp_path / "base/values.yaml").write_text("replicas: 3\n")
    patch = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    (tmp_path / "base/patch.yaml").write_text(yaml.safe_dump(patch | {"spec": {"replicas": 2}}))
    items = [as_kind("CronJob", deployment("nightly", node="n1")), deployment("clean")]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=1)
    (tmp_path / "list.json").write_text(text)

    web, nightly = findings(lint(".", "-o", "json", cwd=tmp_path))
    assert (web["file"], web["line"], web["check"]) == ("base/web.yml", 17, "node-name")
    assert nightly["field"] == "spec.jobTemplate.spec.template.spec.nodeName"
    assert '"nodeName"' in text.splitlines()[nightly["line"] - 1]


def test_what_needs_no_cluster():
    deliberate = with_port(deployment("ports", node="n1", replicas=2), host_network=True)
    deliberate["metadata"]["annotations"] = {"berth/allow-node-name": "true"}
    owned = as_kind("ReplicaSet", deployment("owned", node="n1"))
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a", "controller": True}
    owned["metadata"]["ownerReferences"] = [owner]
    by_operator = deployment("operated", node="n1")
    by_operator["metadata"]["ownerReferences"] = [owner | {"apiVersion": "example.com/v1"}]
    foreign = deployment("foreign", node="n1") | {"apiVersion": "example.com/v1"}
    items = [deliberate, owned, by_operator, foreign, pod("debugger", node="n1")]
    found = findings(lint("-", "-o", "json", input=yaml.safe_dump_all(items)))
    assert [(f["name"], f["check"]) for f in found] == [
        ("ports", "host-port"),
        ("operated", "node-name"),
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (PINNED.replace("  name: web\nspec", "\tname: web\nspec"), 9, "tab"),
        (PINNED.replace("worker-1", "17"), 17, "quotes"),
        (PINNED.replace("nodeName", "nodename"), 17, "did you mean nodeName"),
        (PINNED.replace("spec:\n  selector", "spec:\n  replicas: two\n  selector"), 11, "number"),
        (BOMB, None, "alias"),
    ],
    ids=["tabs", "number", "typo", "replicas", "bomb"],
)
def test_unreadable_input_names_its_line_and_hides_no_other_file(tmp_path, text, line, cause):
    (tmp_path / "bad.yaml").write_text(text)
    (tmp_path / "good.yaml").write_text(PINNED)
    done = lint("bad.yaml", "good.yaml", cwd=tmp_path)
    (complaint,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert complaint.startswith(f"berth: bad.yaml:{line or ''}")
    assert cause in complaint
    assert done.stdout.startswith("good.yaml:17: ")


def test_text_from_a_file_cannot_steer_the_terminal():
    done = lint("-", input=json.dumps(deployment("\x1b[2J", node="\x9b2J\n")))
    assert done.returncode == 1
    assert all(line.isprintable() for line in done.stdout.split("\n"))


def test_a_letter_that_the_locale_lacks_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = run_berth("lint", "-", input=json.dumps(deployment("zoë", node="n1")))
    assert (done.returncode, done.stderr) == (1, "")
    assert "Deployment zo\\xeb: " in done.stdout


def test_the_pre_commit_hook_passes_over_other_yaml(tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    (tmp_path / "web.yaml").write_text(PINNED)
    (tmp_path / "compose.yaml").write_text("services: {}\n")
    done = run_berth(*shlex.split(hook["entry"])[1:], "compose.yaml", "web.yaml", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    assert lint("compose.yaml", cwd=tmp_path).returncode == 2


def test_every_check_has_a_section_in_the_docs():
    text = (ROOT / "docs/checks.md").read_text()
    assert [line[3:] for line in text.splitlines() if line.startswith("## ")] == list(ALL_IDS)


def test_only_the_cluster_flag_asks_for_credentials(tmp_path):
    absent = f"--kubeconfig={tmp_path}/absent"
    assert lint("-", absent, input=PINNED).returncode == 1
    done = lint("-", absent, "--cluster", input=PINNED)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def live(cluster, *items):
    done = cluster.call_berth(
        "lint", "-", "--cluster", "-o", "json", input=yaml.safe_dump_all(items)
    )
    return {(f["name"], f["check"]): f["detail"] for f in findings(done)}


def test_the_cluster_adds_the_details(cluster):
    cluster.api.create_all(
        [
            node("worker-1", cpu=4, labels={"pool": "a", "disk": "hdd"}),
            node("worker-2", labels={"pool": "a"}, taints=[taint("team", "ml")]),
            node("spare", taints=[taint("broken", effect="NoExecute")]),
        ]
    )
    holder = with_port(deployment("any", node="worker-1", cpu=1), False)["spec"]["template"]
    cluster.api.create({"kind": "Pod", "metadata": {"name": "holder"}, "spec": holder["spec"]})
    storage = {"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"}
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    metadata = {"name": "late", "annotations": default}
    cluster.api.create({"kind": "StorageClass", "metadata": metadata} | storage)
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]

    found = live(
        cluster,
        deployment("typo", node="wroker-1"),
        deployment("big", node="worker-1", cpu=8),
        deployment("many", node="worker-1", cpu=1, replicas=5),
        deployment("picky", node="worker-1", node_selector={"disk": "ssd"}),
        with_port(deployment("port", node="worker-1"), False),
        deployment("gate", node="worker-2"),
        deployment("loop", node="spare"),
        deployment("disk", node="worker-1", volumes=volumes),
        claim | {"spec": {"resources": {"requests": {"storage": "1Gi"}}}},
        deployment("web", affinity=anti_affinity()),
    )
    assert found.pop(("big", "node-name")) == "worker-1 shares these labels: pool=a (2 nodes)"
    assert {key: detail for key, detail in found.items() if key[1] != "node-name"} == {
        ("typo", "node-missing"): "no node is named wroker-1; did you mean worker-1?",
        ("big", "node-full"): "cpu: 8 needed, 3 free of 4",
        ("many", "replicas-fit"): "3 of 5 fit; cpu: 5 needed, 3 free of 4",
        ("picky", "node-mismatch"): "worker-1 has disk=hdd",
        ("port", "host-port"): "8080/TCP is held by default/holder",
        ("gate", "node-closed"): "not tolerated: team=ml:NoSchedule",
        ("loop", "no-execute-taint"): "not tolerated for good: broken:NoExecute",
        ("disk", "unbound-claim"): "claim data of class late is unbound",
        ("web", "rollout-stall"): "the nodes have places for 1, and a rollout keeps 1 running",
    }


def test_a_pod_that_no_node_could_hold(cluster):
    cluster.api.create(node("n1", cpu=4))
    cluster.api.create(pod("filler", node="n1", cpu=4))
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "still-to-come"}}]
    found = live(
        cluster,
        deployment("huge", cpu=5, volumes=volumes),
        pod("picky", node_selector={"gpu": "yes"}, scheduler="default-scheduler"),
        deployment("waits-its-turn", cpu=4, volumes=volumes),
        deployment("follows-a-friend", affinity=near),
        as_kind("DaemonSet", deployment("gpu-agent", node_selector={"gpu": "yes"})),
    )
    assert found == {
        ("huge", "unschedulable"): "0/1 nodes are available: 1 Insufficient cpu.",
        ("picky", "unschedulable"): "0/1 nodes are available: "
        "1 node(s) didn't match Pod's node affinity/selector.",
    }


def test_what_already_runs_is_not_counted_against_itself(cluster):
    cluster.api.create(node("n1", cpu=4))
    cluster.api.create(pod("web-1", node="n1", cpu=3, labels={"app": "web"}))
    found = live(cluster, deployment("web", node="n1", cpu=4), pod("web-1", node="n1", cpu=3))
    assert list(found) == [("web", "node-name")]


def test_a_user_who_may_not_list_gets_one_line(cluster):
    kubeconfig = cluster.service_account_kubeconfig("default", "nobody")
    done = run_berth("lint", "-", "--cluster", f"--kubeconfig={kubeconfig}", input=PINNED)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "cannot list" in done.stderr


def test_the_commit_hook_passes_over_a_broken_file_that_is_no_manifest(tmp_path):
    (tmp_path / "tsconfig.json").write_text('{\n  // a comment\n  "strict": true\n}')
    (tmp_path / "broken.yaml").write_text("apiVersion: v1\nkind: [")
    for name, status in (("tsconfig.json", 0), ("broken.yaml", 2)):
        assert call_berth("lint", "--skip-others", tmp_path / name).returncode == status
    assert call_berth("lint", tmp_path / "tsconfig.json").returncode == 2
