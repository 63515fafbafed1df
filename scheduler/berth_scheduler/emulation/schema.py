"""The types of the fields that bear on scheduling, as the API server's decoder would check them.

The structs are only for checking. They name a part of each object, and plugins may read the rest,
so `decoded` returns dicts. The structs of `model` cannot serve here: they read what an API server
has already accepted, and leave much of it undecoded.
"""

from typing import Any

from msgspec import Struct, defstruct, field

from berth_scheduler.model.wire import Wire

Strings = dict[str, str | None]
# `decoded` checks each value, since a quantity may be text or a number.
Quantities = dict[str, Any]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class _MetadataSchema(Wire):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    labels: Strings | None = None
    annotations: Strings | None = None


class ObjectSchema(Wire):
    metadata: _MetadataSchema | None = None


class _ExpressionSchema(Wire):
    key: str | None = None
    operator: str | None = None
    values: list[str] | None = None


class _SelectorSchema(Wire):
    match_labels: Strings | None = None
    match_expressions: list[_ExpressionSchema] | None = None


class _NodeTermSchema(Wire):
    match_expressions: list[_ExpressionSchema] | None = None
    match_fields: list[_ExpressionSchema] | None = None


class _NodeSelectorSchema(Wire):
    node_selector_terms: list[_NodeTermSchema] | None = None


class _PreferredNodeTermSchema(Wire):
    weight: int | None = None
    preference: _NodeTermSchema | None = None


class _NodeAffinitySchema(Wire):
    required: _NodeSelectorSchema | None = field(default=None, name=_REQUIRED)
    preferred: list[_PreferredNodeTermSchema] | None = field(default=None, name=_PREFERRED)


class _PodTermSchema(Wire):
    label_selector: _SelectorSchema | None = None
    namespace_selector: _SelectorSchema | None = None
    namespaces: list[str] | None = None
    topology_key: str | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class _PreferredPodTermSchema(Wire):
    weight: int | None = None
    pod_affinity_term: _PodTermSchema | None = None


class _PodAffinitySchema(Wire):
    required: list[_PodTermSchema] | None = field(default=None, name=_REQUIRED)
    preferred: list[_PreferredPodTermSchema] | None = field(default=None, name=_PREFERRED)


class _AffinitySchema(Wire):
    node_affinity: _NodeAffinitySchema | None = None
    pod_affinity: _PodAffinitySchema | None = None
    pod_anti_affinity: _PodAffinitySchema | None = None


class _SpreadSchema(Wire):
    max_skew: int | None = None
    min_domains: int | None = None
    topology_key: str | None = None
    when_unsatisfiable: str | None = None
    label_selector: _SelectorSchema | None = None
    match_label_keys: list[str] | None = None


class _TaintSchema(Wire):
    key: str | None = None
    value: str | None = None
    effect: str | None = None


class _TolerationSchema(_TaintSchema):
    operator: str | None = None
    toleration_seconds: int | None = None


class _ResourcesSchema(Wire):
    requests: Quantities | None = None
    limits: Quantities | None = None


class _PortSchema(Wire):
    container_port: int | None = None
    host_port: int | None = None
    host_ip: str | None = field(default=None, name="hostIP")
    protocol: str | None = None


class _NamedSchema(Wire):
    name: str | None = None


class _ContainerSchema(_NamedSchema):
    image: str | None = None
    restart_policy: str | None = None
    resources: _ResourcesSchema | None = None
    ports: list[_PortSchema] | None = None


class _ClaimSpecSchema(Wire):
    storage_class_name: str | None = None
    volume_name: str | None = None
    resources: _ResourcesSchema | None = None


class _ClaimSchema(ObjectSchema):
    spec: _ClaimSpecSchema | None = None


class _ClaimSourceSchema(Wire):
    claim_name: str | None = None


class _EphemeralSchema(Wire):
    volume_claim_template: _ClaimSchema | None = None


class _VolumeSchema(_NamedSchema):
    persistent_volume_claim: _ClaimSourceSchema | None = None
    ephemeral: _EphemeralSchema | None = None


class _SchedulingGroupSchema(Wire):
    pod_group_name: str | None = None


