"""Who has a reservation, and whom it binds."""

from collections.abc import Callable, Collection, Hashable, Mapping
from math import inf
from random import Random

import numpy as np

from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.order import Line, Order, by_order
from berth_scheduler.engine.queue.time_budget import TimeBudget
from berth_scheduler.engine.reservations.choice import (
    RoomChoice,
    pods_in_the_way,
    seconds_until_free,
    will_end,
)
from berth_scheduler.engine.reservations.lost_members import KEEP_SECONDS, places_of_replacements
from berth_scheduler.engine.reservations.progress import ReservationProgress
from berth_scheduler.engine.reservations.reservation import BoundProfiles, Reservation
from berth_scheduler.engine.room import eligible_nodes
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.pack_accelerators import ACCELERATORS, PackAccelerators
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.cluster import Cluster

MOST_POOLS = 8
"""Jobs that can use other nodes than those ahead of them also reserve, up to this many at once."""
MOST_BROKEN_GANGS = 32
"""Room is kept for the lost members of this many, since each costs every other pod a check."""
MOST_SET_ASIDE = 8
"""Of the jobs that could not reserve, this many are looked at again in each choice."""
_LONGEST_CHOICE_SECONDS = 0.05


def accelerators_of(pod: Pod, profile: Profile) -> list[str]:
    packing = (each for each, _ in profile.scorers if isinstance(each, PackAccelerators))
    known = next((each.resources for each in packing), ACCELERATORS)
    return [name for name in known if pod.requests.get(name)]


def _place_of(pod: Pod | None) -> str:
    return (pod.node_name or pod.nominated) if pod else ""


def _timing(pod: Pod) -> Hashable:
    """What says whether and when it will have ended."""
    deadline = pod.spec.active_deadline
    return pod.node_name, pod.terminating, deadline and (deadline, pod.start_time)


class _LostMembers:
    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.until = 0.0
        self.placed = False


