"""A pod, as the scheduler sees it. What siblings have in common is stored once."""

from collections.abc import Hashable, Iterable
from math import inf
from typing import Any

import msgspec
from msgspec import Struct

from berth_scheduler.model.constraints import NodeRules, PodRules, Spread, Toleration
from berth_scheduler.model.quantity import Amounts, is_scalar
from berth_scheduler.model.records import ObjectWire
from berth_scheduler.model.requests import CORE_RESOURCES, NO_LIMITS, Limits, Requests
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.model.wire import FrozenWire, Labels, Owner

GANG_LABEL = "scheduling.x-k8s.io/pod-group"
DEFAULT_SCHEDULER = "default-scheduler"
SYSTEM_CRITICAL = 2_000_000_000
"""The lowest priority of the two built-in system classes."""


class NotKeptError(Exception):
    """A plugin read something that Berth does not keep of this pod."""


class HostPort(Struct, frozen=True, gc=False):
    protocol: str
    port: int
    address: str


class Disk(Struct, frozen=True, gc=False):
    """An inline volume that only one pod on a node may write to."""

    identity: tuple[str, ...]
    read_only: bool


class ClaimUse(Struct, frozen=True, gc=False):
    name: str
    ephemeral: bool


class Spec(Struct, frozen=True, eq=False, weakref=True):
    """The scheduling fields of a pod's spec. Equal specs are one object."""

    scheduler_name: str
    priority: int
    may_preempt: bool
    requests: Requests
    limits: Limits = NO_LIMITS
    images: tuple[str, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    node_rules: NodeRules = NodeRules()
    pod_rules: PodRules = PodRules()
    spread: tuple[Spread, ...] = ()
    gates: tuple[str, ...] = ()
    restart_policy: str = "Always"
    active_deadline: int | None = None
    """`activeDeadlineSeconds`, which the kubelet counts from the pod's start."""
    problem: str = ""
    """Why Berth cannot place such a pod, if it cannot."""
    unsupported_gang: bool = False
    """The `problem` is only a gang marker, which kube-scheduler and the kubelet ignore."""
    opaque: bool = False
    """Its requests or its anti-affinity are unknown, so nothing may be placed beside it."""


class Template(Struct, frozen=True, eq=False, weakref=True):
    """All that the built-in rules read of a pod. Equal templates are one object."""

    namespace: str
    labels: Labels
    spec: Spec
    owner: Owner | None
    """The owner that controls it."""
    terminating: bool
    mirror: bool
    claims: tuple[ClaimUse, ...] = ()
    disks: tuple[Disk, ...] = ()
    empty_dir: bool = False
    host_path: bool = False
    do_not_evict: str = ""
    """The annotation, as `key=value`, that asks for it not to be evicted, if it has one."""
    gang: str = ""
    """The key of its PodGroup, if it names one."""
    task: str = ""
    """Its part in the gang, for `minTaskMember`."""

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def requests(self) -> Amounts:
        return self.spec.requests.held

    @property
    def limits(self) -> Amounts:
        return self.spec.limits.total

    def keys(self) -> list[Hashable]:
        """The index keys under which tallies and retries find it."""
        spec = self.spec
        keys: list[Hashable] = [*self.labels.items(), namespace_key(self.namespace)]
        keys += spec.requests.held
        keys += spec.pod_rules.terms()
        if self.gang:
            keys.append(gang_index_key(self.gang))
        if spec.host_ports or self.claims or self.disks:
            keys += {(port.protocol, port.port) for port in spec.host_ports}
            keys += {claim_key(self.namespace, claim.name) for claim in self.claims}
            keys += {disk.identity for disk in self.disks}
        return keys


def check_pod_keys(index_keys: Iterable[IndexKeys]) -> None:
    """A label that lacks one pair of brackets would silently match no pod."""
    for keys in index_keys:
        for key in keys:
            if isinstance(key, str) and not (key in CORE_RESOURCES or is_scalar(key)):
                raise ValueError(f"no pod has the index key {key!r}; write [((key, value),)]")


def namespace_key(namespace: str) -> Hashable:
    return "", namespace  # No label has an empty key, so this cannot be taken for one.


def gang_index_key(gang: str) -> Hashable:
    return "gang", gang, ""


def claim_key(namespace: str, name: str) -> Hashable:
    return "claim", namespace, name


class Condition(FrozenWire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str | None = None


class Pod(Struct, frozen=True, gc=False):
    key: str
    """`namespace/name`."""
    name: str
    namespace: str
    uid: str
    labels: Labels
    template: Template
    node_name: str = ""
    start_time: float = inf
    ready: bool = False
    preempted: bool = False
    """A scheduler has chosen it as a victim."""

    # The rest is kept only until the API server shows the pod as bound.
    json: bytes = b""
    resource_version: str = ""
    generation: int = 0
    condition: Condition | None = None
    """PodScheduled, as last seen on the API server."""
    status_nominated: str = ""
    """`status.nominatedNodeName`, as last seen on the API server."""
    nominated: str = ""
    """The node where room is kept for it."""
    nomination_decided: bool = False
    """This process set `nominated`. What the API server shows is then older, and is ignored."""
    assumed: bool = False
    """It counts on `node_name` ahead of the API server."""
    created: float = inf
    """`creationTimestamp`. A pod from a manifest has none, and so is the newest. A member of a gang
    keeps it once bound."""

    @property
    def spec(self) -> Spec:
        return self.template.spec

    @property
    def priority(self) -> int:
        return self.template.spec.priority

    @property
    def requests(self) -> Amounts:
        """Millicores for `cpu`; bytes or a count for all else."""
        return self.template.spec.requests.held

    @property
    def limits(self) -> Amounts:
        """Summed as requests are. A container that has no limit adds nothing."""
        return self.template.limits

    @property
    def owner(self) -> Owner | None:
        return self.template.owner

    @property
    def terminating(self) -> bool:
        return self.template.terminating

    @property
    def gang(self) -> str:
        """The key of its PodGroup, or an empty string."""
        return self.template.gang

    @property
    def raw(self) -> dict[str, Any]:
        """A fresh copy of the whole API object. Raises `NotKeptError` for a placed pod."""
        return msgspec.json.decode(self._whole("raw"), type=dict[str, Any])

    @property
    def annotations(self) -> Labels:
        """Raises `NotKeptError` for a placed pod."""
        return annotations_of(self._whole("annotations"))

    def bound_to(self, node_name: str) -> "Pod":
        """This pod as the watch shows it once it is bound."""
        return Pod(
            self.key, self.name, self.namespace, self.uid, self.labels, self.template, node_name
        )

    def _whole(self, field: str) -> bytes:
        # An assumed pod still has its JSON, but only for a moment. A plugin that read it would pass
        # its tests and then fail at random.
        if self.node_name or not self.json:
            raise NotKeptError(
                f"Berth does not keep `{field}` of the placed pod {self.key}; use a label"
            )
        return self.json


def annotations_of(json: bytes) -> Labels:
    return msgspec.json.decode(json, type=ObjectWire).metadata.annotations or {}
