"""The one table of the ways in which a pod says that it belongs to a gang."""

from typing import Literal, NamedTuple

from berth_scheduler.model.groups import gang_key
from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.model.pod_groups import (
    TOPOLOGY_REQUIRED,
    PluginsGroupWire,
    PodGroupWire,
    UpstreamGroupWire,
    VolcanoGroupWire,
)
from berth_scheduler.model.wire import Labels

Place = Literal["label", "annotation", "field"]

SCHEDULING_GROUP, WORKLOAD_REF = "spec.schedulingGroup.podGroupName", "spec.workloadRef"
_TASK = "volcano.sh/task-spec"


class Convention(NamedTuple):
    project: str
    place: Place
    key: str
    wire: type[PodGroupWire] | None = None
    """Reads the PodGroup that the marker names. Without one, Berth cannot honour the marker."""


CONVENTIONS = (
    Convention("scheduler-plugins", "label", GANG_LABEL, PluginsGroupWire),
    Convention("Kubernetes", "field", SCHEDULING_GROUP, UpstreamGroupWire),
    Convention("Volcano", "annotation", "scheduling.k8s.io/group-name", VolcanoGroupWire),
    Convention("Volcano", "annotation", "scheduling.volcano.sh/group-name", VolcanoGroupWire),
    # Volcano's controller makes a PodGroup from this one, and then names that on the pod.
    Convention("Volcano", "annotation", "scheduling.volcano.sh/group-min-member"),
    Convention("Kubernetes 1.35", "field", WORKLOAD_REF),
    Convention("older scheduler-plugins", "label", "pod-group.scheduling.sigs.k8s.io"),
    Convention("older scheduler-plugins", "label", "pod-group.scheduling.sigs.k8s.io/name"),
    Convention("Koordinator", "annotation", "gang.scheduling.koordinator.sh/name"),
    Convention("YuniKorn", "annotation", "yunikorn.apache.org/task-group-name"),
)
# No PodGroup stands in for this marker, so it is refused in a gang too.
_KAI_TOPOLOGY = "kai.scheduler/topology-required-placement"

GANG_ANNOTATIONS = (
    *(each.key for each in CONVENTIONS if each.place == "annotation"),
    _TASK,
    _KAI_TOPOLOGY,
)


class Membership(NamedTuple):
    gang: str = ""
    task: str = ""
    problem: str = ""


def read_membership(
    namespace: str, labels: Labels, annotations: Labels, fields: Labels
) -> Membership:
    """A manifest may mark one gang for several schedulers. The first row that it has then holds."""
    places = {"label": labels, "annotation": annotations, "field": fields}
    marks = [(row, name) for row in CONVENTIONS if (name := places[row.place].get(row.key))]
    problem = ""
    if _KAI_TOPOLOGY in annotations:
        problem = f"the annotation {_KAI_TOPOLOGY} is not supported; use {TOPOLOGY_REQUIRED}"
    if not marks:
        return Membership(problem=problem)
    first, name = marks[0]
    if first.wire is None:
        marker = f"the {first.place} {first.key}"
        return Membership(problem=f"{marker} ({first.project}) is not supported; name a PodGroup")
    if other := next((row for row, other in marks if row.wire and other != name), None):
        problem = f"{first.key} and {other.key} name different PodGroups"
    task = annotations.get(_TASK) or labels.get(_TASK, "")
    return Membership(gang_key(namespace, name, first.wire.resource.group), task, problem)
