"""Applies a snapshot's workloads to a cluster, as `kubectl apply` and the controllers would."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec

from berth_scheduler.emulation.admission import RefusedError
from berth_scheduler.emulation.daemons import daemon_nodes
from berth_scheduler.emulation.owners import Identity, revision_of, workload_of
from berth_scheduler.emulation.snapshot import Snapshot
from berth_scheduler.emulation.workloads import Workload, replicas
from berth_scheduler.errors import FieldError
from berth_scheduler.manifests.manifest import Manifest, Object
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.wire import Metadata, Unreadable, controller_of, decode
from berth_scheduler.state.cluster import Cluster

# Kubernetes supports 150,000 pods in a cluster.
MAX_PODS = 1_000_000

_shape = attrgetter(
    "requests.asked", "priority", "images", "host_ports", "node_rules", "pod_rules", "spread"
)


class Submission(NamedTuple):
    """The new pods of one workload."""

    kind: str
    namespace: str
    name: str
    pods: Sequence[Pod] = ()
    kept: int = 0
    removed: int = 0
    refused: int = 0
    refusal: str = ""


def submit(snapshot: Snapshot, cluster: Cluster) -> list[Submission]:
    """The pods to place. Those that they replace are taken out of `cluster`.

    A workload that already has pods keeps those that its template would make again.
    """
    present: dict[Identity, list[Pod]] = defaultdict(list)
    for pod in cluster.pods.values():
        if pod.owner and not pod.terminating:
            present[workload_of(pod)].append(pod)
    submissions = []
    room = MAX_PODS
    for identity, manifest in snapshot.workloads.items():
        try:
            if _made_by_another(manifest):
                continue
            wanted = _wanted(manifest.object)
            room -= len(cluster.nodes) if wanted is None else wanted
            if room < 0:
                raise manifest.error(f"with it, the pods are more than the limit of {MAX_PODS:,}")
            expansion = _Expansion(manifest.object, snapshot, cluster, present[identity])
            submissions.append(expansion.submit(wanted))
        except RefusedError as error:
            refusal = f"the API server would refuse it: {error}"
            count = 1 if wanted is None else wanted
            submissions.append(Submission(*identity, refused=count, refusal=refusal))
        except (FieldError, Unreadable) as error:
            raise manifest.error(error) from None
    return submissions + _stranded(snapshot, cluster)


class _Expansion:
    def __init__(self, obj: Object, snapshot: Snapshot, cluster: Cluster, old: list[Pod]) -> None:
        self._cluster, self._old = cluster, old
        self._workload = Workload(obj, snapshot.admission)
        self._current: list[Pod] = []
        by_revision: dict[str, list[Pod]] = defaultdict(list)
        for pod in old:
            by_revision[revision_of(pod)].append(pod)
        for revision, pods in by_revision.items():
            workload = Workload(obj, snapshot.admission, revision)
            if len(current := _made_from(workload, pods)) > len(self._current):
                self._workload, self._current = workload, current

    def submit(self, wanted: int | None) -> Submission:
        workload, cluster = self._workload, self._cluster
        kept, drafts = self._per_node() if wanted is None else self._replicas(wanted)
        new = [self._created(draft) for draft in drafts]
        staying = {pod.key for pod in kept}
        for pod in (*self._old, *new):
            if pod.key not in staying:
                cluster.delete(Kind.POD, pod.key)
        if workload.owner and workload.owner["kind"] in Kind.__members__.values():
            cluster.apply(Kind(workload.owner["kind"]), workload.owner)
        identity = workload.kind, workload.namespace, workload.name
        return Submission(*identity, new, kept=len(kept), removed=len(self._old) - len(kept))

    def _replicas(self, wanted: int) -> tuple[list[Pod], Iterable[Object]]:
        workload = self._workload
        if workload.kind != "StatefulSet":
            kept = self._current[:wanted]
            return kept, workload.pods(range(len(kept), wanted)) if wanted else ()
        drafts = {draft["metadata"]["name"]: draft for draft in workload.pods(range(wanted))}
        kept = [pod for pod in self._current if drafts.pop(pod.name, None)]
        return kept, drafts.values()

    def _per_node(self) -> tuple[list[Pod], Iterable[Object]]:
        draft = next(self._workload.pods([0]))
        served = {pod.node_name for pod in self._current}
        nodes = [n for n in daemon_nodes(read_pod(draft), self._cluster) if n not in served]
        return self._current, (self._workload.daemon_pod(draft, node) for node in nodes)

    def _created(self, draft: Object) -> Pod:
        metadata = draft["metadata"]
        metadata["uid"] = f"{metadata['namespace']}/{metadata['name']}"
        for claim in self._workload.claims(draft):
            key = f"{metadata['namespace']}/{claim['metadata']['name']}"
            # A StatefulSet's claim outlives its pod; an ephemeral one does not.
            if "ownerReferences" in claim["metadata"] or not self._cluster.objects.claims.get(key):
                self._cluster.apply(Kind.CLAIM, claim)
        return read_pod(draft)


def _made_from(workload: Workload, pods: list[Pod]) -> list[Pod]:
    """The placed pods that the template would make again, as far as scheduling can tell."""
    draft = next(workload.pods([0]))
    new = read_pod(draft)
    same = []
    for pod in pods:
        if not pod.node_name or new.node_name not in ("", pod.node_name):
            continue
        if workload.kind == "DaemonSet":
            spec = read_pod(workload.daemon_pod(draft, pod.node_name)).spec
        else:
            spec = new.spec
        if (
            _shape(spec) == _shape(pod.spec)
            and set(spec.tolerations) <= set(pod.spec.tolerations)
            and workload.labels.items() <= pod.labels.items()
        ):
            same.append(pod)
    return same


def _made_by_another(manifest: Manifest) -> bool:
    """`kubectl get all` lists a Deployment and its ReplicaSets too."""
    if manifest.kind != "ReplicaSet":
        return False
    owners = {"ownerReferences": manifest.object["metadata"].get("ownerReferences")}
    owner = controller_of(decode(msgspec.json.encode(owners), Metadata).owner_references)
    return owner is not None and owner.kind == "Deployment"


def _wanted(workload: Object) -> int | None:
    """A Job from a cluster may be over, or nearly so."""
    count, status = replicas(workload), workload.get("status")
    if workload["kind"] == "Job" and isinstance(status, dict) and status.get("startTime"):
        active = status.get("active")
        return active if isinstance(active, int) else 0
    return count


def _stranded(snapshot: Snapshot, cluster: Cluster) -> list[Submission]:
    """Pods that the files show as Pending, by the workload that they belong to."""
    groups: dict[Identity, list[Pod]] = defaultdict(list)
    for key in dict.fromkeys(snapshot.pending_in_files):
        pod = cluster.pods.get(key)
        if pod and not pod.node_name and not pod.terminating:
            groups[workload_of(pod)].append(pod)
            cluster.delete(Kind.POD, key)
    return [Submission(*identity, pods) for identity, pods in groups.items()]
