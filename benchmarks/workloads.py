"""The workloads, and who runs them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from benchmarks import shapes

BERTH, KUBE, BINDER = "berth", "kube-scheduler", "binder"
COLUMN_PLUGIN, FUNCTION_PLUGIN = "berth+column", "berth+function"
PAIR, TRIO = (BERTH, KUBE), (BERTH, KUBE, BINDER)


class Arrival(Enum):
    BACKLOG = auto()
    """The pods exist before the scheduler starts."""
    HELD = auto()
    """The scheduler tries the waiting pods, and is then frozen while the backlog is created."""
    STEADY = auto()
    """The pods are created at a steady rate while the scheduler runs."""


@dataclass(frozen=True)
class Workload:
    name: str
    shape: Callable[[int], dict]
    nodes: int = 5000
    pods: int = 5000
    contenders: tuple[str, ...] = TRIO
    residents: int = 0
    waiting: int = 0
    """Pods that fit nowhere."""
    scenery: Callable[["Workload"], Iterable[dict]] = lambda _: ()
    arrival: Arrival = Arrival.BACKLOG
    actor: str | None = None
    """What else goes on in the cluster: "kubelets", or one of benchmarks.actors."""
    has_target: bool = True

    def scaled(self, scale):
        if scale == 1:
            return self
        # A group of anti-affine pods needs a node each.
        nodes = max(shapes.GROUP + 10, round(self.nodes * scale))
        return replace(
            self,
            nodes=nodes,
            pods=max(shapes.GROUP, round(self.pods * scale)),
            residents=self.residents // self.nodes * nodes,
            waiting=self.waiting and max(1, round(self.waiting * scale)),
        )

    def timed_pods(self):
        return map(self.shape, range(self.pods))

    def resident_pods(self):
        return (shapes.resident(index, self.nodes) for index in range(self.residents))

    def layers(self):
        """What is stored before the start, from the most widely shared to the least."""
        own = [*self.scenery(self), *map(shapes.too_big, range(self.waiting))]
        backlog = self.timed_pods() if self.arrival is Arrival.BACKLOG else ()
        layers = (map(shapes.node, range(self.nodes)), self.resident_pods(), [*own, *backlog])
        return [layer for layer in map(list, layers) if layer]


_UNTARGETED = {"pods": 1000, "contenders": PAIR, "has_target": False}

WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("basic", shapes.basic),
        Workload("unique", shapes.unique),
        Workload("spread", shapes.spread),
        Workload("anti", shapes.anti),
        Workload("prefer", shapes.prefer),
        Workload("mixed", shapes.mixed, contenders=(*TRIO, COLUMN_PLUGIN, FUNCTION_PLUGIN)),
        Workload("mixed-100", shapes.mixed, nodes=100, pods=3000),
        Workload("preempt-500", shapes.preemptor, nodes=500, pods=500, scenery=shapes.victims),
        Workload("preempt-5000", shapes.preemptor, pods=500, scenery=shapes.victims),
        Workload("claims", shapes.claimant, pods=1000, scenery=shapes.claims, actor="provisioner"),
        Workload(
            "churn",
            shapes.mixed,
            pods=2000,
            contenders=PAIR,
            waiting=2000,
            arrival=Arrival.HELD,
            actor="churn",
        ),
        # Its one waiting pod shows when the scheduler is at work.
        Workload(
            "steady", shapes.mixed, pods=1000, contenders=PAIR, waiting=1, arrival=Arrival.STEADY
        ),
        Workload("crowded", shapes.mixed, pods=2000, contenders=PAIR, residents=150_000),
        Workload(
            "realistic",
            shapes.realistic,
            pods=2000,
            scenery=shapes.owners,
            actor="kubelets",
            has_target=False,
        ),
        Workload("own-selectors", shapes.own_selector, **_UNTARGETED),
        Workload("many-terms", shapes.tenant, scenery=shapes.loners, **_UNTARGETED),
        Workload("wide-selector", shapes.wide, residents=150_000, **_UNTARGETED | {"pods": 250}),
    )
}
