"""Keeps the status of the PodGroups of scheduler-plugins' kind that Berth schedules.

An event only says which group is out of date. The status is worked out from a fresh read, since
kopf reports no deletion that happened while its watch was down.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from berth_scheduler.config.assembly import DEFAULT_NAME
from berth_scheduler.controller.group_status import Member, group_status, keeps_status
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.schedulers import berth_names, find_schedulers
from berth_scheduler.kube.watch import Watch, WatchEvent, list_all, pages
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL

log = logging.getLogger(__name__)

# A gang's pods change in bursts, and one write serves a whole burst.
_COALESCE_SECONDS = 1.0
_RESYNC_SECONDS = 300.0
_LEASE_POLL_SECONDS = 10.0
# The API server scans a whole namespace for each list of pods, so one list serves many groups.
# This many names keep its URL under 7 kB.
_GROUPS_PER_LIST = 100
_LONGEST_LABEL_VALUE = 63

_decode_member = msgspec.json.Decoder(Member).decode


class GroupKeeper:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._stale: defaultdict[str, set[str]] = defaultdict(set)
        self._served = {DEFAULT_NAME}

    def mark_stale(self, namespace: str, name: str) -> None:
        if name:
            self._stale[namespace].add(name)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_COALESCE_SECONDS)
            stale, self._stale = self._stale, defaultdict(set)
            for namespace, names in stale.items():
                ordered = sorted(names)
                for start in range(0, len(ordered), _GROUPS_PER_LIST):
                    batch = ordered[start : start + _GROUPS_PER_LIST]
                    try:
                        await self._update(namespace, batch)
                    except BerthError as error:
                        log.warning("cannot update the PodGroups in %s: %s", namespace, error)
                        self._stale[namespace].update(batch)

    async def follow(self) -> None:
        """Watch the PodGroups without kopf, which can miss a CRD installed after it starts."""
        watch = Watch(self._client, Kind.POD_GROUP.resource, self)
        while True:
            try:
                await watch.run()
            except BerthError as error:
                log.warning("cannot watch PodGroups: %s", error)
                await asyncio.sleep(_COALESCE_SECONDS)

    def list_started(self) -> None:
        """A list's start and end serve to find deleted groups, and those need no status."""

    list_finished = list_started

    def listed(self, items: Sequence[bytes | msgspec.Raw]) -> None:
        for item in items:
            metadata = msgspec.json.decode(item)["metadata"]
            self.mark_stale(metadata["namespace"], metadata["name"])

    def changed(self, changes: Sequence[WatchEvent]) -> None:
        self.listed([change.object for change in changes])

    async def resync(self) -> None:
        """Update every group when Berth's names change, and now and then for unreported changes."""
        clock = asyncio.get_running_loop().time
        due = clock() + _RESYNC_SECONDS
        while True:
            try:
                # The usual name is always Berth's, since a scheduler can run without a Lease.
                served = {DEFAULT_NAME, *berth_names(await find_schedulers(self._client))}
                if served != self._served or clock() >= due:
                    self._served, due = served, clock() + _RESYNC_SECONDS
                    self.listed(await list_all(self._client, Kind.POD_GROUP.resource))
            except BerthError as error:
                if not (isinstance(error, ApiError) and error.status == 404):
                    log.warning("cannot list Leases or PodGroups: %s", error)
            await asyncio.sleep(_LEASE_POLL_SECONDS)

    async def _update(self, namespace: str, names: list[str]) -> None:
        groups: dict[str, dict[str, Any]] = {}
        for name in names:
            if raw := await self._client.get(Kind.POD_GROUP.resource, namespace, name):
                groups[name] = msgspec.json.decode(raw)
        members = await self._members(namespace, list(groups))
        for name, group in groups.items():
            if not keeps_status(group, members[name], self._served):
                continue
            status = group_status(group, members[name])
            if status == group.get("status"):
                continue
            path = Kind.POD_GROUP.resource.path(namespace, name, "status")
            try:
                await self._client.call("PUT", path, group | {"status": status})
            except ApiError as error:
                # The group has changed or gone since it was read, and an event will say so.
                if error.status not in (404, 409):
                    raise

    async def _members(self, namespace: str, names: list[str]) -> defaultdict[str, list[Member]]:
        members: defaultdict[str, list[Member]] = defaultdict(list)
        # No pod can carry a longer name as a label, and the server would refuse the whole selector.
        if values := ",".join(name for name in names if len(name) <= _LONGEST_LABEL_VALUE):
            selector = f"{GANG_LABEL} in ({values})"
            async for page in pages(self._client, PODS, namespace, labelSelector=selector):
                for member in map(_decode_member, page.items or ()):
                    members[(member.metadata.labels or {})[GANG_LABEL]].append(member)
        return members
