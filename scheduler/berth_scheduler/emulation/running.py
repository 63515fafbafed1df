"""A snapshot as a running cluster. Hand-written files leave out what controllers would add."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from berth_scheduler.emulation.disruptions import fill_in_status
from berth_scheduler.emulation.owners import API_VERSIONS, Owners, workload_of
from berth_scheduler.emulation.provisioning import bind_on_placement
from berth_scheduler.emulation.rollout import roll_out
from berth_scheduler.emulation.snapshot import Snapshot
from berth_scheduler.emulation.submit import submit
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import counted


def load_cluster(
    snapshot: Snapshot, profile_for: Callable[[str], Profile]
) -> tuple[Cluster, Owners]:
    """What is assumed is added to the snapshot's notes."""
    whole = snapshot.live and not snapshot.notes
    cluster = Cluster()
    snapshot.fill(cluster)
    objects = snapshot.objects
    written = dict(snapshot.workloads)
    if written:
        _start_new_workloads(snapshot, cluster, profile_for)
    for pod in list(cluster.pods.values()):
        # A pod that was written by hand or just simulated has its key for a uid, and no status.
        if pod.uid == pod.key and pod.node_name:
            cluster.put_pod(replace(pod, ready=True))
    by_owner = {(p.namespace, p.owner): p for p in cluster.pods.values()} if written else {}
    for (namespace, owner), pod in by_owner.items():
        if owner and owner.kind in API_VERSIONS and (manifest := written.get(workload_of(pod))):
            # A Deployment's spec reads as that of its ReplicaSet, where the files have none.
            obj = manifest.object
            spec = obj["spec"].get("jobTemplate", obj).get("spec")
            raw = msgspec.json.encode(obj | {"spec": spec})
            objects[owner.kind].setdefault(f"{namespace}/{owner.name}", raw)
    fill_in_status(objects[Kind.BUDGET], cluster)
    # A class that is missing from files, or that the user may not list, may exist all the same.
    snapshot.admission.complete = whole
    return cluster, Owners(objects, snapshot.admission)


def _start_new_workloads(
    snapshot: Snapshot, cluster: Cluster, profile_for: Callable[[str], Profile]
) -> None:
    """Place, as `berth simulate` does, those that were never applied and that have no pods."""
    present = {workload_of(pod) for pod in cluster.pods.values()}
    snapshot.workloads = {
        identity: manifest
        for identity, manifest in snapshot.workloads.items()
        if identity not in present and not manifest.object["metadata"].get("uid")
    }
    if not snapshot.workloads:
        return
    snapshot.pending_in_files = []
    submissions = submit(snapshot, cluster)
    snapshot.notes += bind_on_placement(cluster, live=snapshot.live)
    snapshot.notes += roll_out(submissions, cluster, profile_for).notes
    pods = [pod for submission in submissions for pod in submission.pods]
    snapshot.objects[Kind.POD].update((pod.key, pod.json) for pod in pods if pod.json)
    placed = sum(bool(now and now.node_name) for now in map(cluster.current, pods))
    left = len(pods) - placed + sum(submission.refused for submission in submissions)
    more = f"; {left:,} more did not fit even before the drain" if left else ""
    snapshot.notes.append(f"first placed {counted(placed, 'pod')} of new workloads{more}")
