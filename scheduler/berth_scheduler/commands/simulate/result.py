"""What a simulation found. These are also the fields of `berth simulate -o json`."""

from msgspec import Struct


class _SimulationFields(Struct, rename="camel"):
    pass


class Leftover(_SimulationFields):
    reason: str
    count: int
    pods: list[str]
    """Empty if the API server would refuse to create them."""


class WorkloadResult(_SimulationFields):
    kind: str
    namespace: str
    name: str
    kept: int
    """Pods that run already, and stay."""
    removed: int
    """Pods that run already, and that the manifest replaces or scales away."""
    placements: dict[str, str]
    """Node by pod name."""
    leftovers: list[Leftover]

    @property
    def title(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def left(self) -> int:
        return sum(leftover.count for leftover in self.leftovers)

    @property
    def wanted(self) -> int:
        return self.kept + len(self.placements) + self.left


class Eviction(_SimulationFields):
    pod: str
    node: str
    by: str


class Usage(_SimulationFields):
    """Millicores for `cpu`; bytes or a count for all else."""

    allocatable: int
    before: int
    after: int

    @property
    def share(self) -> float:
        return self.after / self.allocatable if self.allocatable else 0.0

    @property
    def share_before(self) -> float:
        return self.before / self.allocatable if self.allocatable else 0.0


class NodeResult(_SimulationFields):
    name: str
    zone: str
    new_pods: int
    usage: dict[str, Usage]


class SimulationResult(_SimulationFields):
    policy: str
    seed: int
    fits: bool
    placed: int
    left: int
    usage: dict[str, Usage]
    workloads: list[WorkloadResult]
    evictions: list[Eviction]
    nodes: list[NodeResult]
    notes: list[str]

    @property
    def nodes_in_use(self) -> int:
        return sum(node.usage["pods"].after > 0 for node in self.nodes)
