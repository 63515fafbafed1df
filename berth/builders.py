"""Keyword builders of nodes, pods and PodGroups as API objects. `berth.testing` publishes them."""

from collections.abc import Mapping
from typing import Any

from berth_scheduler.model.constraints import HOSTNAME, ZONE

Object = dict[str, Any]
Quantity = str | float


def camel(fields: Mapping[str, Any]) -> Object:
    """Python's names to the API's, less the fields that are None."""

    def convert(name: str) -> str:
        first, *rest = name.split("_")
        return first + "".join(word.title() for word in rest)

    return {convert(name): value for name, value in fields.items() if value is not None}


def _quantities(
    cpu: Quantity | None, memory: Quantity | None, others: Mapping[str, Quantity] | None
) -> dict[str, str]:
    amounts = {"cpu": cpu, "memory": memory, **(others or {})}
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}


def node(
    name: str,
    *,
    cpu: Quantity = 4,
    memory: Quantity = "16Gi",
    pods: int = 110,
    resources: Mapping[str, Quantity] | None = None,
    zone: str | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> Object:
    """A Ready node. Other keywords go into the spec: `taints=[...]`, `unschedulable=True`."""
    amounts = _quantities(cpu, memory, {"pods": pods, **(resources or {})})
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": camel({"name": name, "labels": labels, "annotations": annotations}),
        "spec": camel(spec),
        "status": {
            "capacity": amounts,
            "allocatable": dict(amounts),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod_group(
    name: str,
    min_member: int,
    *,
    namespace: str = "default",
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> Object:
    """Pods join it by the label `scheduling.x-k8s.io/pod-group`. Keywords go into the spec."""
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": camel({"name": name, "namespace": namespace, "annotations": annotations}),
        "spec": camel({"min_member": min_member, **spec}),
    }


def pod(
    name: str,
    *,
    cpu: Quantity | None = None,
    memory: Quantity | None = None,
    resources: Mapping[str, Quantity] | None = None,
    namespace: str = "default",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    node: str | None = None,
    scheduler: str | None = "berth",
    **spec: Any,
) -> Object:
    """A pod of one container. Other keywords go into the spec: `node_selector={...}`."""
    requests = _quantities(cpu, memory, resources)
    # The API server wants a limit for every resource that cannot be overcommitted.
    limits = {k: v for k, v in requests.items() if "/" in k or k.startswith("hugepages-")}
    container = {
        "name": "main",
        "image": "registry.k8s.io/pause:3.10",
        "resources": camel({"requests": requests or None, "limits": limits or None}),
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": camel(
            {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
        ),
        "spec": camel(
            {"containers": [container], "schedulerName": scheduler, "nodeName": node, **spec}
        ),
    }
