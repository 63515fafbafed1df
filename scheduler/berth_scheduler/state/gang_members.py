"""The pods of one PodGroup."""

from berth_scheduler.model.pod import Pod


class GangMembers:
    """Those that are not terminating, by key and in no particular order."""

    def __init__(self) -> None:
        self.bound: dict[str, Pod] = {}
        self.pending: dict[str, Pod] = {}

    def pending_in_order(self) -> list[Pod]:
        """By name, with worker-2 before worker-10. Every command then tries them in one order."""
        return sorted(self.pending.values(), key=lambda pod: (len(pod.name), pod.name))
