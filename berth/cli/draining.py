"""Reads what a drain plan needs, and makes it, with a progress bar on a terminal."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from berth.cli.sources import load_snapshot, read_live
from scheduler.analysis.binding import find_node
from scheduler.analysis.drain import plan_drain
from scheduler.analysis.drain_plan import DrainPlan
from scheduler.errors import BerthError
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.manifests.running import bring_up
from scheduler.model.kinds import Kind, key_of
from scheduler.model.selectors import Selector
from scheduler.policy import Policy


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
    cluster, owners = bring_up(snapshot, jobs, policy.profile_for)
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
