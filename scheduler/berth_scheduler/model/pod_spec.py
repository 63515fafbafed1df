"""Reads the scheduling fields of a pod's spec."""

from types import MappingProxyType

from msgspec import Raw, field
from msgspec.structs import replace

from berth_scheduler.model.complexity import beyond_limit
from berth_scheduler.model.constraints import (
    AffinityWire,
    NodeAffinityWire,
    PodAffinitiesWire,
    SpreadWire,
    Toleration,
)
from berth_scheduler.model.conventions import SCHEDULING_GROUP, WORKLOAD_REF
from berth_scheduler.model.pod import DEFAULT_SCHEDULER, HostPort, Spec
from berth_scheduler.model.requests import (
    ContainerStatusWire,
    ContainerWire,
    Quantities,
    Requests,
    ResourcesWire,
    effective_limits,
    effective_requests,
)
from berth_scheduler.model.wire import ABSENT, Unreadable, Wire, decode_optional

ANY_ADDRESS = "0.0.0.0"
_NOTHING: MappingProxyType[str, int] = MappingProxyType({})


class Named(Wire):
    name: str = ""


class SourceWire(Wire):
    """The fields of all the kinds of volume source that matter here."""

    claim_name: str = ""
    read_only: bool = False
    pd_name: str = ""
    volume_id: str = field(default="", name="volumeID")
    iqn: str = ""
    pool: str = "rbd"
    image: str = ""
    monitors: list[str] | None = None


class PodVolumeWire(Wire):
    """The name is left out. That of the token volume is random, so no siblings would be equal."""

    persistent_volume_claim: SourceWire | None = None
    ephemeral: SourceWire | None = None
    empty_dir: SourceWire | None = None
    host_path: SourceWire | None = None
    gce_persistent_disk: SourceWire | None = None
    aws_elastic_block_store: SourceWire | None = None
    iscsi: SourceWire | None = None
    rbd: SourceWire | None = None


class _GroupReference(Wire):
    pod_group_name: str = ""


class PlacementWire(Wire):
    node_name: str | None = None
    scheduler_name: str | None = None
    scheduling_group: _GroupReference | None = None
    workload_ref: Named | None = None

    def gang_fields(self) -> dict[str, str]:
        fields = {}
        if self.scheduling_group:
            fields[SCHEDULING_GROUP] = self.scheduling_group.pod_group_name
        if self.workload_ref:
            fields[WORKLOAD_REF] = self.workload_ref.name
        return fields


class SpecWire(PlacementWire):
    priority: int | None = None
    preemption_policy: str | None = None
    restart_policy: str | None = None
    active_deadline_seconds: int | None = None
    containers: list[ContainerWire] | None = None
    init_containers: list[ContainerWire] | None = None
    resources: ResourcesWire | None = None
    overhead: Quantities | None = None
    node_selector: dict[str, str] | None = None
    scheduling_gates: list[Named] | None = None
    resource_claims: list[Named] | None = None
    volumes: list[PodVolumeWire] | None = None
    # These stay raw here. They are decoded once for all siblings, and each on its own, so that a
    # field that Berth does not know in one of them still leaves the requests readable.
    affinity: Raw = ABSENT
    tolerations: Raw = ABSENT
    topology_spread_constraints: Raw = ABSENT


def opaque_spec(wire: PlacementWire, error: Exception) -> Spec:
    return Spec(
        wire.scheduler_name or DEFAULT_SCHEDULER,
        priority=2**31 - 1,  # Never a victim: what its eviction would free is unknown.
        may_preempt=False,
        requests=Requests(_NOTHING, _NOTHING, _NOTHING, _NOTHING),
        problem=f"Berth cannot read this pod: {error}",
        opaque=True,
    )


def read_spec(
    wire: SpecWire, namespace: str, statuses: list[ContainerStatusWire], resize_infeasible: bool
) -> Spec:
    containers = [(c.restart_policy == "Always", c) for c in wire.init_containers or ()]
    containers += [(True, c) for c in wire.containers or ()]
    try:
        spec = Spec(
            wire.scheduler_name or DEFAULT_SCHEDULER,
            wire.priority or 0,
            wire.preemption_policy != "Never",
            effective_requests(
                containers, wire.resources, wire.overhead, statuses, resize_infeasible
            ),
            effective_limits(containers, wire.resources, wire.overhead),
            images=tuple([container.image for _, container in containers]),
            host_ports=tuple(
                [
                    HostPort(port.protocol or "TCP", port.host_port, port.hostIP or ANY_ADDRESS)
                    for lasting, container in containers
                    for port in container.ports or ()
                    if lasting and port.host_port > 0
                ]
            ),
            gates=tuple([gate.name for gate in wire.scheduling_gates or ()]),
            restart_policy=wire.restart_policy or "Always",
            active_deadline=wire.active_deadline_seconds,
        )
        if peers := decode_optional(wire.affinity, PodAffinitiesWire, "spec.affinity"):
            spec = replace(spec, pod_rules=peers.read(namespace))
    except Unreadable as error:
        return opaque_spec(wire, error)
    try:
        return _with_own_constraints(spec, wire)
    except Unreadable as error:
        return replace(spec, problem=f"Berth cannot evaluate this pod's constraints: {error}")


def _with_own_constraints(spec: Spec, wire: SpecWire) -> Spec:
    """Add the constraints that restrict only this pod. Once it is placed they no longer matter."""
    if wire.resource_claims:
        raise Unreadable("spec.resourceClaims (dynamic resource allocation) is not supported")
    affinity = decode_optional(wire.affinity, AffinityWire, "spec.affinity")
    node_affinity = (affinity.node_affinity if affinity else None) or NodeAffinityWire()
    tolerations = decode_optional(wire.tolerations, tuple[Toleration, ...], "spec.tolerations")
    spread = decode_optional(
        wire.topology_spread_constraints, list[SpreadWire], "spec.topologySpreadConstraints"
    )
    spec = replace(
        spec,
        tolerations=tolerations or (),
        node_rules=node_affinity.read(wire.node_selector),
        spread=tuple([constraint.read() for constraint in spread or ()]),
    )
    if excess := beyond_limit(spec):
        raise Unreadable(excess)
    return spec
