"""What a new leader does before it decides, so that every Binding from then on comes to it."""

import asyncio
from contextlib import suppress

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.tasks import together

# Within this time the standbys learn who leads, and the Bindings land that no leader ruled on.
_HANDOVER_SECONDS = 1.0
# An API server keeps up to 25 idle connections to a webhook.
_PROBES = 32
_PROBE_SECONDS = 2.0
_PROBE = b'{"metadata":{"name":"berth-probe"},"target":{"name":"berth-probe"}}'


async def await_handover(client: Client, namespace: str) -> None:
    """The API server may still have connections to a replica that has frozen or lost its node.

    Each would time out, and let one Binding pass unjudged. So dry runs use them up.
    """

    async def probe() -> None:
        path = PODS.path(namespace, "berth-probe", "binding")
        with suppress(BerthError):
            await client.send(
                "POST", path, _PROBE, params={"dryRun": "All"}, timeout=_PROBE_SECONDS
            )

    await together(asyncio.sleep(_HANDOVER_SECONDS), *(probe() for _ in range(_PROBES)))