class Reservations:
    """Changes only mark it as due. The engine calls `update` before its next attempt."""

    def __init__(
        self,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        order: Order,
        clock: Callable[[], float],
        wall_clock: Callable[[], float],
    ) -> None:
        self.held: dict[Job, Reservation] = {}
        self.due = inf
        """When `update` next has work."""
        self._cluster, self._profiles, self._order = cluster, profiles, order
        self._clock, self._wall_clock = clock, wall_clock
        # Its own, so that choosing room does not change how other pods' ties are broken.
        self._rng = Random(0)
        self._budget = TimeBudget()
        self._waiting: dict[Job, tuple[Demand, Hashable]] = {}
        self._pools: dict[Hashable, Line] = {}
        """Jobs with the same rules for nodes. Only the first of each can have a reservation."""
        self._set_aside: dict[Job, Demand] = {}
        self._failed_at: dict[Job, int] = {}
        self._doubted: set[Job] = set()
        """The holders whose trial must be run again."""
        self._progress: dict[Job, ReservationProgress] = {}
        """For each holder, unless its room is a lost member's."""
        self._lost: dict[Job, _LostMembers] = {}
        self._bound_profiles: dict[tuple[Reservation, ...], BoundProfiles] = {}
        self._stale = self._released = False

    def profiles_for(self, job: Job) -> Mapping[str, Profile]:
        """The profiles, with a filter for the reservations that the job must respect."""
        if not self.held:
            return self._profiles
        binding = self.binding(job)
        if binding and binding not in self._bound_profiles:
            self._bound_profiles[binding] = BoundProfiles(self._profiles, binding)
        return self._bound_profiles[binding] if binding else self._profiles

    def binding(self, job: Job) -> tuple[Reservation, ...]:
        return tuple(each for each in self.held.values() if self._binds(each, job))

    def _binds(self, reservation: Reservation, job: Job) -> bool:
        holder = reservation.job
        if job is holder or job.priority > holder.priority:
            return False
        if reservation.for_replacement:
            return True
        pod = None if job.is_gang else self._cluster.pods.get(job.key)
        if (pod.gang if pod else job.key) in reservation.awaited_gangs:
            return False
        progress = self._progress.get(holder)
        return self._order.ahead(holder, job) and not (progress and progress.lets_pass(job))

    def waits(self, job: Job, demand: Demand) -> None:
        """A job found too little room. It joins the line if it is a gang or wants accelerators."""
        self._set_aside.pop(job, None)
        pod = demand.shapes[-1][0]
        profile = self._profiles[pod.spec.scheduler_name]
        accelerators = accelerators_of(pod, profile)
        preempting = any(self._cluster.pods[each.key].nominated for each in demand.pods)
        if profile.stand_in or preempting or not (demand.group or accelerators):
            return
        pool = pod.spec.node_rules, pod.spec.tolerations, *accelerators
        if job in self._waiting and self._waiting[job][1] != pool:
            self.leave(job)
        if job in self._progress and self._failed_at[job] != self._cluster.version:
            self._doubted.add(job)
        self._waiting[job], self._failed_at[job] = (demand, pool), self._cluster.version
        if pool not in self._pools:
            self._pools[pool] = self._order.line()
        self._pools[pool].push(job)
        if self._pools[pool].first() is job or job in self._doubted:
            self.choose_again()

    def leave(self, job: Job) -> None:
        """The job no longer waits for room to come free."""
        self._set_aside.pop(job, None)
        if job not in self._waiting:
            return
        _, pool = self._waiting.pop(job)
        del self._failed_at[job]
        line = self._pools[pool]
        if line.first() is job:
            self.choose_again()
        line.remove(job)
        if line.first() is None:
            del self._pools[pool]
        if job in self.held and not self.held[job].for_replacement:
            self._set(job, None)
            if lost := self._lost.get(job):
                lost.placed = False

    def member_lost(self, job: Job, pod: Pod) -> None:
        if job not in self._lost and len(self._lost) >= MOST_BROKEN_GANGS:
            return
        lost = self._lost.setdefault(job, _LostMembers())
        lost.pods[pod.uid], lost.until, lost.placed = pod, self._clock() + KEEP_SECONDS, False
        self.due = -inf

    def forget_lost_members(self, job: Job) -> None:
        if self._lost.pop(job, None) and job in self.held and self.held[job].for_replacement:
            self._set(job, None)
            self.choose_again()

    @property
    def kept_until(self) -> float | None:
        """When the room of some lost member is next given up."""
        return min((lost.until for lost in self._lost.values()), default=None)

    def choose_again(self) -> None:
        if self._waiting or self._set_aside or self._lost:
            self._stale = True
            self.due = min(self.due, self._budget.spent_until)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (self._waiting or self._set_aside):
            return
        was_on, is_on = _place_of(old), _place_of(new)
        if was_on == is_on and not (old and new and _timing(old) != _timing(new)):
            return
        if was_on:
            self.choose_again()
        for job, progress in self._progress.items():
            if new and is_on in self.held[job].amounts and new.gang != job.key:
                self.choose_again()
                if was_on != is_on:
                    progress.note_landing()
                if not will_end(new.template):
                    self._doubted.add(job)

    def update(
        self, promised: Collection[str], stalled: Collection[str]
    ) -> tuple[list[Reservation], bool]:
        """Returns the reservations of new holders, and whether held-back jobs may now pass."""
        before = set(self.held)
        while self.due <= (now := self._clock()):
            self._update(now, promised, stalled)
        released, self._released = self._released, False
        return [each for job, each in self.held.items() if job not in before], released

    def _update(self, began: float, promised: Collection[str], stalled: Collection[str]) -> None:
        for job, lost in list(self._lost.items()):
            # Room kept for a stalled gang would get it evicted by a job that the room would suit.
            if lost.until <= began or job.key in stalled:
                self.forget_lost_members(job)
            elif not lost.placed:
                self._keep_for_replacements(job, lost)
        if self._stale and self._budget.spent_until <= began:
            self._choose(promised, stalled, began)
            self._budget.spend(began, self._clock())
        for progress in self._progress.values():
            if progress.due <= began and progress.toggle(began):
                self._loosen()
        self.due = min(
            self.kept_until or inf,
            self._budget.spent_until if self._stale else inf,
            *(progress.due for progress in self._progress.values()),
        )

    def _loosen(self) -> None:
        # Failures are remembered by profile, so new profiles make them be judged anew.
        self._bound_profiles.clear()
        self._released, self.due = True, -inf

    def _set(self, job: Job, reservation: Reservation | None) -> None:
        if (old := self.held.pop(job, None)) and not (
            reservation
            and reservation.covers(old)
            and reservation.for_replacement == old.for_replacement
        ):
            self._loosen()
        if reservation:
            self.held[job] = reservation
        else:
            self._progress.pop(job, None)
            self._doubted.discard(job)
        self._bound_profiles.clear()

    def _keep_for_replacements(self, job: Job, lost: _LostMembers) -> None:
        lost.placed = True
        group = self._cluster.objects.pod_groups.get(job.key)
        if group is None or (job in self.held and not self.held[job].for_replacement):
            return
        pods, profiles = list(lost.pods.values()), self.profiles_for(job)
        if places := places_of_replacements(pods, profiles, self._cluster, self._rng):
            reservation = Reservation(job, group, places)
            reservation.for_replacement = True
            self._set(job, reservation)

    def _choose(self, promised: Collection[str], stalled: Collection[str], began: float) -> None:
        """A holder keeps its room until a job ahead has got some. One that can get none leaves."""
        aside = dict(self._set_aside)
        for each in aside.items():
            self.waits(*each)
        firsts, chosen, left = self._order.line(), set[Job](), 0
        for line in self._pools.values():
            if job := line.first():
                firsts.push(job)
        claimed: Mask = np.zeros(len(self._cluster.nodes), np.bool_)
        while len(chosen) < MOST_POOLS and (job := firsts.first()):
            firsts.remove(job)
            demand, pool = self._waiting[job]
            choice = None
            if not chosen or (self._eligible(demand) & ~claimed).any():
                choice = RoomChoice(demand, self.profiles_for(job), stalled, self._cluster)
            if not choice or (choice.least_distance < inf and (choice.candidates & claimed).any()):
                self._give_up(job)
            elif (job not in aside or choice.least_distance) and self._reserve(
                job, choice, promised
            ):
                claimed |= choice.candidates
                chosen.add(job)
            else:
                self.leave(job)
                self._put_aside(job, demand, choice)
                left += 1
                if left > MOST_SET_ASIDE and self._clock() > began + _LONGEST_CHOICE_SECONDS:
                    return  # It goes on when the budget allows.
                if pool in self._pools and (following := self._pools[pool].first()):
                    firsts.push(following)
                continue
            for other in [each for each in self._progress if self._waiting[each][1] == pool]:
                if other is not job:
                    self._give_up(other)
        for job in [each for each in self._progress if each not in chosen]:
            self._give_up(job)
        self._stale = False

    def _put_aside(self, job: Job, demand: Demand, choice: RoomChoice) -> None:
        """Keep its turn if sums can tell when it could reserve, or what is in its way is brief.

        Otherwise each choice would repeat a trial that fails.
        """
        if 0 < choice.least_distance < inf and not (self._lost or self._cluster.nominations.pods):
            return
        self._set_aside[job] = demand
        if len(self._set_aside) > MOST_SET_ASIDE:
            del self._set_aside[max(self._set_aside, key=by_order(self._order))]

    def _eligible(self, demand: Demand) -> Mask:
        pod = demand.shapes[-1][0]
        return eligible_nodes(self._profiles[pod.spec.scheduler_name], pod, self._cluster.nodes)

    def _give_up(self, job: Job) -> None:
        if job in self.held and not self.held[job].for_replacement:
            self._set(job, None)

    def _reserve(self, job: Job, choice: RoomChoice, promised: Collection[str]) -> bool:
        """While its room would serve, it moves only to nearer room, so its wait never grows."""
        if choice.least_distance == inf:
            return False
        best, distance = self.held.get(job), inf
        doubted = job in self._doubted
        self._doubted.discard(job)
        if best and not best.for_replacement and (not doubted or choice.still_serves(best)):
            distance = choice.distance(best)
        if doubted or choice.least_distance < distance - 1e-9:
            if places := choice.places(self._rng, promised):
                demand = self._waiting[job][0]
                new = Reservation(job, demand.group or demand.pods[0], places)
                if (nearer := choice.distance(new)) < distance - 1e-9:
                    best, distance = new, nearer
            elif doubted:
                return False
        if best is None or distance == inf:
            return False
        # If the room is free and the job fails all the same, it waits for something else.
        if distance == 0 and (doubted or best is not self.held.get(job)):
            just_failed = self._failed_at[job] == self._cluster.version
            if just_failed or not choice.starts_now(self._rng, promised):
                return False
        window = self.held[job].earliest_start() if job in self.held else inf
        gangs = self.held[job].awaited_gangs if job in self.held else None
        if best is not self.held.get(job):
            self._set(job, best)
        self._note_pods_in_the_way(best)
        if best.earliest_start() > max(window, 0) + 1e-3 or (
            gangs is not None and best.awaited_gangs - gangs
        ):
            self._loosen()
        now = self._clock()
        self._progress.setdefault(job, ReservationProgress(now)).note_distance(distance, now)
        return True

    def _note_pods_in_the_way(self, reservation: Reservation) -> None:
        pods = list(pods_in_the_way(reservation, self._cluster, self._wall_clock()))
        reservation.earliest_start = seconds_until_free(pods, self._wall_clock)
        reservation.awaited_gangs = {pod.gang for pod in pods if pod.gang and not pod.terminating}
