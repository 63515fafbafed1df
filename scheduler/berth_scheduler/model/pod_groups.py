"""Reads the three kinds that are named PodGroup into one record."""

from datetime import datetime
from math import inf
from types import MappingProxyType
from typing import ClassVar

from msgspec import Raw, field
from msgspec.json import encode
from msgspec.structs import replace

from berth_scheduler.model.groups import PLUGINS_GROUP, PodGroup
from berth_scheduler.model.names import LABEL_KEY
from berth_scheduler.model.quantity import Quantity, amounts
from berth_scheduler.model.records import ObjectWire
from berth_scheduler.model.resources import Resource
from berth_scheduler.model.wire import (
    ABSENT,
    Labels,
    StrictWire,
    Unreadable,
    Wire,
    decode_optional,
)
from berth_scheduler.text import did_you_mean

_TOPOLOGY = "berth/topology"
TOPOLOGY_REQUIRED, TOPOLOGY_PREFERRED = f"{_TOPOLOGY}-required", f"{_TOPOLOGY}-preferred"
_MAX_LEVELS = 8


def _resource(api_group: str, version: str, *older: str) -> Resource:
    return Resource("PodGroup", "podgroups", api_group, version, optional=True, older=older)


class PodGroupWire(ObjectWire):
    resource: ClassVar[Resource]

    def read(self, namespace: str) -> PodGroup:
        """What Berth cannot honour becomes the group's `problem`, which its members then report."""
        stamp = Raw(encode(self.metadata.creation_timestamp))
        created = decode_optional(stamp, datetime, "metadata.creationTimestamp")
        group = PodGroup(
            namespace,
            self.metadata.name,
            uid=self.metadata.uid,
            created=created.timestamp() if created else inf,
            api_group=self.resource.group,
        )
        group = self._with_size(group)
        try:
            return _with_topology(self._with_constraints(group), self.metadata.annotations or {})
        except Unreadable as error:
            return replace(group, problem=str(error))

    def _with_size(self, group: PodGroup) -> PodGroup:
        raise NotImplementedError

    def _with_constraints(self, group: PodGroup) -> PodGroup:
        return group


def _with_topology(group: PodGroup, annotations: Labels) -> PodGroup:
    known = TOPOLOGY_REQUIRED, TOPOLOGY_PREFERRED
    for key in annotations:
        if key.startswith(_TOPOLOGY) and key not in known:
            raise Unreadable(f"its annotation {key[:70]!r} is unknown{did_you_mean(key, known)}")
    annotated = _node_labels(annotations, TOPOLOGY_REQUIRED, 1)
    required = tuple(dict.fromkeys((*group.required_topology, *annotated)))
    preferred = _node_labels(annotations, TOPOLOGY_PREFERRED, _MAX_LEVELS)
    return replace(
        group,
        required_topology=required,
        preferred_topology=tuple(key for key in dict.fromkeys(preferred) if key not in required),
    )


def _node_labels(annotations: Labels, key: str, most: int) -> list[str]:
    if key not in annotations:
        return []
    labels = [label.strip() for label in annotations[key].split(",")]
    if len(labels) > most or not all(map(LABEL_KEY.fullmatch, labels)):
        form = "one node label's key" if most == 1 else f"up to {most} node label keys, with commas"
        raise Unreadable(f"its annotation {key} must be {form}, not {annotations[key][:70]!r}")
    return labels


class _SizeWire(Wire):
    min_member: int | None = None
    min_resources: dict[str, Quantity] | None = None

    def added_to(self, group: PodGroup) -> PodGroup:
        return replace(
            group,
            min_member=max(1, self.min_member or 1),
            min_resources=MappingProxyType(amounts(self.min_resources)),
        )


class _PluginsSpec(_SizeWire):
    schedule_timeout_seconds: int | None = None


class PluginsGroupWire(PodGroupWire):
    resource = _resource(PLUGINS_GROUP, "v1alpha1")
    spec: _PluginsSpec = field(default_factory=_PluginsSpec)

    def _with_size(self, group: PodGroup) -> PodGroup:
        return replace(
            self.spec.added_to(group), timeout=self.spec.schedule_timeout_seconds or None
        )


class _NetworkTopology(Wire):
    mode: str = "hard"


