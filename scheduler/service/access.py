"""Finds a missing permission at start-up, and not at the first preemption."""

import asyncio

from scheduler.errors import BerthError
from scheduler.kube.client import Client
from scheduler.kube.lease import LeaseSettings
from scheduler.kube.resources import CLAIMS, EVENTS, LEASES, PODS, VOLUMES

# A server that has just started refuses authorised requests for about a second.
_SECOND_LOOK_SECONDS = 1.5


async def check_write_access(client: Client, lease: LeaseSettings | None) -> None:
    """The watches find out about reading by themselves."""
    needs = [
        ("create", PODS, "binding", "", ""),
        ("patch", PODS, "status", "", ""),
        ("get", PODS, "", "", ""),
        ("delete", PODS, "", "", ""),
        ("create", EVENTS, "", "", ""),
        ("patch", EVENTS, "", "", ""),
        ("patch", CLAIMS, "", "", ""),
        ("patch", VOLUMES, "", "", ""),
    ]
    if lease:
        needs += [(verb, LEASES, "", lease.namespace, lease.name) for verb in ("get", "update")]
    for pause in (0, _SECOND_LOOK_SECONDS):
        await asyncio.sleep(pause)
        answers = await asyncio.gather(*(client.allowed(*need) for need in needs))
        needs = [need for need, allowed in zip(needs, answers, strict=True) if not allowed]
        if not needs:
            return
    missing = ", ".join(
        f"{verb} {resource}" + (f"/{part}" if part else "") + (f" in {space}" if space else "")
        for verb, resource, part, space, _ in needs
    )
    raise BerthError(f"RBAC does not let this account: {missing}")
