"""A gang's attempt: its pending members are bound together, or all wait."""

from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from random import Random

from berth_scheduler.engine.decisions import Bind, Decision, GangNotice, NoticeReason, Wait
from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.gangs.min_resources import outstanding
from berth_scheduler.engine.gangs.placement import missing_members, place_gang
from berth_scheduler.engine.gangs.placer import GangPlacement, too_few
from berth_scheduler.engine.gangs.stalled import RoomToCome, room_to_come, survivors_for
from berth_scheduler.engine.gangs.states import GangEvent, GangState
from berth_scheduler.engine.gangs.tracker import Gang, GangTracker
from berth_scheduler.engine.outcomes import Outcomes
from berth_scheduler.engine.placing import release
from berth_scheduler.engine.preemption.leaving import still_leaving, without_leaving_pods
from berth_scheduler.engine.preemption.search import awaits_victims
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.scheduling_queue import Queue
from berth_scheduler.engine.queue.unschedulable import WaitFor
from berth_scheduler.engine.reservations.holders import Reservations
from berth_scheduler.engine.room import eligible_nodes
from berth_scheduler.engine.wait_for import HasRoom, gang_waits_for
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import counted

PROMISE_SECONDS = 60
"""How long a started gang's unused `minResources` is owed to it, if it sets no timeout."""
STALL_SECONDS = 300
"""How long a gang may stay broken before it is stalled, if it sets no timeout."""
RECHECK_SECONDS = 10
"""How often a gang whose time is up is tried, while leaving pods would make it whole."""
_AT_RISK = "Its bound members may be evicted if that lets another job start."


