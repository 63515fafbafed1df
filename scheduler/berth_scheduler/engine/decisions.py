"""What the engine has decided. State already reflects it; the caller makes the writes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from berth_scheduler.engine.placing import Placement
from berth_scheduler.model.pod import Pod


class Bind(NamedTuple):
    """Carry out `placement.pre_binds`, then bind. Call `Engine.bind_failed` if that fails."""

    pod: Pod
    node_name: str
    placement: Placement
    attempts: int
    queued_at: float


class Wait(NamedTuple):
    """The pod stays Pending."""

    pod: Pod
    reason: Literal["Unschedulable", "SchedulerError"]
    message: str
    nominated: str = ""
    """What `status.nominatedNodeName` should now be."""
    victims: Sequence[Pod] = ()
    """Evict these. Call `Engine.eviction_failed` for each that cannot be."""
    displaced: Sequence[Pod] = ()
    """Clear these pods' `status.nominatedNodeName`."""
    tried_preemption: bool = False
    repeat: bool = False
    """Its last attempt ended with the same message."""


Decision = Bind | Wait
