"""`berth run`: keeps state warm, campaigns for the Lease, and schedules while it holds it."""

import asyncio
import logging
import signal
from dataclasses import dataclass

from berth_scheduler.config import Policy
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client, Unreachable
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.lease import POLICY_HASH, SCHEDULER_NAMES, Election, LeaseSettings
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.runtime.health import serve_health
from berth_scheduler.runtime.listening import Address
from berth_scheduler.runtime.stall import StallCheck
from berth_scheduler.service.access import check_write_access
from berth_scheduler.service.leader_term import LeaderTerm
from berth_scheduler.service.metrics import Metrics
from berth_scheduler.state.cluster import Cluster

log = logging.getLogger(__name__)

STUCK_SECONDS = 10.0
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Settings:
    policy: Policy
    metrics_address: Address
    watch_seconds: int


async def serve(credentials: Credentials, settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    async with Client(credentials) as client, Client(credentials, connections=2) as lease_client:
        lease = _lease(settings.policy, credentials)
        election = Election(lease_client, lease) if settings.policy.election.enabled else None
        await _Replica(client, election, settings).run()


def _lease(policy: Policy, credentials: Credentials) -> LeaseSettings:
    wanted = policy.election
    # The kubeconfig's namespace is not used: two users with different ones would each take a Lease.
    home = credentials.namespace if credentials.in_cluster else "kube-system"
    return LeaseSettings(
        wanted.namespace or home,
        wanted.name,
        wanted.duration,
        wanted.renew_deadline,
        wanted.retry_period,
        {SCHEDULER_NAMES: ",".join(policy.names), POLICY_HASH: policy.hash},
    )


class _Replica:
    def __init__(self, client: Client, election: Election | None, settings: Settings) -> None:
        self._client = client
        self._election = election
        self._policy = policy = settings.policy
        self._address = settings.metrics_address
        self._mirror = Mirror(client, Cluster(), watch_seconds=settings.watch_seconds)
        self._metrics = Metrics(self._mirror, policy.names, policy.election.name)
        self._stop = asyncio.Event()
        self._term: LeaderTerm | None = None
        self._campaigned = False
        self._stall = StallCheck(STUCK_SECONDS, "the loop has been stuck for {seconds:.0f} s")

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop.set)
        registry = self._metrics.registry
        with (
            serve_health(self._address, registry, live=self._stall.problem, ready=self._unready),
            self._policy.refreshing(lambda: loop.call_soon_threadsafe(self._outside_data_changed)),
        ):
            try:
                await until_one_ends(self._stall.run(), self._work(), self._stopped_while_idle())
            finally:
                await self._release()

    def _outside_data_changed(self) -> None:
        if self._term:
            self._term.engine.outside_data_changed()
            self._term.wake()

    def _unready(self) -> str | None:
        unsynced = self._mirror.unsynced()
        return f"waiting for {', '.join(unsynced)}" if unsynced else self._stall.problem()

    async def _stopped_while_idle(self) -> None:
        """Return after a signal, unless a term is running: that one finishes its binds first."""
        await self._stop.wait()
        while self._term:
            self._term.wake()
            await asyncio.sleep(_POLL_SECONDS)

    def _term_number(self) -> int:
        return self._election.term() if self._election else 1

    async def _work(self) -> None:
        election = self._election
        await check_write_access(self._client, election.settings if election else None)
        jobs = [self._mirror.run]
        if election:
            await self._first_campaign(election)
            jobs.append(election.run)
        # If this replica leads already, its first lists will hold all that earlier leaders wrote,
        # so that term needs no catching up.
        await until_one_ends(*(job() for job in jobs), self._lead(listed_in=self._term_number()))

    async def _first_campaign(self, election: Election) -> None:
        """Exit if the server refuses the Lease, as for a missing namespace. Later, only retry."""
        try:
            await election.campaign()
        except ApiError as error:
            if error.status < 429:
                lease = f"{election.settings.namespace}/{election.settings.name}"
                raise BerthError(f"cannot use the Lease {lease}: {error}") from error
        except Unreachable:
            pass  # The server has just answered the access check, so it is only slow.
        self._campaigned = True

    async def _lead(self, listed_in: int) -> None:
        await self._mirror.synced.wait()
        cluster = self._mirror.cluster
        log.info("synced %d nodes and %d pods", len(cluster.nodes), len(cluster.pods))
        while not self._stop.is_set():
            if not (number := self._term_number()):
                log.info("standing by")
                while not (number := self._term_number()):
                    await asyncio.sleep(_POLL_SECONDS)
            try:
                if number != listed_in:
                    await self._mirror.catch_up()
            except BerthError as error:
                log.warning("cannot catch up: %s", error)
                await asyncio.sleep(0.5)
            else:
                await self._schedule(number)

    async def _schedule(self, number: int) -> None:
        log.info("scheduling for %s", ", ".join(self._policy.names))
        self._term = term = LeaderTerm(
            self._client,
            self._mirror,
            self._policy,
            self._metrics,
            leading=lambda: self._term_number() == number,
        )
        await term.run(self._stop)
        if not self._stop.is_set():
            log.warning("the Lease was not renewed in time, so scheduling has stopped")
            term.forget_decisions()
            self._term = None

    async def _release(self) -> None:
        if self._term and (unanswered := len(self._term.writer.binds)):
            log.warning("leaving the Lease to expire: %d binds may still land", unanswered)
        elif self._election and self._campaigned:
            await self._election.release()