class GangCoordinator:
    def __init__(
        self,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        queue: Queue,
        outcomes: Outcomes,
        tracker: GangTracker,
        reservations: Reservations,
        *,
        has_room: HasRoom,
        notify: Callable[[GangNotice], object],
        clock: Callable[[], float],
        rng: Random,
    ) -> None:
        self.promises: dict[str, float] = {}
        """The started gangs that are owed a part of their `minResources`, and until when."""
        self._cluster = cluster
        self._profiles = profiles
        self._queue = queue
        self._outcomes = outcomes
        self._tracker = tracker
        self._reservations = reservations
        self._has_room = has_room
        self._notify = notify
        self._clock = clock
        self._rng = rng

    def decide(self, job: Job) -> list[Decision]:
        gang, began, rests = self._tracker.gangs[job.key], self._clock(), job.rests
        with self._tracker.deciding(gang):
            decisions = self._decide(gang)
        if rests and gang.state is GangState.WAITING:
            self._queue.budget.spend(began, self._clock())
        return decisions

    def _decide(self, gang: Gang) -> list[Decision]:
        group = self._cluster.objects.pod_groups.get(gang.key)
        needed = missing_members(gang.key, self._cluster)
        if needed is not None and needed <= 0:
            return []
        # Gates are lifted one member at a time, and asking every member each time would be
        # quadratic. So all are asked only when there seem to be enough.
        quorum = needed is not None and len(gang.members) >= needed
        asked = self._members(gang) if quorum else [self._cluster.pods[k] for k in gang.unasked]
        gang.unasked.clear()
        errors = self._ask_gates(gang, asked)
        ready = [pod for pod in asked if pod.key in gang.members]
        if not gang.members:
            return errors
        if group is None or needed is None:
            return errors + self._lacking(gang, None, ready, "it does not exist yet")
        if len(gang.members) < needed:
            return errors + self._lacking(gang, group, ready, too_few(group))
        return errors + self._attempt(gang, group, Demand(ready, needed, group))

    def _members(self, gang: Gang) -> list[Pod]:
        pending = self._cluster.gangs[gang.key].pending_in_order()
        return [pod for pod in pending if pod.key in gang.members]

    def _ask_gates(self, gang: Gang, pods: list[Pod]) -> list[Decision]:
        errors: list[Decision] = []
        for pod in pods:
            try:
                if self._profiles[pod.spec.scheduler_name].holds_back(pod):
                    self._tracker.discharge(gang, pod.key)
                    self._queue.gate(self._queue.entries[pod.key], "ScheduleAttemptFailure")
            except PluginError as error:
                self._cluster.nominate(pod, "")
                self._tracker.discharge(gang, pod.key)
                errors.append(self._outcomes.error(pod, str(error)))
        return errors

    def _lacking(
        self, gang: Gang, group: PodGroup | None, untold: list[Pod], why: str
    ) -> list[Decision]:
        self._tracker.fire(gang, GangEvent.TOO_FEW)
        self._reservations.leave(gang.job)
        message = self._message(gang, group, why)
        # A member whose bind failed keeps its room while the rest of its gang is bound.
        keeps_room = gang.job.urgent and not self._expired(gang, group)
        pods = untold if gang.reported == (message, keeps_room) else self._members(gang)
        gang.reported = message, keeps_room
        if not keeps_room:
            self._give_up_room(pods)
        self._outcomes.park(gang.job, WaitFor(object()), self._next_deadline(gang, group))
        return [self._outcomes.report(pod, message) for pod in pods]

    def _attempt(self, gang: Gang, group: PodGroup, demand: Demand) -> list[Decision]:
        members, job, now = list(demand.pods), gang.job, self._clock()
        gang.reported = None
        for pod in members:
            self._queue.entries[pod.key].attempts += 1
        self.promises = {
            other: until
            for other, until in self.promises.items()
            if until > now and outstanding(other, self._cluster)
        }
        profiles = self._reservations.profiles_for(job)
        awaiting_victims = self._awaits_victims(gang, members)
        found, stalled, leaving = self._search(demand, profiles, awaiting_victims)
        if found.enough and not found.victims:
            return self._bind(gang, group, members, found)

        waits = {}
        why = "room is being made for it by preemption"
        if found.enough:
            self._tracker.fire(gang, GangEvent.VICTIMS_CHOSEN)
            job.victims = [*found.victims, *leaving]
            gang.evicted_on = {victim.node_name for victim in job.victims}
            self._give_up_room([pod for pod in members if pod.key in found.failures])
            for pod, node, victims in found.assignments:
                displaced = self._outcomes.keep_room(pod, node.name, victims)
                if victims:
                    waits[pod.key] = victims, displaced
        elif not awaiting_victims:
            self._tracker.fire(gang, GangEvent.NO_ROOM)
            self._give_up_room(members)
            why = found.why_not(group)
        message = self._message(gang, group, why)
        decisions: list[Decision] = []
        for pod in members:
            if isinstance(error := found.failures.get(pod.key), PluginError):
                decisions.append(self._error(pod, error))
                continue
            wait = self._outcomes.report(pod, message)
            if pod.key in waits:
                victims, displaced = waits[pod.key]
                wait = wait._replace(
                    victims=victims, stalled=stalled, displaced=displaced, tried_preemption=True
                )
            decisions.append(wait)
        self._park(gang, demand, found, profiles)
        return decisions

    def _park(
        self, gang: Gang, demand: Demand, found: GangPlacement, profiles: Mapping[str, Profile]
    ) -> None:
        job, awaited = gang.job, sorted(gang.evicted_on)
        wait_for = gang_waits_for(demand, found, awaited, profiles, self._cluster, self._has_room)
        until = self._next_deadline(gang, demand.group)
        if gang.state is GangState.BROKEN and self._expired(gang, demand.group):
            until = min(until, self._clock() + RECHECK_SECONDS)
        if errors := [k for k, each in found.failures.items() if isinstance(each, PluginError)]:
            until = min(until, *(self._queue.entries[key].not_before for key in errors))
        self._outcomes.park(job, wait_for, until)
        reserves = gang.state is GangState.WAITING or (
            gang.state is GangState.BROKEN and not gang.evicted_on
        )
        if reserves and wait_for.has_room:
            self._reservations.waits(job, demand)
        else:
            self._reservations.leave(job)

    def _awaits_victims(self, gang: Gang, members: list[Pod]) -> bool:
        """However long they take, unless their node has failed: they may then never end."""
        cluster, nodes = self._cluster, self._cluster.nodes
        # After a restart, only the nominations show where the victims are.
        awaited = {pod.nominated for pod in members if awaits_victims(pod, cluster)}
        gang.job.victims = still_leaving(gang.job.victims, cluster)
        names = awaited | {victim.node_name for victim in gang.job.victims}
        usable = [
            eligible_nodes(self._profiles[pod.spec.scheduler_name], pod, nodes)
            for pod in {pod.spec: pod for pod in members if names}.values()
        ]
        gang.evicted_on = {
            name
            for name in names
            if (row := nodes.row_of(name)) is not None and any(mask[row] for mask in usable)
        }
        if gang.evicted_on:
            self._tracker.fire(gang, GangEvent.VICTIMS_CHOSEN)
        return bool(gang.evicted_on)

    def _search(
        self, demand: Demand, profiles: Mapping[str, Profile], awaiting_victims: bool
    ) -> RoomToCome:
        """If it is enough and has no victims, the gang fits now."""
        cluster = self._cluster
        place = partial(demand.place, cluster, profiles, self._rng, promised=self.promises)
        nominated = any(pod.nominated for pod in demand.pods)
        if awaiting_victims or nominated:
            found = place(may_preempt=False)
            if found.enough or awaiting_victims:
                return RoomToCome(found)
        with cluster.trial():
            # The room that is kept for one member may be just what another needs.
            self._give_up_room(list(demand.pods))
            found = place(may_preempt=True)
            if found.enough and not found.victims:
                return RoomToCome(found)
            room = self.beside_stalled(demand, profiles)
            if room and not room.found.victims:
                return RoomToCome(place(may_preempt=False) if found.enough else found)
        return room or RoomToCome(found)

    def beside_stalled(self, demand: Demand, profiles: Mapping[str, Profile]) -> RoomToCome | None:
        """Room for a job that does not fit now. None if no stalled gang has a bearing on it."""
        cluster = self._cluster
        if not (gangs := survivors_for(demand, self._tracker.stalled, cluster)):
            return None
        place = partial(demand.place, cluster, profiles, self._rng, promised=self.promises)
        room = room_to_come(
            demand,
            gangs,
            lambda may_preempt: place(may_preempt=may_preempt),
            self._fits,
            self._profile(demand.pods[0]).victim_policy,
            cluster,
        )
        for pods in gangs:
            if room and pods[0].gang in room.stalled:
                whom = counted(len(pods), "bound member")
                self.tell(pods[0], "Evicted", f"Evicting its {whom}, so that another job starts.")
        return room

    def _fits(self, key: str) -> bool:
        profiles = self._reservations.profiles_for(self._tracker.gangs[key].job)
        return place_gang(
            key, self._cluster, profiles, self._rng, may_preempt=False, promised=self.promises
        ).enough

    def _fits_once_pods_have_left(self, gang: Gang) -> bool:
        with without_leaving_pods(self._cluster) as leaving:
            return bool(leaving) and self._fits(gang.key)

    def tell(self, member: Pod, reason: NoticeReason, message: str, waited: float = 0.0) -> None:
        if group := self._cluster.objects.pod_groups.get(member.gang):
            self._notify(GangNotice(group, reason, message, member.spec.scheduler_name, waited))

    def _profile(self, pod: Pod) -> Profile:
        return self._profiles[pod.spec.scheduler_name]

    def _error(self, pod: Pod, error: PluginError) -> Wait:
        """The member stays with its gang, which is tried again after the member's backoff."""
        wait = self._outcomes.error(pod, str(error))
        self._queue.leave_to_gang(self._queue.entries[pod.key])
        return wait

    def _bind(
        self, gang: Gang, group: PodGroup, members: list[Pod], found: GangPlacement
    ) -> list[Decision]:
        binds: list[Bind] = []
        try:
            for pod, node, _ in found.assignments:
                bind = self._outcomes.bind(self._profile(pod), pod, node)
                binds.append(bind._replace(starts_gang=len(found.assignments)))
        except PluginError as error:
            for bind in reversed(binds):
                release(bind.placement, self._cluster)
            waits: list[Decision] = [self._outcomes.error(pod, str(error)) for pod in members]
            for pod in members:
                self._tracker.join(pod, self._queue.entries[pod.key].not_before)
            return waits
        now = self._clock()
        if outstanding(gang.key, self._cluster):
            self.promises[gang.key] = now + (group.timeout or PROMISE_SECONDS)
        message = f"Placed {counted(len(binds), 'member')}."
        self.tell(members[0], "Scheduled", message, now - gang.job.queued_at)
        return [*binds]

    def _give_up_room(self, pods: list[Pod]) -> None:
        for pod in pods:
            self._cluster.nominate(pod, "")

    def _deadline(self, gang: Gang, group: PodGroup | None) -> float:
        default = STALL_SECONDS if gang.job.urgent else inf
        return gang.since + (group.timeout or default) if group else inf

    def _expired(self, gang: Gang, group: PodGroup | None) -> bool:
        return self._deadline(gang, group) <= self._clock()

    def _next_deadline(self, gang: Gang, group: PodGroup | None) -> float:
        now, moments = self._clock(), [self._deadline(gang, group), *self.promises.values()]
        return min((moment for moment in moments if moment > now), default=inf)

    def _message(self, gang: Gang, group: PodGroup | None, why: str) -> str:
        """It also stalls a broken gang whose time is up, and tells the PodGroup."""
        late, member = "", self._cluster.pods[next(iter(gang.members))]
        if group and group.timeout and self._expired(gang, group):
            late = f" is still incomplete after its scheduleTimeoutSeconds of {group.timeout}"
        why = f"{why.removesuffix('.')}."
        overdue = gang.state is GangState.BROKEN and self._expired(gang, group)
        if overdue and not self._fits_once_pods_have_left(gang):
            self._tracker.fire(gang, GangEvent.TIMED_OUT)
            self.tell(member, "Stalled", f"It is still below its minimum. {_AT_RISK}")
        if gang.state is GangState.STALLED:
            why += f" {_AT_RISK}"
        message = f'PodGroup "{gang.key.partition("/")[2]}"{late}: {why}'
        self.tell(member, "FailedScheduling", message)
        return message
