"""What takes the place of an evicted pod. Nothing moves: a controller makes a new one."""

from math import inf
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from berth_scheduler.model.constraints import HOSTNAME, NodeRules
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.selectors import NodeSelector, Requirement
from berth_scheduler.model.wire import Owner
from berth_scheduler.state.cluster import Cluster

Identity = tuple[str, str, str]
"""A workload's kind, namespace and name."""


class Controller(NamedTuple):
    """The object that owns a pod."""

    template: Pod | None = None
    """A pod as it would make one now. None if it would make none."""
    refusal: str = ""
    """Why it would make none."""
    replicas: int | None = None
    revision: str = ""
    """The revision that a StatefulSet gives its new pods, from `partition` up."""
    partition: int = 0
    failures_left: float = inf
    """The evictions that a Job survives."""
    ordinals: range = range(0)
    """Those that a StatefulSet keeps filled."""
    ordered: bool = False
    """It makes no pod while one of a lower ordinal is not Ready, as a StatefulSet by default."""

    @property
    def pinned_to(self) -> str:
        return self.template.node_name if self.template else ""

    def supersedes(self, pod: Pod) -> bool:
        """Whether its template has changed since it made the pod.

        Admission adds sidecars and selectors to a pod, so a pod that asks for more is no sign.
        """
        if self.template is None:
            return False
        if self.revision:
            held_back = 0 <= ordinal_of(pod) < self.partition
            own = pod.labels.get("controller-revision-hash", self.revision)
            return own != self.revision and not held_back
        new, old = self.template.spec, pod.spec
        return not _requirements(new.node_rules) <= _requirements(old.node_rules) or any(
            amount > old.requests.held.get(name, 0) for name, amount in new.requests.held.items()
        )


class Background(Protocol):
    """What state does not keep about a placed pod."""

    def json(self, pod: Pod) -> bytes:
        """The whole API object."""

    def controller(self, pod: Pod) -> Controller | None:
        """None if the pod's owner is not at hand, or is of a kind that Berth does not know."""


def ordinal_of(pod: Pod) -> int:
    """Its number in a StatefulSet, or -1."""
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else -1


def blocking_ordinals(cluster: Cluster, background: Background) -> dict[Owner | None, Pod]:
    """For each StatefulSet that is held up, the first pod that it waits for."""
    unready = [
        pod
        for pod in cluster.pods.values()
        if not pod.ready and pod.owner and pod.owner.kind == "StatefulSet" and not pod.terminating
    ]
    return {
        pod.owner: pod
        for pod in sorted(unready, key=ordinal_of, reverse=True)
        if (own := background.controller(pod)) and own.ordered and ordinal_of(pod) in own.ordinals
    }


def revision_of(pod: Pod) -> str:
    label = pod.labels.get("pod-template-hash") or pod.labels.get("controller-revision-hash", "")
    return label.rpartition("-")[2]


def workload_of(pod: Pod) -> Identity:
    """A Deployment's ReplicaSets are one workload."""
    owner = pod.owner
    if owner is None:
        return "Pod", pod.namespace, pod.name
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix := f"-{revision_of(pod)}"):
        return "Deployment", pod.namespace, owner.name.removesuffix(suffix)
    return owner.kind, pod.namespace, owner.name


def title_of(pod: Pod) -> str:
    kind, namespace, name = workload_of(pod)
    return f"{kind} {namespace}/{name}"


def local_data(pod: Pod, cluster: Cluster) -> list[str]:
    """The kinds of volume whose contents do not follow the pod."""
    template = pod.template
    kinds = ["emptyDir"] * template.empty_dir + ["hostPath"] * template.host_path
    for use in template.claims:
        claim = cluster.objects.claims.get(f"{pod.namespace}/{use.name}")
        volume = cluster.objects.volumes.get(claim.volume_name) if claim else None
        if use.ephemeral:
            kinds.append("ephemeral volume")
        elif volume and (volume.local or _tied_to_one_node(volume.affinity, cluster)):
            kinds.append("local volume")
    return list(dict.fromkeys(kinds))


def replacement(pod: Pod, background: Background, cluster: Cluster) -> Pod:
    """The pending pod that replaces `pod`, under the same name. Call it inside a trial."""
    template = replace(pod.template, terminating=False) if pod.terminating else pod.template
    controller = background.controller(pod)
    if controller and controller.template and controller.supersedes(pod):
        template = replace(template, spec=controller.template.spec)
    if any(use.ephemeral for use in template.claims):
        kept = [u for u in template.claims if not u.ephemeral or _renew(pod, u.name, cluster)]
        template = replace(template, claims=tuple(kept))
    identity = pod.key, pod.name, pod.namespace, pod.uid, pod.labels
    return Pod(*identity, template, json=background.json(pod))


def _renew(pod: Pod, name: str, cluster: Cluster) -> bool:
    """Make an ephemeral claim anew. False if the scheduler has no say in where its volume goes."""
    claim = cluster.objects.claims.get(f"{pod.namespace}/{name}")
    storage_class = cluster.objects.storage_classes.get(claim.storage_class) if claim else None
    if not (claim and storage_class and storage_class.waits_for_consumer):
        return False
    fresh = replace(claim, uid="new", volume_name="", bound=False, selected_node=None)
    cluster.put_record(Kind.CLAIM, fresh)
    return True


def _tied_to_one_node(affinity: NodeSelector | None, cluster: Cluster) -> bool:
    """CSI drivers for local disks say so only by a topology label whose value is a node's name."""
    return affinity is not None and any(
        requirement.key == HOSTNAME or any(map(cluster.node, requirement.values))
        for term in affinity.terms
        for requirement in term.labels
    )


def _requirements(rules: NodeRules) -> set[Requirement]:
    terms = (term for selector in rules.required for term in selector.terms)
    return {requirement for term in terms for requirement in (*term.labels, *term.names)}
