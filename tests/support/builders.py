"""Keyword builders of API objects as dicts. They need no cluster."""

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"


def _camel(fields):
    def convert(name):
        first, *rest = name.split("_")
        return first + "".join(word.title() for word in rest)

    return {convert(name): value for name, value in fields.items() if value is not None}


def _quantities(cpu, memory, others):
    amounts = {"cpu": cpu, "memory": memory, **(others or {})}
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}


def node(name, *, cpu=4, memory="16Gi", pods=110, resources=None, zone=None, labels=None, **spec):
    """A Ready node. Other keywords go into the spec: `taints=[...]`, `unschedulable=True`."""
    amounts = _quantities(cpu, memory, {"pods": pods, **(resources or {})})
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": _camel(spec),
        "status": {
            "capacity": amounts,
            "allocatable": dict(amounts),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(
    name,
    *,
    cpu=None,
    memory=None,
    resources=None,
    namespace="default",
    labels=None,
    annotations=None,
    node=None,
    scheduler="berth",
    **spec,
):
    """A pod of one container. Other keywords go into the spec: `node_selector={...}`."""
    requests = _quantities(cpu, memory, resources)
    # The API server wants a limit for every resource that cannot be overcommitted.
    limits = {k: v for k, v in requests.items() if "/" in k or k.startswith("hugepages-")}
    container = {
        "name": "main",
        "image": "registry.k8s.io/pause:3.10",
        "resources": _camel({"requests": requests or None, "limits": limits or None}),
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _camel(
            {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
        ),
        "spec": _camel(
            {"containers": [container], "schedulerName": scheduler, "nodeName": node, **spec}
        ),
    }


def deployment(name, *, replicas=1, namespace="default", labels=None, **pod_options):
    """A Deployment of `pod(**pod_options)`, labelled `app=NAME` unless told otherwise."""
    labels = labels or {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(name, **pod_options)["spec"]},
        },
    }


def namespace(name, *, labels=None):
    metadata = _camel({"name": name, "labels": labels})
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def priority_class(name, value, **fields):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
        **_camel(fields),
    }


def taint(key, value=None, effect="NoSchedule"):
    return _camel({"key": key, "value": value, "effect": effect})
