"""Leader election on a Lease, compatible with client-go's.

Machines' clocks are never compared. A standby waits until the Lease has stayed unchanged for its
duration, and the leader stops writing `renew_deadline` after it *sent* its last good renewal.
"""

import asyncio
import logging
import math
import socket
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client
from berth_scheduler.kube.resources import LEASES

log = logging.getLogger(__name__)

SCHEDULER_NAMES = "berth/scheduler-names"
POLICY_HASH = "berth/policy-hash"
ADMISSION_ADDRESS = "berth/admission-address"

# How often a standby reads the Lease. After a clean shutdown, this wait is most of the takeover.
_STANDBY_POLL_SECONDS = 0.5


def micro_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass(frozen=True)
class LeaseSettings:
    namespace: str
    name: str
    duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0
    annotations: Mapping[str, str] = field(default_factory=dict)
    """The holder sets these, and removes those that are empty."""


class Election:
    """Holds or awaits the Lease. With a client of its own, renewals never queue behind binds."""

    def __init__(self, client: Client, settings: LeaseSettings) -> None:
        self.settings = settings
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client = client
        self._valid_until = 0.0
        # Rises whenever leadership begins, even after a gap in which nobody else led.
        self._term = 0
        self._lease: dict[str, Any] | None = None
        self._changed_at = 0.0

    def term(self) -> int:
        """The number of the present term of leadership, or 0 if this replica may not write now."""
        return self._term if time.monotonic() < self._valid_until else 0

    def holders_annotation(self, name: str) -> str:
        """What another replica has put on the Lease, if the Lease was last seen as that one's."""
        if self._lease is None or self._spec().get("holderIdentity") in (None, "", self.identity):
            return ""
        return str(self._lease["metadata"].get("annotations", {}).get(name, ""))

    async def run(self) -> None:
        """Campaign and renew until cancelled."""
        failing = False
        while True:
            pause = min(self.settings.retry_period, _STANDBY_POLL_SECONDS)
            try:
                await self.campaign()
                failing = False
                if self.term():
                    pause = self.settings.retry_period
            except BerthError as error:
                if not failing:
                    log.warning("cannot read or renew the Lease: %s", error)
                failing = True
                pause = getattr(error, "retry_after", None) or pause
            await asyncio.sleep(pause)

    async def campaign(self) -> None:
        """Try once to take or renew the Lease."""
        if self.term() and await self._claim():
            return
        await self._read()
        spec = self._spec()
        expired = time.monotonic() - self._changed_at > spec.get("leaseDurationSeconds", 0)
        if spec.get("holderIdentity") in (None, "", self.identity) or expired:
            await self._claim()
        else:
            self._valid_until = 0.0

    async def release(self) -> None:
        """Hand the Lease over. Call it after `run` is cancelled and the last write has ended."""
        self._valid_until = 0.0
        try:
            # A renewal that was cancelled may land between the read and the write.
            for _ in range(2):
                await self._read()
                if self._spec().get("holderIdentity") != self.identity:
                    return
                if await self._write({"holderIdentity": "", "leaseDurationSeconds": 1}):
                    return
        except BerthError as error:
            log.warning("cannot release the Lease: %s", error)

    def _spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = (self._lease or {}).get("spec", {})
        return spec

    async def _send(self, method: str, body: bytes | None = None) -> bool:
        """False if the Lease is missing, or if somebody else wrote it first."""
        name = "" if method == "POST" else self.settings.name
        path = LEASES.path(self.settings.namespace, name)
        timeout = self.settings.renew_deadline / 2  # Leaves time for a second try.
        response = await self._client.send(method, path, body, timeout=timeout)
        if response.status == 409 or (response.status == 404 and name):
            return False
        if not response.ok:
            raise response.error()
        before = self._spec()
        try:
            self._lease = msgspec.json.decode(response.body, type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise ApiError(500, f"the Lease is garbled: {error}") from error
        if self._spec() != before:
            self._changed_at = time.monotonic()
        return True

    async def _read(self) -> None:
        if await self._send("GET") or self._lease is None:
            return
        # Deleting the Lease does not stop its holder, so a standby still waits out its term.
        self._lease["metadata"] = {"name": self.settings.name}

    async def _claim(self) -> bool:
        now, before = micro_time(), self._spec()
        spec: dict[str, Any] = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self.settings.duration),
            "renewTime": now,
        }
        if before.get("holderIdentity") != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": before.get("leaseTransitions", -1) + 1}
        sent = time.monotonic()
        if not await self._write(spec):
            return False
        if not self.term():
            self._term += 1
        self._valid_until = sent + self.settings.renew_deadline
        return True

    async def _write(self, spec: Mapping[str, Any]) -> bool:
        metadata = dict((self._lease or {}).get("metadata", {"name": self.settings.name}))
        own = self.settings.annotations
        merged = {**metadata.get("annotations", {}), **own}
        metadata["annotations"] = {k: value for k, value in merged.items() if value or k not in own}
        body = msgspec.json.encode({"metadata": metadata, "spec": {**self._spec(), **spec}})
        # PUT, since the server's leader-election priority level does not cover PATCH.
        return await self._send("PUT" if "resourceVersion" in metadata else "POST", body)
