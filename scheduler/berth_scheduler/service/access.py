"""Finds a missing permission at start-up, and not at the first preemption."""

import asyncio

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.lease import LeaseSettings
from berth_scheduler.kube.resources import EVENTS, LEASES, PODS
from berth_scheduler.model.kinds import Kind

# A server that has just started refuses authorised requests for about a second.
_RETRY_SECONDS = 1.5


async def check_write_access(client: Client, lease: LeaseSettings | None) -> None:
    """Raises `BerthError`. A missing right to read needs no check: it fails the first list."""
    needs = [
        ("create", PODS, "binding", "", ""),
        ("patch", PODS, "status", "", ""),
        ("get", PODS, "", "", ""),
        ("delete", PODS, "", "", ""),
        ("create", EVENTS, "", "", ""),
        ("patch", EVENTS, "", "", ""),
        ("patch", Kind.CLAIM.resource, "", "", ""),
        ("patch", Kind.VOLUME.resource, "", "", ""),
    ]
    if lease:
        needs += [(verb, LEASES, "", lease.namespace, lease.name) for verb in ("get", "update")]
    for pause in (0, _RETRY_SECONDS):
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
