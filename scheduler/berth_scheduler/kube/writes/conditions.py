"""Writes a pod's PodScheduled=False and its nomination: only the newest, and only if it differs."""

import logging
from collections import OrderedDict
from typing import Any

import msgspec

from berth_scheduler.kube.client import STRATEGIC_PATCH
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.writes.pods import StoredPod, decode_pod, timestamp
from berth_scheduler.kube.writes.writer import (
    LENIENT,
    ApiWrite,
    Channel,
    PodName,
    Writer,
    transient,
)
from berth_scheduler.model.pod import Condition
from berth_scheduler.text import fitted

log = logging.getLogger(__name__)

# The watch shows our own patch late, so the server's answer is kept to compare the next one with.
# This many answers cover that delay.
_ANSWERS_KEPT = 2048
# A plugin can give each of thousands of nodes its own reason.
_MESSAGE_BYTES = 32 * 1024


class _StatusWrite(ApiWrite):
    __slots__ = ("failure", "nominated", "owner", "pod", "stored")

    def __init__(self, owner: "Conditions", pod: PodName, stored: StoredPod) -> None:
        super().__init__()
        self.owner = owner
        self.pod = pod
        self.stored = stored
        self.failure: tuple[str, str] | None = None
        self.nominated: str | None = None

    @property
    def namespace(self) -> str:
        return self.pod.namespace

    def patch(self) -> dict[str, Any]:
        """The fields of the status that the server's copy lacks. Empty if there are none."""
        status: dict[str, Any] = {}
        if self.stored.spec.node_name or self.stored.metadata.uid != self.pod.uid:
            return status
        if self.nominated not in (None, self.stored.status.nominated_node_name):
            status["nominatedNodeName"] = self.nominated or None
        if self.failure is not None:
            old = self.stored.condition("PodScheduled")
            generation = self.stored.metadata.generation
            # Some servers drop observedGeneration; that must not look like a change for ever.
            current = old.observed_generation in (0, generation)
            if (old.status, old.reason, old.message) != ("False", *self.failure) or not current:
                flipped = None if old.status == "False" else timestamp()
                new = Condition("PodScheduled", "False", *self.failure, generation, flipped)
                status["conditions"] = [new]
        return status

    async def attempt(self, channel: Channel) -> bool:
        pod = self.pod
        while self.owner.unsent.get(pod.uid) is self and (status := self.patch()):
            wanted = self.failure, self.nominated
            # Without the version, a patch that is overtaken by a bind overwrites PodScheduled=True.
            metadata = {"resourceVersion": self.stored.metadata.resource_version}
            body = msgspec.json.encode({"metadata": metadata, "status": status})
            path = PODS.path(pod.namespace, pod.name, "status") + LENIENT
            response = await channel.send("PATCH", path, body, STRATEGIC_PATCH)
            conflict = response.status == 409
            if conflict:
                response = await channel.send("GET", PODS.path(pod.namespace, pod.name))
            if transient(response) or response.status == 403:
                return False
            if not response.ok:
                if response.status != 404:
                    name = f"{pod.namespace}/{pod.name}"
                    log.warning("cannot update the status of %s: %s", name, response.message)
                break
            self.stored = decode_pod(response.body)
            self.owner.remember(self.stored)
            if not conflict and wanted == (self.failure, self.nominated):
                break
        if self.owner.unsent.get(pod.uid) is self:
            del self.owner.unsent[pod.uid]
        return True


class Conditions:
    def __init__(self, writer: Writer) -> None:
        self.unsent: dict[str, _StatusWrite] = {}
        self._writer = writer
        self._written: OrderedDict[str, StoredPod] = OrderedDict()

    def report(
        self,
        pod: PodName,
        raw: bytes,
        *,
        failure: tuple[str, str] | None = None,
        nominated: str | None = None,
    ) -> None:
        """Set the reason and message, the nomination ("" clears it), or both.

        `raw` is the pod as last watched.
        """
        stored = decode_pod(raw)
        known = self.unsent.get(pod.uid)
        write = known or _StatusWrite(self, pod, self._written.get(pod.uid, stored))
        if int(stored.metadata.resource_version) >= int(write.stored.metadata.resource_version):
            write.stored = stored
            self._written.pop(pod.uid, None)
        if failure:
            write.failure = failure[0], fitted(failure[1], _MESSAGE_BYTES)
        write.nominated = write.nominated if nominated is None else nominated
        if known is None and write.patch():
            self.unsent[pod.uid] = write
            self._writer.submit(self._writer.conditions, write)

    def withdraw(self, pod: PodName) -> None:
        """The pod has found a node, so a failure that is not yet sent is no longer true."""
        self.unsent.pop(pod.uid, None)

    def forget(self, pod: PodName) -> None:
        self.withdraw(pod)
        self._written.pop(pod.uid, None)

    def remember(self, stored: StoredPod) -> None:
        self._written[stored.metadata.uid] = stored
        if len(self._written) > _ANSWERS_KEPT:
            self._written.popitem(last=False)
