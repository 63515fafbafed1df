"""A score as a function, which is called for every node of every pod."""

import berth

ZONE = "topology.kubernetes.io/zone"
PRICES = {"zone-0": 1.0, "zone-1": 1.1, "zone-2": 1.2}


@berth.score(weight=1)
def prefer_cheap_zones(pod: berth.Pod, node: berth.Node) -> float:
    return -PRICES.get(node.labels.get(ZONE), 1.3)
