"""The Helm chart under `helm template`, with no cluster to ask."""

import random
import re
import tomllib

import pytest
import yaml

from tests.support.in_process import call_berth
from tests.support.manifests import (
    CHART,
    DEPLOY,
    HELM_3,
    HELM_4,
    NAMESPACE,
    ROOT,
    helm,
    rendered,
    templated,
)

pytestmark = pytest.mark.cluster

POLICY = {
    "config": (DEPLOY / "plugins/config.yaml").read_text(),
    "plugins": {"plugins": (DEPLOY / "plugins/plugins.py").read_text()},
}
EVERYTHING = POLICY | {"podGroups": True, "monitoring": {"enabled": True}}


def by_name(objects):
    found = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    assert len(found) == len(objects)
    return found


def pod_of(objects, component):
    return by_name(objects)["Deployment", f"berth-{component}"]["spec"]["template"]["spec"]


def comparable(objects):
    """Less what may differ: the Namespace, the policy's hash, and marks for the tools."""
    text = re.sub(r"berth-policy-\w+", "berth-policy", yaml.safe_dump(objects, width=10**6))
    objects = [each for each in yaml.safe_load(text) if each["kind"] != "Namespace"]
    for each in objects:
        if each["kind"] in ("ConfigMap", "CustomResourceDefinition"):
            each["metadata"].setdefault("labels", {})["app.kubernetes.io/name"] = "berth"
            each["metadata"].pop("annotations", None)
    return by_name(objects)


@pytest.mark.parametrize("version", [HELM_3, HELM_4])
@pytest.mark.parametrize(
    ("values", "folders"),
    [
        ({}, ["."]),
        (EVERYTHING, ["plugins", "gangs", "monitoring"]),
        ({"staticPod": True}, ["static-pod"]),
    ],
    ids=["default", "everything", "static-pod"],
)
def test_the_chart_and_kustomize_agree(version, values, folders):
    kustomized = [each for folder in folders for each in rendered(DEPLOY / folder)]
    assert comparable(templated(values, version=version)) == comparable(kustomized)


def test_a_package_renders_as_the_folder_does(tmp_path):
    helm("lint", "--strict", CHART, values=EVERYTHING)
    helm("package", CHART, f"--destination={tmp_path}")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    packed, loose = (
        helm("template", "berth", chart, values=EVERYTHING).stdout
        for chart in (tmp_path / f"berth-{version}.tgz", CHART)
    )
    assert packed == loose
    assert "helm.sh/hook" not in loose


@pytest.mark.parametrize("mode", [{}, {"shadow": True}, {"staticPod": True}])
@pytest.mark.parametrize("namespace", ["scheduling", "123", "no"])
def test_everything_moves_to_the_release_s_namespace(namespace, mode):
    def moved(value, key=None):
        if isinstance(value, dict):
            return (
                value
                if value.get("kind") == "PriorityClass"
                else {key: moved(each, key) for key, each in value.items()}
            )
        if isinstance(value, list):
            return [moved(each) for each in value]
        return namespace if value == NAMESPACE and key != "priorityClassName" else value

    values = EVERYTHING | mode
    assert templated(values, namespace=namespace) == moved(templated(values))


@pytest.mark.parametrize("component", ["scheduler", "webhook", "controller"])
def test_a_component_s_values_reach_it_and_no_other(component):
    term = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
    placement = {
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}
            }
        },
    }
    resources = {"requests": {"cpu": 2, "memory": "4Gi"}, "limits": {"memory": "8Gi"}}
    values = {"replicas": 0, "nodeSelector": {"role": ""}, "extraArgs": ["--more"]}
    objects = templated({component: values | placement | {"resources": resources}})

    wanted = templated()
    by_name(wanted)["Deployment", f"berth-{component}"]["spec"]["replicas"] = 0
    pod = pod_of(wanted, component)
    pod |= placement | {"nodeSelector": {"kubernetes.io/os": "linux", "role": ""}}
    pod["containers"][0]["resources"] = resources
    pod["containers"][0]["args"].append("--more")
    assert objects == wanted


