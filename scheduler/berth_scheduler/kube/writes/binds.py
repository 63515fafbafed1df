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

# A Binding whose answer was lost may still be stored for this long. Until then a refusal of a later
# try settles nothing, and the pod keeps its room.
_SERVER_TIMEOUT_SECONDS = 60.0
_FAILURES_BEFORE_REPORT = 5

_BINDING = (
    b'{"apiVersion":"v1","kind":"Binding","metadata":{"name":%b,"uid":%b},'
    b'"target":{"kind":"Node","name":%b}}'
)
JUDGED_MANAGER = "berth"
"""The field manager of a Binding that the API server need not send to the leader for a ruling."""
_QUERY = f"{LENIENT}&fieldManager={JUDGED_MANAGER}"
_quoted = msgspec.json.encode


def binding(pod: PodName, node: str) -> bytes:
    """A Binding as JSON. The uid keeps it from binding a new pod of the same name."""
    return _BINDING % (_quoted(pod.name), _quoted(pod.uid), _quoted(node))


class BindWrite(ApiWrite):
    """Ends in `bound` or `failed`. The pod's room must be kept until then."""

    __slots__ = ("_may_land_until", "node", "pod")

    def __init__(self, pod: PodName, node: str) -> None:
        self.failures = 0
        self.pod = pod
        self.node = node
        self._may_land_until = 0.0

    @property
    def namespace(self) -> str:
        return self.pod.namespace

    def bound(self) -> None:
        """The pod is on the node."""

    def failed(self, message: str, *, pending: bool) -> None:
        """The bind will never land. `pending` is false if the pod is gone or is on another node."""

    def delayed(self, message: str) -> None:
        """The server keeps failing, and the Binding will be sent again."""

    async def attempt(self, channel: Channel) -> bool:
        pod = self.pod
        # Names that came from the server need no escaping in a path.
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/binding{_QUERY}"
        response = await channel.send("POST", path, binding(pod, self.node))
        if response.ok:
            self.bound()
            return True
        if response.status in (404, 409):
            return await self._read_outcome(channel, response)
        now = time.monotonic()
        # A failed webhook call is a 500, but admission runs before storage, so nothing was stored.
        refused = not transient(response) or "failed calling webhook" in response.message
        if refused and now >= self._may_land_until:
            self.failed(response.message, pending=True)
            return True
        if not refused and response.status not in (401, 429):
            self._may_land_until = now + _SERVER_TIMEOUT_SECONDS
        if self.failures == _FAILURES_BEFORE_REPORT and response.status not in (NO_ANSWER, 429):
            self.delayed(response.message)
        return False

    async def _read_outcome(self, channel: Channel, refusal: Response) -> bool:
        """Read the pod: a conflict may mean that an earlier try, or the last leader, bound it."""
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
