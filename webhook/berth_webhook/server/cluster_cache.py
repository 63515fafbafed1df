"""Keeps the webhook's picture of the cluster, and says when it can be trusted."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from berth_scheduler.config import Policy
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.schedulers import find_schedulers, policy_notice
from berth_scheduler.kube.tasks import together
from berth_scheduler.model.kinds import POD_GROUPS, Kind
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import printable
from berth_webhook.context import Live
from berth_webhook.server.extra_objects import ExtraObjects

log = logging.getLogger(__name__)

# The checks judge a pod on its own, so they read neither budgets nor gangs.
_KINDS = [kind for kind in Kind if kind not in (Kind.BUDGET, *POD_GROUPS.values())]
_LONGEST_PAUSE_SECONDS = 15
_LOG_INTERVAL_SECONDS = 300
_POLICY_POLL_SECONDS = 60


class ClusterCache:
    """No failure here stops the webhook: the checks that need no state still answer."""

    def __init__(self, credentials: Credentials | BerthError, policy: Policy) -> None:
        self.extra_objects = ExtraObjects()
        self._credentials = credentials
        self._policy = policy
        self._live = Live(Cluster(), policy.profiles)
        self._mirror: Mirror | None = None
        self._logged_at = float("-inf")

    def live(self) -> Live | None:
        return self._live if self._mirror and self._mirror.current else None

    async def run(self) -> None:
        if isinstance(self._credentials, BerthError):
            self._log_failure(self._credentials)
            await asyncio.Event().wait()
            return
        async with Client(self._credentials) as client:
            self._mirror = mirror = Mirror(client, self._live.cluster, kinds=_KINDS)
            await together(
                self._keep_trying(mirror.run),
                *(self._keep_trying(watch.run) for watch in self.extra_objects.watches(client)),
                self._compare_policy(client, mirror),
            )

    async def _keep_trying(self, run: Callable[[], Awaitable[None]]) -> None:
        pause = 1
        while True:
            try:
                await run()
            except BerthError as error:
                self._log_failure(error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _log_failure(self, error: BerthError) -> None:
        # The watches tend to fail together and for one reason, so one line stands for them all.
        if time.monotonic() - self._logged_at > _LOG_INTERVAL_SECONDS:
            self._logged_at = time.monotonic()
            log.warning("the checks that need cluster state are off: %s", printable(str(error)))

    async def _compare_policy(self, client: Client, mirror: Mirror) -> None:
        await mirror.synced.wait()
        log.info("synced: %d nodes, %d pods", len(mirror.cluster.nodes), len(mirror.cluster.pods))
        logged = None
        while True:
            with suppress(BerthError):
                notice = policy_notice(await find_schedulers(client), self._policy.hash)
                if notice and notice != logged:
                    log.warning("%s", printable(notice))
                logged = notice
            await asyncio.sleep(_POLICY_POLL_SECONDS)
