"""The pods of one PodGroup: those that are bound or pending, and those that have ended."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from math import inf
from typing import NamedTuple

from berth_scheduler.model.pod import Pod
from berth_scheduler.model.wire import Source, Wire, as_json, decode


def _owner(pod: Pod) -> str:
    return pod.owner.uid or pod.owner.name if pod.owner else ""


class GangMembers:
    """Those that are not on their way out, by key and in no particular order."""

    def __init__(self) -> None:
        self.bound: dict[str, Pod] = {}
        self.pending: dict[str, Pod] = {}
        self.owners: Counter[str] = Counter()
        """How many of them each controller owns. Those with none are under the empty string."""

    @staticmethod
    def counts(pod: Pod) -> bool:
        return not (pod.terminating or pod.preempted)

    def add(self, pod: Pod) -> None:
        (self.bound if pod.node_name else self.pending)[pod.key] = pod
        self.owners[_owner(pod)] += 1

    def remove(self, pod: Pod) -> None:
        del (self.bound if pod.node_name else self.pending)[pod.key]
        self.owners[owner := _owner(pod)] -= 1
        if not self.owners[owner]:
            del self.owners[owner]

    def pending_in_order(self) -> list[Pod]:
        """By name, with worker-2 before worker-10. Every command then tries them in one order."""
        return sorted(self.pending.values(), key=lambda pod: (len(pod.name), pod.name))


class _Transition(Wire):
    type: str = ""
    status: str = ""
    last_transition_time: datetime | None = None


class _Transitions(Wire):
    conditions: list[_Transition] | None = None


class _Creation(Wire):
    creation_timestamp: datetime | None = None


class _LifetimeWire(Wire):
    metadata: _Creation
    status: _Transitions


class EndedMember(NamedTuple):
    key: str
    gang: str
    owner: str
    succeeded: bool
    created: float
    ended: float

    @classmethod
    def read(cls, pod: Pod, phase: str, source: Source) -> "EndedMember":
        wire = decode(as_json(source), _LifetimeWire)
        created = wire.metadata.creation_timestamp
        conditions = wire.status.conditions or ()
        # A pod's conditions change for the last time when its containers stop.
        changes = [each.last_transition_time for each in conditions]
        # A pod that exits cleanly when it is told to stop also has the phase Succeeded.
        stopped = pod.terminating or any(
            (each.type, each.status) == ("DisruptionTarget", "True") for each in conditions
        )
        return cls(
            pod.key,
            pod.gang,
            _owner(pod),
            phase == "Succeeded" and not stopped,
            created.timestamp() if created else inf,
            max((time.timestamp() for time in changes if time), default=-inf),
        )


class _EndedOfOwner:
    def __init__(self) -> None:
        self.pods: dict[str, EndedMember] = {}
        self.succeeded = 0


class EndedMembers:
    """The members that have succeeded or failed, for as long as the API server keeps them."""

    def __init__(self) -> None:
        self._by_key: dict[str, EndedMember] = {}
        self._by_gang: dict[str, dict[str, _EndedOfOwner]] = {}
        self.get = self._by_key.get

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def put(self, key: str, new: EndedMember | None) -> None:
        if old := self._by_key.pop(key, None):
            owners = self._by_gang[old.gang]
            del owners[old.owner].pods[key]
            owners[old.owner].succeeded -= old.succeeded
            if not owners[old.owner].pods:
                del owners[old.owner]
            if not owners:
                del self._by_gang[old.gang]
        if new:
            self._by_key[key] = new
            siblings = self._by_gang.setdefault(new.gang, {}).setdefault(new.owner, _EndedOfOwner())
            siblings.pods[key] = new
            siblings.succeeded += new.succeeded

    def succeeded_in_run(self, gang: str, live: GangMembers, minimum: int) -> int:
        """How many have succeeded in the run that the `live` members belong to.

        A PodGroup can be used again, as by a CronJob, while the pods of its last run are still
        there. A pod is of this run if it has the controller of a live member, or if it ended after
        this run's first pod was made.
        """
        ours, others = list[_EndedOfOwner](), list[_EndedOfOwner]()
        for owner, ended in self._by_gang.get(gang, {}).items():
            # Pods without a controller give no such sign. If enough succeeded, that run is over.
            same = owner in live.owners and (owner or ended.succeeded < minimum)
            (ours if same else others).append(ended)
        count = sum(ended.succeeded for ended in ours)
        if not any(each.succeeded for each in others):
            return count
        starts = [each.created for ended in ours for each in ended.pods.values()]
        starts += [pod.start_time for pod in live.bound.values()]
        starts += [pod.created for pod in live.pending.values()]
        began = min(starts, default=inf)
        return count + sum(
            each.succeeded and each.ended > began
            for ended in others
            for each in ended.pods.values()
        )
