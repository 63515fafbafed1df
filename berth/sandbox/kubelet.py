"""What a kubelet would write about its node and pods, as values."""

from typing import Any

from berth_scheduler.emulation.kubelet import StatusReason

Object = dict[str, Any]

SIMULATE = "berth/simulate"
"""With the value "false", a node falls silent or a pod is left alone."""
RUN_SECONDS = "berth/run-seconds"
"""A pod with this annotation succeeds that long after it starts."""
STOP_SECONDS = "berth/stop-seconds"
"""A pod with this annotation ends that long after it is deleted, or when its grace period does."""

CAPACITY = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
_RESIZE_PENDING = "PodResizePending"


def is_simulated(item: Object) -> bool:
    return bool(item["metadata"].get("annotations", {}).get(SIMULATE) != "false")


def is_ready(item: Object) -> bool:
    conditions = item.get("status", {}).get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def is_registered(node: Object) -> bool:
    return is_ready(node) and "pods" in node["status"].get("allocatable", ())


def has_started(pod: Object) -> bool:
    return "startTime" in pod["status"] or pod["status"].get("phase") == "Running"


def has_finished(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def run_seconds(pod: Object) -> int | None:
    return _seconds(pod, RUN_SECONDS)


def stop_seconds(pod: Object) -> int:
    grace: int = pod["metadata"].get("deletionGracePeriodSeconds", 0)
    return min(_seconds(pod, STOP_SECONDS) or 0, grace)


def _seconds(pod: Object, annotation: str) -> int | None:
    text = pod["metadata"].get("annotations", {}).get(annotation, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None


def wanted_resources(pod: Object) -> Object:
    """The `resources` in the spec of each container, by its name."""
    containers = [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]
    return {each["name"]: each.get("resources", {}) for each in containers}


def reported_resources(pod: Object) -> Object:
    """The same from the containers' statuses, where they have any."""
    status = pod["status"]
    statuses = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    reported = {each["name"]: each["resources"] for each in statuses if "resources" in each}
    return wanted_resources(pod) | reported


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


def pod_progress(pod: Object, phase: str, resources: Object, now: str) -> Object:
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
            "resources": resources[spec["name"]],
            "allocatedResources": resources[spec["name"]].get("requests", {}),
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


def pod_rejection(rejection: StatusReason, now: str) -> Object:
    """A status patch that fails a pod whose containers never ran."""
    return {"status": {"phase": "Failed", "startTime": now, **rejection._asdict()}}


def pod_eviction(pod: Object, eviction: StatusReason, resources: Object, now: str) -> Object:
    """A status patch that fails a pod which had been admitted."""
    status = pod_progress(pod, "Failed", resources, now)["status"] | eviction._asdict()
    cause = {"reason": "TerminationByKubelet", "message": eviction.message}
    status["conditions"].append(_condition("DisruptionTarget", True, now) | cause)
    return {"status": status}


def pod_resize(
    pod: Object, resources: Object, pending: StatusReason | None, now: str
) -> Object | None:
    """A status patch that shows how a running pod's resize stands, or None if it shows that."""
    shown = next((c for c in pod["status"]["conditions"] if c["type"] == _RESIZE_PENDING), None)
    status: Object = {}
    if pending:
        said = pending._asdict() | {"observedGeneration": pod["metadata"].get("generation")}
        if not shown or any(shown.get(field) != value for field, value in said.items()):
            since = shown["lastTransitionTime"] if shown else now
            status["conditions"] = [_condition(_RESIZE_PENDING, True, since) | said]
    elif shown:
        status["conditions"] = [{"type": _RESIZE_PENDING, "$patch": "delete"}]
    if resources != reported_resources(pod):
        running = pod_progress(pod, "Running", resources, now)["status"]
        status |= {name: running[name] for name in ("containerStatuses", "initContainerStatuses")}
    return {"status": status} if status else None


def _condition(kind: str, holds: bool, now: str) -> Object:
    return {"type": kind, "status": str(holds), "lastTransitionTime": now}