class _PodSpecSchema(Wire):
    containers: list[_ContainerSchema] | None = None
    init_containers: list[_ContainerSchema] | None = None
    resources: _ResourcesSchema | None = None
    overhead: Quantities | None = None
    node_name: str | None = None
    node_selector: Strings | None = None
    scheduler_name: str | None = None
    scheduling_gates: list[_NamedSchema] | None = None
    scheduling_group: _SchedulingGroupSchema | None = None
    restart_policy: str | None = None
    active_deadline_seconds: int | None = None
    priority: int | None = None
    priority_class_name: str | None = None
    preemption_policy: str | None = None
    runtime_class_name: str | None = None
    host_network: bool | None = None
    tolerations: list[_TolerationSchema] | None = None
    affinity: _AffinitySchema | None = None
    topology_spread_constraints: list[_SpreadSchema] | None = None
    volumes: list[_VolumeSchema] | None = None


class _PodSchema(ObjectSchema):
    spec: _PodSpecSchema | None = None


class _DaemonSetSpecSchema(Wire):
    selector: _SelectorSchema | None = None
    template: _PodSchema | None = None


class _ReplicaSetSpecSchema(_DaemonSetSpecSchema):
    replicas: int | None = None


class _ReplicationControllerSpecSchema(Wire):
    replicas: int | None = None
    selector: Strings | None = None
    template: _PodSchema | None = None


class _OrdinalsSchema(Wire):
    start: int | None = None


class _StatefulSetSpecSchema(_ReplicaSetSpecSchema):
    volume_claim_templates: list[_ClaimSchema] | None = None
    ordinals: _OrdinalsSchema | None = None


class _JobSpecSchema(Wire):
    parallelism: int | None = None
    completions: int | None = None
    completion_mode: str | None = None
    manual_selector: bool | None = None
    suspend: bool | None = None
    template: _PodSchema | None = None


class _JobTemplateSchema(Wire):
    spec: _JobSpecSchema | None = None


class _CronJobSpecSchema(Wire):
    suspend: bool | None = None
    job_template: _JobTemplateSchema | None = None


class _LimitSchema(Wire):
    type: str | None = None
    min: Quantities | None = None
    max: Quantities | None = None
    default: Quantities | None = None
    default_request: Quantities | None = None
    max_limit_request_ratio: Quantities | None = None


class _LimitRangeSpecSchema(Wire):
    limits: list[_LimitSchema] | None = None


class _ServiceSpecSchema(Wire):
    selector: Strings | None = None


class _NodeSpecSchema(Wire):
    unschedulable: bool | None = None
    taints: list[_TaintSchema] | None = None


class _NodeStatusSchema(Wire):
    capacity: Quantities | None = None
    allocatable: Quantities | None = None


class _NodeSchema(ObjectSchema):
    spec: _NodeSpecSchema | None = None
    status: _NodeStatusSchema | None = None


class _PriorityClassSchema(ObjectSchema):
    value: int | None = None
    global_default: bool | None = None


class _OverheadSchema(Wire):
    pod_fixed: Quantities | None = None


class _SchedulingSchema(Wire):
    node_selector: Strings | None = None
    tolerations: list[_TolerationSchema] | None = None


class _RuntimeClassSchema(ObjectSchema):
    overhead: _OverheadSchema | None = None
    scheduling: _SchedulingSchema | None = None


def _with_spec(spec: type[Wire]) -> type[Struct]:
    return defstruct("WithSpec", [("spec", spec | None, None)], bases=(ObjectSchema,))


SCHEMAS: dict[str, type[Struct]] = {
    "Pod": _PodSchema,
    "Deployment": _with_spec(_ReplicaSetSpecSchema),
    "ReplicaSet": _with_spec(_ReplicaSetSpecSchema),
    "ReplicationController": _with_spec(_ReplicationControllerSpecSchema),
    "StatefulSet": _with_spec(_StatefulSetSpecSchema),
    "DaemonSet": _with_spec(_DaemonSetSpecSchema),
    "Job": _with_spec(_JobSpecSchema),
    "CronJob": _with_spec(_CronJobSpecSchema),
    "LimitRange": _with_spec(_LimitRangeSpecSchema),
    "Service": _with_spec(_ServiceSpecSchema),
    "PersistentVolumeClaim": _ClaimSchema,
    "Node": _NodeSchema,
    "PriorityClass": _PriorityClassSchema,
    "RuntimeClass": _RuntimeClassSchema,
}
"""By kind. Any other kind is checked as an `ObjectSchema`."""
