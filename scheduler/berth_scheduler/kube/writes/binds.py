"""Binding a pod, when the answer may be lost."""

import time

import msgspec

from berth_scheduler.kube.client import Response
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.writes.pods import decode_pod
from berth_scheduler.kube.writes.writer import (
    LENIENT,
    NO_ANSWER,
    ApiWrite,
    Channel,
    PodName,
    transient,
)

# The longest that the server works on a request.
_DOUBT_SECONDS = 60.0
_QUIET_FAILURES = 5

_BINDING = (
    b'{"apiVersion":"v1","kind":"Binding","metadata":{"name":%b,"uid":%b},'
    b'"target":{"kind":"Node","name":%b}}'
)
_quoted = msgspec.json.encode


def binding(pod: PodName, node: str) -> bytes:
    """A Binding as JSON. The uid keeps it from binding a new pod of the same name."""
    return _BINDING % (_quoted(pod.name), _quoted(pod.uid), _quoted(node))


class BindWrite(ApiWrite):
    """Ends in `bound` or `failed`. The pod's room must be kept until then."""

    __slots__ = ("_doubt_until", "node", "pod")

    def __init__(self, pod: PodName, node: str) -> None:
        self.failures = 0
        self.pod = pod
        self.node = node
        self._doubt_until = 0.0

    def bound(self) -> None:
        """The pod is on the node."""

    def failed(self, message: str, *, pending: bool) -> None:
        """It is not and will not be. `pending` is false if it is gone or is on another node."""

    def delayed(self, message: str) -> None:
        """The server keeps failing, and the Binding will be sent again."""

    async def attempt(self, channel: Channel) -> bool:
        pod = self.pod
        # Names that came from the server need no escaping in a path.
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/binding{LENIENT}"
        response = await channel.send("POST", path, binding(pod, self.node))
        if response.ok:
            self.bound()
            return True
        if response.status in (404, 409):
            return await self._read_outcome(channel, response)
        now = time.monotonic()
        # Admission comes before storage, so this one server error is a plain refusal.
        refused = not transient(response) or "failed calling webhook" in response.message
        if refused and now >= self._doubt_until:
            self.failed(response.message, pending=True)
            return True
        if not refused and response.status not in (401, 429):
            self._doubt_until = now + _DOUBT_SECONDS
        if self.failures == _QUIET_FAILURES and response.status not in (NO_ANSWER, 429):
            self.delayed(response.message)
        return False

    async def _read_outcome(self, channel: Channel, refusal: Response) -> bool:
        """A conflict is also what our own earlier try, or the last leader's, looks like."""
        response = await channel.send("GET", PODS.path(self.pod.namespace, self.pod.name))
        if not response.ok and response.status != 404:
            return False
        stored = decode_pod(response.body) if response.ok else None
        if stored is None or stored.metadata.uid != self.pod.uid:
            self.failed(refusal.message, pending=False)
        elif stored.spec.node_name == self.node:
            self.bound()
        else:
            self.failed(refusal.message, pending=not stored.spec.node_name)
        return True
