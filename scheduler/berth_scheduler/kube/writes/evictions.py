"""Removing a preemption's victim, or a member of a stalled gang."""

import msgspec

from berth_scheduler.kube.client import STRATEGIC_PATCH, Response
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.writes.pods import timestamp
from berth_scheduler.kube.writes.writer import LENIENT, ApiWrite, Channel, PodName, transient
from berth_scheduler.model.pod import Condition


def eviction(pod: PodName) -> bytes:
    """An Eviction as JSON. The uid keeps it from evicting a new pod of the same name."""
    return msgspec.json.encode(
        {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
    )


class EvictionWrite(ApiWrite):
    """Sets the victim's DisruptionTarget condition, then deletes it.

    Both requests carry its uid, so that they cannot hit a new pod of the same name. With
    `within_budget` it asks the Eviction API instead, which refuses to exceed a disruption budget.
    """

    __slots__ = ("_marked", "_message", "victim", "within_budget")

    def __init__(self, victim: PodName, scheduler_name: str, *, within_budget: bool) -> None:
        super().__init__()
        self.victim = victim
        self.within_budget = within_budget
        self._message = f"{scheduler_name}: preempting to accommodate a higher priority pod"
        self._marked = False

    @property
    def namespace(self) -> str:
        return self.victim.namespace

    def wanted(self) -> bool:
        """Asked before each try: the need may have passed while the write waited."""
        return True

    def evicted(self) -> None:
        """Our request deleted it, or began its grace period."""

    def failed(self, message: str) -> None:
        """The server refused."""

    async def attempt(self, channel: Channel) -> bool:
        victim = self.victim
        if self.within_budget:
            return not self.wanted() or await self._evict(channel)
        if not self._marked:
            if not self.wanted():
                return True
            mark = Condition(
                "DisruptionTarget",
                "True",
                "PreemptionByScheduler",
                self._message,
                last_transition_time=timestamp(),
            )
            patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [mark]}}
            path = PODS.path(victim.namespace, victim.name, "status") + LENIENT
            response = await channel.send(
                "PATCH", path, msgspec.json.encode(patch), STRATEGIC_PATCH
            )
            if not response.ok:
                return self._settle(response, replaced="metadata.uid" in response.message)
            self._marked = True
        options = msgspec.json.encode({"preconditions": {"uid": victim.uid}})
        response = await channel.send("DELETE", PODS.path(victim.namespace, victim.name), options)
        if not response.ok:
            return self._settle(response, replaced=response.status == 409)
        self.evicted()
        return True

    async def _evict(self, channel: Channel) -> bool:
        path = PODS.path(self.victim.namespace, self.victim.name, "eviction")
        response = await channel.send("POST", path, eviction(self.victim), may_be_busy=False)
        if response.ok:
            self.evicted()
        # A budget's refusal is a 429, and that for several budgets a 500. Neither passes soon.
        elif "disruption" in response.message.lower():
            self.failed(response.message)
        else:
            return self._settle(response, replaced=response.status == 409)
        return True

    def _settle(self, response: Response, *, replaced: bool) -> bool:
        if replaced or response.status == 404:
            return True
        if transient(response) or response.status == 409:
            return False
        self.failed(response.message)
        return True
