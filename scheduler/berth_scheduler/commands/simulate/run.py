"""Places the workloads of some files, once for each policy."""

from collections.abc import Sequence
from pathlib import Path

from berth_scheduler.commands.shared.sources import Note, ignore, load_snapshot
from berth_scheduler.commands.simulate.report import report, requested
from berth_scheduler.commands.simulate.result import SimulationResult
from berth_scheduler.config import Policy
from berth_scheduler.emulation.provisioning import bind_on_placement
from berth_scheduler.emulation.rollout import Progress, roll_out
from berth_scheduler.emulation.snapshot import Snapshot
from berth_scheduler.emulation.submit import submit
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.state.cluster import Cluster


def run(
    files: Sequence[Path],
    policies: Sequence[tuple[str, Policy]],
    *,
    credentials: Credentials | None = None,
    namespace: str | None = None,
    seed: int = 0,
    note: Note = ignore,
    progress: Progress = ignore,
) -> list[SimulationResult]:
    """Each policy comes with its label. With `credentials`, the files go on the live cluster."""
    snapshot = load_snapshot(files, credentials, policies[0][1], namespace=namespace, note=note)
    return [simulate(snapshot, policy, label, seed, progress) for label, policy in policies]


def simulate(
    snapshot: Snapshot, policy: Policy, label: str = "", seed: int = 0, progress: Progress = ignore
) -> SimulationResult:
    cluster = Cluster()
    snapshot.fill(cluster)
    before = requested(cluster)  # `submit` takes out the pods that are replaced.
    submissions = submit(snapshot, cluster)
    notes = bind_on_placement(cluster, live=snapshot.live)
    profile_for = policy.also_serving(snapshot.served_names).profile_for
    rollout = roll_out(submissions, cluster, profile_for, seed, progress)
    result = report(submissions, rollout, cluster, before, policy=label, seed=seed)
    result.notes += snapshot.notes + notes
    return result
