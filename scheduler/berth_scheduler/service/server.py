"""`berth run`: keeps state warm, campaigns for the Lease, and schedules while it holds it."""

import asyncio
import logging
import signal
from dataclasses import dataclass
from functools import partial

from berth_scheduler.config import Policy
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client, Unreachable
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.lease import (
    ADMISSION_ADDRESS,
    POLICY_HASH,
    SCHEDULER_NAMES,
    Election,
    LeaseSettings,
)
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.tasks import Job, together, until_one_ends
from berth_scheduler.runtime.health import serve_health
from berth_scheduler.runtime.listening import Address
from berth_scheduler.runtime.stall import StallCheck
from berth_scheduler.service.access import check_write_access
from berth_scheduler.service.admission_server import AdmissionServer, AdmissionSettings, Leadership
from berth_scheduler.service.binding_judge import BindingJudge
from berth_scheduler.service.daemon_sets import DaemonSets
from berth_scheduler.service.handover import await_handover
from berth_scheduler.service.holds import Holds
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
    admission: AdmissionSettings | None


async def serve(credentials: Credentials, settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    async with Client(credentials) as client, Client(credentials, connections=2) as lease_client:
        lease = _lease(settings, credentials)
        election = Election(lease_client, lease) if settings.policy.election.enabled else None
        await _Replica(client, election, settings).run()


def _lease(settings: Settings, credentials: Credentials) -> LeaseSettings:
    policy, wanted = settings.policy, settings.policy.election
    # The kubeconfig's namespace is not used: two users with different ones would each take a Lease.
    home = credentials.namespace if credentials.in_cluster else "kube-system"
    return LeaseSettings(
        wanted.namespace or home,
        wanted.name,
        wanted.duration,
        wanted.renew_deadline,
        wanted.retry_period,
        {
            SCHEDULER_NAMES: ",".join(policy.names),
            POLICY_HASH: policy.hash,
            ADMISSION_ADDRESS: str(settings.admission.address) if settings.admission else "",
        },
    )


def stall_check() -> StallCheck:
    return StallCheck(STUCK_SECONDS, "the loop has been stuck for {seconds:.0f} s")


def unready(mirror: Mirror, stall: StallCheck) -> str | None:
    unsynced = mirror.unsynced()
    return f"waiting for {', '.join(unsynced)}" if unsynced else stall.problem()


class _Replica:
    def __init__(self, client: Client, election: Election | None, settings: Settings) -> None:
        self._client = client
        self._election = election
        self._policy = policy = settings.policy
        self._address = settings.metrics_address
        self._mirror = Mirror(client, Cluster(), watch_seconds=settings.watch_seconds)
        self._metrics = Metrics(self._mirror, policy.names, policy.election.name)
        self._daemon_sets = DaemonSets(client, settings.watch_seconds)
        self._admission = settings.admission
        self._stop = asyncio.Event()
        self._term: LeaderTerm | None = None
        self._campaigned = False
        self._stall = stall_check()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop.set)
        registry, ready = self._metrics.registry, partial(unready, self._mirror, self._stall)
        with (
            serve_health(self._address, registry, live=self._stall.problem, ready=ready),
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
        jobs = [self._mirror.run, self._daemon_sets.run]
        if self._admission:
            jobs.append(partial(self._serve_admission, self._admission))
        if election:
            await self._first_campaign(election)
            jobs.append(election.run)
        # If this replica leads already, its first lists will hold all that earlier leaders wrote,
        # so that term needs no catching up.
        await until_one_ends(*(job() for job in jobs), self._lead(listed_in=self._term_number()))

    async def _serve_admission(self, settings: AdmissionSettings) -> None:
        client, mirror, election = self._client, self._mirror, self._election
        leadership = Leadership(
            leading=lambda: bool(self._term and self._term_number() and mirror.current),
            stopping=self._stop.is_set,
            other_leader=lambda: election.holders_annotation(ADMISSION_ADDRESS) if election else "",
        )
        holds = Holds(client, mirror.cluster, on_lapse=lambda: mirror.on_change())
        home = client.credentials.namespace if client.credentials.in_cluster else "berth-system"
        judge = BindingJudge(
            client, mirror, holds, own_namespace=home, may_refuse=leadership.leading
        )
        names = self._policy.names
        server = AdmissionServer(settings, leadership, judge, mirror, names, self._metrics)
        await until_one_ends(server.run(), holds.run())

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
        await self._daemon_sets.listed()
        cluster = self._mirror.cluster
        log.info("synced %d nodes and %d pods", len(cluster.nodes), len(cluster.pods))
        while not self._stop.is_set():
            if not (number := self._term_number()):
                log.info("standing by")
                while not (number := self._term_number()):
                    await asyncio.sleep(_POLL_SECONDS)
            steps: list[Job] = [self._mirror.catch_up()] if number != listed_in else []
            if self._admission and self._election:
                steps.append(await_handover(self._client, self._election.settings.namespace))
            try:
                await together(*steps)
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
            self._daemon_sets,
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
