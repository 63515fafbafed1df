"""What the engine has decided. State already reflects it; the caller makes the writes."""

from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

from berth_scheduler.engine.placing import Placement
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.pod import Pod


class Bind(NamedTuple):
    """Carry out `placement.pre_binds`, then bind. Call `Engine.bind_failed` if that fails."""

    pod: Pod
    node_name: str
    placement: Placement
    attempts: int
    queued_at: float
    starts_gang: int = 0
    """It is one of this many binds in a row that complete a gang. Send none until all can go."""


class Wait(NamedTuple):
    """The pod stays Pending."""

    pod: Pod
    reason: Literal["Unschedulable", "SchedulerError"]
    message: str
    nominated: str = ""
    """What `status.nominatedNodeName` should now be."""
    victims: Sequence[Pod] = ()
    """Evict these. Call `Engine.eviction_failed` for each that cannot be."""
    stalled: Container[str] = ()
    """Victims in these gangs are not preempted but evicted, so their budgets must hold."""
    displaced: Sequence[Pod] = ()
    """Clear these pods' `status.nominatedNodeName`."""
    tried_preemption: bool = False
    repeat: bool = False
    """Its last attempt ended with the same message."""


Decision = Bind | Wait
NoticeReason = Literal["Scheduled", "FailedScheduling", "Reserved", "Stalled", "Evicted"]


class GangNotice(NamedTuple):
    """What a gang's owner should hear. The reason is that of an event on the PodGroup."""

    group: PodGroup
    reason: NoticeReason
    message: str
    scheduler_name: str
    waited: float = 0.0
