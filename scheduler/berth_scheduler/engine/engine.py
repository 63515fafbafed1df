"""The engine: watches a cluster's state, and decides for one job at a time: a pod, or a gang."""

from collections.abc import Callable, Collection, Iterable
from math import inf
from random import Random

from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.decisions import Bind, Decision, GangNotice, Wait
from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.gangs.coordinator import GangCoordinator
from berth_scheduler.engine.gangs.placement import bound_together
from berth_scheduler.engine.gangs.stalled import may_evict, survivors_for
from berth_scheduler.engine.gangs.tracker import GangTracker
from berth_scheduler.engine.outcomes import Outcomes
from berth_scheduler.engine.placing import release
from berth_scheduler.engine.preemption.leaving import still_leaving
from berth_scheduler.engine.preemption.search import awaits_victims
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.order import ArrivalOrder, Order
from berth_scheduler.engine.queue.scheduling_queue import Backoff, Queue
from berth_scheduler.engine.queue.waking import Waker
from berth_scheduler.engine.reservations.holders import Reservations
from berth_scheduler.engine.room import RoomCheck, eligible_nodes
from berth_scheduler.engine.wait_for import pod_waits_for
from berth_scheduler.engine.waiting_jobs import waiting_jobs
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod, Template, annotations_of
from berth_scheduler.model.records import Record
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import counted


