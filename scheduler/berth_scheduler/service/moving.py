"""Which new pods of a namespace labelled `berth/schedule` Berth takes from kube-scheduler."""

from collections.abc import Sequence
from typing import Any

from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.pod import DEFAULT_SCHEDULER, Pod, annotations_of
from berth_scheduler.model.pod_reader import read_pod

MOVED_FROM = "berth/moved-from"
_MOVED_FROM_PATH = "/metadata/annotations/" + MOVED_FROM.replace("/", "~1")


def move(body: Object, served: Sequence[str], *, knows_gangs: bool) -> list[dict[str, Any]]:
    """A JSON patch, which is empty if the pod stays as it is."""
    pod = read_pod(body)
    if pod.node_name or DEFAULT_SCHEDULER in served:
        return []
    name, annotations = pod.spec.scheduler_name, annotations_of(pod.json)
    if name == DEFAULT_SCHEDULER and _can_judge(pod, knows_gangs):
        mark: dict[str, Any] = {"op": "add", "path": _MOVED_FROM_PATH, "value": DEFAULT_SCHEDULER}
        if not annotations:
            mark |= {"path": "/metadata/annotations", "value": {MOVED_FROM: DEFAULT_SCHEDULER}}
        return [_name_scheduler("berth" if "berth" in served else served[0]), mark]
    if name in served and MOVED_FROM in annotations and not _can_judge(pod, knows_gangs):
        # Berth took it in an earlier call, and another webhook has changed it since.
        return [_name_scheduler(DEFAULT_SCHEDULER), {"op": "remove", "path": _MOVED_FROM_PATH}]
    return []


def _can_judge(pod: Pod, knows_gangs: bool) -> bool:
    """Where no PodGroup can exist, Berth would wait for ever for that of a labelled pod."""
    return not pod.spec.problem and (knows_gangs or not pod.gang)


def _name_scheduler(name: str) -> dict[str, Any]:
    return {"op": "add", "path": "/spec/schedulerName", "value": name}
