"""Pack GPU pods, and leave the rest to spread. The built-in PackAccelerators goes further.

berth run --plugin examples/plugins/pack_gpus.py
"""

import berth


class PackGpus(berth.Plugin):
    weight = 5

    def __init__(self, resource: str = "nvidia.com/gpu") -> None:
        self.resource = resource

    def score(self, pod: berth.Pod, nodes: berth.Nodes) -> berth.Scores:
        return -nodes.free(self.resource) if pod.requests.get(self.resource) else None
