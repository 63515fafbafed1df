"""Pods made from raw manifests are those that the real API server and controllers make."""

import json
from pathlib import Path

import pytest

from berth_scheduler.emulation.admission import Admission, RefusedError
from berth_scheduler.emulation.decoding import decoded
from berth_scheduler.emulation.workloads import Workload, is_workload, replicas
from berth_scheduler.kube.client import ApiError
from berth_scheduler.manifests.files import read
from berth_scheduler.model.quantity import thousandths
from tests.support import builders, eventually

FILE = Path(__file__).with_name("workloads.yaml")
OBJECTS = [manifest.object for manifest in read([FILE])]
ADMISSION = Admission(OBJECTS, complete=True)
FIELDS = """affinity hostNetwork nodeName nodeSelector overhead preemptionPolicy priority resources
    priorityClassName schedulerName schedulingGates tolerations topologySpreadConstraints"""
GENERATED = ("pod-template-hash", "controller-revision-hash", "controller-uid")


@pytest.fixture(scope="module")
def applied(full_cluster):
    api = full_cluster.api
    api.create(builders.node("a"))
    for obj in OBJECTS:
        if not is_workload(obj):
            api.create(obj)

    def admission_has_caught_up():
        probe = builders.pod("probe", namespace="ranged", runtime_class_name="sandboxed")
        made = api.send("POST", api.path("pods", namespace="ranged") + "?dryRun=All", probe)
        return made.status == 201 and made.json()["spec"]["priority"] == 10

    eventually(admission_has_caught_up)
    eventually(lambda: api.find("serviceaccounts", "default"))
    full_cluster.kubectl("create", "--filename", FILE, check=False)
    full_cluster.kubectl("create", "job", "nightly", "--from=cronjob/nightly")
    return api


def numbers(value, inside=False):
    """The server respells quantities: 0.1 becomes 100m."""
    if isinstance(value, dict):
        holders = ("requests", "limits", "overhead")
        return {key: numbers(item, inside or key in holders) for key, item in value.items()}
    if isinstance(value, list):
        return [numbers(item) for item in value]
    return thousandths(value) if inside and value else value


def scheduling_fields(pod):
    spec, labels = pod["spec"], pod["metadata"].get("labels", {})
    fields = {name: spec.get(name) for name in FIELDS.split()}
    fields |= {"labels": labels, "namespace": pod["metadata"]["namespace"]}
    fields["owners"] = [owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())]
    fields["claims"] = [v for v in spec.get("volumes", ()) if "persistentVolumeClaim" in v]
    for kind in ("initContainers", "containers"):
        names = ("resources", "ports", "restartPolicy", "image")
        fields[kind] = [{name: each.get(name) for name in names} for each in spec.get(kind, ())]
    text = json.dumps(numbers(fields), sort_keys=True, indent=1)
    for key in labels.keys() & GENERATED:
        text = text.replace(labels[key], "generated")
    return text


@pytest.mark.parametrize(
    "obj", list(filter(is_workload, OBJECTS)), ids=lambda obj: obj["metadata"]["name"]
)
def test_the_same_pods(applied, obj):
    workload = Workload(obj, ADMISSION)
    if obj["kind"] == "DaemonSet":
        ours = [workload.daemon_pod(next(workload.pods([0])), "a")]
    else:
        ours = list(workload.pods(range(replicas(obj))))

    def theirs():
        pods = applied.list("pods")
        return [pod for pod in pods if pod["metadata"]["name"].startswith(workload.name)]

    assert applied.get(obj["kind"], workload.name, workload.namespace)
    eventually(lambda: len(theirs()) == len(ours))
    assert sorted(map(scheduling_fields, ours)) == sorted(map(scheduling_fields, theirs()))


def test_the_same_claims(applied):
    workload = Workload(next(obj for obj in OBJECTS if obj["kind"] == "StatefulSet"), ADMISSION)
    ours = [claim for pod in workload.pods(range(2)) for claim in workload.claims(pod)]
    eventually(lambda: len(applied.list("persistentvolumeclaims")) == len(ours) == 4)
    for claim in ours:
        theirs = applied.get("persistentvolumeclaims", claim["metadata"]["name"])
        assert claim["spec"] | {"volumeMode": "Filesystem"} == theirs["spec"]


def ranged(*resources):
    containers = [{"name": f"c{n}", "image": "a", "resources": r} for n, r in enumerate(resources)]
    return builders.pod("refused", namespace="ranged", containers=containers)


@pytest.mark.parametrize(
    ("pod", "cause"),
    [
        (builders.pod("refused", priority_class_name="absent"), "no PriorityClass is named absent"),
        (builders.pod("refused", priority=7), "spec.priority differs"),
        (builders.pod("refused", runtime_class_name="absent"), "no RuntimeClass"),
        (
            builders.pod("refused", runtime_class_name="sandboxed", node_selector={"runtime": "x"}),
            "nodeSelector conflicts",
        ),
        (builders.pod("refused", containers=[]), "no containers"),
        (ranged({"requests": {"memory": "1Gi"}}), "requests more memory than its limit"),
        (ranged({"limits": {"cpu": "3"}}), "container c0 is over the maximum cpu"),
        (ranged({"requests": {"cpu": "10m"}}), "under the minimum cpu"),
        (ranged({"requests": {"memory": "10Mi"}}), "ratio"),
        (ranged({"requests": {"example.com/gpu": "1"}}), "needs a limit for example.com/gpu"),
        (ranged({"limits": {"gpu": "1"}}), "gpu, which is not a resource"),
        (ranged({}, {}, {}), "the pod is over the maximum cpu"),
    ],
)
def test_the_same_refusals(applied, pod, cause):
    with pytest.raises(ApiError, match=r": (403|422) "):
        applied.create(pod)
    with pytest.raises(RefusedError, match=cause):
        ADMISSION.admit(pod)


def test_no_real_field_is_taken_for_a_typo_or_a_wrong_type(full_cluster):
    definitions = full_cluster.api.request("GET", "/openapi/v2")["definitions"]

    def sample(schema):
        if schema.get("$ref", "").endswith("Quantity"):
            return "1"
        if "$ref" in schema:
            return sample(definitions[schema["$ref"].rpartition("/")[2]])
        if schema["type"] == "array":
            return [sample(schema["items"])]
        if schema["type"] == "object":
            return {name: sample(field) for name, field in schema.get("properties", {}).items()}
        return {"string": "a", "integer": 1, "boolean": True}[schema["type"]]

    kinds = {*(obj["kind"] for obj in OBJECTS), "Node", "Service", "PersistentVolumeClaim"}
    for kind in kinds:
        whole = sample(next(v for name, v in definitions.items() if name.endswith(f".v1.{kind}")))
        assert decoded(whole, kind) == whole
