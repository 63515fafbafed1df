from collections.abc import Sequence

import numpy as np

from berth_scheduler.framework.contract import Plugin, Scores
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.shared.scaling import stretched
from berth_scheduler.state.arrays import Numbers
from berth_scheduler.state.nodes import Nodes

ACCELERATORS = ("nvidia.com/gpu", "amd.com/gpu", "google.com/tpu", "aws.amazon.com/neuron")

# Of 100. At the default weight, it tips the choice between nodes of about equal load, and gives way
# to topology spread and to a clearly emptier node.
_NUDGE = 6


class PackAccelerators(Plugin):
    """Packs the pods that ask for accelerators, so that whole nodes stay free for large ones.

    Other pods still spread. They lean away from the nodes with the most accelerators, where the CPU
    that they take would leave accelerators unusable.
    """

    weight = 5
    normalized = True

    def __init__(self, resources: Sequence[str] = ACCELERATORS) -> None:
        self.resources = tuple(resources)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        requests = pod.requests
        asked = [name for name in self.resources if requests.get(name)]
        if not asked:
            return nodes.memo((self, "nudge"), self._nudge)
        fullness = np.zeros(len(nodes))
        for name, weight in (("cpu", 1), ("memory", 1), *((name, 3) for name in asked)):
            used = nodes.requested(name) + requests.get(name, 0)
            fullness += weight * used / np.maximum(nodes.allocatable(name), 1)
        return stretched(fullness, nodes)

    def _nudge(self, nodes: Nodes) -> Numbers | None:
        held = sum(map(nodes.allocatable, self.resources), np.zeros(len(nodes)))
        if held.min() == held.max():
            return None
        nudge: Numbers = np.floor(_NUDGE * (1 - held / held.max()))
        return nudge