class _VolcanoSpec(_SizeWire):
    min_task_member: dict[str, int] | None = None
    network_topology: _NetworkTopology | None = None
    sub_group_policy: list[Raw] | None = None


class _VolcanoStatus(Wire):
    phase: str = ""


class VolcanoGroupWire(PodGroupWire):
    resource = _resource("scheduling.volcano.sh", "v1beta1")
    spec: _VolcanoSpec = field(default_factory=_VolcanoSpec)
    status: _VolcanoStatus | None = None

    def _with_size(self, group: PodGroup) -> PodGroup:
        phase = self.status.phase if self.status else ""
        group = replace(self.spec.added_to(group), awaits_admission=phase in ("", "Pending"))
        tasks = {task: n for task, n in (self.spec.min_task_member or {}).items() if n > 0}
        # Volcano lets a smaller minMember overrule the tasks' minimums, and its Jobs rely on that.
        if sum(tasks.values()) > group.min_member:
            return group
        return replace(group, min_task_member=MappingProxyType(tasks))

    def _with_constraints(self, group: PodGroup) -> PodGroup:
        if self.spec.sub_group_policy:
            raise Unreadable("its spec.subGroupPolicy is not supported")
        if self.spec.network_topology and self.spec.network_topology.mode != "soft":
            raise Unreadable(
                f"its hard spec.networkTopology is not supported; use {TOPOLOGY_REQUIRED}"
            )
        return group


class _Empty(StrictWire):
    pass


class _GangPolicy(StrictWire):
    min_count: int


class _SchedulingPolicy(StrictWire):
    basic: _Empty | None = None
    gang: _GangPolicy | None = None


class _TopologyConstraint(StrictWire):
    key: str


class _SchedulingConstraints(StrictWire):
    topology: list[_TopologyConstraint] | None = None


class _DisruptionMode(StrictWire):
    single: _Empty | None = None
    all: _Empty | None = None


class _DisruptionWire(Wire):
    # v1alpha2 has the words Pod and PodGroup, where later versions have `single` and `all`.
    disruption_mode: _DisruptionMode | str | None = None


class _UpstreamSpec(Wire):
    scheduling_policy: Raw = ABSENT
    scheduling_constraints: Raw = ABSENT
    parent_composite_pod_group_name: str | None = None


class UpstreamGroupWire(PodGroupWire):
    resource = _resource("scheduling.k8s.io", "v1beta1", "v1alpha3", "v1alpha2")
    spec: Raw = ABSENT

    def _with_size(self, group: PodGroup) -> PodGroup:
        return group  # The size is in the policy, which is read as strictly as a constraint.

    def _with_constraints(self, group: PodGroup) -> PodGroup:
        spec = decode_optional(self.spec, _UpstreamSpec, "spec") or _UpstreamSpec()
        if spec.parent_composite_pod_group_name:
            raise Unreadable("its spec.parentCompositePodGroupName is not supported")
        policy = decode_optional(spec.scheduling_policy, _SchedulingPolicy, "spec.schedulingPolicy")
        if policy is None or (policy.basic is None) == (policy.gang is None):
            raise Unreadable("its spec.schedulingPolicy must be either basic or gang")
        constraints = decode_optional(
            spec.scheduling_constraints, _SchedulingConstraints, "spec.schedulingConstraints"
        )
        topology = constraints.topology if constraints else None
        mode = (
            decode_optional(self.spec, _DisruptionWire, "spec") or _DisruptionWire()
        ).disruption_mode
        if isinstance(mode, str) and mode not in ("Pod", "PodGroup"):
            raise Unreadable(f"its spec.disruptionMode {mode[:70]!r} is unknown")
        return replace(
            group,
            min_member=max(1, policy.gang.min_count) if policy.gang else 1,
            required_topology=tuple(each.key for each in topology or ()),
            disrupted_whole=mode in ("PodGroup", _DisruptionMode(all=_Empty())),
        )


def minimum_path(group: PodGroup) -> tuple[str, ...]:
    """Where its API object has `min_member`."""
    if group.api_group == UpstreamGroupWire.resource.group:
        return "spec", "schedulingPolicy", "gang", "minCount"
    return "spec", "minMember"
