"""Reads what a drain plan needs, and makes it."""

from collections.abc import Sequence
from pathlib import Path

from berth_scheduler.commands.drain.plan import plan_drain
from berth_scheduler.commands.drain.result import DrainPlan
from berth_scheduler.commands.shared.lookup import find_node
from berth_scheduler.commands.shared.sources import Note, ignore, load_snapshot
from berth_scheduler.config import Policy
from berth_scheduler.emulation.rollout import Progress
from berth_scheduler.emulation.running import load_cluster
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.model.selectors import Selector


def run(
    nodes: Sequence[str] | Selector,
    policy: Policy,
    *,
    files: Sequence[Path] = (),
    credentials: Credentials | None = None,
    note: Note = ignore,
    progress: Progress = ignore,
) -> DrainPlan:
    """With both `files` and `credentials`, the files go on top of the live cluster."""
    snapshot = load_snapshot(files, credentials, policy, more_kinds=["Job"], note=note)
    profile_for = policy.also_serving(snapshot.served_names).profile_for
    cluster, owners = load_cluster(snapshot, profile_for)
    if isinstance(nodes, Selector):
        names = sorted(node.name for node in cluster.nodes if nodes.matches(node.labels))
        if not names:
            raise BerthError("no node matches the selector")
    else:
        names = list(dict.fromkeys(find_node(name, cluster).name for name in nodes))
    plan = plan_drain(cluster, names, profile_for, owners, progress)
    plan.notes += snapshot.notes
    return plan