def test_every_pod_gets_the_image():
    image = {"repository": "example.com:5000/berth", "tag": "1.10", "pullPolicy": "Always"}
    objects = templated({"image": image | {"pullSecrets": ["a", "b"]}})
    for component in ("scheduler", "webhook", "controller"):
        pod = pod_of(objects, component)
        assert pod["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]
        assert pod["containers"][0]["image"] == "example.com:5000/berth:1.10"
        assert pod["containers"][0]["imagePullPolicy"] == "Always"


@pytest.mark.parametrize("version", [HELM_3, HELM_4])
def test_users_text_stays_text(version):
    pieces = ["{{ fail 1 }}", "\n---\n", "<no value>", '"berth-system"', "\t", " ", "\r\n", "\\"]
    pieces += ["'", "#", ": ", "é", "🚀", "%s", "\n", "kind: Secret"]
    rng = random.Random(0)
    texts = {f"p{index}": "".join(rng.choices(pieces, k=12)) for index in range(50)}
    label = {"release": '{{ "berth-system" }}: a\n---\nb'}
    values = {"config": texts["p0"], "plugins": texts, "webhook": {"nodeSelector": label}}
    objects = templated(values, namespace="other", version=version)
    (policy,) = (each for each in objects if each["kind"] == "ConfigMap")
    files = {f"{name}.py": text for name, text in texts.items()}
    assert policy["data"] == files | {"config.yaml": texts["p0"]}
    assert label.items() <= pod_of(objects, "webhook")["nodeSelector"].items()


@pytest.mark.parametrize("edit", [{"config": "# Edited."}, {"plugins": {"plugins": "# Edited."}}])
def test_an_edit_of_the_policy_rolls_the_pods_that_use_it(edit):
    before, after = templated(POLICY), templated(POLICY | edit)
    components = ("scheduler", "webhook", "controller")
    rolled = [each for each in components if pod_of(before, each) != pod_of(after, each)]
    assert rolled == ["scheduler", "webhook"]


def test_a_shadow_is_one_pod_that_can_only_read():
    objects = templated(EVERYTHING | {"shadow": True})
    assert sorted(each["kind"] for each in objects) == [
        "ClusterRole",
        "ClusterRoleBinding",
        "ConfigMap",
        "Deployment",
        "Service",
        "ServiceAccount",
        "ServiceMonitor",
    ]
    rules = by_name(objects)["ClusterRole", "berth-reader"]["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}
    assert by_name(objects)["Deployment", "berth-shadow"]["spec"]["replicas"] == 1
    pod = pod_of(objects, "shadow")
    assert "priorityClassName" not in pod
    call_berth(*pod["containers"][0]["args"], "--help", check=True)


def test_a_static_pod_is_not_scraped_and_so_has_no_alerts():
    monitoring = {"enabled": True, "labels": {"release": "prometheus"}}
    rule = by_name(templated({"staticPod": True, "monitoring": monitoring}))[
        "PrometheusRule", "berth"
    ]
    assert rule["metadata"]["labels"]["release"] == "prometheus"
    assert rule["spec"]["groups"]
    assert 'job="berth-scheduler"' not in str(rule)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"shadwo": True}, "shadwo"),
        ({"shadow": "false"}, "shadow"),
        ({"image": {"tag": 1.10}}, "tag"),
        ({"scheduler": {"replica": 3}}, "replica"),
        ({"webhook": {"resources": {"request": {}}}}, "request"),
        ({"controller": {"tolerations": [{"efect": "NoSchedule"}]}}, "efect"),
        ({"monitoring": {"enable": True}}, "enable"),
        ({"plugins": {"../a": ""}}, "../a"),
        ({"shadow": True, "staticPod": True}, "cannot both be true"),
    ],
)
def test_a_mistake_in_the_values_is_refused_by_name(values, named):
    done = helm("template", "berth", CHART, values=values, check=False)
    assert done.returncode == 1
    assert named in done.stderr.partition("Error:")[2]
