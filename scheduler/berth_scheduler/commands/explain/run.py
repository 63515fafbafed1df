"""Reads what is needed to explain one pod."""

from contextlib import suppress

import msgspec

from berth_scheduler.commands.explain.diagnosis import explain
from berth_scheduler.commands.explain.result import Cause, Explanation
from berth_scheduler.commands.shared.lookup import pod_hint
from berth_scheduler.commands.shared.sources import note, read_live
from berth_scheduler.config import Policy
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.schedulers import find_schedulers, policy_notice
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.wire import Unreadable
from berth_scheduler.runtime.collector import loading
from berth_scheduler.state.cluster import Cluster


async def inquire(
    credentials: Credentials, namespace: str, name: str, policy: Policy
) -> Explanation:
    cluster = Cluster()

    def keep(kind: str, raw: bytes) -> None:
        with suppress(Unreadable):  # The scheduler drops it too.
            cluster.apply(Kind(kind), raw)

    async with Client(credentials) as client:
        data = await client.get(PODS, namespace, name) if name.strip(".") else None
        if data is None:
            with suppress(ApiError), loading():  # The hint is not worth another error.
                await read_live(client, keep, [Kind.POD])
            hint = pod_hint(namespace, name, cluster.pods.values())
            raise BerthError(f"there is no pod {name} in the namespace {namespace}{hint}")
        raw = msgspec.json.decode(data)
        scheduler_name = raw["spec"]["schedulerName"]
        schedulers = await find_schedulers(client, scheduler_name)
        with loading():
            notes = await read_live(client, keep, Kind)
    serving = [each for each in schedulers or () if scheduler_name in each.names]
    note(policy_notice(serving, policy.hash))
    found = explain(raw, cluster, policy.profile_for(scheduler_name), schedulers)
    found.findings += [Cause("partial-view", f"Note: {text}.") for text in notes]
    return found
