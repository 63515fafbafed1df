"""Admits Volcano's PodGroups. Its Job controller and Kubeflow make no pods until then."""

import asyncio
import logging
from collections.abc import Callable, Collection

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import MERGE_PATCH, ApiError, Client, backoff
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.records import Record
from berth_scheduler.state.cluster import Cluster

log = logging.getLogger(__name__)

VOLCANO = "volcano"
_KIND = Kind.VOLCANO_POD_GROUP


class GroupAdmission:
    """Berth has no quotas, so it admits every group, but only if it stands in for Volcano."""

    def __init__(
        self, client: Client, cluster: Cluster, names: Collection[str], leading: Callable[[], bool]
    ) -> None:
        self._client, self._leading = client, leading
        self._groups = cluster.objects.pod_groups
        self._serves_volcano = VOLCANO in names
        self._due: asyncio.Queue[str] = asyncio.Queue()
        for group in self._groups.all.values():
            self.record_changed(group)

    def record_changed(self, record: Record | None) -> None:
        if self._serves_volcano and isinstance(record, PodGroup) and record.awaits_admission:
            self._due.put_nowait(record.key)

    async def run(self) -> None:
        failures = 0
        while True:
            group = self._groups.get(await self._due.get())
            if not (group and group.awaits_admission and self._leading()):
                continue
            try:
                await self._admit(group)
                failures = 0
            except BerthError as error:
                if failures % 20 == 0:
                    log.warning("cannot admit the PodGroup %s: %s", group.key, error)
                self._due.put_nowait(group.key)
                await asyncio.sleep(backoff(failures))
                failures += 1

    async def _admit(self, group: PodGroup) -> None:
        # Volcano's definition has no status subresource.
        path = _KIND.resource.path(group.namespace, group.name)
        patch = {"status": {"phase": "Inqueue"}}
        try:
            await self._client.call("PATCH", path, patch, content_type=MERGE_PATCH)
        except ApiError as error:
            if error.status != 404:
                raise
