"""Running workloads as plain objects, with the status that their controllers would write."""

import copy

from berth_scheduler.emulation.owners import API_VERSIONS
from tests.support.builders import deployment, node, pod

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def zones(*sizes, **options):
    """Nodes a1, a2, ..., b1, ... in zones a, b, ..."""
    return [
        node(f"{zone}{number}", zone=zone, **options)
        for zone, size in zip("abcdefgh", sizes, strict=False)
        for number in range(1, size + 1)
    ]


def running(name, on, **options):
    made = pod(name, node=on, **options) | {"status": copy.deepcopy(READY)}
    made["metadata"]["uid"] = f"uid-{name}"
    return made


def workload(name, on, *, kind="ReplicaSet", labels=None, pinned=None, owner_spec=(), **options):
    """A controller and its Ready pods NAME-0, NAME-1, ..., one for each word of `on`."""
    labels, version = labels or {"app": name}, API_VERSIONS.get(kind, "apps/v1")
    draft = pod(name, node=pinned, labels=labels, **options)
    reference = {"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": True}
    pods = [
        running(f"{name}-{index}", host, labels=labels, **options)
        for index, host in enumerate(on.split())
    ]
    for each in pods:
        each["metadata"]["ownerReferences"] = [reference]
    spec = {
        "parallelism" if kind == "Job" else "replicas": len(pods),
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": draft["spec"]},
        **dict(owner_spec),
    }
    metadata = {"name": name, "namespace": draft["metadata"]["namespace"], "uid": name}
    return [{"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}, *pods]


def daemon_set(name, **options):
    made = deployment(name, **options) | {"kind": "DaemonSet"}
    del made["spec"]["replicas"]
    return made


def budget(app, healthy=None, desired=None, name=None, **spec):
    """With `healthy` and `desired`, it has the status that its controller would write."""
    made = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name or app, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }
    if healthy is not None:
        made["status"] = {
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": max(0, healthy - desired),
        }
    return made
