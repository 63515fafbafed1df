"""Plans a rebalance of the live cluster, or carries one out."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from berth_scheduler.commands.rebalance.apply import (
    PlanDiverged,
    Rebalancer,
    check_namespace,
    check_scheduler,
)
from berth_scheduler.commands.rebalance.movable import Scope
from berth_scheduler.commands.rebalance.plan import plan_rebalance
from berth_scheduler.commands.rebalance.result import AppliedRebalance, RebalancePlan
from berth_scheduler.commands.shared.sources import Note, ignore, read_admission, read_cluster
from berth_scheduler.config import Policy
from berth_scheduler.emulation.owners import API_VERSIONS, Owners
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials


def run(
    scope: Scope, policy: Policy, credentials: Credentials, *, note: Note = ignore
) -> RebalancePlan:
    """Only plan. It needs no more than the `list` verb."""

    async def plan() -> RebalancePlan:
        objects: dict[str, dict[str, bytes]] = defaultdict(dict)

        def keep(kind: str, key: str, raw: bytes) -> None:
            if (kind == "Pod" or kind in API_VERSIONS) and scope.namespace in (
                None,
                key.partition("/")[0],
            ):
                objects[kind][key] = raw

        async with Client(credentials) as client:
            admission, unread = await read_admission(client)
            for text in filter(None, (await check_scheduler(client, policy, scope), *unread)):
                note(text)
            cluster, _ = await read_cluster(client, whole=True, also=keep)
        check_namespace(scope, cluster)
        return plan_rebalance(cluster, policy.profile_for, Owners(objects, admission), scope)

    with policy.refreshing():
        return asyncio.run(plan())


def apply(
    scope: Scope,
    policy: Policy,
    credentials: Credentials,
    *,
    timeout: float,
    note: Note = ignore,
    on_plan: Callable[[RebalancePlan], object] = ignore,
    say: Note = ignore,
) -> AppliedRebalance:
    """Evict, one pod at a time. `timeout` is the wait for each replacement."""

    async def carry_out() -> AppliedRebalance:
        async with Client(credentials) as client:
            admission, unread = await read_admission(client)
            if unknown := await check_scheduler(client, policy, scope):
                raise BerthError(f"nothing was evicted: {unknown}")
            for text in unread:
                note(text)
            rebalancer = Rebalancer(client, policy, admission, scope)
            try:
                await rebalancer.apply(timeout, on_plan, say)
            except PlanDiverged as divergence:
                return AppliedRebalance(rebalancer.moves, str(divergence))
            return AppliedRebalance(rebalancer.moves, "")

    with policy.refreshing():
        return asyncio.run(carry_out())
