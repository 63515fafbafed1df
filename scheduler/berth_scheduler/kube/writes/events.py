"""Events, the only writes that may be dropped."""

import socket
import time
from collections import OrderedDict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from berth_scheduler.kube.client import MERGE_PATCH
from berth_scheduler.kube.resources import EVENTS
from berth_scheduler.kube.writes.writer import (
    LENIENT,
    ApiWrite,
    Channel,
    PodName,
    Writer,
    transient,
)
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.kinds import POD_GROUPS
from berth_scheduler.text import fitted

BACKLOG = 100_000
_TRIES = 12
_NOTE_BYTES = 1024
_SERIES = 10_000
_SERIES_SECONDS = 60.0


class EventKind(NamedTuple):
    type: str
    reason: str
    action: str


SCHEDULED = EventKind("Normal", "Scheduled", "Binding")
FAILED_SCHEDULING = EventKind("Warning", "FailedScheduling", "Scheduling")
PREEMPTED = EventKind("Normal", "Preempted", "Preempting")
EVICTED = EventKind("Warning", "Evicted", "Evicting")
_OF_GANGS = {
    kind.reason: kind
    for kind in (
        SCHEDULED,
        FAILED_SCHEDULING,
        EVICTED,
        EventKind("Normal", "Reserved", "Scheduling"),
        EventKind("Warning", "Stalled", "Scheduling"),
    )
}


class _Reference(msgspec.Struct, rename="camel", gc=False):
    namespace: str
    name: str
    uid: str
    kind: str = "Pod"
    api_version: str = "v1"


def _reference(pod: PodName) -> _Reference:
    if isinstance(pod, PodGroup):
        version = POD_GROUPS[pod.api_group].resource.api_version
        return _Reference(pod.namespace, pod.name, pod.uid, "PodGroup", version)
    return _Reference(pod.namespace, pod.name, pod.uid)


def _time(nanoseconds: int) -> str:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat(timespec="microseconds")


class _Event(ApiWrite):
    __slots__ = (
        "count",
        "first",
        "last",
        "note",
        "owner",
        "pod",
        "related",
        "reporter",
        "stored",
        "what",
    )

    def __init__(
        self, owner: "Events", what: EventKind, pod: PodName, reporter: str, note: str
    ) -> None:
        self.failures = 0
        self.owner = owner
        self.what = what
        self.pod = _reference(pod)
        self.related: _Reference | None = None
        self.reporter = reporter
        self.note = note
        self.first = self.last = time.time_ns()
        self.count = 1
        self.stored = False

    @property
    def namespace(self) -> str:
        return self.pod.namespace

    async def attempt(self, channel: Channel) -> bool:
        pod = self.pod
        # Every try uses the same name, so that a resent event is not stored twice.
        name = f"{pod.name[:236].rstrip('.-')}.{self.first:x}"
        series = None
        if self.count > 1:
            series = {"count": self.count, "lastObservedTime": _time(self.last)}
        if self.stored:
            patch = msgspec.json.encode({"series": series})
            path = EVENTS.path(pod.namespace, name)
            response = await channel.send("PATCH", path, patch, MERGE_PATCH)
            if response.status == 404:
                self.stored = False  # Events expire after an hour.
                return False
        else:
            event = {
                "apiVersion": "events.k8s.io/v1",
                "kind": "Event",
                "metadata": {"name": name},
                "eventTime": _time(self.first),
                "series": series,
                "type": self.what.type,
                "reason": self.what.reason,
                "action": self.what.action,
                "note": fitted(self.note, _NOTE_BYTES),
                "regarding": pod,
                "related": self.related,
                "reportingController": self.reporter,
                "reportingInstance": f"{self.reporter}-{self.owner.host}"[:128],
            }
            path = f"/apis/events.k8s.io/v1/namespaces/{pod.namespace}/events{LENIENT}"
            response = await channel.send("POST", path, msgspec.json.encode(event))
        if response.ok or response.status == 409:
            self.stored = True
        elif transient(response) and self.failures < _TRIES:
            return False
        else:
            self.owner.dropped()
        return True


class Events:
    def __init__(self, writer: Writer, dropped: Callable[[], None]) -> None:
        self.host = socket.gethostname()
        self.dropped = dropped
        self._writer = writer
        self._failures: OrderedDict[str, _Event] = OrderedDict()

    def scheduled(self, pod: PodName, reporter: str, node: str) -> None:
        self.forget(pod)
        note = f"Successfully assigned {pod.namespace}/{pod.name} to {node}"
        self._submit(_Event(self, SCHEDULED, pod, reporter, note))

    def preempted(self, victim: PodName, reporter: str, by: PodName, node: str) -> None:
        note = f"Preempted by pod {by.uid} on node {node}"
        event = _Event(self, PREEMPTED, victim, reporter, note)
        event.related = _reference(by)
        self._submit(event)

    def evicted(self, member: PodName, reporter: str, by: PodName) -> None:
        note = f"Evicted for pod {by.uid}, because its PodGroup stayed below its minimum"
        self._submit(_Event(self, EVICTED, member, reporter, note))

    def about_gang(self, group: PodGroup, reason: str, reporter: str, note: str) -> None:
        if (what := _OF_GANGS[reason]) is FAILED_SCHEDULING:
            self.failed(group, reporter, note)
            return
        if what is SCHEDULED:
            self.forget(group)
        self._submit(_Event(self, what, group, reporter, note))

    def failed(self, pod: PodName, reporter: str, note: str) -> None:
        """A repeat raises the count of the last event, which is written at most once a minute."""
        event = self._failures.pop(pod.uid, None)
        if event is None or event.note != note:
            event = _Event(self, FAILED_SCHEDULING, pod, reporter, note)
            self._submit(event)
        else:
            event.count += 1
            if (now := time.time_ns()) - event.last > _SERIES_SECONDS * 1e9:
                event.last, event.failures = now, 0
                self._submit(event)
        self._failures[pod.uid] = event
        if len(self._failures) > _SERIES:
            self._failures.popitem(last=False)

    def forget(self, pod: PodName) -> None:
        self._failures.pop(pod.uid, None)

    def _submit(self, event: _Event) -> None:
        if len(self._writer.events) < BACKLOG:
            self._writer.submit(self._writer.events, event)
        else:
            self.dropped()
