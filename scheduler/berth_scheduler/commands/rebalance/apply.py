"""Rebalances a live cluster: one eviction, wait for its replacement, plan again."""

import asyncio
from collections.abc import Callable

from msgspec.structs import asdict

from berth_scheduler.commands.rebalance.movable import Scope
from berth_scheduler.commands.rebalance.plan import plan_rebalance
from berth_scheduler.commands.rebalance.result import AppliedMove, Move, RebalancePlan
from berth_scheduler.config import Policy
from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.owners import API_VERSIONS, Owners
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client, Unreachable
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.pod_requests import evict
from berth_scheduler.kube.raw_store import RawStore
from berth_scheduler.kube.schedulers import find_schedulers, policy_notice
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import some

_POLL_SECONDS = 0.1
# The disruption controller counts a new Ready pod a moment after the watch shows it.
_BUDGET_SECONDS = 10.0


class PlanDiverged(Exception):
    """Reality did not follow the plan, so nothing more is evicted."""


async def check_scheduler(client: Client, policy: Policy, scope: Scope) -> str:
    """Why it is unknown that Berth would place the replacements, if it is.

    Raises `BerthError` if it would place them by another policy.
    """
    schedulers = await find_schedulers(client)
    if schedulers is None:
        return "you may not read Leases, so the running scheduler's policy is unknown"
    serving = [s for s in schedulers if s.alive and set(s.names) & set(scope.schedulers)]
    for scheduler in serving:
        if notice := policy_notice([scheduler], policy.hash):
            raise BerthError(notice)
    unserved = set(scope.schedulers).difference(*(each.names for each in serving))
    return f"no running scheduler holds a Lease for {some(sorted(unserved))}" if unserved else ""


def check_namespace(scope: Scope, cluster: Cluster) -> None:
    if scope.namespace and not cluster.objects.namespaces.get(scope.namespace):
        raise BerthError(f"there is no namespace {scope.namespace}")


class Rebalancer:
    def __init__(self, client: Client, policy: Policy, admission: Admission, scope: Scope) -> None:
        self._client, self._policy, self._admission, self._scope = client, policy, admission, scope
        self._cluster = Cluster()
        kinds = [kind for kind in Kind if kind is Kind.POD or kind in API_VERSIONS]
        stores = [RawStore(kind.resource, namespace=scope.namespace) for kind in kinds]
        self._objects = {store.resource.kind: store.items for store in stores}
        self._mirror = Mirror(client, self._cluster, raw_stores=stores)
        self.moves: list[AppliedMove] = []

    async def apply(
        self,
        timeout: float,
        planned: Callable[[RebalancePlan], object],
        say: Callable[[str], object],
    ) -> None:
        """Raises `PlanDiverged`. Either way `moves` has those that were completed."""
        await until_one_ends(self._mirror.run(), self._apply(timeout, planned, say))

    async def _apply(
        self,
        timeout: float,
        planned: Callable[[RebalancePlan], object],
        say: Callable[[str], object],
    ) -> None:
        await self._mirror.synced.wait()
        plan = self._plan(self._scope.max_moves)
        planned(plan)
        while plan.moves and len(self.moves) < self._scope.max_moves:
            if unknown := await check_scheduler(self._client, self._policy, self._scope):
                raise PlanDiverged(unknown)
            try:
                async with asyncio.timeout(timeout):
                    await self._mirror.catch_up()
            except TimeoutError:
                raise PlanDiverged("the API server's state could not be read afresh") from None
            plan = self._plan(1)
            for move in plan.moves:
                await self._carry_out(move, timeout, say)
            if not plan.moves and plan.left_alone:
                planned(plan)

    def _plan(self, max_moves: int) -> RebalancePlan:
        check_namespace(self._scope, self._cluster)
        owners = Owners(self._objects, self._admission)
        scope = self._scope._replace(max_moves=max_moves)
        return plan_rebalance(self._cluster, self._policy.profile_for, owners, scope)

    async def _carry_out(self, move: Move, timeout: float, say: Callable[[str], object]) -> None:
        cluster = self._cluster
        old = cluster.pods[move.pod]
        known = {pod.uid for pod in self._siblings(old)}
        healthy = self._healthy(old)
        say(f"Evicting {move.pod} from {move.node}: {move.reason}")
        try:
            answer = await evict(self._client, old)
        except Unreachable as error:
            raise PlanDiverged(f"{move.pod} may or may not be evicted: {error}") from None
        if not answer.ok:
            raise PlanDiverged(f"the eviction of {move.pod} was refused: {answer.message}")

        def replacement() -> Pod | None:
            new = [pod for pod in self._siblings(old) if pod.uid not in known]
            if len(new) > 1:
                raise PlanDiverged(f"{move.workload} made {len(new)} new pods, not one")
            if new and new[0].node_name not in ("", *move.to):
                where = f"{new[0].key} landed on {new[0].node_name}"
                raise PlanDiverged(f"{where}, and the plan had {some(move.to)}")
            return new[0] if new else None

        def done() -> bool:
            new = replacement()
            return new is not None and new.ready and cluster.current(old) is None

        in_time = await _until(done, timeout)
        new = replacement()
        if not in_time or new is None:
            raise PlanDiverged(f"after {timeout:g} s, {_unfinished(old, new)}")
        self.moves.append(AppliedMove(**asdict(move), replacement=new.key, landed_on=new.node_name))
        say(f"  {new.key} is Ready on {new.node_name}")
        await _until(lambda: self._healthy(old) >= healthy, _BUDGET_SECONDS)

    def _siblings(self, pod: Pod) -> list[Pod]:
        owner = pod.owner
        return [other for other in self._cluster.pods.values() if other.template.owner == owner]

    def _healthy(self, pod: Pod) -> int:
        objects = self._cluster.objects
        budgets = objects.selecting(objects.budgets, pod.namespace, pod.labels)
        return sum(budget.healthy + budget.allowed for budget in budgets)


async def _until(holds: Callable[[], bool], seconds: float) -> bool:
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while not holds():
        if clock() > deadline:
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True


def _unfinished(old: Pod, new: Pod | None) -> str:
    if new is None:
        return f"{old.key} has no replacement"
    if not new.node_name:
        return f"{new.key} is Pending" + (f": {new.condition.message}" if new.condition else "")
    return f"{old.key} has not stopped" if new.ready else f"{new.key} is not Ready"
