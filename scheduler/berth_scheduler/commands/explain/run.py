"""Reads what is needed to explain one pod, and explains it."""

import asyncio
from contextlib import suppress

import msgspec

from berth_scheduler.commands.explain.diagnosis import explain
from berth_scheduler.commands.explain.result import Cause, Explanation
from berth_scheduler.commands.shared.lookup import pod_hint
from berth_scheduler.commands.shared.sources import Note, ignore, read_cluster
from berth_scheduler.config import Policy
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.schedulers import berth_names, find_schedulers, policy_notice
from berth_scheduler.model.kinds import Kind


def run(
    namespace: str, name: str, policy: Policy, credentials: Credentials, *, note: Note = ignore
) -> Explanation:
    return asyncio.run(_run(namespace, name, policy, credentials, note))


async def _run(
    namespace: str, name: str, policy: Policy, credentials: Credentials, note: Note
) -> Explanation:
    async with Client(credentials) as client:
        data = await client.get(PODS, namespace, name) if name.strip(".") else None
        if data is None:
            hint = ""
            with suppress(ApiError):  # The hint is not worth another error.
                cluster, _ = await read_cluster(client, [Kind.POD])
                hint = pod_hint(namespace, name, cluster.pods.values())
            raise BerthError(f"there is no pod {name} in the namespace {namespace}{hint}")
        raw = msgspec.json.decode(data)
        scheduler_name = raw["spec"]["schedulerName"]
        schedulers = await find_schedulers(client, scheduler_name)
        cluster, notes = await read_cluster(client)
    serving = [each for each in schedulers or () if scheduler_name in each.names]
    if notice := policy_notice(serving, policy.hash):
        note(notice)
    found = explain(
        raw, cluster, policy.also_serving(berth_names(schedulers)).profile_for, schedulers
    )
    found.findings += [Cause("partial-view", f"Note: {text}.") for text in notes]
    return found
