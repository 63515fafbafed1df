"""`berth run --shadow`: judges the binds that others make, and writes nothing."""

import asyncio
import logging
import signal
from typing import get_args

from prometheus_client import Counter

from berth_scheduler.config import Policy
from berth_scheduler.engine.second_opinion import Grade, opinion_of
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.records import Record
from berth_scheduler.runtime.health import serve_health
from berth_scheduler.service.metrics import Metrics
from berth_scheduler.service.server import Settings, stall_check, unready
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import printable

log = logging.getLogger(__name__)

# Watches of different kinds are not ordered, and binds land in another order than they were decided
# in. So a bind that looks wrong is judged again once the rest has had time to arrive.
_SECOND_LOOK_SECONDS = 1.0


async def judge_in_shadow(credentials: Credentials, settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    policy, stop, stall = settings.policy, asyncio.Event(), stall_check()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with Client(credentials) as client:
        mirror = Mirror(client, Cluster(), watch_seconds=settings.watch_seconds)
        registry = Metrics(mirror, (), policy.election.name).registry
        binds = Counter("berth_shadow_binds", "Others' binds.", ["verdict"], registry=registry)
        observer = _BindObserver(mirror, policy, binds)
        with (
            serve_health(
                settings.metrics_address,
                registry,
                live=stall.problem,
                ready=lambda: unready(mirror, stall),
            ),
            policy.refreshing(),
        ):
            await until_one_ends(stall.run(), mirror.run(), observer.run(stop), stop.wait())


class _BindObserver:
    def __init__(self, mirror: Mirror, policy: Policy, binds: Counter) -> None:
        self._mirror = mirror
        self._cluster = mirror.cluster
        self._policy = policy
        self._counts = {grade: binds.labels(grade) for grade in get_args(Grade)}
        self._cluster.observers.append(self)

    async def run(self, stop: asyncio.Event) -> None:
        await self._mirror.synced.wait()
        nodes, pods = len(self._cluster.nodes), len(self._cluster.pods)
        log.info("synced %d nodes and %d pods; judging binds, and writing nothing", nodes, pods)
        await stop.wait()

    def _look_again(self, pending: Pod, node_name: str, first_reason: str) -> None:
        profile = self._policy.profile_for(pending.spec.scheduler_name)
        if opinion_of(profile, pending, node_name, self._cluster).grade == "refused":
            self._counts["refused"].inc()
            log.warning(
                "would not bind %s", printable(f"{pending.key} to {node_name}: {first_reason}")
            )
        else:
            self._counts["feasible"].inc()

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        # A list gives binds in the order of their names, so what each was decided on is lost.
        if not (old and new and new.node_name and not old.node_name and self._mirror.current):
            return
        profile = self._policy.profile_for(old.spec.scheduler_name)
        grade, reason = opinion_of(profile, old, new.node_name, self._cluster)
        if grade == "refused":
            loop = asyncio.get_running_loop()
            loop.call_later(_SECOND_LOOK_SECONDS, self._look_again, old, new.node_name, reason)
        else:
            self._counts[grade].inc()

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        pass

    def ended_changed(self, gang: str) -> None:
        pass

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        pass
