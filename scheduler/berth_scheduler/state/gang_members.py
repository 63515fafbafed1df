"""The pods of one PodGroup that are bound or pending."""

from collections import Counter

from berth_scheduler.model.pod import Pod
from berth_scheduler.state.gang_runs import owner_key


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
        self.owners[owner_key(pod.owner)] += 1

    def remove(self, pod: Pod) -> None:
        del (self.bound if pod.node_name else self.pending)[pod.key]
        self.owners[owner := owner_key(pod.owner)] -= 1
        if not self.owners[owner]:
            del self.owners[owner]

    def pending_in_order(self) -> list[Pod]:
        """By name, with worker-2 before worker-10. Every command then tries them in one order."""
        return sorted(self.pending.values(), key=lambda pod: (len(pod.name), pod.name))
