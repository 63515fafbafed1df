"""Reads what a drain plan needs, and makes it, with a progress bar on a terminal."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from berth_scheduler.commands.bind import find_node
from berth_scheduler.commands.drain.plan import plan_drain
from berth_scheduler.commands.drain.result import DrainPlan
from berth_scheduler.commands.drain.running import load_cluster
from berth_scheduler.commands.shared.sources import load_snapshot, read_live
from berth_scheduler.config import Policy
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.model.kinds import Kind, key_of
from berth_scheduler.model.selectors import Selector


def foresee(
    which: Sequence[str] | Selector,
    files: Sequence[Path],
    credentials: Credentials | None,
    policy: Policy,
) -> DrainPlan:
    snapshot = load_snapshot(files, credentials, policy.hash)
    jobs: dict[str, bytes] = {}
    if credentials:
        snapshot.notes += asyncio.run(_read_jobs(credentials, jobs))
    cluster, owners = load_cluster(snapshot, jobs, policy.profile_for)
    if isinstance(which, Selector):
        names = sorted(node.name for node in cluster.nodes if which.matches(node.labels))
        if not names:
            raise BerthError("no node matches the selector")
    else:
        names = list(dict.fromkeys(find_node(name, cluster).name for name in which))
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Placing replacements", total=None)
        plan = plan_drain(
            cluster,
            names,
            policy.profile_for,
            owners,
            lambda done, total: bar.update(task, completed=done, total=total),
        )
    plan.notes += snapshot.notes
    return plan


async def _read_jobs(credentials: Credentials, jobs: dict[str, bytes]) -> list[str]:
    def keep(_: str, raw: bytes) -> None:
        jobs[key_of(Kind.POD, raw)] = raw

    async with Client(credentials) as client:
        return await read_live(client, keep, ["Job"])
