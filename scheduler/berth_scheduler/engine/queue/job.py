"""The unit of the queue: one pod, or one gang."""

from collections.abc import Sequence
from itertools import count
from typing import Literal

from berth_scheduler.model.pod import Pod

Place = Literal["active", "backoff", "unschedulable", "gated", "member", "taken"]
"""A pod's own job is in `member` while its gang's job stands for it."""

_serials = count()


class Job:
    __slots__ = (
        *("attempts", "created", "errors", "is_gang", "key", "message", "not_before", "place"),
        *("priority", "queued_at", "ready_at", "rests", "serial", "size", "skipped_backoff_until"),
        *("ticket", "urgent", "victims"),
    )

    def __init__(
        self, key: str, priority: int, created: float, now: float, *, is_gang: bool = False
    ) -> None:
        self.key = key
        """The pod's, or the PodGroup's."""
        self.is_gang = is_gang
        self.size = 0 if is_gang else 1
        """How many pending pods it stands for."""
        self.priority = priority
        self.created = created
        """That of its oldest pod. A restart does not lose it, but it has only whole seconds."""
        self.serial = next(_serials)
        self.urgent = False
        """It completes a gang that is partly bound."""
        self.rests = False
        """It is a gang that found no room, so its attempts draw on the queue's time budget."""
        self.place: Place = "taken"
        self.ticket = 0
        """Changes with each move. A timer that carries an older ticket is out of date."""
        self.queued_at = self.skipped_backoff_until = now
        self.attempts = self.errors = 0
        self.ready_at = now
        """When its backoff ends."""
        self.not_before = now
        """Until then it is not tried, even if nothing else is waiting."""
        self.message = ""
        self.victims: Sequence[Pod] = ()
        """The pods that are leaving to make its room. It evicts no more until they have gone."""

    def arrive(self, priority: int, created: float) -> None:
        """Start again at the end of the line, as a gang does when it has to wait anew."""
        self.priority, self.created, self.serial = priority, created, next(_serials)
