"""The members that a gang cannot start without, however many of the others fit."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.pod import Pod


class Roles:
    """A role is a task of `minTaskMember` or, in a group that has none, a launcher."""

    def __init__(
        self, group: PodGroup, members: Sequence[Pod], bound: Collection[Pod], needed: int
    ) -> None:
        self._of: dict[str, str] = {}
        self._wanted: Counter[str] = Counter()
        self.lacking = ""
        """Why there are too few members for some role, if there are."""
        starting = needed >= group.min_member
        if group.min_task_member:
            self._read_tasks(group, members, bound, starting)
        elif starting and 1 < needed < len(members):
            self._find_launchers(members)

    def _read_tasks(
        self, group: PodGroup, members: Sequence[Pod], bound: Collection[Pod], starting: bool
    ) -> None:
        ready = Counter(pod.template.task for pod in members)
        placed = Counter(pod.template.task for pod in bound)
        for task, minimum in sorted(group.min_task_member.items()):
            if starting and ready[task] < minimum:
                self.lacking = (
                    f'fewer than its minTaskMember of {minimum} pods of the task "{task}" '
                    "are ready to schedule"
                )
            # Later in a run, a task may have fewer pods because some have succeeded.
            self._wanted[_task(task)] = min(minimum - placed[task], ready[task])
        self._of = {pod.key: _task(pod.template.task) for pod in members}

    def _find_launchers(self, members: Sequence[Pod]) -> None:
        """Where the rest are replicas, a member that is like no other has a job of its own.

        One that names its task needs no such guess: its PodGroup says which tasks are essential.
        """
        counts = Counter(pod.spec for pod in members)
        alone = [pod for pod in members if counts[pod.spec] == 1 and not pod.template.task]
        if len(alone) < len(members):
            self._of = {pod.key: f'its member "{pod.name}"' for pod in alone}
            self._wanted.update(self._of.values())

    def of(self, pod: Pod) -> str:
        """A phrase that names the member's role, or an empty string."""
        return self._of.get(pod.key, "")

    def unfilled(self) -> Counter[str]:
        """How many members each role wants. The caller may count it down."""
        return +self._wanted

    def essential(self, members: Iterable[Pod]) -> set[str]:
        """The keys of the first members that fill every role."""
        unfilled, keys = self.unfilled(), set()
        for pod in members:
            if unfilled[role := self.of(pod)] > 0:
                unfilled[role] -= 1
                keys.add(pod.key)
        return keys


def _task(name: str) -> str:
    return f'its task "{name}"'
