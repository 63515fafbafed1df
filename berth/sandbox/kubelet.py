"""What a kubelet would write about its node and pods, as values."""

from typing import Any

Object = dict[str, Any]

SIMULATE = "berth/simulate"
"""With the value "false", a node falls silent or a pod is left alone."""
RUN_SECONDS = "berth/run-seconds"
"""A pod with this annotation succeeds that long after it starts."""

CAPACITY = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")


def is_simulated(item: Object) -> bool:
    return bool(item["metadata"].get("annotations", {}).get(SIMULATE) != "false")


def is_ready(item: Object) -> bool:
    conditions = item.get("status", {}).get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def has_finished(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def run_seconds(pod: Object) -> int | None:
    text = pod["metadata"].get("annotations", {}).get(RUN_SECONDS, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None


def node_labels(name: str) -> dict[str, str]:
    return {
        "kubernetes.io/hostname": name[:63].rstrip("-."),
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }


def node_registration(node: Object, now: str) -> Object:
    """A status patch that makes a node Ready and fills in only what its author left out."""
    status = node.get("status", {})
    capacity = CAPACITY | status.get("allocatable", {}) | status.get("capacity", {})
    conditions = [_condition("Ready", True, now)]
    conditions += [_condition(pressure, False, now) for pressure in _PRESSURES]
    heartbeat = {"lastHeartbeatTime": now, "reason": "Simulated", "message": ""}
    labels = node_labels(node["metadata"]["name"]) | node["metadata"].get("labels", {})
    return {
        "metadata": {"labels": labels},
        "status": {
            "capacity": capacity,
            "allocatable": capacity | status.get("allocatable", {}),
            "conditions": [condition | heartbeat for condition in conditions],
            "nodeInfo": {"kubeletVersion": "simulated"},
        },
    }


def node_lease(name: str, uid: str, seconds: float, now: str) -> Object:
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": int(seconds), "renewTime": now},
    }


def pod_progress(pod: Object, phase: str, now: str) -> Object:
    """A status patch that takes a pod to Running, Succeeded or Failed."""
    started = pod["status"].get("startTime", now)
    running = phase == "Running"

    def container(spec: Object, alive: bool, exit_code: int) -> Object:
        ended = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed"}
        state: Object = {
            "running": {"startedAt": started} if alive else None,
            "terminated": None if alive else {**ended, "startedAt": started, "finishedAt": now},
        }
        return {
            "name": spec["name"],
            "image": spec.get("image", ""),
            "imageID": "",
            "ready": alive,
            "started": alive,
            "restartCount": 0,
            "state": {name: value for name, value in state.items() if value},
        }

    exit_code = 143 if phase == "Failed" else 0
    status = {
        "phase": phase,
        "startTime": started,
        "conditions": [
            _condition("Initialized", True, now),
            _condition("ContainersReady", running, now),
            _condition("Ready", running, now),
        ],
        "containerStatuses": [
            container(each, running, exit_code) for each in pod["spec"]["containers"]
        ],
        "initContainerStatuses": [
            container(each, running and each.get("restartPolicy") == "Always", 0)
            for each in pod["spec"].get("initContainers", ())
        ],
    }
    return {"status": status}


def _condition(kind: str, holds: bool, now: str) -> Object:
    return {"type": kind, "status": str(holds), "lastTransitionTime": now}
