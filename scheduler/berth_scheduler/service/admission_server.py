"""The scheduler's admission webhooks: `/validate` for Bindings, and `/mutate` for new pods.

The Service sends a call to any replica, and only the leader can answer it.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import JSON
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.peer import FORWARDED, PeerClient
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.wire import convert
from berth_scheduler.reviews import wire
from berth_scheduler.reviews.https import https_config
from berth_scheduler.reviews.receiving import BadCall, BadCallError, receive
from berth_scheduler.reviews.tls import Authorities, Certificate
from berth_scheduler.reviews.token import PathToken
from berth_scheduler.runtime.listening import Address, listen
from berth_scheduler.service.binding_judge import BindingJudge, BindingWire
from berth_scheduler.service.metrics import Metrics
from berth_scheduler.service.moving import move

log = logging.getLogger(__name__)

# An operator creates a PodGroup just before its pods, and the watch may not have shown it yet.
_GROUP_LAG_SECONDS = 0.3
_LAST_CALLS_SECONDS = 0.5


@dataclass(frozen=True)
class AdmissionSettings:
    address: Address
    certificate: Certificate
    authorities: Authorities
    token: PathToken


@dataclass(frozen=True)
class Leadership:
    """What the server needs to know of its replica."""

    leading: Callable[[], bool]
    """It is in a term, and its state is current."""
    stopping: Callable[[], bool]
    other_leader: Callable[[], str]
    """The address of the replica that holds the Lease, if that is another."""


class _ServerWithoutSignals(uvicorn.Server):
    """A leader must go on ruling after SIGTERM, until its last bind has ended."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class AdmissionServer:
    def __init__(
        self,
        settings: AdmissionSettings,
        leadership: Leadership,
        judge: BindingJudge,
        mirror: Mirror,
        served: Sequence[str],
        metrics: Metrics,
    ) -> None:
        self._settings = settings
        self._leadership = leadership
        self._judge = judge
        self._mirror = mirror
        self._served = served
        self._metrics = metrics
        self._peers = PeerClient()

    async def run(self) -> None:
        settings = self._settings
        server = _ServerWithoutSignals(https_config(self._call, settings.certificate))
        self._metrics.serve_admission(lambda: settings.certificate.expiry)
        with listen(settings.address) as listener:
            log.info("serving admission on %s", settings.address)
            async with self._peers:
                files = settings.certificate, settings.authorities, settings.token
                try:
                    await until_one_ends(server.serve([listener]), *(f.follow() for f in files))
                finally:
                    # uvicorn's own shutdown waits for connections too, and would delay a takeover.
                    if calls := set(server.server_state.tasks):
                        await asyncio.wait(calls, timeout=_LAST_CALLS_SECONDS)

    async def _call(self, scope: Scope, next_message: Receive, send: Send) -> None:
        try:
            response = await self._respond(scope, next_message)
        except BadCallError as error:
            self._metrics.bad_calls[error.result].inc()
            response = error.response()
        if not self._leadership.leading():
            # The API server then opens another connection, and in time keeps only the leader's.
            response.headers["Connection"] = "close"
        await response(scope, next_message, send)

    async def _respond(self, scope: Scope, next_message: Receive) -> Response:
        settings, path = self._settings, scope["path"]
        body = await receive(scope, next_message, settings.token)
        answer = {"/validate": self._validate, "/mutate": self._mutate}.get(path.rpartition("/")[0])
        if answer is None:
            return Response(status_code=404)
        leader = self._leadership.other_leader()
        if leader and FORWARDED.encode() not in dict(scope["headers"]):
            tls, host = settings.authorities.context, settings.certificate.host
            if content := await self._peers.forward(f"https://{leader}{path}", body, tls, host):
                return Response(content, media_type=JSON)
        try:
            return Response(await answer(wire.decode(body)), media_type=JSON)
        except BerthError as error:
            raise BadCallError(BadCall.MALFORMED, str(error)) from error

    async def _validate(self, request: wire.ReviewRequest) -> bytes:
        binding, refusal = convert(request.object, BindingWire, ["object"]), None
        # A replica that is about to lead refuses nothing, but must count what it lets through.
        if self._mirror.synced.is_set() and not self._leadership.other_leader():
            refusal = await self._judge.rule(request.namespace, binding, dry_run=request.dry_run)
        result = "refused" if refusal else "allowed" if self._leadership.leading() else "unjudged"
        if result != "unjudged" or not request.dry_run:  # Each takeover sends some dry runs.
            self._metrics.bindings[result].inc()
        return wire.encode(request.uid, refusal=refusal)

    async def _mutate(self, request: wire.ReviewRequest) -> bytes:
        patch = []
        if request.object and self._leadership.leading() and not self._leadership.stopping():
            pod, groups = read_pod(request.object), self._mirror.cluster.objects.pod_groups.all
            if pod.gang and pod.gang not in groups:
                await asyncio.sleep(_GROUP_LAG_SECONDS)
            patch = move(pod, self._served, groups)
        self._metrics.moves["moved" if patch else "left"].inc()
        return wire.encode(request.uid, patch=patch)