class Engine:
    def __init__(
        self,
        cluster: Cluster,
        profiles: Iterable[Profile],
        *,
        clock: Callable[[], float],
        rng: Random,
        wall_clock: Callable[[], float] | None = None,
        backoff: Backoff = Backoff(),  # noqa: B008
        order: Order = ArrivalOrder(),  # noqa: B008
        pending: Collection[Pod] | None = None,
    ) -> None:
        """With `pending`, only those of the pods that are already waiting enter the queue. The rest
        are not tried, but have the reservations that they would have.

        `wall_clock` is the one that pods' start times are on, if `clock` is not.
        """
        self.cluster = cluster
        self.profiles = {profile.name: profile for profile in profiles}
        self.queue = queue = Queue(order)
        self.reservations = Reservations(cluster, self.profiles, order, clock, wall_clock or clock)
        self.gangs = GangTracker(cluster, self.profiles, queue, self.reservations, clock)
        self.on_notice: Callable[[GangNotice], object] = lambda notice: None
        self.attempt_seconds = 0.0
        """How long the last step took to filter, score and preempt."""
        self._clock = clock
        self._rng = rng
        self._backoff = backoff
        self._waker = Waker(queue, cluster, clock)
        self._outcomes = Outcomes(cluster, self.profiles, queue, clock, backoff)
        self._room = RoomCheck(cluster)
        self._coordinator = GangCoordinator(
            cluster,
            self.profiles,
            queue,
            self._outcomes,
            self.gangs,
            self.reservations,
            has_room=self._has_room,
            notify=lambda notice: self.on_notice(notice),
            clock=clock,
            rng=rng,
        )
        self._failures: dict[tuple[Template, Profile], Failure] = {}
        self._failures_version = -1
        cluster.observers.append(self)
        if pending is not None:
            played = {pod.key for pod in pending}
            for job, demand in waiting_jobs(cluster, self.profiles):
                if demand.pods[0].key not in played:
                    self.reservations.waits(job, demand)
        for pod in cluster.pods.values() if pending is None else pending:
            if not pod.node_name:
                self._track(None, pod)
                if pod.gang:
                    self.gangs.pod_changed(None, pod)
        for members in cluster.gangs.values():
            for pod in {pod.spec.scheduler_name: pod for pod in members.bound.values()}.values():
                self.gangs.pod_changed(None, pod)

    def step(self) -> list[Decision] | None:
        """Make the next attempt. None if no job is due."""
        began = self._clock()
        if self.reservations.due <= began:
            self._update_reservations()
            began = self._clock()
        job = self.queue.pop(began, self._waker.worth_trying)
        if job is None:
            return None
        if job.is_gang:
            return self._decide_gang(job, began)
        pod = self.cluster.pods[job.key]
        try:
            profile = self.profiles[pod.spec.scheduler_name]
            if profile.holds_back(pod):
                self.queue.gate(job, "ScheduleAttemptFailure")
                self.reservations.leave(job)
                return []
            if pod.template.gang and bound_together(pod, profile, self.cluster) != 0:
                self.gangs.join(pod)
                return []
            return [self._decide(job, pod)]
        except PluginError as error:
            self.reservations.leave(job)
            return [self._outcomes.error(pod, str(error))]

    def stop(self) -> None:
        """Stop following the cluster, so that another engine can."""
        self.cluster.observers.remove(self)

    def next_due(self) -> float | None:
        """When `step` may next have work, by the engine's clock, unless state changes first."""
        now = self._clock()
        due = min(self.queue.next_due(now), self.reservations.due)
        return max(due, now) if due < inf else None

    def bind_failed(self, bind: Bind, message: str, *, keep_room: bool = True) -> Wait | None:
        """Free the pod's room and try it again later. None if it is gone, or bound after all.

        A member keeps its room, since the rest of its gang is bound or about to be. Say if not.
        """
        pod = self.cluster.current(bind.pod)
        if pod and not pod.assumed and pod.node_name == bind.node_name:
            return None
        release(bind.placement, self.cluster)
        pod = self.cluster.current(bind.pod)
        if pod is None or pod.key not in self.queue.entries:
            return None
        wait = self._outcomes.error(pod, message, bind.node_name if pod.gang and keep_room else "")
        if pod.gang:
            # An attempt of its gang would repeat the write, so all of them wait.
            self.gangs.join(pod, self.queue.entries[pod.key].not_before)
        return wait

    def eviction_failed(self, wait: Wait, victim: Pod) -> None:
        """The victim stays, so the pods nominated to its node are tried again, after backoff."""
        cluster, now = self.cluster, self._clock()
        cluster.mark_preempted(victim, False)
        for pod in cluster.current(wait.pod), *cluster.nominations.on(victim.node_name):
            if pod and not pod.node_name and (job := self.queue.entries.get(pod.key)):
                job.not_before = now + self._backoff.after(job.attempts)
                if job.place == "member":
                    self.gangs.join(pod, job.not_before)
                else:
                    self.queue.wake(job, "EvictionFailure", now)

    def outside_data_changed(self) -> None:
        """Retry the pods that were rejected by a plugin that names no changes."""
        self._waker.anything_changed("OutsideDataChange")
        if any(gate.implements("refresh") for p in self.profiles.values() for gate in p.gates):
            for job in [each for each in self.queue.entries.values() if each.place == "gated"]:
                self.queue.wake(job, "OutsideDataChange", self._clock())

    def _update_reservations(self) -> None:
        made, released = self.reservations.update(self._coordinator.promises, self.gangs.stalled)
        if released:
            self._waker.offer_to_passed_over()
        for each in made:
            if each.job.is_gang and (members := self.cluster.gangs.get(each.job.key)):
                member = next(iter(members.pending.values() or members.bound.values()))
                whom = "a lost member's replacement" if each.for_replacement else "it"
                text = f"Room on {counted(len(each.amounts), 'node')} is reserved for {whom}."
                self._coordinator.tell(member, "Reserved", text)

    def _offer_room_of_stalled(self) -> None:
        """Offer it to the jobs that lack resources and could evict a stalled gang."""
        gangs = [self.cluster.gangs[gang].bound.values() for gang in self.gangs.stalled]
        tops = [max(p.priority for p in g) for g in gangs if g and may_evict(g, self.cluster)]
        if tops:
            self._waker.offer_to_all(lacking_resources=True, from_priority=min(tops))

    def _has_room(self, demand: Demand, job: Job) -> bool:
        gangs = (
            survivors_for(demand, self.gangs.stalled, self.cluster) if self.gangs.stalled else ()
        )
        leaving = [pod for pods in gangs for pod in pods]
        return self._room.has_room(demand, self.reservations.profiles_for(job), leaving)

    def _decide_gang(self, job: Job, began: float) -> list[Decision]:
        was_stalled = job.key in self.gangs.stalled
        decisions = self._coordinator.decide(job)
        self.attempt_seconds = self._clock() - began
        if job.key in self.gangs.stalled and not was_stalled:
            self._waker.offer_to_all()
            self.reservations.choose_again()
        return decisions

    def _decide(self, job: Job, pod: Pod) -> Decision:
        profile = self.reservations.profiles_for(job)[pod.spec.scheduler_name]
        job.attempts += 1
        began = self._clock()
        result = self._attempt(profile, pod)
        self.attempt_seconds = self._clock() - began
        if isinstance(result, Failure):
            return self._wait(job, pod, profile, result)
        return self._outcomes.bind(profile, pod, result)

    def _wait(self, job: Job, pod: Pod, profile: Profile, failure: Failure) -> Wait:
        cluster, demand = self.cluster, Demand([pod])
        node_name, victims = failure.eviction[:2] if failure.eviction else ("", [])
        stalled, displaced = frozenset[str](), []
        keeps_nomination, awaiting = failure.keeps_nomination, awaits_victims(pod, cluster)
        job.victims = self._victims_left(job, pod, profile)
        if job.victims:
            victims, keeps_nomination, awaiting = [], True, True
        elif (
            self.gangs.stalled
            and not (awaiting or profile.stand_in)
            and (room := self._coordinator.beside_stalled(demand, {profile.name: profile}))
        ):
            node_name, victims = room.found.assignments[0].node.name, room.found.victims
            stalled, job.victims = room.stalled, [*victims, *room.leaving]
            keeps_nomination = awaiting = node_name == pod.nominated
        # The nominated node shows a pod's other victims, but a gang's members may be anywhere.
        if not job.victims and any(victim.node_name != node_name for victim in victims):
            job.victims = victims
        # A pod that may not preempt is nominated only while a stalled gang makes way for it.
        lapsed = pod.nomination_decided and not (
            awaiting or (profile.preempts and pod.spec.may_preempt)
        )
        if victims:
            displaced = self._outcomes.keep_room(pod, node_name, victims)
        elif lapsed or not keeps_nomination:
            cluster.nominate(pod, "")
        pod = cluster.pods[pod.key]
        awaited = sorted({victim.node_name for victim in job.victims or victims})
        if not victims and awaiting and pod.nominated:
            awaited = sorted({pod.nominated, *awaited})
        wait_for = pod_waits_for(pod, failure.plugins, victims, awaited, cluster, self._has_room)

        now, backoff = self._clock(), self._backoff.after(job.attempts)
        # A pod that has room kept for it should take it as soon as it is free.
        job.ready_at = now if pod.nominated or job in self.reservations.held else now + backoff
        # A plugin without hints has its pods woken by every change, so backoff must pace them.
        hinted = all(plugin.implements("retry_on") for plugin in failure.plugins)
        job.not_before = now if hinted else now + backoff
        self._outcomes.park(job, wait_for)
        if wait_for.has_room:
            self.reservations.waits(job, demand)
        else:
            self.reservations.leave(job)
        return self._outcomes.report(pod, failure.message)._replace(
            victims=victims or (),
            stalled=stalled,
            displaced=displaced or (),
            tried_preemption=failure.tried_preemption,
        )

    def _victims_left(self, job: Job, pod: Pod, profile: Profile) -> list[Pod]:
        """Those that are worth waiting for: none, once the pod cannot have its nominated node."""
        nodes = self.cluster.nodes
        row = nodes.row_of(pod.nominated) if job.victims else None
        if row is None or not eligible_nodes(profile, pod, nodes)[row]:
            return []
        return still_leaving(job.victims, self.cluster)

    def _attempt(self, profile: Profile, pod: Pod) -> Node | Failure:
        """While nothing changes, a pod fails as its sibling did."""
        shares = profile.repeatable and not pod.nominated
        if self._failures_version != self.cluster.version:
            self._failures.clear()
        elif shares and (failure := self._failures.get((pod.template, profile))):
            return failure
        result = attempt(profile, pod, self.cluster, self._rng)
        if shares and isinstance(result, Failure) and not result.eviction:
            if len(self._failures) > 1024:
                self._failures.clear()
            self._failures[pod.template, profile] = result
            self._failures_version = self.cluster.version
        return result

    def _track(self, old: Pod | None, new: Pod | None) -> None:
        """Keep one job for each of our pods that the API server shows as unbound."""
        queue = self.queue
        if not (
            new
            and (new.assumed or not (new.node_name or new.terminating))
            and new.spec.scheduler_name in self.profiles
        ):
            if old and (job := queue.entries.get(old.key)):
                self.reservations.leave(job)
                queue.remove(old.key)
            return
        job = queue.entries.get(new.key)
        if job is None:
            job = queue.add(Job(new.key, new.priority, new.created, self._clock()))
            if not new.assumed:
                queue.activate(job, "UnschedulablePodAdd")
        elif new.assumed:
            self.reservations.leave(job)
            if job.place != "taken":  # Someone else is binding it, as `berth bind` does.
                queue.take(job)
        elif old and job.place in ("gated", "unschedulable", "member"):
            lost_room = old.nominated and not new.nominated
            edited = old.template is not new.template or (
                old.json is not new.json and annotations_of(old.json) != annotations_of(new.json)
            )
            if edited or lost_room or job.place == "gated":
                queue.wake(job, "UnschedulablePodUpdate", self._clock())

    # The cluster's observer.

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._track(old, new)
        self._waker.pod_changed(old, new)
        self.reservations.pod_changed(old, new)
        if (old and old.template.gang) or (new and new.template.gang):
            self.gangs.pod_changed(old, new)
        if self.gangs.stalled and old and old.node_name:
            # No hint knows that this room and a stalled gang's may be enough together.
            freed_or_unprotected = not new or (old.template.do_not_evict, old.assumed) != (
                new.template.do_not_evict,
                new.assumed,
            )
            if freed_or_unprotected:
                self._offer_room_of_stalled()

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        self._waker.node_changed(old, new)
        if not (old and new and old.places_like(new)):
            self.reservations.choose_again()

    def ended_changed(self, gang: str) -> None:
        self.gangs.recount(gang, wake=False)

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        self._waker.record_changed(kind, old, new)
        if kind is Kind.BUDGET and self.gangs.stalled:
            self._offer_room_of_stalled()
        if isinstance(group := new or old, PodGroup):
            members = self.cluster.gangs.get(group.key)
            own_jobs = map(self.queue.entries.get, members.pending if members else ())
            self._waker.wake(list(own_jobs), "PodGroupUpdate")
            self.gangs.recount(group.key)
