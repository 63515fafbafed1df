"""The controller's process: a kopf operator for low-rate work, apart from the scheduling loop.

Its handlers only observe, so kopf adds no finalizer or annotation to anything.
"""

import asyncio
from datetime import timedelta
from typing import Any, cast

import aiohttp
import kopf
from prometheus_client import CollectorRegistry

from berth_scheduler.controller.groups import GroupKeeper
from berth_scheduler.controller.trust import keep_trust
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.kube.watch import PAGE_SIZE
from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.runtime.health import serve_health
from berth_scheduler.runtime.listening import Address
from berth_scheduler.runtime.stall import StallCheck

_STUCK_SECONDS = 30


async def operate(
    credentials: Credentials, *, health: Address, certificate_lifetime: timedelta | None
) -> None:
    """Run until SIGTERM or SIGINT. With no `certificate_lifetime`, leave certificates alone."""
    stall, started = StallCheck(_STUCK_SECONDS, "the event loop is stuck"), asyncio.Event()

    def problem() -> str | None:
        return stall.problem() if started.is_set() else "starting"

    # kopf's own liveness endpoint cannot listen on both address families.
    with serve_health(health, CollectorRegistry(), live=problem, ready=problem):
        await until_one_ends(stall.run(), _operate(credentials, certificate_lifetime, started))


async def _operate(
    credentials: Credentials, certificate_lifetime: timedelta | None, started: asyncio.Event
) -> None:
    async with Client(credentials) as client:
        # kopf would retry a wrong address or bad credentials without end.
        await client.call("GET", "/apis")
        groups = GroupKeeper(client)
        # In one group, so that a task that crashes ends the process, which is then restarted.
        async with asyncio.TaskGroup() as tasks:
            background = [
                tasks.create_task(job()) for job in (groups.run, groups.follow, groups.resync)
            ]
            background.append(tasks.create_task(keep_trust(client, certificate_lifetime)))
            await kopf.operator(
                registry=_handlers(client, groups),
                settings=_settings(),
                # The default asks for the user's name, and the image's user has none.
                identity=cast(Any, "berth-controller"),
                standalone=True,
                clusterwide=True,
                ready_flag=started,
            )
            for task in background:
                task.cancel()


def _handlers(client: Client, groups: GroupKeeper) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    async def authorize(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.headers.update(await client.headers())
        request.server_hostname = client.credentials.tls_server_name
        response = await send(request)
        if response.status == 401:
            client.credentials_rejected()
        return response

    # kopf's own login knows no --kubeconfig, and never rereads a token that rotates.
    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        credentials = client.credentials
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=credentials.tls),
            proxy=credentials.proxy,
            middlewares=[authorize],
        )
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)

    @kopf.on.event("v1", "pods", registry=registry)
    async def member_changed(body: kopf.Body, **_: Any) -> None:
        groups.mark_stale(body["metadata"]["namespace"], body.meta.labels.get(GANG_LABEL, ""))

    return registry


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # kopf is too slow for every pod of a large cluster, so the server sends members only.
    settings.watching.label_selectors["v1", "pods"] = GANG_LABEL
    settings.watching.chunk_size = PAGE_SIZE
    settings.watching.server_timeout = 60
    return settings
