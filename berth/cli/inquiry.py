"""Reads what is needed to explain one pod."""

from contextlib import suppress

import msgspec

from berth.cli.sources import note, read_live
from berth.reports.hints import pod_hint
from scheduler.analysis.explain import explain
from scheduler.analysis.explanation import Explanation, Finding
from scheduler.errors import BerthError
from scheduler.kube.client import ApiError, Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.resources import PODS
from scheduler.kube.schedulers import find_schedulers, policy_notice
from scheduler.memory import no_collections
from scheduler.model.kinds import Kind
from scheduler.model.wire import Unreadable
from scheduler.policy import Policy
from scheduler.state.cluster import Cluster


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
            with suppress(ApiError), no_collections():  # The hint is not worth another error.
                await read_live(client, keep, [Kind.POD])
            hint = pod_hint(namespace, name, cluster.pods.values())
            raise BerthError(f"there is no pod {name} in the namespace {namespace}{hint}")
        raw = msgspec.json.decode(data)
        scheduler_name = raw["spec"]["schedulerName"]
        schedulers = await find_schedulers(client, scheduler_name)
        with no_collections():
            notes = await read_live(client, keep, Kind)
    serving = [each for each in schedulers or () if scheduler_name in each.names]
    note(policy_notice(serving, policy.hash))
    found = explain(raw, cluster, policy.profile_for(scheduler_name), schedulers)
    found.findings += [Finding("partial-view", f"Note: {text}.") for text in notes]
    return found
