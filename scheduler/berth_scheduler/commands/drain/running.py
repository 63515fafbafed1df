"""A snapshot as a running cluster. Hand-written files leave out what controllers would add."""

from collections import Counter
from collections.abc import Callable
from math import ceil

import msgspec
from msgspec.structs import replace

from berth_scheduler.commands.shared.wording import counted
from berth_scheduler.commands.simulate.report import Simulation
from berth_scheduler.emulation.owners import API_VERSIONS, Owners
from berth_scheduler.emulation.provisioning import bind_on_placement
from berth_scheduler.emulation.replacements import workload_of
from berth_scheduler.emulation.snapshot import Snapshot
from berth_scheduler.emulation.submit import submit
from berth_scheduler.errors import BerthError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.kinds import Kind
from berth_scheduler.state.cluster import Cluster


def load_cluster(
    snapshot: Snapshot, jobs: dict[str, bytes], profile_of: Callable[[str], Profile]
) -> tuple[Cluster, Owners]:
    """`jobs` are the live ones, by key. What is assumed is added to the snapshot's notes."""
    whole = snapshot.live and not snapshot.notes
    cluster = Cluster()
    snapshot.fill(cluster)
    objects = {"Job": jobs} | {str(kind): shelf for kind, shelf in snapshot.objects.items()}
    written = dict(snapshot.workloads)
    if written:
        _start_new_workloads(snapshot, cluster, profile_of)
    for pod in list(cluster.pods.values()):
        # Only a pod that no API server has stored has its key for a uid.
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
    _count_budgets(snapshot, cluster)
    # A class that is missing from files, or that the user may not list, may exist all the same.
    snapshot.admission.complete = whole
    return cluster, Owners(objects, snapshot.admission)


def _start_new_workloads(
    snapshot: Snapshot, cluster: Cluster, profile_of: Callable[[str], Profile]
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
    simulation = Simulation(cluster, profile_of, seed=0)
    submissions = submit(snapshot, cluster)
    snapshot.notes += bind_on_placement(cluster, live=snapshot.live)
    report = simulation.run(submissions, "")
    cluster.observers.clear()
    left = f"; {report.left:,} more did not fit even before the drain" if report.left else ""
    snapshot.notes.append(f"first placed {counted(report.placed, 'pod')} of new workloads{left}")


def _count_budgets(snapshot: Snapshot, cluster: Cluster) -> None:
    """Give budgets with a missing or all-zero status the one that their controller would."""
    objects = cluster.objects
    unseen = {
        key: obj.get("spec", {})
        for key, raw in snapshot.objects[Kind.BUDGET].items()
        if not any((obj := msgspec.json.decode(raw)).get("status", {}).values())
    }
    expected, healthy = Counter[str](), Counter[str]()
    for pod in cluster.pods.values() if unseen else ():
        for budget in objects.selecting(objects.budgets, pod.namespace, pod.labels):
            expected[budget.key] += not pod.terminating
            healthy[budget.key] += pod.ready and not pod.terminating
    for key, spec in unseen.items():
        if "maxUnavailable" in spec:
            desired = max(0, expected[key] - _amount(spec, "maxUnavailable", expected[key], key))
        else:
            desired = _amount(spec, "minAvailable", expected[key], key)
        allowed = max(0, healthy[key] - desired)
        budget = replace(
            objects.budgets.all[key], allowed=allowed, healthy=healthy[key], desired_healthy=desired
        )
        cluster.put_record(Kind.BUDGET, budget)


def _amount(spec: Object, field: str, total: int, key: str) -> int:
    text = str(spec.get(field, 0))
    digits = text.removesuffix("%")
    if not digits.isdecimal() or len(digits) > 10:
        raise BerthError(f"PodDisruptionBudget {key}: {field} must be a number or a percentage")
    return int(digits) if digits == text else ceil(int(digits) * total / 100)
