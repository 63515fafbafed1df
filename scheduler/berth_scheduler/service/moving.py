"""Which new pods of a namespace labelled `berth/schedule` Berth takes from kube-scheduler."""

from collections.abc import Container, Sequence
from typing import Any

from berth_scheduler.model.pod import DEFAULT_SCHEDULER, Pod, annotations_of

MOVED_FROM = "berth/moved-from"
_MOVED_FROM_PATH = "/metadata/annotations/" + MOVED_FROM.replace("/", "~1")


def move(pod: Pod, served: Sequence[str], groups: Container[str]) -> list[dict[str, Any]]:
    """A JSON patch, which is empty if the pod stays as it is."""
    # Berth would wait for ever for a PodGroup that is named by a leftover label.
    can_judge = not pod.spec.problem and (not pod.gang or pod.gang in groups)
    if pod.node_name or DEFAULT_SCHEDULER in served:
        return []
    name, annotations = pod.spec.scheduler_name, annotations_of(pod.json)
    if name == DEFAULT_SCHEDULER and can_judge:
        mark: dict[str, Any] = {"op": "add", "path": _MOVED_FROM_PATH, "value": DEFAULT_SCHEDULER}
        if not annotations:
            mark |= {"path": "/metadata/annotations", "value": {MOVED_FROM: DEFAULT_SCHEDULER}}
        return [_name_scheduler("berth" if "berth" in served else served[0]), mark]
    if name in served and MOVED_FROM in annotations and not can_judge:
        # Berth took it in an earlier call, and another webhook has changed it since.
        return [_name_scheduler(DEFAULT_SCHEDULER), {"op": "remove", "path": _MOVED_FROM_PATH}]
    return []


def _name_scheduler(name: str) -> dict[str, Any]:
    return {"op": "add", "path": "/spec/schedulerName", "value": name}
