from collections.abc import Sequence

import numpy as np

from scheduler.model.pod import Pod
from scheduler.plugins.contract import Plugin, Scores
from scheduler.state.view import Nodes

ACCELERATORS = ("nvidia.com/gpu", "amd.com/gpu", "google.com/tpu", "aws.amazon.com/neuron")


class PackAccelerators(Plugin):
    """Packs pods that ask for accelerators, so that whole nodes stay free for large ones."""

    weight = 5

    def __init__(self, resources: Sequence[str] = ACCELERATORS) -> None:
        self._resources = tuple(resources)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        asked = [name for name in self._resources if pod.requests.get(name)]
        if not asked:
            return None
        return -sum((nodes.free(name) for name in asked), np.zeros(len(nodes)))
